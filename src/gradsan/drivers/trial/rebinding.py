"""Replacing a function also where it was put away earlier.

A forked trial finds modules loaded, and they have taken `open` or `os.unlink` under names of their
own, into tables, and as defaults of arguments.
"""

import gc
import sys
from collections.abc import Mapping
from types import FunctionType
from typing import Any

_HOMES = ("_io", "posix", "nt")  # The import system calls the real ones there.


def rebind(replacements: Mapping[Any, Any]) -> None:
    new = {id(old): replacement for old, replacement in replacements.items()}
    spared = [replacements, *(vars(sys.modules[name]) for name in _HOMES if name in sys.modules)]
    tuples = []
    gc.unfreeze()  # Frozen objects are not searched.
    for holder in gc.get_referrers(*replacements):
        if type(holder) is tuple:
            tuples.append(holder)
        elif type(holder) is dict and not any(holder is each for each in spared):
            if "__module__" not in holder and "__wrapped__" not in holder:  # A class, a wrapper.
                holder.update(
                    {k: new[id(value)] for k, value in holder.items() if id(value) in new}
                )
    for holder in gc.get_referrers(*tuples):
        if type(holder) is FunctionType and holder.__defaults__:
            holder.__defaults__ = tuple(new.get(id(value), value) for value in holder.__defaults__)
