"""Tensors with a history pile up over the passes of a loop."""

import ast
import math

from gradsan.findings.model import Fix
from gradsan.semantics import layers
from gradsan.static.flow.facts import Backward, Facts, between, crossing
from gradsan.static.flow.values import (
    Lap,
    Moment,
    Node,
    Sequence,
    ancestry,
    certain_inputs,
)
from gradsan.static.queries.reuse import carrier_of, reuses, way_up
from gradsan.static.reporter import Reporter

_FEW = 16


def check(facts: Facts, report: Reporter) -> None:
    for node, _, backward, fails in reuses(facts):
        if not fails:
            _report_growth(report, node, backward)
    counters = {
        node.when.context.laps[-1].occasion: node
        for node in (facts.nodes if facts.stores else ())
        if node.op == "counter" and node.when.context.laps
    }
    first: dict[object, tuple[Moment, Node]] = {}
    for store in facts.stores:
        container = store.container
        if container.kind == "list" and container not in facts.emptied:
            when, node = first.setdefault((container, store.when.at), (store.when, store.node))
            lap = crossing(when, store.when)
            if lap and _is_leak(facts, lap, when, node, store.node, container):
                _report(
                    report,
                    when,
                    node,
                    _holder(report, container, when),
                    "keeps",
                    _detach_stored(report, when, node),
                    brief=_is_brief(facts, counters, when, container),
                )
                first[container, store.when.at] = store.when, store.node
    latest: dict[object, tuple[Moment, Node]] = {}
    for binding, node in facts.bindings:
        key = (binding.holder, binding.target)
        when, earlier = latest.get(key, (binding.when, node))
        latest[key] = binding.when, node
        lap = crossing(when, binding.when)
        chained = lap and earlier is not node and _is_running_total(facts, node, earlier)
        if lap and chained and _is_leak(facts, lap, when, earlier, node, None):
            name = report.text(binding.target)
            _report(report, when, earlier, name, "chains", _detach_added(report, when))


def _holder(report: Reporter, container: Sequence, when: Moment) -> str:
    """A list inside another container has no name but the way in which the user reaches it."""
    if container.name:
        return report.name(container)
    match when.at:
        case ast.Call(func=ast.Attribute(value=way)) | ast.Subscript(way) | ast.AugAssign(way):
            return report.text(way)
    return report.text(when.at)


def _is_brief(facts: Facts, counters: dict[int, Node], when: Moment, container: Sequence) -> bool:
    """Whether it is a function's own list, which holds a few graphs, or dies with its forwards."""
    made = container.made.context if container.made else None
    if not (made and made.definition and isinstance(container.name, ast.Name)):
        return False
    if all(moment.context.caller is not made.caller for moment in when.stack()):
        return False  # It has outlived the call that made it.
    laps = [lap for lap in when.context.laps if lap.sampled and lap.occasion > container.born]
    if any(lap.occasion not in counters for lap in laps):
        return False  # A loop over data.
    counts = [counters[lap.occasion].constants[0] for lap in laps]
    known = math.prod(count for count in counts if isinstance(count, int))
    if None not in counts or known >= _FEW:
        return known < _FEW
    trains = any(lap.occasion in facts.backwards_in for lap in laps)
    return not trains and not _is_returned(made.definition, container.name.id)


def _is_returned(function: ast.AST, name: str) -> bool:
    values = [node.value for node in ast.walk(function) if isinstance(node, ast.Return)]
    parts = (part for value in values for part in getattr(value, "elts", [value]))
    return any(isinstance(part, ast.Name) and part.id == name for part in parts)


def _known_inputs(node: Node) -> list[Node]:
    """Like `certain_inputs`, but through values that only a backward shows to have a history."""
    return [] if node.leaf else [source for source in node.inputs if source.grad is not False]


def _is_running_total(facts: Facts, node: Node, earlier: Node) -> bool:
    """Whether `node` is `earlier` and more, and nothing else was computed from `earlier`."""
    statement = node.bindings[-1].when.statement if node.bindings else node.when.statement
    near = ancestry(
        [node],
        lambda n: (
            _known_inputs(n)
            if n.when.time > earlier.when.time and n.when.statement is statement
            else ()
        ),
    )
    return earlier in near and all(
        user in near or user.grad is False or user not in facts.needed
        for user in facts.users.get(earlier, ())
    )


