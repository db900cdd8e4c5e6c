"""Programs around torchvision's classifiers. They are checked, and never run."""

import pytest

from gradsan.drivers.checking.analysis import check_source
from gradsan.findings.settings import Settings
from gradsan.source.files import Source

START = """
import torch
from torch import nn
from torchvision import models
x = torch.randn(2, 3, 64, 64)
net = models.resnet18(weights=None)
"""
FREEZE = "for p in net.parameters():\n    p.requires_grad = False\n"
HEAD = "net.fc = nn.Linear(net.fc.in_features, 2)\n"
STEP = "opt.zero_grad(); net(x).sum().backward(); opt.step()"
OPTIMIZER = "opt = torch.optim.Adam(net.parameters())\n"
TRAIN = f"{OPTIMIZER}for _ in range(9):\n    {STEP}\n"
EPOCHS = f"""{OPTIMIZER}
for epoch in range(9):
    MODE
    for _ in range(9):
        {STEP}
    net.eval()
    with torch.no_grad():
        net(x)
"""
CASES = {
    "an output goes to NumPy": ("net(x).numpy()", ["attached-tensor"]),
    "a frozen output goes to NumPy": (FREEZE + "net(x).numpy()", []),
    "the new head is frozen too": (HEAD + FREEZE + TRAIN, ["cut-gradient"]),
    "only the new head learns": (FREEZE + HEAD + TRAIN, []),
    "only a new first layer learns": (FREEZE + "net.conv1 = nn.Conv2d(3, 64, 7)\n" + TRAIN, []),
    "a part is thawed": (FREEZE + "net.layer4.requires_grad_(True)\n" + TRAIN, []),
    "the head is taken off": ("net.fc = nn.Identity()\n" + TRAIN, []),
    "eval mode stays on": (EPOCHS.replace("MODE", "pass"), ["wrong-mode"]),
    "train mode comes back": (EPOCHS.replace("MODE", "net.train()"), []),
}


@pytest.mark.parametrize(("code", "rules"), CASES.values(), ids=CASES)
def test_a_classifier_is_followed(code, rules):
    findings = check_source(Source("train.py", (START + code).encode()), Settings()).findings
    assert [f.rule for f in findings if f.severity != "note"] == rules
