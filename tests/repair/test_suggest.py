"""Whatever code a finding points at, a recipe gives valid Python or nothing."""

import ast
import random

import harness
import pytest

from gradsan.findings.model import Finding, Location
from gradsan.findings.scene import Scene
from gradsan.repair.candidates import proposals, suggest
from gradsan.rules import RULES, recipes
from gradsan.source.files import read

ROLES = [
    "made",
    "saved",
    "needed",
    "step",
    "leaf",
    "cut",
    "switch",
    "optimizer",
    "backward",
    "retain",
    "store",
    "wipe",
    "crash",
]
KINDS = [(rule, kinds.split()[0]) for rule in RULES for kinds in recipes(rule)]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_findings_at_random_places(seed):
    generator, offered = random.Random(seed), 0
    for path in generator.sample(sorted(harness.CASES.glob("*/*/bug.py")), 6):
        source = read(path)
        kinds = (ast.Call, ast.Assign, ast.AugAssign, ast.Subscript, ast.Attribute, ast.BinOp)
        nodes = [node for node in ast.walk(source.tree) if isinstance(node, kinds)]
        names = [node.id for node in ast.walk(source.tree) if isinstance(node, ast.Name)]
        for rule, kind in KINDS * 2:
            cause, *others = (source.locate(n) for n in generator.choices(nodes, k=3))
            related = tuple(source.locate(generator.choice(nodes), role=role) for role in ROLES)
            finding = Finding(
                rule, "error", "", cause, related, tuple(others),
                kind=kind, names=tuple(generator.choices(names, k=2)),
            )  # fmt: skip
            for rivals in proposals(finding, recipes(rule), lambda _, source=source: source):
                offered += 1
                assert all(ast.parse(p.after.data) for rival in rivals for p in rival.patches)
    assert offered > 20


@pytest.mark.parametrize(
    "content", [None, b"x = (", b"\xff\xfe", b"", b"y = torch.eye(3, requires_grad=True)\n"]
)
def test_nothing_for_a_file_that_is_no_longer_what_ran(tmp_path, content):
    line = "x = torch.eye(3, requires_grad=True)"
    cause = Location("a.py", 1, 5, 1, len(line) + 1, source=line)
    finding = Finding("needless-grad", "note", "", cause, kind="tensor")
    (tmp_path / "a.py").write_text(line)
    assert "+x = torch.eye(3)\n" in suggest(finding, recipes(finding.rule), tmp_path, Scene()).diff
    (tmp_path / "a.py").unlink()
    if content is not None:
        (tmp_path / "a.py").write_bytes(content)
    assert suggest(finding, recipes(finding.rule), tmp_path, Scene()) is None


@pytest.mark.slow
def test_an_edit_in_another_file_goes_by_that_files_variables(project):
    (project.folder / "memory.py").write_text(
        "import torch\n"
        "class Reader(torch.nn.Module):\n"
        "    def __init__(self):\n"
        "        super().__init__()\n"
        "        self.rnn, self.state = torch.nn.LSTM(4, 4), None\n"
        "    def forward(self, x):\n"
        "        out, self.state = self.rnn(x, self.state)\n"
        "        return out\n"
    )
    project.write("""
        from memory import Reader
        model = nn.Sequential(Reader(), net)
        for _ in range(4):
            model(batch()).sum().backward()
    """)
    diff = harness.watched(project.folder).alarms[0]["fix"]["diff"]
    assert diff.startswith("--- memory.py")
    assert "self.state = tuple(part.detach() for part in self.state)" in diff
