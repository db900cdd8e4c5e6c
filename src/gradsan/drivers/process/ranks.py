"""Which of a job's processes this is, and which of them gets to print a finding.

Nothing here talks to the other processes through torch: gradsan adds no collective call.
"""

import contextlib
import hashlib
import os
import sys
import tempfile
import time
from pathlib import Path

_JOB_VARIABLES = (
    "TORCHELASTIC_RUN_ID",
    "MASTER_ADDR",
    "MASTER_PORT",
    "SLURM_JOB_ID",
    "SLURM_STEP_ID",
)
_CLOCK_SLACK = 0.05  # File times come from a coarser clock.


def current_rank() -> int | None:
    distributed = sys.modules.get("torch.distributed")
    with contextlib.suppress(AttributeError):  # It is still being imported, or not built.
        if distributed and distributed.is_initialized() and distributed.get_world_size() > 1:
            return int(distributed.get_rank())
    several = os.environ.get("WORLD_SIZE", "1") != "1" or "TORCHELASTIC_RUN_ID" in os.environ
    if several and (rank := _number("RANK")) is not None:
        return rank
    return _slurm_rank()


def _slurm_rank() -> int | None:
    """A batch script is task 0 of all that it reserved, though it runs alone. Only the tasks that
    `srun` starts belong to a step."""
    rank, tasks = _number("SLURM_PROCID"), _number("SLURM_STEP_NUM_TASKS")
    if tasks is None and "SLURM_STEP_ID" in os.environ:
        tasks = _number("SLURM_NTASKS")
    return rank if rank or (tasks or 1) > 1 else None


def _number(variable: str) -> int | None:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else None


class Floor:
    """On each machine, the first process of a job to claim a finding is the one that prints it."""

    def __init__(self) -> None:
        self._started = time.time() - _CLOCK_SLACK

    def claim(self, key: object, family: str) -> bool:
        """`family` is the folder of processes that one gradsan run started, if this is one."""
        job = [os.environ.get(name) for name in _JOB_VARIABLES]
        if "TORCHELASTIC_RUN_ID" in os.environ:  # Its id and port are often the same in every run.
            job.append(str(os.getppid()))
        elif not family and not any(job):
            return True
        identity = repr(key if family else (job, key))
        name = f"gradsan-{hashlib.sha256(identity.encode()).hexdigest()[:24]}"
        path = Path(family or tempfile.gettempdir(), name)
        try:
            with contextlib.suppress(FileNotFoundError):
                if not family and path.lstat().st_mtime < self._started:  # From an earlier run.
                    path.unlink()
            path.touch(exist_ok=False)
        except FileExistsError:
            return False
        except OSError:
            pass
        return True
