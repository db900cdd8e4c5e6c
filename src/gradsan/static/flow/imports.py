"""Following imports within the project.

A name is followed when it is first used, and then only the statements that make it are run. They
run on a clock of their own, which is behind the program's, so that what they make is as old as if
the import had made it.
"""

import ast
import os
from collections.abc import Iterator
from contextlib import contextmanager

from gradsan.errors import GradsanError
from gradsan.source.files import Source
from gradsan.source.modules import Module, may_be_local
from gradsan.source.outline import makes_only_data
from gradsan.source.project import File, Project
from gradsan.static.flow.expressions import Expressions
from gradsan.static.flow.facts import Facts
from gradsan.static.flow.machine import fresh_world
from gradsan.static.flow.values import (
    Const,
    Context,
    External,
    Globals,
    Imported,
    Mapping,
    Mode,
    Scope,
    Sequence,
    Value,
    is_code,
)

PROGRAM_START = 1 << 29  # The times before this are the imports'.
MOST_STARS = 32  # In an imported file. A name that is not there is sought in them all.
MOST_FILES = 200  # That one file's walks read.


class Program:
    """One file, and the modules that its walks have imported so far."""

    def __init__(self, project: Project, entry: File) -> None:
        self.project = project
        self.main = Globals(0, {"__name__": Const("__main__")}, source=entry.source)
        self.sources = [entry.source]
        self.needs = {entry.real_path}
        self.unread: dict[str, None] = {}  # Why an imported file could not be followed.
        self.knows_data = True  # False once the order in which code runs is unknown.
        self.is_script = False
        self.time = 1
        self._added: list[str] = []  # To `sys.path`, by what the script imports.
        self._scopes: dict[str, Globals | None] = {entry.real_path: self.main}
        self._by_module: dict[str, Globals | None] = {"": None}
        self._roots: dict[str, tuple[str, tuple[str, ...]]] = {}

    def find(self, importer: Source, dotted: str, level: int) -> Module | None:
        finder = self.project.finder
        if level:
            return finder.relative(dotted, level, importer)
        if not may_be_local(dotted):
            return None
        if importer.path not in self._roots:
            own = finder.search_path(self.main.source)
            roots = (*self._added, *own, *finder.search_path(importer))
            self._roots[importer.path] = os.path.abspath(importer.path), (*dict.fromkeys(roots),)
        found = finder.absolute(dotted, *self._roots[importer.path])
        if found and self.is_script and finder.is_in_package(self.main.source) and not self._added:
            # Started by its path it gets its neighbour, and with `-m` the other.
            beside = finder.relative(dotted, 1, self.main.source)
            itself = beside and beside.file == os.path.abspath(self.main.source.path)
            return found if beside in (None, found) or itself else None
        return found

    def extend_path(self, source: Source) -> None:
        if added := self.project.finder.added_to_path(source):
            self._added[:0] = added
            self._roots.clear()

    def scope_of(self, module: Module) -> Globals | None:
        if module.file not in self._by_module:
            self._by_module[module.file] = self._open(module.file)
        return self._by_module[module.file]

    def forget_data(self) -> None:
        self.knows_data = False
        for scope in self._scopes.values():
            if scope:
                scope.forget_data()

    def _open(self, path: str) -> Globals | None:
        if len(self.needs) > MOST_FILES:
            self.unread[f"{self.main.source.path} uses more than {MOST_FILES} other files"] = None
            return None
        try:
            file = self.project.file(
                path if os.path.isabs(self.main.source.path) else os.path.relpath(path)
            )
        except GradsanError as error:
            self.needs.add(os.path.realpath(path))
            self.unread[str(error)] = None
            return None
        self.needs.add(file.real_path)
        if file.real_path not in self._scopes:
            scope = None
            if isinstance(outline := file.outline, str):
                self.unread[outline] = None
            else:
                scope = Globals(0, {"__name__": Const(path)}, source=file.source, outline=outline)
                if len(outline.stars) <= MOST_STARS:
                    scope.stars = [self.home(scope, node) for node in outline.stars]
                self.sources.append(file.source)
            self._scopes[file.real_path] = scope
        return self._scopes[file.real_path]

    def home(self, scope: Globals, node: ast.ImportFrom) -> External:
        """The module that the statement imports from."""
        name = f"{'.' * node.level}{node.module or ''}"
        module = self.find(scope.source, node.module or "", node.level)
        return Imported(name, module) if module else External(name)


