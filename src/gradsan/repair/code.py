"""The user's files as syntax trees, and the ways around them that recipes need."""

import ast
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from gradsan.findings.model import Location
from gradsan.semantics import operations as ops
from gradsan.source.files import Source
from gradsan.source.syntax import (
    Function,
    flattened,
    package_of,
    statements,
    targets,
    unsubscripted,
)

Loop = ast.For | ast.While
T = TypeVar("T")


class Unfit(Exception):
    """The code does not have a shape that this recipe can change."""


def need(value: T | None) -> T:
    if not value:
        raise Unfit
    return value


def shaped(node: object, kind: type[T]) -> T:
    if not isinstance(node, kind):
        raise Unfit
    return node


def spelled(node: ast.AST) -> str:
    """A spelling by which to compare expressions."""
    return ast.unparse(node)


def called(node: ast.AST | None) -> str:
    """The last part of the name that a call calls; nothing if it is no call."""
    function = node.func if isinstance(node, ast.Call) else None
    return getattr(function, "attr", None) or getattr(function, "id", "")


def receiver(node: ast.AST) -> ast.expr:
    return shaped(shaped(node, ast.Call).func, ast.Attribute).value


def calls(node: ast.AST, *names: str) -> list[ast.Call]:
    found = [n for n in ast.walk(node) if isinstance(n, ast.Call) and called(n) in names]
    return sorted(found, key=lambda call: (call.lineno, call.col_offset))


def keyword(call: ast.AST, name: str) -> ast.keyword | None:
    return next((k for k in getattr(call, "keywords", ()) if k.arg == name), None)


def is_variable(node: ast.AST) -> bool:
    """`a`, or `a.b.c`."""
    return is_variable(node.value) if isinstance(node, ast.Attribute) else type(node) is ast.Name


def reads(node: ast.AST, *names: str) -> list[ast.expr]:
    """Where the variables or attributes `names` are read in `node`."""
    return [
        n
        for n in ast.walk(node)
        if isinstance(n, ast.Name | ast.Attribute)
        and isinstance(n.ctx, ast.Load)
        and is_variable(n)
        and spelled(n) in names
    ]


def variables(node: ast.AST) -> set[str]:
    """The variables and attributes that `node` reads."""
    found = (n for n in ast.walk(node) if isinstance(getattr(n, "ctx", None), ast.Load))
    return {spelled(n) for n in found if is_variable(n)}


def bound(node: ast.AST) -> set[str]:
    """The variables and attributes that `node` assigns to, whole or in part, or appends to."""
    inner = (n.target for n in ast.walk(node) if isinstance(n, ast.comprehension))
    private = {name for target in inner for name in ast.walk(target)}
    stores = [n for n in ast.walk(node) if isinstance(getattr(n, "ctx", None), ast.Store)]
    stores += [c.func.value for c in calls(node, "append") if isinstance(c.func, ast.Attribute)]
    bases = (unsubscripted(n) for n in stores if isinstance(n, ast.expr) and n not in private)
    return {spelled(n) for n in bases if is_variable(n)}


def assignment(statement: ast.AST) -> tuple[ast.expr, ast.expr]:
    """The one target and the value."""
    match statement:
        case ast.Assign(targets=[target], value=value):
            return target, value
        case ast.AnnAssign(target=target, value=ast.expr() as value):
            return target, value
    raise Unfit


def assignments_to(nodes: Iterable[ast.AST], *names: str) -> list[ast.Assign]:
    """Those of `nodes` that give one of `names` a new value with a plain `=`."""
    found = (node for node in nodes if isinstance(node, ast.Assign))
    return [s for s in found if any(spelled(target) in names for target in s.targets)]


def simple_statements(scope: ast.AST) -> list[ast.stmt]:
    return [s for s in statements(scope) if not hasattr(s, "body") and not hasattr(s, "cases")]


