"""Where something happened: the chain of the user's calls, captured cheaply and read later."""

from __future__ import annotations

import ast
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import CodeType, FrameType
from typing import Literal, TypeVar, final

from gradsan.findings.model import Location, character_column
from gradsan.source.syntax import Function
from gradsan.source.texts import Owner, Text, Texts

RELAY = "<gradsan relay>"  # The name of frames that only borrow a caller's file and line.
# torch.compile goes on after a graph in a function of this name, which the original one calls.
_RESUMED = re.compile(r"torch_dynamo_resume_in_(\w+)_at_\d+$")
_MOST_SITES = 20_000
_RECURSION = 8  # A chain of calls ends where one function has appeared so often.
_USER, _FRAMEWORK = Owner.USER, Owner.FRAMEWORK
Role = Literal[
    "", "model", "function"
]  # The forward of a module, or of a custom autograd function.
N = TypeVar("N", bound=ast.AST)


@final
@dataclass(eq=False)
class Place:
    """A node of the user's source."""

    text: Text
    node: ast.AST | None
    line: int
    function: str = ""

    def at(self, node: ast.AST) -> Place:
        return Place(self.text, node, getattr(node, "lineno", self.line), self.function)

    def ancestors(self) -> Iterator[ast.AST]:
        """The node and what encloses it, up to and including its function or module."""
        node = self.node
        while node is not None:
            yield node
            if isinstance(node, Function) and node is not self.node:
                return
            node = self.text.parents.get(node)

    def enclosing(self, *kinds: type[N]) -> N | None:
        return next((node for node in self.ancestors() if isinstance(node, kinds)), None)

    @property
    def statement(self) -> ast.stmt | None:
        return self.enclosing(ast.stmt)

    @property
    def scope(self) -> ast.AST | None:
        return next(reversed(list(self.ancestors())), None)

    @property
    def calls_torch(self) -> bool:
        """Whether this very node was seen to, as `x[0]` does for a tensor and not for a list."""
        lines = range(self.line, (getattr(self.node, "end_lineno", None) or self.line) + 1)
        return any(
            Call(code, offset, line, self.text, "").place.node is self.node
            for line in lines
            for (_, offset), code in list(self.text.torch_calls.get(line, {}).items())
        )

    def location(self, label: str = "", role: str = "", step: int | None = None) -> Location:
        node, line = self.node, self.line
        column = end_line = end_column = None
        if isinstance(node, (ast.expr, ast.stmt)) and node.end_lineno and node.end_col_offset:
            end_line = node.end_lineno
            start = self.text.line(line)
            indent = len(start) - len(start.lstrip())
            offset = node.col_offset if node.lineno == line else indent
            column = character_column(start, offset)
            end_column = character_column(self.text.line(end_line), node.end_col_offset)
        text = self.text
        return Location(
            text.path,
            line,
            column,
            end_line,
            end_column,
            text.cell,
            text.line(line),
            self.function,
            label,
            role,
            step,
        )


