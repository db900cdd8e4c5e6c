"""`gradsan check` as a user runs it. It imports no torch, so new interpreters are cheap."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import jsonschema
import pytest
from harness import CASES, ROOT, python

from gradsan.drivers.checking.analysis import check_source
from gradsan.drivers.checking.batch import FILES_PER_PROCESS
from gradsan.findings.model import Finding, Location, Report
from gradsan.findings.settings import Settings
from gradsan.output.github import to_annotations
from gradsan.output.sarif import to_sarif
from gradsan.source.files import MOST_CODE, read

pytestmark = pytest.mark.slow

SCHEMA = json.loads((Path(__file__).parent / "schema/sarif-2.1.0-rtm.5.json").read_bytes())
SETUP = "import torch as t\nw = t.ones(3, requires_grad=True)\nl\u00e4ufe = []\n"
LOOP = "for _ in range(9):\n    loss = w.sum()\n    loss.backward()\n    l\u00e4ufe.append(loss)\n"
LEAK = SETUP + LOOP
LEGACY = "from torch import ones\nfrom torch.autograd import Variable as V\nx = V(ones(3))  # in\n"


def write(folder, name, text=LEAK, encoding="utf-8"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def notebook(*sources):
    cells = [{"cell_type": "markdown", "metadata": {}, "source": "# Title"}]
    cells += [{"cell_type": "code", "outputs": [], "source": source} for source in sources]
    return json.dumps({"cells": cells, "metadata": {}, "nbformat": 4}, indent=1)


def check(folder, *arguments):
    return python("-m", "gradsan", "check", *arguments, cwd=folder, env={"PYTHONUTF8": "1"})


def found(folder, *paths):
    findings = json.loads(check(folder, "--format", "json", *paths).stdout)["findings"]
    return [Path(finding["cause"]["path"]).as_posix() for finding in findings]


def validate(text):
    log = json.loads(text)
    jsonschema.Draft4Validator(SCHEMA, format_checker=jsonschema.FormatChecker()).validate(log)
    return log["runs"][0]["results"]


def test_text(tmp_path):
    write(tmp_path, "a.py")
    result = check(tmp_path, "a.py")
    assert result.returncode == 1
    assert result.stdout.splitlines()[:4] == [
        "warning[graph-leak]: `l\u00e4ufe` keeps the graph of every pass, so memory grows",
        " --> a.py:7",
        "7 |     l\u00e4ufe.append(loss)",
        "  |     ^^^^^^^^^^^^^^^^^^ the value still has its history",
    ]
    assert result.stdout.endswith("gradsan: 1 warning in 1 file; --unsafe-fixes repairs 1\n")


def test_notes_alone_pass_and_torch_is_not_imported(tmp_path):
    write(tmp_path, "a.py", LEGACY)
    code = "import sys, gradsan.cli as c; print(c.main(['check', 'a.py']), 'torch' in sys.modules)"
    output = python("-c", code, cwd=tmp_path).stdout
    assert "note[legacy-api]" in output
    assert output.endswith("0 False\n")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (LEAK.replace("\n", "\r\n"), "utf-8-sig"),
        (LEAK.replace("\n", "\r"), "utf-8"),
        (LEAK.replace("    ", "\t").rstrip(), "utf-8"),
        (LEAK.replace(" as t\n", " as t  \n\x0c"), "utf-8"),
        ("# coding: cp1252\n" + LEAK.replace("\nw", "; w"), "cp1252"),
    ],
)
def test_the_way_a_file_is_saved_does_not_matter(tmp_path, text, encoding):
    (finding,) = check_source(
        read(write(tmp_path, "\u00fc b.py", text, encoding)), Settings()
    ).findings
    place = finding.cause
    assert place.line == 7
    assert place.source[place.column - 1 : place.end_column - 1] == "l\u00e4ufe.append(loss)"


def test_a_notebook_is_read_in_order_around_its_magics(tmp_path):
    magics = (
        "%matplotlib inline\n!echo it's \\\n  done\nfiles = !ls\nw?\nn = (7\n % 2)\npip install x"
    )
    cells = [SETUP, magics, "%%bash\nfor f in *; do echo $f; done", "", "%%time\n" + LOOP]
    cells[-1] = cells[-1].replace("    loss.backward", "    %time loss.backward")
    path = write(tmp_path, "a.ipynb", notebook(*cells))
    result = check(tmp_path, ".")
    assert " --> a.ipynb:cell 6:5\n" in result.stdout
    (place,) = validate(check(tmp_path, "--format", "sarif", ".").stdout)[0]["locations"]
    assert place["properties"] == {"cell": 6, "line": 5}
    assert check(tmp_path, "--unsafe-fixes", ".").returncode == 0
    cells[-1] = cells[-1].replace("append(loss)", "append(loss.detach())")
    assert path.read_text("utf-8") == notebook(*cells)


def test_folders_honour_gitignore_and_settings(tmp_path):
    (tmp_path / ".git").mkdir()
    write(tmp_path, ".gitignore", "build/\n*_old.py\n")
    write(tmp_path, "src/.gitignore", "!keep_old.py\n/local.py\n")
    write(tmp_path, "pyproject.toml", '[tool.gradsan]\nexclude = ["vendor/"]\n')
    write(tmp_path, "env/pyvenv.cfg", "")
    seen = ["src/keep_old.py", "src/deep/local.py"]
    for name in [*seen, "build/a.py", "src/a_old.py", "src/local.py", "vendor/a.py", "env/a.py"]:
        write(tmp_path, name)
    write(tmp_path, "quiet.py", LEAK.rstrip() + "  # gradsan: ignore[graph-leak]\n")
    assert found(tmp_path, ".") == found(tmp_path, "src", "src/keep_old.py") == seen
    assert found(tmp_path, "build", "src/local.py") == ["build/a.py", "src/local.py"]


def test_many_files_come_out_in_order(tmp_path):
    names = [f"{number:03}.py" for number in range(2 * FILES_PER_PROCESS)]
    for name in names:
        write(tmp_path, name)
    assert found(tmp_path, ".") == names


BAD = {
    "syntax.py": (b"def f(:\n", "cannot parse syntax.py:1"),
    "bytes.py": (b"\n\nx = '\xff'\n", "cannot decode bytes.py"),
    "codec.py": (b"# coding: nonesuch\n", "unknown encoding"),
    "nul.py": (b"x = 1\0\n", "null bytes"),
    "deep.py": (b"x = " + b"[" * 5000 + b"]" * 5000, "nested"),
    "chain.py": (b"import torch.optim\nx = 1" + b" + 1" * 100_000, "nested too deeply"),
    "huge.py": (b"#" * (MOST_CODE + 1), "limit of 5.0 MB"),
    "cut.ipynb": (b'{"cells": [', "is damaged"),
    "list.ipynb": (b"[]", "not a notebook"),
    "cell.ipynb": (notebook("x = 1", "x = = 2").encode(), "cell.ipynb:cell 3:1"),
    "notes.txt": (b"", "neither a .py nor an .ipynb"),
    "absent.py": (None, "cannot read absent.py"),
}


def test_bad_files_are_named_and_the_rest_are_checked(tmp_path):
    write(tmp_path, "a.py")
    for name, (data, _) in BAD.items():
        if data is not None:
            (tmp_path / name).write_bytes(data)
    result = check(tmp_path, "--format", "json", *BAD, "a.py")
    assert result.returncode == 2
    assert len(json.loads(result.stdout)["findings"]) == 1
    for name, (_, complaint) in BAD.items():
        assert any(name in line and complaint in line for line in result.stderr.splitlines())


@pytest.mark.parametrize(
    "body",
    [
        "".join(f"{' ' * n}for _ in w:\n" for n in range(19)) + " " * 19 + "w.sum().backward()",
        "def f(n):\n" + " w.sum().backward(); f(n); f(n); f(n)\n" * 9 + "f(1)",
    ],
)
def test_a_walk_that_is_too_long_ends_and_says_so(tmp_path, body):
    write(tmp_path, "a.py", SETUP + body)
    result = check(tmp_path, "a.py")
    assert (result.returncode, result.stdout) == (0, "gradsan: no findings in 1 file\n")
    assert "not checked: the end of a.py" in result.stderr


def test_fix_makes_only_safe_edits_and_settles(tmp_path):
    leak, legacy = write(tmp_path, "a.py"), write(tmp_path, "b.py", LEGACY)
    for _ in range(2):
        assert check(tmp_path, "--fix", ".").returncode == 1
        assert leak.read_text("utf-8") == LEAK
        assert legacy.read_text("utf-8") == LEGACY.replace("V(ones(3))", "ones(3)")
    assert check(tmp_path, "--fix", "--unsafe-fixes", ".").returncode == 0
    assert leak.read_text("utf-8") == LEAK.replace("(loss)", "(loss.detach())")


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_diff_writes_nothing_and_can_be_applied(tmp_path):
    path = write(tmp_path, "a.py")
    result = check(tmp_path, "--diff", "--unsafe-fixes", "a.py")
    assert path.read_text("utf-8") == LEAK
    assert "1 would be fixed" in result.stderr
    command = ["git", "-c", "core.autocrlf=false", "apply", "-p0"]
    subprocess.run(command, input=result.stdout.encode(), cwd=tmp_path, check=True)
    assert path.read_text("utf-8") == LEAK.replace("(loss)", "(loss.detach())")


def test_sarif_of_every_case_is_valid():
    results = validate(check(CASES, "--format", "sarif", ".").stdout)
    (result,) = (
        result
        for result in results
        if "founding-reused-buffer/bug.py" in json.dumps(result["locations"])
    )
    assert result["locations"][0]["physicalLocation"]["region"]["startLine"] == 10
    assert result["relatedLocations"][0]["message"]["text"]
    (replacement,) = result["fixes"][0]["artifactChanges"][0]["replacements"]
    assert replacement["insertedContent"]["text"] == "    frames.detach_()\n"


def test_users_text_stays_text():
    place = Location(os.path.join("a b", "c,d#.py"), 3)
    report = Report(
        (Finding("graph-leak", "note", "`f[0](x)` 5%\n::error::x", place, (place,) * 2),)
    )
    (result,) = validate(to_sarif(report))
    uri = result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
    assert uri == "a%20b/c%2Cd%23.py"
    assert result["message"]["text"].startswith(r"`f\[0\](x)`")
    (line,) = to_annotations(report).splitlines()
    assert line.startswith("::notice title=gradsan (graph-leak),file=a b/c%2Cd#.py,line=3,")
    assert r"5%25\n::error::x" in line
    assert validate(to_sarif(Report())) == []


def test_the_pre_commit_hook_is_a_working_command(tmp_path):
    hook = (ROOT / ".pre-commit-hooks.yaml").read_text("utf-8")
    assert "\n  language: system\n" in hook
    command = shlex.split(hook.partition("entry: ")[2].partition("\n")[0])
    assert python("-m", *command, write(tmp_path, "a.py")).returncode == 1


KEEPER = "seen = []\ndef keep(value):\n    seen.append(value.exp())\n"
KEEPING = "import log\n" + LEAK + "    log.keep(loss)\n"


def test_one_file_is_checked_with_what_it_imports(tmp_path):
    write(tmp_path, "app/log.py", KEEPER)
    write(tmp_path, "app/a.py", KEEPING)
    write(tmp_path, "app/b.py", KEEPING)
    assert sorted(found(tmp_path, "app/a.py")) == ["app/a.py", "app/log.py"]
    assert "2 warnings in 1 file and its imports" in check(tmp_path, "app/a.py").stdout
    assert "imports" not in check(tmp_path, "app").stdout
    assert sorted(found(tmp_path, "app")) == ["app/a.py", "app/b.py", "app/log.py"]
    write(tmp_path, "pyproject.toml", '[tool.gradsan]\nexclude = ["log.py"]\n')
    assert found(tmp_path, "app/a.py") == ["app/a.py"]


def test_a_programs_files_are_fixed_all_or_none(tmp_path):
    files = {"a.py": KEEPING, "log.py": KEEPER, "other.py": LEAK}
    paths = [write(tmp_path, name, text) for name, text in files.items()]
    # The limit on a file's size stops root too, and only the longer file passes it.
    write(tmp_path, "log.py", long := KEEPER + "#" * 5000)
    limited = "import resource as r, runpy; r.setrlimit(r.RLIMIT_FSIZE, (4000, 4000))\n"
    limited += "runpy.run_module('gradsan', run_name='__main__')"
    result = python("-B", "-c", limited, "check", "--unsafe-fixes", ".", cwd=tmp_path)
    assert result.returncode == 2
    assert "none of a.py, log.py was changed" in result.stderr
    assert "2 warnings in 3 files; 1 fixed" in result.stdout
    assert [path.read_text("utf-8") for path in paths[:2]] == [KEEPING, long]
    result = check(tmp_path, "--unsafe-fixes", "a.py")
    assert (result.returncode, "2 fixed" in result.stdout) == (0, True)
    assert all(".detach())" in path.read_text("utf-8") for path in paths)


def test_no_edit_reaches_what_others_rely_on_or_git_does_not_keep(tmp_path):
    def edited(name, files):
        for path, text in (files | {"app/a.py": files.get("app/a.py", KEEPING)}).items():
            write(tmp_path / name, path, text)
        assert "log.py:3" in check(tmp_path / name, "app").stdout
        return "seen.append" in check(tmp_path / name, "--diff", "--unsafe-fixes", "app").stdout

    assert edited("plain", {"app/log.py": KEEPER})
    user = "import log\n" + SETUP + "log.keep(w)\nlog.seen.pop().sum().backward()\n"
    assert not edited("shared", {"app/log.py": KEEPER, "app/b.py": user})
    assert not edited("ignored", {"app/log.py": KEEPER, "app/.gitignore": "log.py"})
    above = "import sys\nsys.path.append('..')\n" + KEEPING
    assert not edited("outside", {"log.py": KEEPER, "app/a.py": above})


@pytest.mark.skipif(
    not hasattr(os, "sched_getaffinity") or len(os.sched_getaffinity(0)) < 2, reason="no workers"
)
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL, signal.SIGINT])
def test_no_worker_outlives_the_check(tmp_path, number):
    for index in range(2 * FILES_PER_PROCESS):
        write(tmp_path, f"{index}.py", SETUP + LOOP * 30)
    command = [sys.executable, "-m", "gradsan", "check", "."]
    interruptible = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=tmp_path, preexec_fn=interruptible, **pipes) as parent:
        threads = Path(f"/proc/{parent.pid}/task")  # The pool's own starts after its workers.
        children = threads / f"{parent.pid}/children"
        while len(children.read_text().split()) < 2 or len(os.listdir(threads)) < 2:
            assert parent.poll() is None
            time.sleep(0.01)
        parent.send_signal(number)
        # The pipe ends only when the workers, which hold it too, have ended.
        assert parent.communicate(timeout=60)[0] == b""
    assert parent.returncode == (130 if number == signal.SIGINT else -number)
