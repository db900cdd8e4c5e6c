"""`gradsan why`, and the patterns that it takes."""

import re

import harness
import pytest

from gradsan.drivers.asking.patterns import matching, unmatched

NAMES = [
    *(f"model.encoder.{layer}.{kind}" for layer in (0, 1, 10) for kind in ("weight", "bias")),
    "model.encoder_norm.weight",
    "heads[0].weight",
    "heads['a'].weight",
]
PAGE = (harness.ROOT / "docs" / "why.md").read_text(encoding="utf-8")
SCRIPT = """\
import os, sys
import torch
from torch import nn

body, head = nn.Linear(4, 4), nn.Linear(4, 1)
optimizer = torch.optim.SGD([*body.parameters(), *head.parameters()], lr=0.01)
for step in range(1, 100_000):
    print("the program's own output"), print("its own too", file=sys.stderr)
    hidden = body(torch.randn(8, 4))
    {forward}
    (head(hidden) - 1).square().mean().backward()
    if step % {every} == 0:
        optimizer.step()
        optimizer.zero_grad()
"""


@pytest.fixture
def why(tmp_path):
    def run(*arguments, forward="pass", every=1, source=None):
        (tmp_path / "train.py").write_text(source or SCRIPT.format(forward=forward, every=every))
        return harness.gradsan("why", *arguments, cwd=tmp_path)

    return run


def steps(result):
    return int(re.search(r"the trial ran (\d+) steps. Later steps are unknown", result.stdout)[1])


@pytest.mark.parametrize(
    ("pattern", "indices"),
    [
        ("*", range(9)),
        ("encoder.*", range(6)),
        ("model.encoder", range(6)),
        ("encoder.1", [2, 3]),
        ("encoder[1]", [2, 3]),
        ("encoder[10].bias", [5]),
        ("encoder.[01].bias", [1, 3]),
        ("model.encoder.{0,2-10}.*", [0, 1, 4, 5]),
        ("bias", [1, 3, 5]),
        ("heads.0", [7]),
        ("heads[0].weight", [7]),
        ("heads['a']", [8]),
        ("coder", []),
        ("[", []),
    ],
)
def test_pattern(pattern, indices):
    assert matching(pattern, NAMES) == [NAMES[index] for index in indices]


@pytest.mark.parametrize(
    ("pattern", "said"),
    [
        ("encodr.*", "the nearest: `model.encoder`"),
        ("net.encoder.0", "the nearest: `model.encoder.0`"),
        ("Norm", "the nearest: `model.encoder_norm`"),
        ("zzz", "there are `model.encoder.*`, `model.encoder_norm`"),
    ],
)
def test_nearest_names(pattern, said):
    assert said in unmatched(pattern, NAMES)


@pytest.mark.slow
def test_the_manuals_example(why):
    source, shown = (
        re.search(f"```{kind}\n(.*?)```", PAGE, re.S)[1] for kind in ("python", "text")
    )
    result = why("encoder", "train.py", source=source)
    assert (result.returncode, result.stdout) == (0, shown)


@pytest.mark.slow
def test_a_healthy_parameter_is_answered_soon_by_a_confined_and_silent_trial(why, tmp_path):
    forward = "hidden = torch.compile(nn.Tanh())(hidden); open('log.txt', 'w').write(sys.argv[2])"
    result = why("body", "-m", "train", "--steps", "9000", forward=forward)
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith("body.* (2 tensors): trained")
    assert "train.py:9 " in result.stdout and "breaks" not in result.stdout
    assert "[tanh]" in result.stdout and steps(result) < 12
    assert "this runs -m train now, for up to 60 s" in result.stderr
    assert "own" not in (result.stdout + result.stderr).split()
    assert not (tmp_path / "log.txt").exists()


@pytest.mark.slow
def test_accumulation_is_waited_for(why):
    result = why("*", "train.py", every=16)
    assert "not-updated" not in result.stdout and ": trained" in result.stdout
    assert 64 < steps(result) < 100


@pytest.mark.slow
def test_steps_reaches_late_trouble(why):
    forward = "hidden = hidden.detach() if step > 30 else hidden"
    result = why("body", "--steps", "32", "train.py", forward=forward)
    assert result.stdout.startswith("body.* (2 tensors): no-gradient")
    assert "> train.py:10 " in result.stdout


@pytest.mark.slow
def test_a_later_model_is_waited_for(why):
    forward = """if step == 60: late = nn.Linear(4, 4); optimizer.add_param_group({"params": late.parameters()})
    if step >= 60: hidden = late(hidden)"""  # noqa: E501
    assert why("late", "train.py", forward=forward).stdout.startswith("late.* (2 tensors): trained")


@pytest.mark.slow
def test_a_program_that_crashes_still_gets_its_answer(why):
    result = why("body", "train.py", forward="hidden = hidden.detach(); 1 / (12 - step)")
    assert (result.returncode, "> train.py:10 " in result.stdout) == (0, True)
    assert "ZeroDivisionError" in result.stdout.splitlines()[-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pattern", "forward", "said"),
    [
        ("bdoy", "pass", "no parameter matches `bdoy`; the nearest: `body`"),
        ("body", "raise KeyError('data')", "no backward pass was reached\ntrain.py failed: KeyE"),
        ("body", "os._exit(3)", "its process died"),
    ],
)
def test_no_answer(why, pattern, forward, said):
    result = why(pattern, "train.py", forward=forward)
    assert (result.returncode, result.stdout) == (2, "")
    assert said in result.stderr


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["body", "missing.py"], "no such file"),
        (["body"], "name the script"),
        (["train.py", "body"], "the pattern comes first"),
        ([" ", "train.py"], "name the parameters"),
        (["--steps", "-1", "body", "train.py"], "--steps cannot be negative"),
        (["body", "--time-limit", "nan", "train.py"], "--time-limit must be"),
    ],
)
def test_bad_input(why, arguments, said):
    result = why(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert said in result.stderr and "this runs" not in result.stderr


@pytest.mark.slow
def test_a_rate_of_zero_is_put_at_the_write(why):
    source = SCRIPT.format(forward="optimizer.param_groups[1]['lr'] = 0", every=1)
    groups = "[{'params': body.parameters()}, {'params': head.parameters()}]"
    source = source.replace("[*body.parameters(), *head.parameters()]", groups)
    result = why("head.weight", "train.py", source=source)
    assert re.search(r"> train.py:10 .*\n.*its learning rate is 0", result.stdout), result.stdout
