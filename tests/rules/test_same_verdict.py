"""A program's verdict does not hang on the order of the checks, the rules selected or its names."""

import json
import random
import textwrap

import harness
import pytest
from judging import cases

from gradsan import rules
from gradsan.drivers.checking.analysis import check_source
from gradsan.findings.settings import Settings
from gradsan.source.files import Source

BUGS = [*cases("crash"), *cases("silent")]
REORDERED = """
import random, sys
from gradsan import rules
from gradsan.cli import main
parts = rules.parts("runtime")
parts.reverse() if sys.argv[1] == "reversed" else random.Random(0).shuffle(parts)
sys.exit(main(["run", "--report", "found.json", "train.py"]))
"""
# In each, several checks have something to say about one subject.
CONTESTED = {
    "lost-leaf": """
        w = torch.ones(2, requires_grad=True) * 2
        w.sum().backward()
        w.data -= 0.1 * w.grad
    """,
    "stale-graph": """
        state = torch.zeros(4, requires_grad=True)
        for _ in range(3):
            state = body(state).tanh()
            opt.zero_grad(); state.sum().backward(retain_graph=True); opt.step()
    """,
    "cut-gradient": """
        for _ in range(9):
            hidden = body(torch.ones(4)).detach()
            opt.zero_grad(); head(hidden).square().sum().backward(); opt.step()
    """,
    "lost-update": """
        for _ in range(9):
            hidden = torch.nn.Linear(4, 4)(body(torch.ones(4)))
            opt.zero_grad(); head(hidden).square().sum().backward(); opt.step()
    """,
    "uncleared-grad": """
        for _ in range(60):
            head(body(torch.full((4,), 9.0))).square().sum().backward(); opt.step()
    """,
}
MODEL = """\
import torch
torch.manual_seed(0)
body, head = torch.nn.Linear(4, 4), torch.nn.Linear(4, 1)
opt = torch.optim.SGD([*body.parameters(), *head.parameters()], lr=0.01)
"""


def verdict(findings):
    return [(f["severity"], f["rule"], f["kind"], f["cause"]["line"]) for f in findings]


def reordered(folder, source, how):
    (folder / "train.py").write_text(source, encoding="utf-8")
    (folder / "reorder.py").write_text(REORDERED)
    harness.plain("reorder.py", how, cwd=folder)
    return verdict(json.loads((folder / "found.json").read_bytes())["findings"])


def check(code, **chosen):
    return check_source(Source("train.py", code.encode()), Settings(**chosen)).findings


@pytest.mark.parametrize("rule", CONTESTED)
def test_run_gives_the_one_cause_in_any_order(rule, tmp_path):
    source = MODEL + textwrap.dedent(CONTESTED[rule])
    found = verdict(harness.watched(tmp_path, source).findings)
    assert [name for _, name, *_ in found] == [rule]
    assert reordered(tmp_path, source, "reversed") == found
    assert reordered(tmp_path, source, "shuffled") == found


@pytest.mark.parametrize("rule", CONTESTED)
def test_run_brings_up_no_symptom_for_a_cause_that_is_ignored(rule, tmp_path):
    (tmp_path / "pyproject.toml").write_text(f'[tool.gradsan]\nignore = ["{rule}"]')
    assert harness.watched(tmp_path, MODEL + textwrap.dedent(CONTESTED[rule])).findings == []


def test_check_in_any_order_and_with_any_rule_ignored(monkeypatch):
    shuffled = list(rules.parts("static"))
    codes = [case.source("bug.py") for case in BUGS]
    verdicts = list(map(check, codes))
    monkeypatch.setattr(rules, "parts", lambda part: shuffled)
    for seed, (code, found) in enumerate(zip(codes, verdicts, strict=True)):
        random.Random(seed).shuffle(shuffled)
        assert check(code) == found
        for rule in {finding.rule for finding in found}:
            assert check(code, ignore=(rule,)) == tuple(f for f in found if f.rule != rule)


def test_a_cut_hides_nothing_that_it_does_not_cause():
    code = MODEL + textwrap.dedent("""
        other = torch.nn.Linear(4, 1)
        for _ in range(9):
            loss = head(body(torch.ones(4)).detach()).sum()
            loss.backward()
            opt.zero_grad()
            opt.step()
        for _ in range(9):
            print(other(torch.ones(4)).item())
    """)
    found = [(finding.rule, finding.cause.line) for finding in check(code)]
    assert found == [("cut-gradient", 8), ("lost-update", 10), ("unused-graph", 13)]


TRAIN = """\
def train(model, {0}, {1}, loader):
    for x in loader:
        model(x).sum().backward()
        {0}.step()
        {2}
"""


@pytest.mark.parametrize("names", [("optimizer", "scheduler"), ("adam", "opt"), ("a", "b")])
def test_an_unknown_optimizer_is_known_by_its_use(names):
    assert [f.rule for f in check(TRAIN.format(*names, "pass"))] == ["uncleared-grad"]
    assert check(TRAIN.format(*names, "{1}.step(); {0}.zero_grad()".format(*names))) == ()


@pytest.mark.parametrize(
    "code",
    [
        "def f(model, opt, xs):\n for x in xs:\n  model(x).backward(); apply(model); opt.step()",
        "def f(model, xs):\n with profile() as opt:\n  for x in xs: model(x).backward(); opt.step()",
        "def f(model, opt, xs):\n for _ in xs:\n  for x in xs: model(x).backward()\n  opt.step()",
    ],
)
def test_what_steps_in_another_way_is_no_optimizer_whatever_its_name(code):
    assert check(code) == ()


@pytest.mark.parametrize("name", ["predict", "forward"])
def test_a_function_is_no_model_whatever_its_name(name, tmp_path):
    code = MODEL + textwrap.dedent(f"""
        def {name}(batches):
            kept = []
            for x in batches:
                kept.append(body(x))
            return kept
        outputs = {name}(torch.ones(100, 4))
    """)
    assert [(f.severity, f.rule, f.cause.line) for f in check(code)] == [
        ("warning", "graph-leak", 9)
    ]
    found = verdict(harness.watched(tmp_path, code).findings)
    assert found == [("warning", "graph-leak", "container-no-backward", 9)]
