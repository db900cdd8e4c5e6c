"""Diffs are given to the real `git apply` and `patch`."""

import os
import subprocess
from pathlib import Path

import harness
import pytest

from gradsan.findings.model import Edit
from gradsan.source.files import read
from gradsan.source.patches import patch

TOOLS = [
    ["git", "-c", "core.autocrlf=false", "apply", "-p0"],
    ["patch", "-p0", "--binary", "--batch", "--fuzz=0"],
]
LEGACY = b"from torch import ones\nfrom torch.autograd import Variable\nx = Variable(ones(3))\n"


def applied(diff, folder, path):
    """What each tool makes of the file."""
    original, results = path.read_bytes(), set()
    for tool in TOOLS:
        subprocess.run(tool, input=diff.encode(errors="surrogateescape"), cwd=folder, check=True)
        results.add(path.read_bytes())
        path.write_bytes(original)
    (result,) = results
    return result


def change(path):
    return patch(read(path), [Edit(str(path), 2, 1, 2, 2, "z")])


@pytest.mark.parametrize(
    "name",
    [
        *("my runs/fit (2).py", " a/b .py", "a.py ", "2024-01-01 10:00:00 a.py", "-a'$*.py"),
        *('"a".py', "a\\b.py", "a\tb\n.py", "\u00fc \u65e5\u3000.py", os.fsdecode(b"\xff a.py")),
    ],
)
def test_any_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(b"x = 1\ny = 2\n")
    Path("link.py").symlink_to(name)
    spellings = (name, path, f"./{name}", f"../{tmp_path.name}/{name}", "link.py")
    (diff,) = {change(spelling).exact_diff for spelling in spellings}
    assert applied(diff, tmp_path, path) == b"x = 1\nz = 2\n"


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbfx = 1\r\ny = 2\r\n",
        b"# coding: latin-1\ny = '\xe4'\n",
        b"x = 1\ry = 2\r",
        b"x = 1  # \x0c\xe2\x80\xa8\ny = 2",
    ],
)
def test_any_bytes(tmp_path, monkeypatch, data):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "a.py").write_bytes(data)
    assert applied(change(path).exact_diff, tmp_path, path) == data.replace(b"y =", b"z =")


@pytest.mark.slow
def test_the_diff_of_check(tmp_path):
    path = tmp_path / "my runs" / "fit 2.py"
    path.parent.mkdir()
    path.write_bytes(LEGACY)
    diff = harness.python("-m", "gradsan", "check", "--diff", path.parent, cwd=tmp_path).stdout
    assert b"x = ones(3)\n" in applied(diff, tmp_path, path)


@pytest.mark.slow
def test_the_diff_of_fix_with_its_evidence(project):
    loop = "for _ in range(8):\n    net(batch()).square().mean().backward()\n    opt.step()\n"
    path = project.folder / "fit 2.py"
    path.write_text(project.program(loop))
    output = harness.gradsan("fix", str(path), cwd=project.folder).stdout
    assert b"opt.zero_grad()" in applied(output, project.folder, path)
