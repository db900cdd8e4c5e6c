"""The private places in which torch keeps the program's hooks, and what they returned."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor
from torch.nn.modules import module

from gradsan import torch_internals as internals
from gradsan.torch_internals import Node

_OF_TENSORS = "_backward_hooks", "_post_accumulate_grad_hooks"
_OF_ALL_MODULES = "_global_forward_hooks", "_global_forward_pre_hooks", "_global_backward_hooks"


def of_tensor(tensor: Tensor) -> Iterator[tuple[str, dict[int, object]]]:
    return ((name, table) for name in _OF_TENSORS if (table := getattr(tensor, name, None)))


def of_all_modules() -> Iterator[tuple[str, dict[int, object]]]:
    return ((name, table) for name in _OF_ALL_MODULES if (table := getattr(module, name, None)))


def packed(node: Node) -> Iterator[tuple[object, Any]]:
    """What pack hooks returned for a node's saved values, each with its unpack hook. Nothing where
    torch does not give them."""
    kind: type = type(node)
    for slot in internals.saved_slots(kind):
        try:
            raws = internals._raw(node, slot)
        except RuntimeError:  # They have been freed.
            continue
        for raw in raws:
            if (unpack := getattr(raw, "unpack_hook", None)) is not None:
                yield getattr(raw, "data", None), unpack


def hides_result(node: Node) -> bool:
    """Whether a pack hook may have had its result, on a torch that cannot show what it returned."""
    kind: type = type(node)
    results = (slot for slot in internals.saved_slots(kind) if slot.startswith("result"))
    return not internals._TELLS_HOOKS and any(internals.is_packed(node, slot) for slot in results)
