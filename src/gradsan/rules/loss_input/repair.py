"""Edits for `loss-input`."""

import ast

from gradsan.repair.code import Unfit, called, keyword, need, reads, shaped, spelled
from gradsan.repair.context import Candidate, Recipes, RepairContext
from gradsan.repair.recipes import definitions
from gradsan.semantics import operations as ops

_PERMUTES = {"permute", "transpose", "contiguous"}
_OTHERS = "; whatever else uses the result then gets logits too"


def _operand(context: RepairContext, call: ast.Call) -> ast.expr:
    """The tensor that a function or a method is applied to."""
    function = call.func
    if isinstance(function, ast.Attribute) and context.code.package(function) != "torch":
        return function.value
    return need(call.args)[0]


def _serves_only_the_loss(context: RepairContext, node: ast.AST | None = None) -> bool:
    """Whatever else reads the probabilities, such as a threshold, would be given other values."""
    code, loss, node = context.code, context.one("loss"), node or context.cause
    while getattr(outer := code.parent(node), "attr", "") in ops.RESHAPES | _PERMUTES:
        node = code.parent(outer)
    if code.holds(loss, node) or getattr(outer, "attr", "") in ("argmax", "shape", "size"):
        return True
    if isinstance(outer, ast.Return):
        uses = _results(context, shaped(code.scope(outer), ast.FunctionDef))
    elif isinstance(outer, ast.Assign) and isinstance(outer.targets[0], ast.Name):
        readers = reads(code.scope(outer), spelled(outer.targets[0]))
        uses = [n for n in readers if code.statement(n).lineno > outer.lineno]
    else:
        return False
    return bool(uses) and all(_serves_only_the_loss(context, use) for use in uses)


def _results(context: RepairContext, function: ast.FunctionDef) -> list[ast.expr]:
    """The calls of a function, or of the modules whose `forward` it is; none if some are hidden."""
    code, files = context.code, definitions.trees(context)
    if function.name != "forward":
        return [*definitions.calls_of(files, function.name)]
    holder, found = need(definitions.class_of(code, function)), list[ast.expr]()
    for use in (use for tree in files for use in reads(tree, holder.name)):
        if called(code.parent(use)) == "super":
            continue
        made = code.statement(use)
        if not isinstance(made, ast.Assign) or not isinstance(made.targets[0], ast.Name):
            return []
        for model in reads(code.scope(made), made.targets[0].id):
            outer = code.parent(model)
            if isinstance(outer, ast.Call) and outer.func is model:
                found.append(outer)
            elif getattr(outer, "attr", "forward") == "forward":
                return []
    return found


def _torch_call(context: RepairContext, *names: str) -> ast.Call:
    call = shaped(context.cause, ast.Call)
    owner = getattr(call.func, "value", None)
    need(called(call) in names and not (owner and spelled(owner) == "self"))
    return call


def drop_squash(context: RepairContext) -> list[Candidate]:
    call = _torch_call(context, "softmax", "sigmoid")
    need(context.all("loss"))
    edits = context.code.replace(call, context.code.operand(_operand(context, call)))
    if _serves_only_the_loss(context):
        return [Candidate(f"leave out the `{called(call)}`", edits)]
    return [Candidate(f"leave out the `{called(call)}`{_OTHERS}", edits, needs_trial=True)]


def drop_layer(context: RepairContext) -> list[Candidate]:
    """The last of a `Sequential`, so that the others keep their names in a checkpoint."""
    layer = _torch_call(context, "Softmax", "Sigmoid")
    holder = shaped(context.code.parent(layer), ast.Call)
    need(called(holder) == "Sequential" and holder.args[-1] is layer)
    edits = context.code.drop_argument(holder, layer)
    return [Candidate(f"leave out the `{called(layer)}`{_OTHERS}", edits, needs_trial=True)]


def take_logarithm(context: RepairContext) -> list[Candidate]:
    function = shaped(_torch_call(context, "softmax").func, ast.Attribute)
    edits = context.code.replace(function, f"{context.code.operand(function.value)}.log_softmax")
    if _serves_only_the_loss(context):
        return [Candidate("use `log_softmax`", edits)]
    others = "whatever else uses the result then gets logarithms too"
    return [Candidate(f"use `log_softmax`; {others}", edits, needs_trial=True)]


def use_cross_entropy(context: RepairContext) -> list[Candidate]:
    function = shaped(_torch_call(context, "nll_loss").func, ast.Attribute)
    edits = context.code.replace(function, f"{context.code.text(function.value)}.cross_entropy")
    return [Candidate("use `cross_entropy`", edits)]


def turn_log_target(context: RepairContext) -> list[Candidate]:
    call = _torch_call(context, "kl_div")
    if present := keyword(call, "log_target"):
        value = not shaped(present.value, ast.Constant).value
    elif len(call.args) > 2 or any(k.arg is None for k in call.keywords):
        raise Unfit
    else:
        value = True
    edits = context.code.set_keyword(call, "log_target", str(value))
    return [Candidate(f"pass `log_target={value}`", edits)]


def match_shapes(context: RepairContext) -> list[Candidate]:
    figures, code, cause = context.finding.figures, context.code, context.cause
    need(context.finding.names and figures)
    method, inverse = ("squeeze", "unsqueeze") if "squeeze" in figures else ("unsqueeze", "squeeze")
    sides = [cause.left, cause.right] if isinstance(cause, ast.BinOp) else []
    side = (sides or shaped(cause, ast.Call).args)[figures["operand"]]
    if called(side) == inverse == "unsqueeze":
        edits = code.replace(side, code.operand(_operand(context, shaped(side, ast.Call))))
        return [Candidate("leave out the `unsqueeze`", edits)]
    call = f".{method}({figures[method]})"
    return [Candidate(f"add `{call}`", code.suffix(side, call))]


RECIPES: Recipes = {
    "squashed-twice": [drop_squash, drop_layer],
    "no-log": [take_logarithm],
    "raw-scores": [use_cross_entropy],
    "log-target": [turn_log_target],
    "broadcast": [match_shapes],
}
