"""`install` and `watch`, where they differ from `gradsan run`."""

import os
import textwrap

import harness
import pytest

import gradsan
from gradsan.errors import GradsanError

UNCLEARED = """\
import atexit, sys
atexit.register(print, "registered before", end=";")
import gradsan
gradsan.install(fail_on={fail_on!r})
atexit.register(print, "registered after", end=";")
import torch
log = open("log.txt", "w")
weight = torch.ones(2, requires_grad=True)
for _ in range(8):
    weight.square().sum().backward()
    weight.data -= 0.01 * weight.grad
log.write("never flushed")
"""
# A warning with no need of torch, which takes seconds to import.
WARNED = """\
import contextlib, sys, gradsan
from gradsan.drivers.watching.session import current
from gradsan.findings.model import Finding, Location
gradsan.install(fail_on={fail_on!r})
current().results.add([Finding("graph-leak", "warning", "it leaks", Location("train.py", 1))])
"""


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="files that are left open may not be flushed")
def test_fail_on_ends_with_status_1_and_loses_nothing(tmp_path):
    (tmp_path / "train.py").write_text(UNCLEARED.format(fail_on="warning"))
    result = harness.python("train.py", cwd=tmp_path)
    assert "warning[uncleared-grad]" in result.stderr
    assert (result.returncode, result.stdout) == (1, "registered after;registered before;")
    assert (tmp_path / "log.txt").read_text() == "never flushed"


@pytest.mark.parametrize(
    ("fail_on", "ending", "status"),
    [
        ("error", "", 0),
        ("warning", "sys.exit(0)", 1),
        ("warning", "sys.exit(3)", 3),
        ("warning", "exit(4)", 4),
        ("warning", "with contextlib.suppress(SystemExit): sys.exit(3)", 1),
    ],
)
def test_fail_on_leaves_a_failing_program_its_status(tmp_path, fail_on, ending, status):
    (tmp_path / "train.py").write_text(WARNED.format(fail_on=fail_on) + ending)
    result = harness.python("train.py", cwd=tmp_path)
    assert (result.returncode, "Traceback" in result.stderr) == (status, False), result.stderr


def test_watch_answers_why_inside_the_block_and_after_it(tmp_path):
    source = """
        import gradsan, torch
        with gradsan.watch() as watch:
            body, head = torch.nn.Linear(2, 2), torch.nn.Linear(2, 1)
            optimizer = torch.optim.SGD([*body.parameters(), *head.parameters()], lr=0.01)
            for _ in range(8):
                optimizer.zero_grad()
                hidden = body(torch.ones(2)).detach()
                head(hidden).square().sum().backward()
                optimizer.step()
            print(watch.why("head"))
        print(watch.why("body"))
        watch.why("boy")
    """
    (tmp_path / "train.py").write_text(textwrap.dedent(source))
    result = harness.plain("train.py", cwd=tmp_path)
    healthy, cut = result.stdout.split("body.* (2 tensors): no-gradient")
    assert healthy.startswith("head.* (2 tensors): trained") and "> train.py:8 " in cut
    assert "GradsanError: no parameter matches `boy`; the nearest: `body`" in result.stderr


@pytest.mark.parametrize("value", ["warnings", True, ""])
def test_a_bad_fail_on_is_refused_at_once(value):
    with pytest.raises(GradsanError, match="fail_on: unknown value"):
        gradsan.install(fail_on=value)
