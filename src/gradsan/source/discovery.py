"""Which files under a folder are the user's code."""

import os
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec

SUFFIXES = (".py", ".ipynb")
_NEVER = {".git", ".hg", ".ipynb_checkpoints", "__pycache__", "node_modules"}
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
Rules = tuple[tuple[Path, GitIgnoreSpec], ...]  # Each .gitignore with its folder, outermost first.


def find_sources(path: str, complain: Callable[[str], None]) -> Iterator[str]:
    """`path` if it is a file; or the scripts and notebooks below it that git does not ignore."""
    if not os.path.isdir(path):
        if os.path.exists(path) and not path.lower().endswith(SUFFIXES):
            complain(f"cannot check {path}: it is neither a .py nor an .ipynb file")
        else:
            yield path
        return
    pending = [(path, _rules_above(Path(os.path.abspath(path)), complain))]
    while pending:
        folder, rules = pending.pop()
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            complain(f"cannot list {folder}: {error.strerror}")
            continue
        rules += _rules_in(Path(os.path.abspath(folder)), complain)
        below = []
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                if not _is_foreign(entry) and not _ignores(rules, entry.path, "/"):
                    below.append((entry.path, rules))
            elif entry.name.lower().endswith(SUFFIXES) and not _ignores(rules, entry.path):
                yield os.path.relpath(entry.path) if path == "." else entry.path
        pending += reversed(below)


def is_found_in(root: str, path: str) -> bool:
    """Whether the file lies below `root`, and git does not ignore it."""
    file = Path(os.path.abspath(path))
    if not file.is_relative_to(root):
        return False
    rules: Rules = ()
    for inner in (*reversed(file.relative_to(root).parents[:-1]), file.relative_to(root)):
        entry = Path(root, inner)
        rules += _rules_in(entry.parent, lambda _: None)
        if _ignores(rules, str(entry), "" if entry == file else "/"):
            return False
    return True


def _is_foreign(folder: os.DirEntry[str]) -> bool:
    marks = (os.path.join(folder.path, mark) for mark in _ENVIRONMENT_MARKS)
    return folder.name in _NEVER or any(map(os.path.exists, marks))


def _rules_in(folder: Path, complain: Callable[[str], None]) -> Rules:
    file = folder / ".gitignore"
    if not os.path.isfile(file):
        return ()
    try:
        lines = file.read_text(encoding="utf-8-sig", errors="surrogateescape").split("\n")
    except OSError as error:
        complain(f"cannot read {file}: {error.strerror}")
        return ()
    # To pathspec, `data/**` names the folder too, and then no `!` line could bring a file back.
    lines = [re.sub(r"/\*\*(/?) *$", r"/**/*\1", line) for line in lines]
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # From `re`, of `[[`.
        return ((folder, GitIgnoreSpec.from_lines(filter(_is_pattern, lines))),)


def _is_pattern(line: str) -> bool:
    """To git, a line that makes no sense, such as `build\\`, matches nothing."""
    try:
        GitIgnoreSpec.from_lines([line])
    except (ValueError, re.error):
        return False
    return bool(line.strip("!/"))


def _rules_above(folder: Path, complain: Callable[[str], None]) -> Rules:
    """Those of the enclosing repository, unless they ignore the very folder that was asked for."""
    rules: Rules = ()
    for parent in (folder, *folder.parents):
        if parent != folder:
            rules = _rules_in(parent, complain) + rules
        if os.path.exists(parent / ".git"):
            return () if _ignores(rules, str(folder), "/") else rules
    return ()


def _ignores(rules: Rules, path: str, ending: str = "") -> bool:
    for folder, spec in reversed(rules):
        relative = Path(os.path.abspath(path)).relative_to(folder).as_posix()
        verdict = spec.check_file(relative + ending).include
        if verdict is not None:
            return verdict
    return False
