"""What a program can find out about itself, or do with torch, is the same when it is watched."""

import harness
import pytest
from judging import both_ways

pytestmark = pytest.mark.slow

TRAINING = """
import torch
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Linear(4, 4))
optimizer = torch.optim.SGD(model.parameters(), 1e-3)
def step():
    optimizer.zero_grad()
    model(torch.ones(4)).square().sum().backward()
    optimizer.step()
"""
PROGRAMS = {
    "locals": """
def train(rate=0.1):
    settings = locals()
    settings["rate"] = "edited"
    hidden = torch.ones(4)
    for _ in range(30):  # So many forwards have gradsan search the variables.
        hidden = model(hidden)
    hidden.sum().backward()
    print(settings, rate)
train()
""",
    "tracer": """
import sys, threading
print(sys.gettrace(), threading.gettrace())
thread = threading.Thread(target=lambda: print(sys.gettrace()))
thread.start()
thread.join()
found, mine = sys.gettrace(), lambda *event: None
sys.settrace(mine)
print(sys.gettrace() is mine)
sys.settrace(found)
for _ in range(100):
    step()
""",
    "step takes a tensor": """
class Damped(torch.optim.SGD):
    def step(self, closure=None, residual=None):
        return super().step(closure)
Damped(model.parameters(), 0.1).step(residual=torch.ones(3))
optimizer.step(closure=None)
""",
    "float8 activations": """
model.register_forward_hook(lambda module, inputs, out: out.to(torch.float8_e4m3fn).float())
for _ in range(5):
    step()
""",
    "float8 leaves": """
weight = torch.ones(4).to(torch.float8_e5m2).requires_grad_()
for _ in range(5):
    (weight.float() * torch.rand(4)).sum().backward()
    with torch.no_grad():
        weight.copy_(weight.float() - weight.grad.float())
    weight.grad = None
print(weight.tolist())
""",
    "compiled autograd": """
autograd = torch._dynamo.compiled_autograd
for _ in range(4):
    optimizer.zero_grad()
    loss = model(torch.ones(4)).square().mean().sqrt()
    with autograd._enable(torch.compile(backend="eager", fullgraph=True)):
        loss.backward()
    optimizer.step()
print(torch._dynamo.utils.counters["stats"]["unique_graphs"])
""",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_runs_as_it_does_unwatched(name, tmp_path):
    plain, watched = both_ways(tmp_path, TRAINING + PROGRAMS[name])
    assert (plain.returncode, watched.returncode) == (0, 0), plain.stderr + watched.stderr
    assert (watched.stdout, watched.alarms) == (plain.stdout, [])
    assert set(watched.report["unobserved"]) <= {"the inside of compiled code"}


def test_nan_is_traced_through_float8(tmp_path):
    source = """
model.register_forward_hook(lambda module, inputs, out: (out * 0).to(torch.float8_e5m2).float().sqrt())
for _ in range(3):
    step()
"""
    (finding,) = harness.watched(tmp_path, TRAINING + source).alarms
    assert "`sqrt` makes the gradient" in finding["message"]
