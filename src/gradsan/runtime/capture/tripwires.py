"""Noticing the first use of a module, an optimizer or a backward, at no cost until then."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

from torch import Tensor, nn
from torch.compiler import is_compiling
from torch.optim import Optimizer

from gradsan import torch_internals as internals
from gradsan.patching import Patches

PLACES = (
    (nn.Module, "__init__"),
    (nn.Module, "__call__"),
    (Optimizer, "__init__"),
    internals.ENGINE,
)


def is_trainable(value: object) -> bool:
    """Whether it is a module, an optimizer, or a tensor that requires grad."""
    if issubclass(type(value), Tensor):
        with internals.unobserved():
            return value.requires_grad  # type: ignore[attr-defined, no-any-return]
    return issubclass(type(value), (nn.Module, Optimizer))


def lay(patches: Patches, trip: Callable[[], None], places: Iterable[tuple[object, str]]) -> None:
    """`trip` is to undo the patches. The call then goes to whatever it has put in their place."""
    for owner, name in places:
        if hasattr(owner, name):
            patches.set(owner, name, _wire(owner, name, trip))


def _wire(owner: object, name: str, trip: Callable[[], None]) -> Callable[..., Any]:
    original = getattr(owner, name)
    tripped = False

    def wire(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        nonlocal tripped
        if is_compiling() or tripped:  # Someone may have wrapped it, or kept it.
            return original(*args, **kwargs)
        tripped, direct = True, getattr(owner, name) is wire
        trip()
        return (getattr(owner, name) if direct else original)(*args, **kwargs)

    return functools.update_wrapper(wire, original)
