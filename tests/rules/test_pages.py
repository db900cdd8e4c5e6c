"""The rule pages, their programs, and `gradsan explain`.

`make docs` writes docs/rules.md anew from the pages, from its table on.
"""

import contextlib
import json
import os
import re
import subprocess
import sys
import textwrap

import harness
import pytest

from gradsan.cli import main
from gradsan.drivers.catalogue import NAMES as RULES
from gradsan.findings.page import page
from gradsan.rules import parts
from gradsan.rules.pages import pages_for_error

DOCS = harness.ROOT / "docs" / "rules.md"
HEADINGS = ["What it is", "What PyTorch says", "Why it happens", "Wrong", "Right", "The fix"]
ONLY_STATIC = sorted(set(RULES) - {rule.name for rule, _ in parts("runtime")})
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
MESSAGES = """
## What PyTorch says

Each rule's messages, current wordings first, with `<word>` for a part that varies. For the other
rules PyTorch says nothing. The messages that need a GPU were not reproduced on one.
[PyTorch's errors](errors.md) says which line `gradsan run` shows for each error.
"""


def table():
    rows = ["| Rule | The problem | Found by |", "|---|---|---|"]
    engines = {"`run`": parts("runtime"), "`check`": parts("static")}
    for rule in RULES:
        commands = [c for c, found in engines.items() if any(r.name == rule for r, _ in found)]
        link = f"[`{rule}`](../src/gradsan/rules/{rule.replace('-', '_')}/page.md)"
        rows.append(f"| {link} | {page(rule).problem} | {', '.join(commands)} |")
    return "\n".join(rows) + "\n"


def messages():
    listed = {rule: "\n".join(page(rule).messages) for rule in RULES}
    return "".join(f"\n### {r}\n\n```text\n{text}\n```\n" for r, text in listed.items() if text)


def docs_with_table():
    by_hand = DOCS.read_text(encoding="utf-8").partition("| Rule |")[0]
    return by_hand + table() + MESSAGES + messages()


def programs(rule):
    """Wrong and right. Without a GPU, `meta` stands in for a device that is not the host."""
    return [text.replace('else "cpu"', 'else "meta"') for text in page(rule).blocks("python")]


def rules_for(text):
    return [found.rule for found in pages_for_error(text)]


@pytest.fixture
def explain(capsys):
    def run(*words):
        status = main(["explain", *words])
        return harness.Result(status, *capsys.readouterr())

    return run


def test_there_is_a_page_for_each_rule_and_no_other():
    pages = (harness.ROOT / "src" / "gradsan" / "rules").glob("*/page.md")
    assert sorted(path.parent.name.replace("_", "-") for path in pages) == sorted(RULES)


@pytest.mark.parametrize("rule", RULES)
def test_page_has_the_fixed_form(rule):
    text = page(rule).text
    assert text.startswith(f"# {rule}\n\n")
    assert re.findall(r"^## (.*)", text, re.M) in (HEADINGS, [*HEADINGS, "Advice to ignore"])
    assert len(page(rule).blocks("python")) == 2
    assert all(re.match(r"[\w.]+(Error|Warning): ", m) for m in page(rule).messages)
    assert set(re.findall(r"`([a-z]+(?:-[a-z]+)+)`", text)) <= set(RULES)
    assert "gradsan.ops" not in text.partition("## The fix")[0]


def test_docs_table_is_that_of_the_pages():
    if os.environ.get("UPDATE_DOCS"):
        DOCS.write_text(docs_with_table(), encoding="utf-8", newline="\n")
    assert DOCS.read_text(encoding="utf-8") == docs_with_table(), "run `make docs`"


@pytest.mark.parametrize("rule", [rule for rule in RULES if rule not in ONLY_STATIC])
def test_wrong_program_gets_its_rule(rule, tmp_path):
    result = harness.watched(tmp_path, programs(rule)[0], env=LOOPBACK)
    assert [finding["rule"] for finding in result.findings[:1]] == [rule], result.stderr
    if result.returncode:
        assert rule in rules_for(result.stderr.partition(f"[{rule}]")[0])


