"""Keeps the walks up to date with two workers: one for what is typed, and one for all else."""

import asyncio
from collections.abc import Callable
from functools import partial

from gradsan.errors import GradsanError
from gradsan.lsp import jobs
from gradsan.lsp.documents import Document
from gradsan.lsp.ledger import Ledger, Turn
from gradsan.lsp.worker import Worker

_PAUSE = 0.5  # Seconds without a key.


class Checker:
    def __init__(self, show: Callable[[str], None], complain: Callable[[str], None]) -> None:
        self.ledger = Ledger()
        self.latest: dict[str, Document] = {}  # As the editor has them.
        self._show, self._complain = show, complain
        self._typed: dict[str, Document] = {}  # As each was before the keys not yet taken in.
        self._roots: list[str] | None = None  # Set while a survey is due.
        self._typing: asyncio.TimerHandle | None = None
        self._news = asyncio.Event()

    def put(self, document: Document, typed: bool = False) -> None:
        path = document.source.path
        if typed and path in self.latest:
            self._typed.setdefault(path, self.latest[path])
            if self._typing:
                self._typing.cancel()
            self._typing = asyncio.get_running_loop().call_later(_PAUSE, self._pause)
        else:
            self.ledger.hold(document)
        self.latest[path] = document
        self._announce()

    def close(self, path: str) -> None:
        self.latest.pop(path, None)
        self._typed.pop(path, None)
        self.ledger.release(path)
        self._announce()

    def survey(self, roots: list[str]) -> None:
        self._roots = roots
        self._announce()

    async def caught_up(self, path: str) -> None:
        while path in self._typed or self.ledger.is_awaited(path):
            await self._news.wait()

    def is_checked(self, path: str) -> bool:
        """Whether what is known of a file is known of the editor's text."""
        same = self.latest.get(path) is self.ledger.open.get(path)
        return same and not self.ledger.is_awaited(path)

    async def run(self) -> None:
        await asyncio.gather(self._work(foreground=True), self._work(foreground=False))

    async def _work(self, foreground: bool) -> None:
        worker = Worker(self.ledger.changes_since)
        try:
            await worker.start()
            while True:
                if foreground and self._typed:
                    self._take_in_typing()
                elif not foreground and self._roots is not None:
                    await self._survey(worker, self._roots)
                elif due := self.ledger.take(self._turns(foreground)):
                    await self._walk(worker, *due)
                else:
                    await self._news.wait()
                    continue
                self._announce()
        finally:
            await worker.stop()

    def _turns(self, foreground: bool) -> list[Turn]:
        if foreground:
            return [Turn.TYPED]
        return [Turn.SOON, *[Turn.AFFECTED] * (not self._typing), Turn.SOME_TIME]

    def _pause(self) -> None:
        self._typing = None
        self._announce()

    def _take_in_typing(self) -> None:
        """Half a statement is no reason to take findings away: the last text that parsed stands.

        That ends when the user saves, or moves on to another cell.
        """
        while self._typed:
            path, before = self._typed.popitem()
            now = self.latest[path]
            typed_in = {part.uri for part in {*now.parts.values()} - {*before.parts.values()}}
            if now.broken & typed_in <= self.ledger.open[path].broken:
                self.ledger.hold(now)

    async def _walk(self, worker: Worker, start: str, turn: Turn) -> None:
        began = self.ledger.now
        try:
            walk = await worker.run(partial(jobs.walk, start))
        except GradsanError as error:
            walk = jobs.Walk(frozenset([start]), gaps=(f"cannot check {start}: {error}",))
        self.ledger.walked(start, turn, began, walk)

    async def _survey(self, worker: Worker, roots: list[str]) -> None:
        self._roots, ledger = None, self.ledger
        try:
            disk = await worker.run(partial(jobs.survey, roots, ledger.needed))
        except GradsanError as error:
            self._complain(f"cannot list the workspace's files: {error}")
            return
        for problem in sorted({*disk.problems} - {*ledger.disk.problems}):
            self._complain(problem)
        ledger.surveyed(disk)

    def _announce(self) -> None:
        for path in sorted(filter(self.is_checked, self.ledger.touched)):
            self.ledger.touched.remove(path)
            self._show(path)
        self._news.set()
        self._news = asyncio.Event()
