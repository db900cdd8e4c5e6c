"""Which code is the user's, and its text as it was when it ran."""

import ast
import contextlib
import importlib.util
import linecache
import os
import site
import sysconfig
import tokenize
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from pathlib import Path
from types import CodeType, FrameType

import gradsan
from gradsan.source import compiling

Span = tuple[int | None, int | None, int | None, int | None]


class Owner(Enum):
    USER = "user"
    TORCH = "torch"  # With the standard library and gradsan: whatever is not a framework.
    FRAMEWORK = "framework"


@dataclass(eq=False)
class Text:
    path: str  # As shown to the user.
    lines: list[str]
    cell: int | None = None
    # By line and offset, the code that was seen to call torch there.
    torch_calls: dict[int, dict[tuple[str, int], CodeType]] = field(default_factory=dict)
    _positions: dict[int, tuple[CodeType, list[Span]]] = field(default_factory=dict)

    @cached_property
    def tree(self) -> ast.Module | None:
        try:
            with compiling.quietly():
                return ast.parse("".join(self.lines))
        except (SyntaxError, ValueError, RecursionError):
            return None

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        nodes = ast.walk(self.tree) if self.tree else ()
        return {child: node for node in nodes for child in ast.iter_child_nodes(node)}

    @cached_property
    def by_last_line(self) -> dict[int | None, list[ast.expr | ast.stmt]]:
        """Expressions and statements, the outer ones first."""
        found: dict[int | None, list[ast.expr | ast.stmt]] = {}
        for node in self.parents:
            if isinstance(node, (ast.expr, ast.stmt)):
                found.setdefault(node.end_lineno, []).append(node)
        return found

    def positions(self, code: CodeType) -> list[Span]:
        """The lines and columns of each instruction. Python reads them from the start only."""
        if id(code) not in self._positions:
            self._positions[id(code)] = code, list(code.co_positions())
        return self._positions[id(code)][1]

    def line(self, number: int) -> str:
        return self.lines[number - 1].rstrip("\r\n") if 0 < number <= len(self.lines) else ""


def _folder(path: str) -> str:
    return os.path.normcase(os.path.realpath(path)) + os.sep


def _package_folders(name: str) -> list[str]:
    try:
        spec = importlib.util.find_spec(name.partition(".")[0])
    except (ImportError, ValueError):
        return []
    if spec is None:
        return []
    inner = name.split(".")[1:]
    if spec.submodule_search_locations is None:
        return [_folder(spec.origin or "")[:-1]]
    return [_folder(os.path.join(top, *inner))[:-1] for top in spec.submodule_search_locations]


def installed_folders(listed: Iterable[str]) -> tuple[str, ...]:
    """On Windows `site` also lists each environment's top folder, where a project may lie."""
    tops = set(map(_folder, site.PREFIXES))
    return tuple(folder for folder in map(_folder, listed) if folder not in tops)


def is_installed(package: str) -> bool:
    return bool(_package_folders(package))


_GENERATED = ("<frozen ", "<eval_with_key>", "<attrs ", "<decorator-gen", "<__array_function__")
_MOST_EXECUTED = 1000


