"""Finding the user's names for objects, by searching forward from their variables.

The search runs none of the program's code, and never asks the garbage collector, which would free
leaks that pile up in a plain run.
"""

from __future__ import annotations

import heapq
import itertools
import sys
from collections import Counter, deque
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from types import FrameType, FunctionType
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from gradsan import torch_internals as internals
from gradsan.findings.names import as_written, attribute_as_written
from gradsan.runtime.facts.variables import variables
from gradsan.runtime.queries import contents
from gradsan.source.sites import Sites
from gradsan.torch_internals import hooks

_MOST_WORK = 400_000  # Objects opened, and the items and attributes read in them.
_MOST_WORK_ON_DATA = 5000
_SAMPLE_WORK = 400
_SMALL_CROWD = 64
_FEW = 8  # Items. Within a large crowd, so short a container shares the verdict on its holder.
_SAMPLED = 2  # Items at each end.
_FIELDS = 64
_ENDS = 500  # Of a long container, this many items at each end.
_HISTORY = ("_", "__", "___", "Out", "_oh")  # IPython's names for old results.
Scope = tuple[FrameType | None, dict[str, Any]]


@dataclass(slots=True, eq=False)
class Holding:
    """One way from a variable to an object."""

    value: Any
    holder: Holding | None
    step: str  # "model", ".encoder" or "[0]".
    frame: FrameType | None = None  # For a variable, where it lives.

    def chain(self) -> list[Holding]:
        """From the variable down to this."""
        return [*(self.holder.chain() if self.holder else ()), self]

    @property
    def written(self) -> str:
        """The step as the source has it, where Python has mangled a private name."""
        start, dot, name = self.step.rpartition(".")
        if "__" not in name:
            return self.step
        if self.holder is None:
            scopes = self.frame.f_code.co_qualname if self.frame else ""
            return as_written(self.step, scopes.split("."))
        owner = self.holder.value
        if type(owner) is FunctionType:
            return start + dot + as_written(name, owner.__qualname__.split("."))
        kind = owner if issubclass(type(owner), type) else type(owner)
        return start + dot + attribute_as_written(name, kind)

    @property
    def name(self) -> str:
        """A module that only a framework's private attributes lead to goes by its class."""
        chain = self.chain()
        steps = [link.written for link in chain]
        top = next((i for i, x in enumerate(chain) if issubclass(type(x.value), nn.Module)), 0)
        if any(step.startswith("._") for step in steps[2 : top + 1]):
            steps[: top + 1] = [type(chain[top].value).__name__]
        return "".join(step for step in steps if step[1:] not in internals.WRAPPED)

    @property
    def last_name(self) -> str:
        """The last variable or attribute on the way."""
        steps = [link.step for link in self.chain() if not link.step.startswith("[")]
        return steps[-1].lstrip(".")


def live_frames(sites: Sites) -> list[FrameType]:
    frames = []
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame is not sites.boundary:
        if sites.is_user(frame.f_code):
            frames.append(frame)
        frame = frame.f_back
    return frames


def search(
    sites: Sites, frames: list[FrameType], without: Container[str] = ()
) -> Iterator[Holding]:
    """Every tensor and object that the frames can reach, nearest first and outermost first.
    It does not start from the variables `without`."""
    scopes: dict[int, Scope] = {
        id(frame.f_globals): (frame, frame.f_globals) for frame in reversed(frames)
    }
    for frame in reversed(frames):
        if frame.f_code.co_name != "<module>":
            scopes[id(frame)] = frame, variables(frame)
    return _search(sites, scopes.values(), without)


def in_main(sites: Sites) -> Iterator[Holding]:
    return _search(sites, [(None, vars(sys.modules["__main__"]))])


def below(sites: Sites, starts: Iterable[Holding]) -> Iterator[Holding]:
    return _Search(sites).from_variables(starts)


def behind_hooks(sites: Sites, found: list[Holding]) -> list[Holding]:
    """What a search leaves out: the hooks of the tensors that it found, and of all modules."""
    starts = [Holding(table, None, name) for name, table in hooks.of_all_modules()]
    for holding in tensors(found):
        if holding.value.requires_grad:
            starts += (
                Holding(x, holding, f".{name}") for name, x in hooks.of_tensor(holding.value)
            )
    return list(below(sites, starts))


def _search(
    sites: Sites, scopes: Iterable[Scope], without: Container[str] = ()
) -> Iterator[Holding]:
    return _Search(sites).from_variables(
        Holding(value, None, name, frame)
        for frame, scope in scopes
        for name, value in list(scope.items())
        if isinstance(name, str) and name.isidentifier()
        if not name.startswith("__") and name not in _HISTORY and name not in without
    )