@pytest.mark.parametrize("rule", RULES)
def test_right_program_runs_clean(rule, tmp_path):
    result = harness.watched(tmp_path, programs(rule)[1], env=LOOPBACK)
    assert result.returncode == 0, result.stderr
    assert result.alarms == []
    assert rule not in [finding["rule"] for finding in result.findings]


@pytest.mark.parametrize("rule", ONLY_STATIC)
def test_static_rule_tells_wrong_from_right(rule, tmp_path):
    found = []
    for program in page(rule).blocks("python"):
        (tmp_path / "train.py").write_text(program, encoding="utf-8")
        result = harness.gradsan("check", "--format", "json", "train.py", cwd=tmp_path)
        found.append({finding["rule"] for finding in json.loads(result.stdout)["findings"]})
    assert rule in found[0]
    assert found[1] == set()


INFERRED = "with torch.inference_mode(): x = torch.ones(4)\n"
NO_GRAD_VIEW = "base = w * 2\nwith torch.no_grad(): view = base[:2]\n"
PROVOCATIONS = {
    "stale-graph": ["y = w.exp().sum(); y.backward(); y.backward()"],
    "overwritten-value": ["y = w.exp(); y += 1; y += 1; y.sum().backward()"],
    "leaf-write": ["w -= 1", "w[0] = 1"],
    "view-write": [
        "(w * 2).chunk(2)[1].add_(1)",
        "base = w * 2; view = base.unbind()[0]; base += 1; view * 2",
        "class Same(torch.autograd.Function): forward = staticmethod(lambda ctx, x: x)\n"
        "Same.apply(w * 2).add_(1)",
        NO_GRAD_VIEW + "view += w[:2]",
        NO_GRAD_VIEW + "base += 1; view * 2",
    ],
    "resize-in-graph": ["(w * 2).resize_(8)"],
    "lost-leaf": [
        "torch.optim.SGD([w * 2])",
        "(w * 2).grad",
        "(w * 2).requires_grad = False",
        "torch.nn.Linear(2, 2).bias = w * 2",
        "0.1 * w.grad",
        "w.grad * 0.1",
        "2 * w.grad",
        "w - w.grad",
        "w.grad.zero_()",
        "w.grad.data",
    ],
    "cut-gradient": [
        "torch.autograd.backward([w.sum(), torch.ones(())])",
        "torch.autograd.grad(w.sum(), torch.ones(1))",
        "torch.autograd.grad(w.sum(), torch.ones(1, requires_grad=True))",
        "torch.ones(1).register_hook(print)",
        "torch.ones(1).retain_grad()",
        "w.sum().item().backward()",
        "w.detach().numpy().sum().backward()",
    ],
    "inference-tensor": [
        INFERRED + "x * w",
        INFERRED + "x += 1",
        INFERRED + "x.requires_grad_()",
        INFERRED + "x._version",
        "base = w * 2\nwith torch.inference_mode(): view = base[:2]\nview += w[:2]",
    ],
    "attached-tensor": ["w.numpy()", "copy.deepcopy(w * 2)", "ForkingPickler.dumps(w * 2)"],
    "non-scalar-loss": ["(w * 2).backward()"],
    "graph-leak": ["w.square().sum().backward(create_graph=True)"],
    "lost-update": ["torch.optim.SGD([])"],
    "nan-grad": [
        "warnings.simplefilter('ignore')\n"
        "with torch.autograd.detect_anomaly(): (w * 0).sqrt().sum().backward()",
        "w.grad = w.detach() / 0; torch.nn.utils.clip_grad_norm_(w, 1, error_if_nonfinite=True)",
    ],
    "unregistered-tensor": ["torch.ones(2, 2).double() @ torch.ones(2, 2)"],
    "legacy-api": ["torch.autograd.Variable(w, volatile=True)", "w.sum().data[0]"],
}


