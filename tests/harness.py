"""Running programs in real processes without paying for `import torch` each time.

A fork server imports torch once, and each run is a fresh fork of it. Tests of start-up itself
(imports, `sys.path`, signals, launchers) use `python`, which starts a new interpreter.
"""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import forking
from forking import TIME_LIMIT

ROOT = Path(__file__).parent.parent
CASES = ROOT / "tests" / "cases"
FURTHER = ROOT / "tests" / "further"
also_preloaded = None  # The fixture `frameworks` sets it.

# GRADSAN_STRICT makes a failure inside gradsan raise instead of switching a check off.
os.environ.update(OMP_NUM_THREADS="1", NO_COLOR="1", GRADSAN_STRICT="1")
# As in pyproject.toml, for the tests' own runs of pytest: these take 0.4 s to import.
os.environ["PYTEST_ADDOPTS"] = "-p no:pytest-lsp -p no:asyncio"
_SEARCHED = os.environ.get("PYTHONPATH"), str(ROOT / "tests" / "startup")
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, _SEARCHED))


@dataclass
class Result:
    returncode: int
    stdout: str
    stderr: str
    report: dict | None = None

    @property
    def findings(self):
        assert self.report is not None, self.stderr
        return self.report["findings"]

    @property
    def alarms(self):
        return [finding for finding in self.findings if finding["severity"] != "note"]


def python(*arguments, cwd=None, env=None, stdin=""):
    """Run a new interpreter."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        timeout=TIME_LIMIT,
    )
    return Result(done.returncode, done.stdout, done.stderr)


def gradsan(*arguments, cwd, env=None):
    """Run `gradsan ARGUMENTS` in a fork."""
    return _fork(["-m", "gradsan", *map(str, arguments)], cwd, env)


def plain(script, *arguments, cwd, env=None):
    """Run a script without gradsan, in a fork."""
    return _fork([str(script), *arguments], cwd, env)


def watched(folder, source=None, *options, env=None):
    """`gradsan run OPTIONS train.py` in `folder`, with `source`, if given, as that file."""
    if source is not None:
        Path(folder, "train.py").write_text(textwrap.dedent(source), encoding="utf-8")
    result = gradsan("run", "--report", "found.json", *options, "train.py", cwd=folder, env=env)
    report = Path(folder, "found.json")
    if report.exists():
        result.report = json.loads(report.read_bytes())
    return result


def ranks(*command, cwd, port):
    """Run `python COMMAND` as the two ranks of a job, each in a fork, and join what they print."""
    job = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    results = _forks(list(command), cwd, [{**job, "RANK": rank} for rank in "01"])
    outputs = ("".join(getattr(each, name) for each in results) for name in ("stdout", "stderr"))
    return Result(max((each.returncode for each in results), key=abs), *outputs)


def _fork(command, cwd, env):
    if not forking.IS_POSSIBLE:
        return python(*command, cwd=cwd, env=env)
    return _forks(command, cwd, [env or {}])[0]


def _forks(command, cwd, environments):
    whole = [{**os.environ, **env} for env in environments]
    return [Result(*each) for each in forking.run(command, cwd, whole, also_preloaded)]
