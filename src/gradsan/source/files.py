"""A user's script or notebook: its bytes, its syntax tree, and the way back from node to place."""

import ast
import io
import json
import os
import re
import stat
import tokenize
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gradsan.errors import GradsanError
from gradsan.findings.model import Edit, Location, character_column
from gradsan.findings.words import size
from gradsan.source import compiling
from gradsan.source.refusals import explained
from gradsan.source.skipping import stand_in

MOST_CODE = 5_000_000  # Bytes of a script, or characters in a notebook's code cells.
MOST_NOTEBOOK = 200_000_000  # Bytes of a notebook with its outputs.
MOST_MAGICS = 200  # In one cell. Each costs another parse of the cell.

Placed = ast.expr | ast.stmt | ast.keyword

_CELL_MAGIC = re.compile(r"\s*%%(\w+)")
_MAGICS_AROUND_PYTHON = {"time", "timeit", "capture", "prun", "debug"}
_TIMED = re.compile(r"(\s*)(%time\s+)(?!(?:for|while|if|with)\b)(\S.*)")
_MAGIC = re.compile(
    r"(\s*)(?:([\w\s,.]+=\s*)?[%!]|\?|[\w.*]+\?{1,2}\s*$"
    r"|(?:pip|conda|cd|ls|cat|cp|mv|rm|mkdir|env|run|load_ext|matplotlib|autoreload)\s)"
)


def split_lines(text: str) -> list[str]:
    """Lines with their ends, as Python counts them: `str.splitlines` also splits at form feeds."""
    return io.StringIO(text, newline="").readlines()


@dataclass(frozen=True)
class Source:
    """One file as it was read. Its properties raise `GradsanError` where it is not valid."""

    path: str
    data: bytes

    @property
    def is_notebook(self) -> bool:
        return self.path.lower().endswith(".ipynb")

    @cached_property
    def encoding(self) -> str:
        """The codec that gives `text` from `data` and back; `utf-8-sig` where there is a BOM."""
        if self.is_notebook:
            return json.detect_encoding(self.data)
        return tokenize.detect_encoding(iter(self.data.splitlines(keepends=True)).__next__)[0]

    @cached_property
    def text(self) -> str:
        """The whole file, with its own line ends."""
        try:
            return self.data.decode(self.encoding)
        except (SyntaxError, ValueError, LookupError) as error:
            raise GradsanError(f"cannot decode {self.path}: {error}; save it as UTF-8") from None

    @cached_property
    def cells(self) -> dict[int | None, list[str]]:
        """Lines of code with their ends, by cell number. A script is the one cell `None`."""
        if not self.is_notebook:
            return {None: split_lines(self.text)}
        try:
            texts = _code_cells(json.loads(self.text))
        except (ValueError, RecursionError) as error:
            raise GradsanError(f"{self.path} is damaged, or is not a notebook: {error}") from None
        except (KeyError, TypeError, AttributeError):
            raise GradsanError(f"{self.path} is not a notebook of format 4") from None
        if sum(map(len, texts.values())) > MOST_CODE:
            raise GradsanError(f"{self.path} has more code than the limit of {size(MOST_CODE)}")
        return {number: split_lines(text) for number, text in texts.items()}

    @property
    def tree(self) -> ast.Module:
        """All the code. In a notebook, `lineno` runs on through the cells: see `locate`."""
        return self._parsed[0]

    @property
    def skipped(self) -> tuple[str, ...]:
        """A message for each cell that cannot be parsed. `tree` has unknown code in its place."""
        return tuple(f"{why}; the cell was skipped" for why in self.broken_cells.values())

    @property
    def broken_cells(self) -> dict[int | None, str]:
        """The numbers of those cells, and what is wrong with each."""
        return self._parsed[1]

    def line(self, lineno: int) -> str:
        """The text of a line of `tree`, without its end."""
        cell, line = self._in_cell(lineno)
        return self.cells[cell][line - 1].rstrip("\r\n")

    def locate(self, node: Placed, label: str = "", role: str = "") -> Location:
        cell, line = self._in_cell(node.lineno)
        last = node.end_lineno or node.lineno
        text = self.line(node.lineno)
        return Location(
            self.path,
            line,
            character_column(text, node.col_offset),
            line + last - node.lineno,
            character_column(self.line(last), node.end_col_offset or 0),
            cell,
            text,
            label=label,
            role=role,
        )

    def segment(self, node: Placed) -> str:
        """The user's own spelling of `node`, with LF between lines."""
        last = node.end_lineno or node.lineno
        lines = [self.line(number).encode() for number in range(node.lineno, last + 1)]
        lines[-1] = lines[-1][: node.end_col_offset]
        lines[0] = lines[0][node.col_offset :]
        return b"\n".join(lines).decode()

    def replacing(self, node: Placed, text: str) -> Edit:
        """The edit that puts `text` in the place of `node`."""
        at = self.locate(node)
        assert at.column and at.end_line and at.end_column
        return Edit(self.path, at.line, at.column, at.end_line, at.end_column, text, at.cell)

    @cached_property
    def _parsed(self) -> tuple[ast.Module, dict[int | None, str]]:
        if not self.is_notebook:
            return self._parse_cell(None), {}
        body: list[ast.stmt] = []
        broken = {}
        for number, lines_before in zip(*self._starts, strict=True):
            try:
                cell = self._parse_cell(number)
            except GradsanError as error:
                broken[number] = str(error)
                cell = ast.Module(stand_in(self.cells[number]), [])
            body += ast.increment_lineno(cell, lines_before).body
        return ast.Module(body, []), broken

    @cached_property
    def _starts(self) -> tuple[list[int | None], list[int]]:
        """The cells' numbers, and how many lines come before each."""
        totals = [0]
        for lines in self.cells.values():
            totals.append(totals[-1] + len(lines))
        return list(self.cells), totals[:-1]

    def _in_cell(self, lineno: int) -> tuple[int | None, int]:
        numbers, before = self._starts
        index = bisect_right(before, lineno - 1) - 1
        return numbers[index], lineno - before[index]

    def _parse_cell(self, number: int | None) -> ast.Module:
        where = self.path if number is None else f"{self.path}:cell {number}"
        try:
            with compiling.quietly():
                if number is None:
                    return ast.parse(self.text)
                return _parse_as_ipython(self.cells[number])
        except SyntaxError as error:
            line = error.lineno or 1
            why = explained(error, "".join(self.cells[number][line - 1 : line]).rstrip("\r\n"))
            raise GradsanError(f"cannot parse {where}:{line}: {why}") from None
        except ValueError as error:
            raise GradsanError(f"cannot parse {where}: {error}") from None
        except (RecursionError, MemoryError):
            raise GradsanError(f"cannot parse {where}: it is nested too deeply") from None