class _Turn(IntEnum):
    FIRST = 0
    DATA = 1
    LAST = 2  # An optimizer's way to a tensor is never the user's name for it.


class _Search:
    """Breadth first, but so that a dataset cannot use up the search.

    An object's *crowd* is the product of the lengths of the containers on the way to it. Large
    crowds wait for smaller ones. One whose sample shows nothing of autograd's is data: it waits for
    all the rest, and then gets a small allowance.
    """

    def __init__(self, sites: Sites) -> None:
        self._sites = sites
        self._seen: set[int] = set()
        self._waiting: list[tuple[_Turn, int, int, Holding, int]] = []  # A heap, of those to open.
        self._order = itertools.count()
        self._turn = _Turn.FIRST
        self._work: Counter[_Turn] = Counter()

    def from_variables(self, variables: Iterable[Holding]) -> Iterator[Holding]:
        yield from self._meet(variables, 1)
        while self._waiting and self._work.total() < _MOST_WORK:
            self._turn, _, _, holding, crowd = heapq.heappop(self._waiting)
            if not self._is_spent():
                inside = self._open(holding.value, _ENDS)
                yield from self._meet((Holding(x, holding, step) for step, x in inside), crowd)

    def _is_spent(self) -> bool:
        return self._turn is _Turn.DATA and self._work[_Turn.DATA] >= _MOST_WORK_ON_DATA

    def _meet(self, holdings: Iterable[Holding], crowd: int) -> Iterator[Holding]:
        for holding in holdings:
            value = holding.value
            if issubclass(type(value), Tensor):
                yield holding
            elif id(value) not in self._seen:
                yield holding
                length = _breadth(holding)
                turn = _Turn.DATA if self._turn is _Turn.DATA else _Turn.FIRST
                within = min(crowd * length, sys.maxsize)
                if issubclass(type(value), Optimizer):
                    turn = _Turn.LAST
                elif within > _SMALL_CROWD and (length > _FEW or crowd <= _SMALL_CROWD):
                    turn = _Turn.DATA if self._is_spent() or self._is_data(value) else _Turn.FIRST
                self._seen.add(id(value))
                place = turn, max(within, _SMALL_CROWD), next(self._order)
                heapq.heappush(self._waiting, (*place, holding, within))

    def _open(self, value: object, ends: int) -> list[tuple[str, Any]]:
        try:
            inside = [*contents.items(value, ends), *contents.parts(value, self._sites)]
        except RuntimeError:  # Another thread changed the container.
            return []
        self._work[self._turn] += 1 + len(inside)
        return [
            (step, item)
            for step, item in inside
            if not issubclass(type(item), contents.ATOMS) and not contents.is_empty(item)
        ]

    def _is_data(self, container: object) -> bool:
        waiting, tried = deque([container]), {id(container)}
        limit = self._work[self._turn] + _SAMPLE_WORK
        while waiting and self._work[self._turn] < limit:
            value = waiting.popleft()
            # The fields of a record differ, and the items of a collection are alike.
            record = issubclass(type(value), (dict, tuple)) and contents.length(value) <= _FIELDS
            for _, item in self._open(value, _FIELDS if record else _SAMPLED):
                if id(item) in tried or id(item) in self._seen:
                    continue
                kind = type(item)
                if issubclass(kind, (nn.Module, nn.Parameter, Optimizer)):
                    return False
                if not issubclass(kind, Tensor):
                    tried.add(id(item))
                    waiting.append(item)
                elif item.requires_grad:
                    return False
        return True


def _breadth(holding: Holding) -> int:
    """An object within one of its own class is taken for a branch of a tree."""
    kind = type(holding.value)
    branch = holding.holder and type(holding.holder.value) is kind and not is_member(holding)
    return contents.length(holding.value) or (2 if branch else 1)


def tensors(holdings: Iterable[Holding]) -> Iterator[Holding]:
    return (holding for holding in holdings if issubclass(type(holding.value), Tensor))


def models(holdings: Iterable[Holding]) -> list[nn.Module]:
    """The modules that were not found as a part of another."""
    modules = (holding for holding in holdings if issubclass(type(holding.value), nn.Module))
    return [holding.value for holding in modules if not is_member(holding)]


def is_member(holding: Holding) -> bool:
    return holding.holder is not None and issubclass(type(holding.holder.value), nn.Module)


def by_identity(holdings: Iterable[Holding]) -> dict[int, Holding]:
    """The best way to each object. A module's member beats a loop's leftover variable."""
    best: dict[int, Holding] = {}
    for holding in holdings:
        known = best.setdefault(id(holding.value), holding)
        if is_member(holding) and not is_member(known) and type(holding.value) is nn.Parameter:
            best[id(holding.value)] = holding
    return best
