"""The boxes of a finding's graph, from real runs."""

import harness
import pytest

pytestmark = pytest.mark.slow

PROGRAM = """
import torch
class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.ones(2))
    def forward(self, x):
        x = x * self.scale
        return x.exp()
block, x = Block(), torch.ones(2)
{}
x.add_(1)
x.sum().backward()
"""


@pytest.mark.parametrize(
    ("calls", "labels"),
    [
        ("x = block(x)", [""]),
        ("x = block(x)\nx = block(x)", ["called from train.py:11", "called from train.py:12"]),
        ("x = block(block(x))", ["called from train.py:11"] * 2),
        ("for _ in range(2): x = block(x)", ["", ""]),
        ("for _ in range(9): x = block(x)", [""]),
    ],
    ids=["once", "two lines", "one line", "short loop", "long loop"],
)
def test_each_call_of_a_module_has_its_own_boxes(tmp_path, calls, labels):
    (finding,) = harness.watched(tmp_path, PROGRAM.format(calls)).findings
    places = (group["location"] for group in finding["graph"]["groups"] if not group["leaf"])
    assert sorted(place["label"] for place in places if "exp" in place["source"]) == labels
