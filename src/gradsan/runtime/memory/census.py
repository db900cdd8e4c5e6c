"""All the tensors on each device at one moment, by what they are for and by who has them."""

from __future__ import annotations

import sys
import threading
import traceback
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise, repeat
from operator import attrgetter

import torch
from torch import Tensor, UntypedStorage

from gradsan import torch_internals as internals
from gradsan.findings.model import DeviceMemory, MemoryShare
from gradsan.runtime.facts import graph
from gradsan.runtime.memory import allocator
from gradsan.runtime.memory.owners import Makers, Weights
from gradsan.runtime.queries import contents, holders
from gradsan.runtime.queries.evidence import Evidence
from gradsan.runtime.queries.holders import Holding
from gradsan.source.sites import Site, Sites
from gradsan.torch_internals.memory import dense_parts

_MOST_HOLDERS = 64
_MOST_FIELDS = 8
_META = torch.device("meta")


@dataclass(frozen=True, slots=True)
class _Use:
    kind: str
    module: str = ""
    holder: str = ""


class _Tally:
    """Each byte counts once, for the first use that claims it."""

    def __init__(self) -> None:
        self.devices: dict[torch.device, Counter[_Use]] = defaultdict(Counter)
        # By address, the bytes that are left of a storage, and the kind that began on it.
        self._left: dict[torch.device, dict[int, tuple[int, str]]] = defaultdict(dict)

    def add(self, tensor: Tensor, use: _Use, whole: bool = True) -> None:
        """Without `whole`, it claims only its own part of a storage, as of a flat buffer."""
        for part in dense_parts(tensor):
            most = sys.maxsize if whole else Tensor.numel(part) * part.element_size()
            self.add_storage(part.untyped_storage(), use, most)

    def add_storage(self, storage: UntypedStorage, use: _Use, most: int = sys.maxsize) -> None:
        device = storage.device
        if address := _address(storage, device):
            left, kind = self._left[device].get(address, (storage.nbytes(), use.kind))
            self._left[device][address] = left - (taken := min(left, most)), kind
            self.devices[device][use] += taken

    def add_storages(self, storages: list[UntypedStorage], use: _Use) -> None:
        """Whole, after `close_shared`. There may be one for each item of a dataset."""
        for device, alike in groupby(storages, attrgetter("device")):
            left = self._left[device]
            sizes = {_address(storage, device): storage.nbytes() for storage in alike}
            for address in (0, *sizes.keys() & left.keys()):
                sizes.pop(address, None)
            if sizes:
                self.devices[device][use] += sum(sizes.values())
                left.update(zip(sizes, repeat((0, use.kind))))

    def close_shared(self) -> None:
        for device, storages in self._left.items():
            for address, (left, kind) in storages.items():
                self.devices[device][_Use(kind)] += left
                storages[address] = 0, kind


def _address(storage: UntypedStorage, device: torch.device) -> int:
    try:
        return id(storage) if device == _META else storage.data_ptr()
    except RuntimeError:  # That of a wrapper, which has a size and no memory.
        return 0


