"""What the editor has open, as sources; and the way between its addresses and our paths."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from lsprotocol import types
from pygls.uris import to_fs_path
from pygls.workspace import TextDocument, Workspace

from gradsan.errors import GradsanError
from gradsan.lsp.jobs import Cells
from gradsan.source.files import Source, split_lines


@dataclass(frozen=True)
class Part:
    """One text in the editor: a script, or a cell."""

    uri: str
    version: int | None
    text: str


@dataclass(frozen=True)
class Document:
    """A script or a notebook at one moment."""

    uri: str
    source: Source
    parts: dict[int | None, Part]  # By the number of the code cell; a script's is None.

    @property
    def cells(self) -> Cells:
        return {cell: split_lines(part.text) for cell, part in self.parts.items()}

    @property
    def broken(self) -> set[str]:
        """The URIs of the parts that do not parse."""
        try:
            return {self.parts[cell].uri for cell in self.source.broken_cells}
        except GradsanError:
            return {part.uri for part in self.parts.values()}


def script(workspace: Workspace, uri: str, path: str) -> Document:
    part = _part(workspace.get_text_document(uri))
    source = Source(path, part.text.encode(errors="replace"))
    with suppress(SyntaxError, ValueError, LookupError):  # Its first lines may name an encoding.
        source = Source(path, part.text.encode(source.encoding.removesuffix("-sig")))
    return Document(uri, source, {None: part})


def notebook(workspace: Workspace, uri: str, path: str) -> Document:
    found = workspace.get_notebook_document(notebook_uri=uri)
    assert found
    parts: dict[int | None, Part] = {}
    cells = []
    for number, cell in enumerate(found.cells, 1):
        text = workspace.get_text_document(cell.document)
        if cell.kind == types.NotebookCellKind.Code and text.language_id == "python":
            parts[number] = _part(text)
            cells.append({"cell_type": "code", "source": text.source})
        else:
            cells.append({"cell_type": "raw"})
    return Document(uri, Source(path, json.dumps({"cells": cells}).encode()), parts)


def _part(text: TextDocument) -> Part:
    return Part(text.uri, text.version, text.source)


def roots(workspace: Workspace) -> list[str]:
    return [path for folder in workspace.folders.values() if (path := to_fs_path(folder.uri))]


def path_of(workspace: Workspace, uri: str, is_notebook: bool) -> str:
    """The real path. What has no file stands in the workspace's first folder, to import from it."""
    path, suffix = to_fs_path(uri), ".ipynb" if is_notebook else ".py"
    if path is None:
        path = os.path.join([*roots(workspace), "."][0], quote(uri, safe="")[-200:] + suffix)
    elif is_notebook and not Source(path, b"").is_notebook:
        path += suffix
    return os.path.realpath(path)


def uri_of(workspace: Workspace, path: str) -> str:
    """Of a file that is not open, by way of the link through which the editor knows its folder."""
    for root in roots(workspace):
        if Path(path).is_relative_to(real := os.path.realpath(root)):
            return Path(root, Path(path).relative_to(real)).as_uri()
    return Path(path).as_uri()
