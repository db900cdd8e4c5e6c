"""The user's names for models and their parameters, without the parts that wrappers add."""

from collections.abc import Iterable, Iterator

from torch import nn

from gradsan import torch_internals as internals
from gradsan.runtime.facts.registry import Registry
from gradsan.runtime.queries.holders import Holding, is_member
from gradsan.source import places


def parts(module: nn.Module, name: str, seen: set[int]) -> Iterator[tuple[nn.Module, str]]:
    """A module and all within it, each with its name. None of the program's code is run."""
    if id(module) not in seen:
        seen.add(id(module))
        yield module, name
        for key, child in internals.children(module):
            inner = name if internals.is_wrapping(module, key) else f"{name}.{key}"
            yield from parts(child, inner, seen)


def models(
    found: Iterable[Holding], others: Iterable[nn.Module], registry: Registry
) -> list[tuple[nn.Module, str]]:
    """Those with the most parameters come first, so that a model's name for a layer beats that of
    a loop's leftover variable. One that no variable leads to goes by the line that built it."""
    named = [
        (holding.value, holding.name)
        for holding in found
        if issubclass(type(holding.value), nn.Module) and not is_member(holding)
    ]
    named.sort(key=lambda pair: -_size(pair[0]))
    modules = list(others)
    within = {id(child) for module in modules for _, child in internals.children(module)}
    return named + [(m, _built_as(m, registry)) for m in modules if id(m) not in within]


def _size(model: nn.Module) -> int:
    return sum(len(internals.own_parameters(module)) for module, _ in parts(model, "", set()))


def _built_as(module: nn.Module, registry: Registry) -> str:
    site = registry.modules.get(module)
    name = places.result_name(site.place) if site else ""
    return name if name.replace(".", "").isidentifier() else type(module).__name__
