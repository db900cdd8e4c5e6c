"""Help can be pasted at its line, and serves each thing that the author may have meant."""

import ast
from dataclasses import asdict

import harness
import proofreading
import pytest

from gradsan.findings.model import Finding, Location
from gradsan.source.quoting import for_its_line


def test_layer_in_no_optimizer_may_be_meant_to_be_frozen_or_to_learn(tmp_path):
    source = """
        import torch
        from torch import nn
        net = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 32))
        optimizer = torch.optim.SGD(net[0].parameters(), lr=0.1)
        for _ in range(20):
            optimizer.zero_grad()
            net(torch.rand(8, 4)).square().mean().backward()
            optimizer.step()
    """
    (finding,) = harness.watched(tmp_path, source).findings
    (advice,) = finding["help"]
    assert finding["rule"] == "needless-grad"
    assert "`.requires_grad_(False)`" in advice
    assert "give them to the optimizer" in advice


DUEL = """
    import torch
    from torch import nn
    maker, judge = nn.Linear(2, 2), nn.Linear(2, 1)
    making, judging = (torch.optim.SGD(net.parameters(), lr=0.1) for net in (maker, judge))
    for step in range(1, 25):
        judge(maker(torch.rand(8, 2))).mean().backward()
        if step % {0} == 0:
            making.step(), making.zero_grad()
        judge(torch.rand(8, 2)).square().mean().backward()
        if step % {0} == 0:
            judging.step(), judging.zero_grad()
"""


@pytest.mark.parametrize("batches", [1, 2])
def test_clearing_a_leftover_is_not_advised_where_it_would_drop_a_batch(batches, tmp_path):
    (finding,) = harness.watched(tmp_path, DUEL.format(batches)).alarms
    (advice,) = finding["help"]
    assert "the backward at train.py:7" in advice and "`inputs=`" in advice
    assert ("zero_grad" in advice) == (batches == 1)


def test_loading_with_assign_is_mended_at_the_call(tmp_path):
    source = """
        import torch
        net = torch.nn.Linear(4, 1)
        optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
        net.load_state_dict(torch.nn.Linear(4, 1).state_dict(), assign=True)
        for _ in range(20):
            optimizer.zero_grad()
            net(torch.rand(8, 4)).square().mean().backward()
            optimizer.step()
    """
    (finding,) = harness.watched(tmp_path, source).alarms
    assert finding["message"].startswith("the parameters of `net` are replaced")
    assert finding["help"][0].startswith("drop `assign=True`")


PROGRAM = """\
import torch
class Coder(torch.nn.Module):
    def forward(self, x):
        return self.body(x)
def encode(net, x):
    return net(x)
def main():
    coder, scale = Coder(), 2
    encode(coder, scale)
"""


@pytest.mark.parametrize(
    ("line", "written", "shown"),
    [
        (6, "detach `net.0.weight`", "detach `net[0].weight`"),
        (6, "call `coder.train()`", "call `coder.train()` (`coder` as named at line 9)"),
        (4, "call `Coder.body.train()`", "call `self.body.train()`"),
        (6, "freeze `Coder.body`", "freeze `Coder.body` (`Coder` stands for its instance)"),
        (6, "use `nn.ModuleList`", "use `torch.nn.ModuleList`"),
    ],
)
def test_help_is_spelled_for_its_line(line, written, shown, tmp_path):
    (tmp_path / "train.py").write_text(PROGRAM)
    caller = Location("train.py", 9, source="encode(coder, scale)")
    draft = Finding("any", "note", "", Location("train.py", line), (caller,), help=(written,))
    finding = for_its_line(draft, trees := {"train.py": ast.parse(PROGRAM)})
    assert finding.help == (shown,)
    assert for_its_line(finding, trees) == finding
    assert proofreading.faults([asdict(draft)], tmp_path) != []
    assert proofreading.faults([asdict(finding)], tmp_path) == []


def test_a_word_of_torch_is_not_taken_for_a_variable_elsewhere():
    caller, advice = Location("train.py", 9, source="encode(coder, scale)"), "call its `scale`"
    draft = Finding("any", "note", "", Location("train.py", 6), (caller,), help=(advice,))
    assert for_its_line(draft, {"train.py": ast.parse(PROGRAM)}) == draft


@pytest.mark.parametrize(
    "advice", ["`x.detached()`", "`torch.stak`", "`net(x) = x`", "`x.to(devise=0)`", "`y.clone()`"]
)
def test_the_proofreading_finds_what_cannot_be_pasted(advice, tmp_path):
    (tmp_path / "train.py").write_text(PROGRAM)
    finding = Finding("any", "note", "", Location("train.py", 6), help=(advice,))
    assert len(proofreading.faults([asdict(finding)], tmp_path)) == 1
