"""How the names of parameters in a finding nest, such as `model.layers.0.weight`."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import islice, takewhile

from gradsan.findings.words import spans

_SEPARATOR = re.compile(r"([.\[\]])")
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


def unnumbered(name: str) -> str:
    """What a name has in common with its likes in repeated blocks."""
    return "".join("*" if part.isdecimal() else part for part in _SEPARATOR.split(name))


def folded(names: Iterable[str], among: Iterable[str]) -> list[str]:
    """Few patterns that cover `names`, and no other name `among` all.

    `*` stands for any text, and `{0-5,8}` for one of those numbers.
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
    alone = Counter(unnumbered(pattern) for pattern in whole)
    patterns = [
        covered[0] if len(covered) == alone[unnumbered(pattern)] == 1 else pattern
        for pattern, covered in whole.items()
    ]

    def numbers(parts: Sequence[str], head: str, tail: str) -> str | None:
        if not all(_NUMBER.fullmatch(part) for part in parts):
            return None
        listing = spans(sorted(map(int, parts))).replace(", ", ",")
        return words(parts, head, tail) or f"{{{listing}}}"

    def words(parts: Sequence[str], head: str, tail: str) -> str | None:
        return "*" if head and "{" not in head + tail and is_exact(f"{head}*{tail}") else None

    return _joined(_joined(patterns, numbers), words)


def as_shell_pattern(pattern: str) -> str:
    """One of `folded` as `ignore-parameters` reads it, with the first of any choice of numbers."""
    return re.sub(r"[\[\]]", "?", re.sub(r"\{(\d+)[\d,-]*\}", r"\1", pattern))


def _modules(name: str) -> list[str]:
    return [name[:i] for i, character in enumerate(name) if character == "."]


def _joined(patterns: list[str], join: Callable[[list[str], str, str], str | None]) -> list[str]:
    """Make one of patterns that differ in one part only, where `join` has a word for the parts."""
    split = [_SEPARATOR.split(pattern) for pattern in patterns]
    for i in range(0, max(map(len, split), default=0), 2):
        alike: dict[tuple[str, str], list[list[str]]] = {}
        for parts in split:
            if i < len(parts):
                alike.setdefault(("".join(parts[:i]), "".join(parts[i + 1 :])), []).append(parts)
        for around, group in alike.items():
            differing = list({parts[i] for parts in group})
            if len(differing) > 1 and (word := join(differing, *around)):
                for parts in group:
                    parts[i] = word
    return list(dict.fromkeys(map("".join, split)))
