"""The operations that can make a value or a slope that is not finite, and telling when one did."""

from __future__ import annotations

from collections import deque

import torch
from torch import Tensor

from gradsan import torch_internals as internals
from gradsan.runtime.facts import graph
from gradsan.semantics import operations
from gradsan.torch_internals import Node

_EPSILON = "add a small constant to its argument, such as `1e-8`"
_INSIDE = "clamp its argument just inside the ends, such as to ±(1 - 1e-6)"
# Operations whose slope is infinite somewhere, the likeliest first: why, and what to do.
SINGULAR = {
    "acos": ("its slope is infinite at ±1", _INSIDE),
    "asin": ("its slope is infinite at ±1", _INSIDE),
    "atanh": ("it is infinite at ±1", _INSIDE),
    "acosh": ("its slope is infinite at 1", "clamp its argument just above 1"),
    "sqrt": ("its slope is infinite at 0, and it is NaN below", _EPSILON),
    "rsqrt": ("it is infinite at 0", _EPSILON),
    "log": (
        "it is infinite at 0, and NaN below",
        f"{_EPSILON}, or use `log_softmax` or `logsigmoid`",
    ),
    "log2": ("it is infinite at 0, and NaN below", _EPSILON),
    "log10": ("it is infinite at 0, and NaN below", _EPSILON),
    "log1p": ("it is infinite at -1", "clamp its argument, or use `softplus`"),
    "pow": ("a power below 1 has an infinite slope at 0, and a negative base gives NaN", _EPSILON),
    "atan2": ("its slope is undefined at the origin", _EPSILON),
    "std": ("its slope is infinite where all values are equal", "use `(var + 1e-8).sqrt()`"),
    "div": (
        "it divides by 0, or by a value that is not finite",
        "add a small constant to the divisor",
    ),
    "reciprocal": ("it is infinite at 0", _EPSILON),
    "exp": ("it overflows", "clamp its argument, or use `logsumexp` or `softplus`"),
}


def is_bad(tensor: Tensor | None) -> bool:
    if tensor is None or not internals.has_values(tensor):
        return False
    if not (tensor.is_floating_point() or tensor.is_complex()):
        return False
    tensor = internals.for_arithmetic(tensor)
    total = (tensor.sum() if tensor.dim() else tensor).item()
    return total * 0 != 0 and not tensor.isfinite().all()


def is_singular(node: Node) -> bool:
    name = graph.operation(node)
    exponent = internals.saved_number(node, "exponent") if name == "pow" else None
    if name == "div":
        divisors = (t for slot, _, found in graph.saved(node) if slot == "other" for t in found)
        return any(divisor.dim() or divisor.requires_grad for divisor in divisors)
    return name in SINGULAR and not (exponent is not None and exponent >= 1 and exponent % 1 == 0)


def may_spoil(node: Node) -> bool:
    """`is_singular`, for a node whose saved values have been freed."""
    return graph.operation(node) == "div" or is_singular(node)


def forward_origin(walk: graph.Walk) -> int | None:
    """With a bad loss: the singular operation nearest before the first saved NaN, or infinity."""
    for test in (torch.isnan, torch.isinf):
        for number, node in reversed(walk.nodes.items()):
            if any(test(internals.for_arithmetic(t)).any() for t in graph.held(node) if is_bad(t)):
                waiting = deque([(number, 0)])
                best = None
                while waiting:
                    current, depth = waiting.popleft()
                    if is_singular(walk.nodes[current]) and _gives_bad(walk.nodes[current]):
                        best = current
                    if depth < 6:
                        waiting += (
                            (child, depth + 1)
                            for child in walk.inputs[current]
                            if child in walk.nodes
                        )
                return number if best is None else best
    return None


def _gives_bad(node: Node) -> bool:
    """Whether the node's saved values lie outside its operation's domain."""
    name = graph.operation(node)
    values = [internals.for_arithmetic(t) for t in graph.held(node) if internals.has_values(t)]
    if not values:
        return False
    if name.startswith("log") or name in operations.POLES_AT_ONE or name == "acosh":
        return is_bad(getattr(torch, name)(values[0]))
    if name == "div":
        return bool((values[0] == 0).any()) or any(map(is_bad, values))
    return any(map(is_bad, values)) or (name == "pow" and bool((values[-1] <= 0).any()))
