"""Which expressions of a storing statement gave the history, by what the run finds stored."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

from torch import Tensor

from gradsan import torch_internals as internals
from gradsan.runtime.queries import contents, holders
from gradsan.runtime.queries.evidence import Evidence
from gradsan.runtime.queries.holders import Holding
from gradsan.runtime.queries.retained import RetainedGraphs
from gradsan.source import places, syntax
from gradsan.source.sites import Place

# "any" is a tensor where the statement may be given other things too.
Form = Literal["tensor", "any", "dict", "list", "tuple"]
_FLAT: dict[type, Form] = {dict: "dict", list: "list", tuple: "tuple"}
_MERGING = ("extend", "update")
_MOST_OBJECTS = 2000
_CALLERS = 2  # Levels.


@dataclass(frozen=True)
class Part:
    node: ast.expr
    form: Form
    is_number: bool = False  # It has one element.


class _Unlike(Exception):
    """The source does not spell out what was stored."""


def parts(evidence: Evidence, hoard: RetainedGraphs, store: Place) -> list[Part]:
    """All of them, or none if that is not certain."""
    try:
        found = _added(evidence, hoard, store) or _match(evidence, store, *_stored(hoard, store))
    except _Unlike:
        return []
    if _takes_other_values(evidence, store, _CALLERS):
        return [Part(part.node, "any") for part in found if part.form == "tensor"]
    return found


def _statement(store: Place) -> ast.AST | None:
    return store.node if isinstance(store.node, ast.Lambda) else store.statement


def _added(evidence: Evidence, hoard: RetainedGraphs, store: Place) -> list[Part]:
    """What is put into a tensor that stays: `x` in `total += x`, `total.add_(x)`, `rows[i] = x`."""
    op = hoard.newest
    if not hoard.is_chain or not op.site or op.site.place.statement is not store.statement:
        return []
    match store.statement:
        case ast.AugAssign(value=value):
            pass
        case ast.Assign([target], ast.BinOp(left, ast.Add(), value)) if _same(left, target):
            pass
        case ast.Assign([ast.Subscript()], value) if op.name == "__setitem__":
            pass
        case ast.Expr(ast.Call(ast.Attribute(), [value])) if op.in_place:
            pass
        case _:
            return []
    brought = [x for x in evidence.log.inputs(op) if x.grad_out and x.site is not op.site]
    if op.tensors < 2 or not (brought or op.leaves):
        raise _Unlike
    return [Part(value, "tensor", hoard.holder.value.numel() == 1)]


def _same(first: ast.expr, second: ast.expr) -> bool:
    return ast.unparse(first) == ast.unparse(second)


def _stored(hoard: RetainedGraphs, store: Place) -> tuple[ast.expr, object]:
    """The expression that is stored, and what it gave the last time."""
    target, value, depth, merges = _storing(_statement(store))
    made = hoard.newest.site.place.node if hoard.is_chain and hoard.newest.site else None
    if isinstance(value, ast.IfExp) and hoard.is_chain:  # The other arm starts the chain.
        value = value.body if value.body is made else value.orelse
    chain, name = hoard.members[-1][0].chain(), syntax.called(target)
    named = [i for i, link in enumerate(chain) if link.step.rpartition(".")[2] == name]
    if named:
        position = named[-1] + depth
    elif name and not hoard.is_chain and depth:  # The statement has another name for it.
        position = len(hoard.holder.chain())
    elif name and made is value:
        position = len(chain) - 1 - (type(chain[-2:][0].value) is tuple)
    else:
        raise _Unlike
    if position >= len(chain):
        raise _Unlike
    found = chain[position].value
    if merges and isinstance(value, ast.List | ast.Tuple) and type(found) is list:
        return value, found[-len(value.elts) :]
    if merges:
        raise _Unlike
    return value, found


def _storing(statement: ast.AST | None) -> tuple[ast.expr, ast.expr, int, bool]:
    """The variable, the value, how many levels below the variable that goes, and whether its
    items do and not itself."""
    match getattr(statement, "body" if isinstance(statement, ast.Lambda) else "value", None):
        case ast.expr() as value if len(syntax.targets(statement)) == 1:
            target, depth = syntax.targets(statement)[0], 0
            merges = isinstance(statement, ast.AugAssign)
        case ast.Call(ast.Attribute(target, how), [*_, value], []) if how in syntax.COLLECTING:
            merges = how in _MERGING
            depth = int(not merges)
        case _:
            raise _Unlike
    while isinstance(target, ast.Subscript):
        target, depth = target.value, depth + 1
    return target, value, depth, merges


def _match(evidence: Evidence, store: Place, node: ast.expr, value: Any) -> list[Part]:
    attached = _attached(evidence, value)
    if not attached:
        return []
    if (inner := _spelled_out(evidence, node, value)) is not None:
        covered = {id(x.value) for _, item in inner for x in _attached(evidence, item)}
        if not covered.issuperset(id(x.value) for x in attached):
            raise _Unlike
        return [part for pair in inner for part in _match(evidence, store, *pair)]
    if isinstance(node, ast.Tuple | ast.List | ast.Dict | ast.Starred | ast.Constant):
        raise _Unlike
    if issubclass(type(value), Tensor):
        return [Part(node, "tensor", value.numel() == 1)]
    is_flat = all(len(holding.chain()) == 2 for holding in attached)
    if type(value) not in _FLAT or not is_flat or _may_be_filled_later(store, node):
        raise _Unlike
    return [Part(node, _FLAT[type(value)])]


def _attached(evidence: Evidence, value: object) -> list[Holding]:
    found = islice(holders.below(evidence.sites, [Holding(value, None, "")]), _MOST_OBJECTS)
    return [holding for holding in holders.tensors(found) if internals.has_history(holding.value)]


def _spelled_out(
    evidence: Evidence, node: ast.expr, value: Any
) -> list[tuple[ast.expr, object]] | None:
    """The items of a display, or the arguments of a record, each with its value."""
    kind = type(value)
    match node:
        case ast.Tuple(items) | ast.List(items) if kind in (tuple, list):
            return list(zip(items, value, strict=True)) if len(items) == len(value) else None
        case ast.Dict(keys, items) if kind is dict:
            named = [(getattr(key, "value", None), x) for key, x in zip(keys, items, strict=True)]
        case ast.Call(args=arguments, keywords=keywords) if syntax.called(node) == kind.__name__:
            order = vars(kind).get("__match_args__") or getattr(kind, "_fields", ())
            named = [*zip(order, arguments, strict=False), *((k.arg, k.value) for k in keywords)]
        case _:
            return None
    if kind is dict:
        fields = value
    elif issubclass(kind, tuple):
        fields = dict(zip(getattr(kind, "_fields", ()), value, strict=False))
    else:
        fields = {step[1:]: item for step, item in contents.parts(value, evidence.sites)}
    return [(x, fields[key]) for key, x in named if isinstance(key, str | int) and key in fields]


def _may_be_filled_later(store: Place, node: ast.expr) -> bool:
    """Then a copy of it would not do."""
    if not isinstance(node, ast.Name):
        return not isinstance(node, ast.Call | ast.ListComp | ast.DictComp)
    later = (s for s in syntax.statements(store.scope or ast.AST()) if s.lineno > store.line)
    written = (target for statement in later for target in syntax.stored_in(statement))
    return any(syntax.dotted(syntax.unsubscripted(target)) == node.id for target in written)


def _takes_other_values(evidence: Evidence, place: Place, levels: int) -> bool:
    """Whether it serves the entries of a mapping in turn, or several callers: they may differ."""
    used = _variables(_statement(place))
    for loop in (node for node in place.ancestors() if isinstance(node, ast.For)):
        mixed = syntax.called(loop.iter) in ("items", "values", "zip")
        if mixed and not used.isdisjoint(_variables(loop.target)):
            return True
    scope = place.scope
    if not levels or not isinstance(scope, syntax.Function):
        return False
    given = {node.arg for node in ast.walk(scope.args) if isinstance(node, ast.arg)}
    if used.isdisjoint(given - {"self", "cls"}):
        return False
    calls = [c for c in places.calls_to(evidence.sites.texts, [scope.name]) if c.scope is not scope]
    return len(calls) > 1 or any(_takes_other_values(evidence, c, levels - 1) for c in calls)


def _variables(node: ast.AST | None) -> set[str]:
    return {name.id for name in ast.walk(node or ast.AST()) if isinstance(name, ast.Name)}
