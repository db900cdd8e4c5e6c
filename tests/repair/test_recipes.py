"""`gradsan fix --write` makes the edit that an expert would."""

import shutil
from pathlib import Path

import harness
import pytest
from judging import cases

from gradsan.findings.model import Edit
from gradsan.source.files import read
from gradsan.source.patches import patch

pytestmark = pytest.mark.slow


def programs(name):
    sections = Path(__file__).with_name(name).read_text(encoding="utf-8").split("\n=== ")
    return {title: body for title, _, body in (s.partition("\n") for s in sections[1:])}


REPAIRS, SHOWN = programs("repairs.txt"), programs("shown.txt")


def side(body, mark):
    return "".join(line[2:] + "\n" for line in body.splitlines() if line[:1] in (" ", mark))


@pytest.mark.parametrize("title", REPAIRS)
def test_the_edit(project, title):
    project.write(side(REPAIRS[title], "-"))
    result = project.fix("--write")
    expected = project.program(side(REPAIRS[title], "+"))
    assert project.script.read_text() == expected, result.stdout + result.stderr
    assert result.returncode == 0


@pytest.mark.parametrize("title", SHOWN)
def test_what_run_shows_or_holds_back(project, title):
    project.write(side(SHOWN[title], "-"))
    result = harness.watched(project.folder)
    fix = result.alarms[0].get("fix")
    edits = [Edit(**edit) for edit in fix["edits"]] if fix else []
    edited = patch(read(project.script), edits).after.text
    assert edited == project.program(side(SHOWN[title], "+")), result.stderr
    assert ("\nunproven edit: " in result.stderr) == bool(fix)
    if fix:
        assert fix["proven"] is False
        again = harness.watched(project.folder, edited)
        assert (again.returncode, again.alarms) == (0, []), again.stderr


FIXED = [c.folder / "bug.py" for c in cases("*") if c.labels.get("fix")]


@pytest.mark.parametrize("case", FIXED, ids=lambda path: path.parent.name)
def test_a_case_then_prints_what_its_fix_prints(project, case):
    shutil.copy(case, project.script)
    result = project.fix("--write")
    assert project.script.read_bytes() != case.read_bytes(), result.stdout + result.stderr
    patched = harness.plain("train.py", cwd=project.folder)
    assert patched.stdout == harness.plain(case.with_name("fixed.py"), cwd=project.folder).stdout
