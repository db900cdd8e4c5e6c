"""Checking many files, in several processes where that pays."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial

from gradsan.drivers.catalogue import load_settings
from gradsan.drivers.checking.analysis import Outcome, check_file
from gradsan.source.project import Project

FILES_PER_PROCESS = 50  # With fewer, starting a process costs more than it saves.
_MOST_PROCESSES = 32
_worker_check: Callable[[str], Outcome]


def check_all(paths: Sequence[str]) -> Iterator[Outcome]:
    """The outcomes, in the order of the paths."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    processes = min(cores or 1, len(paths) // FILES_PER_PROCESS, _MOST_PROCESSES)
    if processes < 2:
        yield from map(checker(paths), paths)
        return
    pool = ProcessPoolExecutor(processes, initializer=_start_worker, initargs=(paths,))
    try:
        yield from pool.map(_check_in_worker, paths, chunksize=8)
    finally:
        pool.shutdown(cancel_futures=True)


def checker(paths: Sequence[str]) -> Callable[[str], Outcome]:
    """Checks any of `paths`, and keeps what they import."""
    return partial(check_file, project=Project(paths), settings_of=cache(load_settings))


def _start_worker(paths: Sequence[str]) -> None:
    global _worker_check
    _worker_check = checker(paths)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent ends the pool.
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A parent that is killed cannot end the pool. Workers only read, so nothing is lost."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _check_in_worker(path: str) -> Outcome:
    return _worker_check(path)
