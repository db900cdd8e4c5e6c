"""A second training loop, with a new model, gets the verdict that it would get alone."""

import harness
import pytest

pytestmark = pytest.mark.slow

# The NaN comes after a window of six steps, and within a first warm-up.
JOB = """
import torch
def fit(steps, bug=None):
    torch.manual_seed(0)
    model = torch.nn.Linear(2, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(steps):
        out = model(torch.ones(2))
        loss = (out.square() * (step != 15 or bug != "nan")).sqrt().sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
"""
HOOKED = """
import torch
def fit(hooked):
    model = torch.nn.Linear(2, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    hooked and model.weight.register_hook(torch.clone)
    for step in range(50):
        optimizer.zero_grad()
        model(torch.ones(2)).square().sum().backward()
        hooked and optimizer.step()
"""


def verdict(folder, source):
    findings = harness.watched(folder, source).findings
    return [(f["severity"], f["rule"], f["kind"], f["cause"]["line"]) for f in findings]


@pytest.mark.parametrize(
    "program",
    [
        "fit(30, 'nan')",
        "fit(1500)\nfit(30, 'nan')",
        "for job in [(1500,), (1500,), (30, 'nan')]: fit(*job)",
    ],
)
def test_it_gets_a_warm_up_of_its_own(program, tmp_path):
    assert verdict(tmp_path, JOB + program) == [("error", "nan-grad", "singular", 9)]


def test_a_check_that_has_spoken_in_one_job_speaks_in_the_next(tmp_path):
    other = JOB.replace("def fit", "def refit")
    found = verdict(tmp_path, f"{JOB}{other}fit(30, 'nan'); refit(30, 'nan')")
    assert [(rule, line) for _, rule, _, line in found] == [("nan-grad", 9), ("nan-grad", 21)]


def test_the_hooks_of_one_job_excuse_nothing_in_the_next(tmp_path):
    found = verdict(tmp_path, HOOKED + "fit(True); fit(False)")
    assert found == [("warning", "lost-update", "no-step", 9)]


def test_many_short_jobs_do_not_keep_the_recorder_awake(tmp_path):
    result = harness.watched(tmp_path, JOB + "for _ in range(100): fit(40)")
    assert (result.findings, result.report["steps"]) == ([], 4000)
    assert result.report["recorded_steps"] < 700


@pytest.mark.parametrize("name", ["organ-mask-finetune", "speech-enhancement-spectra"])
def test_a_case_keeps_its_verdict_after_another_job(name, tmp_path):
    (tmp_path / "earlier.py").write_text(JOB + "fit(1500)")
    source = (harness.CASES / "silent" / name / "bug.py").read_text(encoding="utf-8")
    assert verdict(tmp_path, "import earlier; " + source) == verdict(tmp_path, source) != []
