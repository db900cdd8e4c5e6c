"""Finding the user's names for objects, by searching forward from their variables.

The search runs none of the program's code, and never asks the garbage collector, which would free
leaks that pile up in a plain run.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from types import FrameType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from gradsan import torch_internals as internals
from gradsan.runtime.facts.variables import variables
from gradsan.source.sites import Sites
from gradsan.source.texts import Owner

_MOST_OBJECTS = 100_000
_ENDS = 500  # Of a long container, this many items at each end.
_ATOMS = (str, bytes, int, float, bool, complex, type(None), range)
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
    def name(self) -> str:
        """A module that only a framework's private attributes lead to goes by its class."""
        chain = self.chain()
        steps = [link.step for link in chain]
        top = next((i for i, x in enumerate(chain) if issubclass(type(x.value), nn.Module)), 0)
        if any(step.startswith("._") for step in steps[2 : top + 1]):
            steps[: top + 1] = [type(chain[top].value).__name__]
        return "".join(steps)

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


def search(sites: Sites, frames: list[FrameType]) -> Iterator[Holding]:
    """Every tensor and object that the frames can reach, nearest first and outermost first."""
    scopes: dict[int, Scope] = {
        id(frame.f_globals): (frame, frame.f_globals) for frame in reversed(frames)
    }
    for frame in reversed(frames):
        if frame.f_code.co_name != "<module>":
            scopes[id(frame)] = frame, variables(frame)
    return _search(sites, scopes.values())


def in_main(sites: Sites) -> Iterator[Holding]:
    return _search(sites, [(None, vars(sys.modules["__main__"]))])


def _search(sites: Sites, scopes: Iterable[Scope]) -> Iterator[Holding]:
    waiting: deque[Holding] = deque()
    for frame, scope in scopes:
        names = [name for name in scope if isinstance(name, str) and name.isidentifier()]
        waiting += [
            Holding(scope[name], None, name, frame)
            for name in names
            if not name.startswith("__") and name not in _HISTORY
        ]
    seen: set[int] = set()
    last: deque[Holding] = (
        deque()
    )  # An optimizer's way to a tensor is never the user's name for it.
    for _ in range(_MOST_OBJECTS):
        if not waiting and not last:
            return
        holding = (waiting or last).popleft()
        if issubclass(type(holding.value), Tensor):
            yield holding
        elif id(holding.value) not in seen:
            seen.add(id(holding.value))
            yield holding
            queue = last if issubclass(type(holding.value), Optimizer) else waiting
            with contextlib.suppress(RuntimeError):  # Another thread changed the container.
                queue += [
                    Holding(child, holding, step)
                    for step, child in _children(holding.value, sites)
                    if not issubclass(type(child), _ATOMS)
                ]


def _ends(items: Iterable[Any], count: int) -> Iterator[tuple[int, Any]]:
    numbered = enumerate(items)
    yield from itertools.islice(numbered, _ENDS)
    yield from itertools.islice(numbered, max(0, count - 2 * _ENDS), None)


def _children(value: Any, sites: Sites) -> Iterator[tuple[str, object]]:
    kind = type(value)
    if issubclass(kind, dict):
        for _, (key, item) in _ends(dict.items(value), dict.__len__(value)):
            yield f"[{key!r}]" if type(key) in (str, int) else "[...]", item
    for base in (list, tuple, deque, set):
        if issubclass(kind, base):
            container: Any = base
            for index, item in _ends(container.__iter__(value), container.__len__(value)):
                yield f"[{index}]", item
    yield from _parts(value, sites)


def _parts(value: Any, sites: Sites) -> Iterator[tuple[str, object]]:
    kind = type(value)
    if kind is MethodType:
        yield ".__self__", value.__self__
    elif kind is functools.partial:
        yield from ((".args", value.args), (".keywords", value.keywords), (".func", value.func))
    elif kind is FunctionType:
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # An empty cell.
                yield f".<closure>.{name}", cell.cell_contents
        yield ".__defaults__", value.__defaults__
    elif issubclass(kind, nn.Module):
        yield from ((f".{name}", item) for name, item in internals.members(value))
    elif not kind.__module__.startswith(("gradsan", "IPython", "ipykernel", "_pytest", "logging")):
        yield from ((f".{name}", item) for name, item in _attributes(value, sites))


def _attributes(value: Any, sites: Sites) -> Iterator[tuple[str, object]]:
    kind = type(value)
    if issubclass(kind, (ModuleType, type)):
        module = value if issubclass(kind, ModuleType) else sys.modules.get(value.__module__)
        path = object.__getattribute__(module, "__dict__").get("__file__") if module else None
        if not isinstance(path, str) or sites.texts.owner(path) is not Owner.USER:
            return
    with contextlib.suppress(AttributeError, TypeError):
        attributes = vars(value) if kind is type else object.__getattribute__(value, "__dict__")
        yield from [item for item in attributes.items() if not str(item[0]).startswith("__")]
    if "__slots__" not in vars(kind):
        return
    for name, slot in vars(kind).items():
        if isinstance(slot, MemberDescriptorType):
            with contextlib.suppress(AttributeError):
                yield name, slot.__get__(value)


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
