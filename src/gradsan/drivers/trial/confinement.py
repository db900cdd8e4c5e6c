"""What the operating system does to keep a trial from the user's files: off Linux, nothing."""

import contextlib
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from gradsan.drivers.trial.plan import Level

__all__ = ["best_level", "enter", "no_survivors"]

if sys.platform == "linux":
    from gradsan.drivers.trial.linux.levels import best_level, enter
    from gradsan.drivers.trial.linux.orphans import no_survivors
else:
    no_survivors = contextlib.nullcontext

    def best_level(words: Sequence[str]) -> Level:
        return "diversion"

    def enter(level: Level, folder: Path, words: Sequence[str], patched: Mapping[str, str]) -> None:
        pass
