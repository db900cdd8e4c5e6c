"""A project's files, each read when a check first needs it, with an editor's unsaved text."""

import os
from collections.abc import Iterable
from functools import cached_property

from gradsan.errors import GradsanError
from gradsan.source.files import Source, read
from gradsan.source.modules import Finder
from gradsan.source.outline import Outline

_MOST_KEPT = 8_000_000  # Bytes of files that stay parsed. A tree takes some 30 times as much.


class File:
    """A source, and what imports need to know of it."""

    def __init__(self, source: Source, real_path: str) -> None:
        self.source, self.real_path = source, real_path

    @cached_property
    def outline(self) -> Outline | str:
        """Or why there is none."""
        try:
            return Outline(self.source.tree.body)
        except GradsanError as error:
            return str(error)


class Project:
    """A file keeps the spelling of its path that is in `paths`, or else the first one asked for."""

    def __init__(self, paths: Iterable[str] = ()) -> None:
        self.finder = Finder()
        self._real = {path: os.path.realpath(path) for path in paths}
        self._spellings = {real: path for path, real in reversed(self._real.items())}
        self._held: dict[str, File] = {}
        self._kept: dict[str, File] = {}  # The one that was last used comes last.
        self._size = 0

    def file(self, path: str) -> File:
        """Raises `GradsanError` for one that cannot be read."""
        real = self._real.get(path) or self._real.setdefault(path, os.path.realpath(path))
        found = self._held.get(real)
        if found is None:
            found = self._drop(real) or File(read(self._spellings.get(real, path)), real)
            self._kept[real] = found
            self._size += len(found.source.data)
            while self._size > _MOST_KEPT:
                self._drop(next(iter(self._kept)))
        return found

    def source(self, path: str) -> Source:
        return self.file(path).source

    def hold(self, source: Source) -> None:
        """`source` stands for the file at its path, until that is forgotten."""
        real = os.path.realpath(source.path)
        self._held[real] = File(source, real)

    def forget(self, path: str) -> None:
        """For a file that changed, came or went."""
        real = self._real.pop(path, None) or os.path.realpath(path)
        self._held.pop(real, None)
        self._drop(real)
        self.finder = Finder()

    def _drop(self, real: str) -> File | None:
        found = self._kept.pop(real, None)
        self._size -= len(found.source.data) if found else 0
        return found
