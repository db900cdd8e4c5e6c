"""`gradsan fix --write` makes the edit that an expert would."""

import shutil
from pathlib import Path

import harness
import pytest
from judging import cases

pytestmark = pytest.mark.slow

_SECTIONS = Path(__file__).with_name("repairs.txt").read_text(encoding="utf-8").split("\n=== ")
REPAIRS = {title: body for title, _, body in (s.partition("\n") for s in _SECTIONS[1:])}


def side(body, mark):
    return "".join(line[2:] + "\n" for line in body.splitlines() if line[:1] in (" ", mark))


@pytest.mark.parametrize("title", REPAIRS)
def test_the_edit(project, title):
    project.write(side(REPAIRS[title], "-"))
    result = project.fix("--write")
    expected = project.program(side(REPAIRS[title], "+"))
    assert project.script.read_text() == expected, result.stdout + result.stderr
    assert result.returncode == 0


FIXED = [c.folder / "bug.py" for c in cases("*") if c.labels.get("fix")]


@pytest.mark.parametrize("case", FIXED, ids=lambda path: path.parent.name)
def test_a_case_then_prints_what_its_fix_prints(project, case):
    shutil.copy(case, project.script)
    result = project.fix("--write")
    assert project.script.read_bytes() != case.read_bytes(), result.stdout + result.stderr
    patched = harness.plain("train.py", cwd=project.folder)
    assert patched.stdout == harness.plain(case.with_name("fixed.py"), cwd=project.folder).stdout
