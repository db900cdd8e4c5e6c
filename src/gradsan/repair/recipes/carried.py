"""Detaching the state that one step hands to the next."""

import ast
from functools import partial

from gradsan.findings.model import Edit
from gradsan.repair.code import (
    Code,
    bound,
    need,
    reads,
    variables,
)
from gradsan.repair.context import Candidate, Recipe, RepairContext
from gradsan.repair.recipes.choosing import first_that_fits

_ONE = "{0} = {0}.detach()"
_TUPLE = "{0} = tuple(part.detach() for part in {0})"
_LIST = "{0} = [part.detach() for part in {0}]"
_OF_LAYERS = "{0} = [tuple(x.detach() for x in part) for part in {0}]"
_DICT = "{0} = {{key: part.detach() for key, part in {0}.items()}}"
_LOOPS = ast.For | ast.While | ast.ListComp | ast.GeneratorExp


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
        return [_LIST, _OF_LAYERS, _ONE]
    return [_TUPLE, _ONE, _LIST] if "tuple_items" in seen else [_ONE, _TUPLE, _LIST, _DICT]


def _truncating(names: list[str], edits: list[Edit], doubtful: bool = False) -> list[Candidate]:
    listed = " and ".join(f"`{name}`" for name in names)
    description = f"detach {listed} between steps, so that no gradient reaches earlier ones"
    cuts = ", ".join(names)
    return [Candidate(description, edits, truncates=True, cuts=cuts, needs_trial=doubtful)]


def way_down(context: RepairContext, backward: ast.AST) -> list[ast.expr | ast.stmt]:
    """The cause and the calls that led to it, up to the one in the function of the backward."""
    chain, scope = [context.cause, *context.callers], context.code.scope(backward)
    inside = (index for index, node in enumerate(chain) if context.code.scope(node) is scope)
    return chain[: next(inside, len(chain)) + 1]


def _statements_since(context: RepairContext, backward: ast.AST) -> list[ast.AST]:
    """What encloses the cause or one of its calls, and not the backward."""
    code = context.code
    around = (x for node in way_down(context, backward) for x in (node, *code.above(node)))
    return [node for node in around if not code.holds(node, backward)]


def repeats_within_step(context: RepairContext, backward: ast.AST) -> bool:
    """Whether the function of the cause is called in a loop between two backward passes."""
    code, top = context.code, way_down(context, backward)[-1]
    loops = (x for x in _statements_since(context, backward) if isinstance(x, _LOOPS))
    outer = (loop for loop in loops if code.scope(loop) is not code.scope(context.cause))
    return code.scope(top) is code.scope(backward) and any(outer)


def _guard(context: RepairContext, backward: ast.AST, name: str, outer: str) -> str:
    """A state that is set only in some steps may still be the None or the number it began as."""
    if not any(isinstance(node, ast.If) for node in _statements_since(context, backward)):
        return ""
    for statement in ast.walk(context.code.source(context.cause).tree):
        if isinstance(statement, ast.Assign | ast.AnnAssign) and name in bound(statement):
            values = getattr(statement.value, "elts", [statement.value])
            if starts := [value.value for value in values if isinstance(value, ast.Constant)]:
                is_none = all(start is None for start in starts)
                return f"if {outer} is not None:" if is_none else f"if torch.is_tensor({outer}):"
    return ""


def detach_after_backward(context: RepairContext, form: int) -> list[Candidate]:
    """Right however often the state is updated within a step."""
    code, backward, names = context.code, backward_of(context), _state(context)
    spelling = need(_forms(context, names)[form:])[0]
    outer = [context.seen_from(backward, name) for name in names]
    end, top = context.end_of_update(backward), way_down(context, backward)[-1]
    if code.scope(backward) is code.scope(top):
        own, other = code.side_by_side(top, end)
        end = own if own.lineno > other.lineno else end
    need(not isinstance(end, ast.Return))
    lines = [spelling.format(name) for name in outer]
    if guard := _guard(context, backward, names[0], outer[0]):
        lines = [guard, *(code.unit(end) + line for line in lines)]
    return _truncating(outer, code.insert_after(end, *lines) + context.without_retain(backward))


def _loads(code: Code, statement: ast.stmt, names: list[str]) -> bool:
    """As `reads`, but a name may be an entry too."""
    entries = (n for n in ast.walk(statement) if isinstance(n, ast.Subscript))
    loaded = (code.text(n) for n in entries if isinstance(n.ctx, ast.Load))
    return bool(reads(statement, *names)) or any(text in names for text in loaded)


def detach_where_updated(context: RepairContext, form: int) -> list[Candidate]:
    """For a backward that is out of reach of the state's name. If the function runs several times
    in a step, this would cut the history within the step too."""
    code, backward, names = context.code, backward_of(context), _state(context)
    need(code.scope(backward) is not code.scope(context.cause))
    need(not repeats_within_step(context, backward))
    lines = [need(_forms(context, names)[form:])[0].format(name) for name in names]
    last = code.statement([context.cause, *context.all("store")][-1])
    is_member = all(name.startswith("self.") for name in names)
    last = code.around(last)[-1] if is_member else last
    runs = context.scene.runs(code.locate(last)) or 0
    edits = code.insert_after(last, *lines)
    wholes = [name.partition("[")[0] for name in names]
    # What follows needs this step's history, so only the old value may lose its own.
    if any(reads(later, *wholes) for later in code.after(last)):
        first = need([s for s in code.block(last) if _loads(code, s, names)])[0]
        need(first.lineno <= last.lineno)  # Or else the old value is read under another name.
        is_one = lines[0] == _ONE.format(names[0])  # That may begin as a number.
        guard = f"if torch.is_tensor({names[0]}):" if is_one else f"if {names[0]} is not None:"
        edits = code.insert_before(first, guard, *(code.unit(first) + x for x in lines))
    repeats = runs > 1 and not any(isinstance(node, _LOOPS) for node in ast.walk(last))
    return _truncating(names, edits + context.without_retain(backward), repeats)


DETACH_STATE: list[Recipe] = [
    first_that_fits(
        partial(detach_after_backward, form=form), partial(detach_where_updated, form=form)
    )
    for form in range(4)
]
