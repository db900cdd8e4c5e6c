"""Counting backward passes and steps, awake or asleep."""

import threading
from operator import itemgetter
from threading import get_ident

from gradsan import torch_internals as internals
from gradsan.runtime.facts.log import Log
from gradsan.runtime.facts.records import BackwardRecord
from gradsan.source.sites import Site

_SIZES_KEPT = 4096
_LOGGED = 8
_SKIM_SHARE = 16  # The longer the job, the more passes in a row are skimmed, up to the next number.
_MOST_SKIMS = 126
_LOOK_WORK, _MOST_SLACK = 64, 8  # Both grow for steps of less work than this, up to so many times.
_clock, _LIKE = internals.clock, itemgetter(1)


class _Thread(threading.local):
    """Each thread numbers its own nodes."""

    def __init__(self) -> None:
        self.last = [0]  # The clock at its last pass.


class Steps:
    """A step is one turn of the loop: it ends when a backward call comes round again."""

    def __init__(self, log: Log, wanted: range) -> None:
        self._log = log
        self._wanted = wanted  # The steps to record in any case, which no skimming may overrun.
        self._count = self.passes = 0
        self._skims_left, self._slack = 0, 1
        self.is_novel = False  # No earlier pass from the last one's line came after as many nodes.
        self.steady_for = 0  # How many passes lay between the last two novel ones.
        self._last_novel = 0
        self._thread = _Thread()
        # The thread of the last full pass, and its `last`: thread-local variables are slow.
        self._skimmer, self._last = 0, [0]
        self._first_pass = 0  # Of this job.
        self._in_step: set[Site | None] = set()
        self._sizes: set[tuple[Site | None, int]] = set()
        # By the number of new nodes, a pass like it; None where several lines share the number.
        self._familiar: dict[int, BackwardRecord | None] = {}
        self._skimmed: list[tuple[int, BackwardRecord]] = []

    def start(self) -> None:
        self._thread.last[0] = internals.clock()

    def start_job(self) -> None:
        self._first_pass, self._skims_left, self._slack = self.passes, 0, 1

    def pace(self, step_work: float) -> None:
        self._slack = max(1, min(int(_LOOK_WORK / step_work), _MOST_SLACK))

    def skim_none(self) -> None:
        self._skims_left = 0

    def skim(self) -> bool:
        """Count a pass of a familiar size without looking at the stack. This is all that a
        sleeping recorder does in most steps, so every call in here shows in the overhead."""
        clock, last = _clock(), self._last if self._skimmer == get_ident() else self._thread.last
        like = self._familiar.get(clock - last[0])
        if like is None or not self._skims_left:
            return False
        self._skims_left -= 1
        last[0] = clock
        self._skimmed.append((clock, like))
        return True

    def catch_up(self) -> None:
        """Count the skimmed passes, and enter the latest in the log."""
        skimmed, self._skimmed = self._skimmed, []
        if len(skimmed) > _LOGGED:
            self._log.passes.clear()
            skimmed = self._count_at_once(skimmed)
        for position, (clock, like) in enumerate(skimmed, -len(skimmed)):
            if like.site in self._in_step:
                self._count += 1
                self._in_step.clear()
            self._in_step.add(like.site)
            self.passes += 1
            if position >= -_LOGGED:
                record = BackwardRecord(
                    self.passes, self._count, like.site, clock, like.retains, like.accumulates
                )
                self._log.passes.append(record)

    def _count_at_once(
        self, skimmed: list[tuple[int, BackwardRecord]]
    ) -> list[tuple[int, BackwardRecord]]:
        """Where each pass is a step of its own. Gives those that are still to be counted."""
        site = skimmed[0][1].site
        if self._in_step != {site} or any(x.site is not site for x in set(map(_LIKE, skimmed))):
            return skimmed
        self._count += len(skimmed) - _LOGGED
        self.passes += len(skimmed) - _LOGGED
        return skimmed[-_LOGGED:]

    @property
    def all_passes(self) -> int:
        """With the skimmed ones. Unlike `count`, it may be read in the midst of anything."""
        return self.passes + len(self._skimmed)

    @property
    def count(self) -> int:
        self.catch_up()
        return self._count

    def begin(self, site: Site | None, retains: bool, accumulates: bool) -> BackwardRecord:
        self.catch_up()
        if site in self._in_step or not self._count:
            self._in_step.clear()
            self._count += 1
        self._in_step.add(site)
        clock = internals.clock()
        last = self._thread.last
        self._skimmer, self._last = get_ident(), last
        new_nodes, last[0] = clock - last[0], clock
        self.passes += 1
        record = BackwardRecord(self.passes, self._count, site, clock, retains, accumulates)
        self._log.passes.append(record)
        done = self.passes - self._first_pass
        self._skims_left = min(done * self._slack // _SKIM_SHARE, _MOST_SKIMS * self._slack)
        if self._count < self._wanted.start:
            self._skims_left = max(0, min(self._skims_left, self._wanted.start - self._count - 2))
        self.is_novel = (site, new_nodes) not in self._sizes and len(self._sizes) < _SIZES_KEPT
        if self.is_novel:
            self.steady_for, self._last_novel = self.passes - self._last_novel, self.passes
            self._sizes.add((site, new_nodes))
            self._familiar[new_nodes] = None if new_nodes in self._familiar else record
        return record
