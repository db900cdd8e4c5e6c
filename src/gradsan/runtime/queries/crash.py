"""An error that ended the program, with what its traceback still holds."""

from __future__ import annotations

import ast
import contextlib
import dis
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import FrameType, TracebackType
from typing import Any

from torch import Tensor, nn

from gradsan import torch_internals as internals
from gradsan.findings.model import Finding, Location
from gradsan.findings.names import mangled
from gradsan.runtime.facts import graph
from gradsan.runtime.facts.graph import tensors_in
from gradsan.runtime.facts.records import ENGINE_HOOK, MODE_HANDLER, BackwardRecord, Built, Op
from gradsan.runtime.facts.variables import variables
from gradsan.runtime.queries import holders
from gradsan.runtime.queries.evidence import Evidence
from gradsan.runtime.queries.holders import Holding
from gradsan.source import places
from gradsan.source.sites import Place, Site
from gradsan.source.syntax import flattened, spelled
from gradsan.torch_internals import dynamo


def _entries(error: BaseException) -> list[TracebackType]:
    entries = []
    entry = error.__traceback__
    while entry is not None:
        entries.append(entry)
        entry = entry.tb_next
    return entries


def _origins(error: BaseException, depth: int = 8) -> list[BaseException]:
    """The error and those that it passes on, the first to be raised first."""
    inner = error.__cause__
    if isinstance(error, BaseExceptionGroup):
        inner = error.exceptions[0]
    elif inner is None and (entries := _entries(error)):
        code, offset = entries[-1].tb_frame.f_code, entries[-1].tb_lasti
        # A handler that fails by accident is a crash of its own.
        if isinstance(error, SystemExit) or dis.opname[code.co_code[offset]] == "RAISE_VARARGS":
            inner = error.__context__
    return [*(_origins(inner, depth - 1) if inner and depth else ()), error]


def crashes(evidence: Evidence, error: BaseException) -> Iterator[Crash]:
    for origin in _origins(error):
        entries = _entries(origin)
        if not entries or not isinstance(origin, Exception):
            continue
        stops = [(entry.tb_frame, entry.tb_lasti, entry.tb_lineno) for entry in reversed(entries)]
        outer = entries[0].tb_frame.f_back
        while outer is not None and evidence.sites.boundary is not stops[-1][0]:
            stops.append((outer, outer.f_lasti, outer.f_lineno))
            outer = outer.f_back
        users = [stop for stop in stops if evidence.sites.is_user(stop[0].f_code)]
        if users:
            site = evidence.sites.of(users)
            inner = [entry.tb_frame for entry in reversed(entries)]
            if any(frame.f_code.co_name == dynamo.TRACING for frame in inner):
                site = Site(evidence.last_traced + site.calls)
            yield Crash(evidence, origin, site, inner, [frame for frame, *_ in users])


