"""The primitives give `gradsan run` nothing to report, and it doesn't change what they compute."""

import pytest
from harness import plain, watched

pytestmark = pytest.mark.slow

TRAINING = """
import torch
from torch import nn

from gradsan.ops import Scratch, leave_one_out_max, orthogonality_penalty


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(600, 4)
        self.scratch = Scratch()

    def forward(self, x):
        y = self.layer(x)
        both = self.scratch.zeros((len(x), 2, 4), like=y)
        both[:, 0] = y
        both[:, 1] = leave_one_out_max(y, 1)
        return both.square().mean()


torch.manual_seed(0)
model = Model()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
addresses = set()
for size in [9, 4, 7] * 8:
    x = torch.randn(size, 600)
    with torch.inference_mode():
        model(x)
    optimizer.zero_grad()
    for _ in range(2):
        with torch.autocast("cpu", enabled={autocast}):
            loss = model(x) + model(2 * x) + orthogonality_penalty(model, "{norm}")
        loss.backward()
    optimizer.step()
    addresses.add(model.scratch.empty(1, like=x).data_ptr())
print(loss.item(), len(addresses))
"""


@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize("norm", ["frobenius", "max", "spectral"])
def test_quiet_and_unchanged(tmp_path, norm, autocast):
    result = watched(tmp_path, TRAINING.format(norm=norm, autocast=autocast))
    assert result.returncode == 0, result.stderr
    assert result.findings == []
    assert result.stdout == plain("train.py", cwd=tmp_path).stdout
