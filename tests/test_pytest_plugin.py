"""The pytest plugin, in real runs of pytest."""

import re
import textwrap
from xml.etree import ElementTree

import pytest
from harness import ROOT, plain, python

pytestmark = pytest.mark.slow

SUITE = """
    import unittest

    import pytest
    import torch
    from torch import nn

    @pytest.fixture
    def model():
        return nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))

    def train(model, clear=True, cut=False, x=None):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for _ in range(8):
            if clear:
                optimizer.zero_grad()
            hidden = model[:2](torch.ones(16, 4) if x is None else x)
            if cut:
                hidden = torch.tensor(hidden.tolist())
            model[2](hidden).square().mean().backward()
            optimizer.step()

    def crash():
        y = torch.ones(2, requires_grad=True).exp()
        y += 1
        y.sum().backward()

    def test_uncleared(model):
        train(model, clear=False)

    def test_right(model):
        train(model)

    def test_uncleared_again(model):
        train(model, clear=False)

    def test_crash():
        crash()

    def test_crash_passed_on():
        try:
            crash()
        except RuntimeError as error:
            raise ValueError("training failed") from error

    def test_crash_in_a_call():
        torch.ones(2, requires_grad=True).add_(1)

    def test_expected_crash():
        with pytest.raises(RuntimeError):
            crash()

    def test_assertion(model):
        before = model[0].weight.clone()
        train(model, cut=True)
        assert not torch.equal(before, model[0].weight)

    def test_other_error(model):
        train(model, cut=True)
        raise KeyError

    def test_note(model):
        train(model, x=torch.ones(16, 4, requires_grad=True))

    @pytest.fixture
    def broken():
        crash()

    def test_fixture(broken):
        pass

    def test_skipped(model):
        pytest.skip()

    @pytest.mark.xfail(strict=True)
    def test_known(model):
        train(model, clear=False)

    @pytest.mark.gradsan
    def test_marked(model):
        train(model, clear=False)

    @pytest.mark.gradsan(allow=["uncleared-grad"])
    class TestAllowed:
        def test_allowed(self, model):
            train(model, clear=False)

        @pytest.mark.gradsan(allow=["graph-leak"])
        def test_only_those(self, model):
            train(model, clear=False, cut=True)

    @pytest.mark.gradsan(allow=["uncleared-grads"])
    def test_misspelt():
        pass

    @pytest.mark.gradsan("uncleared-grad")
    def test_misused():
        pass

    class Case(unittest.TestCase):
        def test_unittest_crash(self):
            crash()

        def test_unittest_silent(self):
            train(nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1)), clear=False)
"""
FOUND = {
    "test_uncleared": ["uncleared-grad"],
    "test_uncleared_again": ["uncleared-grad"],
    "test_crash": ["overwritten-value"],
    "test_crash_passed_on": ["overwritten-value"],
    "test_crash_in_a_call": ["leaf-write"],
    "test_assertion": ["cut-gradient"],
    "test_other_error": [],
    "test_fixture": ["overwritten-value"],
    "test_marked": ["uncleared-grad"],
    "test_only_those": ["cut-gradient"],
    "test_misspelt": [],
    "test_misused": [],
    "test_unittest_crash": ["overwritten-value"],
    "test_unittest_silent": ["uncleared-grad"],
}


def run(folder, source, *options, forked=False):
    """The output, and the text of each failure by the test's name."""
    (folder / "test_it.py").write_text(textwrap.dedent(source), encoding="utf-8")
    command = ["-m", "pytest", "--strict-markers", "--junitxml=out.xml", *options]
    (folder / "start.py").write_text("import sys, pytest\nsys.exit(pytest.console_main())")
    result = plain("start.py", *command[2:], cwd=folder) if forked else python(*command, cwd=folder)
    assert (folder / "out.xml").exists(), result
    cases = ElementTree.parse(folder / "out.xml").iter("testcase")
    bad = ("failure", "error")
    return result, {c.get("name"): part.text for c in cases for part in c if part.tag in bad}


def rules(failures):
    return {name: re.findall(r"(?:error|warning)\[(.*?)\]", t) for name, t in failures.items()}


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    return run(tmp_path_factory.mktemp("suite"), SUITE, "--gradsan", "-rP")


def test_each_test_gets_its_own_findings_and_no_others(watched):
    result, failures = watched
    assert rules(failures) == FOUND
    assert result.returncode == 1
    assert "4 passed, 1 skipped, 1 xfailed" in result.stdout


def test_a_crash_keeps_its_traceback_and_gains_the_cause(watched):
    _, failures = watched
    assert "RuntimeError: one of the variables needed" in failures["test_crash"]
    assert re.search(r"--> test_it.py:25\nE +25 \|     y \+= 1", failures["test_crash"])
    for name in ("test_crash", "test_crash_in_a_call", "test_fixture", "test_unittest_crash"):
        assert not re.search(r"gradsan[/\\]", failures[name])


def test_a_test_that_ran_a_backward_gets_the_closing_line(watched):
    result, failures = watched
    assert "\ngradsan: 8 steps, 1 warning" in failures["test_uncleared"]
    assert "gradsan: 8 steps, 1 warning" in failures["test_assertion"]
    assert "gradsan:" not in failures["test_crash_in_a_call"]
    assert re.search(r"test_right _+\n.*gradsan call -+\ngradsan: 8 steps, no f", result.stdout)
    assert "gradsan: 4 passing tests ran a backward; in 3, every parameter that" in result.stdout
    assert "\n  test_it.py::test_expected_crash: 1 step, no findings, but" in result.stdout