@dataclass
class Crash:
    evidence: Evidence
    error: Exception
    site: Site
    frames: list[FrameType]  # The traceback's, innermost first.
    user_frames: list[FrameType]
    _borrowed: int | None = None  # The oldest node whose line is that of a recorded counterpart.

    @cached_property
    def message(self) -> str:
        try:
            return str(self.error)
        except Exception:
            return ""

    def says(self, *phrases: str) -> bool:
        return any(phrase in self.message for phrase in phrases)

    def locals_of(self, *functions: str) -> dict[str, Any]:
        """The variables of the innermost library function with one of these names."""
        for frame in self.frames:
            if frame.f_code.co_name in functions and frame not in self.user_frames:
                return variables(frame)
        return {}

    @property
    def library_module(self) -> Built | None:
        """The module of a library's in whose forward it was raised."""
        inner = itertools.takewhile(lambda frame: frame not in self.user_frames, self.frames)
        frame = next((frame for frame in inner if frame.f_code.co_name == "forward"), None)
        return frame and self.evidence.registry.built(variables(frame).get("self"))

    @cached_property
    def _call(self) -> dict[str, Any]:
        """The variables of the mode's handler, if it saw the failing call."""
        for frame in self.frames:
            if frame.f_code.co_qualname == MODE_HANDLER:
                return variables(frame)
            if frame in self.user_frames:
                break
        return {}

    @cached_property
    def operands(self) -> list[Tensor]:
        """The tensors of the failing call; failing that, those that its frame or source names."""
        if self._call:
            return tensors_in([*self._call["args"], *self._call["kwargs"].values()])
        if self.frames[0] not in self.user_frames:
            return tensors_in(variables(self.frames[0]).values())
        nodes = ast.walk(self.site.place.node or ast.AST())
        return tensors_in(self.value(node) for node in nodes)

    def value(self, node: ast.AST) -> object:
        """What `a.b[0]` is in the failing frame, where that takes none of the program's code."""
        if isinstance(node, ast.Name):
            frame, name = self.user_frames[0], self._compiled(node.id)
            return variables(frame).get(name, frame.f_globals.get(name))
        if isinstance(node, ast.Attribute):
            owner, name = self.value(node.value), self._compiled(node.attr)
            if isinstance(owner, nn.Module):
                return dict(internals.members(owner)).get(name)
            with contextlib.suppress(AttributeError):
                return object.__getattribute__(owner, "__dict__").get(name)
        if isinstance(node, ast.Subscript):
            items = self.value(node.value)
            key = (
                node.slice.value if isinstance(node.slice, ast.Constant) else self.value(node.slice)
            )
            if type(items) in (list, tuple, dict):
                with contextlib.suppress(LookupError, TypeError):
                    return items[key]  # type: ignore[index]
        return node.value if isinstance(node, ast.Constant) else None

    def _compiled(self, name: str) -> str:
        node, parents = self.site.place.node, self.site.place.text.parents
        while node and not isinstance(node, ast.ClassDef):
            node = parents.get(node)
        return mangled(name, node.name) if isinstance(node, ast.ClassDef) else name

    @cached_property
    def _engine(self) -> dict[str, Any]:
        return self.locals_of(ENGINE_HOOK)

    @property
    def roots(self) -> list[Tensor]:
        """What the failing backward started from."""
        outputs = self._engine.get("outputs") or self.locals_of("_make_grads").get("outputs", ())
        return tensors_in(outputs)

    @property
    def wanted(self) -> list[Tensor]:
        """The tensors whose gradients the failing backward was asked for."""
        return tensors_in(self._engine.get("args", ())[3:4])

    @property
    def record(self) -> BackwardRecord | None:
        return self.evidence.failed_pass if self._engine else None

    @cached_property
    def walk(self) -> graph.Walk:
        return graph.walk(self.roots)

    def op_of(self, number: int) -> Op | None:
        op = self.evidence.op_of(number, self.walk.nodes.get(number))
        if op and not op.start <= number < op.end:
            self._borrowed = min(number, self._borrowed or number)
        return op

    @cached_property
    def holdings(self) -> list[Holding]:
        return self.evidence.search(self.user_frames)

    @cached_property
    def holdings_beyond_loops(self) -> list[Holding]:
        """First those that do not start from the variable of a loop around the failing call, so
        that an item goes by its container."""
        around = (node for call in self.site.calls for node in call.place.ancestors())
        loops = (loop for node in around for loop in getattr(node, "generators", [node]))
        counters = (x.target for x in loops if isinstance(x, ast.For | ast.comprehension))
        names = {spelled(name) for counter in counters for name in flattened(counter)}
        beyond = holders.search(self.evidence.sites, self.user_frames, names) if names else ()
        return [*beyond, *self.holdings]

    @cached_property
    def _best(self) -> dict[int, Holding]:
        return holders.by_identity(self.holdings)

    def holding(self, value: object) -> Holding | None:
        return self._best.get(id(value))

    def name(self, tensor: Tensor) -> str:
        if holding := self.holding(tensor):
            return holding.name
        made = self.evidence.log.maker(tensor)
        return places.result_name((made.site if made and made.site else self.site).place)

    def here(self, label: str, role: str = "crash") -> Location:
        return self.site.location(label, role, self.record.step if self.record else None)

    def finding(
        self,
        message: str,
        cause: Site | Place,
        label: str,
        related: Sequence[Location | None] = (),
        **details: Any,
    ) -> Finding:
        evidence, notes = self.evidence, details.get("notes", ())
        if self._borrowed and evidence.slept and not any("--record" in note for note in notes):
            how = evidence.recording(evidence.log.step_of_node(self._borrowed) or evidence.step)
            guess = "the recorder slept then, so the lines are those of an earlier step"
            details["notes"] = (*notes, f"{guess}; {how}")
        return self.evidence.finding(
            "error", message, cause, label, related=related, crash=True, **details
        )

    def unexplained(self, message: str, reason: str = "") -> Finding:
        """Better no cause than a wrong one: point at the crash, and say why that is all."""
        notes = (f"the causing line is not known: {reason or self.evidence.why_unseen}",)
        return self.finding(message, self.site, "it surfaced here", notes=notes, kind="unknown")
