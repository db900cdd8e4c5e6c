"""Small pieces of English that findings and outputs share."""

from collections.abc import Sequence
from itertools import groupby

PARTIAL = (
    "this report is partial: the program was killed, or still ran, after it was written, so later "
    "steps and the checks at the end are missing"
)


def size(count: float) -> str:
    """A number of bytes, in decimal units."""
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if abs(count) >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{count:.0f} B"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def spans(numbers: Sequence[int]) -> str:
    """0, 1, 2 and 5 as "0-2, 5"."""
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda p: p[1] - p[0])]
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def listed(names: Sequence[str], most: int = 2) -> str:
    """Names as code, the first few of a long list: `a`, `b` and 3 more."""
    most += len(names) == most + 1
    parts = [f"`{name}`" for name in names[:most]]
    if len(names) > most:
        parts.append(f"{len(names) - most} more")
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
