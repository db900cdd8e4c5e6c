"""Programs of several files. Each of programs/projects.txt is checked and then run.

There `--- PATH` starts a file, and the line to blame, if any, ends in `# SEVERITY RULE`.
"""

import ast
import json
import re
from pathlib import Path

import harness
import pytest

from gradsan.drivers.checking.analysis import check_file, findings_of
from gradsan.findings.settings import Settings
from gradsan.source.project import Project
from gradsan.static.flow.imports import MOST_FILES

LABEL = re.compile(r"# (error|warning) ([a-z-]+)$")
START = "import runpy, sys\nsys.path[:0] = {!r}\nrunpy.run_path({!r}, run_name='__main__')\n"
CUT = "def given(x):\n    return x.detach()\n"
USE = "import torch\nfrom parts import given\ngiven(torch.ones(2, requires_grad=True)).backward()\n"


def sections(text, mark):
    parts = re.split(rf"^{mark} (.*)\n", text, flags=re.MULTILINE)[1:]
    return dict(zip(parts[::2], parts[1::2], strict=True))


PROJECTS = sections(
    Path(__file__).with_name("programs").joinpath("projects.txt").read_text(), "###"
)


def lay_out(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")


def outcome(path, project=None):
    return check_file(str(path), project or Project(), lambda _: Settings())


def findings(folder, names):
    project = Project()
    return findings_of([outcome(folder / name, project) for name in names])


def alarms(folder, *names):
    return [
        (f.severity, f.rule, Path(f.cause.path).relative_to(folder).as_posix(), f.cause.line)
        for f in findings(folder, names)
        if f.severity != "note"
    ]


@pytest.mark.parametrize("name", PROJECTS)
def test_the_verdict_is_that_of_torch(name, tmp_path):
    lay_out(tmp_path, files := sections(PROJECTS[name], "---"))
    script = next(path for path in files if path.endswith("train.py"))
    labelled = [
        (*label.groups(), path, number)
        for path, text in files.items()
        for number, line in enumerate(text.splitlines(), 1)
        if (label := LABEL.search(line))
    ]
    assert alarms(tmp_path, script) == labelled
    assert alarms(tmp_path, *(path for path in files if path.endswith(".py"))) == labelled
    (tmp_path / "start.py").write_text(START.format([str(Path(script).parent), "src"], script))
    result = harness.plain("start.py", cwd=tmp_path)
    raises = "RuntimeError" in result.stderr
    assert (raises, bool(result.returncode)) == ("# error" in PROJECTS[name],) * 2, result.stderr


def split(text):
    """What needs none of the script's variables moves to parts.py, and keeps its line numbers."""
    body, lines = ast.parse(text).body, text.splitlines()
    imports = [s for s in body if isinstance(s, ast.Import | ast.ImportFrom)]
    moved = [s for s in body if isinstance(s, ast.FunctionDef | ast.ClassDef)]

    def names(node, use):
        return {n.id for n in ast.walk(node) if isinstance(n, ast.Name) and type(n.ctx) is use}

    for _ in list(moved):
        staying = [s for s in body if s not in moved]
        taken = {getattr(s, "name", "") for s in staying}
        taken.update(*(names(s, ast.Store) for s in staying if not hasattr(s, "name")))
        for statement in list(moved):
            own = {n.arg for n in ast.walk(statement) if isinstance(n, ast.arg)}
            own |= names(statement, ast.Store)
            shared = any(isinstance(n, ast.Global) for n in ast.walk(statement))
            if shared or taken & (names(statement, ast.Load) - own):
                moved.remove(statement)
    parts = [""] * len(lines)
    for s in imports + moved:
        span = slice((getattr(s, "decorator_list", None) or [s])[0].lineno - 1, s.end_lineno)
        parts[span] = lines[span]
        if s in moved:
            lines[span] = [f"from parts import {s.name}"] + [""] * (span.stop - span.start - 1)
    return {"train.py": "\n".join(lines), "parts.py": "\n".join(parts)}


def one_file_cases(root, *marks):
    paths = [*root.glob("*/*/bug.py"), *root.glob("*/*/ok.py")]
    alone = (p for p in paths if {f.stem for f in p.parent.glob("*.py")} <= {"bug", "fixed", "ok"})
    return [pytest.param(path, id=path.parent.name, marks=marks) for path in sorted(alone)]


@pytest.mark.parametrize(
    "path", one_file_cases(harness.CASES) + one_file_cases(harness.FURTHER, pytest.mark.exhaustive)
)
def test_splitting_a_program_changes_no_verdict(path, tmp_path):
    def verdict(folder, *names):
        return sorted((severity, rule, line) for severity, rule, _, line in alarms(folder, *names))

    lay_out(tmp_path, split(path.read_text("utf-8")))
    whole, parted = verdict(path.parent, path.name), verdict(tmp_path, "parts.py", "train.py")
    # A function that only another file calls is also walked by itself, which may show a missed bug.
    assert parted == whole or (path.name == "bug.py" and not whole)


def test_a_finding_shows_each_place_from_its_own_file(tmp_path):
    lay_out(tmp_path, {"parts.py": CUT, "train.py": USE})
    (finding,) = findings(tmp_path, ["train.py"])
    places = [(Path(p.path).name, p.line, p.source) for p in (finding.cause, *finding.related)]
    assert places == [("parts.py", 2, "    return x.detach()"), ("train.py", 3, USE.split("\n")[2])]


def test_a_notebook_imports_from_the_folder_above(tmp_path):
    cells = [{"cell_type": "code", "source": s} for s in ("import sys; sys.path.append('..')", USE)]
    lay_out(tmp_path, {"parts.py": CUT, "books/fit.ipynb": json.dumps({"cells": cells})})
    assert alarms(tmp_path, "books/fit.ipynb") == [("error", "cut-gradient", "parts.py", 2)]


def test_only_what_is_used_is_read(tmp_path):
    lay_out(tmp_path, {"parts.py": CUT + "import idle\n", "idle.py": "(", "train.py": USE})
    result = outcome(tmp_path / "train.py")
    assert {Path(path).name for path in result.needs} == {"train.py", "parts.py"}
    assert result.report.unobserved == ()


def test_an_import_that_cannot_be_parsed_is_named_and_unknown(tmp_path):
    lay_out(tmp_path, {"parts.py": CUT + "(", "train.py": USE})
    result = outcome(tmp_path / "train.py")
    assert (result.report.findings, result.problems) == ((), ())
    assert re.fullmatch(
        r"an imported file: cannot parse .*parts.py:3: .*", *result.report.unobserved
    )


def test_a_file_reads_only_so_many_others(tmp_path):
    names = [f"m{number}" for number in range(MOST_FILES + 5)]
    lay_out(tmp_path, {f"{name}.py": "x = 1" for name in names})
    lay_out(tmp_path, {"train.py": "".join(f"import {n}\nprint({n}.x)\n" for n in names)})
    result = outcome(tmp_path / "train.py")
    assert len(result.needs) == MOST_FILES + 1
    assert f"more than {MOST_FILES} other files" in result.report.unobserved[0]


def test_an_import_that_takes_too_long_does_not_hide_the_scripts_own_bug(tmp_path):
    loops = "".join(f"{' ' * depth}for _ in x:\n" for depth in range(1, 19))
    own = "import torch, slow\nslow.go(input())\nw = torch.ones(2, requires_grad=True)\nw += 1\n"
    lay_out(tmp_path, {"slow.py": f"def go(x):\n{loops}{' ' * 19}pass\n", "train.py": own})
    report = outcome(tmp_path / "train.py").report
    assert ([f.rule for f in report.findings], report.unobserved) == (["leaf-write"], ())


def test_an_installed_package_does_not_reach_its_neighbours(tmp_path):
    files = {"parts.py": CUT, "own/__init__.py": "", "own/fit.py": USE + "# backward(\n"}
    lay_out(tmp_path / "site-packages", files)
    assert outcome(tmp_path / "site-packages/own/fit.py").report.findings == ()
    lay_out(tmp_path / "project", files)
    assert len(outcome(tmp_path / "project/own/fit.py").report.findings) == 1
