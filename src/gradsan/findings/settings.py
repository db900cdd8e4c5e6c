"""`[tool.gradsan]` in pyproject.toml, and `# gradsan: ignore[rule]` on a line."""

import difflib
import os
import re
import tomllib
from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from gradsan.errors import GradsanError
from gradsan.findings.model import Finding

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_KEYS = ("select", "ignore", "include", "exclude", "ignore-parameters")
IGNORE_COMMENT = re.compile(r"#\s*gradsan:\s*ignore\b\s*(?:\[([^\]]*))?")


@dataclass(frozen=True)
class Settings:
    root: Path = Path()  # The folder of pyproject.toml, to which `exclude` is relative.
    select: tuple[str, ...] | None = None  # None for all rules.
    ignore: tuple[str, ...] = ()
    include: tuple[str, ...] = ()  # Installed packages that count as the user's code.
    exclude: tuple[str, ...] = ()  # Files to report nothing in, as .gitignore patterns.
    ignore_parameters: tuple[str, ...] = ()

    def allows(self, finding: Finding) -> bool:
        """Whether the user wants to hear of this finding."""
        return (
            (self.select is None or finding.rule in self.select)
            and finding.rule not in self.ignore
            and not self.excludes(finding.cause.path)
            and not (finding.names and all(map(self.ignores_parameter, finding.names)))
            and not comment_suppresses(finding.cause.source, finding.rule)
        )

    def excludes(self, path: str | Path) -> bool:
        if not self.exclude:
            return False
        absolute, root = Path(os.path.abspath(path)), os.path.abspath(self.root)
        return absolute.is_relative_to(root) and self._excluded.match_file(
            absolute.relative_to(root)
        )

    def ignores_parameter(self, name: str) -> bool:
        return any(matches(name, pattern) for pattern in self.ignore_parameters)

    @cached_property
    def _excluded(self) -> "GitIgnoreSpec":
        from pathspec import GitIgnoreSpec

        return GitIgnoreSpec.from_lines(self.exclude)


def matches(name: str, pattern: str) -> bool:
    """A pattern may leave out leading parts: `encoder.*` matches `model.encoder.0.bias`."""
    return fnmatchcase(name, pattern) or fnmatchcase(name, f"*.{pattern}")


def comment_suppresses(line: str, rule: str) -> bool:
    comment = IGNORE_COMMENT.search(line)
    if comment is None:
        return False
    return comment[1] is None or rule in (name.strip() for name in comment[1].split(","))


def load_settings(start: Path, rules: Collection[str]) -> Settings:
    """The nearest `[tool.gradsan]` in the folder `start` or above it."""
    start = Path(os.path.abspath(start))
    for folder in (start, *start.parents):
        path = folder / "pyproject.toml"
        if not os.path.isfile(path):
            continue
        try:
            tools = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("tool")
        except (OSError, ValueError) as error:
            raise GradsanError(f"cannot read the settings in {path}: {error}") from None
        if isinstance(tools, dict) and "gradsan" in tools:
            return _parse(tools["gradsan"], path, rules)
    return Settings(root=start)


def _parse(table: object, path: Path, rules: Collection[str]) -> Settings:
    if not isinstance(table, dict):
        raise GradsanError(f"{path}: tool.gradsan must be a table")
    where = f"{path}: [tool.gradsan]"
    for key, value in table.items():
        require_known(key, _KEYS, "key", where)
        if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
            raise GradsanError(f"{where}: {key} must be a list of strings")
        if key in ("select", "ignore"):
            for rule in value:
                require_known(rule, rules, "rule", f"{where} {key}")
    fields = {key.replace("-", "_"): tuple(value) for key, value in table.items()}
    settings = Settings(path.parent, **fields)
    try:
        settings.excludes(path)
    except (ValueError, re.error) as error:
        raise GradsanError(f"{where} exclude: {error}") from None
    return settings


def require_known(name: str, known: Collection[str], noun: str, where: str) -> None:
    if name not in known:
        close = difflib.get_close_matches(name, known, n=1)
        hint = f"did you mean {close[0]!r}?" if close else f"the {noun}s are {', '.join(known)}"
        raise GradsanError(f"{where}: unknown {noun} {name!r}; {hint}")
