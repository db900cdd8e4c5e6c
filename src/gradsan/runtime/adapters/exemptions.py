"""Keeping torch.compile off our own code. Line events and the deaths of storages run it in the
midst of compiled code."""

import functools
import sys
from types import FunctionType, ModuleType

from gradsan import torch_internals as internals
from gradsan.source.texts import nested_code

_WRAPPERS = "fget", "func", "__wrapped__"  # Where properties and caches keep their function.


def exempt_our_code() -> list[str]:
    """Gives the modules' names. The primitives are the one part that is meant to be compiled."""
    ours = (name for name in list(sys.modules) if name.startswith("gradsan."))
    names = [name for name in ours if not name.startswith("gradsan.ops")]
    for module in map(sys.modules.__getitem__, names):
        _exempt(module, len(vars(module)))
    return names


@functools.cache
def _exempt(module: ModuleType, size: int) -> None:
    """It lasts, so it is done again only for a module that was still being imported."""
    for value in list(vars(module).values()):
        if getattr(value, "__module__", None) == module.__name__:
            for member in vars(value).values() if isinstance(value, type) else [value]:
                for part in (getattr(member, name, member) for name in _WRAPPERS):
                    for code in nested_code(part.__code__) if type(part) is FunctionType else ():
                        internals.never_compile(code)
