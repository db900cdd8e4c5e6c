"""How the names of parameters in a finding nest, such as `model.layers.0.weight`."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import islice, takewhile

from gradsan.findings.words import spans

_SEPARATOR = re.compile(r"([.\[\]])")
_MOST_CHOICES = 3
_LONG_START = 16
_NUMBER = re.compile(r"0|[1-9][0-9]{0,8}")


def is_inside(name: str, module: str) -> bool:
    return name.startswith((f"{module}.", f"{module}["))


def owner(names: Sequence[str]) -> str:
    """The innermost module that holds all of `names`; nothing if no one module does."""
    module = names[0].rpartition(".")[0]
    while module and not all(name.startswith(f"{module}.") for name in names):
        module = module.rpartition(".")[0]
    return module


def as_code(name: str) -> str:
    """PyTorch names the children of a `Sequential` or `ModuleList` `.0`; Python needs `[0]`."""
    return re.sub(r"\.(\d+)(?=$|[.\[])", r"[\1]", name)


def mangled(name: str, within: str) -> str:
    """What Python makes of a name in the class `within`: `__size` is `_Net__size`."""
    is_private = name.startswith("__") and not name.endswith("__") and within.strip("_")
    return f"_{within.lstrip('_')}{name}" if is_private else name


def as_written(name: str, classes: Iterable[str]) -> str:
    """The reverse, for a name from any of these classes."""
    if "__" not in name:
        return name
    written = ((name.removeprefix(f"_{each.lstrip('_')}"), each) for each in classes)
    return next((x for x, each in written if x != name and mangled(x, each) == name), name)


def attribute_as_written(name: str, owner: type) -> str:
    return as_written(name, (base.__name__ for base in owner.__mro__))


def unnumbered(name: str) -> str:
    """What a name has in common with its likes in repeated blocks."""
    return "".join("*" if part.isdecimal() else part for part in _SEPARATOR.split(name))


def folded(names: Iterable[str], among: Iterable[str]) -> list[str]:
    """Few patterns that cover `names`, and no other name `among` all. The widest is first.

    `*` stands for any text, and `{0-5,8}` or `{key,value}` for one of those.
    """
    inside = dict.fromkeys(names)
    outside = sorted(name for name in among if name not in inside)

    def is_exact(pattern: str) -> bool:
        pieces = pattern.split("*")
        start = bisect_left(outside, pieces[0])
        near = takewhile(lambda name: name.startswith(pieces[0]), islice(outside, start, None))
        return not any(map(re.compile(".*".join(map(re.escape, pieces)), re.S).fullmatch, near))

    # A module that is wholly inside stands for its parameters.
    mixed = {module for name in outside for module in _modules(name)}
    whole: dict[str, list[str]] = {}
    for name in inside:
        pattern = next((f"{module}.*" for module in _modules(name) if module not in mixed), name)
        whole.setdefault(pattern, []).append(name)
    likes = Counter(map(unnumbered, whole))
    patterns = {
        covered[0] if len(covered) == likes[unnumbered(pattern)] == 1 else pattern: len(covered)
        for pattern, covered in whole.items()
    }

    def star(parts: Sequence[str], head: str, tail: str) -> str:
        return "*" if head and "{" not in head + tail and is_exact(f"{head}*{tail}") else ""

    def numbers(parts: Sequence[str], head: str, tail: str) -> str:
        if not all(map(_NUMBER.fullmatch, parts)):
            return ""
        return star(parts, head, tail) or f"{{{spans(sorted(map(int, parts))).replace(' ', '')}}}"

    def words(parts: Sequence[str], head: str, tail: str) -> str:
        few = head and len(parts) <= _MOST_CHOICES and all(map(str.isidentifier, parts))
        return f"{{{','.join(parts)}}}" if few else ""

    patterns = _joined(_joined(patterns, numbers), star)
    if len(patterns) > _MOST_CHOICES:
        patterns = _joined(patterns, words)
    return sorted(patterns, key=lambda pattern: -patterns[pattern])


def as_shell_pattern(pattern: str) -> str:
    """One of `folded` as `ignore-parameters` reads it, with the first of each choice."""
    return re.sub(r"[\[\]]", "?", re.sub(r"\{(\w+)[\w,-]*\}", r"\1", pattern))


def _modules(name: str) -> list[str]:
    return [name[:i] for i, character in enumerate(name) if character == "."]


def _joined(patterns: dict[str, int], join: Callable[[list[str], str, str], str]) -> dict[str, int]:
    """Make one of patterns that differ in one part only, where `join` has a word for the parts.

    Each pattern comes with the number of names that it covers.
    """
    split = [_SEPARATOR.split(pattern) for pattern in patterns]
    for i in range(0, max(map(len, split), default=0), 2):
        alike: dict[tuple[str, str], list[list[str]]] = {}
        for parts in split:
            if i < len(parts):
                alike.setdefault(("".join(parts[:i]), "".join(parts[i + 1 :])), []).append(parts)
        for around, group in alike.items():
            differing = list(dict.fromkeys(parts[i] for parts in group))
            if len(differing) > 1 and (word := join(differing, *around)):
                for parts in group:
                    parts[i] = word
    joined: Counter[str] = Counter()
    for parts, count in zip(split, patterns.values(), strict=True):
        joined["".join(parts)] += count
    return joined


def long_start(names: Sequence[str]) -> str:
    """The modules that all of `names` start with, if they are long enough to be left out."""
    module = owner(names) if names else ""
    return f"{module}." if len(module) > _LONG_START else ""
