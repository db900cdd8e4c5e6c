"""The facts as a check consults them, and putting a finding into the user's terms."""

from __future__ import annotations

import ast
import dataclasses
import shlex
from collections.abc import Iterable, Sequence
from types import FrameType
from typing import Any

from torch import Tensor

from gradsan.findings.model import Finding, Location, Severity
from gradsan.runtime.facts.coverage import Gap
from gradsan.runtime.facts.events import LiveBackward
from gradsan.runtime.facts.known import Facts
from gradsan.runtime.facts.log import CAPACITY
from gradsan.runtime.facts.records import COMPILED, UNSEEN, BackwardRecord, Leaf, Op
from gradsan.runtime.queries import holders
from gradsan.runtime.queries.holders import Holding
from gradsan.runtime.queries.lineage import Lineage
from gradsan.runtime.queries.terms import Reach, terms_of
from gradsan.source import places
from gradsan.source.sites import Place, Site

_LEAD = 3  # Steps. What ends one was mostly set up in it, or in the one before.


class Evidence(Facts):
    _lineage: tuple[BackwardRecord, Lineage] | None = None
    _terms: tuple[Lineage, list[Reach]] | None = None

    @property
    def why_unseen(self) -> str:
        """Why the recorder knows nothing of something that happened."""
        if self.slept:
            return f"the recorder may have slept then; {self.recording(self.step)}"
        long_ago = f", or over {CAPACITY:,} operations earlier" * (self.log.tick > CAPACITY)
        return f"it happened in code that gradsan cannot see{long_ago}"

    def recording(self, since: int) -> str:
        """How to record from a little before that step up to now. If those steps were asked for,
        what matters must lie further back."""
        first, last = max(min(since, self.step) - _LEAD, 1), self.step + 1
        if first in self.wanted and last in self.wanted:
            return f"{self.command('run', '--record', 'all')} records every step"
        return f"{self.command('run', '--record', f'{first}:{last}')} records those steps"

    def command(self, *words: str) -> str:
        """A command of gradsan's for this program, as code."""
        return f"`gradsan {shlex.join(words)} {self.program or 'SCRIPT'}`"

    def is_loop_idle(self, place: Place) -> bool:
        """Whether all of the loop around `place`, if any, has run and served no backward."""
        loop = place.enclosing(ast.For, ast.While)
        if not isinstance(loop, ast.stmt):
            return True
        calling = {node.lineno for node in ast.walk(loop) if isinstance(node, ast.Call)}
        ran = all(self.lines.has_run(place, line) for line in calling)
        return ran and not self.uses.any_in(place, loop)

    def search(self, frames: list[FrameType] | None = None) -> list[Holding]:
        return list(holders.search(self.sites, frames or holders.live_frames(self.sites)))

    def names(self, leaves: Iterable[Leaf], found: list[Holding] | None = None) -> tuple[str, ...]:
        best = holders.by_identity(holders.tensors(self.search() if found is None else found))
        names = []
        for leaf in leaves:
            if leaf.alive and leaf.key in best:
                names.append(best[leaf.key].name)
            elif leaf.site:
                names.append(places.result_name(leaf.site.place))
        return tuple(dict.fromkeys(names)) or ("a tensor",)

    def lineage(self, record: BackwardRecord) -> Lineage | None:
        """That of a fresh pass's loss, within its step."""
        if record.root is None or not record.fresh:
            return None
        if self._lineage is None or self._lineage[0] is not record:
            earlier = [p for p in self.log.passes if p.site is record.site and p is not record]
            since = earlier[-1].tick if earlier else 0
            self._lineage = record, Lineage(self.log, record.root, since)
        return self._lineage[1]

    def terms(self, backward: LiveBackward) -> list[Reach]:
        """Those of a fresh pass's loss, once it has run."""
        lineage = self.lineage(backward.record)
        if lineage is None or not backward.record.accumulates or self.coverage.has_met(Gap.SHARDED):
            return []
        if self._terms is None or self._terms[0] is not lineage:
            self._terms = lineage, terms_of(lineage, backward)
        return self._terms[1]

    def leaf(self, tensor: Tensor) -> Leaf | None:
        return self.log.known_leaf(tensor)

    def finding(
        self,
        severity: Severity,
        message: str,
        cause: Site | Place,
        label: str,
        *,
        related: Sequence[Location | None] = (),
        within: Site | None = None,
        **details: Any,
    ) -> Finding:
        """`within` is a site whose calls lead to `cause`, when that is a place of its own."""
        site = cause if isinstance(cause, Site) else within
        place = cause.place if isinstance(cause, Site) else cause
        calls = list(site.calls) if site else []
        depth = next((i for i, c in enumerate(calls) if c.place.scope is place.scope), len(calls))
        here = place.location(label, "cause")
        callers = {
            (call.text, call.line): call.place.location() for call in calls[depth + 1 :]
        }.values()
        others = list(dict.fromkeys(place for place in related if place and not _same(place, here)))
        shown = {(place.path, place.line) for place in (here, *others)}
        details.setdefault("step", self.step or None)
        return Finding(
            "",  # The runner fills in the rule of the check that made it.
            severity,
            message,
            here,
            tuple(others),
            tuple(c for c in callers if (c.path, c.line) not in shown)[:6],
            **details,
        )


def _same(first: Location, second: Location) -> bool:
    blank = {"label": "", "role": "", "step": None, "function": ""}
    return dataclasses.replace(first, **blank) == dataclasses.replace(second, **blank)  # type: ignore[arg-type]


def at(site: Site | None, label: str, role: str, step: int | None = None) -> Location | None:
    return site.location(label, role, step) if site else None


def doubts(*ops: Op | None) -> tuple[str, ...]:
    """What to tell the user when a line is known only roughly."""
    names = {op.name for op in ops if op}
    if COMPILED in names:
        return (
            "compiled code hides the exact line; run once with TORCH_COMPILE_DISABLE=1 to see it",
        )
    if UNSEEN in names:
        return (
            "this happened out of the recorder's sight, at or before the line shown; if that is "
            "TorchScript, run once with PYTORCH_JIT=0",
        )
    return ()
