"""Backwards that go through a graph that an earlier one has been through."""

from collections.abc import Iterator

from gradsan.static.flow.facts import Backward, Facts, Step, between, crossing, together
from gradsan.static.flow.values import Binding, Moment, Node


def reuses(facts: Facts) -> Iterator[tuple[Node, Backward, Backward, bool]]:
    """The node, both backwards, and whether the second fails. If not, the graph only grows."""
    latest: dict[Node, Backward] = {}
    for second in () if facts.unseen & {"detach", "detach_"} else facts.backwards:
        found = None
        for node in second.certain:
            first = latest.get(node)
            if not (first and node.holds and together(node.when, first.when, second.when)):
                continue
            steps = _steps_between(facts, first, second)
            if first.retains is False or any(_changes(step, node) for step in steps):
                found = node, first, second, True
                break
            if steps and crossing(node.when, second.when):
                found = found or (node, first, second, False)
        if found:
            yield found
        latest.update(dict.fromkeys(second.certain, second))


def _steps_between(facts: Facts, first: Backward, second: Backward) -> list[Step]:
    """The optimizer steps that part two passes of a loop, over which a graph is retained."""
    if not (first.retains and crossing(first.when, second.when)):
        return []
    steps = between(facts.steps, first.when.time, second.when.time)
    return [step for step in steps if together(step.when, second.when) and not step.manual]


def _changes(step: Step, node: Node) -> bool:
    """With `retain_graph=True`, the graph of an earlier pass fails on its weights instead."""
    kept = node.inputs if node.op == "rnn" else [saved for _, saved in node.saved]
    return any(source.leaf in step.leaves for source in kept)


def way_up(node: Node, backward: Backward) -> Iterator[Node]:
    user: Node | None = node
    while user is not None:
        yield user
        user = backward.certain[user]


def carrier_of(node: Node, use: Moment) -> Binding | None:
    """The assignment by which `node` outlived its pass: to something older than the loop."""
    earlier = [(b, lap) for b in node.bindings if (lap := crossing(b.when, use))]
    lasting = [(b, lap) for b, lap in earlier if b.holder.born < lap.occasion]
    return (lasting or earlier)[-1][0] if earlier else None
