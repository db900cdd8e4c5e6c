"""Getting a run's findings out: to standard error and to the report files. No torch."""

import contextlib
import os
import sys
from collections.abc import Callable
from pathlib import Path

from gradsan.drivers.process.ranks import Floor, current_rank
from gradsan.drivers.watching.options import Options
from gradsan.errors import GradsanError
from gradsan.findings.model import Finding, Report
from gradsan.output import terminal
from gradsan.output.saving import save


class Publisher:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._floor = Floor()
        self._rank: int | None = None
        self._shown: set[object] = set()
        self._written: dict[Path, Path] = {}
        self._complained: set[Path] = set()
        self.display: Callable[[Finding], None] = self._print

    @property
    def rank(self) -> int | None:
        """Remembered, since the process group may be gone by the end."""
        if self._rank is None:
            self._rank = current_rank()
        return self._rank

    def say(self, text: str) -> None:
        with contextlib.suppress(OSError, ValueError, AttributeError):  # Closed, full or None.
            terminal.show(text, sys.stderr)

    def _print(self, finding: Finding) -> None:
        colour = False
        with contextlib.suppress(ValueError, AttributeError):
            colour = terminal.wants_colour(sys.stderr)
        self.say("\n" + terminal.render_finding(finding, colour) + "\n")

    def show(self, finding: Finding) -> None:
        """Once; and among the processes of a job, from only one."""
        key = (finding.key, finding.severity)
        if key not in self._shown:
            self._shown.add(key)
            family = self._options.family
            alone = self.rank is None and not family
            if alone or self._floor.claim(key, family):
                self.display(finding)

    def mark_shown(self, finding: Finding) -> None:
        self._shown.add((finding.key, finding.severity))

    def forget_shown(self) -> None:
        self._shown.clear()

    def write(self, report: Report) -> None:
        """A failure leaves the report before it on disk, and never harms the job."""
        family = self._options.family
        to_parent = [Path(family, "{pid}.json")] if os.path.isdir(family) else []  # It may be gone.
        for pattern in (*self._options.reports, *to_parent):
            path = Path(str(pattern).replace("{pid}", str(os.getpid())))
            if self.rank is not None:
                path = path.with_name(f"{path.stem}.rank{self.rank}{path.suffix}")
            elif family and pattern in self._options.reports:
                continue  # The parent's report will include this one.
            try:
                save(report, path)
            except GradsanError as error:
                if pattern not in self._complained:
                    self._complained.add(pattern)
                    self.say(f"gradsan: {terminal.plain(str(error))}")
                continue
            earlier = self._written.get(pattern, path)
            self._written[pattern] = path
            if earlier != path:  # Written before this process had a rank.
                with contextlib.suppress(OSError):
                    earlier.unlink()
