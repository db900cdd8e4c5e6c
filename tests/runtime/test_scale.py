"""Long graphs are checked and freed, and our work grows no faster than the program's."""

import harness
import pytest

pytestmark = pytest.mark.slow

LEAF = "import torch\nw = torch.ones(2, requires_grad=True)\n"
CHAINS = {
    "one": "h = w * 1\nfor _ in range(6000):\n    h = h * w\nh.sum().backward()",
    "interleaved": "h, g = w * 1, w * 1\nfor _ in range(3000):\n    h, g = h * g, g * w\n(h + g).sum().backward()",
    "kept halfway": "h = w * 1\nfor i in range(6000):\n    h = h * w\n    g = h if i == 5000 else locals().get('g')\nh.sum().backward()\ndel h",
    "grown by short walks": "h = w * 1\nfor _ in range(100):\n    g = h\n    for _ in range(60):\n        h = h + 1\n    torch.autograd.grad(h.sum(), g)",
}


@pytest.mark.parametrize("shape", CHAINS)
def test_walked_graph_is_freed_on_a_small_stack(shape, tmp_path):
    source = f"""{LEAF}
import threading, weakref
w = w.detach().requires_grad_()
first = weakref.ref(w.untyped_storage())
{CHAINS[shape]}
threading.stack_size(256 * 1024)
thread = threading.Thread(target=lambda: globals().update(h=None, g=None, w=None))
thread.start()
thread.join()
print(first() is None)
"""
    result = harness.watched(tmp_path, source, "--record", "all")
    assert (result.returncode, result.stdout) == (0, "True\n"), result.stderr
    assert result.report["unobserved"] == []


def test_gradient_of_a_long_graph_is_checked(tmp_path):
    source = f"""{LEAF}h = (w * 0).sqrt()
for _ in range(35_000):
    h = h + 1
h.sum().backward()
"""
    (finding,) = harness.watched(tmp_path, source).findings
    assert (finding["rule"], finding["cause"]["line"]) == ("nan-grad", 3)


TRAINING = """
import torch
model = torch.nn.Linear(2, 2)
optimizer = torch.optim.SGD(model.parameters(), 1e-3)
def step(loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
GROWING = {
    "long file": lambda n: (
        "".join(f"def f{i}(x):\n    y = torch.ones(x)\n    return y.detach()\n" for i in range(n))
        + "for _ in range(4):\n    step(model(torch.ones(2)).sum())\n    model(torch.ones(2)).sum().item()"
    ),
    "long script": lambda n: (
        "loss = model(torch.ones(2)).sum() * 0.5\nstep(loss)\nshown = loss.item()\n" * n
    ),
    "recursion": lambda n: (
        f"def f(n):\n    return model(f(n - 1)) if n else torch.ones(2)\nstep(f({4 * n}).sum())"
    ),
    "live tensors": lambda n: (
        f"kept = [model.bias * 2 for _ in range({20 * n})]\nfor _ in range({n}):\n    step(model(torch.ones(2)).sum())"
    ),
}
# Lines run in gradsan are a measure of its work that does not depend on the machine.
COUNTING = """
import sys, torch, gradsan.repair.candidates, gradsan.runtime.monitor
from gradsan.cli import main
lines = 0
def count(frame, event, argument):
    global lines
    lines += 1
    return count
sys.settrace(lambda frame, *_: count if frame.f_globals.get("__name__", "").startswith("gradsan") else None)
main(["run", "--memory", "train.py"])
sys.settrace(None)
print(lines)
"""


@pytest.mark.parametrize("name", GROWING)
def test_work_grows_no_faster_than_the_program(name, tmp_path):
    (tmp_path / "count.py").write_text(COUNTING)
    work = []
    for size in (40, 120):
        (tmp_path / "train.py").write_text(TRAINING + GROWING[name](size))
        result = harness.plain("count.py", cwd=tmp_path)
        assert "gradsan: " in result.stderr
        work.append(int(result.stdout))
    assert work[0] < work[1] < 5 * work[0]  # 3 if it is linear, 9 if it is quadratic.
