"""Edits for `nan-grad`."""

import ast

from gradsan.repair.code import called, need, receiver, shaped, spelled
from gradsan.repair.context import Candidate, Recipes, RepairContext
from gradsan.semantics import operations as ops


def avoid_singularity(context: RepairContext) -> list[Candidate]:
    """With two margins: if the losses tell them apart, the margin is the user's to choose."""
    code, node = context.code, context.cause
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow):
        name, argument = "pow", node.left
    else:
        name, owner = called(node), receiver(node)
        argument = need(shaped(node, ast.Call).args)[0] if code.package(owner) == "torch" else owner
    if name in ops.POLES_AT_ZERO or name == "pow":
        form = "{} + {}" if code.parent(argument) is node and called(node) else "({} + {})"
        text = code.text(argument) if isinstance(argument, ast.BinOp) else code.operand(argument)
        texts = {margin: form.format(text, margin) for margin in ("1e-8", "1e-12")}
    else:
        need(ops.plain(name) in ops.POLES_AT_ONE)
        inner = argument
        if called(inner) == "clamp" and code.package(receiver(inner)) != "torch":
            ends = [spelled(end).removesuffix(".0") for end in shaped(inner, ast.Call).args]
            inner = receiver(inner) if ends == ["-1", "1"] else inner
        texts = {m: f"{code.operand(inner)}.clamp(-1 + {m}, 1 - {m})" for m in ("1e-6", "1e-7")}
    return [
        Candidate(f"keep `{name}` {margin} off its infinite slope", code.replace(argument, text))
        for margin, text in texts.items()
    ]


RECIPES: Recipes = {"singular suspects": [avoid_singularity]}
