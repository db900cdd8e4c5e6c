"""Applying the edits that a check found. A program's files are changed all or not at all."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from gradsan.drivers.checking.analysis import Outcome, SettingsOf, check_file, findings_of
from gradsan.errors import GradsanError
from gradsan.findings.model import Edit
from gradsan.source.patches import Patch, overlap, patch, write_all
from gradsan.source.project import Project

_MOST_ROUNDS = 10  # One fix may uncover the next.


@dataclass
class Repairs:
    """Edits in memory, for the files whose `outcomes` are given by path."""

    outcomes: dict[str, Outcome]
    settings_of: SettingsOf
    patches: dict[str, Patch] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    _fixes: list[set[str]] = field(default_factory=list)  # The files that each has changed.
    _together: list[set[str]] = field(default_factory=list)
    _refused: set[str] = field(default_factory=set)  # Files whose edits do not go together.

    @property
    def count(self) -> int:
        return sum(paths <= self.patches.keys() for paths in self._fixes)

    def make(self, unsafe: bool) -> None:
        project = Project(self.outcomes)
        for _ in range(_MOST_ROUNDS):
            if not (chosen := self._choose(unsafe)):
                break
            for path, edits in chosen.items():
                try:
                    made = patch(project.source(path), edits)
                except GradsanError as error:
                    self.problems.append(str(error))
                    self._refused.add(path)
                    continue
                project.hold(made.after)
                self.patches[path] = Patch(self.patches.get(path, made).before, made.after)
            self._check_again(chosen, project)
        self._give_up(path for group in self._groups() if group & self._refused for path in group)

    def write(self) -> None:
        unwritten: set[str] = set()
        for group in self._groups():
            try:
                write_all([self.patches[path] for path in sorted(group)])
            except GradsanError as error:
                others = f"; none of {', '.join(sorted(group))} was changed" * (len(group) > 1)
                self.problems.append(f"{error}{others}")
                unwritten |= group
        self._give_up(unwritten)

    def _give_up(self, paths: Iterable[str]) -> None:
        dropped = {path for path in list(paths) if self.patches.pop(path, None)}
        if not dropped:
            return
        project = Project(self.outcomes)
        for made in self.patches.values():
            project.hold(made.after)
        self._check_again(dropped, project)

    def _choose(self, unsafe: bool) -> dict[str, list[Edit]]:
        chosen: dict[str, list[Edit]] = {}
        for finding in findings_of(self.outcomes.values()):
            fix = finding.fix
            if fix and (fix.safe or unsafe) and self._refused.isdisjoint(e.path for e in fix.edits):
                if not any(overlap(a, b) for a in fix.edits for b in chosen.get(a.path, ())):
                    for edit in fix.edits:
                        chosen.setdefault(edit.path, []).append(edit)
                    self._fixes.append({edit.path for edit in fix.edits})
        for outcome in self.outcomes.values():
            edits = (edit for f in outcome.report.findings if f.fix for edit in f.fix.edits)
            self._together.append({edit.path for edit in edits if edit.path in chosen})
        return chosen

    def _check_again(self, paths: Iterable[str], project: Project) -> None:
        changed = set(map(os.path.realpath, paths))
        for path, outcome in self.outcomes.items():
            if not changed.isdisjoint(outcome.needs):
                self.outcomes[path] = check_file(path, project, self.settings_of)

    def _groups(self) -> Iterator[set[str]]:
        """Files are linked by a walk that has edits in both."""
        groups: dict[str, set[str]] = {}
        for paths in self._together:
            group = paths.union(*(groups.get(path, ()) for path in paths))
            groups.update(dict.fromkeys(group, group))
        return (groups[path] for path in self.patches if path == min(groups[path]))
