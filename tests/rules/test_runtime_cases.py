"""Every case gets the right verdict, and watching a correct program changes nothing."""

import zlib

import harness
import proofreading
import pytest
from harness import FURTHER
from judging import both_ways, cases

from gradsan.runtime.capture.schedule import WINDOW_STEPS

NEAR = [case for kind in ("crash", "silent", "cause", "advice") for case in cases(kind)]
BUGS = [*NEAR, *cases("crash", FURTHER), *cases("silent", FURTHER)]
CORRECT = [*cases("correct"), *cases("correct", FURTHER)]
LONG = "very-long-chain", "long-bptt", "long-running-total"  # Up to 40 s each.
SHORTEST_WAKING = {"GRADSAN_WARM_UP": "0"}


def tiered(case, dear=()):
    """`make test` takes a fixed quarter of the further cases."""
    name = str(case)
    spare = case.folder.is_relative_to(FURTHER) and zlib.crc32(name.encode()) % 4
    marks = [pytest.mark.slow] * (not name.startswith("founding-"))
    return pytest.param(case, marks=marks + [pytest.mark.exhaustive] * bool(spare or name in dear))


def needs_its_nan(case, result):
    if "rounding" in case.labels and "nan" not in result.stdout:
        pytest.skip("this build of torch rounds past the singularity")


@pytest.mark.parametrize("case", [tiered(case, LONG) for case in BUGS], ids=str)
def test_bug_is_traced_to_its_line(case, tmp_path):
    case.skip_unless_it_can_run()
    case.lay_out("bug.py", tmp_path)
    result = harness.watched(tmp_path)
    needs_its_nan(case, result)
    assert (result.returncode != 0) == (case.labels["symptom"] == "error"), result.stderr
    last_traceback = result.stderr.rpartition("Traceback (most recent call last)")[2]
    assert harness.ROOT.joinpath("src").as_posix() not in last_traceback
    assert case.is_explained_by(result) != ("missed" in case.labels), result.stderr
    assert proofreading.faults(result.findings, tmp_path) == []
    # No warm-up is shorter than that many steps, so a shorter run would only be repeated.
    if case.folder.is_relative_to(harness.CASES) and result.report["steps"] >= WINDOW_STEPS:
        result = harness.watched(tmp_path, env=SHORTEST_WAKING)
        needs_its_nan(case, result)
        assert case.is_explained_by(result), result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("case", [tiered(case, LONG) for case in NEAR], ids=str)
def test_repaired_program_is_quiet(case, tmp_path):
    case.skip_unless_it_can_run()
    case.lay_out("fixed.py", tmp_path)
    result = harness.watched(tmp_path)
    assert (result.returncode, result.alarms) == (0, []), result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("case", [*map(tiered, CORRECT)], ids=str)
def test_correct_program_is_quiet_and_unchanged(case, tmp_path):
    case.skip_unless_it_can_run()
    plain, watched = both_ways(tmp_path, case.source("ok.py"))
    assert (plain.returncode, watched.returncode) == (0, 0), plain.stderr + watched.stderr
    assert watched.stdout == plain.stdout
    assert bool(watched.alarms) == ("accused" in case.labels), watched.stderr
    assert proofreading.faults(watched.findings, tmp_path) == []


@pytest.mark.slow
@pytest.mark.parametrize("case", cases("quiet"), ids=str)
def test_nothing_false_is_said_of_a_correct_program(case, tmp_path):
    result = harness.watched(tmp_path, case.source("ok.py"))
    assert (result.returncode, result.report["unobserved"]) == (0, []), result.stderr
    found = [(finding["severity"], finding["cause"]["line"]) for finding in result.findings]
    assert found == [("note", line) for line in case.labels.get("notes", [])], result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("case", [tiered(case, LONG) for case in cases("correct")], ids=str)
def test_correct_program_is_quiet_with_every_step_recorded(case, tmp_path):
    result = harness.watched(tmp_path, case.source("ok.py"), "--record", "all")
    assert (result.returncode, result.alarms) == (0, []), result.stderr
