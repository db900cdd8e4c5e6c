"""On every case, the account agrees with one kept from full copies, and the verdict is right."""

import json
import shutil
from collections import Counter

import harness
import proofreading
import pytest
from judging import cases

pytestmark = pytest.mark.slow

PROGRAMS = [
    *((case, name) for case in cases("outcome") for name in ("bug.py", "fixed.py")),
    *((case, "ok.py") for kind in ("quiet", "alike", "frameworks") for case in cases(kind)),
    *(pytest.param(case, "ok.py", marks=pytest.mark.exhaustive) for case in cases("correct")),
]


def disagreements(parameters, witnessed):
    """Where no global leads to a parameter, it is known by its size."""
    states = {name: each["state"] for each in witnessed for name in each["names"]}
    either = {each["elements"] for each in witnessed if each["state"] is None}
    judged = [x for x in parameters if x["state"] != "unknown" and states.get(x["name"], True)]
    wrong = [
        each["name"] for each in judged if states.get(each["name"], each["state"]) != each["state"]
    ]
    ours, theirs = (Counter((x["elements"], x["state"]) for x in xs) for xs in (judged, witnessed))
    # The witness also has modules that never ran, and lacks plain tensors updated by hand.
    missing = [key for key in theirs - ours if key[1] not in ("no-gradient", "frozen")]
    in_modules = {(each["elements"], each["state"]) for each in judged if "." in each["name"]}
    extra = [key for key in ours - theirs if key in in_modules]
    return wrong + [key for key in missing + extra if key[0] not in either]


@pytest.mark.parametrize(("case", "name"), PROGRAMS, ids=lambda value: str(value).split(".")[0])
def test_the_account_and_the_verdict(case, name, tmp_path, request):
    case.skip_unless_it_can_run()
    if case.labels.get("needs"):
        request.getfixturevalue("frameworks")
    case.lay_out(name, tmp_path)
    # The account must not need the recorder, so that sleeps as early as it ever does.
    result = harness.watched(tmp_path, env={"GRADSAN_WARM_UP": "0"})
    if name == "bug.py":
        assert case.is_explained_by(result) != ("missed" in case.labels), result.stderr
    else:
        found = result.findings if case.labels.get("no_notes") else result.alarms
        assert (result.returncode, found) == (0, []), result.stderr
    assert proofreading.faults(result.findings, tmp_path) == []
    if result.report["ranks"]:  # The witness sees one process. Ranks have tests of their own.
        return
    shutil.copy(harness.ROOT / "tests" / "witness.py", tmp_path)
    plain = harness.plain("witness.py", cwd=tmp_path)
    assert plain.returncode == 0, plain.stderr
    witnessed = json.loads((tmp_path / "witnessed.json").read_bytes())
    assert disagreements(result.report["parameters"], witnessed) == []
