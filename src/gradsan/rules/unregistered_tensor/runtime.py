"""A module's plain tensor attribute, which `.to()` and `state_dict()` pass over."""

from __future__ import annotations

import ast
import weakref
from collections.abc import Iterator

from torch import Tensor, nn

from gradsan import torch_internals as internals
from gradsan.findings.claims import Claim
from gradsan.findings.model import Finding
from gradsan.findings.words import size
from gradsan.runtime.check import Claims, RuntimeCheck, listens
from gradsan.runtime.facts import checksums
from gradsan.runtime.facts.events import StateLoaded, StateSaved
from gradsan.runtime.facts.records import Op
from gradsan.runtime.queries import holders
from gradsan.runtime.queries.crash import Crash
from gradsan.runtime.queries.evidence import Evidence, at
from gradsan.runtime.queries.lineage import Lineage
from gradsan.semantics import operations
from gradsan.source import places
from gradsan.source.sites import Place, Site

_MISMATCHES = ("dtype", "scalar type", "device", "should be the same", "same type", "but found")
_MOST_CHECKSUMS = 256  # For one attribute. Beyond that, it is not known what was saved.


def _plain_tensors(module: nn.Module) -> Iterator[tuple[str, Tensor]]:
    return ((name, v) for name, v in list(vars(module).items()) if isinstance(v, Tensor))


def _assignments(evidence: Evidence, module: nn.Module, name: str) -> list[Place]:
    stores = places.attribute_stores(evidence.sites.texts, type(module), name)
    return sorted(stores, key=lambda place: (not evidence.lines.has_run(place), place.line))


def _advice(name: str) -> str:
    return f'write `self.register_buffer("{name}", ...)`, or wrap it in `nn.Parameter` to train it'


def diagnose(crash: Crash) -> Finding | None:
    if not isinstance(crash.error, RuntimeError) or not crash.says(*_MISMATCHES):
        return None
    log = crash.evidence.log
    kinds = {(t.dtype, t.device) for t in crash.operands}
    if len(kinds) < 2:
        return None
    above = {
        op for t in crash.operands if (made := log.producer(t)) for op in Lineage(log, made).parents
    }
    for holding in holders.tensors(crash.holdings):
        link = next((x for x in reversed(holding.chain()) if holders.is_member(x)), None)
        if link is None or link.holder is None or link.last_name not in vars(link.holder.value):
            continue
        module, tensor = link.holder.value, holding.value
        models = [module, *(m for m in holders.models(crash.holdings) if module in m.modules())]
        members = (p for model in models for p in (*model.parameters(), *model.buffers()))
        peer = next((member for member in members if member.is_floating_point()), None)
        involved = any(tensor is t for t in crash.operands) or log.maker(tensor) in above
        if peer is None or not involved or (tensor.dtype, tensor.device) not in kinds:
            continue
        stayed = tensor.device != peer.device or (
            tensor.is_floating_point() and tensor.dtype != peer.dtype
        )
        stores = _assignments(crash.evidence, module, link.last_name)
        if stayed and stores:
            was, now = (
                f"{str(t.dtype).removeprefix('torch.')} on {t.device}" for t in (tensor, peer)
            )
            return crash.finding(
                f"`{holding.name}` is no buffer, so it stayed {was} when its module became {now}",
                stores[0],
                "a plain attribute",
                [crash.here("meets the converted tensors")],
                kind="conversion",
                names=(holding.name,),
                help=(_advice(link.last_name),),
                notes=("`state_dict()` leaves it out too",),
            )
    return None


class UnsavedTensors(RuntimeCheck):
    """Weights go into a module whose plain tensor is not the one they were saved with."""

    spans_jobs = True

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._saved: dict[object, set[int | Tensor]] = {}  # By class, attribute and shape.

    def _lasting_tensors(self, module: nn.Module) -> Iterator[tuple[str, Tensor, list[Place]]]:
        """Those that are assigned in `__init__`, and not anew by every forward."""
        for name, tensor in _plain_tensors(module):
            if internals.has_values(tensor) and not tensor.requires_grad:
                stores = _assignments(self.evidence, module, name)
                scopes = [getattr(place.scope, "name", "") for place in stores]
                state = any(_is_in_every_forward(place) for place in stores)
                if "__init__" in scopes and not state:
                    yield name, tensor, stores

    @listens
    def saved(self, event: StateSaved) -> None:
        module = event.module
        for name, tensor, _ in self._lasting_tensors(module):
            seen = self._saved.setdefault((type(module), name, tensor.shape), set())
            if len(seen) < _MOST_CHECKSUMS:
                seen.add(checksums.checksum(tensor))

    @listens
    def loaded(self, event: StateLoaded) -> Claims:
        log = self.evidence.log
        for part in event.module.modules():
            for name, tensor, stores in self._lasting_tensors(part):
                saved, made = (
                    self._saved.get((type(part), name, tensor.shape)),
                    log.producer(tensor),
                )
                if not saved or not made or len(saved) == _MOST_CHECKSUMS:
                    continue
                # Else the difference comes from the constructor's arguments, and is meant.
                random = any(op.does in operations.RANDOM for op in Lineage(log, made).parents)
                initial = made.site and any(c.code.co_name == "__init__" for c in made.site.calls)
                if initial and (random or len(stores) > 1):
                    now = checksums.checksum(tensor)  # Comparing it waits for a device.
                    if all(checksums.difference(now, each).value for each in saved):
                        yield from self._suspect(part, name, made, stores, event.site)

    def _suspect(
        self, module: nn.Module, name: str, made: Op, stores: list[Place], site: Site | None
    ) -> Claims:
        evidence, owner = self.evidence, weakref.ref(module)
        finding = evidence.finding(
            "warning",
            f"`self.{name}` is not in `state_dict()`, so the loaded weights run with other values",
            stores[0],
            f"a plain attribute of {size(vars(module)[name].nbytes)}",
            related=[
                *(place.location("changes it", "write") for place in stores[1:3]),
                at(site, "loads the weights without it", "load"),
            ],
            kind="checkpoint",
            names=(f"self.{name}",),
            help=(_advice(name),),
        )

        def is_unchanged() -> bool:
            tensor = None if (alive := owner()) is None else vars(alive).get(name)
            return not isinstance(tensor, Tensor) or evidence.log.producer(tensor) is made

        now = evidence.log.tick
        yield Claim(finding, holds=is_unchanged, proven=lambda: made.used > now)


def _is_in_every_forward(store: Place) -> bool:
    condition = store.enclosing(ast.If)
    in_training = condition and "training" in ast.unparse(condition.test)
    return getattr(store.scope, "name", "") == "forward" and not in_training
