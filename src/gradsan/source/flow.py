"""Following a value through the user's source, where autograd and the recorder lose sight of it.

`hops` follows one object from name to name. `reaches` follows whatever is computed from a value,
which links a number that left torch (`.item()`, NumPy) to the place where it came back.
"""

import ast
from bisect import bisect_left
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from operator import attrgetter

from gradsan.semantics import operations as ops
from gradsan.source import entries
from gradsan.source.definitions import Definitions
from gradsan.source.entries import Path
from gradsan.source.sites import Place, Site
from gradsan.source.syntax import (
    Function,
    called,
    dotted,
    flattened,
    receiver,
    spelled,
    statements,
    stored_in,
    targets,
    unsubscripted,
)
from gradsan.source.texts import Texts

_FURTHEST = 500  # Statements of one function through which a value is followed.
_START = attrgetter("lineno", "col_offset")
_DEEPEST = 3  # Helpers within helpers.
_SETTERS = ("setattr", "register_buffer")
_NOT_THE_VALUES = ops.MEASURES | {"len"}
_NOT_THE_HISTORY = _NOT_THE_VALUES | ops.DETACHES | ops.ESCAPES | ops.DISCRETE | {"sample"}


@dataclass
class Hop:
    place: Place  # The statement that stores the value.
    name: str
    lasting: bool  # Stored in an attribute or a container, not in a plain variable.
    shared: bool  # And that container is not one of the function's own variables.
    entry: str  # The value itself as code after the statement, such as `state['h']`; or empty.
    value: str  # Likewise before it.
    passed: Place | None = None  # The call that gave it to the helper which stores it.

    @property
    def collects(self) -> bool:
        """Whether it adds the value to a container, beside those that are there."""
        return not targets(self.place.node) and bool(stored_in(self.place.node or ast.AST()))


def _from(place: Place) -> list[ast.stmt]:
    """The statement at `place` and those after it in its function."""
    first, scope = place.statement, place.scope
    if first is None or scope is None:
        return []
    start = bisect_left(_body(scope), _START(first), key=_START)
    return _body(scope)[start : start + _FURTHEST]


@lru_cache(maxsize=256)
def _body(scope: ast.AST) -> list[ast.stmt]:
    return list(statements(scope))


