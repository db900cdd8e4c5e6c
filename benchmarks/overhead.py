"""What watching costs, beside `detect_anomaly`, as a ratio to a plain run.

    python benchmarks/overhead.py [NAME]... [--rounds N] [--record-all]

A shared machine's speed drifts by more than the cost to be measured. So each way runs at the same
time as a plain run, on the same core, and the figure is the median ratio of their processor times.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from workloads import WORKLOADS

PROGRAM = str(Path(__file__).with_name("workloads.py"))
WATCHED = ["-m", "gradsan", "run"]
WAYS = {
    "plain": ([], []),
    "gradsan run": (WATCHED, []),
    "detect_anomaly": ([], ["--anomaly"]),
    "--record all": ([*WATCHED, "--record", "all"], []),
}
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
# Tests that never touch autograd: empty ones, plain Python, and small operations on tensors.
SUITE = """
import pytest, torch

@pytest.fixture
def values():
    return torch.arange(8.0)

@pytest.mark.parametrize("number", range(1000))
def test_nothing(number):
    assert number >= 0

@pytest.mark.parametrize("number", range(300))
def test_python(number):
    assert sum(n * n for n in range(30_000) if n != number)

@pytest.mark.parametrize("number", range(300))
def test_tensors(values, number):
    for _ in range(300):
        values = (values + number).sqrt()
    assert values.isfinite().all()
"""
# It times all that follows the collection, and so the plugin's own imports too.
CONFTEST = """
import os, time, pytest, torch

torch.autograd.set_detect_anomaly(bool(os.environ.get("ANOMALY")))

@pytest.hookimpl(wrapper=True)
def pytest_runtestloop():
    print("ready", flush=True)
    input()
    start = time.process_time()
    yield
    print("\\n", time.process_time() - start, 0)
    return True
"""


def start(way, name, *steps):
    before, after = WAYS[way]
    command = [sys.executable, *before, PROGRAM, name, *after, *steps]
    return subprocess.Popen(command, text=True, **PIPES)


def start_tests(way, folder):
    options = ["-s", "-p", "no:terminal", "-p", "no:cacheprovider"]
    command = [sys.executable, "-m", "pytest", *options, *["--gradsan"] * bool(WAYS[way][0])]
    environment = {**os.environ, "ANOMALY": "".join(WAYS[way][1])}
    return subprocess.Popen(command, text=True, cwd=folder, env=environment, **PIPES)


def race(processes):
    """Let all begin their loops at once. Gives the seconds and the megabytes of each."""
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    return [tuple(map(float, process.communicate()[0].split())) for process in processes]


def print_row(name, runs):
    ratios = ([other[0] / plain[0] for other in others] for plain, *others in runs)
    cells = (f"{median(column):.2f}" for column in zip(*ratios, strict=True))
    print(f"| {name} |", " | ".join(cells), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*WORKLOADS, "pytest", "memory"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--record-all", action="store_true", help="time that too")
    options = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    ways, rounds = list(WAYS)[: 3 + options.record_all], range(options.rounds)
    print("| Program |", " | ".join(ways[1:]), "|")
    for name in options.names:
        if name == "pytest":
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "test_it.py").write_text(SUITE)
                Path(folder, "conftest.py").write_text(CONFTEST)
                print_row(name, [race([start_tests(w, folder) for w in ways[:3]]) for _ in rounds])
        elif name == "memory":
            watched = [way for way in ways if WAYS[way][0]]
            plain, *others = race([start(way, "tiny", "200000") for way in ("plain", *watched)])
            for way, (_, megabytes) in zip(watched, others, strict=True):
                print(f"{way}: {megabytes - plain[1]:.0f} MB more after 200,000 steps")
        else:
            print_row(name, [race([start(way, name) for way in ways]) for _ in rounds])


if __name__ == "__main__":
    main()
