"""Each way of not training gets its finding on its line, and what only looks so gets none."""

import harness
import pytest

pytestmark = pytest.mark.slow

PROGRAM = """\
import torch
from torch import nn

torch.manual_seed(0)
x = torch.randn(32, 4)
y = x[:, :1] * x[:, 1:2]
model = nn.ModuleDict(dict(body=nn.Linear(4, 8), head=nn.Linear(8, 1)))
body, head = model.body, model.head
{made}
optimizer = torch.optim.SGD({given}, lr={rate})
{built}
for step in range(60):
    hidden = {hidden}
    {then}
    loss = {loss}
    model.zero_grad()
    loss.backward()
    optimizer.step()
    {last}
"""
USUAL = {
    "made": "",
    "given": "model.parameters()",
    "rate": 0.1,
    "built": "",
    "hidden": "body(x).relu()",
    "then": "",
    "loss": "(head(hidden) - y).square().mean()",
    "last": "",
}
ZERO_HEAD = "nn.init.zeros_(head.weight)"
WARM_UP = "schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda s: {})"
# The changes; then the severity, the rule, the kind, and the change whose line is to be named.
WRONG = {
    "dead units": ({"made": "body.bias.data -= 9"}, "warning dead-gradient saturated hidden"),
    "units that die": (
        {"last": "body.bias.data -= 9 * (step == 20)"},
        "warning dead-gradient saturated hidden",
    ),
    "a norm of one": (
        {"hidden": "nn.functional.layer_norm(body(x)[..., None], (1,))[..., 0] + 1"},
        "warning dead-gradient one-element hidden",
    ),
    "a clamped parameter": (
        {
            "made": "model.gain = nn.Parameter(torch.tensor(9.0))",
            "then": "hidden = hidden * model.gain.clamp(0, 1)",
        },
        "warning dead-gradient saturated then",
    ),
    "a gate frozen shut": (
        {"made": ZERO_HEAD, "built": "head.weight.requires_grad_(False)"},
        "warning dead-gradient zero-weights built",
    ),
    "a gate in no optimizer": (
        {"made": ZERO_HEAD, "given": "[*body.parameters(), head.bias]"},
        "warning lost-update omitted given",
    ),
    "a factor of zero": (
        {"then": "hidden = hidden * (1 // 2) + 1"},
        "note dead-gradient times-zero then",
    ),
    "a rate of 0": ({"rate": 0}, "warning lost-update zero-rate given"),
    "a rate set to 0": (
        {"last": "optimizer.param_groups[0]['lr'] = 0.1 * (1 // 2)"},
        "warning lost-update zero-rate last",
    ),
    "a schedule that ends early": (
        {"built": WARM_UP.format("max(0, 1 - s / 10)"), "last": "schedule.step()"},
        "warning lost-update zero-rate built",
    ),
    "a rate too small": ({"rate": 1e-12}, "warning lost-update rounded given"),
    "a result thrown away": (
        {"made": "model.norm = nn.LayerNorm(8)", "then": "model.norm(hidden)"},
        "warning cut-gradient idle then",
    ),
    "a layer never used": (
        {"made": "model.norm = nn.LayerNorm(8)"},
        "note cut-gradient idle made",
    ),
    "a rounding that a penalty hides": (
        {
            "then": "rounded = hidden.round()",
            "loss": "(head(rounded) - y).square().mean() + hidden.mean() / 99",
        },
        "warning cut-gradient flat then",
    ),
    "all frozen": (
        {
            "made": "model.requires_grad_(False)",
            "then": "hidden = hidden + torch.zeros(1, requires_grad=True)",
            "given": "[{'params': []}]",
        },
        "warning cut-gradient frozen made",
    ),
    "a random head frozen": (
        {"made": "head.requires_grad_(False)"},
        "note cut-gradient frozen-output made",
    ),
    "a late cut": (
        {
            "then": "hidden = hidden.data if step > 30 else hidden",
            "last": "step == 31 and (\n        None)",
        },
        "warning cut-gradient data then",
    ),
    "a cut in compiled code": (
        {
            "made": "model.first = nn.Linear(4, 4)",
            "built": "both = torch.compile(lambda x: body(model.first(x).detach()), backend='aot_eager')",
            "hidden": "both(x)",
        },
        "warning cut-gradient detach built",
    ),
    "a cut in a library": (
        {
            "made": "model.first = nn.Linear(4, 4)",
            "built": "exec(compile('cut = lambda x: x.detach()', '/site-packages/lib.py', 'exec'))",
            "hidden": "body(cut(model.first(x)))",
        },
        "note cut-gradient untraced made",
    ),
}
RIGHT = {
    "a loaded head frozen": {
        "made": "head.load_state_dict(nn.Linear(8, 1).state_dict()); head.requires_grad_(False)"
    },
    "a gate that opens": {"made": ZERO_HEAD},
    "a gate that opens after a warm-up": {
        "made": ZERO_HEAD,
        "built": WARM_UP.format("s >= 20"),
        "last": "schedule.step()",
    },
    "a schedule that ends at 0": {
        "built": WARM_UP.format("max(0, 1 - s / 45)"),
        "last": "schedule.step()",
    },
    "a group held at 0": {
        "given": "[dict(params=body.parameters(), lr=0), dict(params=head.parameters())]"
    },
    "a bias that cancels": {"loss": "head(hidden[:16]).mean() - head(hidden[16:]).mean()"},
    "a margin that is met": {"loss": "(0.3 - head(hidden)).relu().mean()"},
    "a part that is never chosen": {
        "made": "model.rare = nn.Linear(4, 8)",
        "then": "hidden = torch.where(y > 99, model.rare(x), hidden)",
    },
    "a probe on detached features": {
        "made": "model.probe = nn.Linear(8, 1)",
        "loss": "(head(hidden) - y).square().mean() + (model.probe(hidden.detach()) - y).square().mean()",
    },
}