@final
@dataclass(eq=False)
class Call:
    """One frame of user code, stopped at one instruction."""

    code: CodeType
    offset: int
    line: int
    text: Text
    role: Role

    @cached_property
    def place(self) -> Place:
        line, end_line, _, end_column = span = self.text.positions(self.code)[self.offset // 2]
        ending = [
            n for n in self.text.by_last_line.get(end_line, ()) if n.end_col_offset == end_column
        ]
        # A method call in a chain over several lines is given the line of the method's name.
        found = [n for n in ending if (n.lineno, n.col_offset) == (line, span[2])]
        found = found or [n for n in ending if isinstance(n, (ast.Call, ast.Attribute))]
        statements = (n for n in self.text.parents if isinstance(n, ast.stmt))
        found = found or [n for n in statements if n.lineno == self.line]
        function = _RESUMED.sub(r"\1", self.code.co_qualname)
        return Place(self.text, found[-1] if found else None, self.line, function)

    def same(self, other: Call) -> bool:
        return self.code is other.code and self.offset == other.offset


@final
class Site:
    """The user's calls, innermost first. Equal chains are one object."""

    __slots__ = ("calls", "no_forward_via", "reached")

    def __init__(self, calls: tuple[Call, ...]) -> None:
        self.calls = calls
        self.reached = False  # Some backward went through a node made here.
        self.no_forward_via: str | None = None  # Calls through this were in no module's forward.

    @property
    def place(self) -> Place:
        return self.calls[0].place

    @property
    def in_custom_forward(self) -> bool:
        """Within a custom autograd function, where gradients are rightly off."""
        return any(call.role == "function" for call in self.calls)

    def location(self, label: str = "", role: str = "", step: int | None = None) -> Location:
        return self.place.location(label, role, step)

    def above(self, depth: int) -> Site:
        return Site(self.calls[min(depth, len(self.calls) - 1) :])

    def shared_depth(self, other: Site) -> int:
        """How many of the outermost calls the two have in common."""
        pairs = zip(reversed(self.calls), reversed(other.calls), strict=False)
        return sum(1 for _ in itertools.takewhile(lambda pair: pair[0].same(pair[1]), pairs))

    def beside(self, other: Site) -> Site:
        """Its innermost call that tells it from `other`, where both end in one helper."""
        pairs = enumerate(zip(self.calls, other.calls, strict=False))
        return self.above(next((depth for depth, (a, b) in pairs if not a.same(b)), 0))

    def outside_modules(self, beside: Site | None = None) -> Site:
        """The call of the outermost `forward`, other than one that `beside` is also inside."""
        own = len(self.calls) - (self.shared_depth(beside) + 1 if beside else 0)
        inside = [i for i, c in enumerate(self.calls[: max(own, 0)]) if c.role]
        return self.above(inside[-1] + 1) if inside else self


class Sites:
    def __init__(self, texts: Texts) -> None:
        self.texts = texts
        self.boundary: FrameType | None = None  # Frames from here outward are not the program's.
        self.role_of: Callable[[FrameType], Role] = lambda frame: ""
        self._sites: dict[tuple[int, ...], Site] = {}

    def capture(self, frame: FrameType | None) -> tuple[Site | None, str, bool]:
        """The site; the library function that the user called, if any; and whether only torch,
        and no framework, lies between."""
        owners, boundary = self.texts.owners, self.boundary
        key: list[int] = []
        frames: list[FrameType] = []
        via, own = "", True
        while frame is not None and frame is not boundary:
            code = frame.f_code
            owner = owners.get(code.co_filename) or self.texts.owner(code.co_filename)
            if owner is _USER and code.co_name is not RELAY:
                if len(frames) >= _RECURSION and key.count(id(code)) >= _RECURSION:
                    break
                key += id(code), frame.f_lasti
                frames.append(frame)
            elif not frames:
                via = code.co_name
                own = own and owner is not _FRAMEWORK
            frame = frame.f_back
        if not frames:
            return None, via, False
        site = self._sites.get(tuple(key))
        if site is None:
            site = self.of([(f, f.f_lasti, f.f_lineno) for f in frames])
        return site, via, own

    def of(self, stops: Sequence[tuple[FrameType, int, int]]) -> Site:
        """The site with these frames, offsets and lines, innermost first."""
        if len(self._sites) >= _MOST_SITES:
            self._sites.clear()
        key = tuple(number for frame, offset, _ in stops for number in (id(frame.f_code), offset))
        calls: list[Call] = []
        resumed = False
        for frame, offset, line in stops:
            code, role = frame.f_code, self.role_of(frame)
            if resumed:
                calls[-1].role = role
            else:
                line = line or code.co_firstlineno
                calls.append(Call(code, offset, line, self.texts.text(code), role))
            resumed = bool(_RESUMED.match(code.co_name))
        for call in calls[:1]:
            on_line = call.text.torch_calls.setdefault(call.line, {})
            on_line[call.code.co_name, call.offset] = call.code
        return self._sites.setdefault(key, Site(tuple(calls)))

    def traced(self, code: CodeType, offset: int | None, line: int) -> Call:
        """A call that torch.compile has traced, and for which there is no frame."""
        text = self.texts.text(code)
        if offset is None or offset >= len(code.co_code):
            lines = [position[0] for position in text.positions(code)]
            offset = 2 * lines.index(line) if line in lines else 0
        is_forward = _RESUMED.sub(r"\1", code.co_name) == "forward"
        return Call(code, offset, line, text, "model" if is_forward else "")

    def is_user(self, code: CodeType) -> bool:
        return self.texts.owner(code.co_filename) is _USER and code.co_name is not RELAY
