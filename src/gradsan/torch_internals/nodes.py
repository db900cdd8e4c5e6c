"""The private names by which a node is known, and is run by itself."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import GradientEdge

from gradsan.torch_internals import Node

FUNCTION_CALLERS = "apply", "apply_boxed"  # The frames whose `self` is a custom function's node.
# These only raise. They have no number on the clock, and the second is a `once_differentiable`'s.
REFUSALS = "NotImplemented", "Error"
UNNUMBERED = 2**64 - 1
_WRAPPING = "CopySlices"  # It runs another node, which may be the program's.


def is_torchs_own(node: Node) -> bool:
    """Whether running it runs no code of the program's or of an extension's."""
    kind = type(node)
    return kind.__name__ != _WRAPPING and getattr(torch._C._functions, kind.__name__, None) is kind


def function_of(node: object) -> type | None:
    """The custom function whose node this is."""
    return getattr(type(node), "_forward_cls", None)


def any_gradients(node: Node) -> list[Tensor | None]:
    """Arguments that fit it. A complex one has a phase, on which some nodes' refusal depends."""
    return [
        None
        if slot.is_nested_tensor or slot.dtype is None
        else torch.full(
            slot.shape, 1 + 1j if slot.dtype.is_complex else 1, dtype=slot.dtype, device=slot.device
        )
        for slot in node._input_metadata
    ]


def gradients_through(node: Node, leaves: Sequence[Tensor]) -> Sequence[Tensor | None]:
    """What ones, given to this node, become at the leaves. The graph stays, and no hook on the
    engine sees the pass."""
    given = [(slot, ones) for slot, ones in enumerate(any_gradients(node)) if ones is not None]
    edges = tuple(GradientEdge(node, slot) for slot, _ in given)
    engine: Any = torch.autograd.Variable._execution_engine
    found: Sequence[Tensor | None] = engine.run_backward(
        edges, tuple(ones for _, ones in given), True, False, tuple(leaves), True, False
    )
    return found
