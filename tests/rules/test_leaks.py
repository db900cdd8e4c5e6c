"""Leaks are named beside much else that the program holds, and when they end it."""

import sys
import textwrap

import harness
import pytest

pytestmark = pytest.mark.slow


def causes(result):
    return [(found["rule"], found["cause"]["line"]) for found in result.alarms]


def marked(source):
    return next(i for i, line in enumerate(source.splitlines(), 1) if line.endswith("#!"))


def test_leak_is_found_beside_datasets_of_every_shape(tmp_path):
    source = textwrap.dedent("""
        import torch
        from types import SimpleNamespace as Record
        def tree(depth):
            return Record(left=tree(depth - 1), right=tree(depth - 1)) if depth else None
        one = torch.ones(1)
        pairs = [("text", [one])] * 2_000_000
        rows = [[one] * 600 for _ in range(1000)]
        ratings = {user: dict.fromkeys(range(600), one) for user in range(1000)}
        sentences = [Record(words=[one] * 600) for _ in range(1000)]
        index = tree(12)
        trainer = Record(callbacks=[Record(meter=Record(stats={"history": []}))])
        model = torch.nn.Linear(3, 1)
        optimizer = torch.optim.SGD(model.parameters(), 0.01)
        for step in range(60):
            loss = model(torch.ones(3)).sum()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            entry = {**dict.fromkeys("abcdefgh"), "loss": loss, **dict.fromkeys("stuvwxyz")}
            trainer.callbacks[0].meter.stats["history"].append(entry)  #!
    """)
    result = harness.watched(tmp_path, source)
    assert causes(result) == [("graph-leak", marked(source))]
    assert result.alarms[0]["names"] == ["trainer.callbacks[0].meter.stats['history']"]


def test_graphs_too_long_to_walk_are_found_and_get_a_lower_bound(tmp_path):
    source = """
        import torch
        weight, history = torch.ones(2, requires_grad=True), []
        optimizer = torch.optim.SGD([weight], 0.01)
        for _ in range(10):
            loss = sum(weight.repeat(2100))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            history.append(loss)
    """
    (finding,) = harness.watched(tmp_path, source).alarms
    assert "at least 2.4 MB more each step" in finding["message"]


def test_layers_of_one_forward_are_no_chain_of_forwards(tmp_path):
    source = """
        import torch
        model = torch.nn.Sequential(*(torch.nn.Linear(4, 4) for _ in range(12))).eval()
        def residual(x):
            for layer in model:
                x = x + layer(x)
            return x
        for _ in range(30):
            outputs = model(torch.ones(4)), residual(torch.ones(4))
    """
    assert causes(harness.watched(tmp_path, source)) == []


# Address space is limited once training has settled, to room for about four graphs of 40 MB.
SHORT_OF_MEMORY = """
import resource, torch
from pathlib import Path
from torch import nn
model = nn.Sequential(nn.Linear(2, 1024), nn.ReLU(), nn.Linear(1024, 1))
criterion, optimizer = nn.MSELoss(), torch.optim.SGD(model.parameters(), 0.001)
x, y = torch.randn(10_000, 2), torch.randn(10_000, 1)
def update(loss, **options):
    optimizer.zero_grad()
    loss.backward(**options)
    optimizer.step()
for _ in range({steps}):
    update(criterion(model(x[:4]), y[:4]))
used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 220_000_000, resource.RLIM_INFINITY))
kept, total = [], 0
"""
LEAKING = {
    "validation in a list": """
        model.eval()
        for _ in range(50):
            kept.append(model(x))  #!
    """,
    "validation in a total": """
        model.eval()
        for _ in range(50):
            total += criterion(model(x), y)  #!
    """,
    "retained steps": """
        for _ in range(50):
            loss = criterion(model(x), y)
            update(loss, retain_graph=True)
            kept.append(loss)  #!
    """,
}
TOO_LARGE = {
    "several views for one loss": """
        for _ in range(50):
            kept.append(model(x))
        update(torch.stack(kept).sum())
    """,
    "an attack on a model in evaluation mode": """
        model.eval()
        for _ in range(50):
            kept.append(model(x))
        torch.autograd.grad(torch.stack(kept).sum(), model[0].bias)
    """,
}


def short_of_memory(folder, ending):
    steps = 0 if "retain_graph" in ending else 40
    source = SHORT_OF_MEMORY.format(steps=steps) + textwrap.dedent(ending)
    result = harness.watched(folder, source, env={"GRADSAN_WARM_UP": "0"})
    assert result.returncode == 1 and "can't allocate memory" in result.stderr
    return source, result


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
@pytest.mark.parametrize("name", LEAKING)
def test_a_few_large_graphs_are_blamed_when_memory_runs_out(name, tmp_path):
    source, result = short_of_memory(tmp_path, LEAKING[name])
    assert causes(result) == [("graph-leak", marked(source))]
    assert result.alarms[0]["crash"] and result.alarms[0]["names"] in (["kept"], ["total"])
    assert result.alarms[0]["figures"]["bytes_per_step"] == pytest.approx(41e6, rel=0.01)
    (device,) = result.report["memory"]["devices"]
    assert device["holders"][0]["name"] in ("kept", "total")
    assert device["bytes"]["kept"] > 80_000_000


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
@pytest.mark.parametrize("name", TOO_LARGE)
def test_graphs_that_wait_for_their_backward_are_no_leak(name, tmp_path):
    assert causes(short_of_memory(tmp_path, TOO_LARGE[name])[1]) == []