class _Follower:
    """Follows one object through the statements of one function."""

    def __init__(self, place: Place, definitions: Definitions | None, depth: int = 0) -> None:
        self.place, self._definitions, self._depth = place, definitions, depth
        self.origin: tuple[ast.AST | None, Path] = None, ()  # An expression, and its path in that.
        self.known: set[Path] = set()
        self.own: Collection[str] = ()  # The function's variables.
        self.words: dict[str, str] = {}  # The strings that its parameters were given.
        self.hops: list[Hop] = []
        self.exit: Hop | None = None
        self.leaving: Path | None = None  # Its path in what the function returns.
        self._results: dict[ast.AST, Path | None] = {}  # Of the calls that it was passed to.

    def follow(self, body: list[ast.stmt]) -> None:
        for statement in body:
            value = getattr(statement, "value", None)
            if self._definitions and self._depth < _DEEPEST and value:
                for call in reversed([n for n in ast.walk(value) if isinstance(n, ast.Call)]):
                    self._results[call] = self._enter(self._definitions, call)
            if isinstance(statement, ast.Return):
                if value and (path := self.within(value)) is not None:
                    self.leaving, self.exit = path, self._hop(statement, value, path, value)
            elif isinstance(value, ast.Call) and isinstance(statement, ast.Expr):
                self._call(statement, value)
            else:
                self._assign(statement, value)

    def within(self, node: ast.AST | None) -> Path | None:
        return entries.within(node, self._find)

    def _find(self, node: ast.AST) -> Path | None:
        if node is self.origin[0]:
            return self.origin[1]
        if start := entries.path_of(node):
            rests = (entries.beyond(start, path) for path in sorted(self.known))
            return next((rest for rest in rests if rest is not None), None)
        return self._results.get(node)

    def _assign(self, statement: ast.stmt, value: ast.expr | None) -> None:
        writes = self.origin[0] in (statement, *targets(statement))
        if isinstance(statement, ast.AugAssign) and not writes:
            return
        path = () if writes else self.within(value)
        taken = [] if path is None else _receivers(statement, path)
        hops = [self._hop(statement, *each, None if writes else value) for each in taken]
        for start in filter(None, map(entries.path_of, stored_in(statement))):
            if entries.ANY not in start:
                self.known = {path for path in self.known if path[: len(start)] != start}
        for hop, (target, rest) in zip(hops, taken, strict=True):
            self._keep(hop, target, rest)

    def _call(self, statement: ast.stmt, call: ast.Call) -> None:
        """One that sets an attribute or fills a container."""
        arguments, owner = call.args, receiver(call)
        if called(call) == "setattr" and arguments:
            owner, *arguments = arguments
        if called(call) in _SETTERS and owner and len(arguments) > 1:
            if (path := self.within(arguments[1])) is not None:
                key = arguments[0]
                name = getattr(key, "value", None) or self.words.get(dotted(key) or "")
                target: ast.expr = ast.Call(ast.Name("getattr"), [owner, key], [])
                if isinstance(name, str) and name.isidentifier():
                    target = ast.Attribute(owner, name)
                self._keep(self._hop(statement, target, path, arguments[1]), target, path)
        elif owner and stored_in(statement) and not self._has_passed(call):
            given = [((entries.ANY,), value) for value in arguments]
            given += [((f"[{k.arg!r}]",), k.value) for k in call.keywords]
            for steps, value in given:
                if (path := self.within(value)) is not None:
                    whole = path and called(call) in ("extend", "update") and value in arguments
                    path = path if whole else (*steps, *path)
                    self._keep(self._hop(statement, owner, path, value), owner, path)
                    break

    def _has_passed(self, call: ast.Call) -> bool:
        return any(hop.passed and hop.passed.node is call for hop in self.hops)

    def _hop(
        self, statement: ast.stmt, target: ast.expr, path: Path, value: ast.expr | None
    ) -> Hop:
        lasting = not isinstance(target, ast.Name) or isinstance(statement, ast.Expr)
        name = spelled(unsubscripted(target))
        return Hop(
            self.place.at(statement),
            name,
            lasting,
            lasting and name not in self.own,
            entries.as_code(target, path),
            entries.innermost(value, self._find) if value else "",
        )

    def _keep(self, hop: Hop, target: ast.expr, path: Path) -> None:
        self.hops.append(hop)
        if start := entries.path_of(target):
            self.known.add((*start, *path))

    def _enter(self, definitions: Definitions, call: ast.Call) -> Path | None:
        """If it is given the object: note where that is kept, and give its path in the result."""
        arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
        if all(self.within(value) is None for value in arguments):
            return None
        if fields := definitions.fields(call):
            paths = ((name, self.within(value)) for name, value in _bound(call, fields))
            return next(((f".{name}", *path) for name, path in paths if path is not None), None)
        callee = definitions.callee(self.place, call)
        if callee is None or not isinstance(function := callee.node, Function):
            return None
        inner = _Follower(callee, definitions, self._depth + 1)
        parameters = _parameters(function)
        inner.own = {spelled(t) for s in _body(function) for t in stored_in(s) if _is_new(s, t)}
        for name, value in _bound(call, parameters):
            if (path := self.within(value)) is not None:
                inner.known.add((name, *path))
            elif isinstance(value, ast.Constant) and isinstance(value.value, str):
                inner.words[name] = value.value
        inner.follow(_body(function)[:_FURTHEST])
        if function.name == "__init__":
            return next((path[1:] for path in sorted(inner.known) if path[0] == "self"), None)
        self.hops += [replace(hop, passed=self.place.at(call)) for hop in inner.hops if hop.shared]
        return inner.leaving


def _is_new(statement: ast.stmt, target: ast.expr) -> bool:
    return isinstance(target, ast.Name) and not isinstance(statement, ast.Expr)


def _parameters(function: Function) -> list[str]:
    return [p.arg for p in function.args.args if p.arg not in ("self", "cls")]


def _bound(call: ast.Call, parameters: list[str]) -> list[tuple[str, ast.expr]]:
    by_name = [(keyword.arg or "", keyword.value) for keyword in call.keywords]
    return [*zip(parameters, call.args, strict=False), *by_name]


