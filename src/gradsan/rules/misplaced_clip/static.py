"""A clip stands on the wrong side of the backward, of the step or of the unscaling."""

from gradsan.static.flow.facts import Facts, Handling, after, before, between, implies
from gradsan.static.reporter import Reporter

_HIGH = 1e3  # From here on, a threshold may be there for the norm, or be a scaled one.


def check(facts: Facts, report: Reporter) -> None:
    clips = facts.handlings_of("clip")
    if len({step.owner for step in facts.steps}) != 1 or facts.unseen & {"backward", "unscale_"}:
        return
    for clip in clips:
        if clip.number < _HIGH if clip.number is not None else clip.discarded:
            _check_order(facts, report, clip)
            _check_scale(facts, report, clip)


def _check_order(facts: Facts, report: Reporter, clip: Handling) -> None:
    """No backward comes between the last step and the clip, and one comes before the next."""
    time, backwards = clip.when.time, [b for b in facts.backwards if b.accumulates]
    last, step = next(iter(before(facts.steps, clip.when)), None), after(facts.steps, clip.when)
    if last is None or not step or between(backwards, last.when.time, time):
        return
    following = between(backwards, time, step[0].when.time)
    alone = all(other.when.at is clip.when.at for other in facts.handlings_of("clip"))
    if following and alone and not step[0].when.context.arms:
        report.add(
            "warning",
            "this clip is not between the backward and the step, so it does not bound what the "
            "step applies",
            (clip.when, "has no new gradient to clip"),
            (following[-1].when, "computes the gradients"),
            (step[0].when, "applies them unclipped"),
            help="set the trainer's option gradient_clip_val, or clip in the hook "
            "on_before_optimizer_step"
            if report.is_hidden(step[0].when)
            else "clip after the backward, and before the step",
            seen=step[0].when,
        )


def _check_scale(facts: Facts, report: Reporter, clip: Handling) -> None:
    earlier = before([h for h in facts.handlings if h.how in ("scale", "unscale_")], clip.when)
    backward = next(iter(before(facts.backwards, clip.when)), None)
    if not earlier or earlier[0].how != "scale" or not backward:
        return
    scale, scaler = earlier[0], earlier[0].owner
    steps = [h for h in after(facts.handlings, clip.when) if h.how == "step" and h.owner is scaler]
    asked = any(h.owner is scaler for h in facts.handlings_of("get_scale"))
    fed = scale.when.time < backward.when.time and implies(clip.when, scale.when)
    if scaler and steps and fed and not asked and not scaler.escaped:
        report.add(
            "warning",
            "this clip sees gradients that are still scaled, so its threshold is in effect far "
            "smaller",
            (clip.when, "clips scaled gradients"),
            (scale.when, "scales the loss"),
            help=f"call `{report.receiver(scale.when)}.unscale_` with the optimizer first",
            seen=steps[0].when,
        )
