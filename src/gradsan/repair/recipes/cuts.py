"""Mending a cut: keep values in torch from where they left it to where they came back."""

import ast
from collections.abc import Iterator
from functools import partial

from gradsan.findings.model import Edit
from gradsan.repair.code import (
    Code,
    bound,
    called,
    calls,
    is_variable,
    keyword,
    need,
    reads,
    receiver,
    shaped,
    simple_statements,
    spelled,
)
from gradsan.repair.context import Candidate, Recipe, RepairContext
from gradsan.repair.editor import Editor
from gradsan.repair.recipes import definitions
from gradsan.repair.recipes.mending.expressions import taken_from
from gradsan.repair.recipes.mending.flow import Mending
from gradsan.semantics.cuts import DELIBERATE


def reconnect(context: RepairContext, lists: bool, careful: bool) -> list[Candidate]:
    code = context.code
    places = [n for n in (context.cause, *context.all("cut")) if isinstance(n, ast.expr)]
    scope = code.scope(need(places)[0])
    need(not _shapes_a_gradient(code, places[0]) and not may_be_meant(context))
    need(not _is_one_of_two_stops(context, places[0]))
    cuts = [x for x in places if code.scope(x) is scope and not _shapes_a_gradient(code, x)]
    # One `.detach()` does not explain another, which may well be that of a target.
    cuts = cuts[:1] if context.finding.kind == "detach" else [*cuts, *_repeats(context, cuts[0])]
    mending = Mending(context, cuts, lists, careful)
    mending.mend(scope, {})
    edits = need(mending.edits) + _keep_for_other_losses(context, cuts[0])
    return [Candidate("keep the values in torch, with their history", edits, same_forward=True)]


def may_be_meant(context: RepairContext) -> bool:
    """A stop-gradient that gets only a note is a common way to freeze what comes before it."""
    return context.finding.severity == "note" and context.finding.kind in DELIBERATE


def _shapes_a_gradient(code: Code, cut: ast.expr) -> bool:
    """`x + (q - x).detach()` or `x / x.item()`: arithmetic on a value both with and without its
    history, which is written for the gradient that it gives."""
    if (inner := taken_from(cut)) is None:
        return False
    statement, held = code.statement(cut), set(_operands(inner))
    uses = [cut]
    if getattr(statement, "value", None) is cut and held.isdisjoint(bound(statement)):
        uses += (
            read for later in code.after(statement) for read in reads(later, *bound(statement))
        )
    for use in uses:
        whole = use
        while isinstance(outer := code.parent(whole), ast.BinOp | ast.UnaryOp):
            whole = outer
        if not held.isdisjoint(_operands(whole, use)):
            return True
    return False


def _is_one_of_two_stops(context: RepairContext, cut: ast.expr) -> bool:
    """It is given to a function that detaches another argument. One of them is a target's."""
    call = context.code.parent(cut)
    if called(cut) != "detach" or not isinstance(call, ast.Call) or len(call.args) < 2:
        return False
    for function in definitions.functions_named(definitions.trees(context), called(call)):
        taken = definitions.parameters_for(context.code, function, call)
        others = [name for argument, name in taken.items() if argument is not cut]
        if any(spelled(receiver(stop)) in others for stop in calls(function, "detach")):
            return True
    return False


def _operands(node: ast.expr, without: ast.expr | None = None) -> Iterator[str]:
    if node is without or isinstance(node, ast.Constant):
        return
    if isinstance(node, ast.BinOp):
        yield from (*_operands(node.left, without), *_operands(node.right, without))
    elif inner := node.operand if isinstance(node, ast.UnaryOp) else taken_from(node):
        yield from _operands(inner, without)
    else:
        yield spelled(node)


def _repeats(context: RepairContext, cut: ast.expr) -> Iterator[ast.expr]:
    """The very same cut in other summands of the loss, which it leaves as constant as this one."""
    code, tensor = context.code, taken_from(cut)
    for total in map(code.statement, context.all("sum")) if tensor else ():
        for other in code.before(total):
            same = [
                n for n in ast.walk(other) if isinstance(n, ast.expr) and spelled(n) == spelled(cut)
            ]
            whole = tensor and len(reads(other, spelled(tensor))) == len(same)
            if whole and isinstance(other, ast.Assign) and reads(total, *bound(other)):
                yield from same


def _keep_for_other_losses(context: RepairContext, cut: ast.expr) -> list[Edit]:
    """A GAN's fakes are detached where they are made, and go into both losses."""
    code, made = context.code, context.code.statement(cut)
    if called(cut) != "detach" or getattr(made, "value", None) is not cut:
        return []
    later = [s for s in simple_statements(code.scope(cut)) if s.lineno > made.lineno]
    passes, uses = list[list[ast.stmt]](), [list[ast.expr]()]
    for statement in later:
        uses[-1] += reads(statement, *bound(made))
        if calls(statement, "backward"):
            passes.append([])
            uses.append([])
        if passes:
            passes[-1].append(statement)
    fed = [(own, after) for own, after in zip(uses, passes, strict=False) if own]
    if len(fed) < 2:
        return []
    optimizers = {name for made in context.all("optimizer") for name in bound(code.statement(made))}
    named = set(map(code.statement, context.all("backward", "step")))
    meant = [
        own
        for own, after in fed
        if any(s in named or (calls(s, "step") and reads(s, *optimizers)) for s in after)
    ]
    need(len(meant) == 1)
    others = (use for own, _ in fed if own is not meant[0] for use in own)
    bare = (
        use for use in others if is_variable(use) and type(code.parent(use)) is not ast.Attribute
    )
    return [edit for use in bare for edit in code.suffix(use, ".detach()")]


def without_reentry(code: Editor, node: ast.AST) -> list[Edit]:
    call = shaped(node, ast.Call)
    is_torchs = called(call).startswith("checkpoint") and code.package(call.func) == "torch"
    need(is_torchs or keyword(call, "use_reentrant"))
    return code.set_keyword(call, "use_reentrant", "False")


def named_parameters(context: RepairContext) -> list[Candidate]:
    need(called(context.cause) == "state_dict")
    text = f"dict({context.code.text(receiver(context.cause))}.named_parameters())"
    edits = context.code.replace(context.cause, text)
    return [Candidate("take the parameters themselves", edits, same_forward=True)]


def create_graph(context: RepairContext) -> list[Candidate]:
    need(called(context.cause) == "grad")
    edits = context.code.set_keyword(shaped(context.cause, ast.Call), "create_graph", "True")
    return [Candidate("give these gradients a history", edits, same_forward=True)]


def switch_on(code: Editor, switch: ast.expr | ast.stmt) -> list[Candidate]:
    statement = code.statement(switch)
    if isinstance(statement, ast.With) and len(statement.items) == 1:
        edits = code.unwrap(statement)
    else:
        edits = code.remove_decorator(shaped(switch, ast.expr))
    return [Candidate("run this with gradients on", edits, same_forward=True)]


RECONNECT: list[Recipe] = [
    named_parameters,
    *(partial(reconnect, lists=x, careful=c) for c in (False, True) for x in (True, False)),
]
