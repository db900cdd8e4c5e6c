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
    together,
)
from gradsan.static.flow.values import (
    Instance,
    Mapping,
    Moment,
    Sequence,
    Tensor,
    Value,
    contents,
    tensors_in,
)
from gradsan.static.reporter import Reporter


def check(facts: Facts, report: Reporter) -> None:
    for step in facts.steps:
        if not step.manual:
            _check_wiped(facts, report, step)
            _check_bystander(facts, report, step)
    _check_containers(facts, report)
    if facts.steps and not facts.cut_short:
        _check_unlisted(facts, report)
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
                help="clear the gradients before backward, or after the step",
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


def _check_bystander(facts: Facts, report: Reporter, step: Step) -> None:
    """The optimizer holds one set of weights, and the loss uses another."""
    time = step.when.time
    start = next((s.when.time for s in before(facts.steps, step.when) if s.owner is step.owner), 0)
    recent = [b for b in before(facts.backwards, step.when)[::-1] if start < b.when.time]
    held = set(step.leaves)
    if not recent or not step.known or step.owner.escaped or "backward" in facts.unseen:
        return
    if any(t.escaped or t in facts.attended or t in facts.assigned for t in held):
        return
    if any(held & b.possible_leaves for b in recent) or any(
        t.node in facts.handed_over for t in held
    ):
        return
    backward = recent[-1]
    if between(facts.steps, backward.when.time, time) or not together(backward.when, step.when):
        return
    made = next(o.when for o in facts.optimizers if o.instance is step.owner)
    names = {report.name(leaf) for leaf in held}
    feeds = any(node.leaf in held for node in backward.sources)
    feeds = feeds or any(leaf.node in facts.reaching for leaf in held)  # In some other pass.
    for leaf, node in backward.leaves.items():
        replaces = node.when.time > made.time and report.name(leaf) in names
        if _is_neglected(facts, leaf) and (replaces or (leaf.parameter and not feeds)):
            outermost = next(
                (m for m in node.when.stack() if m.context.depth <= made.context.depth), node.when
            )
            owner = report.name(step.owner)
            places = [
                (outermost, "these weights are in no optimizer"),
                (made, "is given other weights"),
            ]
            report.add(
                "warning",
                f"`{owner}` does not hold the weights that the loss uses",
                *(places if replaces else places[::-1]),
                (step.when, "so this changes nothing"),
                help=f"build `{owner}` from the weights in use, then change them only in place",
                seen=step.when,
                rule="" if leaf.parameter else "lost-leaf",
            )
            return


def _is_periodic(step: Moment, clear: Moment) -> bool:
    extra = step.context.arms[len(clear.context.arms) :]
    parts = (part for arm in extra for part in ast.walk(arm.test))
    return implies(step, clear) and any(isinstance(part, ast.Mod) for part in parts)


def _is_only_step(facts: Facts, step: Step) -> bool:
    """In a loop with another step, such as a GAN's, a backward may serve that one."""
    loops = {lap.loop for lap in step.when.context.laps}
    others = (s.when for s in facts.steps if s.when.at is not step.when.at)
    return bool(loops) and not any(lap.loop in loops for s in others for lap in s.context.laps)


def _is_neglected(facts: Facts, leaf: Tensor) -> bool:
    """Whether nothing that we saw, or did not see, can update this parameter."""
    return not (leaf.escaped or leaf in facts.optimized or leaf in facts.attended)


def _weights(value: Value, depth: int = 2) -> list[Tensor]:
    if isinstance(value, Instance) and value.kind == "module":
        return modules.parameters(value)
    if isinstance(value, Sequence | Mapping) and depth:
        return [weight for item in contents(value) for weight in _weights(item, depth - 1)]
    return [tensor for tensor in tensors_in([value], 0) if tensor.parameter]


def _check_containers(facts: Facts, report: Reporter) -> None:
    """Layers in a plain list or dict are not among the module's parameters."""
    reached = {node.leaf for node in facts.reaching}
    for attribute in facts.attributes:
        container = attribute.value
        if not isinstance(container, Sequence | Mapping) or container.escaped:
            continue
        module = attribute.module
        weights = [w for w in _weights(container) if w.born > module.born and w.node.grad]
        registered = set(modules.parameters(module)) if weights else set()
        weights = [w for w in weights if w not in registered and _is_neglected(facts, w)]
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


def _check_unlisted(facts: Facts, report: Reporter) -> None:
    """Weights that are made after the optimizer, or afresh in every forward."""
    reached = {leaf: b for b in facts.backwards for leaf in b.leaves}
    applied = {leaf: step for step in facts.steps for leaf in step.leaves if not step.manual}
    for attribute in facts.attributes:
        new = [w for w in _weights(attribute.value) if w in reached and _is_neglected(facts, w)]
        old = _weights(attribute.replaced) if attribute.replaced and new else []
        if new and attribute.when.context.function == "forward":  # Made on first use.
            old += modules.parameters(attribute.module)
        step = next((applied[weight] for weight in old if weight in applied), None)
        if step and step.when.time > attribute.when.time:
            report.add(
                "warning",
                f"`{report.text(attribute.when.at)}` is assigned after "
                f"`{report.name(step.owner)}` was given the module's weights",
                (attribute.when, "these weights are in no optimizer"),
                (step.when, "so this never trains them"),
                help="build the optimizer afterwards, or copy the new values in under `no_grad`",
                seen=step.when,
                rule="lost-leaf" if isinstance(attribute.value, Tensor) else "",
            )
    kept = {weight for a in facts.attributes for weight in _weights(a.value)}
    for leaf, backward in reached.items():
        made = leaf.node.when
        fresh = leaf.parameter and made.context.function == "forward" and repeats(made)
        if fresh and leaf not in kept and _is_neglected(facts, leaf):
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
    idle = [leaf for leaf in reached if _is_neglected(facts, leaf)]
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
                help="give it to the optimizer, or turn `requires_grad` off"
                if leaf.parameter
                else "wrap it in `nn.Parameter`, or turn `requires_grad` off",
                seen=reached[leaf].when,
                names=[name],
            )
