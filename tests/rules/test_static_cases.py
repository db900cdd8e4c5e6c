"""The cases: no correct program is accused, and a bug that is found is found on its line."""

import ast
import tomllib
from dataclasses import asdict

import proofreading
import pytest
from harness import CASES, FURTHER
from judging import Case

from gradsan import rules
from gradsan.drivers.checking.analysis import check_source
from gradsan.findings.settings import Settings
from gradsan.source.files import read
from gradsan.source.patches import patch

WITH_STATIC_CHECK = {rule.name for rule, _ in rules.parts("static")}


def programs(*names, roots=(CASES,)):
    paths = sorted(path for root in roots for name in names for path in root.rglob(name))
    return [pytest.param(path, id=path.parent.name) for path in paths]


def alarms(findings):
    return [finding for finding in findings if finding.severity != "note"]


@pytest.mark.parametrize("path", programs("fixed.py", "ok.py", roots=(CASES, FURTHER)))
def test_a_correct_program_is_not_accused(path, tmp_path_factory):
    if path.name == "fixed.py" and path.with_name("fixed").exists():
        Case(path.parent).lay_out(path.name, folder := tmp_path_factory.mktemp("fixed"))
        path = folder / "train.py"
    report = check_source(read(path), Settings())
    assert alarms(report.findings) == []
    assert report.unobserved == ()
    assert proofreading.faults(map(asdict, report.findings), path.parent) == []


@pytest.mark.parametrize("path", programs("bug.py", roots=(CASES, FURTHER)))
def test_the_help_can_be_pasted(path):
    findings = check_source(read(path), Settings()).findings
    assert proofreading.faults(map(asdict, findings), path.parent) == []


@pytest.mark.parametrize("path", programs("bug.py", roots=(CASES / "crash", CASES / "silent")))
def test_the_first_finding_is_on_the_cause(path):
    case = tomllib.loads(path.with_name("case.toml").read_text("utf-8"))
    source = read(path)
    findings = check_source(source, Settings()).findings
    if "check_misses" in case or case["rule"] not in WITH_STATIC_CHECK:
        assert alarms(findings) == []
        return
    accepted = set(case["cause"])
    for node in ast.walk(source.tree):
        if isinstance(node, ast.stmt) and not hasattr(node, "body"):
            lines = set(range(node.lineno, node.end_lineno + 1))
            accepted |= lines if lines.intersection(case["cause"]) else set()
    assert findings[0].cause.line in accepted
    assert len(alarms(findings)) <= 3
    if findings[0].fix:
        after = check_source(patch(source, findings[0].fix.edits).after, Settings())
        assert len(after.findings) < len(findings) or len(alarms(after.findings)) == 0
