"""Running programs in real processes without paying for `import torch` each time.

A fork server imports torch once, and each run is a fresh fork of it. Tests of start-up itself
(imports, `sys.path`, signals, launchers) use `python`, which starts a new interpreter.
"""

import contextlib
import functools
import json
import multiprocessing
import multiprocessing.forkserver
import os
import runpy
import subprocess
import sys
import tempfile
import textwrap
import traceback
from dataclasses import dataclass
from pathlib import Path

import torch

ROOT = Path(__file__).parent.parent
CASES = ROOT / "tests" / "cases"
FURTHER = ROOT / "tests" / "further"
TIME_LIMIT = 300

# GRADSAN_STRICT makes a failure inside gradsan raise instead of switching a check off.
os.environ.update(OMP_NUM_THREADS="1", NO_COLOR="1", GRADSAN_STRICT="1")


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
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return python(*command, cwd=cwd, env=env)
    return _forks(command, cwd, [env or {}])[0]


def _forks(command, cwd, environments):
    context = multiprocessing.get_context("forkserver")
    _start_server(context)
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as ending:
        started = {}
        for number, env in enumerate(environments):
            outputs = [Path(folder, f"{name}{number}") for name in ("stdout", "stderr")]
            arguments = command, cwd, {**os.environ, **env}, outputs
            process = context.Process(target=_child, args=arguments)
            process.start()
            ending.callback(process.kill)
            started[process] = outputs
        for process in started:
            process.join(TIME_LIMIT)
            if process.is_alive():
                raise TimeoutError(command)
        return [
            Result(process.exitcode, *(path.read_text(encoding="utf-8") for path in outputs))
            for process, outputs in started.items()
        ]


@functools.cache
def _start_server(context):
    """Before Python 3.13 the server does not get our `sys.path`, only our folder."""
    context.set_forkserver_preload(["preloaded"])
    with contextlib.chdir(ROOT / "tests"):
        multiprocessing.forkserver.ensure_running()


def _child(command, cwd, environment, outputs):
    os.chdir(cwd)
    os.environ.update(environment)
    # Or a program that sets no seed would pass on some runs only.
    torch.default_generator.manual_seed(int(environment.get("RANK", 0)))
    multiprocessing.set_start_method(None, force=True)
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    if command[0] == "-m":
        from gradsan.cli import main

        sys.exit(main(command[2:]))
    sys.argv = command
    sys.path.insert(0, str(Path(command[0]).resolve().parent))
    try:
        runpy.run_path(command[0], run_name="__main__")
    except Exception:
        traceback.print_exc()
        sys.exit(1)
