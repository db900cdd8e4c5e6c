"""Following a value through the user's source, where autograd and the recorder lose sight of it.

`hops` follows one object from name to name. `reaches` follows whatever is computed from a value,
which links a number that left torch (`.item()`, NumPy) to the place where it came back.
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from gradsan.semantics import operations as ops
from gradsan.source import entries
from gradsan.source.definitions import Definitions
from gradsan.source.following import Follower, Hop, arguments_of, body_of, onward
from gradsan.source.sites import Place, Site
from gradsan.source.syntax import (
    Function,
    called,
    dotted,
    flattened,
    spelled,
    stored_in,
    targets,
    unsubscripted,
)
from gradsan.source.texts import Texts

_NOT_THE_VALUES = ops.MEASURES | {"len"}
_NOT_THE_HISTORY = _NOT_THE_VALUES | ops.DETACHES | ops.ESCAPES | ops.DISCRETE | {"sample"}


def _followers(site: Site, texts: Texts | None) -> Iterator[Follower]:
    definitions = Definitions(texts) if texts else None
    paths: list[entries.Path] = [()]
    for place in _without_comprehensions(site):
        follower = Follower(place, definitions)
        follower.origin = paths
        codes = (call.code for call in site.calls if call.place.scope is place.scope)
        follower.own = {name for code in codes for name in (*code.co_varnames, *code.co_cellvars)}
        follower.follow(_in_same_arm(place))
        yield follower
        if not (paths := follower.leaving):
            return


def _in_same_arm(place: Place) -> list[ast.stmt]:
    """What can run after `place`: not the `else` of an `if` that it is in."""
    around = list(place.ancestors())
    choices = (n for n in around if isinstance(n, ast.If) and any(s in around for s in n.body))
    others = {node for choice in choices for s in choice.orelse for node in ast.walk(s)}
    return [statement for statement in onward(place) if statement not in others]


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
    name, entry = spelled(unsubscripted(target)), ast.unparse(target)
    return Hop(place, name, True, True, entry, assigns, code, collects=not assigns)


def carrier(found: list[Hop], backward: Site | None, use: Site | None = None) -> Hop | None:
    """Of the hops of a value that outlives its step, the one that can take it to the next."""
    running = [call.place.scope for call in backward.calls] if backward else []

    def outlives_call(hop: Hop) -> bool:
        """A function that has returned by then has left only what is not its own."""
        if hop.shared or not isinstance(scope := hop.place.scope, Function) or scope in running:
            return True
        nodes = list(ast.walk(scope))
        given = hop.lasting and any(isinstance(n, ast.arg) and n.arg == hop.name for n in nodes)
        outer = (n.names for n in nodes if isinstance(n, ast.Global | ast.Nonlocal))
        suspends = any(isinstance(n, ast.Yield) for n in nodes)
        return given or suspends or any(hop.name in names for names in outer)

    def is_read_earlier(hop: Hop) -> bool:
        loop = hop.place.enclosing(ast.For, ast.While) or hop.place.statement
        reads = (n for n in ast.walk(loop or ast.AST()) if dotted(n) == hop.name)
        loads = (n for n in reads if isinstance(getattr(n, "ctx", None), ast.Load))
        return any(getattr(n, "lineno", 0) <= hop.place.line for n in loads)

    def is_idle(hop: Hop) -> tuple[bool, bool]:
        """Whether its attribute goes unread on the way to that use, and where it is stored."""
        name = hop.name.rpartition(".")[2]
        near = [call.place.scope for call in use.calls] if use else []
        return not any(_loads(x, name) for x in near), not _loads(hop.place.text.tree, name)

    found = list(filter(outlives_call, found))
    fed_back = [hop for hop in found if not hop.lasting and is_read_earlier(hop)]
    attributes = sorted((hop for hop in found if hop.shared and "." in hop.name), key=is_idle)
    own = [hop for hop in attributes if not hop.passed]
    lasting = sorted((hop for hop in found if hop.lasting), key=lambda hop: not hop.shared)
    return next(iter(own or fed_back[-1:] or attributes or lasting), None)


def _loads(scope: ast.AST | None, attribute: str) -> bool:
    nodes = (node for node in ast.walk(scope or ast.AST()) if isinstance(node, ast.Attribute))
    return any(node.attr == attribute and isinstance(node.ctx, ast.Load) for node in nodes)


def aliases(site: Site, names: set[str]) -> set[str]:
    """Those, and the parameters that get them in the calls that lead to `site`."""
    down, names = _without_comprehensions(site), set(names)
    for outer, inner in zip(down[:0:-1], down[-2::-1], strict=True):
        if isinstance(outer.node, ast.Call) and isinstance(inner.scope, Function):
            given = arguments_of(outer.node, inner.scope)
            names |= {to[0] for to, value in given if ast.unparse(value) in names and len(to) == 1}
    return names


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
        flows = _spread(onward(place), place.node if flows else None, names, None, ends)
        names = {name for name in names if name.startswith(".")}
    origin = up[-1].node if flows else None
    if up[-1].scope is down[-1].scope:
        _spread(onward(up[-1]), origin, names, down[-1].statement, ends)
        if with_history and down[-1].line < up[-1].line and (scope := up[-1].scope):
            _spread(body_of(scope), origin, names, down[-1].statement, ends)  # The next turn.
    for outer, inner in zip(down[:0:-1], down[-2::-1], strict=True):
        names = _passed(outer.node, inner.scope, origin, names, ends)
        if inner.scope is not None:
            _spread(body_of(inner.scope), None, names, inner.statement, ends)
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
        arguments = arguments_of(call, function)
        inside |= {to[0] for to, value in arguments if _mentions(value, origin, names, ends)}
    return inside
