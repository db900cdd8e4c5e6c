"""The recorder sleeps while the program repeats itself, and wakes for anything new."""

import re
import sys

import harness
import pytest
from judging import cases

pytestmark = pytest.mark.slow

LOOP = """
import torch
w = torch.ones(3, requires_grad=True)
def is_awake():
    return torch._C._len_torch_function_stack() > 0
def step(extra):
    loss = w.square().sum()
    for _ in range(extra):
        loss = loss * 1
    loss.backward()
    w.grad = None
    return is_awake()
"""


def test_sleeps_and_wakes_for_a_new_line_or_a_new_size(tmp_path):
    source = (
        LOOP
        + """
        for phase in [1] * 400, [1] * 400, [2] * 3:
            seen = list(map(step, phase))
            print(seen[0], seen[-1])
    """.replace("\n        ", "\n")
    )
    result = harness.watched(tmp_path, source)
    assert result.stdout == "True False\nTrue False\nTrue True\n"
    assert result.report["steps"] == 803


def test_a_slow_machine_records_the_steps_that_a_fast_one_does(tmp_path):
    source = """
        import time, torch
        optimizer = torch.optim.SGD([w := torch.ones(3, requires_grad=True)], lr=0.001)
        for n in range(7000):
            time.sleep({}) if n == 100 else None
            optimizer.zero_grad(); w.square().sum().backward(); optimizer.step()
            print(n) if torch._C._len_torch_function_stack() else None
    """
    fast, slow = (
        harness.watched(tmp_path, source.format(pause), env={"GRADSAN_WARM_UP": "0"}).stdout
        for pause in (0, 1.5)
    )
    assert fast == slow
    assert any(int(step) > 1000 for step in fast.split())  # It did wake again.


def test_record_all_never_sleeps(tmp_path):
    result = harness.watched(tmp_path, LOOP + "print(all(map(step, [0] * 400)))", "--record", "all")
    assert result.stdout == "True\n"
    assert result.stderr.startswith("gradsan: 400 steps, no findings")


def test_sleeps_in_a_loop_with_no_backward(tmp_path):
    source = (
        LOOP + "seen = [(w + 1, is_awake())[1] for _ in range(40_000)]\nprint(seen[0], seen[-1])"
    )
    assert harness.watched(tmp_path, source).stdout == "True False\n"


def test_the_command_that_it_gives_settles_what_sleep_leaves_a_suspicion(tmp_path):
    source = next(c for c in cases("silent") if str(c) == "drift-empty-mask").source("bug.py")
    (guess,) = harness.watched(tmp_path, source).findings
    (span,) = re.findall(r"`gradsan run --record (\S+) train.py`", guess["notes"][-1])
    (sure,) = harness.watched(tmp_path, source, "--record", span).findings
    assert guess["cause"]["line"] == sure["cause"]["line"] == 14
    assert guess["cause"]["label"].startswith("a suspect")
    assert (sure["severity"], sure["step"]) == ("error", 2501)


def test_set_up_line_is_known_after_the_log_has_turned_over(tmp_path):
    source = """
        import torch
        out = torch.zeros(3, requires_grad=True)
        w = torch.ones(3, requires_grad=True)
        for _ in range(40_000):
            w + 1
        out[0] = w.sum()
    """
    assert harness.watched(tmp_path, source, "--record", "all").findings[0]["cause"]["line"] == 3


def test_warning_is_printed_once_and_at_once(tmp_path):
    source = """
        import sys, torch
        w, history = torch.ones(3, requires_grad=True), []
        for step in range(300):
            loss = w.square().sum()
            loss.backward()
            w.grad = None
            history.append(loss)
            print("past 60\\n" * (step == 60), end="", file=sys.stderr)
    """
    before, _, after = harness.watched(tmp_path, source).stderr.partition("past 60")
    assert (before.count("warning[graph-leak]"), after.count("[graph-leak]")) == (1, 0)


@pytest.mark.parametrize(("thaw", "severities"), [(10**6, ["warning"]), (400, [])])
def test_a_phase_that_ends_is_no_finding(thaw, severities, tmp_path):
    source = f"""
        import torch
        body, head = torch.nn.Linear(2, 2), torch.nn.Linear(2, 1)
        optimizer = torch.optim.SGD([*body.parameters(), *head.parameters()], lr=0.01)
        for step in range(500):
            h = body(torch.ones(2))
            if step < {thaw}:
                h = h.detach()
            optimizer.zero_grad()
            head(h).square().sum().backward()
            optimizer.step()
    """
    result = harness.watched(tmp_path, source)
    assert [finding["severity"] for finding in result.findings] == severities
    assert "note[cut-gradient]" in result.stderr  # Mentioned early, in case the job is long.


