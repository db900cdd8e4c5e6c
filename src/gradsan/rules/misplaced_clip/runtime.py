"""A clip does not bound what the step applies."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass, field

from gradsan.findings.claims import Claim
from gradsan.findings.model import Finding
from gradsan.findings.words import listed
from gradsan.runtime.check import REPEATS, Claims, RuntimeCheck, about, listens
from gradsan.runtime.facts.events import BackwardStarted, Clip, GradientEdit, Unscale, Update
from gradsan.runtime.facts.records import Leaf, Op, ScalerRecord
from gradsan.runtime.queries.crash import Crash
from gradsan.runtime.queries.evidence import Evidence, at
from gradsan.source import places
from gradsan.source.sites import Site

# From these thresholds on, a call is there for the norm that it returns: if that is used, and
# in any case.
_HIGH, _HUGE = 1e3, 1e6
_LEAST_SCALE = 8
_LEAST_THRESHOLD = 1e-3  # Of a program that may have multiplied its threshold by the scale.
_MOST_SITES = 1000
_PLACE = "clip between the last backward and the step"
_WORDS = {
    "early": (
        "this clip comes before a backward of the step, so it does not bound what is applied",
        "clips too early",
        _PLACE,
    ),
    "late": (
        "this clip comes after the step, which has applied the gradients unclipped",
        "clips what has been applied",
        _PLACE,
    ),
    "empty": (
        "this clip is given no parameters, so it bounds nothing",
        "has nothing to clip",
        "call `parameters()` anew, or keep a `list` of them: an iterator is used up by the first "
        "loop over it, and a `state_dict()` has no gradients",
    ),
    "other": (
        "this clip is given other parameters than the step updates",
        "bounds no gradient that is applied",
        "give it the parameters of the optimizer that steps next",
    ),
}


def diagnose(crash: Crash) -> Finding | None:
    if crash.locals_of("clip_grad_value_").get("grads") != []:
        return None
    return crash.finding(
        "none of the parameters that this clip is given has a gradient",
        crash.site,
        "has nothing to clip",
        kind="empty",
        help=(f"{_PLACE}, and call `parameters()` anew each time",),
    )


@dataclass(eq=False)
class _Clipper:
    """A line that clips."""

    site: Site
    useful: bool = False  # A gradient was applied or read as it had left it.
    vain_steps: int = 0
    rounds: int = 0  # Between how many backward calls it has run since the last vain step.
    last_round: int = -1


@dataclass(eq=False)
class _Call:
    clipper: _Clipper
    op: Op
    bound: float | None
    leaves: list[Leaf]
    listed: bool
    fresh: dict[Leaf, int] = field(default_factory=dict)  # With the last pass to each.
    outrun: bool = False  # The backward that it followed ran again before the step.
    applied: Site | None = None  # Where its gradients had been applied before it.


class Clips(RuntimeCheck):
    """A clip is in vain if nothing ever takes a gradient from it, while steps go unclipped. One
    that covers only a part of the model, or only some steps, is a choice."""

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._clippers: dict[Site, _Clipper] = {}
        self._clipped: dict[Leaf, _Call] = {}  # Whose gradient is as a clip has left it.
        self._supplied: dict[Leaf, _Call] = {}  # Whose gradient, if any, no backward has made.
        self._bounded: set[Leaf] = set()  # Whose last step was clipped.
        self._uncounted: dict[_Clipper, _Call] = {}  # Its call that found least to clip.

    @listens
    def clipped(self, event: Clip) -> None:
        if event.within < 0:
            self._note(event.op, event.leaves, event.bound, event.listed)

    @listens
    def edited(self, event: GradientEdit) -> None:
        op = event.op
        if op.does == "clamp" and op.own and event.within < 0:
            self._note(op, [event.leaf], None, False)

    def _note(self, op: Op, leaves: Sequence[Leaf], bound: float | None, listed: bool) -> None:
        if op.site is None or len(self._clippers) >= _MOST_SITES or _only_measures(op.site, bound):
            return
        clipper = self._clippers.setdefault(op.site, _Clipper(op.site))
        clipper.rounds += clipper.last_round != self.evidence.steps.all_passes
        clipper.last_round = self.evidence.steps.all_passes
        call = _Call(clipper, op, bound, list(leaves), listed)
        for leaf in leaves:
            if leaf.pending and leaf.applied is None:
                if earlier := self._clipped.get(leaf):
                    earlier.clipper.useful = True  # As by value and then by norm.
                call.fresh[leaf], self._clipped[leaf] = leaf.last_pass, call
            elif leaf.applied is None:
                self._supplied[leaf] = call
            call.applied = call.applied or leaf.applied
        if not call.fresh or clipper not in self._uncounted:
            self._uncounted[clipper] = call

    @listens
    def started(self, event: BackwardStarted) -> None:
        for leaf, call in (*self._clipped.items(), *self._supplied.items()):
            call.clipper.useful |= leaf.read_at > call.op.tick
        self._supplied.clear()
        kept = ((x, call) for x, call in self._clipped.items() if self._bounds(x, call))
        added_to = event.backward.leaves if event.backward.record.accumulates else {}
        self._clipped = dict(kept)
        for leaf in self._clipped.keys() & added_to:
            self._clipped.pop(leaf).outrun |= leaf.pending[-1].site is event.backward.record.site

    @staticmethod
    def _bounds(leaf: Leaf, call: _Call) -> bool:
        return bool(leaf.pending) and leaf.applied is None and call.fresh[leaf] == leaf.last_pass

    @listens
    def updated(self, event: Update) -> Claims:
        calls = {c for x in event.leaves if (c := self._clipped.get(x)) and self._bounds(x, c)}
        for call in calls:
            call.clipper.useful = True
        (self._bounded.update if calls else self._bounded.difference_update)(event.leaves)
        for leaf in event.leaves if self._clipped else ():
            self._clipped.pop(leaf, None)
        if calls or not any(leaf.pending for leaf in event.leaves):
            return
        for clipper, call in list(self._uncounted.items()):
            if not clipper.useful and (kind := self._kind(call, event)):
                del self._uncounted[clipper]
                clipper.vain_steps += 1
                if clipper.vain_steps == REPEATS:
                    yield self._in_vain(call, kind, event)
                clipper.rounds = 0

    def _kind(self, call: _Call, update: Update) -> str | None:
        if not call.leaves:
            return "empty" if call.listed else "early"
        if not set(call.leaves).isdisjoint(update.leaves):
            if call.fresh and not call.outrun:  # Some of several losses may be clipped on purpose.
                return None
            return "late" if call.applied else "early"
        if any(leaf.optimizer is update.leaves[0].optimizer for leaf in call.leaves):
            return None  # A part that has no gradient for now.
        if call.applied and self._bounded.isdisjoint(call.leaves):
            return None  # Their own step will tell.
        accounts = self.evidence.accounts
        models = {a.model for leaf in update.leaves if (a := accounts.of(leaf))}
        frozen_part = all((a := accounts.of(x)) and a.model in models for x in call.leaves)
        return None if frozen_part and not call.fresh else "other"

    def _in_vain(self, call: _Call, kind: str, update: Update) -> Claim:
        message, label, advice = _WORDS[kind]
        clipper, passes = call.clipper, next(x.pending for x in update.leaves if x.pending)
        step, names = update.op.site, self.evidence.names(update.leaves)
        if kind == "other":
            message = f"{message}, so {listed(names)} go unclipped"
        if kind == "early" and step and step.place.node is (passes[-1].site or step).place.node:
            advice = "the framework runs the backward and the step, so let it clip too"
        finding = self.evidence.finding(
            "warning",
            message,
            clipper.site,
            label,
            related=[
                at(passes[-1].site, "computes the gradients", "backward")
                if kind == "early"
                else None,
                at(step, "applies them unclipped", "step"),
            ],
            kind=kind,
            names=(places.argument_name(clipper.site.place),) if kind == "empty" else names,
            figures={
                "clips": clipper.rounds,
                "backwards": len(passes),
                "scaled": int(passes[-1].scaler is not None),
            },
            help=(advice,),
        )
        # If no optimizer has what it clips, the fault may lie there and the clip be right.
        left_out = kind == "other" and not any(leaf.optimizer for leaf in call.leaves)
        subjects = set(call.leaves if left_out else ())
        return Claim(finding, subjects, fallback=left_out, holds=lambda: not clipper.useful)

    @listens
    def unscaled(self, event: Unscale) -> Claims:
        for leaf in event.leaves:
            call, scaler = self._clipped.get(leaf), leaf.pending and leaf.pending[-1].scaler
            if call and scaler and self._bounds(leaf, call) and _is_unscaled(call.bound, scaler):
                if self.confirmed(call.clipper):
                    yield self._scaled(call, scaler, event.op)
                return

    def _scaled(self, call: _Call, scaler: ScalerRecord, unscaling: Op) -> Claim:
        finding = self.evidence.finding(
            "warning",
            f"this clip sees gradients that are still scaled, so its threshold is in effect "
            f"{scaler.known:,.0f} times smaller",
            call.clipper.site,
            "clips scaled gradients",
            related=[
                at(scaler.site, "scales the loss", "scale"),
                at(unscaling.site, "only then divides by the scale", "step"),
            ],
            kind="scaled",
            help=("call the scaler's `unscale_` with the optimizer before the clip",),
        )
        return Claim(finding, covers=about(call.leaves))


def _only_measures(site: Site, bound: float | None) -> bool:
    if bound is None or bound < _HIGH:
        return False
    statement = site.place.statement
    dropped = isinstance(statement, ast.Expr) and statement.value is site.place.node
    return bound >= _HUGE or not dropped


def _is_unscaled(bound: float | None, scaler: ScalerRecord) -> bool:
    """Whether this threshold was surely meant for the true gradients."""
    limit = scaler.known * (_LEAST_THRESHOLD if scaler.consulted else 1)
    return bound is not None and scaler.known >= _LEAST_SCALE and bound < limit
