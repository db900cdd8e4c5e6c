"""Backward reaches a graph that an earlier backward has been through."""

import ast

from gradsan.findings.model import Fix
from gradsan.static.flow.facts import Backward, Facts, Step, after, between, crossing
from gradsan.static.flow.values import (
    Binding,
    Moment,
    Node,
    Scope,
    Tensor,
    ancestry,
    certain_inputs,
)
from gradsan.static.queries.reuse import carrier_of, reuses, way_up
from gradsan.static.reporter import Reporter, outside_forward


def check(facts: Facts, report: Reporter) -> None:
    for node, first, second, fails in reuses(facts):
        if fails:
            _report(facts, report, node, first, second)


def _report(facts: Facts, report: Reporter, node: Node, first: Backward, second: Backward) -> None:
    path = list(way_up(node, second))
    lap = crossing(first.when, second.when)
    old = [n for n in path if n in first.certain or (lap and crossing(n.when, second.when))]
    shared = next((n for n in reversed(old) if n.bindings), old[-1])
    user = second.certain[old[-1]]
    again = "needs that graph again" if first.retains is False else "meets its changed weights"
    same = first.when.at is second.when.at
    used = (second.when, f"goes through that graph in one pass, and {again} in the next")
    ends = [used] if same else [(first.when, "frees that graph"), (second.when, again)]
    name = report.name(shared)
    if lap is None or (shared.when.time < lap.occasion and _by_turns(facts, first, second)):
        _report_shared(facts, report, shared, first, second)
    elif shared.when.time < lap.occasion:
        made = outside_forward(shared.when).at if _is_layer_call(shared) else shared.when.at
        report.add(
            "error",
            f"`{name}` is computed once, but every backward goes through its graph",
            (made, "computed here with a history, before the loop"),
            *ends,
            help="if it is to follow the weights and train them, compute it inside the loop; if it "
            "is a target or an old value to compare with, compute it under `torch.no_grad()`",
            seen=second.when,
        )
    else:
        carrier = carrier_of(shared, user.when if user else second.when)
        name = report.text(carrier.target) if carrier else name
        written = shared.op in ("setitem", "copy")
        report.add(
            "error",
            f"`{name}` carries the graph of one pass into the next",
            (carrier.target if carrier else shared.when, "keeps the history of this pass"),
            (user.when, "the next pass builds on it") if user else None,
            *ends,
            help=f"call `{name}.detach_()` before the write, or make `{name}` inside the loop"
            if written
            else "detach it before the next pass uses it; `retain_graph=True` is no fix",
            seen=second.when,
            fix=_detach_buffer(report, carrier, second) if written else None,
        )


def _is_layer_call(node: Node) -> bool:
    return node.when.context.model is not None and not any(
        not isinstance(binding.holder, Scope) for binding in node.bindings
    )


def _by_turns(facts: Facts, first: Backward, second: Backward) -> bool:
    """Whether the loop goes over several models, each with its optimizer."""
    one, other = _next_step(facts, first), _next_step(facts, second)
    return bool(one and other and one.owner is not other.owner and not one.manual)


def _next_step(facts: Facts, backward: Backward) -> Step | None:
    return next(iter(after(facts.steps, backward.when)), None)


def _detach_buffer(report: Reporter, carrier: Binding | None, backward: Backward) -> Fix | None:
    """Only where the write is done once a backward: earlier slices would lose their gradient."""
    if carrier and carrier.when.context.laps[-1].loop is backward.when.context.laps[-1].loop:
        return report.insert_before(
            carrier.when.statement, f"{report.segment(carrier.target)}.detach_()"
        )
    return None


def _report_shared(
    facts: Facts, report: Reporter, shared: Node, first: Backward, second: Backward
) -> None:
    """Two losses share a graph. If one of them is not meant to train it, that one should detach."""
    name = report.name(shared)
    leaves = {node.leaf for node in ancestry([shared], certain_inputs) if node.leaf}
    after_first, after_second = _next_step(facts, first), _next_step(facts, second)
    for backward, step, other in ((first, after_first, second), (second, after_second, first)):
        user = backward.certain.get(shared)
        if (
            user
            and step
            and step.known
            and leaves.isdisjoint(step.leaves)
            and after_first is not after_second
        ):
            use = outside_forward(user.when)
            report.add(
                "error",
                f"`{name}` brings its graph into a loss that is not meant to train it",
                (use, f"uses `{name}` with its history"),
                (backward.when, "this backward goes through that graph"),
                (other.when, "and so does this one"),
                help=f"use `{name}.detach()` here" if _reads(use, name) else "`.detach()` it here",
                seen=second.when,
                fix=_detach_argument(report, use, name),
            )
            return
    report.add(
        "error",
        f"the graph of `{name}` is freed by one backward and needed by another",
        (first.when, "frees the graph"),
        (shared.when, "computed once, for both"),
        (second.when, "needs it again"),
        help=_for_two_passes(facts, report, leaves, first, second),
        seen=second.when,
    )


def _for_two_passes(
    facts: Facts, report: Reporter, leaves: set[Tensor], first: Backward, second: Backward
) -> str:
    span = first.when.time, second.when.time
    if any(not s.known or not leaves.isdisjoint(s.leaves) for s in between(facts.steps, *span)):
        return (
            "run the forward again after the update, and compute the second loss from its result; "
            "`retain_graph=True` would keep the graph, but not the old weights"
        )
    if report.is_hidden(first.when):
        return "run the forward again for the second loss: the trainer's backward frees the graph"
    if report.is_hidden(second.when) and first.accumulates and not first.wanted:
        return "remove this call, and return the whole loss: the trainer calls backward itself"
    if between(facts.clears, *span) or not (first.accumulates and second.accumulates):
        return "one forward serves several passes here, so this call needs `retain_graph=True`"
    if not (first.seeded or first.wanted) and all(root in second.certain for root in first.roots):
        return "call backward only once for this loss; `retain_graph=True` would count it twice"
    return (
        "add the losses and call backward once; if their gradients are needed apart, pass "
        "`retain_graph=True` to this call"
    )


def _reads(use: Moment, name: str) -> bool:
    return any(isinstance(n, ast.expr) and ast.unparse(n) == name for n in ast.walk(use.at))


def _detach_argument(report: Reporter, use: Moment, name: str) -> Fix | None:
    found = [n for n in ast.walk(use.at) if isinstance(n, ast.Name) and n.id == name]
    return report.append_call(found[0], "detach") if len(found) == 1 else None
