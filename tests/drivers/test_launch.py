"""`gradsan run` starts a program as plain Python would, and refuses bad input clearly."""

import json
import os
import re
import signal
import sys
import textwrap
from pathlib import Path

import harness
import pytest

pytestmark = pytest.mark.slow

STALE = """\
import torch
gain = torch.ones(3, requires_grad=True).exp()
for _ in range(2):
    gain.sum().backward()
"""
UNCLEARED = """\
import torch
w = torch.ones(3, requires_grad=True)
for _ in range(20):
    w.square().sum().backward()
    with torch.no_grad():
        w -= 0.01 * w.grad
"""
SELF_PORTRAIT = """\
import sys
names = {name: str(value) for name, value in globals().items() if name in ("__name__", "__package__")}
print(sorted(globals()), names, __file__, __spec__ and __spec__.name, type(__loader__))
print(sys.argv, sys.path[0], sys.modules["__main__"].__dict__ is globals(), "torch" in sys.modules)
"""


def write(folder, files):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(textwrap.dedent(text), encoding="utf-8")


def run(*arguments, cwd, **options):
    return harness.python("-m", "gradsan", "run", *arguments, cwd=cwd, **options)


@pytest.mark.parametrize(
    "command",
    [
        ["tools/show.py", "--report", "x", "-m", "--", "y"],
        ["-m", "tools.show", "--memory", "--", "-x"],
        ["-m", "tools"],
        ["tools"],
    ],
)
def test_program_sees_what_it_would_under_python(command, tmp_path):
    write(tmp_path, {"tools/show.py": SELF_PORTRAIT, "tools/__main__.py": SELF_PORTRAIT})
    plain, watched = harness.python(*command, cwd=tmp_path), run(*command, cwd=tmp_path)
    assert plain.returncode == 0
    assert watched.stdout == plain.stdout
    assert re.fullmatch("gradsan: no findings.*\n", watched.stderr)


@pytest.mark.skipif(os.name == "nt", reason="writes a script with a #! line")
def test_console_script_on_path(tmp_path):
    write(tmp_path, {"bin/fit": f"#!{sys.executable}\n{STALE}"})
    (tmp_path / "bin/fit").chmod(0o755)
    path = f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}"
    result = harness.gradsan("run", "fit", cwd=tmp_path, env={"PATH": path})
    assert "error[stale-graph]: `gain`" in result.stderr


@pytest.mark.parametrize("ending", ["sys.exit(3)", "sys.exit('no data')", "sys.exit()", "1 / 0"])
def test_exit_status_and_message_are_the_programs(ending, tmp_path):
    write(tmp_path, {"end.py": f"import sys\n{ending}\n"})
    plain, watched = harness.python("end.py", cwd=tmp_path), run("end.py", cwd=tmp_path)
    assert watched.returncode == plain.returncode
    assert re.sub("gradsan: no findings.*\n", "", watched.stderr) == plain.stderr


def test_traceback_and_warnings_are_untouched(tmp_path):
    source = """\
        import os
        os.environ["OMP_NUM_THREADS"] = "2"
        import torch
        from torch.nn.functional import mse_loss
        print(torch.get_num_threads())
        y = torch.ones(3, requires_grad=True).tanh()
        y.grad
        y.grad
        loss = mse_loss(y, torch.ones(1, 3))
        y += 1
        loss.backward()
    """
    write(tmp_path, {"train.py": source})
    plain, watched = harness.python("train.py", cwd=tmp_path), run("train.py", cwd=tmp_path)
    assert plain.stderr.count("UserWarning") == 3
    assert watched.stderr.startswith(plain.stderr + "\nerror[overwritten-value]")
    assert (watched.returncode, watched.stdout) == (plain.returncode, plain.stdout)