class Imports(Expressions):
    def __init__(self, program: Program) -> None:
        super().__init__(program.main)
        self.program = program
        self.early = Facts()  # What the imports did.
        self._following: set[tuple[Module, str]] = set()

    def execute(self, block: list[ast.stmt]) -> int:
        raise NotImplementedError

    def imported(self, node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, Value]]:
        """The names that the statement binds."""
        scope = self.scope.globals()
        if isinstance(node, ast.Import):
            for alias in node.names:
                name = alias.name if alias.asname else alias.name.partition(".")[0]
                module = self.program.find(scope.source, name, 0)
                self._act_on_the_way(scope, alias.name)
                yield alias.asname or name, Imported(name, module) if module else External(name)
            return
        home = self.program.home(scope, node)
        self._act_on_the_way(scope, node.module or "", node.level)
        for alias in node.names:
            name = f"{home.name}.{alias.name}"
            if alias.name == "*":
                scope.stars += [home] * (home not in scope.stars)
                yield from self._replaced_by(home, dict(scope.slots))
            elif isinstance(home, Imported):
                self._act(self.program.project.finder.within(home.module, alias.name))
                yield alias.asname or alias.name, Imported(name, home.module, alias.name, True)
            else:
                yield alias.asname or alias.name, External(name)

    def _replaced_by(self, star: External, known: dict[str, Value]) -> Iterator[tuple[str, Value]]:
        """A star import's names are sought on demand, except those that were bound before it."""
        for name, value in known.items():
            if isinstance(star, Imported) and type(value) is not External and name[0] != "_":
                if new := self._member(star.module, name, starred=True):
                    yield name, new

    def follow(self, value: Imported) -> Value:
        """What an imported name stands for. A module stands for itself."""
        if not value.member:
            return value
        found = self._member(value.module, value.member)
        scope = self.program.scope_of(value.module) if value.copied else None
        if scope and scope.slots.get(value.member) is not scope.first.get(value.member):
            if scope is not self.program.main and value.member in scope.slots:
                return self.blur(*filter(None, [found]))  # Imported before that change, or after.
        # A folder of logs may have the name of a library.
        return found or (self.unknown() if value.module.file else External(value.name))

    def set_member(self, module: Imported, name: str, value: Value) -> None:
        if scope := self.program.scope_of(module.module):
            self.load(scope, name)
            self.set(scope, name, value)
        else:
            self.escape([value])

    def unsettle(self, module: Imported) -> None:
        """Any of its variables may have been assigned, as when settings are read from a file."""
        if scope := self.program.scope_of(module.module):
            scope.forget_data()
            scope.unsettled = True

    def global_name(self, scope: Globals, name: str) -> Value | None:
        self.load(scope, name)
        found: Value | None = scope.slots.get(name)
        if found is None and not (scope.outline and scope.outline.statements_for(name)):
            stars = (star.module for star in scope.stars[::-1] if isinstance(star, Imported))
            return next(filter(None, (self._member(m, name, starred=True) for m in stars)), None)
        return self.follow(found) if isinstance(found, Imported) else found

    def _member(self, module: Module, name: str, starred: bool = False) -> Value | None:
        found, scope = None, self.program.scope_of(module)
        public = scope.outline.public if scope and scope.outline else None
        if starred and (name.startswith("_") if public is None else name not in public):
            return None
        if scope and (module, name) not in self._following:  # Or else imports go in a circle.
            self._following.add((module, name))
            found = self.global_name(scope, name)
            self._following.discard((module, name))
        if found is None and (public or not starred):
            part = self.program.project.finder.within(module, name)
            return Imported(name, part) if part else None
        return found

    def load(self, scope: Globals, name: str) -> None:
        """Run the statements that make `name`, unless they have run."""
        if scope.outline and (statements := scope.outline.statements_for(name)):
            self._run(scope, statements)

    @property
    def _at_top_of_script(self) -> bool:
        return self.program.is_script and self.scope is self.program.main

    def _act_on_the_way(self, scope: Globals, dotted: str, level: int = 0) -> None:
        parts = dotted.split(".") if self._at_top_of_script else []
        for count in range(len(parts)):
            self._act(self.program.find(scope.source, ".".join(parts[: count + 1]), level))

    def _act(self, module: Module | None) -> None:
        """What a script imports may change settings, other modules or the path, used or not."""
        scope = self.program.scope_of(module) if module and self._at_top_of_script else None
        if scope and scope.outline and scope is not self.program.main:
            self.program.extend_path(scope.source)
            for statements in scope.outline.effects:
                if (mode := self._run(scope, statements)) != Mode():
                    self.set(self.world, "mode", mode)

    def _run(self, scope: Globals, statements: list[ast.stmt]) -> Mode:
        """Returns autograd's mode as they leave it."""
        if statements[0] in scope.done:
            return Mode()
        scope.done.add(statements[0])
        if not self.program.knows_data and all(map(makes_only_data, statements)):
            return Mode()
        known = set(scope.slots)
        with self._at_import(scope):
            self.execute(statements)
            stars = scope.outline.stars if scope.outline else ()
            for node, star in zip(stars, scope.stars, strict=False):
                if node.lineno > statements[-1].lineno:
                    made = {key: scope.slots[key] for key in sorted(scope.slots.keys() - known)}
                    scope.slots.update(self._replaced_by(star, made))
            mode = self.mode
        for key in scope.slots.keys() - known:
            value = scope.first[key] = scope.slots[key]
            if (scope.unsettled or not self.program.knows_data) and not is_code(value):
                del scope.slots[key]
            # Decorators and other modules fill a registry, and we run neither.
            items = value.others if isinstance(value, Mapping) and not value.slots else value
            if isinstance(items, Sequence) and not items.items and items.kind != "tuple":
                items.slots["exact"] = False
        return mode

    @contextmanager
    def _at_import(self, scope: Scope) -> Iterator[None]:
        """Outside whatever call, loop, condition or mode the walk is in."""
        program, nested = self.program, self.facts is self.early
        state = (self.scope, self.function, self.context, self.world, self.branches, self.facts)
        place, time = (self.at, self.statement), self.time
        self.scope, self.function, self.context = scope, None, Context()
        self.world, self.branches, self.facts = fresh_world(), 0, self.early
        self.time = time if nested else program.time
        trail, self.trail = self.trail, []
        try:
            yield
        finally:
            program.time = self.time + 1
            self.scope, self.function, self.context, self.world, self.branches, self.facts = state
            self.at, self.statement = place
            self.time, self.trail = program.time if nested else time, trail
