"""Which file an import means, worked out from the folders alone."""

import ast
import os
import sys
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

from gradsan.source import syntax
from gradsan.source.files import Source

# The walk has its own model of these, whatever a folder is called.
_NEVER_LOCAL = {"torch", "numpy", *sys.stdlib_module_names}
_ROOT_MARKS = {".git", ".hg", "pyproject.toml", "setup.py", "setup.cfg"}
_INSTALLED = ("site-packages", "dist-packages")
_PATH_CHANGES = ("sys.path.append", "sys.path.insert", "sys.path.extend")
_MOST_LEVELS_UP = 3  # For a `sys.path` entry that is computed from `__file__`.


class Module(NamedTuple):
    file: str  # Absolute. Empty for a folder with no `__init__.py`.
    folder: str = ""  # Only a package has one.


class Finder:
    """Remembers what it has seen of the folders."""

    def __init__(self) -> None:
        self._added = WeakKeyDictionary[ast.Module, list[str]]()
        self._folders: dict[str, str] = {}
        self._listings: dict[str, frozenset[str]] = {}
        self._roots: dict[str, tuple[str, ...]] = {}
        self._parts: dict[tuple[str, str], Module | None] = {}

    def folder_of(self, source: Source) -> str:
        """Python looks beside the file that a link points to."""
        if source.path not in self._folders:
            resolve = os.path.realpath if os.path.islink(source.path) else os.path.abspath
            self._folders[source.path] = os.path.dirname(resolve(source.path))
        return self._folders[source.path]

    def is_in_package(self, source: Source) -> bool:
        return bool(self._package(self.folder_of(source)).file)

    def search_path(self, source: Source) -> tuple[str, ...]:
        """Where its absolute imports may lie, the likeliest first."""
        folder = self.folder_of(source)
        if folder not in self._roots:
            chain = self._up_to_root(folder)
            plain = [path for path in chain if not self._package(path).file]
            sources = [os.path.join(path, "src") for path in plain if "src" in self._listing(path)]
            # Only a script that is started in a package's own folder imports from it.
            self._roots[folder] = tuple(dict.fromkeys([*plain, *sources, *chain]))
        return (*self.added_to_path(source), *self._roots[folder])

    def added_to_path(self, source: Source) -> list[str]:
        if "sys.path" not in source.text:
            return []
        if source.tree not in self._added:
            self._added[source.tree] = _added_to_path(source, self.folder_of(source))
        return self._added[source.tree]

    def root_of(self, source: Source) -> str:
        return self._up_to_root(self.folder_of(source))[-1]

    def absolute(self, dotted: str, importer: str, roots: tuple[str, ...]) -> Module | None:
        top, *rest = dotted.split(".")
        found = []
        for root in roots:
            module = self.within(Module("", root), top, *rest)
            if module is None or module == Module(importer):
                continue
            # An installed package's neighbours are not part of it.
            if not root.endswith(_INSTALLED) or importer.startswith(os.path.join(root, top, "")):
                found.append(module)
        return next((module for module in found if module.file), found[0] if found else None)

    def relative(self, dotted: str, level: int, importer: Source) -> Module | None:
        folder = self.folder_of(importer)
        for _ in range(level - 1):
            folder = os.path.dirname(folder)
        if not dotted:
            return self._package(folder)
        return self.within(Module("", folder), *dotted.split("."))

    def within(self, package: Module, *names: str) -> Module | None:
        for name in names:
            key = package.folder, name
            if key not in self._parts:
                self._parts[key] = self._part(*key) if package.folder else None
            if (part := self._parts[key]) is None:
                return None
            package = part
        return package

    def _part(self, folder: str, name: str) -> Module | None:
        listing, path = self._listing(folder), os.path.join(folder, name)
        inside = self._listing(path) if name in listing else frozenset()
        if "__init__.py" not in inside and f"{name}.py" in listing:
            return Module(f"{path}.py")
        return self._package(path) if inside else None

    def _package(self, folder: str) -> Module:
        regular = "__init__.py" in self._listing(folder)
        return Module(os.path.join(folder, "__init__.py") if regular else "", folder)

    def _listing(self, folder: str) -> frozenset[str]:
        if folder not in self._listings:
            try:
                self._listings[folder] = frozenset(os.listdir(folder))
            except OSError:
                self._listings[folder] = frozenset()
        return self._listings[folder]

    def _up_to_root(self, folder: str) -> list[str]:
        """To the project's root, or else to the first folder that is no package."""
        chain = [folder, *map(str, Path(folder).parents)]
        ends = (
            index
            for index, path in enumerate(chain)
            if path.endswith(_INSTALLED) or self._listing(path) & _ROOT_MARKS
        )
        plain = (index for index, path in enumerate(chain) if not self._package(path).file)
        return chain[: max(next(ends, 0), next(plain, 0)) + 1]


def may_be_local(dotted: str) -> bool:
    return dotted.partition(".")[0] not in _NEVER_LOCAL


def _added_to_path(source: Source, folder: str) -> list[str]:
    """The words in each new entry, from the file's folder or, if it is computed, one above."""
    statements = list(syntax.statements(source.tree))
    calls = [n for n in ast.walk(source.tree) if isinstance(n, ast.Call) and n.args]
    entries = [call.args[-1] for call in calls if syntax.dotted(call.func) in _PATH_CHANGES]
    if any(isinstance(entry, ast.Name) for entry in entries):  # Made earlier, or by a caller.
        values = (getattr(statement, "value", None) for statement in statements)
        entries[:0] = [v for v in values if v and "join(" in ast.unparse(v)]
    found = []
    for entry in entries:
        texts = [n for n in ast.walk(entry) if isinstance(n, ast.Constant) and type(n.value) is str]
        texts.sort(key=lambda node: (node.lineno, node.col_offset))
        words = [str(node.value).lstrip("/").replace("\0", "") for node in texts]
        for up in range(1 if isinstance(entry, ast.Constant) else _MOST_LEVELS_UP):
            found.append(os.path.normpath(os.path.join(folder, *[".."] * up, *words)))
    return found
