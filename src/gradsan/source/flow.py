"""Following a value through the user's source, where autograd and the recorder lose sight of it.

`hops` follows one object from name to name. `reaches` follows whatever is computed from a value,
which links a number that left torch (`.item()`, NumPy) to the place where it came back.
"""

import ast
from bisect import bisect_left
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter

from gradsan.semantics import operations as ops
from gradsan.source.sites import Place, Site
from gradsan.source.syntax import (
    Function,
    called,
    dotted,
    flattened,
    spelled,
    statements,
    stored_in,
    targets,
    unsubscripted,
)

_FURTHEST = 500  # Statements of one function through which a value is followed.
_START = attrgetter("lineno", "col_offset")
_OFTEN_THE_SAME_TENSOR = ops.CONVERSIONS | {"contiguous"}
_NOT_THE_VALUES = ops.MEASURES | {"len"}
_NOT_THE_HISTORY = _NOT_THE_VALUES | ops.DETACHES | ops.ESCAPES | ops.DISCRETE | {"sample"}


@dataclass
class Hop:
    place: Place  # The statement that stores the value.
    name: str
    lasting: bool  # Stored in an attribute or a container, not in a plain variable.
    shared: bool  # And that container is not one of the function's own variables.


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


def _position(node: ast.AST | None, origin: ast.AST | None, names: set[str]) -> list[int] | None:
    """Where in `node` the followed object is: [] for itself, [1] for a tuple's second item."""
    if node is None:
        return None
    if node is origin or dotted(node) in names:
        return []
    if isinstance(node, ast.Call) and called(node) in _OFTEN_THE_SAME_TENSOR:
        return _position(getattr(node.func, "value", None), origin, names)
    parts: list[ast.expr] = []
    if isinstance(node, (ast.Tuple, ast.List)):
        parts = node.elts
    elif isinstance(node, ast.Dict):
        parts = node.values
    elif isinstance(node, (ast.ListComp, ast.GeneratorExp)):
        parts = [node.elt]
    for index, part in enumerate(parts):
        if _position(part, origin, names) is not None:
            return [index] if isinstance(node, ast.Tuple) else []
    return None


def _receivers(statement: ast.stmt, position: list[int]) -> list[ast.expr]:
    """The targets of `statement` that get the object. When unsure, those that it also reads."""
    whole = targets(statement)
    if position and whole and isinstance(whole[0], ast.Tuple):
        return [p for item in whole[0].elts[position[0] :][:1] for p in flattened(item)]
    everything = stored_in(statement)
    read = {dotted(node) for node in ast.walk(getattr(statement, "value", statement))}
    return [target for target in everything if dotted(target) in read - {None}] or everything


def hops(site: Site) -> list[Hop]:
    """The statements that store the value made at `site`, as it is returned up the calls."""
    found: list[Hop] = []
    returned: list[int] = []
    for call in site.calls:
        place, leaving = call.place, None
        if call.code.co_name in ("<listcomp>", "<genexpr>", "<dictcomp>"):
            continue
        names: set[str] = set()
        for statement in _from(place):
            value = getattr(statement, "value", None)
            if (
                isinstance(statement, ast.Expr)
                and isinstance(value, ast.Call)
                and stored_in(statement)
            ):
                value = ast.List(value.args)
            writes = place.node is statement or place.node in targets(statement)
            position = [] if writes else _position(value, place.node, names)
            if position == [] and value is place.node:
                position = returned
            if position is None or (isinstance(statement, ast.AugAssign) and not writes):
                rebound = () if isinstance(statement, ast.AugAssign) else targets(statement)
                names -= {dotted(target) or "" for target in rebound}
            elif isinstance(statement, ast.Return):
                leaving = position
            else:
                for target in _receivers(statement, position):
                    lasting = not isinstance(target, ast.Name) or isinstance(statement, ast.Expr)
                    name = spelled(unsubscripted(target))
                    local = name in (*call.code.co_varnames, *call.code.co_cellvars)
                    found.append(Hop(place.at(statement), name, lasting, lasting and not local))
                    names.add(name)
        if leaving is None:
            break
        returned = leaving
    return found


def carrier(site: Site) -> Hop | None:
    """Of the hops of a value that outlives its step, the one that takes it into the next."""
    found = hops(site)

    def is_read_earlier(hop: Hop) -> bool:
        loop = hop.place.enclosing(ast.For, ast.While) or hop.place.statement
        reads = (n for n in ast.walk(loop or ast.AST()) if dotted(n) == hop.name)
        loads = (n for n in reads if isinstance(getattr(n, "ctx", None), ast.Load))
        return any(getattr(n, "lineno", 0) <= hop.place.line for n in loads)

    fed_back = [hop for hop in found if not hop.lasting and is_read_earlier(hop)]
    attributes = [hop for hop in found if hop.shared and "." in hop.name]
    lasting = [hop for hop in found if hop.lasting]
    return next(iter(attributes[:1] or fed_back[-1:] or lasting[:1] or found[-1:]), None)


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
        parameters = [p.arg for p in function.args.args if p.arg not in ("self", "cls")]
        arguments = [*zip(parameters, call.args, strict=False)]
        arguments += [(keyword.arg or "", keyword.value) for keyword in call.keywords]
        inside |= {name for name, value in arguments if _mentions(value, origin, names, ends)}
    return inside