def _receivers(statement: ast.stmt, path: Path) -> list[tuple[ast.expr, Path]]:
    """The targets that get the object, and its path in each. When unsure, those that the statement
    also reads."""
    nodes = ast.walk(getattr(statement, "value", None) or statement)
    read = set(filter(None, map(entries.path_of, nodes)))
    found = []
    for target in targets(statement):
        rest = path
        while isinstance(target, ast.Tuple | ast.List) and rest:
            items = {f"[{index}]": part for index, part in enumerate(target.elts)}
            if rest[0] not in items or any(isinstance(x, ast.Starred) for x in target.elts):
                rest = ()
                break
            target, rest = items[rest[0]], rest[1:]
        parts = list(flattened(target))
        found += [(x, rest) for x in [x for x in parts if entries.path_of(x) in read] or parts]
    return found


def _followers(site: Site, texts: Texts | None) -> Iterator[_Follower]:
    definitions = Definitions(texts) if texts else None
    path: Path | None = ()
    for place in _without_comprehensions(site):
        if path is None:
            return
        follower = _Follower(place, definitions)
        follower.origin = place.node, path
        codes = (call.code for call in site.calls if call.place.scope is place.scope)
        follower.own = {name for code in codes for name in (*code.co_varnames, *code.co_cellvars)}
        follower.follow(_in_same_arm(place))
        yield follower
        path = follower.leaving


def _in_same_arm(place: Place) -> list[ast.stmt]:
    """What can run after `place`: not the `else` of an `if` that it is in."""
    around = list(place.ancestors())
    choices = (n for n in around if isinstance(n, ast.If) and any(s in around for s in n.body))
    others = {node for choice in choices for s in choice.orelse for node in ast.walk(s)}
    return [statement for statement in _from(place) if statement not in others]


def hops(site: Site, texts: Texts | None = None) -> list[Hop]:
    """The statements that store the value made at `site`, as it is returned up the calls. With
    `texts`, it is also followed into the user's functions and classes that it is given to."""
    return [hop for follower in _followers(site, texts) for hop in follower.hops]


def exits(site: Site, texts: Texts) -> list[Hop]:
    """The statements that return that value, innermost first."""
    return [follower.exit for follower in _followers(site, texts) if follower.exit]


def store_at(place: Place) -> Hop | None:
    """A statement or a lambda that is known to store the value, as a hop."""
    target = next(iter(stored_in(place.node or ast.AST())), None)
    if target is None:
        return None
    assigns = bool(targets(place.node))
    value = getattr(place.node, "body", None) or getattr(place.node, "value", None)
    value = value if assigns else next(reversed(getattr(value, "args", [])), None)
    code = ast.unparse(value) if value and entries.path_of(value) else ""
    return Hop(
        place, spelled(unsubscripted(target)), True, True, ast.unparse(target) * assigns, code
    )


def carrier(found: list[Hop]) -> Hop | None:
    """Of the hops of a value that outlives its step, the one that can take it to the next."""

    def is_read_earlier(hop: Hop) -> bool:
        loop = hop.place.enclosing(ast.For, ast.While) or hop.place.statement
        reads = (n for n in ast.walk(loop or ast.AST()) if dotted(n) == hop.name)
        loads = (n for n in reads if isinstance(getattr(n, "ctx", None), ast.Load))
        return any(getattr(n, "lineno", 0) <= hop.place.line for n in loads)

    fed_back = [hop for hop in found if not hop.lasting and is_read_earlier(hop)]
    attributes = [hop for hop in found if hop.shared and "." in hop.name and not hop.passed]
    lasting = sorted((hop for hop in found if hop.lasting), key=lambda hop: not hop.shared)
    return next(iter(attributes[:1] or fed_back[-1:] or lasting), None)


def _mentions(node: ast.AST, origin: ast.AST | None, names: set[str], ends: frozenset[str]) -> bool:
    if node is origin or dotted(node) in names:
        return True
    if isinstance(node, ast.Attribute) and f".{node.attr}" in names:
        return True
    if isinstance(node, (ast.Attribute, ast.Call)) and called(node) in ends:
        return False
    return any(_mentions(child, origin, names, ends) for child in ast.iter_child_nodes(node))