@pytest.mark.skipif(os.name == "nt", reason="POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_signal_leaves_a_whole_report(name, tmp_path):
    # A shell starts its background jobs with SIGINT ignored.
    ending = "import os, signal, time\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n"
    ending += f"os.kill(os.getpid(), signal.{name})\ntime.sleep(60)\n"
    write(tmp_path, {"train.py": UNCLEARED + ending})
    result = run("--report", "found.json", "train.py", cwd=tmp_path)
    assert result.returncode == -getattr(signal, name)
    report = json.loads((tmp_path / "found.json").read_bytes())
    assert [finding["rule"] for finding in report["findings"]] == ["uncleared-grad"]
    assert report["complete"] == (name == "SIGINT")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["found.json", "train.py"]


@pytest.mark.skipif(os.name == "nt", reason="POSIX signals")
def test_killed_worker_makes_the_report_partial(tmp_path):
    source = """
        import multiprocessing, os, torch
        def work():
            torch.ones(1, requires_grad=True).sum().backward()
            os.kill(os.getpid(), 9)
        worker = multiprocessing.get_context("fork").Process(target=work)
        worker.start()
        worker.join()
    """
    result = harness.watched(tmp_path, source)
    assert result.report["complete"] is False
    assert re.search("gradsan: partial, .*no findings so far", result.stderr)


@pytest.mark.parametrize("arguments", [["--help"], ["--version"], ["run", "--help"], ["explain"]])
def test_help_never_imports_torch(arguments, tmp_path):
    result = harness.python("-X", "importtime", "-m", "gradsan", *arguments, cwd=tmp_path)
    assert (result.returncode, bool(result.stdout)) == (0, True)
    assert "| torch" not in result.stderr.replace("  ", "")


@pytest.mark.parametrize(
    ("files", "arguments", "words"),
    [
        ({}, ["absent.py"], "absent.py: no such file"),
        ({}, ["-m", "absent"], "No module named absent"),
        ({}, [], "name the script"),
        ({"bad.py": "def f(:\n"}, ["bad.py"], "line 1"),
        ({"bad.py": "\0"}, ["bad.py"], "not valid Python"),
        ({"fit.ipynb": '{"cells": []}'}, ["fit.ipynb"], "%load_ext gradsan"),
        ({}, ["--report", "absent/r.json", "ok.py"], "absent"),
        ({}, ["--report", "r.txt", "ok.py"], ".json, .html, .sarif"),
        ({}, ["--include", "absent", "ok.py"], "cannot include absent"),
        (
            {"pyproject.toml": '[tool.gradsan]\nignore = ["stale-grpah"]'},
            ["ok.py"],
            "'stale-graph'",
        ),
        ({"pyproject.toml": "[tool.gradsan]\nskip = []"}, ["ok.py"], "unknown key 'skip'"),
    ],
)
def test_bad_input_is_refused_before_the_run(files, arguments, words, tmp_path):
    write(tmp_path, {"ok.py": "print('ran')", **files})
    result = harness.gradsan("run", *arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("level", "status"), [(None, 0), ("error", 0), ("warning", 1), ("note", 1)]
)
def test_fail_on(level, status, tmp_path):
    options = ["--fail-on", level] if level else []
    assert harness.watched(tmp_path, UNCLEARED, *options).returncode == status


@pytest.mark.parametrize(
    ("comment", "settings", "count"),
    [
        ("", "", 1),
        ("  # gradsan: ignore[uncleared-grad]", "", 0),
        ("  # gradsan: ignore[graph-leak]", "", 1),
        ("", 'ignore = ["uncleared-grad"]', 0),
        ("", 'select = ["graph-leak"]', 0),
        ("", 'exclude = ["train.py"]', 0),
        ("", 'ignore-parameters = ["w*"]', 0),
        ("", 'ignore-parameters = ["other"]', 1),
    ],
)
def test_suppression(comment, settings, count, tmp_path):
    write(tmp_path, {"pyproject.toml": f"[tool.gradsan]\n{settings}"})
    result = harness.watched(tmp_path, UNCLEARED.replace("backward()", f"backward(){comment}"))
    assert len(result.findings) == result.stderr.count("warning[") == count


def test_the_settings_beside_a_script_count_however_its_path_is_spelled(tmp_path):
    settings = '[tool.gradsan]\nignore = ["uncleared-grad"]'
    write(tmp_path, {"sub/pyproject.toml": settings, "sub/train.py": UNCLEARED})
    assert "no findings" in harness.gradsan("run", "./sub/train.py", cwd=tmp_path).stderr


def test_include_makes_a_package_the_users(tmp_path):
    package = "import torch\ndef squash(x):\n    y = x.tanh()\n    y += 1\n    return y\n"
    write(tmp_path, {"site-packages/layers/__init__.py": package})
    source = "import sys, torch; sys.path.append('site-packages'); import layers\n"
    source += "layers.squash(torch.ones(2, requires_grad=True)).sum().backward()"
    write(tmp_path, {"train.py": source})
    assert "--> train.py:2" in harness.gradsan("run", "train.py", cwd=tmp_path).stderr
    env = {
        "PYTHONPATH": os.pathsep.join([str(tmp_path / "site-packages"), os.environ["PYTHONPATH"]])
    }
    included = run("--include", "layers", "train.py", cwd=tmp_path, env=env)
    assert "--> site-packages/layers/__init__.py:4" in included.stderr


def test_report_stays_where_it_was_asked_for(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    result = harness.watched(tmp_path, f"import os\nos.chdir('elsewhere')\n{STALE}")
    assert result.findings[0]["cause"]["source"].startswith("gain =")


@pytest.mark.parametrize(
    ("encoding", "head", "newline"),
    [("utf-8-sig", "#", "\r\n"), ("latin-1", "# coding: latin-1", "\n"), ("utf-8", "#", "\r")],
)
def test_source_in_any_encoding(encoding, head, newline, tmp_path):
    source = f"{head}\n{STALE}".replace("gain", "größe").replace("    ", "\t")
    (tmp_path / "train.py").write_bytes(source.replace("\n", newline).encode(encoding))
    finding = harness.watched(tmp_path).findings[0]
    assert (finding["names"], finding["cause"]["line"], finding["cause"]["column"]) == (
        ["größe"],
        3,
        9,
    )


def test_watch_gives_findings_and_leaves_no_trace(tmp_path):
    source = """\
        import sys, torch, gradsan
        def state():
            hooks = torch.autograd._engine_run_backward, torch.nn.Module.__init__
            return *hooks, torch.overrides.has_torch_function(()), sys.gettrace(), sys.getprofile()
        before = state()
        try:
            with gradsan.watch() as watch:
                gain = torch.ones(3, requires_grad=True).exp()
                for _ in range(2):
                    gain.sum().backward()
        except RuntimeError:
            print([(f.rule, f.cause.line) for f in watch.findings], state() == before)
    """
    write(tmp_path, {"train.py": source})
    assert harness.plain("train.py", cwd=tmp_path).stdout == "[('stale-graph', 8)] True\n"


def test_a_warning_that_python_shows_once_is_shown_once(tmp_path):
    source = r"""
        import warnings, torch
        pattern = "\d"
        w = torch.ones(3, requires_grad=True)
        optimizer = torch.optim.SGD([w], lr=0.1)
        for _ in range(12):
            warnings.warn("once " + "only")
            w.square().sum().backward()
            optimizer.step()
    """
    result = harness.watched(tmp_path, source, env={"PYTHONWARNINGS": "default"})
    assert [finding["rule"] for finding in result.alarms] == ["uncleared-grad"]
    assert result.stderr.count("once only") == 1
    assert result.stderr.count("invalid escape") <= 1
