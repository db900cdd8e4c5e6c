"""The first operation to make a value that is not finite is named, and weights that it spoils or
stalls are always reported."""

import re

import harness
import proofreading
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
        loss = {loss}
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimizer){mark}
        scaler.update()
        {after}
main()
"""
PLAIN = {"options": "", "scaler": "enabled=False", "steps": 4, "forward": "out = model(x)"}
PLAIN |= {"before": "", "term": "", "after": "", "mark": ""}
PLAIN |= {"loss": "(out.float() - 1).square().mean().add(1).log()"}
HALF = "with torch.autocast('cpu', dtype=torch.float16): out = model(x)"
ROOT = "out = (out.square() * (step < {})).sqrt()  #!"


def run(folder, *flags, **parts):
    source = LOOP.format(**PLAIN | parts)
    result = harness.watched(folder, source, *flags)
    lines = [number for number, line in enumerate(source.split("\n"), 1) if "#!" in line]
    assert [(f["rule"], f["cause"]["line"]) for f in result.alarms] == [
        ("nan-grad", line) for line in lines
    ], result.stderr
    assert proofreading.faults(result.findings, folder) == []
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


ZEROS, MISSING = "x[0] = 0; model.bias.data.zero_()", "y = x.clone(); y[0, 0] = math.nan"
BRAIN = "with torch.autocast('cpu', dtype=torch.bfloat16): out = model(x)"
# What the program has, some words of the help, and the edit that is shown, if any.
REPAIRS = {
    "length": (
        {"before": ZEROS, "term": "out = out.square().sum(1).sqrt()  #!"},
        "`torch.linalg.vector_norm`",
        "(out.square().sum(1) + 1e-8)",
    ),
    "divided-by-a-root": (
        {"before": ZEROS, "term": "out = out / out.square().sum(1, True).sqrt()  #!"},
        "under the root that gives it",
        "(out.square().sum(1, True) + 1e-8)",
    ),
    "by-a-root-elsewhere": (
        {"before": ZEROS, "term": "size = out.square().sum(1, True).sqrt(); out = out / size  #!"},
        "under the root that gives it",
        None,
    ),
    "by-a-norm": (
        {"before": ZEROS, "term": "out = out / out.norm(dim=1, keepdim=True)  #!"},
        "`torch.nn.functional.normalize`",
        "(out.norm(dim=1, keepdim=True) + 1e-8)",
    ),
    "pole": ({"before": "x[0, 0] = 0", "term": "out = out / x  #!"}, "finite but huge", None),
    "softmax": (
        {"term": "out = (out * 900).softmax(1).log()  #!"},
        "take `log_softmax` of the scores",
        "(out * 900).log_softmax(1)",
    ),
    "sigmoid": (
        {"term": "out = torch.log(torch.sigmoid(out * 900))  #!"},
        "take `logsigmoid` of the scores",
        "torch.nn.functional.logsigmoid(out * 900)",
    ),
    "masked-softmax": (
        {"term": "out = out.masked_fill(x == x.max(), -math.inf).softmax(1); out = out.log()  #!"},
        "`out + 1e-8`",
        "(out + 1e-8)",
    ),
    "float16": (
        {"before": ZEROS, "forward": HALF, "term": "out = out.abs(); out = out**0.3  #!"},
        "`out.float() + 1e-8`",
        None,
    ),
    "bfloat16": (
        {"forward": BRAIN, "term": "out = (out * 99).tanh(); out = out.acos()  #!"},
        "`out.float().clamp(-1 + 1e-6, 1 - 1e-6)`",
        None,
    ),
    "branch": (
        {"term": "out = torch.where(out <= 0, out, 2 * out.sqrt())  #!"},
        "inner `torch.where`",
        "torch.where(out <= 0, 1.0, out)",
    ),
    "branch-with-two": (
        {"term": "out = torch.where(out > 0, out.sqrt() + out.pow(0.3), out)  #!"},
        "inner `torch.where`",
        None,
    ),
    "condition-made-later": (
        {"term": "a = out.sqrt(); ok = out > 0; out = torch.where(ok, a, out)  #!"},
        "inner `torch.where`",
        None,
    ),
    "times-a-mask": (
        {
            "before": MISSING,
            "term": "out = 0.5 * (out - y).square() * y.isfinite()  #!",
            "loss": "out.mean()",
        },
        "mask before this operation",
        "y.nan_to_num()",
    ),
    "mask-from-the-result": (
        {"before": MISSING, "term": "out = (out - y).square(); out = out[~out.isnan()]  #!"},
        "made from its input",
        None,
    ),
    "no-mask": (
        {"before": MISSING, "term": "out = (out - y).square() * x  #!"},
        "if there should be none",
        None,
    ),
    "eigenvectors": (
        {"term": "out = torch.linalg.eigh(out.sum() * torch.eye(3))[1] @ x[0]  #!"},
        "diagonal of unequal entries",
        None,
    ),
}


@pytest.mark.parametrize(("parts", "words", "edit"), REPAIRS.values(), ids=REPAIRS)
def test_the_repair_fits_the_operation_and_an_edit_removes_the_nan(parts, words, edit, tmp_path):
    finding = run(tmp_path, **parts)
    assert words in finding["help"][0]
    assert (finding["fix"] and finding["fix"]["edits"][0]["text"]) == edit
    if edit:
        (change,), lines = finding["fix"]["edits"], LOOP.format(**PLAIN | parts).split("\n")
        line = lines[change["line"] - 1]
        term = line[: change["column"] - 1] + edit + line[change["end_column"] - 1 :]
        assert run(tmp_path, **parts | {"term": term.strip(" #!")}) == []


def test_a_margin_that_float16_loses_is_added_in_float32(tmp_path):
    parts = {"before": ZEROS, "forward": HALF, "term": "out = (out.square() + 1e-8).sqrt()"}
    (tmp_path / "train.py").write_text(LOOP.format(**PLAIN | parts))
    result = harness.gradsan("fix", "train.py", cwd=tmp_path)
    assert "+        out = (out.square().float() + 1e-8).sqrt()" in result.stdout, result.stdout


def test_a_guess_among_rivals_gets_no_edit(tmp_path):
    forward = "out = model(x) / x.abs()"
    assert run(tmp_path, term=ROOT.format(297), steps=300, forward=forward)["fix"] is None
