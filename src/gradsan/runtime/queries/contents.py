"""What an object holds, read without running any of the program's code."""

import contextlib
import functools
import sys
from collections import deque
from collections.abc import Iterator
from itertools import islice
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from torch import nn

from gradsan import torch_internals as internals
from gradsan.source.sites import Sites
from gradsan.source.texts import Owner

ATOMS = (str, bytes, int, float, bool, complex, type(None), range)
CLOSURE = ".<closure>."  # Before the name of a variable that a function has bound.
_CONTAINERS = (dict, list, tuple, deque, set)
_FOREIGN = ("gradsan", "IPython", "ipykernel", "_pytest", "logging")


def _base(value: object) -> Any:
    kind = type(value)
    if not issubclass(kind, _CONTAINERS):
        return None
    return next(base for base in _CONTAINERS if issubclass(kind, base))


def length(value: object) -> int:
    """Of a container; 0 for anything else."""
    base = _base(value)
    return base.__len__(value) if base else 0


def is_empty(value: object) -> bool:
    return type(value).__module__ in ("builtins", "collections") and (
        _base(value) is not None and not length(value)
    )


def items(value: Any, ends: int) -> Iterator[tuple[str, object]]:
    """So many of a container's items at each end, with their subscripts. The middle costs nothing,
    however long it is."""
    if (base := _base(value)) is None:
        return
    count = base.__len__(value)
    last = max(0, min(ends, count - ends))
    if base is dict:
        pairs = dict.items(value)
        for key, item in (*islice(pairs, ends), *reversed(list(islice(reversed(pairs), last)))):
            yield f"[{key!r}]" if type(key) in (str, int) else "[...]", item
    elif base is set:
        yield from ((f"[{i}]", item) for i, item in enumerate(islice(set.__iter__(value), ends)))
    else:
        for index in (*range(min(ends, count)), *range(count - last, count)):
            with contextlib.suppress(IndexError):  # Another thread has shortened it.
                yield f"[{index}]", base.__getitem__(value, index)


def parts(value: Any, sites: Sites) -> Iterator[tuple[str, object]]:
    """Its attributes, and what a function has bound."""
    kind = type(value)
    if kind in _CONTAINERS:
        return
    if kind is MethodType:
        yield ".__self__", value.__self__
    elif kind is functools.partial:
        yield from ((".args", value.args), (".keywords", value.keywords), (".func", value.func))
    elif kind is FunctionType:
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # An empty cell.
                yield CLOSURE + name, cell.cell_contents
        yield ".__defaults__", value.__defaults__
    elif issubclass(kind, nn.Module):
        yield from ((f".{name}", item) for name, item in internals.members(value))
    elif not kind.__module__.startswith(_FOREIGN):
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
