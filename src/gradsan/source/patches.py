"""Applying edits to scripts and notebooks. Every byte outside the edits stays as it is."""

import contextlib
import difflib
import io
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from gradsan.errors import GradsanError
from gradsan.files import from_here, rewrite, uninterrupted
from gradsan.findings.model import Edit
from gradsan.source.files import Source, read, split_lines

_NO_NEWLINE = "\n\\ No newline at end of file\n"
_LINE_END = re.compile(r"\r\n|\r|\n")
_QUOTED = re.compile(r'[\x00-\x1f\x7f"\\]|^ | $')  # In the name of a file in a diff.
_JSON_PUNCTUATION = re.compile(r"[\s,:]*")


@dataclass(frozen=True)
class Patch:
    """A file as it was read, and as it should be."""

    before: Source
    after: Source

    @property
    def diff(self) -> str:
        """A unified diff to read, with the file's line ends; for a notebook, one of each cell."""
        path, parts = from_here(self.before.path), []
        for cell, old in self.before.cells.items():
            name = _in_header(path) if cell is None else f"{path}:cell {cell}"
            for line in difflib.unified_diff(old, self.after.cells[cell], name, name):
                is_last = cell is None and not line.endswith("\r")
                parts.append(_ended(line, _NO_NEWLINE if is_last else "\n"))
        return "".join(parts)

    @property
    def exact_diff(self) -> str:
        """The diff for `patch -p0` and `git apply -p0`, which compare bytes and end lines at LF.

        As UTF-8 with `surrogateescape`, it has a script's own bytes, whatever their encoding.
        """
        if self.before.is_notebook:
            return self.diff
        old, new = (
            [line.decode(errors="surrogateescape") for line in io.BytesIO(source.data)]
            for source in (self.before, self.after)
        )
        name = _in_header(from_here(self.before.path))
        return "".join(_ended(x, _NO_NEWLINE) for x in difflib.unified_diff(old, new, name, name))

    def write(self) -> None:
        """Change the file, unless it is patched already. Refuse any other content."""
        path = self.before.path
        now = read(path).data
        if now == self.after.data:
            return
        if now != self.before.data:
            raise GradsanError(f"{path} has changed since it was read, so it was left alone")
        if not os.access(path, os.W_OK):  # Renaming over it would succeed all the same.
            raise GradsanError(f"cannot write {path}: it is read-only")
        try:
            rewrite(Path(path), self.after.data)
        except OSError as error:
            raise GradsanError(f"cannot write {path}: {error.strerror}") from None


def patch(source: Source, edits: Iterable[Edit]) -> Patch:
    """Apply edits of one file in memory. Their places all refer to `source`.

    Equal edits count once, and insertions at one place keep their order. Edits that overlap, lie
    outside the file, or make a script or a cell unparsable raise `GradsanError`.
    """
    by_cell: dict[int | None, list[Edit]] = {}
    for edit in dict.fromkeys(edits):
        if edit.cell not in source.cells:
            raise GradsanError(f"cannot edit {source.path}: it has no code cell {edit.cell}")
        by_cell.setdefault(edit.cell, []).append(edit)
    texts = {cell: _edited(source.cells[cell], group) for cell, group in by_cell.items()}
    text = _with_cells(source.text, texts) if source.is_notebook else texts.get(None, source.text)
    try:
        if source.text.encode(source.encoding) != source.data:
            raise ValueError(f"writing it as {source.encoding} would change other lines")
        after = Source(source.path, text.encode(source.encoding))
        for cell, why in after.broken_cells.items():
            if cell not in source.broken_cells:
                raise GradsanError(why)
    except (ValueError, GradsanError) as error:
        raise GradsanError(f"cannot edit {source.path}: {error}") from None
    return Patch(source, after)


def write_all(patches: Collection[Patch]) -> None:
    """All the files or, if one has changed or cannot be written, none."""
    for patch in patches:
        if read(patch.before.path).data not in (patch.before.data, patch.after.data):
            raise GradsanError(
                f"{patch.before.path} has changed since it was read, so the patch was not applied"
            )
    with uninterrupted(), contextlib.ExitStack() as undo:
        for patch in patches:
            patch.write()
            undo.callback(Patch(patch.after, patch.before).write)
        undo.pop_all()