@dataclass(frozen=True)
class _Store:
    """What a statement does to names, worked out once."""

    value: ast.AST
    parts: frozenset[object]  # The value's nodes, and the names by which it could be followed.
    receivers: frozenset[str]
    replaced: frozenset[str]


@lru_cache(maxsize=1 << 15)
def _store(statement: ast.stmt) -> _Store | None:
    value = getattr(statement, "iter" if isinstance(statement, ast.For) else "value", None)
    if value is None:
        return None
    stored = flattened(statement.target) if isinstance(statement, ast.For) else stored_in(statement)
    plain = statement.targets if isinstance(statement, ast.Assign) else []
    nodes = list(ast.walk(value))
    return _Store(
        value,
        frozenset([*nodes, *filter(None, map(_key, nodes))]),
        frozenset(_key(unsubscripted(target)) for target in stored),
        frozenset(target.id for target in plain if isinstance(target, ast.Name)),
    )


def _key(node: ast.AST) -> str:
    return f".{node.attr}" if isinstance(node, ast.Attribute) else dotted(node) or ""


def _spread(
    body: list[ast.stmt],
    origin: ast.AST | None,
    names: set[str],
    until: ast.AST | None,
    ends: frozenset[str],
) -> bool:
    """Add to `names` what is computed from them or `origin`. True if such a value is returned."""
    returns = False
    for statement in body:
        if statement is until:
            break
        if (store := _store(statement)) is None:
            continue
        near = origin in store.parts or not store.parts.isdisjoint(names)
        if statement is origin or (near and _mentions(store.value, origin, names, ends)):
            names |= store.receivers
            returns |= isinstance(statement, ast.Return) or isinstance(store.value, ast.Yield)
        else:
            names -= store.replaced
    return returns


def _without_comprehensions(site: Site) -> list[Place]:
    """Before Python 3.12 a comprehension is a frame, though its source is its caller's."""
    places: list[Place] = []
    inner = False
    for call in site.calls:
        if not inner:
            places.append(call.place)
        inner = call.code.co_name in ("<listcomp>", "<genexpr>", "<dictcomp>", "<setcomp>")
    return places


@lru_cache(maxsize=4096)
def reaches(source: Site, target: Site, with_history: bool = False) -> bool:
    """Whether the expression at `target` uses something computed from the value at `source`."""
    ends = _NOT_THE_HISTORY if with_history else _NOT_THE_VALUES
    up, down = _without_comprehensions(source), _without_comprehensions(target)
    while len(up) > 1 and len(down) > 1 and up[-1].node is down[-1].node:
        up.pop()
        down.pop()
    names: set[str] = set()
    flows = True
    for place in up[:-1]:
        flows = _spread(_from(place), place.node if flows else None, names, None, ends)
        names = {name for name in names if name.startswith(".")}
    origin = up[-1].node if flows else None
    if up[-1].scope is down[-1].scope:
        _spread(_from(up[-1]), origin, names, down[-1].statement, ends)
        if with_history and down[-1].line < up[-1].line and (scope := up[-1].scope):
            _spread(_body(scope), origin, names, down[-1].statement, ends)  # The next turn.
    for outer, inner in zip(down[:0:-1], down[-2::-1], strict=True):
        names = _passed(outer.node, inner.scope, origin, names, ends)
        if inner.scope is not None:
            _spread(_body(inner.scope), None, names, inner.statement, ends)
    node = down[0].node
    if node in targets(down[0].statement):  # A write into a slice uses its whole statement.
        node = down[0].statement
    return node is not None and _mentions(node, origin, names, ends)


def _passed(
    call: ast.AST | None,
    function: ast.AST | None,
    origin: ast.AST | None,
    names: set[str],
    ends: frozenset[str],
) -> set[str]:
    """The followed names inside `function`, given those at its call."""
    inside = {name for name in names if name.startswith(".")}
    if isinstance(call, ast.Call) and isinstance(function, Function):
        arguments = _bound(call, _parameters(function))
        inside |= {name for name, value in arguments if _mentions(value, origin, names, ends)}
    return inside
