"""Detaching the state that one step hands to the next."""

import ast
from functools import partial

from gradsan.findings.model import Edit
from gradsan.repair.code import (
    bound,
    need,
    reads,
    variables,
)
from gradsan.repair.context import Candidate, Recipe, RepairContext

_ONE = "{0} = {0}.detach()"
_TUPLE = "{0} = tuple(part.detach() for part in {0})"
_LIST = "{0} = [part.detach() for part in {0}]"


def _state(context: RepairContext) -> list[str]:
    """The variables that the causes compute from their own old values."""
    match context.statement:
        case ast.Assign([ast.Subscript(slice=ast.Constant(str())) as entry]):
            return [context.code.text(entry)]
    names: set[str] = set()
    for statement in map(context.code.statement, [context.cause, *context.all("store")]):
        names |= bound(statement) & variables(statement)
        if isinstance(statement, ast.AugAssign):
            names |= bound(statement)
    return sorted(names or need({context.name} & bound(context.statement)))


def backward_of(context: RepairContext) -> ast.AST:
    return context.one("needed", "retain")


def _forms(context: RepairContext, names: list[str]) -> list[str]:
    """The form that the run saw is first."""
    if any(isinstance(n, ast.Subscript) for n in getattr(context.statement, "targets", ())):
        return [_ONE, _LIST]
    seen = context.finding.figures if len(names) == 1 else {}
    if "list_items" in seen:
        return [_LIST, _ONE]
    return [_TUPLE, _ONE, _LIST] if "tuple_items" in seen else [_ONE, _TUPLE, _LIST]


def _truncating(names: list[str], edits: list[Edit]) -> list[Candidate]:
    listed = " and ".join(f"`{name}`" for name in names)
    description = f"detach {listed} between steps"
    return [Candidate(description, edits, truncates=True, cuts=", ".join(names))]


def detach_after_backward(context: RepairContext, form: int) -> list[Candidate]:
    """Right however often the state is updated within a step."""
    backward, names = backward_of(context), _state(context)
    spelling = need(_forms(context, names)[form:])[0]
    outer = [context.seen_from(backward, name) for name in names]
    end = context.end_of_update(backward)
    if context.code.scope(backward) is context.code.scope(context.cause):
        own, other = context.code.side_by_side(context.cause, end)
        end = own if own.lineno > other.lineno else end
    edits = context.code.insert_after(end, *map(spelling.format, outer))
    return _truncating(outer, edits + context.without_retain(backward))


def detach_where_updated(context: RepairContext, form: int) -> list[Candidate]:
    """For a backward that is out of reach of the state's name."""
    code, backward, names = context.code, backward_of(context), _state(context)
    need(code.scope(backward) is not code.scope(context.cause))
    lines = [need(_forms(context, names)[form:])[0].format(name) for name in names]
    last = code.statement([context.cause, *context.all("store")][-1])
    if all(name.startswith("self.") for name in names):
        last = code.around(last)[-1]
        if any(reads(later, *names) for later in code.after(last)):
            first = next(s for s in code.block(last) if reads(s, *names))
            guarded = [f"if {names[0]} is not None:", *(code.unit(first) + x for x in lines)]
            edits = code.insert_before(first, *guarded)
            return _truncating(names, edits + context.without_retain(backward))
    return _truncating(names, code.insert_after(last, *lines) + context.without_retain(backward))


DETACH_STATE: list[Recipe] = [
    partial(recipe, form=form)
    for recipe in (detach_after_backward, detach_where_updated)
    for form in range(3)
]