def test_messages_are_word_for_word_those_of_the_installed_torch(tmp_path):
    cases = [(rule, code) for rule, codes in PROVOCATIONS.items() for code in codes]
    script = f"""
        import copy, json, warnings
        from multiprocessing.reduction import ForkingPickler
        import torch

        for _, code in {cases!r}:
            w = torch.ones(4, requires_grad=True)
            with warnings.catch_warnings(action="error", category=UserWarning):
                try:
                    exec(code)
                except Exception as error:
                    print(json.dumps(f"{{type(error).__name__}}: {{error}}"))
    """
    (tmp_path / "provoke.py").write_text(textwrap.dedent(script), encoding="utf-8")
    result = harness.plain("provoke.py", cwd=tmp_path)
    for (rule, _), said in zip(cases, map(json.loads, result.stdout.splitlines()), strict=True):
        exact = [re.sub(r"<[a-z]+>|\d+", ".+", re.escape(m)) for m in page(rule).messages]
        assert any(re.match(pattern, said) for pattern in exact), said
        assert rule in rules_for(said)


@pytest.mark.parametrize("rule", RULES)
def test_each_listed_message_finds_just_the_pages_that_list_it(rule):
    for message in page(rule).messages:
        listing = {other for other in RULES if message in page(other).messages}
        assert set(rules_for(message)) == listing
        cut_mid_word = "\n".join(message[i : i + 17] for i in range(0, len(message), 17))
        assert set(rules_for(cut_mid_word)) == listing


@pytest.mark.parametrize(
    ("text", "rules"),
    [
        ("leaf variable has been moved into the graph interior", ["leaf-write"]),
        ("is volatile", ["cut-gradient", "legacy-api"]),
        ("buffers have already been freed", ["stale-graph"]),
        ("RuntimeError: Trying to backward through the gr", ["stale-graph"]),
        ("MODIFIED BY AN INPLACE OPERATION", ["overwritten-value"]),
        ("Cant call numpy on Tensor that requires grad", ["attached-tensor"]),
        ("RuntimeError: CUDA out of memory. Tried to allocate 20.00 MiB (GPU 0", ["graph-leak"]),
        ("│ grad can be implicitly created   │\n│ only for scalar outputs │", ["non-scalar-loss"]),
        ("TypeError: unsupported operand type(s) for +: 'int' and 'str'", []),
        ("AttributeError: 'NoneType' object has no attribute 'group'", []),
        ("RuntimeError: mat1 and mat2 shapes cannot be multiplied (4x3 and 4x3)", []),
        ("RuntimeError", []),
        ("RuntimeError: 42", []),
    ],
)
def test_pasted_text(text, rules):
    assert rules_for(text) == rules


def test_a_warning_before_a_shared_error_puts_its_rule_first():
    error = "AttributeError: 'NoneType' object has no attribute 'data'"
    hook = "cannot register a hook on a tensor that doesn't require gradient"
    assert rules_for(error) == ["lost-leaf", "cut-gradient"]
    assert rules_for(f"{hook}\n{error}") == ["cut-gradient", "lost-leaf"]


def test_explain_alone_lists_the_rules(explain):
    result = explain()
    assert result.returncode == 0
    assert [line.split()[0] for line in result.stdout.splitlines()[: len(RULES)]] == list(RULES)


@pytest.mark.parametrize(
    "words",
    [
        ["stale-graph"],
        ["Stale", "graph"],
        ["error[stale-graph]: `frames` carries the graph of step 1 into step 2"],
        ["Trying", "to", "backward", "---->", "through", "the", "graph", "a", "second", "time"],
    ],
)
def test_explain_shows_the_page(explain, words):
    result = explain(*words)
    assert (result.returncode, result.stdout) == (0, page("stale-graph").text)