@pytest.mark.skipif(not hasattr(pytest, "Subtests"), reason="needs pytest 9")
def test_a_failure_in_a_subtest_is_diagnosed(tmp_path):
    source = (
        SUITE.partition("    def test_uncleared(")[0]
        + """
    def test_fixture(subtests, model):
        for name in ("first", "again"):
            with subtests.test(name):
                crash()
        with subtests.test("right"):
            train(model)
        with subtests.test("unrelated"):
            raise KeyError
        with subtests.test("silent"):
            train(model, clear=False)
            assert False

    class Case(unittest.TestCase):
        def test_unittest(self):
            with self.subTest("skipped"):
                self.skipTest("no")
            with self.subTest("crash"):
                torch.ones(2, requires_grad=True).add_(1)
    """
    )
    output = run(tmp_path, source, "--gradsan", "-rN", forked=True)[0].stdout
    _, *parts = re.split(r"(?m)^_+ (.*) _+$", output)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    assert rules(sections) == {
        "test_fixture [first]": ["overwritten-value"],
        "test_fixture [again]": ["overwritten-value"],
        "test_fixture [unrelated]": [],
        "test_fixture [silent]": ["uncleared-grad"],
        "test_fixture": [],
        "Case.test_unittest [crash]": ["leaf-write"],
    }
    assert "1 error, 1 warning" in sections["test_fixture"]
    assert not re.search(r"gradsan[/\\]", output)


def test_a_note_is_shown_and_fails_nothing(watched):
    result, failures = watched
    assert "note[needless-grad]" in result.stdout and "test_note" not in failures


def test_a_wrong_marker_is_named(watched):
    _, failures = watched
    assert "did you mean 'uncleared-grad'?" in failures["test_misspelt"]
    assert "allow=[" in failures["test_misused"]


def test_xdist(tmp_path):
    pytest.importorskip("xdist")
    result, failures = run(tmp_path, SUITE, "--gradsan", "-n", "2")
    assert rules(failures) == FOUND
    assert "gradsan: 4 passing tests ran a backward" in result.stdout


def test_without_the_flag_only_marked_tests_are_watched_and_nothing_is_left_behind(tmp_path):
    last = """
    def test_nothing_is_left():
        import sys
        assert sys.gettrace() is None and not torch.overrides._get_current_function_mode_stack()
        assert not hasattr(nn.Module.__init__, "__wrapped__")
    """
    _, failures = run(tmp_path, SUITE + last, forked=True)
    assert {name for name, found in rules(failures).items() if found} == {
        "test_marked",
        "test_only_those",
    }
    assert "test_nothing_is_left" not in failures


def test_watching_starts_only_when_autograd_may_come_into_play(tmp_path):
    source = """
    import types

    import gradsan
    import pytest
    import torch

    def is_watched():
        return bool(torch.overrides._get_current_function_mode_stack())

    @pytest.fixture(scope="module")
    def shared():
        return types.SimpleNamespace(layer=torch.nn.Linear(2, 1))

    @pytest.fixture(scope="module")
    def weight():
        return torch.ones(2, requires_grad=True)

    class Fitter:
        def __call__(self):
            self.write()

        def write(self):
            torch.ones(2, requires_grad=True).add_(1)

    def test_arithmetic():
        assert torch.ones(2).sum() == 2 and not is_watched()

    def test_first_use(shared, weight):
        assert is_watched()

    def test_hidden_module(shared):
        assert not is_watched()
        shared.layer(torch.ones(2))
        assert is_watched()

    def test_given_tensor(weight):
        weight.add_(1)

    def test_through_a_class():
        Fitter()()

    def test_own_watch():
        with gradsan.watch():
            pass
        assert is_watched()

    def test_nothing_is_left():
        assert not is_watched()
    """
    _, failures = run(tmp_path, source, "--gradsan", forked=True)
    assert rules(failures) == {
        "test_given_tensor": ["leaf-write"],
        "test_through_a_class": ["leaf-write"],
    }


@pytest.mark.parametrize("options", [[], ["--gradsan"]])
def test_torch_is_not_imported(tmp_path, options):
    source = f"""
        import sys

        def test_modules():
            assert "torch" not in sys.modules
            ours = {{name for name in sys.modules if name.startswith("gradsan")}}
            assert (ours == {{"gradsan", "gradsan.pytest_plugin"}}) == {not options}
    """
    assert run(tmp_path, source, *options)[0].returncode == 0


def test_the_manuals_examples_and_the_projects_settings(tmp_path):
    page = (ROOT / "docs" / "pytest.md").read_text(encoding="utf-8")
    source = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    _, failures = run(tmp_path, source, forked=True)
    assert list(failures) == ["test_training"]
    assert failures["test_training"].splitlines()[0] in page
    (tmp_path / "pyproject.toml").write_text('[tool.gradsan]\nignore = ["uncleared-grad"]\n')
    assert run(tmp_path, source, forked=True)[0].returncode == 0
