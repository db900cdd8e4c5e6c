"""Which of a module's top-level statements make each of its names."""

import ast
from collections import Counter
from collections.abc import Iterator

from gradsan.source import syntax

_CODE = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_IMPORTS = ast.Import | ast.ImportFrom


class Outline:
    """A function, class or import needs only its own statement. A variable needs all those that
    mention it, as `model.eval()` does, and so on for the other variables in them."""

    def __init__(self, body: list[ast.stmt]) -> None:
        self.stars: list[ast.ImportFrom] = []
        self.public: frozenset[str] | None = None  # `__all__`, if it is a plain list.
        self._body = [statement for statement in body if not is_main_guard(statement)]
        bound = [list(self._names_bound(statement)) for statement in self._body]
        self._binders: dict[str, int] = {}
        self._leaders = list(range(len(self._body)))
        counts = Counter(name for names in bound for name in names)
        variables = {name for name, count in counts.items() if count > 1}
        mentions: list[list[str]] = []
        for index, (statement, names) in enumerate(zip(self._body, bound, strict=True)):
            self._binders.update(dict.fromkeys(names, index))
            if isinstance(statement, _CODE | _IMPORTS):
                mentions.append(names)
            else:
                used, changed = _names_in(statement)
                mentions.append([*names, *used])
                variables |= changed
        variables |= self._link_setters(mentions)
        first: dict[str, int] = {}
        for index, names in enumerate(mentions):
            for name in variables.intersection(names):
                self._leaders[self._leader(index)] = self._leader(first.setdefault(name, index))
        self._groups: dict[int, list[ast.stmt]] = {}
        for index, statement in enumerate(self._body):
            self._groups.setdefault(self._leader(index), []).append(statement)
        acting = (index for index, statement in enumerate(self._body) if _has_effect(statement))
        # The groups that may change something outside the module.
        self.effects = [self._groups[index] for index in dict.fromkeys(map(self._leader, acting))]
        if "__all__" in self._binders:
            self.public = _listed(self.statements_for("__all__"))

    def statements_for(self, name: str) -> list[ast.stmt]:
        """In the module's order. Names that need the same statements get the same list."""
        index = self._binders.get(name)
        return [] if index is None else self._groups[self._leader(index)]

    def _leader(self, index: int) -> int:
        while (leader := self._leaders[index]) != index:
            index = self._leaders[index] = self._leaders[leader]
        return index

    def _names_bound(self, top: ast.stmt) -> Iterator[str]:
        simple = isinstance(top, _CODE | _IMPORTS | ast.Expr | ast.Assign)
        for statement in (top,) if simple else (top, *syntax.statements(top)):
            if isinstance(statement, _CODE):
                yield statement.name
            elif isinstance(statement, ast.ImportFrom) and statement.names[0].name == "*":
                self.stars.append(statement)
            elif isinstance(statement, _IMPORTS):
                yield from (a.asname or a.name.partition(".")[0] for a in statement.names)
            else:
                parts = (p for t in syntax.targets(statement) for p in syntax.flattened(t))
                yield from (part.id for part in parts if isinstance(part, ast.Name))

    def _link_setters(self, mentions: list[list[str]]) -> set[str]:
        """A statement that calls a function also mentions what that declares `global`."""
        functions = {s.name: s for s in self._body if isinstance(s, ast.FunctionDef)}
        found: set[str] = set()
        for statement, names in zip(self._body, mentions, strict=True):
            called = () if isinstance(statement, _CODE) else functions.keys() & names
            for inner in (s for name in called for s in functions[name].body):
                if isinstance(inner, ast.Global):
                    names += inner.names
                    found.update(inner.names)
        return found


def makes_only_data(statement: ast.stmt) -> bool:
    """An assignment that is no other name for a function, a class or a module."""
    value = statement.value if isinstance(statement, ast.Assign | ast.AnnAssign) else None
    return isinstance(value, ast.Call | ast.Dict | ast.List | ast.Set | ast.Tuple | ast.Constant)


def is_main_guard(statement: ast.stmt) -> bool:
    match statement:
        case ast.If(ast.Compare(ast.Name("__name__"), [ast.Eq()]), orelse=[]):
            return True
    return False


def _has_effect(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Expr):
        return isinstance(statement.value, ast.Call)
    return any(not isinstance(target, ast.Name | ast.Tuple) for target in syntax.targets(statement))


def _names_in(statement: ast.stmt) -> tuple[set[str], set[str]]:
    """Those that it mentions, and those that it assigns, or assigns an attribute of."""
    used, changed = set(), set()
    pending: list[ast.AST] = [statement]
    for node in pending:
        if isinstance(node, ast.Name):
            used.add(node.id)
        elif not isinstance(node, _CODE | ast.Constant):
            pending += ast.iter_child_nodes(node)
            for target in (p for t in syntax.targets(node) for p in syntax.flattened(t)):
                owner = target.value if isinstance(target, ast.Attribute) else target
                changed.add(getattr(owner, "id", ""))
    return used, changed


def _listed(statements: list[ast.stmt]) -> frozenset[str] | None:
    match statements:
        case [ast.Assign(value=ast.List(items) | ast.Tuple(items))]:
            names = [getattr(item, "value", None) for item in items]
            if all(isinstance(name, str) for name in names):
                return frozenset(map(str, names))
    return None
