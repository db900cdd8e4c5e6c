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


def work_on(program, tmp_path):
    (tmp_path / "count.py").write_text(COUNTING)
    (tmp_path / "train.py").write_text(TRAINING + program)
    result = harness.plain("count.py", cwd=tmp_path)
    assert "gradsan: " in result.stderr
    return int(result.stdout)


@pytest.mark.parametrize("name", GROWING)
def test_work_grows_no_faster_than_the_program(name, tmp_path):
    small, large = (work_on(GROWING[name](size), tmp_path) for size in (40, 120))
    assert small < large < 5 * small  # 3 if it is linear, 9 if it is quadratic.


ITEMS = 6000
DATASET = f"data = [torch.ones(2) for _ in range({ITEMS})]\n"


def test_dataset_of_many_tensors_is_not_counted_again_as_the_steps_go_on(tmp_path):
    loop = "for _ in range({}):\n    step(model(data[0]).sum())"
    short, long = (work_on(DATASET + loop.format(steps), tmp_path) for steps in (15, 17))
    assert long - short < 10 * ITEMS  # Their sizes are summed once, at step 16.


def test_few_large_tensors_that_pile_up_beside_such_a_dataset_are_counted(tmp_path):
    loop = "kept = []\nfor _ in range(16):\n    kept.append(torch.ones(1000))\n    step(model(data[0]).sum())"
    result = harness.watched(tmp_path, TRAINING + DATASET + loop, "--memory")
    (device,) = result.report["memory"]["devices"]
    assert device["step"] == 16
    assert device["bytes"]["other"] == pytest.approx(8 * ITEMS + 16 * 4000, abs=100)
