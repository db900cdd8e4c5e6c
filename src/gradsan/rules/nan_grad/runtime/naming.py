"""The user's own words for an operation and its arguments."""

import ast

from gradsan import torch_internals as internals
from gradsan.rules.nan_grad.runtime.hazards import name_of
from gradsan.runtime.facts.records import COMPILED, CUSTOM, UNSEEN, Op
from gradsan.source.syntax import called, dotted, package_of, spelled

_HIDDEN = {COMPILED: "compiled code", UNSEEN: "an operation", CUSTOM: "a custom function"}


def operation(op: Op) -> str:
    return _HIDDEN.get(op.name) or f"`{'div' if op.name == '__rdiv__' else name_of(op).strip('_')}`"


def culprit(op: Op, kind: str) -> str:
    if kind == "update":
        return "the optimizer's step"
    return f"a bad input of {operation(op)}" if kind in ("data", "masked") else operation(op)


def argument(op: Op, slot: int, entering: bool = False) -> str:
    """Its source as code, or nothing if a library passed it."""
    found = arguments(op, entering)
    return f"`{spelled(found[slot])}`" if 0 <= slot < len(found) else ""


def variable(op: Op, slot: int, entering: bool = False) -> str:
    """The same without backticks, and only if it is a plain name."""
    found = arguments(op, entering)
    return (dotted(found[slot]) or "") if 0 <= slot < len(found) else ""


def arguments(op: Op, entering: bool = False) -> list[ast.expr]:
    """What is `entering` a layer from the data is one of the arguments of that layer's call."""
    if op.site is None:
        return []
    node, found = op.site.place.node, []
    if isinstance(node, ast.Call) and not any(isinstance(a, ast.Starred) for a in node.args):
        if _is_direct(op, called(node)):
            owner = node.func.value if isinstance(node.func, ast.Attribute) else None
            is_method = owner and package_of(owner, op.site.place.text.tree) != "torch"
            found = [owner, *node.args] if owner and is_method else node.args
        elif entering and op.via == internals.MODULE_CALL:
            found = node.args
    elif not op.via and isinstance(node, ast.BinOp):
        found = [node.right, node.left] if op.name.startswith("__r") else [node.left, node.right]
        if len(found) > op.tensors and op.does in ("add", "mul"):  # The tensor comes first.
            found = [side for side in found if not isinstance(side, ast.Constant)]
            found *= len(found) == 1
    elif not op.via and isinstance(node, ast.AugAssign):
        found = [node.target, node.value]
    return found


def _is_direct(op: Op, name: str) -> bool:
    return bool(name) and op.name.endswith(name) and op.via in ("", name)