def _is_occasional(when: Moment, lap: Lap) -> bool:
    """A condition such as `step == 0` or `loss < best` may hold only a few times."""
    for arm in (arm for arm in when.context.arms if arm.occasion > lap.occasion):
        parts = list(ast.walk(arm.test))
        if not any(isinstance(part, ast.Mod | ast.Gt | ast.GtE) for part in parts):
            return True
        if any(isinstance(part, ast.Name) and part.id == "len" for part in parts):
            return True
    return False


def _is_leak(
    facts: Facts, lap: Lap, when: Moment, node: Node, following: Node, container: Sequence | None
) -> bool:
    """`node` and `following` are kept in two passes of the loop of `lap`."""
    if not lap.sampled or node.leaf or _is_occasional(when, lap):
        return False
    last = facts.reaching[node][-1].when if node in facts.reaching else when
    if last.time > when.time and (crossing(when, last) or not _within(lap, last.context.laps)):
        return False  # A later backward needs it.
    backwards = [b for b in facts.backwards_in.get(lap.occasion, ()) if b.accumulates]
    if backwards and facts.steps and lap.occasion not in facts.updating:
        return False  # The micro-batches of one step.
    history = ancestry([node], lambda n: _known_inputs(n) if n.when.time > lap.occasion else ())
    if any(root in history for b in backwards if b.retains is False for root in b.roots):
        return node.grad is not False  # Its graph has had its backward.
    if not node.grad or (container and container.escaped) or following in facts.handed_over:
        return False
    if backwards:
        return node.when.time > lap.occasion
    return facts.whole and _is_model_output(facts, lap, when, following, node)


def _within(lap: Lap, laps: tuple[Lap, ...]) -> bool:
    return any(other.occasion == lap.occasion for other in laps)


def _is_model_output(facts: Facts, lap: Lap, when: Moment, node: Node, earlier: Node) -> bool:
    """In a loop with no backward: whether each pass runs a model on its own, as validation does."""
    if node in facts.needed or when.context.model:
        return False

    def in_this_pass(source: Node) -> list[Node]:
        return certain_inputs(source) if source.when.time > when.time else []

    history = ancestry([node], in_this_pass)
    calls = between(facts.module_events("called"), when.time, node.when.time)
    # A simulation feeds each pass with the one before, and its graph is one whole.
    carried = any(lap.occasion < n.when.time <= when.time and n is not earlier for n in history)
    stored_again = any(earlier in ancestry(call.nodes, in_this_pass) for call in calls)
    # The members of an ensemble are each called once.
    known = {
        call.module for call in between(facts.module_events("called"), lap.occasion, when.time)
    }
    models = [c for c in calls if c.module in known and c.module.layer not in layers.PLAIN_LAYERS]
    ran = any(n in history for call in models for n in call.nodes)
    return ran and not carried and not stored_again


def _report(
    report: Reporter,
    when: Moment,
    node: Node,
    name: str,
    verb: str,
    fix: Fix | None,
    brief: bool = False,
) -> None:
    report.add(
        "note" if brief else "warning",
        f"`{name}` {verb} the graph of every pass" + ", so memory grows" * (not brief),
        (when.statement, "the value still has its history"),
        (node.when, "computed here") if node.when.statement is not when.statement else None,
        help="keep `.detach()` or `.item()` of the value, or compute it under `torch.no_grad()`",
        seen=when,
        fix=fix,
    )


def _detach_stored(report: Reporter, when: Moment, node: Node) -> Fix | None:
    call = when.at
    if isinstance(call, ast.Call) and getattr(call.func, "attr", "") == "append":
        value = call.args[0]
        names = [getattr(binding.target, "id", None) for binding in node.bindings]
        if value is node.when.at or getattr(value, "id", "") in names:  # Not a tuple or a dict.
            return report.append_call(value, "detach")
    return None


def _detach_added(report: Reporter, when: Moment) -> Fix | None:
    statement = when.statement
    if isinstance(statement, ast.AugAssign) and not when.context.caller:
        return report.append_call(statement.value, "detach")
    return None


def _report_growth(report: Reporter, node: Node, backward: Backward) -> None:
    old = [n for n in way_up(node, backward) if crossing(n.when, backward.when)][-1]
    carrier = carrier_of(old, backward.when)
    if carrier and backward.when.context.laps[-1].sampled:
        name = report.text(carrier.target)
        report.add(
            "warning",
            f"`{name}` chains the graph of every step, so memory and time grow",
            (carrier.target, "keeps the history of this step"),
            (backward.when, "`retain_graph=True` hides it"),
            help=f"detach `{name}`, and drop `retain_graph=True`",
            seen=backward.when,
        )
