"""What each rule declares agrees with its folder, its checks and its repairs."""

import ast
from pathlib import Path

import pytest

from gradsan import rules
from gradsan.semantics.cuts import CUTS

FOLDER = Path(rules.__file__).parent
each_rule = pytest.mark.parametrize("rule", rules.RULES.values(), ids=lambda rule: rule.name)


def strings_in_checks(rule):
    """With those of the queries that word a finding for their caller."""
    own = (FOLDER / rule.name.replace("-", "_")).glob("runtime*")
    paths = [path for part in own for path in ([part] if part.is_file() else part.rglob("*.py"))]
    text = "".join(path.read_text(encoding="utf-8") for path in paths)
    found = {node.value for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Constant)}
    found |= {"unknown"} if "unexplained(" in text else set()
    found |= {*CUTS, "frozen", "memory"} if "cuts." in text else set()
    return found | {f"{a}{b}" for a in found for b in found if str(b).startswith("-")}


def test_each_folder_is_the_rule_of_its_name():
    folders = [path.parent.name for path in FOLDER.glob("*/__init__.py")]
    assert sorted(folders) == sorted(name.replace("-", "_") for name in rules.RULES)


@each_rule
def test_every_kind_is_emitted(rule):
    """The other way round, a check that emits an undeclared kind fails as it runs."""
    assert set(rule.kinds) <= strings_in_checks(rule)


@each_rule
def test_every_repair_is_for_a_kind_of_its_rule(rule):
    assert {kind for kinds in rules.recipes(rule.name) for kind in kinds.split()} <= {*rule.kinds}


@each_rule
def test_a_cause_precedes_its_symptoms(rule):
    """So no two rules can explain each other away."""
    assert all(rule.precedence < rules.RULES[name].precedence for name in rule.explains)
