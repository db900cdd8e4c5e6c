"""The tensor to be trained is no leaf, or is no longer the one in use."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from torch import Tensor

from gradsan import torch_internals as internals
from gradsan.findings.model import Finding, Location
from gradsan.runtime.check import RuntimeCheck
from gradsan.runtime.facts.events import LiveBackward
from gradsan.runtime.facts.records import UNSEEN, Leaf, Op
from gradsan.runtime.queries import missing_gradient
from gradsan.runtime.queries.crash import Crash
from gradsan.runtime.queries.evidence import at
from gradsan.runtime.queries.lineage import Lineage
from gradsan.source import places

RULE = "lost-leaf"
_SUMS = frozenset({"add", "sub", "__rsub__", "addcdiv", "addcmul"})
_CONVERSIONS = frozenset({"to", "cuda", "cpu", "double", "float", "half", "bfloat16", "type"})
_IN_PLACE = "update it in place under `torch.no_grad()`: `{0} -= ...`, then `{0}.grad = None`"
_MAKE_LAST = "make it a leaf last: convert, scale or reshape first, and only then ask for gradients"


def diagnose(crash: Crash) -> Finding | None:
    log = crash.evidence.log
    if crash.says("can't optimize a non-leaf Tensor"):
        tensor = crash.locals_of("add_param_group").get("param")
        return _no_leaf(crash, log.maker(tensor) if tensor is not None else None, "is given it")
    if crash.says("you can only change requires_grad flags of leaf"):
        name = places.subject_name(crash.site.place)
        return crash.finding(
            RULE,
            f"`{name}` has history, so its `requires_grad` cannot be set",
            crash.site,
            "sets the flag of a tensor that is no leaf",
            kind="flag",
            names=(name,),
            help=(
                f"write `{name} = {name}.detach()`, with `.requires_grad_()` if you want a new "
                "leaf",
            ),
        )
    if (
        isinstance(crash.error, TypeError)
        and crash.says("as parameter '")
        and crash.says("cannot assign")
    ):
        place = crash.site.place
        name = places.subject_name(place.at(place.statement or ast.Pass()))
        return crash.finding(
            RULE,
            "a parameter is being replaced by a plain tensor",
            crash.site,
            "rebinds the parameter",
            kind="assigned",
            names=(name,),
            help=(
                "`copy_` the value into it under `torch.no_grad()`, or keep the result in a local",
            ),
            notes=(
                "wrapping the value in `nn.Parameter` makes one that the optimizer does not have",
            ),
        )
    for tensor in missing_gradient.unreached_inputs(crash):
        if internals.has_history(tensor) and (made := log.maker(tensor)) and not made.used:
            return _made_late(crash, tensor, made)
    subject = missing_gradient.subject(crash)
    if subject and subject.has_history:
        return _no_leaf(crash, subject.made, "its `.grad` is None")
    # A tensor rebound under `no_grad` has no history, and no longer requires grad either.
    start = subject.made if subject else missing_gradient.graphless_root(crash)
    ops = Lineage(log, start).parents if start else {}
    rebound = next((op for op in ops if op.gradient and op.leaves and not op.in_place), None)
    if rebound and (not subject or not subject.requires_grad) and rebound.name in _SUMS:
        return _no_leaf(crash, rebound, "nothing here requires grad any more")
    return None


def _no_leaf(crash: Crash, made: Op | None, symptom: str) -> Finding:
    if made is None or made.site is None or made.name == UNSEEN:
        return crash.unexplained(RULE, "the tensor to be trained is not a leaf")
    name = places.result_name(made.site.place)
    related: list[Location | None] = [crash.here(symptom)]
    parents = crash.evidence.log.inputs(made)
    if made.leaves and (made.gradient or any(parent.gradient for parent in parents)):
        kind, advice = "rebound", _IN_PLACE.format(name)
        message = f"this update binds `{name}` to a new tensor, which is not the leaf being trained"
        notes: tuple[str, ...] = (
            "`retain_grad()` would fill `.grad`, but chain all steps into one graph",
        )
    else:
        kind, notes = "converted" if made.leaves else "derived", ()
        message = f"`{name}` is the result of `{made.name}`, not a leaf, so it gets no `.grad`"
        advice = _MAKE_LAST
        if not made.leaves or made.leaves[0].passes or made.generation:
            kind = "derived"
            advice = (
                "use the leaf that it comes from; or make it one with "
                "`.detach().requires_grad_()`; "
                "or, only to read its gradient, call `.retain_grad()` before backward"
            )
    related += [at(leaf.site, "the leaf", "leaf") for leaf in made.leaves[:1]]
    return crash.finding(
        RULE,
        message,
        made.site,
        "makes a new tensor",
        related,
        kind=kind,
        names=(name,),
        help=(advice,),
        notes=notes,
    )


def _made_late(crash: Crash, tensor: Tensor, made: Op) -> Finding | None:
    name = crash.name(tensor)
    return made.site and crash.finding(
        RULE,
        f"`{name}` is a new tensor, and the output was not computed from it",
        made.site,
        f"`{made.name.strip('_')}` makes a new tensor",
        [crash.here("asks for its gradient")],
        kind="sibling",
        names=(name,),
        help=(
            "differentiate by the very tensor that the forward used, then index or reshape the "
            "result",
        ),
        notes=("`allow_unused=True` would only give None",),
    )


class LostLeaves(RuntimeCheck):
    name = RULE

    def before_pass(self, backward: LiveBackward) -> None:
        previous = self.evidence.pass_before(backward.record)
        if previous is None or not backward.record.accumulates:
            return
        idle = [
            leaf for leaf in backward.leaves if not (leaf.stepper or leaf.updates or leaf.blamed)
        ]
        for leaf in idle:
            old = leaf.replaces
            if old and old.stepper and leaf.site and self.confirmed(("replaced", leaf.site)):
                self._replaced(leaf, old)
            leaf.blamed = bool(old and old.stepper and self._counts["replaced", leaf.site] >= 3)
            if leaf.passes and not leaf.read:
                self._check_conversion(backward, leaf)
        if any(leaf.read and leaf.passes for leaf in backward.leaves) and backward.lineage:
            self._check_dropped_updates(backward, previous.tick)

    def _replaced(self, leaf: Leaf, old: Leaf) -> None:
        assert leaf.site is not None and old.stepper is not None
        name = places.result_name(leaf.site.place)
        self.evidence.results.add(
            self.evidence.finding(
                RULE,
                "warning",
                f"`{name}` is replaced by a new parameter that no optimizer has",
                leaf.site,
                "makes a new parameter",
                related=[at(old.stepper.site, "still holds the old one", "optimizer")],
                kind="replaced",
                names=(name,),
                help=(
                    "keep the parameter, and `copy_` the new values into it under "
                    "`torch.no_grad()`",
                ),
            )
        )

    def _check_conversion(self, backward: LiveBackward, leaf: Leaf) -> None:
        """The leaf is reached only through a node made on the line that made the leaf."""
        evidence = self.evidence
        users = backward.walk.leaf_users.get(leaf.key, ())
        made = evidence.log.maker_of_node(users[0]) if len(users) == 1 else None
        if not (made and made.site and made.own and made.generation < evidence.log.generation):
            return
        if self.confirmed(("converted", made)):
            name = places.result_name(made.site.place)
            leaf.blamed = True
            finding = evidence.finding(
                RULE,
                "warning",
                f"`{name}` is a copy of the leaf, not a leaf, so nothing ever trains it",
                made.site,
                f"`{made.name}` makes a new tensor" + ", not a parameter" * leaf.parameter,
                related=[
                    at(
                        backward.record.site,
                        "gives its gradient to a leaf that nothing uses",
                        "backward",
                    )
                ],
                kind="converted",
                names=(name,),
                help=(_MAKE_LAST,),
            )
            if leaf.parameter or made.wanted or made.name in _CONVERSIONS:
                evidence.results.suspect(
                    finding, lambda: not (leaf.read or leaf.updates), evidence.step
                )

    def _check_dropped_updates(self, backward: LiveBackward, since: int) -> None:
        """`p = p - lr * p.grad`, after which the old `p` is used again and the new one never."""
        evidence = self.evidence
        for op in evidence.log.since(since):
            if op.name in _SUMS and op.gradient and op.site and op.own and not op.used:
                same = [leaf for leaf in op.leaves if leaf in backward.leaves and not leaf.updates]
                if same and self.confirmed(("dropped", op.site, same[0])):
                    self._dropped(op, same)

    def _dropped(self, op: Op, leaves: Sequence[Leaf]) -> None:
        assert op.site is not None
        name = places.result_name(op.site.place)
        for leaf in leaves:
            leaf.blamed = True
        finding = self.evidence.finding(
            RULE,
            "warning",
            f"this update makes a new `{name}`, and the next step uses the old one",
            op.site,
            "its result is never used",
            related=[at(leaves[0].site, "this tensor never changes", "leaf")],
            kind="rebound",
            names=(name,),
            help=(_IN_PLACE.format(name),),
        )
        self.evidence.results.suspect(
            finding, lambda: not (op.used or leaves[0].updates), self.evidence.step
        )
