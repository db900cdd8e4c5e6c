"""The programs in examples/, and their page. `make docs` rewrites the page's output blocks."""

import json
import math
import os
import re
import runpy
import shutil
from dataclasses import dataclass

import pytest
import torch
from harness import ROOT, gradsan, plain
from scipy.optimize import linear_sum_assignment

pytestmark = pytest.mark.slow

EXAMPLES = ROOT / "examples"
PAGE = ROOT / "docs" / "examples.md"
HEAD = re.compile(r"^(?:error|warning|note)\[[a-z-]+\]", re.MULTILINE)
CAUSE = re.compile(r"--> (\S+?:\d+)")


@dataclass
class Example:
    rule: str
    cause: str  # Text of the line that should change.
    error: str | None  # What the broken version dies of.
    results: list[tuple[float, float]]  # Bounds on each number that the working version prints.


EXPECTED = {
    "reused_buffer": Example("stale-graph", "frames[:] =", "a second time", [(0, 0.01)]),
    "optimised_input": Example("lost-leaf", "stimulus = stimulus -", "NoneType", [(0, 0.02)]),
    "collected_outputs": Example("resize-in-graph", ".resize_(", "cannot resize", [(0, 0.05)]),
    "message_passing": Example("leaf-write", "requires_grad=True", "a leaf", [(0, 0.2), (0.7, 1)]),
    "orthogonal_convnet": Example(
        "graph-leak", "history.append(loss)", None, [(1, math.inf), (0.95, 1), (1, 1.3)]
    ),
}
each_example = pytest.mark.parametrize("name", EXPECTED)


def run_watched(name, script, folder):
    shutil.copy(EXAMPLES / name / script, folder)
    result = gradsan("run", "--report", "found.json", script, cwd=folder)
    result.report = json.loads((folder / "found.json").read_bytes())
    return result


def test_every_example_is_listed():
    assert {path.parent.name for path in EXAMPLES.glob("*/*.py")} == set(EXPECTED)


@each_example
def test_the_working_version_solves_its_problem_and_is_quiet(name, tmp_path):
    result = run_watched(name, "working.py", tmp_path)
    assert result.returncode == 0, result.stderr
    assert result.findings == []
    for line, (low, high) in zip(result.stdout.splitlines(), EXPECTED[name].results, strict=True):
        assert low <= float(line.split()[-1]) <= high, line


@each_example
def test_the_broken_version_gets_the_finding_on_its_page(name, tmp_path):
    expected = EXPECTED[name]
    result = run_watched(name, "broken.py", tmp_path)
    assert result.returncode == (1 if expected.error else 0), result.stderr
    assert [finding["rule"] for finding in result.alarms] == [expected.rule], result.stderr
    lines = (tmp_path / "broken.py").read_text(encoding="utf-8").splitlines()
    assert expected.cause in lines[result.alarms[0]["cause"]["line"] - 1]

    start = HEAD.search(result.stderr).start()
    assert (expected.error or "") in result.stderr[:start]
    output = result.stderr[start : result.stderr.rindex("\ngradsan: ")].rstrip()
    assert str(tmp_path) not in output
    if os.environ.get("UPDATE_DOCS") == "1":
        page, block = find_block(name)
        page = page[: block.start(1)] + output + page[block.end(1) :]
        PAGE.write_text(page, encoding="utf-8", newline="\n")
    shown = find_block(name)[1][1]
    for part in (HEAD, CAUSE):
        assert part.search(shown)[0] == part.search(output)[0], "run `make docs`"


def find_block(name):
    page = PAGE.read_text(encoding="utf-8")
    return page, re.search(rf"<!-- output: {name} -->\n```text\n(.*?)\n```", page, re.DOTALL)


def test_the_penalty_written_out_trains_to_the_same_result(tmp_path):
    broken, working = (
        plain(EXAMPLES / "orthogonal_convnet" / script, cwd=tmp_path).stdout.splitlines()
        for script in ("broken.py", "working.py")
    )
    assert len(broken) == 3
    for one, other in zip(broken, working, strict=True):
        assert float(one.split()[-1]) == pytest.approx(float(other.split()[-1]), abs=0.02)


def test_message_passing_finds_the_matchings_that_scipy_finds():
    min_sum = runpy.run_path(str(EXAMPLES / "message_passing" / "working.py"))["min_sum"]
    generator = torch.Generator().manual_seed(0)
    costs = torch.rand(50, 8, 8, dtype=torch.float64, generator=generator)
    best = [linear_sum_assignment(one)[1].tolist() for one in costs.numpy()]
    assert min_sum(costs, rounds=1000).argmin(2).tolist() == best
