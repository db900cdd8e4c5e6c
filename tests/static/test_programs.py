"""Small programs, each checked and then run, so that torch confirms what the check says.

In programs/wrong.txt the line to blame ends in `# SEVERITY RULE`, then `fixable` if it has an edit.
"""

import re
import warnings
from pathlib import Path

import pytest
import torch

from gradsan.drivers.checking.analysis import check_source
from gradsan.findings.settings import Settings
from gradsan.source.files import Source
from gradsan.source.patches import patch

FOLDER = Path(__file__).parent / "programs"
LABEL = re.compile(r"# (error|warning|note|unrun) ([a-z-]+)( fixable)?$", re.MULTILINE)


def programs(name):
    prelude, text = ((FOLDER / f"{part}.txt").read_text("utf-8") for part in ("prelude", name))
    parts = re.split(r"^### (.*)\n", text, flags=re.MULTILINE)[1:]
    return [pytest.param(prelude + b, id=a) for a, b in zip(parts[::2], parts[1::2], strict=True)]


def check(code):
    return check_source(Source("train.py", code.encode()), Settings()).findings


def alarms(code):
    return [(f.rule, f.cause.line, f.message) for f in check(code) if f.severity != "note"]


def run(code):
    with torch.enable_grad(), warnings.catch_warnings(action="ignore"):
        exec(code, {"__name__": "__main__"})


@pytest.mark.parametrize("code", programs("correct"))
def test_a_correct_program_is_not_accused(code):
    run(code)
    assert alarms(code) == []


@pytest.mark.parametrize("code", programs("wrong"))
def test_a_bug_is_blamed_on_its_line(code):
    label = LABEL.search(code)
    severity, rule, fixable = label.groups()
    if severity == "error":
        with pytest.raises((RuntimeError, ValueError, AttributeError)):
            run(code)
    else:
        run(code)
    found = check(code)
    line = code.count("\n", 0, label.start()) + 1
    wanted = (severity.replace("unrun", "error"), rule, line)
    assert [(f.severity, f.rule, f.cause.line) for f in found][:1] == [wanted]
    assert len(alarms(code)) == (severity != "note")
    assert bool(found[0].fix) == bool(fixable)
    if fixable:
        fixed = patch(Source("train.py", code.encode()), found[0].fix.edits).after.text
        run(fixed)
        assert rule not in [finding.rule for finding in check(fixed)]
        assert alarms(fixed) == []