def overlap(first: Edit, second: Edit) -> bool:
    """Whether two edits of one file cannot both be applied."""
    return (
        first != second
        and first.cell == second.cell
        and (first.line, first.column) < (second.end_line, second.end_column)
        and (second.line, second.column) < (first.end_line, first.end_column)
    )


def _in_header(path: str) -> str:
    """A name ends at its first space unless a tab follows it. Odder ones are quoted as in C."""
    if _QUOTED.search(path):
        return '"' + _QUOTED.sub(lambda odd: f"\\{ord(odd[0]):03o}", path) + '"'
    return path + "\t" * (" " in path)


def _ended(line: str, end: str) -> str:
    return line if line.endswith("\n") else line + end


def _edited(lines: list[str], edits: list[Edit]) -> str:
    text = "".join(lines)
    starts = [0, *accumulate(map(len, lines))]
    widths = [*(len(line.rstrip("\r\n")) for line in lines), 0]

    def offset(edit: Edit, line: int, column: int) -> int:
        if not (1 <= line <= len(widths) and 1 <= column <= widths[line - 1] + 1):
            raise GradsanError(f"cannot edit {edit.path}: it has no line {line}, column {column}")
        return starts[line - 1] + column - 1

    parts, done = [], 0
    for edit in sorted(edits, key=lambda e: (e.line, e.column, e.end_line, e.end_column)):
        start = offset(edit, edit.line, edit.column)
        end = offset(edit, edit.end_line, edit.end_column)
        if not done <= start <= end:
            raise GradsanError(f"cannot edit {edit.path}: two edits overlap on line {edit.line}")
        line_end = _LINE_END.search(text, start) or _LINE_END.search(text)
        new = edit.text
        if edit.line > len(lines) > 0 and done < start and text[-1] not in "\r\n":
            new = "\n" + new  # A new last line, after one that had no end.
        parts += [text[done:start], new.replace("\n", line_end[0] if line_end else "\n")]
        done = end
    return "".join(parts) + text[done:]


def _with_cells(notebook: str, texts: dict[int | None, str]) -> str:
    """Splice new sources into a notebook's JSON: dumping it again would lose its layout."""
    cells = {key: start for key, start, _ in _members(notebook, notebook.index("{"))}["cells"]
    parts, done = [], 0
    for number, (_, cell, _) in enumerate(_members(notebook, cells), 1):
        if number in texts:
            start, end = {key: span for key, *span in _members(notebook, cell)}["source"]
            new = _spelled_like(notebook[start:end], texts[number], notebook.isascii())
            parts += [notebook[done:start], new]
            done = end
    return "".join(parts) + notebook[done:]


def _members(text: str, start: int) -> Iterator[tuple[str, int, int]]:
    """Key, start and end of each value in the valid JSON object or array at `start`."""
    decoder, key, at = json.JSONDecoder(), "", start + 1

    def skip(position: int) -> int:
        gap = _JSON_PUNCTUATION.match(text, position)
        return gap.end() if gap else position

    while text[at := skip(at)] not in "]}":
        if text[start] == "{":
            key, at = decoder.raw_decode(text, at)
            at = skip(at)
        end = decoder.raw_decode(text, at)[1]
        yield key, at, end
        at = end


def _spelled_like(old: str, text: str, ascii_only: bool) -> str:
    """`text` as JSON in the form of `old`: one string, or a list of lines laid out alike."""
    spans = [(start, end) for _, start, end in _members(old, 0)] if old[0] == "[" else []
    if not spans:
        return json.dumps(split_lines(text) if old[0] == "[" else text, ensure_ascii=ascii_only)
    spelling = {json.loads(old[start:end]): old[start:end] for start, end in spans}
    opening, closing = old[: spans[0][0]], old[spans[-1][1] :]
    between = old[spans[0][1] : spans[1][0]] if len(spans) > 1 else "," + opening[1:]
    lines = (spelling.get(s) or json.dumps(s, ensure_ascii=ascii_only) for s in split_lines(text))
    return opening + between.join(lines) + closing
