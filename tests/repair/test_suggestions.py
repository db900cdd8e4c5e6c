"""The edit that `gradsan run` shows has had no trial, so the source must not speak against it."""

import harness
import pytest


def added_lines(folder, case):
    [program] = harness.FURTHER.glob(f"*/{case}/bug.py")
    fix = harness.watched(folder, program.read_text(encoding="utf-8")).alarms[0].get("fix")
    lines = fix["diff"].splitlines()[2:] if fix else []
    return [line[1:].strip() for line in lines if line.startswith("+")]


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("kalman-noise-tuning", ["kf.belief = tuple(part.detach() for part in kf.belief)"]),
        ("gram-texture-synthesis", ["with torch.no_grad():", "wanted = describe(sample)"]),
        ("pyramid-top-down-merge", ["maps.append(lateral(x).clone())"]),
        (
            "prototype-moving-average",
            ['self.state["prototypes"] = (0.9 * self.state["prototypes"] + 0.1 * means).detach()'],
        ),
        ("depth-epoch-outputs", []),
        (
            "lambda-hook-activations",
            ["net[1].register_forward_hook(lambda module, args, out: seen.append(out.detach()))"],
        ),
    ],
)
def test_what_is_no_tensor_gets_no_method_of_a_tensor(tmp_path, case, expected):
    assert added_lines(tmp_path, case) == expected


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("corridor-policy-gradient", "self.log_probs.clear()"),
        ("deep-supervision-cascade", "outputs = [] if outputs is None else outputs"),
    ],
)
def test_the_terms_of_a_loss_are_not_detached(tmp_path, case, expected):
    assert added_lines(tmp_path, case)[-1] == expected


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("spiking-membrane-classifier", []),
        ("running-whitening-layer", ["self.var = (0.9 * self.var + 0.1 * x.var(0)).detach()"]),
    ],
)
def test_the_state_of_a_layer_is_not_looked_for_on_its_caller(tmp_path, case, expected):
    assert added_lines(tmp_path, case)[-1:] == expected


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("misplaced-clip-freight-volume", ["if (i + 1) % ACCUMULATE == 0:"]),
        ("wrong-mode-loan-early-stopping", ["model.train()"]),
    ],
)
def test_no_call_is_put_where_it_would_not_run(tmp_path, case, expected):
    assert added_lines(tmp_path, case) == expected


def test_a_moved_line_is_shown_with_what_it_passes(project):
    project.write("""
        for _ in range(8):
            net(batch()).sum().backward()
            opt.zero_grad()
            opt.step()
    """)
    shown = harness.watched(project.folder).stderr
    assert (
        "+    opt.zero_grad()\n         net(batch()).sum().backward()\n    -    opt.zero" in shown
    )


def test_a_state_is_detached_in_the_form_that_the_run_saw(project):
    project.write("""
        def advance(state):
            return state[0] * net(batch()).mean(), state[1] + 1
        state = torch.ones(1), torch.zeros(1)
        for _ in range(3):
            state = advance(state)
            opt.zero_grad()
            state[0].sum().backward()
            opt.step()
    """)
    [finding] = harness.watched(project.folder).findings
    assert "state = tuple(part.detach() for part in state)" in finding["fix"]["diff"]


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("robust-domain-mixture", ["self.weights.copy_(positive / positive.sum())"]),
        ("twin-critics-copy-paste", []),
    ],
)
def test_an_abandoned_tensor_is_copied_into_and_an_optimizer_is_not(tmp_path, case, expected):
    assert added_lines(tmp_path, case)[-1:] == expected


ENGINE = """\
class Engine:
    def backward(self, loss):
        loss.backward()

    def train(self, step):
        for _ in range(3):
            step().backward()
"""
STATEFUL = """\
class Stream(torch.nn.LSTM):
    memory = None

    def forward(self, x):
        out, state = super().forward(x, self.memory)
        self.memory = tuple(part.contiguous() for part in state)
        return out.sum()

net = Stream(2, 2)
engine.train(lambda: net(torch.ones(3, 2)))
"""


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("engine.backward(w * 2)", ["engine.backward((w * 2).mean())"]),
        ("engine.train(lambda: w * 2)", []),
        (STATEFUL, []),
    ],
    ids=["given the loss", "out of sight", "a state under another name"],
)
def test_a_backward_within_a_framework(tmp_path, code, expected):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages/engines.py").write_text(ENGINE)
    start = "import sys, torch\nsys.path.append('site-packages')\nfrom engines import Engine\n"
    start += "engine, w = Engine(), torch.ones(2, requires_grad=True)\n"
    fix = harness.watched(tmp_path, start + code).alarms[0].get("fix")
    lines = fix["diff"].splitlines()[2:] if fix else []
    assert [line[1:] for line in lines if line.startswith("+")] == expected
