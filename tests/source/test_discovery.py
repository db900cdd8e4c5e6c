"""Which files a folder yields, held against git itself."""

import os
import subprocess

import pytest

from gradsan.drivers.catalogue import load_settings
from gradsan.errors import GradsanError
from gradsan.source.discovery import find_sources

FILES = ["a.py", "old.py", "keep.py", "build/a.py", "d/a.py", "d/keep.py", "d/e/keep.py"]
ODD = [
    b"build\\",
    b"!",
    b"!/",
    b"\\",
    b"d\\/",
    b"[9-0].py",
    b"[x--].py",
    b"[[x].py",
    b"a[",
    b"\xff\xfe",
    b"# a comment\x0ca.py",
    b"d/**\n!keep.py",
    b"d/**\n!d/**/\n!keep.py",
    b"d/**/",
    b"d/*\r\n!d/keep.py\r",
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("line", ODD)
def test_the_lines_of_a_gitignore_count_as_they_do_for_git(tmp_path, monkeypatch, line):
    monkeypatch.chdir(tmp_path)
    subprocess.run(["git", "init", "-q"], check=True)
    for name in FILES:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / ".gitignore").write_bytes(b"\xef\xbb\xbfold.py\nbuild/\n" + line + b"\n/keep.py\n")
    command = ["git", "-c", f"core.excludesFile={os.devnull}", "check-ignore", *FILES]
    ignored = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert {"old.py", "build/a.py", "keep.py"} <= set(ignored)
    kept = set(FILES) - set(ignored)
    assert set(find_sources(".", pytest.fail)) == kept
    assert set(find_sources("d", pytest.fail)) == {name for name in kept if name[:2] == "d/"}


@pytest.mark.parametrize("pattern", ["build\\", "[z-a]"])
def test_an_odd_pattern_in_the_settings_is_refused(tmp_path, pattern):
    (tmp_path / "pyproject.toml").write_text(f"[tool.gradsan]\nexclude = ['{pattern}']")
    with pytest.raises(GradsanError, match=r"pyproject\.toml: \[tool\.gradsan\] exclude: "):
        load_settings(tmp_path)
