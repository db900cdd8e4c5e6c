"""The bytes that gradsan reports, against the allocator's own account."""

import json

import harness
import pytest
import torch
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


DEVICE = """
import os, sys, torch
from torch import nn
from torch.profiler import profile
from torch.utils.checkpoint import checkpoint
torch.set_default_device("{device}")

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(128, 512), nn.Linear(512, 128)
    def inner(self, x):
        return self.down(self.up(x).sin())
    def forward(self, x):
        return x + {inner}

if sys.argv[1:]:
    (run := profile(profile_memory=True)).start()
model = nn.Sequential(nn.Embedding(4000, 128).requires_grad_(False), Block(), Block())
model.register_buffer("table", torch.ones(100_000))
{wrap}
optimizer = torch.optim.Adam([p for p in model.parameters() if p.requires_grad])
data, kept = torch.randint(4000, (200, 1024)), []
for step in range(2):
    kept.append(model(data[0, :256]).sum())
    loss = model(data[step]).square().mean()
    if sys.argv[1:] and step:
        run.stop()
        events = run.profiler.kineto_results.events()
        print(sum(event.nbytes() for event in events if event.name() == "[memory]"), flush=True)
        os._exit(0)
    {probe}
    loss.backward()
    optimizer.step()
    optimizer.zero_grad(set_to_none=False)
"""
FSDP2 = """
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
for part in (*model[1:], model):
    fully_shard(part, mesh=dist.device_mesh.init_device_mesh("cpu", (1,)))
"""
TRAINED = 2 * 4 * (129 * 512 + 513 * 128)


def on_device(device="cpu", inner="self.inner(x)", wrap="", probe=""):
    return DEVICE.format(device=device, inner=inner, wrap=wrap, probe=probe)


def by_name(shares):
    return {share["name"]: share["bytes"] for share in shares}


def test_device_is_explained_by_kind_module_and_holder(tmp_path):
    result = harness.watched(tmp_path, on_device(), "--memory")
    (device,) = result.report["memory"]["devices"]
    assert (device["step"], device["moment"]) == (2, "before-backward")
    assert device["allocated_bytes"] is None and "no allocator's figure" in result.stderr
    a_row = 2 * 4 * (128 + 512 + 512)
    assert device["bytes"] == pytest.approx(
        {
            "weights": TRAINED + 4 * (4000 * 128 + 100_000),
            "gradients": TRAINED,
            "optimizer": 2 * TRAINED,
            "activations": 1024 * (a_row + 4 * 128),
            "kept": 2 * 256 * a_row,
            "other": 8 * 200 * 1024,
        },
        rel=0.001,
    )
    assert sum(device["bytes"].values()) == pytest.approx(allocated(tmp_path), rel=0.01)
    modules = by_name(device["modules"])
    assert modules["model.0"] == {"weights": 4 * 4000 * 128}
    assert modules["model.1"]["activations"] == 4 * 1024 * 512  # The sine's input.
    assert modules["model.1.down"]["activations"] == 4 * 1024 * 512
    assert list(by_name(device["holders"]))[:2] == ["kept", "data"]
    assert "{1-2}" in result.stderr


@pytest.mark.parametrize(
    "setting",
    [{"inner": "checkpoint(self.inner, x, use_reentrant=False)"}, {"wrap": FSDP2}],
    ids=["checkpoint", "fsdp2"],
)
def test_device_total_is_within_a_tenth_of_the_profilers(tmp_path, setting):
    if setting.get("wrap") == FSDP2 and torch.__version__ < "2.8":
        pytest.skip("this FSDP2 needs a GPU")
    result = harness.watched(tmp_path, on_device(**setting), "--memory")
    (device,) = result.report["memory"]["devices"]
    assert device["bytes"]["optimizer"] == pytest.approx(2 * TRAINED, rel=0.001)
    assert sum(device["bytes"].values()) == pytest.approx(allocated(tmp_path), rel=0.1)


def test_device_is_explained_when_memory_runs_out_during_sleep(tmp_path):
    source = on_device(inner="self.inner(x) + torch.empty(size).sum() * 0", wrap="size = 0")
    source = source.replace("range(2)", "range(41)").replace("1024", "16")
    source = source.replace("kept.append(model(data[0, :256]).sum())", "size = step // 40 * 2**50")
    result = harness.watched(tmp_path, source, env={"GRADSAN_WARM_UP": "0"})
    (device,) = result.report["memory"]["devices"]
    assert result.report["recorded_steps"] < 20
    assert "when memory ran out, after step 40" in result.stderr
    assert (device["bytes"]["gradients"], result.alarms) == (TRAINED, [])
    assert by_name(device["modules"])["model.1.up"]["optimizer"] == 2 * 4 * 129 * 512 + 8


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_device_total_is_the_cuda_allocators(tmp_path):
    probe = "print(torch.cuda.memory_allocated(), torch.cuda.max_memory_allocated())"
    (tmp_path / "train.py").write_text(on_device("cuda", probe=probe).replace("1024", "65536"))
    command = "-m", "gradsan", "run", "--memory", "--report", "found.json", "train.py"
    now, peak = map(int, harness.python(*command, cwd=tmp_path).stdout.split()[-2:])
    devices = json.loads((tmp_path / "found.json").read_bytes())["memory"]["devices"]
    (device,) = (each for each in devices if each["device"] == "cuda:0")
    assert sum(device["bytes"].values()) == device["allocated_bytes"]
    assert device["allocated_bytes"] == pytest.approx(now, rel=0.01)
    assert device["bytes"]["rest"] < 0.1 * now and device["peak_allocated_bytes"] >= peak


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
