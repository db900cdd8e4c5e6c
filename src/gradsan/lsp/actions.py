"""The edits that the editor can offer for findings."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lsprotocol import types

from gradsan.findings.model import Edit, Finding, Fix
from gradsan.findings.settings import IGNORE_COMMENT
from gradsan.lsp.diagnostics import of_finding
from gradsan.lsp.places import Places
from gradsan.source.files import Source
from gradsan.source.patches import overlap

QUICK_FIX = types.CodeActionKind.QuickFix
FIX_ALL = "source.fixAll.gradsan"
_UNSAFE = "unsafe"
_WARNING = "It is meant to change gradients or memory, and nothing was run to prove it."


@dataclass(frozen=True)
class Actions:
    places: Places
    client: types.WorkspaceEditClientCapabilities

    def quick_fixes(self, finding: Finding, source: Source) -> Iterator[types.CodeAction]:
        diagnostics = [of_finding(finding, self.places)]
        if fix := self._possible(finding):
            yield types.CodeAction(
                f"gradsan: {fix.description}{'' if fix.safe else ' (unsafe)'}",
                QUICK_FIX,
                diagnostics,
                is_preferred=fix.safe,
                edit=self._edit(fix.edits, None if fix.safe else fix.description),
            )
        if comment := _ignoring(finding, source):
            title = f"gradsan: ignore {finding.rule} on this line"
            yield types.CodeAction(title, QUICK_FIX, diagnostics, edit=self._edit([comment]))

    def fix_all(self, findings: Sequence[Finding]) -> Iterator[types.CodeAction]:
        edits: list[Edit] = []
        for fix in map(self._possible, findings):
            if fix and fix.safe and not any(overlap(a, b) for a in fix.edits for b in edits):
                edits += fix.edits
        if edits:
            yield types.CodeAction("gradsan: apply all safe fixes", FIX_ALL, edit=self._edit(edits))

    def _possible(self, finding: Finding) -> Fix | None:
        fix = finding.fix
        return fix if fix and all(map(self.places.is_shown, fix.edits)) else None

    def _edit(self, edits: Sequence[Edit], unsafe: str | None = None) -> types.WorkspaceEdit:
        client = self.client
        annotations = None
        if unsafe and client.change_annotation_support:
            annotations = {_UNSAFE: types.ChangeAnnotation(f"{unsafe} (unsafe)", True, _WARNING)}
        changes: dict[tuple[str, int | None], list[types.TextEdit]] = {}
        for edit in dict.fromkeys(edits):
            at, part = self.places.locate(edit), self.places.part(edit)
            first = "".join(self.places.lines(edit)[:1])
            text = edit.text.replace("\n", first[len(first.rstrip("\r\n")) :] or "\n")
            change = types.TextEdit(at.range, text)
            changes.setdefault((at.uri, part.version if part else None), []).append(change)
        # Annotations need the newer form, and Neovim declares only them.
        if not (client.document_changes or client.change_annotation_support):
            return types.WorkspaceEdit(changes={uri: each for (uri, _), each in changes.items()})
        versioned = [
            types.TextDocumentEdit(
                types.OptionalVersionedTextDocumentIdentifier(uri, version),
                [_annotated(change) if annotations else change for change in each],
            )
            for (uri, version), each in changes.items()
        ]
        return types.WorkspaceEdit(document_changes=versioned, change_annotations=annotations)


def _annotated(change: types.TextEdit) -> types.AnnotatedTextEdit:
    return types.AnnotatedTextEdit(_UNSAFE, change.range, change.new_text)


def _ignoring(finding: Finding, source: Source) -> Edit | None:
    """None where the cause's line cannot end in a comment."""
    at = finding.cause
    if comment := IGNORE_COMMENT.search(at.source):
        start, end, text = comment.start(1), comment.start(1), f"{finding.rule}, "
    else:
        start, end = len(at.source.rstrip()), len(at.source)
        text = f"  # gradsan: ignore[{finding.rule}]"
    strings = (
        source.locate(node)
        for node in ast.walk(source.tree)
        if isinstance(node, ast.Constant | ast.JoinedStr) and node.lineno != node.end_lineno
    )
    if at.source.endswith("\\") or any(
        each.cell == at.cell and each.line <= at.line < (each.end_line or 0) for each in strings
    ):
        return None
    return Edit(at.path, at.line, start + 1, at.line, end + 1, text, at.cell)
