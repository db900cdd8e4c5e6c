"""Which parameters a user means."""

import difflib
import re
from collections.abc import Iterator, Sequence

from gradsan.errors import GradsanError
from gradsan.findings.names import unnumbered
from gradsan.findings.settings import matches
from gradsan.findings.words import listed

_CHOICE = re.compile(r"\{(\d{1,9}(?:-\d{1,9})?(?:,\d{1,9}(?:-\d{1,9})?)*)\}")
_INDEX = re.compile(r"\[(\d+|\*)\]")
_MOST_SUGGESTED = 3


def checked(pattern: str) -> str:
    if not isinstance(pattern, str) or not pattern.strip():
        raise GradsanError("name the parameters to ask about, such as 'encoder.*', or '*' for all")
    return pattern.strip()


def matching(pattern: str, names: Sequence[str]) -> list[str]:
    """As in `ignore-parameters`. A module stands for its parameters, `[0]` for `.0`, and what
    gradsan prints, such as `layers.{0-3}.bias`, can be pasted."""
    forms = {pattern, _dotted(pattern), pattern.replace("[", "[[]")}
    forms |= {f"{form}.*" for form in forms}
    return [
        name
        for name in names
        if any(
            matches(spelling, choice)
            for spelling in {name, _dotted(name)}
            for form in forms
            for choice in _choices(form, name)
        )
    ]


def unmatched(pattern: str, names: Sequence[str]) -> str:
    """What to say of a pattern that matches none of `names`."""
    lead = f"no parameter matches `{pattern}`"
    if not names:
        return f"{lead}: none was seen in a module that ran, or in an optimizer"
    if near := _nearest(pattern, names):
        return f"{lead}; the nearest: {listed(near, _MOST_SUGGESTED)}"
    modules = list(dict.fromkeys(unnumbered(name.rpartition(".")[0] or name) for name in names))
    return f"{lead}; there are {listed(modules, 8)}"


def _dotted(name: str) -> str:
    return _INDEX.sub(r".\1", name).removeprefix(".")


def _choices(pattern: str, name: str) -> Iterator[str]:
    """`pattern` with each `{0-3,8}` as one of those numbers, of the ones that `name` has."""
    if (choice := _CHOICE.search(pattern)) is None:
        yield pattern
        return
    spans = [list(map(int, span.split("-"))) for span in choice[1].split(",")]
    for number in set(re.findall(r"\d+", name)):
        if any(span[0] <= int(number) <= span[-1] for span in spans):
            yield from _choices(pattern[: choice.start()] + number + pattern[choice.end() :], name)


def _nearest(pattern: str, names: Sequence[str]) -> list[str]:
    """Modules and parameters whose last parts, as many as the pattern has, are like it."""
    wanted = _dotted(pattern).strip("*.").lower()
    endings: dict[str, str] = {}
    for parts in (name.split(".") for name in names):
        for end in range(1, len(parts) + 1):
            ending = parts[:end][-wanted.count(".") - 1 :]
            endings.setdefault(".".join(ending).lower(), ".".join(parts[:end]))
    close = [ending for ending in endings if wanted in ending]
    close += difflib.get_close_matches(wanted, endings, _MOST_SUGGESTED)
    return [endings[ending] for ending in dict.fromkeys(close)][:_MOST_SUGGESTED]
