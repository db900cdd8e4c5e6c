"""A process that runs one job at a time for the server, and ends when the server does.

Not `multiprocessing`: a fork would copy the server's threads' locks, and a spawned process imports
from the current folder, which holds the user's code.
"""

import asyncio
import gc
import pickle
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, cast

from gradsan.errors import GradsanError
from gradsan.lsp import jobs

T = TypeVar("T")
# From a time to the present time, and what has changed between the two.
Changes = Callable[[int], tuple[int, dict[str, bytes | None]]]


class Worker:
    def __init__(self, changes: Changes) -> None:
        self._changes = changes
        self._process: asyncio.subprocess.Process | None = None
        self._told = 0  # The time of the last change that the process knows of.

    async def start(self) -> asyncio.subprocess.Process:
        pipe = asyncio.subprocess.PIPE
        self._process = self._process or await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-m", __name__, stdin=pipe, stdout=pipe
        )
        return self._process

    async def run(self, job: Callable[[], T]) -> T:
        """A process that dies is replaced. Raises `GradsanError` if that one dies as well."""
        for _ in range(2):
            process = await self.start()
            assert process.stdin and process.stdout
            self._told, changes = self._changes(self._told)
            process.stdin.write(pickle.dumps((changes, job)))
            try:
                size = int.from_bytes(await process.stdout.readexactly(8))
                return cast(T, pickle.loads(await process.stdout.readexactly(size)))
            except asyncio.IncompleteReadError:
                self._process, self._told = None, 0
                status = await process.wait()
        raise GradsanError(f"its process ended with status {status}")

    async def stop(self) -> None:
        if self._process:
            with suppress(ProcessLookupError):
                self._process.kill()
            await self._process.communicate()


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    gc.disable()
    with suppress(EOFError, BrokenPipeError), open(sys.stdout.fileno(), "wb") as answers:
        while True:
            changes, job = pickle.load(sys.stdin.buffer)
            jobs.learn(changes)
            answer = pickle.dumps(job())
            answers.write(len(answer).to_bytes(8) + answer)
            answers.flush()
            gc.collect()  # Between jobs, and only what the last one made: the trees are large.
            gc.freeze()


if __name__ == "__main__":
    _serve()