class Texts:
    """Sorts file names by owner, and keeps the text of the user's files."""

    def __init__(self, include: Iterable[str] = ()) -> None:
        self.owners: dict[str, Owner] = {}
        self._root = Path.cwd()
        self._texts: dict[str, Text] = {}
        self._executed: dict[CodeType, Text] = {}
        self._included = [folder for name in include for folder in _package_folders(name)]
        ours = os.path.dirname(gradsan.__file__)
        self._torch = tuple(map(_folder, [ours, *_package_folders("torch")]))
        paths = sysconfig.get_paths()
        self._standard = _folder(paths["stdlib"]), _folder(os.path.dirname(os.__file__))
        self._installed = installed_folders(
            [*site.getsitepackages(), site.getusersitepackages(), paths["scripts"]]
        )

    def owner(self, filename: str) -> Owner:
        owner = self.owners.get(filename)
        if owner is None:
            owner = self.owners[filename] = self._classify(filename)
            if owner is Owner.USER:  # Read now: the file may be edited during a long run.
                self._read(filename)
        return owner

    def _classify(self, filename: str) -> Owner:
        if filename.startswith("<"):
            return Owner.TORCH if filename.startswith(_GENERATED) else Owner.USER
        path = _folder(filename)[:-1]
        if any(
            path in (top, top + ".py") or path.startswith(top + os.sep) for top in self._included
        ):
            return Owner.USER
        if path.startswith(self._torch) or "torchinductor_" in path:
            return Owner.TORCH
        if path.startswith(self._installed) or {"site-packages", "dist-packages"} & {
            *path.split(os.sep)
        }:
            return Owner.FRAMEWORK
        if filename.endswith((".pyx", ".pxd", ".pxi")):
            return Owner.FRAMEWORK
        return Owner.TORCH if path.startswith(self._standard) else Owner.USER

    def _read(self, filename: str) -> Text:
        linecache.checkcache(filename)
        lines = [] if filename == "<string>" else linecache.getlines(filename)
        shown = Path(filename)
        if shown.is_absolute() and shown.is_relative_to(self._root):
            shown = shown.relative_to(self._root)
        text = self._texts[filename] = Text(shown.as_posix(), lines)
        return text

    def text(self, code: CodeType) -> Text:
        name = code.co_filename
        return self._executed.get(hashable(code)) or self._texts.get(name) or self._read(name)

    def known(self) -> list[Text]:
        return list(dict.fromkeys([*self._texts.values(), *self._executed.values()]))

    def refresh(self) -> None:
        """Read edited files again, for a notebook, where they are then usually imported again."""
        for filename, text in list(self._texts.items()):
            linecache.checkcache(filename)
            if text.cell is None and text.lines and linecache.getlines(filename) != text.lines:
                self._read(filename)

    def name_cell(self, filename: str, notebook: str, cell: int) -> None:
        """Say that `filename` is a notebook's cell. A cell that is run again gets a new number."""
        self.owners[filename] = Owner.USER
        lines = linecache.getlines(filename)
        if filename not in self._texts or self._texts[filename].lines != lines:
            self._texts[filename] = Text(notebook, lines)
        self._texts[filename].path, self._texts[filename].cell = notebook, cell

    def name_source(self, filename: str, notebook: str, cell: int, source: str) -> None:
        """The same for a name that many cells share: their functions are known by their code."""
        self.owners[filename] = Owner.USER
        text = self._texts[filename] = Text(notebook, source.splitlines(keepends=True), cell)
        with contextlib.suppress(SyntaxError, ValueError), compiling.quietly():
            code = compile(source, filename, "exec", dont_inherit=True)
            self._executed.update(dict.fromkeys(nested_code(code), text))

    def adopt(self, frame: FrameType) -> None:
        """Find the text of code given to `exec`, among the strings and files its caller names."""
        code, caller = frame.f_code, frame.f_back
        if code.co_name != "<module>" or caller is None or self.text(code).lines:
            return
        if self.owner(caller.f_code.co_filename) is not Owner.USER:
            return
        for path, source in _strings_of(caller, code.co_filename):
            try:
                with compiling.quietly():
                    same = compile(source, code.co_filename, "exec", dont_inherit=True) == code
            except (SyntaxError, ValueError):
                continue
            if same and len(self._executed) < _MOST_EXECUTED:
                text = Text(path, source.splitlines(keepends=True))
                self._executed.update(dict.fromkeys(nested_code(code), text))
                return


def _strings_of(frame: FrameType, filename: str) -> Iterator[tuple[str, str]]:
    named = [frame.f_globals.get(name) for name in frame.f_code.co_names]
    for value in (*frame.f_code.co_consts, *named):
        if isinstance(value, (str, Path)):
            if str(value).endswith(".py") and os.path.isfile(value):
                with tokenize.open(value) as file:
                    yield Path(value).as_posix(), file.read()
            else:
                yield filename, str(value)


def hashable(code: CodeType) -> CodeType:
    """Itself, unless torch.compile has put a dictionary among its constants."""
    try:
        hash(code)
    except TypeError:
        return code.replace(co_consts=(None,) * len(code.co_consts))
    return code


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)
