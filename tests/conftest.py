import gc
import textwrap

import harness
import pytest
import torch

PREAMBLE = """\
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
net = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
opt = torch.optim.SGD(net.parameters(), lr=0.1)
def batch():
    return torch.randn(6, 4)
"""


def pytest_collection_finish():
    torch.set_num_threads(1)  # It was imported before the harness could say so.
    gc.freeze()  # Or each full collection walks through all of torch.


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.script = folder / "train.py"

    def program(self, body):
        return PREAMBLE + textwrap.dedent(body).lstrip("\n")

    def write(self, body):
        self.script.write_bytes(self.program(body).encode())
        return self.script.read_bytes()

    def fix(self, *options, arguments=()):
        result = harness.gradsan("fix", *options, "train.py", *arguments, cwd=self.folder)
        assert "Traceback" not in result.stderr, result.stderr
        return result

    def files(self):
        paths = sorted(self.folder.rglob("*"))
        return {
            p.relative_to(self.folder).as_posix(): p.is_file() and p.read_bytes() for p in paths
        }


@pytest.fixture
def frameworks(monkeypatch):
    """The test's forks find the frameworks imported, which would take each of them seconds."""
    monkeypatch.setattr(harness, "also_preloaded", "preloaded_frameworks")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
