"""The account of parameters, in the ways that a job can be run and can end."""

import textwrap

import harness
import pytest

MODEL = """
import torch
from torch import nn

torch.manual_seed(0)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fixed = nn.Linear(4, 4, bias=False).requires_grad_(False)
        self.body = nn.Linear(4, 4, bias=False)
        self.head = nn.Linear(4, 1, bias=False)
        self.spare = nn.Linear(4, 1, bias=False)

    def forward(self, x):
        return self.head(self.body(self.fixed(x)).tanh())


def loss_of(model):
    return model(torch.randn(8, 4)).float().square().mean()
"""
USUAL = {
    "model.fixed.weight": "frozen",
    "model.body.weight": "trained",
    "model.head.weight": "trained",
    "model.spare.weight": "no-gradient",
}
LOOP = """
model = Net()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3{options})
{before}
for step in range({steps}):
    {step}
"""
STEP = "optimizer.zero_grad(); loss_of(model).backward(); optimizer.step()"
WAYS = {
    "fused": {"options": ", fused=True"},
    "closure": {"step": "optimizer.zero_grad(); optimizer.step(lambda: loss_of(model).backward())"},
    "accumulated": {
        "step": "loss_of(model).backward(); step % 32 == 31 and (optimizer.step(), model.zero_grad())"
    },
    "scaled": {
        "options": ", fused=True",
        "before": "scaler = torch.amp.GradScaler('cpu', init_scale=2.0**24)",
        "step": "model.zero_grad(); scaler.scale(loss_of(model).half().float()).backward(); "
        "scaler.step(optimizer); scaler.update()",
    },
    "through .data": {
        "before": "del optimizer",
        "step": "model.zero_grad(); loss_of(model).backward(); "
        "[p.data.sub_(0.01 * p.grad) for p in model.parameters() if p.grad is not None]",
    },
    "autograd.grad": {
        "before": "del optimizer; some = [model.body.weight, model.head.weight, model.spare.weight]",
        "step": "found = torch.autograd.grad(loss_of(model), some, allow_unused=True); "
        "[p.data.sub_(0.01 * g) for p, g in zip(some[:2], found)]",
    },
    "compiled model": {"before": "model = torch.compile(model, backend='aot_eager')"},
    "compiled step": {
        "before": f"@torch.compile(backend='eager')\ndef train():\n    {STEP}",
        "step": "train()",
    },
    "a new optimizer in each step": {
        "step": f"optimizer = torch.optim.SGD(model.parameters(), lr=0.01); {STEP}"
    },
    "frozen between steps": {
        "before": "some = [model.body, model.head]",
        "step": "[m.requires_grad_() for m in some]; model.zero_grad(); loss_of(model).backward(); "
        "[m.requires_grad_(False) for m in some]; optimizer.step()",
    },
    "converted": {"step": f"step == 100 and model.double().float(); {STEP}"},
}


def run(folder, source, *options):
    return harness.watched(folder, MODEL + textwrap.dedent(source), *options)


def loop(options="", before="", steps=300, step=STEP):
    return LOOP.format(options=options, before=before, steps=steps, step=step)


def states(result):
    assert result.report is not None, result.stderr
    return {each["name"]: each["state"] for each in result.report["parameters"]}


def entry(result, name):
    return next(each for each in result.report["parameters"] if each["name"] == name)


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_the_states_do_not_depend_on_how_weights_are_updated(way, tmp_path):
    result = run(tmp_path, loop(**WAYS[way]))
    assert (states(result), result.alarms) == (USUAL, []), result.stderr
    head = entry(result, "model.head.weight")
    assert head["trained_until"] > 200
    assert 0 < head["gradient_norm"] < 100


def test_the_evidence_is_that_of_the_last_step(tmp_path):
    source = """
        model = Net()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for step in range(3):
            before = model.head.weight.detach().clone()
            optimizer.zero_grad(); loss_of(model).backward(); optimizer.step()
        change = (model.head.weight - before).norm() / before.norm()
        print(model.head.weight.grad.norm().item(), change.item())
    """
    result = run(tmp_path, source)
    head = entry(result, "model.head.weight")
    expected = pytest.approx([*map(float, result.stdout.split())], rel=1e-3)
    assert [head["gradient_norm"], head["update"]] == expected
    assert (head["since"], head["looks"], head["elements"]) == (1, 3, 4)


@pytest.mark.slow
def test_a_long_run_is_sampled_and_a_late_change_is_seen(tmp_path):
    step = f"model.body.requires_grad_(step < 2000); {STEP}"
    result = run(tmp_path, loop(steps=2400, step=step))
    body = entry(result, "model.body.weight")
    assert body["state"] == "frozen"
    assert 2000 - 127 <= body["trained_until"] <= 2000 < body["since"] <= 2000 + 127
    assert body["looks"] < 150
    assert len(body["history"]) <= 32


@pytest.mark.parametrize("ending", ["pass", "raise KeyboardInterrupt", "raise OSError"])
def test_the_last_step_counts_however_the_run_ends(ending, tmp_path):
    """The model is local, so in the first case it is gone before the program ends."""
    last = "model.head.weight.data.mul_(float('nan') if step == 199 else 1)"
    body = textwrap.indent(loop(steps=200, step=f"{STEP}; {last}") + ending, "    ")
    result = run(tmp_path, f"def main():{body}\nmain()")
    assert states(result) == USUAL | {"model.head.weight": "non-finite"}


