"""Which files under a folder are the user's code."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec

from gradsan.errors import GradsanError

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
    pending = [(path, _rules_above(Path(os.path.abspath(path))))]
    while pending:
        folder, rules = pending.pop()
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            complain(f"cannot list {folder}: {error.strerror}")
            continue
        rules += _rules_in(Path(os.path.abspath(folder)))
        below = []
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                if not _is_foreign(entry) and not _ignores(rules, entry.path, "/"):
                    below.append((entry.path, rules))
            elif entry.name.lower().endswith(SUFFIXES) and not _ignores(rules, entry.path):
                yield os.path.relpath(entry.path) if path == "." else entry.path
        pending += reversed(below)


def _is_foreign(folder: os.DirEntry[str]) -> bool:
    marks = (os.path.join(folder.path, mark) for mark in _ENVIRONMENT_MARKS)
    return folder.name in _NEVER or any(map(os.path.exists, marks))


def _rules_in(folder: Path) -> Rules:
    file = folder / ".gitignore"
    if not os.path.isfile(file):
        return ()
    try:
        lines = file.read_text(encoding="utf-8-sig", errors="surrogateescape").splitlines()
        return ((folder, GitIgnoreSpec.from_lines(lines)),)
    except (OSError, ValueError) as error:
        raise GradsanError(f"cannot read {file}: {error}") from None


def _rules_above(folder: Path) -> Rules:
    """Those of the enclosing repository, unless they ignore the very folder that was asked for."""
    rules: Rules = ()
    for parent in (folder, *folder.parents):
        if parent != folder:
            rules = _rules_in(parent) + rules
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
