"""Plain lists and dicts in a module, which hide their contents from `parameters()`."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from torch import Tensor, nn

from gradsan.runtime.queries import holders, storing
from gradsan.runtime.queries.evidence import Evidence
from gradsan.runtime.queries.holders import Holding
from gradsan.source import places, syntax
from gradsan.source.sites import Place, Site


@dataclass
class Container:
    """One attribute, in all the modules of a class."""

    name: str
    kind: str
    wrapper: str  # The class of torch's that should take its place,
    fits: bool  # and whether that can hold all that is in it.
    assignments: list[Place]  # Those that ran and may have made it, the likeliest first.


def plain_container(holding: Holding) -> Holding | None:
    plain = (link for link in holding.chain() if type(link.value) in (list, tuple, dict))
    return next((link for link in plain if holders.is_member(link)), None)


def containers(evidence: Evidence, hidden: list[tuple[Holding, Site | None]]) -> list[Container]:
    """Those that hide these tensors, each of which comes with the site that made it."""
    found: dict[tuple[type, str], Container] = {}
    seen: set[int] = set()
    for holding, made in hidden:
        link = plain_container(holding)
        if link is None or link.holder is None or id(link.value) in seen:
            continue
        seen.add(id(link.value))
        owner, below = type(link.holder.value), holding.chain()[len(link.chain()) :]
        has_layers = any(issubclass(type(each.value), nn.Module) for each in below)
        wrapper = "Module" if has_layers else "Parameter"
        wrapper += "Dict" if type(link.value) is dict else "List"
        if (key := (owner, link.last_name)) not in found:
            stores = places.attribute_stores(evidence.sites.texts, owner, link.last_name)
            own = _assignments(evidence, stores, link.last_name)
            name = f"self.{link.last_name}" if own else storing.container_name(link)
            own = own or _assignments(evidence, _statements(made), link.last_name)
            found[key] = Container(name, type(link.value).__name__, wrapper, True, own)
        found[key].fits &= found[key].wrapper == wrapper and _fits(link.value, wrapper)
    return list(found.values())


def _statements(site: Site | None) -> list[Place]:
    within = [call.place for call in site.calls] if site else []
    return [place.at(place.statement) for place in within if place.statement]


def _assignments(evidence: Evidence, stores: list[Place], name: str) -> list[Place]:
    """A placeholder makes nothing. Of the others the last counts, unless it only adds to one."""
    ranked = []
    for place in stores:
        node = place.node
        if not isinstance(node, ast.Assign | ast.AnnAssign) or node.value is None:
            continue
        sets = any(_is_attribute(target, name) for target in syntax.targets(node))
        if sets and not isinstance(node.value, ast.Constant) and evidence.lines.has_run(place):
            adds = any(_is_attribute(part, name) for part in ast.walk(node.value))
            ranked.append(((adds, -place.line), place))
    return [place for _, place in sorted(ranked, key=lambda pair: pair[0])]


def _is_attribute(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Attribute) and node.attr == name


def _fits(container: list[object] | dict[object, object], wrapper: str) -> bool:
    """A key becomes an attribute's name, and a `ParameterList` trains every tensor it is given."""
    if isinstance(container, dict):
        taken = dir(getattr(nn, wrapper))
        if not all(type(k) is str and k and "." not in k and k not in taken for k in container):
            return False
    items = container.values() if isinstance(container, dict) else container
    if wrapper.startswith("Module"):
        return all(item is None or issubclass(type(item), nn.Module) for item in items)
    return all(item is None or (isinstance(item, Tensor) and item.requires_grad) for item in items)