def test_explain_takes_a_whole_traceback(explain, tmp_path):
    (tmp_path / "train.py").write_text(page("view-write").blocks("python")[0], encoding="utf-8")
    traceback = harness.plain("train.py", cwd=tmp_path).stderr
    assert explain("-" * 40 + "\n" + traceback).stdout == page("view-write").text


def test_explain_names_every_rule_of_a_shared_error(explain):
    result = explain("unsupported operand type(s) for *: 'float' and 'NoneType'")
    assert result.returncode == 0
    rest = result.stdout.removeprefix(page("lost-leaf").text)
    assert [rule for rule in RULES if rule in rest] == ["lost-leaf", "cut-gradient"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("stale-grpah", "did you mean 'stale-graph'?"),
        ("../../README", "unknown rule"),
        ("KeyError: 'learning rate'", "no rule lists that error"),
    ],
)
def test_explain_refuses_what_it_does_not_know(explain, text, said):
    result = explain(text)
    assert (result.returncode, result.stdout) == (2, "")
    assert said in result.stderr


TYPED = {
    "A gradient is None": "grad is None; gradients are none; param.grad is None after backward; "
    "no gradient; gradients not flowing; missing grads",
    "A gradient is zero": "gradients are zero; grad is 0; vanishing gradients; dead ReLU",
    "A loss, gradient or weight is NaN": "loss is nan; NaN loss; nan; loss becomes inf; "
    "exploding gradients; training diverges; ValueError: found invalid values: tensor([nan, nan])",
    "The loss does not go down": "loss does not decrease; model not learning; loss stuck; "
    "Loss isn\u2019t going down; loss stays the same; it won't converge; accuracy doesn't improve; "
    "loss goes up",
    "Weights do not change": "weights don't update; parameters not changing; weights stay the same",
    "Memory grows": "memory grows; GPU memory keeps increasing; OOM; RAM usage goes up every epoch",
    "Training is slow": "backward is slow; each epoch gets slower",
}


@pytest.mark.parametrize("heading", TYPED)
def test_explain_knows_a_symptom_by_its_usual_wordings(explain, heading):
    for words in TYPED[heading].split("; "):
        result = explain(words)
        assert (result.returncode, result.stdout[: len(heading)]) == (0, heading), words


def test_a_symptom_lists_its_rules_and_the_command_that_settles_it(explain):
    lines = explain("grad", "is", "None").stdout.splitlines()
    assert lines[2].split(maxsplit=1) == ["cut-gradient", page("cut-gradient").problem]
    assert lines[3].startswith("lost-leaf ")
    assert lines[-2].startswith("gradsan why PATTERN SCRIPT ")


def test_words_of_an_error_that_are_a_symptom_too_get_both(explain):
    rest = explain("CUDA out of memory").stdout.removeprefix(page("graph-leak").text)
    assert rest.startswith("\nMemory grows") and "gradsan run --memory" in rest
    assert explain("RuntimeError: CUDA out of memory.").stdout == page("graph-leak").text


def test_explain_does_not_import_torch():
    result = harness.python("-X", "importtime", "-m", "gradsan", "explain", "second", "time")
    assert result.stdout.startswith("# stale-graph")
    assert not re.search(r"\| +torch\b", result.stderr)


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
def test_page_is_typeset_on_a_terminal():
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "gradsan", "explain", "host-copy"]
    environment = {**os.environ, "NO_COLOR": "", "TERM": "xterm"}
    shown = b""
    with subprocess.Popen(command, stdout=theirs, env=environment) as process:
        os.close(theirs)
        with contextlib.suppress(OSError):  # How Linux says that the other end has closed.
            while chunk := os.read(ours, 65536):
                shown += chunk
    os.close(ours)
    assert process.returncode == 0
    assert b"\x1b[" in shown
    assert b"```" not in shown