class Census:
    """`current` is the graph in use, and `found` what the program's variables lead to."""

    def __init__(
        self, evidence: Evidence, found: list[Holding], current: graph.Walk, most_nodes: int
    ) -> None:
        self._evidence, self._tally = evidence, _Tally()
        self._weights = Weights(evidence, found)
        self._add_model(current)
        attached: list[Holding] = []
        for holding in holders.tensors(found):
            if internals.has_history(holding.value):
                attached.append(holding)
            else:  # It would be there without any graph, as a dataset that a batch is a view of.
                self._tally.add(holding.value, _Use("other", holder=_variable(holding)))
        makers = self._add_graph(current, self._uses_in(current))
        kept = []
        for holding in attached:
            if (number := _number(holding.value)) in current.nodes:
                self._tally.add(holding.value, _Use("activations", makers.of(number)))
            else:
                kept.append(holding)
        self._add_kept(kept, most_nodes)
        self._add_recorded(makers)

    def _add_model(self, current: graph.Walk) -> None:
        tally, weights = self._tally, self._weights
        for key, tensor in weights.tensors.items():
            tally.add(tensor, _Use("weights", weights.modules[key]), whole=False)
        # Reading a `.grad` that another thread's backward is writing corrupts the heap.
        readable = weights.tensors if _is_alone(self._evidence.sites) else {}
        for key, tensor in (readable | current.leaves).items():
            if internals.is_leaf(tensor) and tensor.grad is not None:
                tally.add(tensor.grad, _Use("gradients", weights.modules.get(key, "")), whole=False)
        for optimizer, _ in self._evidence.registry.optimizers.items():
            for key, state in list(vars(optimizer).get("state", {}).items()):
                use = _Use("optimizer", weights.modules.get(id(key), ""))
                for tensor in graph.tensors_in(state.values() if type(state) is dict else [state]):
                    tally.add(tensor, use, whole=False)
        tally.close_shared()

    def _uses_in(self, current: graph.Walk) -> dict[int, _Use]:
        """What an earlier step's backward has retained is no activation of this one."""
        evidence = self._evidence
        earlier = [p for p in evidence.log.passes if p.step < evidence.step]
        start = earlier[-1].clock if earlier and earlier[-1].retains else 0
        return {n: _Use("kept" if n < start else "activations") for n in current.nodes}

    def _add_kept(self, kept: list[Holding], most_nodes: int) -> None:
        walk = graph.walk((holding.value for holding in kept), most_nodes, passively=True)
        uses = {_number(h.value): _Use("kept", holder=_variable(h)) for h in reversed(kept)}
        for number in walk.nodes:
            if number not in uses:
                uses[number] = uses.get(walk.consumers[number], _Use("kept"))
        makers = self._add_graph(walk, uses)
        for holding in kept:
            module = makers.of(_number(holding.value))
            self._tally.add(holding.value, _Use("kept", module, _variable(holding)))

    def _add_graph(self, walk: graph.Walk, uses: dict[int, _Use]) -> Makers:
        saved = {number: list(graph.held(node)) for number, node in walk.nodes.items()}
        makers = Makers(self._weights, walk, saved)
        for number in makers.surest_first(n for n in saved if saved[n]):
            use = _Use(uses[number].kind, makers.of(number), uses[number].holder)
            for tensor in saved[number]:
                self._tally.add(tensor, use)
        for key, users in walk.leaf_users.items():
            if key not in self._weights.tensors:
                leaf = walk.leaves[key]
                for tensor in graph.tensors_in([leaf, leaf.grad]):
                    self._tally.add(tensor, uses[users[0]])
        return makers

    def _add_recorded(self, makers: Makers) -> None:
        """What the recorder saw being made, and nothing above leads to: the inputs that a
        checkpoint keeps, for one."""
        log = self._evidence.log
        plain: dict[Site | None, list[UntypedStorage]] = defaultdict(list)
        for block in list(log.blocks.values()):
            if (storage := block()) is None:
                continue
            if block.gradient_of:
                use = _Use("gradients", self._weights.modules.get(block.gradient_of.key, ""))
            elif block.attached is None:
                plain[block.born.site].append(storage)
                continue
            elif block.attached == log.generation:
                use = _Use("activations", makers.of(block.born.start))
            else:
                use = _Use("kept", holder=_made_at(block.born.site))
            self._tally.add_storage(storage, use)
        for site, storages in plain.items():
            self._tally.add_storages(storages, _Use("other", holder=_made_at(site)))

    def devices(self, step: int, moment: str) -> Iterator[DeviceMemory]:
        for place, uses in self._tally.devices.items():
            device = str(place)
            kinds: Counter[str] = Counter()
            modules: dict[str, Counter[str]] = defaultdict(Counter)
            holding: dict[str, Counter[str]] = defaultdict(Counter)
            for use, count in (+uses).items():
                for counter in (kinds, modules[use.module], holding[use.holder]):
                    counter[use.kind] += count
            if figures := allocator.figures(device):
                kinds["rest"] = max(0, figures.allocated - kinds.total())
            shares = _shares(modules), _shares(holding)[:_MOST_HOLDERS]
            yield DeviceMemory(device, step, moment, dict(kinds), *shares, *(figures or ()))


def _shares(named: dict[str, Counter[str]]) -> tuple[MemoryShare, ...]:
    shares = (MemoryShare(name, dict(kinds)) for name, kinds in named.items() if name)
    return tuple(sorted(shares, key=lambda share: -share.total))


def _number(tensor: Tensor) -> int:
    node = internals.node_of(tensor)
    return -1 if node is None else internals.sequence(node)


def _made_at(site: Site | None) -> str:
    return f"made at {site.calls[0].text.path}:{site.calls[0].line}" if site else ""


def _variable(holding: Holding) -> str:
    """`outputs` for `outputs[3].logits`, but `state['h']`: the keys of a small dict are names."""
    links = holding.chain()
    for holder, link in pairwise(links):
        is_field = link.step.startswith("['") and contents.length(holder.value) <= _MOST_FIELDS
        if link.step.startswith("[") and not is_field:
            return holder.name
    return holding.name


def _is_alone(sites: Sites) -> bool:
    """Whether no other thread is in the program's code."""
    if threading.active_count() == 1:
        return True
    tops = sys._current_frames()
    del tops[threading.get_ident()]  # It would be a cycle, and keep our callers' tensors alive.
    stacks = map(traceback.walk_stack, tops.values())
    return not any(sites.is_user(frame.f_code) for stack in stacks for frame, _ in stack)
