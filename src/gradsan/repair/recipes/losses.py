"""Changes to the loss itself. They involve a choice, so most come as rivals."""

import ast

from gradsan.repair.code import assignment, called, need, receiver, shaped, spelled
from gradsan.repair.context import Candidate, RepairContext

_AT_ZERO = ("sqrt", "rsqrt", "log", "log2", "log10", "pow")


def reduce(context: RepairContext) -> list[Candidate]:
    code, call = context.code, shaped([*context.all("backward"), context.cause][0], ast.Call)
    if called(call) == "grad":
        edits = code.suffix(need(call.args)[0], ".sum()")
        return [Candidate("differentiate the sum of the outputs", edits)]
    loss = receiver(call)
    for earlier in code.before(code.statement(call)):
        if isinstance(earlier, ast.Assign) and spelled(earlier.targets[0]) == spelled(loss):
            loss = assignment(earlier)[1]
            break
    return [
        Candidate(f"take the {name} of the losses", code.suffix(loss, f".{name}()"))
        for name in ("mean", "sum")
    ]


def use_total(context: RepairContext) -> list[Candidate]:
    part, whole = context.finding.names
    need(spelled(context.cause) == part and whole.isidentifier())
    return [Candidate(f"train on `{whole}`", context.code.replace(context.cause, whole))]


def avoid_singularity(context: RepairContext) -> list[Candidate]:
    """With two margins: if the losses tell them apart, the margin is the user's to choose."""
    code, node = context.code, context.cause
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow):
        name, argument = "pow", node.left
    else:
        name, owner = called(node), receiver(node)
        argument = need(shaped(node, ast.Call).args)[0] if spelled(owner) == "torch" else owner
    if name in _AT_ZERO:
        form = "{} + {}" if code.parent(argument) is node and called(node) else "({} + {})"
        text = code.text(argument) if isinstance(argument, ast.BinOp) else code.operand(argument)
        texts = {margin: form.format(text, margin) for margin in ("1e-8", "1e-12")}
    else:
        need(name in ("acos", "asin", "atanh", "arccos", "arcsin"))
        inner = argument
        if called(inner) == "clamp" and spelled(receiver(inner)) != "torch":
            ends = [spelled(end).removesuffix(".0") for end in shaped(inner, ast.Call).args]
            inner = receiver(inner) if ends == ["-1", "1"] else inner
        texts = {m: f"{code.operand(inner)}.clamp(-1 + {m}, 1 - {m})" for m in ("1e-6", "1e-7")}
    return [
        Candidate(f"keep `{name}` {margin} off its infinite slope", code.replace(argument, text))
        for margin, text in texts.items()
    ]
