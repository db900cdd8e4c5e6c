"""What went unseen: in which steps, of which parameters, and why."""

from collections.abc import Iterable
from enum import Enum, Flag, auto

from gradsan.runtime.facts.records import Leaf


class Sight(Flag):
    """What a claim of "never" needs to have been seen."""

    GRADIENTS = auto()  # Which leaves get one.
    UPDATES = auto()  # What becomes of a gradient: whether it is read, or applied.
    GRAPHS = auto()  # Which lines' graphs a backward uses.


_NOTHING, _ALL = Sight(0), ~Sight(0)


class Gap(Enum):
    """A reason: its name, what it hides, and whether the report lists it as unobserved."""

    # A loop repeats itself, so the recorded steps stand for these. A claim says that they do.
    ASLEEP = "the steps that were slept through", _NOTHING, False
    UNTRACED = (
        "lines that first ran late, within busy Python code (on Python 3.11, looking out for them "
        "would slow the program; from 3.12 on they are seen)",
        _NOTHING,
        True,
    )
    COMPILED = "the inside of compiled code", _NOTHING, True
    COMPILED_BACKWARD = "the backward passes within compiled code", _ALL, False
    SHARDED = "the gradients of sharded parameters", ~Sight.GRAPHS, True
    NESTED = "the gradients from a backward within another", Sight.GRADIENTS, False
    THREADS = "the gradients of graphs built by several threads", ~Sight.UPDATES, True
    TOO_LARGE = "the lines of a very large graph, or of very many", Sight.GRAPHS, False
    UNTRIED = "whether the backward of each custom function agrees with its forward", _NOTHING, True
    FAULT = "all that came after a fault in the recorder", _ALL, False

    def __init__(self, text: str, hides: Sight, listed: bool) -> None:
        self.text, self.hides, self.listed = text, hides, listed


class Coverage:
    def __init__(self) -> None:
        self.asleep = False
        self._last: dict[Gap, int] = {}  # The last step with each gap that concerns every leaf.
        self._met: dict[Gap, None] = {}

    def miss(self, gap: Gap, step: int, leaves: Iterable[Leaf] | None = None) -> None:
        """With `leaves`, only those went unseen."""
        self._met[gap] = None
        if leaves is None:
            self._last[gap] = step
        for leaf in leaves or ():
            leaf.unseen = gap.name

    def gaps(self, since: int, leaves: Iterable[Leaf] = ()) -> set[Gap]:
        """Why something may have gone unseen, from that step on."""
        found = {gap for gap, step in self._last.items() if step >= since}
        found.update(Gap[leaf.unseen] for leaf in leaves if leaf.unseen)
        return found | {Gap.ASLEEP} if self.asleep else found

    def has_met(self, gap: Gap) -> bool:
        return gap in self._met

    def hides(self, sight: Sight, since: int, leaves: Iterable[Leaf] = ()) -> bool:
        return any(gap.hides & sight for gap in self.gaps(since, leaves))

    def slept(self, since: int) -> bool:
        return Gap.ASLEEP in self.gaps(since)

    @property
    def unobserved(self) -> list[str]:
        return [gap.text for gap in self._met if gap.listed]
