"""gradsan's places as the editor counts them."""

import os
from dataclasses import dataclass

from lsprotocol import types
from pygls.workspace import Workspace

from gradsan.findings.model import Edit, Location
from gradsan.lsp.documents import Document, Part, uri_of
from gradsan.lsp.jobs import Cells

TOP = types.Range(types.Position(0, 0), types.Position(0, 0))


@dataclass(frozen=True)
class Places:
    workspace: Workspace
    open: dict[str, Document]
    texts: dict[str, Cells]  # Those that the places refer to.

    def part(self, place: Location | Edit) -> Part | None:
        document = self.open.get(os.path.realpath(place.path))
        return document.parts.get(place.cell) if document else None

    def is_shown(self, place: Location | Edit) -> bool:
        """A cell has an address only while the editor shows its notebook as one."""
        return place.cell is None or self.part(place) is not None

    def locate(self, place: Location | Edit) -> types.Location:
        path = os.path.realpath(place.path)
        known = self.part(place) or self.open.get(path)
        uri = known.uri if known else uri_of(self.workspace, path)
        if not self.is_shown(place):
            return types.Location(uri, TOP)
        start = self._position(place, place.line, place.column or 1)
        end = self._position(place, place.end_line or place.line, place.end_column)
        return types.Location(uri, types.Range(start, end))

    def label(self, place: Location, text: str) -> str:
        return text if self.is_shown(place) else f"cell {place.cell}, line {place.line}: {text}"

    def lines(self, place: Location | Edit) -> list[str]:
        return self.texts[place.path].get(place.cell, [])

    def _position(self, place: Location | Edit, line: int, column: int | None) -> types.Position:
        text = "".join(self.lines(place)[line - 1 : line]).rstrip("\r\n")
        before = text if column is None else text[: column - 1]
        return types.Position(line - 1, self.workspace.position_codec.client_num_units(before))
