"""Which file an import means, worked out from the folders alone."""

import ast
import os
import sys
from pathlib import Path
from typing import NamedTuple

from gradsan.source import syntax
from gradsan.source.files import Source

# The walk has its own model of these, whatever a folder is called.
_NEVER_LOCAL = {"torch", "numpy", *sys.stdlib_module_names}
_ROOT_MARKS = {".git", ".hg", "pyproject.toml", "setup.py", "setup.cfg"}
_INSTALLED = ("site-packages", "dist-packages")
_PATH_CHANGES = ("sys.path.append", "sys.path.insert", "sys.path.extend")
_MOST_LEVELS_UP = 3  # For a `sys.path` entry that is computed from `__file__`.


class Module(NamedTuple):
    file: str  # Absolute. Empty for a folder with no `__init__.py`.
    folder: str = ""  # Only a package has one.


class Finder:
    """Remembers what it has seen of the folders."""

    def __init__(self) -> None:
        self._folders: dict[str, str] = {}
        self._listings: dict[str, frozenset[str]] = {}
        self._roots: dict[str, tuple[str, ...]] = {}
        self._parts: dict[tuple[str, str], Module | None] = {}

    def folder_of(self, source: Source) -> str:
        """Python looks beside the file that a link points to."""
        if source.path not in self._folders:
            resolve = os.path.realpath if os.path.islink(source.path) else os.path.abspath
            self._folders[source.path] = os.path.dirname(resolve(source.path))
        return self._folders[source.path]

    def is_in_package(self, source: Source) -> bool:
        return bool(self._package(self.folder_of(source)).file)

    def search_path(self, source: Source) -> tuple[str, ...]:
        """Where its absolute imports may lie, the likeliest first."""
        folder = self.folder_of(source)
        if folder not in self._roots:
            self._roots[folder] = self._roots_above(folder)
        return (*_added_to_path(source, folder), *self._roots[folder])

    def absolute(self, dotted: str, importer: str, roots: tuple[str, ...]) -> Module | None:
        top, *rest = dotted.split(".")
        found = []
        for root in roots:
            module = self.within(Module("", root), top, *rest)
            if module is None or module == Module(importer):
                continue
            # An installed package's neighbours are not part of it.
            if not root.endswith(_INSTALLED) or importer.startswith(os.path.join(root, top, "")):
                found.append(module)
        return next((module for module in found if module.file), found[0] if found else None)

    def relative(self, dotted: str, level: int, importer: Source) -> Module | None:
        folder = self.folder_of(importer)
        for _ in range(level - 1):
            folder = os.path.dirname(folder)
        if not dotted:
            return self._package(folder)
        return self.within(Module("", folder), *dotted.split("."))

    def within(self, package: Module, *names: str) -> Module | None:
        for name in names:
            key = package.folder, name
            if key not in self._parts:
                self._parts[key] = self._part(*key) if package.folder else None
            if (part := self._parts[key]) is None:
                return None
            package = part
        return package

    def _part(self, folder: str, name: str) -> Module | None:
        listing, path = self._listing(folder), os.path.join(folder, name)
        inside = self._listing(path) if name in listing else frozenset()
        if "__init__.py" not in inside and f"{name}.py" in listing:
            return Module(f"{path}.py")
        return self._package(path) if inside else None

    def _package(self, folder: str) -> Module:
        regular = "__init__.py" in self._listing(folder)
        return Module(os.path.join(folder, "__init__.py") if regular else "", folder)

    def _listing(self, folder: str) -> frozenset[str]:
        if folder not in self._listings:
            try:
                self._listings[folder] = frozenset(os.listdir(folder))
            except OSError:
                self._listings[folder] = frozenset()
        return self._listings[folder]

    def _roots_above(self, folder: str) -> tuple[str, ...]:
        """Up to the project's root, or else to the first folder that is no package. A package's
        own folder comes last: only a script that is started there imports from it."""
        chain = [folder, *map(str, Path(folder).parents)]
        ends = (
            index
            for index, path in enumerate(chain)
            if path.endswith(_INSTALLED) or self._listing(path) & _ROOT_MARKS
        )
        plain = [not self._package(path).file for path in chain]
        end = max(next(ends, 0), plain.index(True) if True in plain else 0)
        roots = [path for path, is_plain in zip(chain[: end + 1], plain, strict=False) if is_plain]
        sources = [os.path.join(path, "src") for path in roots if "src" in self._listing(path)]
        return tuple(dict.fromkeys([*roots, *sources, *chain[: end + 1]]))


def may_be_local(dotted: str) -> bool:
    return dotted.partition(".")[0] not in _NEVER_LOCAL


def _added_to_path(source: Source, folder: str) -> list[str]:
    """The words in each new entry, from the file's folder or, if it is computed, one above."""
    found = []
    for statement in syntax.statements(source.tree) if "sys.path" in source.text else ():
        call = statement.value if isinstance(statement, ast.Expr) else None
        if isinstance(call, ast.Call) and call.args and syntax.dotted(call.func) in _PATH_CHANGES:
            entry = call.args[-1]
            texts = [n for n in ast.walk(entry) if isinstance(getattr(n, "value", None), str)]
            texts.sort(key=lambda n: (getattr(n, "lineno", 0), getattr(n, "col_offset", 0)))
            words = [getattr(n, "value", "").lstrip("/").replace("\0", "") for n in texts]
            for up in range(1 if isinstance(entry, ast.Constant) else _MOST_LEVELS_UP):
                found.append(os.path.normpath(os.path.join(folder, *[".."] * up, *words)))
    return found
