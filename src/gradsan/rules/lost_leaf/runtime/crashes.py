"""Crashes because the tensor to be trained is no leaf."""

from __future__ import annotations

import ast

from torch import Tensor

from gradsan import torch_internals as internals
from gradsan.findings.model import Finding, Location
from gradsan.rules.lost_leaf.runtime import IN_PLACE, MAKE_LAST
from gradsan.runtime.facts.records import UNSEEN, Op
from gradsan.runtime.queries import missing_gradient
from gradsan.runtime.queries.crash import Crash
from gradsan.runtime.queries.evidence import at
from gradsan.runtime.queries.lineage import Lineage
from gradsan.semantics import operations
from gradsan.source import places


def diagnose(crash: Crash) -> Finding | None:
    log = crash.evidence.log
    if crash.says("can't optimize a non-leaf Tensor"):
        tensor = crash.locals_of("add_param_group").get("param")
        return _no_leaf(crash, log.maker(tensor) if tensor is not None else None, "is given it")
    if crash.says("you can only change requires_grad flags of leaf"):
        name = places.subject_name(crash.site.place)
        return crash.finding(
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
    if (
        rebound
        and (not subject or not subject.requires_grad)
        and rebound.does in operations.UPDATES
    ):
        return _no_leaf(crash, rebound, "nothing here requires grad any more")
    return None


def _no_leaf(crash: Crash, made: Op | None, symptom: str) -> Finding:
    if made is None or made.site is None or made.name == UNSEEN:
        return crash.unexplained("the tensor to be trained is not a leaf")
    name = places.result_name(made.site.place)
    related: list[Location | None] = [crash.here(symptom)]
    parents = crash.evidence.log.inputs(made)
    if made.leaves and (made.gradient or any(parent.gradient for parent in parents)):
        kind, advice = "rebound", IN_PLACE.format(name)
        message = f"this update binds `{name}` to a new tensor, which is not the leaf being trained"
        notes: tuple[str, ...] = (
            "`retain_grad()` would fill `.grad`, but chain all steps into one graph",
        )
    else:
        kind, notes = "converted" if made.leaves else "derived", ()
        message = f"`{name}` is the result of `{made.name}`, not a leaf, so it gets no `.grad`"
        advice = MAKE_LAST
        if not made.leaves or made.leaves[0].passes or made.generation > made.leaves[0].generation:
            kind = "derived"
            advice = (
                "to train what it comes from, use that leaf; to optimise this value by itself, "
                "make it a leaf with `.detach().requires_grad_()`; only to read its gradient, call "
                "`.retain_grad()` before backward"
            )
    related += [at(leaf.site, "the leaf", "leaf") for leaf in made.leaves[:1]]
    return crash.finding(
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
