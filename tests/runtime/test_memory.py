"""The bytes that gradsan reports, against the allocator's own account."""

import harness
import pytest
from judging import cases

pytestmark = pytest.mark.slow

IDENTITY = next(c for c in cases("silent") if str(c) == "founding-identity-requires-grad")
PROGRAM = """
import sys, torch
from torch import nn
from torch.profiler import profile

model = nn.Sequential(nn.Linear(64, 512), nn.Tanh(), nn.Linear(512, 512), nn.Tanh())
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
kept = []

def loss():
    return model(torch.randn(2048, 64)).sum()

def step():
    optimizer.zero_grad()
    loss().backward()
    optimizer.step()
    if {leak}:
        kept.append(model(torch.randn(256, 64)).mean())

for _ in range(14):
    step()
if sys.argv[1:]:
    with profile(profile_memory=True) as run:
        result = {measured}
    print(sum(event.self_cpu_memory_usage for event in run.key_averages()))
"""


def allocated(tmp_path):
    return int(harness.plain("train.py", "measure", cwd=tmp_path).stdout)


def test_leak_is_within_a_tenth_of_what_a_step_leaves_allocated(tmp_path):
    source = PROGRAM.format(leak=True, measured="kept.append(model(torch.randn(256, 64)).mean())")
    (finding,) = harness.watched(tmp_path, source).alarms
    figures = finding["figures"]
    assert finding["names"] == ["kept"]
    assert figures["bytes_per_step"] == pytest.approx(allocated(tmp_path), rel=0.1)
    assert figures["bytes_per_step_on_cpu"] == pytest.approx(figures["bytes_per_step"], abs=4)


def test_peak_is_within_a_tenth_of_what_a_forward_leaves_allocated(tmp_path):
    result = harness.watched(tmp_path, PROGRAM.format(leak=False, measured="loss()"), "--memory")
    weights_and_gradients = 2 * 4 * (65 * 512 + 513 * 512)
    expected = allocated(tmp_path) + weights_and_gradients
    assert result.report["memory"]["peak_bytes"] == pytest.approx(expected, rel=0.1)


def held(result, line):
    rows = result.report["memory"]["rows"]
    items = (item for row in rows if row["location"]["line"] == line for item in row["items"])
    return {(i["kind"], i["what"]): i["bytes"] for i in items if i["bytes"] > 1_000_000}


def test_table_shows_what_the_identity_and_each_operation_cost(tmp_path):
    square, shape = 4 * 600 * 600, "[600, 600]"
    result = harness.watched(tmp_path, IDENTITY.source("bug.py"), "--memory")
    assert held(result, 10) == {(kind, f"tensor {shape}"): square for kind in ("leaf", "gradient")}
    assert held(result, 11) == {("saved", f"{name} {shape}"): square for name in ("abs", "max")}
    assert "1.4 MB  saved by abs [600, 600]" in result.stderr
    with_norm = IDENTITY.source("bug.py").replace(".abs().max()", ".norm()")
    assert list(held(harness.watched(tmp_path, with_norm, "--memory"), 11).values()) == [square]


def test_table_is_the_same_on_the_meta_device(tmp_path):
    source = """
        import torch
        w = torch.ones(100, 100, device="{}", requires_grad=True)
        for _ in range(3):
            (w @ w).tanh().sum().backward()
    """
    peaks = [
        harness.watched(tmp_path, source.format(device), "--memory").report["memory"]["peak_bytes"]
        for device in ("cpu", "meta")
    ]
    assert peaks == [120_000, 120_000]


def test_timeline_rises_with_a_leak(tmp_path):
    result = harness.watched(tmp_path, PROGRAM.format(leak=True, measured="None"), "--memory")
    totals = [sample["bytes"] for sample in result.report["memory"]["timeline"]]
    assert totals[-1] - totals[1] > 10 * 2 * 256 * 512 * 4


def test_table_is_printed_unasked_when_memory_runs_out(tmp_path):
    source = """
        import torch
        w = torch.ones(500, 500, requires_grad=True)
        outputs = [w.tanh() for _ in range(4)]
        torch.empty(2**50)
    """
    result = harness.watched(tmp_path, source)
    assert result.returncode == 1
    assert "4.0 MB  train.py:4" in result.stderr


def test_host_copy_is_counted(tmp_path):
    source = """
        import torch
        w = torch.ones(50, 50, device="meta", requires_grad=True)
        for _ in range(10):
            mask = torch.ones(50, 50).tril().to(w.device)
            (w * mask).sum().backward()
    """
    (finding,) = harness.watched(tmp_path, source).findings
    assert (finding["rule"], finding["figures"]) == ("host-copy", {"bytes": 10_000, "copies": 10})
