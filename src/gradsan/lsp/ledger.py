"""Which walks there are, which of them a change outdates, and which to make next.

Every file of the workspace, and every open one, is the start of a walk. Time counts changes.
"""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable
from enum import IntEnum

from gradsan.drivers.checking.joining import Grounds
from gradsan.lsp.documents import Document
from gradsan.lsp.jobs import SETTINGS, Survey, Walk


class Turn(IntEnum):
    TYPED = 0  # The user waits for it. These alone go to the foreground's worker.
    SOON = 1
    AFFECTED = 2  # These wait for a pause in the typing, which would outdate them again.
    SOME_TIME = 3


class Ledger:
    def __init__(self) -> None:
        self.now = 0
        self.open: dict[str, Document] = {}  # As the walks read them.
        self.disk = Survey()
        self.walks: dict[str, Walk] = {}
        self._changed: dict[str, int] = {}  # When each file last did.
        self.touched: set[str] = set()  # Files whose diagnostics may have to be sent again.
        self._began: dict[str, int] = {}
        self._readers = defaultdict[str, set[str]](set)
        self._due: dict[Turn, dict[str, None]] = {turn: {} for turn in Turn}
        self._awaited: dict[str, set[str]] = {}

    def hold(self, document: Document) -> None:
        path = document.source.path
        before, self.open[path] = self.open.get(path), document
        self.touched.add(path)
        if before and before.source == document.source:
            return
        self._change(path)
        # One walk for each finding that is on show, so that none blinks while the rest catch up.
        oldest_first = sorted(self._readers[path], key=self._began.__getitem__)
        witnesses = {
            finding.key: start
            for start in oldest_first
            for finding in self.walks[start].findings.get(path, ())
        }
        self._awaited[path] = {path, *witnesses.values()}
        self._ask([path, *witnesses.values()], Turn.TYPED)

    def release(self, path: str) -> None:
        if self.open.pop(path, None):
            self._awaited.pop(path, None)
            self._change(path)
            self._drop_unwanted()

    def surveyed(self, disk: Survey) -> None:
        before, self.disk = self.disk, disk
        changed = {path for path, _ in before.stamps.items() ^ disk.stamps.items()}
        for path in sorted(changed - self.open.keys()):
            self._change(path, Turn.AFFECTED if path in before.stamps else Turn.SOME_TIME)
        # No walk can tell that it needs a file that was not there.
        came = disk.sources - before.sources
        if came or any(os.path.basename(path) == SETTINGS for path in changed):
            self.now += 1
            self._changed |= dict.fromkeys(came - self.open.keys(), self.now)
            self._ask([*self.open, *sorted(disk.sources)], Turn.SOME_TIME)
        self._drop_unwanted()

    @property
    def needed(self) -> set[str]:
        """The files whose change on disk would matter."""
        return {*self.open, *self._readers, *self.disk.stamps}

    def changes_since(self, time: int) -> tuple[int, dict[str, bytes | None]]:
        """The present time, and the changes as `jobs.learn` takes them."""
        return self.now, {
            path: self.open[path].source.data if path in self.open else None
            for path, when in (self._changed.items() if time < self.now else ())
            if when > time
        }

    def take(self, turns: Iterable[Turn]) -> tuple[str, Turn] | None:
        for turn in turns:
            for start in self._due[turn]:
                del self._due[turn][start]
                return start, turn
        return None

    def walked(self, start: str, turn: Turn, began: int, walk: Walk) -> None:
        if any(self._changed.get(path, 0) > began for path in walk.needs):
            self._ask([start], turn)
        elif self._wanted(start) and began >= self._began.get(start, 0):
            self._drop(start)
            self.walks[start], self._began[start] = walk, began
            for path in walk.needs:
                self._readers[path].add(start)
            self.touched.update([start], walk.findings, (path for path, _ in walk.grounds.ran))

    def is_awaited(self, path: str) -> bool:
        """Whether the walks that its last change called for at once are still to come."""
        return any(
            self._wanted(start) and not self._has_seen(start, path)
            for start in self._awaited.get(path, ())
        )

    def reading(self, path: str) -> list[Walk]:
        """The walks that found something in the file as it is now."""
        starts = (start for start in sorted(self._readers[path]) if self._has_seen(start, path))
        return [self.walks[start] for start in starts if path in self.walks[start].findings]

    def grounds(self, path: str) -> list[Grounds]:
        """Of every walk that read it. An outdated one counts, so that no finding blinks."""
        return [self.walks[start].grounds for start in self._readers[path]]

    def _has_seen(self, start: str, path: str) -> bool:
        return self._began.get(start, -1) >= self._changed.get(path, 0)

    def _change(self, path: str, turn: Turn = Turn.AFFECTED) -> None:
        self.now += 1
        self._changed[path] = self.now
        readers = sorted(
            self._readers[path], key=lambda s: (self.walks[s].promise, s), reverse=True
        )
        self._ask([start for start in readers if start != path][:1], Turn.SOON)
        self._ask([path, *readers], turn)

    def _ask(self, starts: Collection[str], turn: Turn) -> None:
        for start in filter(self._wanted, starts):
            best = min(turn, Turn.SOON) if start in self.open else turn
            if not any(start in self._due[earlier] for earlier in Turn if earlier <= best):
                for due in self._due.values():
                    due.pop(start, None)
                self._due[best][start] = None

    def _wanted(self, start: str) -> bool:
        return start in self.open or start in self.disk.sources

    def _drop_unwanted(self) -> None:
        for start in [start for start in self.walks if not self._wanted(start)]:
            self._drop(start)
        for turn, due in self._due.items():
            self._due[turn] = dict.fromkeys(filter(self._wanted, due))

    def _drop(self, start: str) -> None:
        if walk := self.walks.pop(start, None):
            del self._began[start]
            for path in walk.needs:
                self._readers[path].discard(start)
            self.touched.update([start], walk.findings, (path for path, _ in walk.grounds.ran))
