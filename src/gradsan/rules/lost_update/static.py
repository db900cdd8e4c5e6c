"""A gradient is computed and never applied."""

import ast

from gradsan.static.flow import modules
from gradsan.static.flow.facts import (
    Backward,
    Clear,
    Facts,
    Step,
    after,
    before,
    between,
    crossing,
    implies,
    repeats,
)
from gradsan.static.flow.values import (
    Mapping,
    Moment,
    Node,
    Sequence,
    Tensor,
)
from gradsan.static.queries.stand_ins import (
    is_neglected,
    rebound_updates,
    report_bystanders,
    report_late_attributes,
    weights_in,
)
from gradsan.static.reporter import Reporter


def check(facts: Facts, report: Reporter) -> None:
    for step in facts.steps:
        if not step.manual:
            _check_wiped(facts, report, step)
    report_bystanders(facts, report, parameters=True)
    report_late_attributes(facts, report, tensors=False)
    for node, leaf in rebound_updates(facts):
        _check_dropped(facts, report, node, leaf)
    _check_containers(facts, report)
    if facts.steps and not facts.cut_short:
        _check_remade(facts, report)
    if facts.whole and not facts.unseen & {"step", "grad"}:
        _check_left_out(facts, report)
        _check_never_stepped(facts, report)


def _covers(clear: Clear, step: Step) -> bool:
    whole = clear.leaves is not None and step.known and clear.leaves.issuperset(step.leaves)
    return clear.certain and (clear.owner is step.owner or whole)


def _feeds(backward: Backward, step: Step) -> bool:
    return backward.accumulates and (
        not step.known or any(t in backward.leaves for t in step.leaves)
    )


def _check_wiped(facts: Facts, report: Reporter, step: Step) -> None:
    time = step.when.time
    backward = next(iter(before(facts.backwards, step.when)), None)
    clears = before(facts.clears, step.when)
    clear = next((c for c in clears if _covers(c, step)), None)
    if not backward or not clear or not _feeds(backward, step) or "backward" in facts.unseen:
        return
    loops = [[lap.occasion for lap in event.context.laps] for event in (backward.when, step.when)]
    same_pass = loops[0] == loops[1] and clear.when.context.laps == step.when.context.laps
    since = backward.when.time
    used = bool(between(facts.grad_reads, since, time)) or bool(between(facts.steps, since, time))
    if used or not same_pass:
        return
    if any(c.when.time > max(since, clear.when.time) and not c.certain for c in clears):
        return  # The program fills `.grad` itself, perhaps from a sum that its hooks keep.
    if clear.when.time > backward.when.time:
        refilled = any(node.when.time > clear.when.time for node in facts.lost)
        if implies(step.when, clear.when) and not refilled:
            report.add(
                "warning",
                f"the gradients are wiped before `{report.name(step.owner)}` can apply them",
                (clear.when, "wipes them"),
                (backward.when, "computed here"),
                (step.when, "so this changes nothing"),
                help="remove this: the trainer clears the gradients itself"
                if report.is_hidden(step.when)
                else "clear the gradients before backward, or after the step",
                seen=step.when,
            )
        return
    every_pass = backward.when.context.arms == clear.when.context.arms
    if every_pass and _is_periodic(step.when, clear.when) and _is_only_step(facts, step):
        report.add(
            "warning",
            "the gradients are wiped in every pass, but applied only in some",
            (clear.when, "wipes what the earlier passes added"),
            (step.when, "applies only the last pass's gradient"),
            help="move this line to just after the step",
            seen=step.when,
        )


def _check_dropped(facts: Facts, report: Reporter, node: Node, leaf: Node) -> None:
    target = node.bindings[0].target
    loop = node.when.context.laps[-1].loop if node.when.context.laps else None
    variables = ast.walk(loop.target) if isinstance(loop, ast.For) else ()
    if not any(ast.dump(variable) == ast.dump(target) for variable in variables):
        return
    line = node.when.statement.end_lineno or 0
    names = (n for n in ast.walk(loop or target) if isinstance(n, ast.Name) and n.lineno > line)
    kept = any(name.id == getattr(target, "id", "") for name in names)
    if not kept and not any(step.owner is leaf.leaf for step in facts.steps):
        report.add(
            "warning",
            f"this rebinds the loop's variable `{report.text(target)}`, and changes no weight",
            (node.when.statement, "the new tensor is dropped"),
            help="update in place, with `-=` inside `with torch.no_grad():`",
            seen=node.when,
        )


def _is_periodic(step: Moment, clear: Moment) -> bool:
    extra = step.context.arms[len(clear.context.arms) :]
    parts = (part for arm in extra for part in ast.walk(arm.test))
    return implies(step, clear) and any(isinstance(part, ast.Mod) for part in parts)


