"""What a check returns: a finding that it proposes, for the arbiter to decide on."""

from collections.abc import Callable, Hashable, Set
from dataclasses import dataclass

from gradsan.findings.model import Finding


@dataclass(frozen=True, eq=False)
class Claim:
    """Subjects are whatever an engine knows parameters, parts of a graph and crashes by."""

    finding: Finding
    subjects: Set[Hashable] = frozenset()  # What it is about.
    covers: Set[Hashable] = frozenset()  # The subjects whose symptoms it accounts for.
    exclusive: Set[Hashable] = frozenset()  # Subjects that have one cause only, such as a crash.
    time: int = 0  # When the trouble shows, among the claims that are heard together.
    fallback: bool = False  # An outcome with no cause. Any other claim on a subject replaces it.
    # With `holds` it is a suspicion. That is dropped as soon as `holds` is false, and counts if
    # `proven` is true as well when the run ends.
    holds: Callable[[], bool] | None = None
    proven: Callable[[], bool] = lambda: True
    revise: Callable[[Finding], Finding] = lambda finding: finding  # Brings it up to date.

    @property
    def current(self) -> Finding:
        return self.revise(self.finding)
