"""The user's names for models and their parameters, without the parts that wrappers add."""

import ast
from collections.abc import Iterable, Iterator

from torch import nn

from gradsan import torch_internals as internals
from gradsan.findings.names import attribute_as_written
from gradsan.runtime.facts.registry import Registry
from gradsan.runtime.queries.holders import Holding, is_member
from gradsan.source import places
from gradsan.source.sites import Site


def parts(module: nn.Module, name: str, seen: set[int]) -> Iterator[tuple[nn.Module, str]]:
    """A module and all within it, each with its name. None of the program's code is run."""
    if id(module) not in seen:
        seen.add(id(module))
        yield module, name
        for key, child in internals.children(module):
            written = attribute_as_written(key, type(module))
            inner = name if internals.is_wrapping(module, key) else f"{name}.{written}"
            yield from parts(child, inner, seen)


def models(
    found: Iterable[Holding], others: Iterable[nn.Module], registry: Registry
) -> list[tuple[nn.Module, str]]:
    """Those with the most parameters come first, so that a model's name for a layer beats that of
    a loop's leftover variable. One that no variable leads to goes by the line that built it."""
    named = [
        (holding.value, name_of(holding))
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
    return _variable_at(site) or type(module).__name__


def name_of(holding: Holding) -> str:
    """`self` would be the name of every model that is met within one of its methods."""
    root, name = holding.chain()[0], holding.name
    first, dot, rest = name.partition(".")
    return f"{type(root.value).__name__}{dot}{rest}" if first == "self" else name


def made_at(site: Site | None) -> str:
    """For a tensor that only an optimizer leads to."""
    return _variable_at(site) or (f"tensor(line {site.place.line})" if site else "tensor")


def _variable_at(site: Site | None) -> str:
    assigned = site and isinstance(site.place.statement, ast.Assign | ast.AnnAssign)
    name = places.result_name(site.place).removeprefix("self.") if site and assigned else ""
    return name if name.isidentifier() else ""
