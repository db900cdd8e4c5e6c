"""On CUDA, where backward runs on a thread of its own. These skip without a GPU."""

import json

import harness
import pytest
import torch
from judging import cases

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
ON_CUDA = 'import torch; torch.set_default_device("cuda"); '
CHOSEN = ("founding-", "late-", "drift-", "dark-halo")


def run(folder, source):
    """In a new interpreter: CUDA does not survive a fork."""
    (folder / "train.py").write_text(source)
    result = harness.python(
        "-m", "gradsan", "run", "--report", "found.json", "train.py", cwd=folder
    )
    result.report = json.loads((folder / "found.json").read_bytes())
    return result


@pytest.mark.parametrize(
    "case", [c for c in (*cases("crash"), *cases("silent")) if str(c).startswith(CHOSEN)], ids=str
)
def test_case_is_traced_on_the_device(case, tmp_path):
    result = run(tmp_path, ON_CUDA + case.source("bug.py"))
    assert case.is_explained_by(result), result.stderr


def test_no_synchronisation_while_asleep(tmp_path):
    source = """
w = torch.ones(3, requires_grad=True)
for step in range(1000):
    asleep = torch._C._len_torch_function_stack() == 1
    torch.cuda.set_sync_debug_mode(2 * (asleep and step > 400))
    w.square().sum().backward()
    w.grad = None
print(asleep)
"""
    result = run(tmp_path, ON_CUDA + source)
    assert (result.returncode, result.stdout, result.findings) == (0, "True\n", []), result.stderr


MODEL = """
from torch import nn
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(16, 32), nn.Tanh(), nn.Linear(32, 1))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2, capturable=True, fused=True)
x = torch.randn(64, 16)
def forward():
    return (model(x) - 1).square().mean()
"""
STRICT = """
scaler = torch.amp.GradScaler(init_scale=2.0**26)
torch.cuda.set_sync_debug_mode("error")
for _ in range(60):
    {}
torch.cuda.set_sync_debug_mode("default")
"""
STEPS = {
    "plain": "optimizer.zero_grad(); forward().backward(); optimizer.step()",
    "zeroed unseen": """forward().backward(); optimizer.step()
    with torch._C.DisableTorchFunction(): optimizer.zero_grad(set_to_none=False)""",
    "through data": """loss = forward(); model[2].weight.data.clamp_(-99, 99)
    optimizer.zero_grad(); loss.backward(); optimizer.step(); model.state_dict()""",
    "scaled": """with torch.autocast("cuda", torch.float16): loss = forward()
    optimizer.zero_grad(set_to_none=False); scaler.scale(loss).backward()
    scaler.step(optimizer); scaler.update()""",
}
CAPTURED = """
def step():
    optimizer.zero_grad(); forward().backward(); optimizer.step()
side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side):
    for _ in range(3):
        step()
torch.cuda.current_stream().wait_stream(side)
with torch.cuda.graph(graph):
    step()
for _ in range(50):
    graph.replay()
print(forward().item())
"""


@pytest.mark.parametrize("name", STEPS)
def test_a_program_may_forbid_waiting(name, tmp_path):
    result = run(tmp_path, ON_CUDA + MODEL + STRICT.format(STEPS[name]))
    assert (result.returncode, result.alarms) == (0, []), result.stderr
    assert result.report["unobserved"] == []


@pytest.mark.parametrize(
    ("rule", "step"),
    [
        ("uncleared-grad", "forward().backward(); optimizer.step()"),
        ("overwritten-value", STEPS["through data"].replace("clamp_(-99, 99)", "neg_()")),
    ],
)
def test_an_answer_that_comes_late_still_makes_a_finding(rule, step, tmp_path):
    result = run(tmp_path, ON_CUDA + MODEL + STRICT.format(step))
    assert [finding["rule"] for finding in result.alarms] == [rule], result.stderr


def test_a_wiped_gradient_is_known_to_have_come(tmp_path):
    step = "forward().backward(); optimizer.zero_grad(); optimizer.step()"
    parameters = run(tmp_path, ON_CUDA + MODEL + STRICT.format(step)).report["parameters"]
    assert {parameter["state"] for parameter in parameters} == {"not-updated"}


def test_a_step_can_be_captured_in_a_graph(tmp_path):
    result = run(tmp_path, ON_CUDA + MODEL + CAPTURED)
    assert (result.returncode, result.alarms) == (0, []), result.stderr
    assert result.stdout == harness.python("train.py", cwd=tmp_path).stdout


def test_table_is_printed_when_the_device_is_full(tmp_path):
    source = "\nw = torch.ones(1000, 1000, requires_grad=True)\ny = w.tanh()\ntorch.empty(2**45)"
    assert "4.0 MB  train.py:3" in run(tmp_path, ON_CUDA + source).stderr


def test_a_cut_in_a_replica_has_its_line(tmp_path):
    source = """
class Two(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Linear(4, 4), torch.nn.Linear(4, 1)
    def forward(self, x):
        return self.second(self.first(x).data)
net = torch.nn.DataParallel(Two(), [0, 0])
optimizer = torch.optim.SGD(net.parameters(), lr=0.01)
for _ in range(40):
    optimizer.zero_grad()
    net(torch.randn(8, 4)).square().mean().backward()
    optimizer.step()
"""
    result = run(tmp_path, ON_CUDA + source)
    assert [(f["rule"], f["cause"]["line"]) for f in result.alarms] == [("cut-gradient", 7)]
