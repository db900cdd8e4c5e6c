"""A notebook with a cell that cannot be parsed."""

import ast
import json

import pytest

from gradsan.drivers.checking.analysis import check_source
from gradsan.errors import GradsanError
from gradsan.findings.model import Edit
from gradsan.findings.settings import Settings
from gradsan.source.files import Source
from gradsan.source.patches import patch

BROKEN = "\nprint 'done'\n"
SETUP = """import torch
from torch import nn
net = nn.Linear(3, 1)
opt = torch.optim.SGD(net.parameters(), lr=0.1)
x = torch.ones(2, 3)
"""
LOOP = "for _ in range(9):\n    net(x).sum().backward()\n    opt.step()\n"


def notebook(*sources):
    cells = [{"cell_type": "code", "source": source} for source in sources]
    return Source("a.ipynb", json.dumps({"cells": cells}).encode())


def accusations(*sources):
    findings = check_source(notebook(*sources), Settings()).findings
    return [(f.rule, f.cause.cell) for f in findings if f.severity != "note"]


def test_each_skipped_cell_has_a_message():
    first, second = notebook("x = 1", "x = 1\nx = = 2", "y = 2", "z = '\0'").skipped
    assert first == "cannot parse a.ipynb:cell 2:2: invalid syntax; the cell was skipped"
    assert "cell 4" in second and "null bytes" in second
    assert notebook("x = 1").skipped == Source("a.py", b"x = 1").skipped == ()


@pytest.mark.parametrize(
    "cells",
    [
        ["Now we train it.", SETUP, LOOP],
        ["import torch\nfrom torch import nn" + BROKEN, SETUP.split("\n", 2)[2], LOOP],
        [SETUP, "plt.plot(torch.ones(3),", LOOP],
    ],
)
def test_the_other_cells_are_checked(cells):
    assert accusations(*cells) == [("uncleared-grad", 3)]


NEEDED = {  # The cells before, the cell without which there is a bug, and the cells after.
    "rebinds": (SETUP + "y = net(x)", "y = y.detach()", "y.numpy()"),
    "freezes": (SETUP, "for p in net.parameters():\n    p.requires_grad = False", "net(x).numpy()"),
    "thaws": (
        SETUP + "net.requires_grad_(False)",
        "net.requires_grad_()",
        "net(x).sum().backward()",
    ),
    "switches off": (SETUP, "torch.set_grad_enabled(False)", "net(x).numpy()"),
    "switches on": (
        SETUP + "torch.set_grad_enabled(False)",
        "torch.set_grad_enabled(True)",
        "net(x).sum().backward()",
    ),
    "clears": (
        "def clear(): pass",
        "def clear():\n    opt.zero_grad()",
        SETUP + LOOP + "    clear()",
    ),
    "freezes what comes later": (
        "def freeze(): pass",
        "def freeze():\n    net.requires_grad_(False)",
        SETUP + "freeze()\nnet(x).numpy()",
    ),
    "redefines a class": (
        SETUP + "class Net(nn.Module):\n    def forward(self, x): return net(x)",
        "class Net(nn.Module):\n    def forward(self, x): return x",
        "Net()(x).numpy()",
    ),
    "calls": (SETUP + "def freeze():\n    net.requires_grad_(False)", "freeze()", "net(x).numpy()"),
}


@pytest.mark.parametrize("name", NEEDED)
def test_what_a_skipped_cell_does_is_not_missed_in_the_others(name):
    before, cell, after = NEEDED[name]
    assert accusations(before, after)
    assert not accusations(before, cell, after)
    assert not accusations(before, cell + BROKEN, after)


@pytest.mark.parametrize(
    "text",
    ["(", "é ² ﬁ = 1x __debug__ None\r\n\x0c", "\ud800 def class", "from . import\nimport a; )"],
)
def test_every_node_of_a_skipped_cell_has_a_place_in_it(text):
    source = notebook("x = 1", text)
    nodes = [n for s in source.tree.body[1:] for n in ast.walk(s) if isinstance(n, ast.expr)]
    assert {source.locate(node).cell for node in nodes} == {2}


def test_an_edit_may_not_break_another_cell():
    source = notebook("x = = 1", "y = 2")
    change = patch(source, [Edit("a.ipynb", 1, 5, 1, 6, "3", 2)])
    assert change.after.data == notebook("x = = 1", "y = 3").data
    with pytest.raises(GradsanError, match=r"cannot edit a\.ipynb: cannot parse a\.ipynb:cell 2:1"):
        patch(source, [Edit("a.ipynb", 1, 5, 1, 6, "(", 2)])


def test_an_indented_cell_is_read_as_ipython_reads_it():
    loop = "\n  for _ in range(9):\n      loss = net(x).sum()\n      kept.append(loss)\nprint(kept)"
    source = notebook(" !pip install torch", SETUP + "kept = []", loop)
    assert source.skipped == ()
    (fix,) = (f.fix for f in check_source(source, Settings()).findings if f.rule == "graph-leak")
    assert patch(source, fix.edits).after.cells[3][3] == "      kept.append(loss.detach())\n"
    assert source.segment(source.tree.body[-1]) == "print(kept)"
