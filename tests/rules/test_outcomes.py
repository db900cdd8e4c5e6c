"""On every case, the account agrees with one kept from full copies, and the verdict is right."""

import importlib.util
import json
import shutil
from collections import Counter

import harness
import pytest
import torch
from judging import cases

pytestmark = pytest.mark.slow

PROGRAMS = [
    *((case, name) for case in cases("outcome") for name in ("bug.py", "fixed.py")),
    *(
        (case, "ok.py")
        for kind in ("correct", "quiet", "alike", "frameworks")
        for case in cases(kind)
    ),
]
# It has come back after longer pauses than the witness's window, so the account waits longer.
RARELY_CHOSEN = {"mixture-of-experts": "model.experts.1."}


def disagreements(parameters, witnessed):
    """Where no global leads to a parameter, it is known by its size."""
    states = {name: each["state"] for each in witnessed for name in each["names"]}
    judged = [each for each in parameters if each["state"] != "unknown"]
    wrong = [
        each["name"] for each in judged if states.get(each["name"], each["state"]) != each["state"]
    ]
    ours, theirs = (Counter((x["elements"], x["state"]) for x in xs) for xs in (judged, witnessed))
    # The witness also has modules that never ran, and lacks plain tensors updated by hand.
    missing = [key for key in theirs - ours if key[1] not in ("no-gradient", "frozen")]
    in_modules = {(each["elements"], each["state"]) for each in judged if "." in each["name"]}
    return wrong or missing or [key for key in ours - theirs if key in in_modules]


@pytest.mark.parametrize(("case", "name"), PROGRAMS, ids=lambda value: str(value).split(".")[0])
def test_the_account_and_the_verdict(case, name, tmp_path):
    for package in case.labels.get("needs", ()):
        if not importlib.util.find_spec(package.removesuffix("-ppl").replace("-", "_")):
            pytest.skip(f"{package} is not installed")
    if torch.__version__ < case.labels.get("torch", "2.6"):
        pytest.skip(f"written for torch {case.labels['torch']}")
    case.lay_out(name, tmp_path)
    # The account must not need the recorder, so that sleeps as early as it ever does.
    result = harness.watched(tmp_path, env={"GRADSAN_WARM_UP": "0"})
    if name == "bug.py":
        assert case.is_explained_by(result) != ("missed" in case.labels), result.stderr
    else:
        found = result.findings if case.labels.get("no_notes") else result.alarms
        assert (result.returncode, found) == (0, []), result.stderr
    if result.report["ranks"]:  # The witness sees one process. Ranks have tests of their own.
        return
    shutil.copy(harness.ROOT / "tests" / "witness.py", tmp_path)
    plain = harness.plain("witness.py", cwd=tmp_path)
    assert plain.returncode == 0, plain.stderr
    witnessed = json.loads((tmp_path / "witnessed.json").read_bytes())
    found = disagreements(result.report["parameters"], witnessed)
    if prefix := RARELY_CHOSEN.get(str(case)):
        found = [name for name in found if not name.startswith(prefix)]
    assert found == []
