"""An allocation that failed, and what the program was computing then."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from gradsan import torch_internals as internals
from gradsan.runtime.facts import graph
from gradsan.runtime.facts.events import Event
from gradsan.runtime.facts.records import Op
from gradsan.runtime.facts.variables import variables
from gradsan.runtime.queries import holders
from gradsan.runtime.queries.crash import Crash
from gradsan.runtime.queries.holders import Holding
from gradsan.torch_internals.memory import dense_parts

MOST_NODES = 100_000
FEW_NODES = 6000  # To walk when the host is short of memory, since a walk takes some too.
_REQUEST = re.compile(r"tried to allocate ([\d.]+) ?(bytes|KiB|MiB|GiB)", re.IGNORECASE)
_UNITS = {"bytes": 1, "kib": 2**10, "mib": 2**20, "gib": 2**30}


def is_out_of_memory(error: BaseException) -> bool:
    phrases = ("can't allocate memory", "not enough memory", "out of memory")
    named = isinstance(error, RuntimeError) and any(phrase in str(error) for phrase in phrases)
    return named or isinstance(error, (torch.OutOfMemoryError, MemoryError))


@dataclass
class Shortage:
    crash: Crash

    @property
    def request(self) -> int:
        """The bytes that were asked for, or 0 if the error does not say."""
        found = _REQUEST.search(self.crash.message)
        return int(float(found[1]) * _UNITS[found[2].lower()]) if found else 0

    @property
    def most_nodes(self) -> int:
        return MOST_NODES if isinstance(self.crash.error, torch.OutOfMemoryError) else FEW_NODES

    @cached_property
    def holdings(self) -> list[Holding]:
        """A library's forward that failed halfway has variables too."""
        crash = self.crash
        inner = (frame for frame in crash.frames if frame not in crash.user_frames)
        forwards = [frame for frame in inner if frame.f_code.co_name == "forward"]
        local = (
            Holding(value, None, name, frame)
            for frame in forwards
            for name, value in variables(frame).items()
        )
        return [*crash.holdings, *holders.tensors(local)]

    @cached_property
    def in_use(self) -> list[Tensor]:
        """What the failing call took, and the variables of the forwards around it."""
        crash, sites = self.crash, self.crash.evidence.sites
        inside = (f for f in crash.frames if f.f_code.co_name == "forward" or sites.role_of(f))
        values = (value for frame in inside for value in variables(frame).values())
        return [*crash.roots, *crash.operands, *graph.tensors_in(values, depth=1)]

    @cached_property
    def current(self) -> graph.Walk:
        return graph.walk(self.in_use, self.most_nodes, passively=True)

    def without_history(self) -> int:
        """The bytes of weights, optimizer state and data that the variables lead to."""
        found = (holding.value for holding in holders.tensors(self.holdings))
        return _bytes(tensor for tensor in found if not internals.has_history(tensor))

    def saved_since(self, op: Op) -> int:
        """The bytes of the results that the graph in use has saved since that operation."""
        newer = (node for number, node in self.current.nodes.items() if number >= op.end)
        return _bytes(x for node in newer for x in graph.held(node) if not _is_weight(x))


def _is_weight(tensor: Tensor) -> bool:
    base = internals.base_of(tensor)
    return isinstance(tensor if base is None else base, nn.Parameter)


def _bytes(tensors: Iterable[Tensor]) -> int:
    storages = (part.untyped_storage() for tensor in tensors for part in dense_parts(tensor))
    return sum(storage.nbytes() for storage in {id(each): each for each in storages}.values())


@dataclass
class OutOfMemory(Event):
    shortage: Shortage
