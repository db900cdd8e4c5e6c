"""The first operation to make a value that is not finite is named, and weights that it spoils or
stalls are always reported."""

import re

import harness
import pytest

pytestmark = pytest.mark.slow

# A program is this, with some of its parts replaced. The line to blame ends in `#!`.
LOOP = """
import math, os, signal, torch
torch.manual_seed(0)
def main():
    x = torch.randn(8, 3)
    model = torch.nn.Linear(3, 3)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01{options})
    scaler = torch.amp.GradScaler("cpu", {scaler})
    {before}
    for step in range(1, {steps} + 1):
        {forward}
        {term}
        loss = (out.float() - 1).square().mean().add(1).log()
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimizer){mark}
        scaler.update()
        {after}
main()
"""
PLAIN = {"options": "", "scaler": "enabled=False", "steps": 4, "forward": "out = model(x)"}
PLAIN |= {"before": "", "term": "", "after": "", "mark": ""}
HALF = "with torch.autocast('cpu', dtype=torch.float16): out = model(x)"
ROOT = "out = (out.square() * (step < {})).sqrt()  #!"


def run(folder, *flags, **parts):
    source = LOOP.format(**PLAIN | parts)
    result = harness.watched(folder, source, *flags)
    lines = [number for number, line in enumerate(source.split("\n"), 1) if "#!" in line]
    assert [(f["rule"], f["cause"]["line"]) for f in result.alarms] == [
        ("nan-grad", line) for line in lines
    ], result.stderr
    return result.alarms[0] if lines else result.findings


@pytest.mark.parametrize(
    ("parts", "label", "edit"),
    [
        (
            {"before": "x[:, 0] = 1; x -= x.mean(0); x /= x.std(0)  #!"},
            "the divisor `x.std(0)` is 0",
            "x.std(0) + 1e-8",
        ),
        (
            {"term": "with torch.no_grad(): out *= (x * 200).exp()  #!"},
            "the argument `x * 200` of `exp` is too large",
            None,
        ),
        ({"term": "out = torch.sqrt(out)  #!"}, "the argument `out` of `sqrt` is negative", None),
        (
            {
                "forward": "out = model(x).masked_fill(x < 0, -math.inf) / 2",
                "term": "out = out.softmax(1)  #!",
            },
            "a row of `out` is all -inf, as a full mask leaves it",
            None,
        ),
        (
            {"before": "x[1, 1] = math.nan", "forward": "out = model(x)  #!"},
            "`x` already holds NaN when it gets here",
            None,
        ),
        (
            {"forward": f"{HALF} * 2000", "term": "out = out.square()  #!"},
            "`square` overflows float16: `out` is too large",
            None,
        ),
        (
            {"before": "model.half(); x = x.half() / 1000", "mark": "  #!"},
            "backward gave finite gradients, and the weights are not finite after this step",
            None,
        ),
        (
            {"term": "scale = out.sqrt()  #!\n        torch.distributions.Normal(0.0, scale)"},
            "the argument `out` of `sqrt` is negative",
            None,
        ),
    ],
    ids=["set-up", "no-grad", "domain", "mask", "data", "half", "update", "refused"],
)
def test_the_first_operation_is_named_with_its_input(parts, label, edit, tmp_path):
    finding = run(tmp_path, **parts)
    assert (finding["severity"], finding["cause"]["label"]) == ("error", label)
    assert (finding["fix"] and finding["fix"]["edits"][0]["text"]) == edit


def test_a_step_that_was_slept_through_gets_a_guess_and_a_command_that_settles_it(tmp_path):
    parts = {"term": ROOT.format(297), "steps": 300}
    guess = run(tmp_path, **parts)
    assert (guess["severity"], guess["kind"]) == ("warning", "suspects")
    (steps,) = re.findall(r"`gradsan run --record (\S+) train.py`", " ".join(guess["notes"]))
    settled = run(tmp_path, "--record", steps, **parts)
    assert (settled["severity"], settled["kind"], settled["step"]) == ("error", "singular", 297)


SOFTMAX = "out = (out / out.sum(1, keepdim=True)).float().log()"
GROWN = "model(x) * (1 + 999 * (step >= 297))"  # With no branch, which would wake the recorder.


@pytest.mark.parametrize(
    ("forward", "term", "words"),
    [
        (f"out = ({GROWN}).half().exp()  #!", SOFTMAX, "`exp` overflows float16"),
        (f"out = ({GROWN} * 8).exp()  #!", SOFTMAX, "`exp` overflows once"),
        (f"out = ({GROWN} * 20).half().square()  #!", SOFTMAX, "`square` overflows float16"),
        ("out = (model(x).tanh() + 2).half().square()", ROOT.format(297), "`sqrt` reaches 0"),
        ("out = (-model(x).half().abs()).exp()", ROOT.format(297), "`sqrt` reaches 0"),
        ("out = model(x).tanh().half().exp()", ROOT.format(297), "`sqrt` reaches 0"),
    ],
    ids=["half", "single", "square", "small", "negative", "bounded"],
)
def test_what_was_near_an_overflow_is_the_first_suspect(forward, term, words, tmp_path):
    guess = run(tmp_path, forward=forward, term=term, steps=300, options=" / 100")
    assert guess["kind"] == "suspects" and words in guess["cause"]["label"]


@pytest.mark.parametrize("scaler", ["enabled=False", "2.0**4"])
def test_an_overflow_under_autocast_while_asleep_is_put_at_its_line(scaler, tmp_path):
    forward = HALF.replace("model(x)", f"({GROWN}).exp()  #!")
    run(tmp_path, forward=forward, term=SOFTMAX, steps=370, scaler=scaler, options=" / 100")


@pytest.mark.parametrize("end", ["os.kill(os.getpid(), signal.SIGINT)", "1 / 0"])
def test_spoilt_weights_are_reported_however_the_run_ends(end, tmp_path):
    finding = run(tmp_path, term=ROOT.format(150), steps=200, after=f"step == 150 and {end}")
    assert finding["names"] == ["model.weight", "model.bias"]


@pytest.mark.parametrize(("options", "first"), [("", 1), (", fused=True", 150)])
def test_a_scaler_that_skips_every_step_is_reported_during_the_run(options, first, tmp_path):
    parts = {"options": options, "scaler": "", "forward": HALF, "steps": first + 60}
    finding = run(tmp_path, term=ROOT.format(first).replace("(out.", "(out.float()."), **parts)
    assert finding["message"].endswith("every step is skipped")
    assert "the last 16 steps" in finding["notes"][0]


@pytest.mark.parametrize(
    "parts",
    [
        {"scaler": "2.0**44", "forward": HALF, "steps": 50},
        {"scaler": "", "term": "out = out / (step % 5 > 1)", "steps": 40},
        {
            "term": "out = out.softmax(1)",
            "after": "if step == 2: model.bias.data[0] = -math.inf",
            "steps": 8,
        },
        {
            "before": "saved = {k: v.clone() for k, v in model.state_dict().items()}",
            "term": "out = out / (step not in (2, 3, 8))",
            "after": "if not loss.isfinite(): model.load_state_dict(saved); optimizer.state.clear()",
            "steps": 8,
        },
    ],
    ids=["finding-the-scale", "odd-batches", "pruned", "restored"],
)
def test_bad_values_that_the_program_deals_with_are_no_finding(parts, tmp_path):
    assert run(tmp_path, **parts) == []
