"""How a run is to be watched."""

import os
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from gradsan.drivers.catalogue import load_settings
from gradsan.errors import GradsanError
from gradsan.findings.settings import Settings, require_known
from gradsan.output.saving import require_writable
from gradsan.source.texts import is_installed


def recorded_steps(record: str) -> range:
    """The steps to record whether or not the program repeats itself."""
    if span := re.fullmatch(r"([0-9]{1,18}):([0-9]{1,18})", str(record)):
        if not (steps := range(int(span[1]), int(span[2]) + 1)):
            raise GradsanError(f"record: {record} ends before it starts")
        return steps
    require_known(record, ("auto", "all", "FROM:TO"), "value", "record")
    if record == "FROM:TO":
        raise GradsanError("record: give the steps as numbers, such as 490:510")
    return range(sys.maxsize if record == "all" else 0)


@dataclass(frozen=True)
class Options:
    settings: Settings
    reports: tuple[Path, ...] = ()
    record: str = "auto"
    memory: bool = False
    include: tuple[str, ...] = ()
    program: str = ""
    whole_program: bool = False  # Print a summary, and watch threads' errors and child processes.
    family: str = ""  # For a child process, the folder through which it reports to its parent.
    origin: tuple[str, int] | None = None  # For a child process, the user's line that started it.
    health: bool = False

    def command(self) -> list[str]:
        """Arguments to Python that watch another program in the same way."""
        flags = [f"--report={path}" for path in self.reports]
        flags += [f"--include={package}" for package in self.include]
        return [
            "-m",
            "gradsan",
            "run",
            f"--record={self.record}",
            *flags,
            *["--memory"] * self.memory,
            *["--health"] * self.health,
        ]


def checked_options(
    *,
    folder: Path | None = None,
    reports: Iterable[str | os.PathLike[str]] = (),
    record: str = "auto",
    memory: bool = False,
    include: Iterable[str] = (),
    program: str = "",
    whole_program: bool = False,
    health: bool = False,
) -> Options:
    """Refuses bad input now, before the program has run."""
    recorded_steps(record)
    settings = load_settings(folder or Path.cwd())
    packages = (*([include] if isinstance(include, str) else include), *settings.include)
    for package in packages:
        if not is_installed(package):
            raise GradsanError(f"cannot include {package}: no package of that name can be imported")
    paths = tuple(Path(os.path.abspath(path)) for path in reports)  # The program may change folder.
    for path in paths:
        require_writable(Path(str(path).replace("{pid}", str(os.getpid()))))
    return Options(settings, paths, record, memory, packages, program, whole_program, health=health)