@pytest.mark.parametrize("name", WRONG)
def test_it_is_reported_on_its_line(name, tmp_path):
    changes, verdict = WRONG[name]
    *expected, slot = verdict.split()
    line = PROGRAM[: PROGRAM.index(f"{{{slot}}}")].count("\n") + 1
    result = harness.watched(tmp_path, PROGRAM.format(**USUAL | changes))
    found = [[f["severity"], f["rule"], f["kind"], f["cause"]["line"]] for f in result.findings]
    assert found == [[*expected, line]], result.stderr


@pytest.mark.parametrize("name", RIGHT)
def test_it_is_no_finding(name, tmp_path):
    result = harness.watched(tmp_path, PROGRAM.format(**USUAL | RIGHT[name]))
    assert (result.returncode, result.findings) == (0, []), result.stderr


def test_an_overflow_that_is_never_cleared_is_not_blamed_on_the_forward(tmp_path):
    scaled = {"built": "scaler = torch.amp.GradScaler('cpu')", "hidden": "body(x).abs().sqrt()"}
    source = PROGRAM.format(**USUAL | scaled).replace("model.zero_grad()", "pass")
    source = source.replace("loss.backward()", "scaler.scale(loss.half().float()).backward()")
    source = source.replace("optimizer.step()", "scaler.step(optimizer); scaler.update()")
    found = harness.watched(tmp_path, source).findings
    assert [(f["rule"], f["cause"]["line"]) for f in found] == [("uncleared-grad", 17)]


def test_without_a_line_it_says_what_was_ruled_out_and_what_to_run(tmp_path):
    changes, _ = WRONG["a cut in a library"]
    [finding] = harness.watched(tmp_path, PROGRAM.format(**USUAL | changes)).findings
    assert finding["help"][0].startswith("`gradsan why model.first.weight train.py`")
    assert "the optimizer has them" in finding["notes"][0]
    answer = harness.gradsan("why", "model.first.weight", "train.py", cwd=tmp_path)
    assert "> train.py:13" in answer.stdout, answer.stderr


def test_a_fading_rate_is_not_said_to_be_zero_before_it_is(tmp_path):
    code = """
import torch
net = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for step in range(900):
    optimizer.zero_grad()
    (net(torch.randn(8, 4)) - 1).square().mean().backward()
    optimizer.step()
    optimizer.param_groups[0]["lr"] *= 0.1
"""
    [finding] = harness.watched(tmp_path, code).alarms
    start, _, step = finding["message"].rpartition(" ")
    assert start == "the learning rate is 0 by now, and no step has changed `net.*` since step"
    assert (finding["cause"]["line"], int(step) < 20) == (9, True)


def test_a_head_that_a_trainer_replaces_is_blamed_where_it_is_made(project):
    project.write("""
        class Trainer:
            def __init__(self):
                self.head = nn.Linear(1, 1)
                self.opt = torch.optim.SGD([*net.parameters(), *self.head.parameters()], lr=0.1)
            def widen(self):
                self.head = nn.Linear(1, 2)
            def fit(self):
                for _ in range(20):
                    self.opt.zero_grad()
                    self.head(net(batch())).square().mean().backward()
                    self.opt.step()
        trainer = Trainer()
        trainer.fit()
        trainer.widen()
        trainer.fit()
    """)
    [finding] = harness.watched(project.folder).alarms
    assert finding["cause"]["source"].strip() == "self.head = nn.Linear(1, 2)"
    assert finding["fix"] is None