def test_a_rare_branch_between_the_looks_is_seen(tmp_path):
    rare = "(model.spare(torch.ones(4)).sum() if step % 150 == 149 else 0)"
    step = STEP.replace("loss_of(model)", f"(loss_of(model) + {rare})")
    result = run(tmp_path, loop(steps=400, step=step))
    assert (states(result)["model.spare.weight"], result.findings) == ("trained", [])


@pytest.mark.slow
def test_another_threads_gradients_are_not_read(tmp_path):
    """That would be a race in torch. With freed memory overwritten, it nearly always crashes."""
    source = (harness.FURTHER / "correct/threaded-replicas/ok.py").read_text(encoding="utf-8")
    (tmp_path / "train.py").write_text(source.replace("range(40)", "range(200)"), encoding="utf-8")
    command = "-m", "gradsan", "run", "--record", "all", "train.py"
    result = harness.python(*command, cwd=tmp_path, env={"MALLOC_PERTURB_": "165"})
    assert (result.returncode, " steps, no findings" in result.stderr) == (0, True), result.stderr


def test_a_few_rows_of_an_embedding_are_enough(tmp_path):
    source = """
        table = nn.Embedding(50_000, 8, sparse=True)
        optimizer = torch.optim.SGD(table.parameters(), lr=0.1)
        for step in range(5):
            optimizer.zero_grad(); table(torch.tensor([7])).sum().backward(); optimizer.step()
    """
    assert states(run(tmp_path, source)) == {"table.weight": "trained"}


def test_a_tiny_gradient_is_not_zero_and_a_huge_one_is_finite(tmp_path):
    source = """
        tiny, huge = torch.zeros(3, requires_grad=True), torch.zeros(3, requires_grad=True)
        optimizer = torch.optim.SGD([tiny, huge], lr=0.1)
        for step in range(5):
            optimizer.zero_grad(); (1e-30 * tiny + 1e25 * huge).sum().backward(); optimizer.step()
    """
    assert states(run(tmp_path, source)) == {"tiny": "trained", "huge": "trained"}


def test_a_model_that_never_ran_is_left_out_and_a_copy_that_ran_is_not(tmp_path):
    before = "import copy; idle = Net(); teacher = copy.deepcopy(model).requires_grad_(False)"
    result = run(tmp_path, loop(before=before, steps=5, step=f"loss_of(teacher); {STEP}"))
    frozen = {name.replace("model", "teacher"): "frozen" for name in USUAL}
    assert states(result) == USUAL | frozen


@pytest.mark.parametrize("then", ["", ".requires_grad_(False)"])
@pytest.mark.parametrize("optimizer", ["del optimizer", ""])
def test_a_checkpoint_loaded_for_a_test_does_not_hide_the_training(then, optimizer, tmp_path):
    source = MODEL + LOOP.format(options="", before="", steps=40, step=STEP)
    source += f"torch.save(model, 'best.pt')\n{optimizer}\n"
    source += f"model = torch.load('best.pt', weights_only=False){then}\nloss_of(model).item()\n"
    result = harness.watched(tmp_path, source)
    found = {p["name"]: p["state"] for p in result.report["parameters"]}
    trained = "model" if optimizer else "model#2"
    assert found.items() >= {(name.replace("model", trained), s) for name, s in USUAL.items()}
    assert result.alarms == []


def test_the_steps_that_are_asked_for_are_recorded(tmp_path):
    spy = "from gradsan.drivers.watching.session import current; attention = current().monitor.attention"
    source = loop(before=spy, steps=400, step=f"print(int(attention.awake), end=''); {STEP}")
    result = run(tmp_path, source, "--record", "300:320")
    assert result.stdout[299:320] == "1" * 21
    assert "1" not in result.stdout[100:290] + result.stdout[330:]


@pytest.mark.parametrize("span", ["5:2", "5:", "FROM:TO", "-1:4", "every"])
def test_a_bad_span_is_refused(span, tmp_path):
    result = run(tmp_path, "print('ran')", f"--record={span}")
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith("gradsan: record: ")


def test_each_term_says_which_parameters_it_reaches(tmp_path):
    source = """
        from torch.utils.checkpoint import checkpoint
        model = Net()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for step in range(4):
            hidden = model.body(torch.randn(8, 4))
            fit = checkpoint(model.head, hidden, use_reentrant=True).square().mean()
            probe = model.spare(hidden.detach()).abs().mean()
            loss = 2 * (fit + probe)
            loss += hidden.sign().mean()
            optimizer.zero_grad(); loss.backward(); optimizer.step()
    """
    terms = run(tmp_path, source).report["terms"]
    assert [(term["name"], term["reaches"], term["cut"]) for term in terms] == [
        ("fit", ["model.body.weight", "model.head.weight"], []),
        ("probe", ["model.spare.weight"], ["model.body.weight"]),
        ("hidden.sign().mean()", [], ["model.body.weight"]),
    ]
