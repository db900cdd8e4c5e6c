"""The cases, and what counts as the right verdict on one. The benchmarks use this too."""

import ast
import importlib.util
import json
import shutil
import tomllib
from dataclasses import dataclass
from pathlib import Path

import harness
import pytest
import torch

# These may be deliberate, so a note is verdict enough.
DEBATABLE = {"missing-create-graph", "unused-loss"}


@dataclass
class Case:
    folder: Path

    def __post_init__(self):
        self.labels = tomllib.loads((self.folder / "case.toml").read_text(encoding="utf-8"))

    def __str__(self):
        return self.folder.name

    def skip_unless_it_can_run(self):
        labels = self.labels
        for package in labels.get("needs", ()):
            if not importlib.util.find_spec(package.removesuffix("-ppl").replace("-", "_")):
                pytest.skip(f"{package} is not installed")
        if torch.__version__ < labels.get("torch", "2.6"):
            pytest.skip(f"written for torch {labels['torch']}")
        if "mended" in labels and torch.__version__ >= labels["mended"]:
            pytest.skip(f"no bug from torch {labels['mended']} on")

    def source(self, name):
        return (self.folder / name).read_text(encoding="utf-8")

    def lay_out(self, name, folder):
        """That program as train.py, with the modules that it imports."""
        for path in self.folder.glob("*.py"):
            if path.name == name or path.stem not in ("bug", "fixed", "ok"):
                shutil.copy(path, Path(folder, "train.py" if path.name == name else path.name))
        for path in self.folder.glob("fixed/*.py") if name == "fixed.py" else ():
            shutil.copy(path, folder)

    @property
    def cause_file(self):
        return self.labels.get("cause_file", "train.py")

    @property
    def cause_lines(self):
        """The labelled lines, widened to the whole of any simple statement that spans one."""
        lines = set(self.labels["cause"])
        for node in ast.walk(ast.parse(self.source(self.labels.get("cause_file", "bug.py")))):
            if isinstance(node, ast.stmt) and not hasattr(node, "body"):
                span = set(range(node.lineno, node.end_lineno + 1))
                if span.intersection(self.labels["cause"]):
                    lines |= span
        return lines

    def is_explained_by(self, result):
        """Whether the first finding is on a causing line, with at most two more alarms."""
        lenient = self.labels["symptom"] == "waste" or self.labels["rule"] in DEBATABLE
        lenient = lenient or self.labels.get("debatable")
        findings = result.findings if lenient else result.alarms
        cause = findings[0]["cause"] if findings else {}
        on_line = cause.get("path") == self.cause_file and cause["line"] in self.cause_lines
        return on_line and len(result.alarms) <= 3


def cases(kind, root=harness.CASES):
    return [Case(path.parent) for path in sorted(root.glob(f"{kind}/*/case.toml"))]


def both_ways(folder, source, *options, env=None):
    """Run a program plainly and under gradsan. Each output ends with a hash of all its state."""
    Path(folder, "train.py").write_text(source, encoding="utf-8")
    shutil.copy(harness.ROOT / "tests" / "probe.py", folder)
    plain = harness.plain("probe.py", cwd=folder, env=env)
    command = ("run", "--report", "found.json", *options, "probe.py")
    watched = harness.gradsan(*command, cwd=folder, env=env)
    watched.report = json.loads(Path(folder, "found.json").read_bytes())
    return plain, watched
