"""Trying a rule's recipes on a finding, in memory."""

import ast
import dataclasses
import io
import os
import tokenize
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from gradsan.errors import GradsanError
from gradsan.findings.model import Edit, Finding, Fix
from gradsan.findings.scene import Scene
from gradsan.repair.code import Unfit
from gradsan.repair.context import Candidate, Recipes, RepairContext
from gradsan.repair.doubts import is_supported
from gradsan.repair.editor import Editor
from gradsan.source.files import Source, read
from gradsan.source.patches import Patch, patch


@dataclass(frozen=True)
class Proposal:
    """A candidate, applied in memory."""

    candidate: Candidate
    patches: tuple[Patch, ...]

    @property
    def diff(self) -> str:
        return "".join(each.diff for each in self.patches)


def proposals(
    finding: Finding, table: Recipes, sources: Callable[[str], Source]
) -> Iterator[list[Proposal]]:
    """Groups of rivals, the best first. A later group is for when no earlier one works."""
    return _proposals(RepairContext(finding, Editor(sources)), table)


def _proposals(context: RepairContext, table: Recipes) -> Iterator[list[Proposal]]:
    seen: set[object] = set()
    for kinds, recipes in table.items():
        for recipe in recipes if context.finding.kind in kinds.split() else ():
            try:
                rivals = [_applied(context.code, candidate) for candidate in recipe(context)]
            except (Unfit, GradsanError, RecursionError):
                continue
            except Exception:  # A recipe that trips over unforeseen syntax has nothing to offer.
                if os.environ.get("GRADSAN_STRICT"):
                    raise
                continue
            if rivals := [rival for rival in rivals if rival.diff and rival.diff not in seen]:
                seen.update(rival.diff for rival in rivals)
                yield rivals


def _applied(code: Editor, candidate: Candidate) -> Proposal:
    edits, patches = [], []
    for path in dict.fromkeys(edit.path for edit in candidate.edits):
        own = [edit for edit in candidate.edits if edit.path == path]
        own = _import_torch(code, code.sources[path], own) + own
        edits += own
        patches.append(patch(code.sources[path], own))
        last = patches[-1]
        if "#" in last.diff and _comments(last.before) - _comments(last.after):
            raise Unfit
    return Proposal(dataclasses.replace(candidate, edits=tuple(edits)), tuple(patches))


def _comments(source: Source) -> Counter[str]:
    tokens = tokenize.generate_tokens(io.StringIO(source.text, newline=None).readline)
    return Counter(token.string.strip() for token in tokens if token.type == tokenize.COMMENT)


def _import_torch(code: Editor, source: Source, edits: Sequence[Edit]) -> list[Edit]:
    body = source.tree.body
    if not any("torch." in edit.text for edit in edits) or code.imports(body[0], "torch"):
        return []
    body = body[1:] if ast.get_docstring(source.tree) is not None else body
    first = next(s for s in body if getattr(s, "module", "") != "__future__")
    return code.insert_before(first, "import torch")


def suggest(finding: Finding, table: Recipes, folder: Path, scene: Scene) -> Fix | None:
    """The first edit that the facts of the run support. Paths are relative to `folder`."""
    code = Editor(lambda path: Source(path, read(folder / path).data))
    context = RepairContext(finding, code, scene)
    for rivals in _proposals(context, table):
        shown = (rival for rival in rivals if not rival.candidate.needs_trial)
        left = [each for each in shown if is_supported(context, each.candidate, each.patches)]
        if len(left) > 1 and any(each.candidate.cuts for each in left):
            return None  # They train differently, and nothing decides between them.
        if left:
            best = left[0]
            return Fix(best.candidate.description, tuple(best.candidate.edits), diff=best.diff)
    return None