def read(path: str | Path) -> Source:
    name = os.fspath(path)
    most = MOST_NOTEBOOK if Source(name, b"").is_notebook else MOST_CODE
    try:
        status = os.stat(name)
        if not stat.S_ISREG(status.st_mode):
            raise GradsanError(f"cannot read {name}: it is not a regular file")
        if status.st_size > most:
            raise GradsanError(f"{name} is larger than the limit of {size(most)}")
        return Source(name, Path(name).read_bytes())
    except OSError as error:
        raise GradsanError(f"cannot read {name}: {error.strerror}") from None


def _code_cells(notebook: dict) -> dict[int, str]:  # type: ignore[type-arg]
    """Cells are numbered from 1, Markdown ones included. Another language has no cells for us."""
    language = notebook.get("metadata", {}).get("kernelspec", {}).get("language") or "python"
    return {
        number: "".join(cell["source"])
        for number, cell in enumerate(notebook["cells"], 1)
        if cell["cell_type"] == "code" and language.lower().startswith("python")
    }


def _parse_as_ipython(cell: list[str]) -> ast.Module:
    """It takes the indentation of a cell's first line off every line that has it."""
    first = next((line for line in cell if line.strip()[:1] not in ("", "#")), "")
    indent = first[: len(first) - len(first.lstrip(" \t"))]
    tree = _parse_around_magics([line.removeprefix(indent) for line in cell])
    for node in ast.walk(tree) if indent else ():
        place = vars(node)
        for line, column in (("lineno", "col_offset"), ("end_lineno", "end_col_offset")):
            if column in place and cell[place[line] - 1].startswith(indent):
                place[column] += len(indent)
    return tree


def _parse_around_magics(cell: list[str]) -> ast.Module:
    """Only a line that Python refuses is a magic: `% 2` may continue an expression."""
    lines = [line.rstrip("\r\n") for line in cell]
    magic = _CELL_MAGIC.match("".join(cell))
    if magic and magic[1] not in _MAGICS_AROUND_PYTHON:
        return ast.Module([], [])
    for _ in range(MOST_MAGICS + 1):
        try:
            return ast.parse("\n".join(lines))
        except SyntaxError as error:
            if not _blank_magic(lines, (error.lineno or 1) - 1):
                raise
    raise ValueError(f"it has more than {MOST_MAGICS} magics")


def _blank_magic(lines: list[str], index: int) -> bool:
    """Put Python in the place of a magic, keeping the position of any code on its line."""
    line = lines[index] if index < len(lines) else ""
    if timed := _TIMED.match(line):
        lines[index] = timed[1] + "0;".ljust(len(timed[2])) + timed[3]
        return True
    magic = _MAGIC.match(line)
    if magic is None:
        return False
    lines[index] = f"{magic[1]}{magic[2] or ''}_"
    while line.endswith("\\") and (index := index + 1) < len(lines):
        line, lines[index] = lines[index], ""
    return True