class Code:
    """Any number of files. A node is enough to find the file that it is from."""

    def __init__(self, read: Callable[[str], Source]) -> None:
        self._read = read
        self.sources: dict[str, Source] = {}
        self._parents: dict[ast.AST, ast.AST] = {}
        self._by_tree: dict[ast.AST, Source] = {}

    def find(self, place: Location) -> ast.expr | ast.stmt:
        if place.cell is not None or place.end_line is None:
            raise Unfit
        source = self.open(place.path)
        if place.end_line > len(source.cells[None]) or source.line(place.line) != place.source:
            raise Unfit  # The file has changed since it ran.
        ending = [
            node
            for node in ast.walk(source.tree)
            if isinstance(node, ast.expr | ast.stmt)
            and node.end_lineno == place.end_line
            and source.locate(node).end_column == place.end_column
        ]
        start = (place.line, place.column)
        found = [n for n in ending if (n.lineno, source.locate(n).column) == start]
        # A call in a chain over several lines is placed on the line of the method's name.
        return need(found or [n for n in ending if n.lineno < place.line])[-1]

    def open(self, path: str) -> Source:
        if path not in self.sources:
            source = self._read(path)
            for node in ast.walk(source.tree):
                self._parents.update(dict.fromkeys(ast.iter_child_nodes(node), node))
            self.sources[path] = self._by_tree[source.tree] = source
        return self.sources[path]

    def source(self, node: ast.AST) -> Source:
        return self._by_tree[[node, *self.above(node)][-1]]

    def text(self, node: ast.expr | ast.stmt | ast.keyword) -> str:
        return self.source(node).segment(node)

    def locate(self, node: ast.expr | ast.stmt) -> Location:
        return self.source(node).locate(node)

    def last_assignment(self, variable: ast.expr) -> ast.stmt | None:
        """The nearest above it in its function; for a variable that is being set, its own."""
        own, name = self.statement(variable), spelled(variable)
        is_set = isinstance(own, ast.Assign) and type(getattr(variable, "ctx", None)) is ast.Store
        found = (s for s in simple_statements(self.scope(own)) if s.lineno < own.lineno + is_set)
        setting = [
            s for s in found if name in {spelled(x) for t in targets(s) for x in flattened(t)}
        ]
        return setting[-1] if setting else None

    def parent(self, node: ast.AST) -> ast.AST:
        return need(self._parents.get(node))

    def above(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self._parents:
            node = self._parents[node]
            yield node

    def holds(self, outer: ast.AST, inner: ast.AST) -> bool:
        return outer is inner or outer in self.above(inner)

    def statement(self, node: ast.AST) -> ast.stmt:
        return need(next((n for n in (node, *self.above(node)) if isinstance(n, ast.stmt)), None))

    def scope(self, node: ast.AST) -> Function | ast.Module:
        return next(n for n in self.above(node) if isinstance(n, Function | ast.Module))

    def around(self, node: ast.AST) -> list[ast.stmt]:
        """The statements of its own function that hold `node`, innermost first."""
        chain = [node, *self.above(node)]
        return [n for n in chain[: chain.index(self.scope(node))] if isinstance(n, ast.stmt)]

    def loops(self, node: ast.AST) -> list[Loop]:
        return [n for n in self.around(node) if isinstance(n, Loop) and n is not node]

    def block(self, node: ast.AST) -> list[ast.stmt]:
        """The statement that holds `node`, and its siblings."""
        statement = self.statement(node)
        fields = (value for _, value in ast.iter_fields(self.parent(statement)))
        return next(value for value in fields if isinstance(value, list) and statement in value)

    def side_by_side(self, first: ast.AST, second: ast.AST) -> tuple[ast.stmt, ast.stmt]:
        """The two statements of one block that hold these nodes."""
        for one in self.around(first):
            for other in self.around(second):
                if one is not other and other in self.block(one):
                    return one, other
        raise Unfit

    def between(self, first: ast.stmt, second: ast.stmt) -> list[ast.stmt]:
        block = self.block(first)
        return block[block.index(first) + 1 : block.index(second)]

    def before(self, statement: ast.stmt) -> list[ast.stmt]:
        """Its earlier siblings, nearest first."""
        block = self.block(statement)
        return block[: block.index(statement)][::-1]

    def after(self, statement: ast.stmt) -> list[ast.stmt]:
        block = self.block(statement)
        return block[block.index(statement) + 1 :]

    def switch(self, node: ast.AST) -> ast.With | None:
        """The `with` of its own function that has gradients off at `node`."""
        blocks = (n for n in self.around(node) if isinstance(n, ast.With))
        off = ops.SWITCHES - {"set_grad_enabled"}  # That one may be given True.
        return next((b for b in blocks if any(calls(item, *off) for item in b.items)), None)

    def is_unrecorded(self, node: ast.AST) -> bool:
        """Under `no_grad`, as a block around it or as the decorator of its function."""
        decorators = getattr(self.scope(node), "decorator_list", ())
        names = {called(x) or getattr(x, "attr", "") for x in decorators}
        return bool(self.switch(node)) or not names.isdisjoint(ops.SWITCHES)

    def imports(self, node: ast.AST, name: str) -> bool:
        """Whether the file of `node` imports something as `name`, at its top level."""
        found = (s for s in statements(self.source(node).tree))
        aliases = [a for s in found if isinstance(s, ast.Import | ast.ImportFrom) for a in s.names]
        return any((alias.asname or alias.name.partition(".")[0]) == name for alias in aliases)

    def package(self, node: ast.AST) -> str:
        """The package that this dotted name is from, if it is an imported one."""
        return package_of(node, self.source(node).tree)

    def nn(self, node: ast.AST) -> str:
        return "nn" if self.imports(node, "nn") else "torch.nn"
