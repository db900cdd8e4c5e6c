"""The errors that a GradScaler raises."""

from gradsan.findings.model import Finding
from gradsan.runtime.facts.records import Leaf
from gradsan.runtime.facts.registry import parameters_of
from gradsan.runtime.queries.crash import Crash
from gradsan.runtime.queries.evidence import at
from gradsan.source import places, syntax
from gradsan.source.sites import Place

_ORDER = "keep the order `scale`, `backward()`, `unscale_`, `step`, `update()`"


def diagnose(crash: Crash) -> Finding | None:
    if not any(
        frame.f_globals.get("__name__") == "torch.amp.grad_scaler" for frame in crash.frames
    ):
        return None
    passes = crash.evidence.log.passes
    if crash.says("has already been called", "is being called after step()"):
        return _repeated(crash)
    if crash.says("Attempting to unscale FP16 gradients"):
        return _half_weights(crash)
    if crash.says("but _scale is None") and passes and passes[-1].site:
        return crash.finding(
            "the scaler is asked to step, but it has scaled no loss",
            passes[-1].site,
            "starts from a loss that is not scaled",
            [crash.here("needs a scale", "step")],
            kind="never-scaled",
            help=("pass the loss through the scaler's `scale` before the backward",),
        )
    if crash.says("No inf checks were recorded prior to update"):
        return crash.finding(
            "the scaler is updated, but no optimizer has stepped through it since the last update",
            crash.site,
            "has no step to go by",
            kind="out-of-order",
            help=("call `update()` only after the scaler's `step`, and under the same condition",),
        )
    if crash.says("No inf checks were recorded for this optimizer") and passes:
        return _no_gradients(crash)
    if crash.says("Closure use is not currently supported"):
        return crash.finding(
            "a scaler cannot step an optimizer that takes a closure",
            crash.site,
            "gives it a closure",
            kind="out-of-order",
            help=("step this optimizer without the scaler, in float32 or bfloat16",),
        )
    return None


def _leaves(crash: Crash) -> list[Leaf]:
    optimizer = crash.locals_of("unscale_", "step").get("optimizer")
    held = parameters_of(optimizer) if optimizer is not None else []
    return [leaf for tensor in held if (leaf := crash.evidence.leaf(tensor))]


def _repeated(crash: Crash) -> Finding:
    """A scaler allows each optimizer one `unscale_` and one `step` from one update to the next."""
    evidence, leaves = crash.evidence, _leaves(crash)
    division = next((leaf.unscaled for leaf in leaves if leaf.unscaled), None)
    last = evidence.log.passes[-1] if evidence.log.passes else None
    if division and last and 0 < last.tick < division.tick:
        return crash.finding(
            "these gradients have been unscaled already",
            crash.site,
            "comes too late" if crash.says("after step()") else "does so again",
            [at(division.site, "unscaled them", "unscale")],
            kind="out-of-order",
            help=(_ORDER,),
        )
    if division and any(x.pending and x.pending[0].tick < division.tick for x in leaves):
        if not any(leaf.applied or leaf.reapplied for leaf in leaves):
            return crash.finding(
                "gradients are unscaled while they are still being accumulated",
                division.site or crash.site,
                "runs before the last backward of a step",
                [crash.here("unscales again")],
                kind="unscaled-early",
                help=("unscale and clip only just before the scaler's `step`",),
            )
    update, step = _call_of(crash, "update"), _call_of(crash, "step")
    stepped = next((x.optimizer.stepped_at for x in leaves if x.optimizer), None)
    if stepped and crash.says("step()"):  # And not only `unscale_`.
        step = stepped.place
        update = update if update and update.line > step.line else None
    return crash.finding(
        "the scaler was not updated after the last step",
        update or step or crash.site,
        "did not run in that step" if update else "is not followed by `update()`",
        [crash.here("finds the last step unfinished")],
        kind="no-update",
        help=("call the scaler's `update()` at the end of each step, even of one that is skipped",),
    )


def _call_of(crash: Crash, method: str) -> Place | None:
    """A call of this method on the object that the failing call is one of; the nearest, if many."""
    here = crash.site.place
    owner = syntax.called(syntax.receiver(here.node))
    calls = places.calls_to(crash.evidence.sites.texts, {method})
    own = [p for p in calls if owner and syntax.called(syntax.receiver(p.node)) == owner]
    return min(own, key=lambda p: (p.text is not here.text, abs(p.line - here.line)), default=None)


def _half_weights(crash: Crash) -> Finding:
    weight = crash.locals_of("_unscale_grads_").get("param")
    leaf = None if weight is None else crash.evidence.leaf(weight)
    made = leaf and (leaf.converted or leaf.site)
    name = "a weight" if weight is None else f"`{crash.name(weight)}`"
    return crash.finding(
        f"{name} is in float16, and a scaler needs the trained weights in float32",
        made or crash.site,
        "makes it float16" if made else "it surfaced here",
        [crash.here("refuses its gradient")],
        kind="half-weights",
        help=("keep the trained weights in float32, and run the forward under `torch.autocast`",),
    )


def _no_gradients(crash: Crash) -> Finding:
    wiped = next((leaf.wiped for leaf in _leaves(crash) if leaf.wiped), None)
    last = crash.evidence.log.passes[-1]
    fed = any(leaf.last_pass == last.index for leaf in _leaves(crash))
    built = next((x.optimizer.site for x in _leaves(crash) if x.optimizer), None)
    cleared = wiped if fed else None
    return crash.finding(
        "none of this optimizer's parameters has a gradient when the scaler steps it",
        cleared or crash.site,
        "clears them before the step" if cleared else "finds no gradient",
        [crash.here("finds no gradient"), at(built, "made the optimizer", "optimizer")],
        kind="out-of-order",
        help=(
            "clear gradients before the backward or after the step"
            if cleared
            else "step it only after a backward that reaches its parameters; "
            f"{crash.evidence.command('run', '--health')} shows which loss reaches them",
        ),
    )
