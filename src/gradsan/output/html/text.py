"""The user's text made ready for the page: visible, of bounded length, and split for marking."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from markupsafe import Markup

from gradsan.findings.model import Location
from gradsan.output.terminal import marked_span, plain

_LONGEST = 200
_LONGEST_PROSE = 800
_LONGEST_FILE = 64
_DIFF_KINDS = {"+": "added", "-": "removed", "@": "hunk"}


def clip(text: str, most: int = _LONGEST) -> str:
    visible = plain(text[: most + 1])
    return visible if len(visible) <= most else visible[: most - 1] + "…"


def prose(text: str, most: int = _LONGEST_PROSE) -> Markup:
    """A finding's text, with what its backticks enclose set as code."""
    parts = clip(text, most).split("`")
    if len(parts) % 2 == 0:  # The last backtick has no partner.
        parts[-2:] = ["`".join(parts[-2:])]
    return Markup().join(
        Markup("<code>%s</code>") % part if i % 2 else part for i, part in enumerate(parts)
    )


def tail(name: Location | str, most: int = 120) -> str:
    """A place or a dotted name. A long one loses its start, which says the least.

    A place keeps its file's name, unless that is very long too.
    """
    if isinstance(name, Location):
        file = str(name).replace("\\", "/").rpartition("/")[2]
        most = max(most, min(len(f"…/{file}"), _LONGEST_FILE))
    visible = plain(str(name)[-most - 1 :])
    return visible if len(visible) <= most else "…" + visible[1 - most :]


@dataclass(frozen=True)
class Line:
    """A line of source, and the places that lie on it."""

    places: list[Location]
    pieces: list[tuple[str, str]]  # Its text, in runs marked "cause", "related" or "".

    @property
    def number(self) -> int:
        return self.places[0].line

    @staticmethod
    def indent(place: Location) -> int:
        """How many characters come before the marked part."""
        return len(clip(place.source[: marked_span(place).start]))


def listings(places: Sequence[Location]) -> list[list[Line]]:
    """The lines of each file, in order. The first place is the cause, and its file comes first."""
    files: dict[object, dict[int, list[Location]]] = {}
    for place in places:
        files.setdefault((place.path, place.cell), {}).setdefault(place.line, []).append(place)
    return [
        [Line(here, _pieces(here, places[0])) for _, here in sorted(lines.items())]
        for lines in files.values()
    ]


def _pieces(places: Sequence[Location], cause: Location) -> list[tuple[str, str]]:
    source = places[0].source.rstrip()
    marks = [""] * min(len(source), _LONGEST)
    for place in reversed(places):  # Where they overlap, the cause wins.
        for i in range(len(marks))[marked_span(place)]:
            marks[i] = "cause" if place is cause else "related"
    pieces, room = [], _LONGEST
    for mark, run in groupby(zip(marks, source, strict=False), lambda pair: pair[0]):
        visible = plain("".join(character for _, character in run))
        pieces.append((mark, visible[: max(room, 0)]))
        room -= len(visible)
    return [*pieces, ("", "…")] if room < 0 or len(source) > _LONGEST else pieces


def diff_lines(diff: str) -> Iterator[tuple[str, str]]:
    """Each line of a unified diff, after its kind: "file", "hunk", "added", "removed" or ""."""
    for line in diff.removesuffix("\n").split("\n"):
        kind = "file" if line.startswith(("--- ", "+++ ")) else _DIFF_KINDS.get(line[:1], "")
        yield kind, line.removesuffix("\r")