def _is_only_step(facts: Facts, step: Step) -> bool:
    """In a loop with another step, such as a GAN's, a backward may serve that one."""
    loops = {lap.loop for lap in step.when.context.laps}
    others = (s.when for s in facts.steps if s.when.at is not step.when.at)
    return bool(loops) and not any(lap.loop in loops for s in others for lap in s.context.laps)


def _check_containers(facts: Facts, report: Reporter) -> None:
    """Layers in a plain list or dict are not among the module's parameters."""
    reached = {node.leaf for node in facts.reaching}
    for attribute in facts.attributes:
        container = attribute.value
        if not isinstance(container, Sequence | Mapping) or container.escaped:
            continue
        module = attribute.module
        weights = [w for w in weights_in(container) if w.born > module.born and w.node.grad]
        registered = set(modules.parameters(module)) if weights else set()
        weights = [w for w in weights if w not in registered and is_neglected(facts, w)]
        if weights and module.slots.get(attribute.name) is container and not facts.cut_short:
            proven = bool(facts.steps) and any(weight in reached for weight in weights)
            kind = "Dict" if isinstance(container, Mapping) else "List"
            wrapper = ("Module" if weights[0].owner else "Parameter") + kind
            report.add(
                "warning" if proven else "note",
                f"`self.{attribute.name}` is a plain {kind.lower()}, "
                "so `parameters()` misses its weights",
                (attribute.when.statement, "the module does not look inside this"),
                (weights[0].node.when, "never trained, moved or saved"),
                help=f"use `nn.{wrapper}`",
                seen=attribute.when,
            )


def _check_remade(facts: Facts, report: Reporter) -> None:
    """Weights that are made afresh in every forward."""
    reached = {leaf: b for b in facts.backwards for leaf in b.leaves}
    kept = {weight for a in facts.attributes for weight in weights_in(a.value)}
    for leaf, backward in reached.items():
        made = leaf.node.when
        fresh = leaf.parameter and made.context.model and repeats(made)
        if fresh and leaf not in kept and is_neglected(facts, leaf):
            report.add(
                "warning",
                "these weights are made afresh in every forward, so they never learn",
                (made, "new weights each time"),
                (backward.when, "their gradient is computed, then dropped"),
                help="make them once, in `__init__`",
                seen=backward.when,
            )


def _check_never_stepped(facts: Facts, report: Reporter) -> None:
    stepped = {step.owner for step in facts.steps}
    updated = {leaf for step in facts.steps for leaf in step.leaves}
    if not all(step.known for step in facts.steps):
        return
    for optimizer in facts.optimizers:
        owner = optimizer.instance
        leaves = [t for t, _ in optimizer.given]
        touched = any(t.escaped or t in updated or t in facts.attended for t in leaves)
        if owner in stepped or owner.escaped or touched:
            continue
        fed = [
            b for b in after(facts.backwards, optimizer.when) if any(t in b.leaves for t in leaves)
        ]
        if len(fed) < 2:
            continue
        clear = next(
            (
                c
                for c in after(facts.clears, optimizer.when)
                if c.owner is owner and repeats(c.when)
            ),
            None,
        )
        if crossing(fed[0].when, fed[-1].when) and (clear or not (facts.steps or facts.attended)):
            name = report.name(owner)
            report.add(
                "warning",
                f"`{name}.step()` is never called, so its weights never change",
                (fed[0].when, "computes their gradients"),
                (optimizer.when, "made here"),
                (clear.when, "wipes them unused") if clear else None,
                help=f"call `{name}.step()` after this backward",
                seen=fed[0].when,
            )


def _check_left_out(facts: Facts, report: Reporter) -> None:
    """A tensor that was declared trainable by hand, and is the only thing left out of training."""
    if not facts.steps or not all(step.known for step in facts.steps):
        return
    reached = {leaf: b for b in facts.backwards if repeats(b.when) for leaf in b.leaves}
    idle = [leaf for leaf in reached if is_neglected(facts, leaf)]
    if any(leaf.owner for leaf in idle):  # Whole layers are often left alone on purpose.
        return
    kept = {a.value for a in facts.attributes if isinstance(a.value, Tensor)}
    # A conversion that has nothing to do returns the parameter itself, which is then registered.
    registered = {alias for tensor in kept for alias in tensor.aliases if alias.parameter}
    for leaf in (leaf for leaf in idle if leaf not in registered):
        made = reached[leaf].leaves[leaf].when
        if (leaf.parameter or leaf in kept) and made.time < reached[leaf].when.context.laps[
            0
        ].occasion:
            name = report.name(leaf)
            report.add(
                "warning",
                f"`{name}` gets a gradient, but is in no optimizer",
                (made, "never updated"),
                (reached[leaf].when, "its gradient is computed here"),
                help="give it to the optimizer if it is to learn, or else turn `requires_grad` off"
                if leaf.parameter
                else "wrap it in `nn.Parameter` if it is to learn, or turn `requires_grad` off",
                seen=reached[leaf].when,
                names=[name],
                subjects=[leaf],
            )
