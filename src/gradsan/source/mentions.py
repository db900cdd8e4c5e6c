"""Whether the user's code that some objects lead to mentions a word. None of that code is run."""

import functools
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from itertools import islice
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from gradsan.source.texts import Owner, Texts, nested_code

_MOST_OBJECTS = 500
_MOST_ITEMS = 8  # Of a container.
_ATOMS = frozenset({type(None), bool, int, float, str, bytes})


@functools.lru_cache(maxsize=4096)
def _words(code: CodeType) -> frozenset[str]:
    """Its names and its strings. The names of keyword arguments are a tuple of strings."""
    words: set[str] = set()
    for each in nested_code(code):
        words.update(each.co_names)
        for constant in each.co_consts:
            parts = constant if type(constant) is tuple else (constant,)
            words.update(part for part in parts if type(part) is str)
    return frozenset(words)


class Search:
    """Any name that the code so far mentions is looked up in every namespace met so far."""

    def __init__(self, texts: Texts, wanted: Set[str], is_wanted: Callable[[object], bool]) -> None:
        self._texts, self._wanted, self._is_wanted = texts, wanted, is_wanted

    def finds(self, starts: Iterable[object], names: Iterable[str] = ()) -> bool:
        """True if it meets a wanted word or object. It gives up on very much code."""
        words, spaces, seen = set(names), dict[int, Mapping[str, Any]](), dict[int, object]()
        waiting = [value for value in starts if type(value) not in _ATOMS]
        while waiting and len(seen) < _MOST_OBJECTS:
            while waiting and len(seen) < _MOST_OBJECTS:
                value = waiting.pop()
                if type(value) not in _ATOMS and id(value) not in seen:
                    seen[id(value)] = value
                    if self._is_wanted(value):
                        return True
                    waiting += self._parts(value, words, spaces)
            if not self._wanted.isdisjoint(words):
                return True
            named = (s[w] for s in (sys.modules, *spaces.values()) for w in words if w in s)
            waiting = [v for v in named if type(v) not in _ATOMS and id(v) not in seen]
        return False

    def _is_users(self, path: object) -> bool:
        return type(path) is str and self._texts.owner(path) is Owner.USER

    def _parts(
        self, value: Any, words: set[str], spaces: dict[int, Mapping[str, Any]]
    ) -> Iterator[object]:
        kind = type(value)
        if kind is FunctionType:
            yield vars(value).get("__wrapped__")
            if self._is_users(value.__code__.co_filename):
                words |= _words(value.__code__)
                spaces[id(value.__globals__)] = value.__globals__
                yield value.__defaults__
                yield from _enclosed(value)
        elif kind in (MethodType, staticmethod, classmethod):
            yield from (value.__func__, getattr(value, "__self__", None))
        elif kind is functools.partial:
            yield from (value.func, value.args, value.keywords)
        elif kind is property:
            yield value.fget
        elif kind in (list, tuple, dict):
            yield from islice(value.values() if kind is dict else value, _MOST_ITEMS)
        else:
            yield from self._members(value, spaces)

    def _members(self, value: Any, spaces: dict[int, Mapping[str, Any]]) -> Iterator[object]:
        kind = type(value)
        if kind is ModuleType:
            if self._is_users(vars(value).get("__file__")):
                spaces[id(value)] = vars(value)
        elif issubclass(kind, type):
            if self._is_users_class(value):
                spaces[id(value)] = members = vars(value)
                yield from value.__bases__
                yield from (member for name, member in members.items() if name.endswith("__"))
        elif self._is_users_class(kind):
            yield kind
            if kind.__dictoffset__:
                spaces[id(value)] = object.__getattribute__(value, "__dict__")

    def _is_users_class(self, kind: type) -> bool:
        module = sys.modules.get(str(vars(kind).get("__module__")))
        return type(module) is ModuleType and self._is_users(vars(module).get("__file__"))


def _enclosed(function: FunctionType) -> Iterator[object]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # The variable has no value yet.
            continue
