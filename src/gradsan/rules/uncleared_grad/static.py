"""A step applies a gradient that was applied before, or that was left by another model's loss."""

from gradsan.semantics import operations as ops
from gradsan.static.flow.facts import Backward, Clear, Facts, Step, before, between, implies
from gradsan.static.flow.values import Tensor
from gradsan.static.reporter import Reporter

_SAMPLED_WEIGHTS = 4  # From each end of an optimizer's list.


def check(facts: Facts, report: Reporter) -> None:
    if facts.unseen & {"zero_grad", "grad"}:
        return
    backwards = [b for b in facts.backwards if b.accumulates and b.direct]
    for step in facts.steps:
        recent = before(backwards, step.when)[::-1]
        if step.owner.escaped or len(recent) < 2:
            continue
        clears = between(facts.clears, recent[0].when.time, step.when.time)[::-1]
        sample = dict.fromkeys(step.leaves[:_SAMPLED_WEIGHTS] + step.leaves[-_SAMPLED_WEIGHTS:])
        leaves: list[Tensor | None] = [leaf for leaf in sample if not leaf.escaped]
        # Weights whose way from the loss was lost from sight count as those of an unknown model.
        seen = any(leaf in recent[-1].leaves for leaf in leaves)
        hidden = not seen and any(leaf in recent[-1].possible_leaves for leaf in sample)
        for leaf in leaves if step.known and not hidden else [None]:
            start = next((clear.when.time for clear in clears if _may_clear(clear, leaf)), 0)
            piled = [b for b in recent if start < b.when.time and (not leaf or leaf in b.leaves)]
            if len(piled) > 1 and _report(
                report, step, leaf, piled, before(facts.steps, step.when)
            ):
                break


def _may_clear(clear: Clear, leaf: Tensor | None) -> bool:
    """`leaf` is None for the weights of a model that we cannot see."""
    return leaf is None or (not clear.vague and (clear.leaves is None or leaf in clear.leaves))


def _tests(step: Step | Backward) -> set[object]:
    return {arm[:2] for arm in step.when.context.arms}


def _is_second_task(first: Backward, its_step: Step, last: Backward) -> bool:
    """An adversary's loss is a bare score, or its output comes back in the other's loss."""
    supervised = all(root.op in ops.LOSSES for root in first.roots)
    return supervised and not any(node.leaf in its_step.leaves for node in last.sources)


def _report(
    report: Reporter, step: Step, leaf: Tensor | None, piled: list[Backward], earlier: list[Step]
) -> bool:
    last = piled[-1]
    for other in earlier:
        first = next((b for b in reversed(piled) if b.when.time < other.when.time), None)
        if first is None or other.when.time > last.when.time or not _tests(last) <= _tests(step):
            continue
        again = other.owner is step.owner and other.when.at is step.when.at
        again = again and _tests(first) <= _tests(other)
        foreign = leaf is not None and other.known and not other.manual and leaf not in other.leaves
        foreign = foreign and implies(step.when, other.when) and implies(step.when, first.when)
        # A trunk that two losses share takes both gradients on purpose; its heads do not.
        foreign = foreign and all(weight in first.possible_leaves for weight in step.leaves)
        if not (again or (foreign and not _is_second_task(first, other, last))):
            continue
        owner = report.name(step.owner)
        clear = f"{owner}.grad = None" if step.manual else f"{owner}.zero_grad()"
        message = f"`{owner}` also applies the gradient that another model's loss left behind"
        if again:
            what = f"`{owner}.grad` is" if step.manual else f"the gradients of `{owner}` are"
            message = f"{what} never cleared between steps, so each step applies the old ones again"
        simple = last.when.context.laps == step.when.context.laps and again and len(piled) == 2
        simple = (
            simple
            and _tests(last) == _tests(step)
            and last.when.context.caller is step.when.context.caller
        )
        here = report.receiver(step.when)
        report.add(
            "warning",
            message,
            (last.when, "adds to the gradients that are already there"),
            None if again else (first.when, "this backward reaches those weights too"),
            (step.when, "applies the sum"),
            help=f"put `{clear}` before this backward; or, if gradients accumulate on purpose, "
            + ("after the step" if again else "give the other backward its own `inputs=`"),
            seen=step.when,
            fix=report.insert_before(last.when.statement, f"{here}.zero_grad()")
            if simple and here == owner and not step.manual
            else None,
        )
        return True
    return False
