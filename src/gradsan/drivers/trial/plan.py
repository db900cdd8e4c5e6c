"""What a trial is told, and what it tells. Both cross between processes as files in its folder."""

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from gradsan.files import write_atomically
from gradsan.findings.model import Answer, Finding, Report, Term

PLAN, OUTCOME, REPORT, STDOUT, STDERR = "plan.json", "end.json", "report.json", "out", "err"
# Starts the last line of STDERR if the program was not started: no file can then be opened.
UNCONFINED = "gradsan could not confine this trial: "

Level = Literal[
    "overlay",  # The kernel sends writes to an overlay, and refuses those that none takes.
    "read-only",  # The same with the diversion on top, where an overlay is not enough.
    "landlock",  # The diversion, and the kernel refuses what it misses.
    "diversion",  # Python's own functions are patched, and nothing is enforced.
]
Ending = Literal["finished", "stopped", "crashed", "killed"]


def well_past(step: int | None) -> int:
    """How far a program has to get to show that what went wrong in `step` no longer does."""
    return (step or 0) + max(20, (step or 0) // 2)


@dataclass(frozen=True)
class Plan:
    script: str
    arguments: list[str]
    time_limit: float  # Seconds, after which it stops at the next backward.
    least_time: float  # Seconds of training before it stops for any other reason.
    goal: int | None  # The step to reach; None to get well past the first error or warning.
    level: Level
    patched: dict[str, str]  # For each edited file, where its new text is.
    is_module: bool = False
    pattern: str = ""  # For `gradsan why`. The trial then stops once it knows, past `goal`.
    weighing: bool = False  # A term reaches only the parameters that it gives more than zero.


@dataclass(frozen=True)
class Training:
    """What a proof needs beside the report. Parameters go by the report's names."""

    terms: tuple[Term, ...] = ()  # With all that each reached in any recorded step.
    optimizers: dict[str, int] = field(default_factory=dict)  # Which one has each parameter.
    subjects: dict[str, tuple[str, ...]] = field(default_factory=dict)  # By `label` of a finding.
    # By optimizer, and by some of its steps, the norms of the gradients that it applied.
    gradients: tuple[dict[str, tuple[float, ...]], ...] = ()


def label(finding: Finding) -> str:
    return f"{finding.rule} at {finding.cause}"


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    error: str = ""
    losses: list[float] = field(default_factory=list)  # Of each backward pass from one number.
    training: Training = field(default_factory=Training)
    loaded: list[str] = field(default_factory=list)  # Modules that the next trial may find loaded.
    output: str = ""
    overran: bool = False  # It was killed for taking too long.
    refused: str = ""  # What suggests that it failed because its confinement refused a write.
    out_of_time: bool = False  # It was stopped by the time limit.
    answers: tuple[Answer, ...] = ()
    report: Report = field(default_factory=Report)

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.report.findings

    @property
    def steps(self) -> int:
        return self.report.steps


def save(path: Path, record: Plan | Outcome) -> None:
    fields = {key: value for key, value in vars(record).items() if key != "report"}
    write_atomically(path, json.dumps(fields, default=dataclasses.asdict).encode())
