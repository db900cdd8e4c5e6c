"""The checks. A module may have `diagnose`, which explains a crash, and `RuntimeCheck` classes."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gradsan.findings.model import Finding
    from gradsan.runtime.check import RuntimeCheck
    from gradsan.runtime.queries.crash import Crash

# Where two checks could explain one symptom, the earlier gets it.
_MODULES = (
    "stale_graph",
    "overwritten_value",
    "silent_writes",
    "leaf_write",
    "view_write",
    "resize_in_graph",
    "inference_tensor",
    "attached_tensor",
    "non_scalar_loss",
    "unused_parameter",
    "nan_grad",
    "lost_leaf",
    "cut_gradient",
    "never_gets_gradient",
    "dead_terms",
    "uncleared_grad",
    "lost_update",
    "not_in_optimizer",
    "abandoned",
    "graph_leak",
    "unregistered_tensor",
    "slice_fill",
    "missing_create_graph",
    "unused_loss",
    "needless_grad",
    "host_copy",
    "unused_graph",
)


def diagnoses() -> list[tuple[str, Callable[[Crash], Finding | None]]]:
    modules = (import_module(f"{__name__}.{name}") for name in _MODULES)
    return [(module.RULE, module.diagnose) for module in modules if hasattr(module, "diagnose")]


def watchers() -> list[type[RuntimeCheck]]:
    from gradsan.runtime.check import RuntimeCheck

    modules = (import_module(f"{__name__}.{name}") for name in _MODULES)
    return [
        member
        for module in modules
        for member in vars(module).values()
        if isinstance(member, type)
        and issubclass(member, RuntimeCheck)
        and member is not RuntimeCheck
    ]