LATE = """
import torch
body, head = torch.nn.Linear(2, 2), torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD([*body.parameters(), *head.parameters()], lr=0.001)
def prepare(count):
    return sum(n for n in range(count) if n >= 0)
for step in range(160):
    prepare(BUSY)
    hidden = body(torch.ones(2)).tanh()
    loss = head(hidden).square().sum()
    LINE
    loss.backward()
    optimizer.step()
"""
CLEAR = "; optimizer.zero_grad()"


@pytest.mark.parametrize(
    ("line", "busy", "rule", "cause"),
    [
        ("hidden.add_(1) if step > 140 else None" + CLEAR, 0, "overwritten-value", 11),
        ("hidden.add_(1) if step > 140 else None" + CLEAR, 3000, "overwritten-value", 11),
        ("step < 140 and optimizer.zero_grad()", 0, "uncleared-grad", 12),
    ],
)
def test_wakes_when_a_branch_first_goes_the_other_way(line, busy, rule, cause, tmp_path):
    source = LATE.replace("LINE", line).replace("BUSY", str(busy))
    result = harness.watched(tmp_path, source)
    assert [(f["rule"], f["cause"]["line"]) for f in result.alarms] == [(rule, cause)]
    untraced = any("busy Python code" in text for text in result.report["unobserved"])
    assert untraced == (busy > 0 and sys.version_info < (3, 12))


def test_plain_python_runs_untraced_and_training_after_it_is_watched(tmp_path):
    source = """
        import torch
        from gradsan.runtime.capture.new_lines import gettrace
        total = 0
        for n in range(200_000):
            total += n
        print(gettrace() is None)
        w = torch.ones(2, requires_grad=True)
        for step in range(140):
            y = w.exp()
            if step == 139:
                y.add_(1)
            y.sum().backward()
    """
    result = harness.watched(tmp_path, source)
    assert (result.stdout, [f["cause"]["line"] for f in result.alarms]) == ("True\n", [12])


def test_sleeps_while_every_graph_has_another_size(tmp_path):
    loop = LOOP.replace("w.grad = None", "w.data -= 0.001 * w.grad; w.grad = None")
    result = harness.watched(tmp_path, loop + "print(sum(map(step, range(200, 300))))")
    assert int(result.stdout) < 30


@pytest.mark.parametrize(
    ("line", "rule", "cause"),
    [
        ("(optimizer.zero_grad, int)[step > 100]()", "uncleared-grad", 12),
        ("kept.append((loss.item(), loss)[step > 100])" + CLEAR, "graph-leak", 11),
    ],
)
def test_wakes_for_a_symptom_where_no_branch_tells(line, rule, cause, tmp_path):
    source = (
        LATE.replace("LINE", line).replace("BUSY", "0").replace("torch\n", "torch; kept = []\n", 1)
    )
    alarms = harness.watched(tmp_path, source).alarms
    assert [(f["rule"], f["cause"]["line"]) for f in alarms] == [(rule, cause)]


def test_a_crash_in_sleep_gives_the_command_that_finds_its_cause(tmp_path):
    source = LATE.replace("LINE", "(hidden.add, hidden.add_)[step > 140](1)" + CLEAR)
    source = source.replace("BUSY", "0")
    (guess,) = harness.watched(tmp_path, source).alarms
    (span,) = re.findall(r"`gradsan run --record (\d+:\d+) train.py`", " ".join(guess["notes"]))
    (sure,) = harness.watched(tmp_path, source, "--record", span).alarms
    assert guess["cause"]["line"] != sure["cause"]["line"] == 11
    assert "--record" not in " ".join(sure["notes"])


def test_generated_methods_of_a_library_wake_nothing(tmp_path):
    loop = LOOP.replace("w.grad = None", "w.data -= 0.001 * w.grad; w.grad = None")
    source = f"""{loop}import pstats, functools
for make in [int] * 100 + [functools.partial(pstats.StatsProfile, 1.0, {{}})]:
    make()
    awake = step(0)
print(awake)"""
    assert harness.watched(tmp_path, source).stdout == "False\n"


def test_sleeps_soon_in_code_that_builds_no_graph(tmp_path):
    source = LOOP + "x = torch.ones(2)\nprint([(x + 1, is_awake())[1] for _ in range(4500)][-1])"
    assert harness.watched(tmp_path, source).stdout == "False\n"
