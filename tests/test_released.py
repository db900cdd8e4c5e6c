"""What was released goes on working. Add to this file, and take nothing out of it."""

import dataclasses
import importlib
import inspect
import json
import shutil
from importlib import metadata

import harness
import pytest
import torch

from gradsan.drivers.catalogue import NAMES

DATA = harness.ROOT / "tests" / "data"
# Each callable, with arguments that it must go on taking.
CALLS = {
    "gradsan:watch": ((), ["record", "memory", "include"]),
    "gradsan:install": ((), ["report", "record", "memory", "include", "fail_on"]),
    "gradsan:load_ipython_extension": (["shell"], []),
    "gradsan:unload_ipython_extension": (["shell"], []),
    "gradsan.cli:main": (["arguments"], []),
    "gradsan.ops:Scratch": ((), []),
    "gradsan.ops._scratch:Scratch": ((), []),
    "gradsan.ops:leave_one_out_max": (["x", "dim"], []),
    "gradsan.ops:orthogonality_penalty": (["weights", "norm"], []),
}
RULES = """
    stale-graph overwritten-value leaf-write view-write resize-in-graph lost-leaf cut-gradient
    inference-tensor attached-tensor non-scalar-loss unused-parameter graph-leak uncleared-grad
    lost-update nan-grad unregistered-tensor needless-grad unused-graph slice-fill host-copy
    missing-create-graph unused-loss legacy-api
"""
UNCLEARED = """\
import torch
model = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(30):
    model(torch.ones(2)).square().sum().backward()
    optimizer.step()
"""


@pytest.mark.parametrize("name", CALLS)
def test_name_takes_its_arguments(name):
    module, attribute = name.split(":")
    signature = inspect.signature(getattr(importlib.import_module(module), attribute))
    positional, keywords = CALLS[name]
    bound = signature.bind(*positional, **dict.fromkeys(keywords))
    assert list(bound.arguments) == [*positional, *keywords]


def test_bad_input_raises_the_released_error():
    import gradsan
    from gradsan.errors import GradsanError

    with pytest.raises(GradsanError, match="record"):
        gradsan.watch(record="some")


def test_entry_points():
    points = {(p.group, p.name): p for p in metadata.distribution("gradsan").entry_points}
    assert callable(points["console_scripts", "gradsan"].load())
    assert callable(points["pytest11", "gradsan"].load().pytest_addoption)


def test_rules_keep_their_names():
    assert set(RULES.split()) <= set(NAMES)


@pytest.mark.parametrize(
    ("command", "status", "said"),
    [
        ("--version", 0, "gradsan"),
        ("run --report a.html --report a.sarif --memory train.py", 0, "uncleared-grad"),
        ("run --record all --include numpy --fail-on warning -m train", 1, "uncleared-grad"),
        ("run --record auto --fail-on error train.py", 0, "uncleared-grad"),
        *((f"check --format {f} .", 1, "uncleared") for f in ("text", "json", "sarif", "github")),
        ("check --diff --unsafe-fixes train.py", 1, "+    optimizer.zero_grad()"),
        ("check --fix --unsafe-fixes train.py", 0, "1 fixed"),
        ("fix --write --time-limit 60 train.py", 0, "wrote train.py"),
        ("report report-v1.json", 0, "stale-graph"),
        ("report report-v1.json -o a.html", 0, ""),
        ("report report-v1.json --output a.sarif", 0, ""),
        ("explain stale-graph", 0, "# stale-graph"),
    ],
)
def test_command(command, status, said, tmp_path):
    (tmp_path / "train.py").write_text(UNCLEARED)
    shutil.copy(DATA / "report-v1.json", tmp_path)
    result = harness.gradsan(*command.split(), cwd=tmp_path)
    assert result.returncode == status, result.stderr
    assert said in result.stdout + result.stderr
    assert all((tmp_path / word).exists() for word in command.split() if word.startswith("a."))


@pytest.mark.parametrize(
    ("setting", "count"),
    [
        ('select = ["uncleared-grad"]', 1),
        ('select = ["graph-leak"]', 0),
        ("select = []", 0),
        ('ignore = ["uncleared-grad"]', 0),
        ('include = ["numpy"]', 1),
        ('exclude = ["train.py"]', 0),
        ('ignore-parameters = ["model.*"]', 0),
    ],
)
def test_setting(setting, count, tmp_path):
    (tmp_path / "pyproject.toml").write_text(f"[tool.gradsan]\n{setting}\n")
    assert len(harness.watched(tmp_path, UNCLEARED).findings) == count


def test_a_new_report_has_the_keys_of_version_1(tmp_path):
    from gradsan.findings.model import Finding

    stored = json.loads((DATA / "report-v1.json").read_bytes())
    report = harness.watched(tmp_path, UNCLEARED).report
    old, new = stored["findings"][0], report["findings"][0]
    assert report["version"] == 1
    assert stored.keys() <= report.keys()
    assert old.keys() <= new.keys() == {field.name for field in dataclasses.fields(Finding)}
    assert old["cause"].keys() <= new["cause"].keys()


def test_a_model_pickled_with_a_scratch_opens_and_trains():
    model = torch.load(DATA / "scratch-0.1.0.pt", weights_only=False)
    rows = model["scratch"].zeros((2, 1), like=model["layer"].weight)
    rows[0] = model["layer"](torch.ones(2))
    rows.sum().backward()
    assert (rows.tolist(), model["layer"].weight.grad.tolist()) == ([[6], [0]], [[1, 1]])
