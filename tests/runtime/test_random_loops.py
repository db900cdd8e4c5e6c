"""Random training loops with one planted bug or none: the verdict is right, and so are the bits."""

import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from judging import both_ways

pytestmark = pytest.mark.slow

# Each bug replaces a slot of the loop with a line; "#!" marks the cause.
BUGS = {
    None: {},
    "overwritten-value": {"middle": "h = h.tanh(); h *= 2  #!"},
    "stale-graph": {"middle": "h = carried = h + carried.exp()  #!"},
    "non-scalar-loss": {"term": "loss = loss * torch.ones(2)  #!"},
    "cut-gradient": {"term": "loss = loss + torch.tensor([h.square().mean()]).sum()  #!"},
    "graph-leak": {"log": "log.append(loss)  #!"},
    "uncleared-grad": {"clear": "pass", "backward": "loss.backward()  #!"},
    "nan-grad": {"term": "loss = loss + (h * 0).sum().sqrt()  #!"},
}
UPDATES = [
    "optimizer.step()",
    "with torch.no_grad(): [p.sub_(p.grad, alpha=0.01) for p in parameters]",
    "for p in parameters: p.data -= 0.01 * p.grad.data",
]
CLEARS = [
    "optimizer.zero_grad()",
    "optimizer.zero_grad(False)",
    "for p in parameters: p.grad = None",
]
LAYERS = [
    "nn.Tanh()",
    "nn.GELU()",
    "nn.Dropout(0.1)",
    "nn.LayerNorm(6)",
    "nn.BatchNorm1d(6)",
    "nn.Linear(6, 6)",
]
MIDDLES = [
    "pass",
    "h = h + (h.round() - h).detach()",
    "h = h - h.max().detach()",
    "h = h.clone(); h[:, 0] = 0",
]
TERMS = [
    "pass",
    "loss = loss + 0.1 * h.abs().mean()",
    "loss = loss / (1 + loss.item())",
    "loss = loss + 0.5",
]
LOGS = ["pass", "log.append(loss.item())", "log.append(h.detach())", "log[:] = [loss]"]
PROGRAM = """
import torch
from torch import nn
torch.manual_seed({seed})
body, head = nn.Sequential(nn.Linear(3, 6), {layers}), nn.Linear(6, 1)
parameters = [*body.parameters(), *head.parameters()]
{optimizer}
log, carried = [], torch.zeros(5, 6)
def train():
    global carried
    for step in range({steps}):
        {clear}
        for _ in range({accumulation}):
            x = torch.randn(5, 3)
            h = body(x)
            {middle}
            loss = (head(h) - x[:, :1]).square().mean()
            {term}
            {backward}
            {log}
        {update}
train()
"""


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    bug=st.sampled_from([None, None, *BUGS]),
    layers=st.lists(st.sampled_from(LAYERS), min_size=1, max_size=3).map(", ".join),
    slots=st.fixed_dictionaries(
        {
            "seed": st.integers(0, 99),
            "steps": st.integers(20, 90),
            "accumulation": st.integers(1, 3),
            "kind": st.sampled_from(["SGD", "Adam", "RMSprop"]),
            "update": st.sampled_from(UPDATES),
            "clear": st.sampled_from(CLEARS),
            "middle": st.sampled_from(MIDDLES),
            "term": st.sampled_from(TERMS),
            "log": st.sampled_from(LOGS),
        }
    ),
)
def test_verdict_and_bits(bug, layers, slots):
    optimizer = f"optimizer = torch.optim.{slots['kind']}(parameters, lr=0.003)"
    filled = {"backward": "loss.backward()", **slots, **BUGS[bug]}
    source = PROGRAM.format(layers=layers, optimizer=optimizer, **filled)
    with tempfile.TemporaryDirectory() as folder:
        plain, watched = both_ways(folder, source)
    assert (watched.returncode, watched.stdout) == (plain.returncode, plain.stdout)
    verdicts = [(f["rule"], f["cause"]["source"].endswith("#!")) for f in watched.alarms]
    assert verdicts == ([(bug, True)] if bug else []), source + watched.stderr
