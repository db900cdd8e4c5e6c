"""Finding a pack hook in the source. Torch keeps only the unpack hook, which is given beside it."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from gradsan.rules.graph_leak.runtime.hooks import code_of
from gradsan.runtime.queries.evidence import Evidence
from gradsan.semantics import operations
from gradsan.source import places, syntax
from gradsan.source.sites import Place, Site

_MANAGER = "saved_tensors_hooks"
_TAKERS = (_MANAGER, "register_hooks", "__init__")


@dataclass(frozen=True)
class PackHook:
    place: Place  # Where it hands the tensor back, or else where it is installed.
    returned: list[Place]  # Its argument, wherever that is handed back as it came.


def pack_hook(evidence: Evidence, site: Site, unpack: object) -> PackHook | None:
    """That of a value which was saved at `site`."""
    call = next(_around(site), None) or next(_beside(evidence, unpack), None)
    if call is None:
        return None
    function = _function(evidence, call, _hooks(call)[0])
    returned = list(_returned(function)) if function else []
    if not returned:
        return PackHook(call, [])
    statement = returned[0].statement
    is_named = function and not isinstance(function.node, ast.Lambda)
    return PackHook(returned[0].at(statement) if is_named and statement else call, returned)


def _hooks(call: Place) -> list[ast.expr]:
    keywords = sorted(getattr(call.node, "keywords", ()), key=lambda k: k.arg or "")
    return [*getattr(call.node, "args", ()), *(keyword.value for keyword in keywords)]


def _around(site: Site) -> Iterator[Place]:
    for call in site.calls:
        for block in (node for node in call.place.ancestors() if isinstance(node, ast.With)):
            managers = (call.place.at(item.context_expr) for item in block.items)
            yield from (x for x in managers if syntax.called(x.node) == _MANAGER and _hooks(x))


def _beside(evidence: Evidence, unpack: object) -> Iterator[Place]:
    code = code_of(unpack)
    for call in places.calls_to(evidence.sites.texts, _TAKERS) if code else ():
        if code and len(given := _hooks(call)) == 2:
            is_lambda = isinstance(given[1], ast.Lambda) and given[1].lineno == code.co_firstlineno
            if is_lambda or syntax.called(given[1]) == code.co_name:
                yield call


def _function(evidence: Evidence, call: Place, given: ast.expr) -> Place | None:
    if isinstance(given, ast.Lambda):
        return call.at(given)
    found = [
        Place(text, node, node.lineno)
        for text in evidence.sites.texts.known()
        for node in text.parents
        if isinstance(node, ast.FunctionDef) and node.name == syntax.called(given)
    ]
    return found[0] if len(found) == 1 and not isinstance(given, ast.Call) else None


def _returned(function: Place) -> Iterator[Place]:
    node = function.node
    if isinstance(node, ast.Lambda | ast.FunctionDef) and node.args.args:
        returns = (s.value for s in syntax.statements(node) if isinstance(s, ast.Return))
        for value in [node.body] if isinstance(node, ast.Lambda) else returns:
            yield from map(function.at, _as_it_came(value, node.args.args[-1].arg))


def _as_it_came(value: ast.expr | None, name: str) -> list[ast.expr]:
    """A conversion that has nothing to do returns the tensor itself."""
    match value:
        case ast.Name(found) if found == name:
            return [value]
        case ast.Tuple(items) | ast.List(items) | ast.Dict(values=items):
            return [part for item in items for part in _as_it_came(item, name)]
        case ast.IfExp(_, first, second):
            return _as_it_came(first, name) + _as_it_came(second, name)
        case ast.Call(ast.Attribute(tensor, how)) if how in {*operations.CONVERSIONS, "contiguous"}:
            return [value] if _as_it_came(tensor, name) else []
    return []
