"""No gradient comes from a loss or one of its terms, or none reaches what is being trained."""

import ast
from collections.abc import Iterable, Iterator

from gradsan.findings.model import Fix, Severity
from gradsan.semantics import operations as ops
from gradsan.semantics.cuts import in_words
from gradsan.source import straight_through, syntax
from gradsan.static.flow.facts import NEARBY, Backward, Facts, after, before, implies
from gradsan.static.flow.values import (
    Moment,
    Node,
    Tensor,
    all_inputs,
    ancestry,
    certain_inputs,
    possible_inputs,
)
from gradsan.static.reporter import Reporter

# The walk's names for the cuts, where they are not those of `semantics.cuts`.
_KINDS = {"rewrap": "copy", "autograd.grad": "no-create-graph"}
_KINDS |= dict.fromkeys(("item", "tolist", "float", "int", "math"), "number")
_FREEZE = (
    "freezes the weights",
    "leave `requires_grad` on for what is being trained: weights, or else the input",
)
# A loss is usually given labels, masks and targets that were cut on purpose, in these ways.
_OFTEN_MEANT = {"detach": 1, "no_grad": 2, "sample": 2, "discrete": 3, "freeze": 4}
_EXPLICIT = {"no_grad", "detach"}


def check(facts: Facts, report: Reporter) -> None:
    previous = 0
    for backward in facts.backwards:
        root = backward.roots[0] if backward.roots else None
        if root and all(root.grad is False for root in backward.roots):
            _report_no_gradient(facts, report, backward)
        elif root and root.op == "requires_grad" and root.leaf and facts.steps:
            _report_forced(facts, report, backward, root)
        elif root and backward.accumulates:
            _check_terms(facts, report, backward, previous)
        previous = backward.when.time if backward.accumulates else previous
    if facts.whole and facts.backwards and "backward" not in facts.unseen:
        roots = [root for backward in facts.backwards for root in backward.roots]
        reached = {node.leaf for node in ancestry(roots + facts.lost, _slopes)}
        _check_optimizers(facts, report, reached)
        _check_hidden_writes(facts, report, reached)
        _check_reads(facts, report, reached)


def _report_no_gradient(facts: Facts, report: Reporter, backward: Backward) -> None:
    message = f"`{report.name(backward.roots[0])}` has no gradient to pass back"
    effect = (backward.when, "so this raises")
    if cut := _likeliest(facts, _cuts(backward.roots), backward):
        _report(report, "error", message, cut, effect, backward)
        return
    for node in backward.sources:
        if node.leaf in facts.optimized or node.leaf in facts.attended:
            report.add(
                "error",
                f"{message}, as `{report.name(node)}` does not require grad",
                (node.when, "made without `requires_grad=True`"),
                effect,
                help="set `requires_grad=True` before the loss is computed",
                seen=backward.when,
                covers=_covered(backward, node),
            )
            return


def _report_forced(facts: Facts, report: Reporter, backward: Backward, root: Node) -> None:
    """`loss.requires_grad = True` silences torch's error and brings no history back."""
    message = f"`{report.name(root)}` is made a leaf, so backward stops there and trains nothing"
    if cut := _likeliest(facts, _cuts(root.inputs), backward):
        _report(report, "warning", message, cut, (root.when, "this only hides the error"), backward)
    elif any(source.inputs for source in all_inputs(root)):
        report.add(
            "warning",
            message,
            (root.when, "works only on a tensor that has no history"),
            help="remove this, and find what cuts the loss off from the weights",
            seen=backward.when,
            covers=_covered(backward, root),
        )


def _cuts(roots: Iterable[Node]) -> list[Node]:
    """The cuts behind values that have no gradient, those of earlier operands first."""
    cuts, seen, pending = [], set(), list(roots)[::-1]
    while pending:
        node = pending.pop()
        if node not in seen:
            seen.add(node)
            cuts += [node] if node.cut else []
            pending += [source for source in all_inputs(node)[::-1] if source.grad is False]
    return cuts


def _likeliest(facts: Facts, cuts: list[Node], backward: Backward) -> Node | None:
    """Of equals the first, as a loss function takes the prediction before the target."""

    def rank(cut: Node) -> tuple[bool, bool, int]:
        whole = cut.cut == "no_grad" and cut in backward.roots
        trained = any(n.leaf in facts.optimized for n in ancestry(cut.inputs, certain_inputs))
        return not whole, not trained, _OFTEN_MEANT.get(cut.cut, 0)

    return min(cuts[:NEARBY], key=rank, default=None)


def _report(
    report: Reporter,
    severity: Severity,
    message: str,
    cut: Node,
    effect: tuple[Moment, str],
    backward: Backward,
) -> None:
    kind = _KINDS.get(cut.cut, cut.cut.replace("_", "-"))
    words: tuple[str, ...] = (syntax.operand(cut.when.at),)
    if estimate := straight_through.around(cut.when.at, cut.when.statement):
        kind, words = "straight-through", estimate
    label, advice = _FREEZE if kind == "freeze" else in_words(kind, cut.op, *words)
    switch = cut.constants[0] if kind == "no-grad" else None
    report.add(
        severity,
        message,
        (switch if isinstance(switch, Moment) else cut.when, label),
        (cut.when, "computed without a history") if switch else None,
        effect,
        help=advice,
        seen=effect[0],
        fix=None if estimate else _undo(report, cut),
        covers=_covered(backward, cut),
    )


def _covered(backward: Backward, cut: Node) -> Iterator[Node | Tensor]:
    """The graph of the loss, and the leaves that the cut parts from it or puts in their place."""
    graph = ancestry(backward.roots, all_inputs)
    yield from graph
    yield from (n.leaf for n in {*ancestry([cut], all_inputs), *_after(cut, graph)} if n.leaf)


def _after(cut: Node, graph: Iterable[Node]) -> set[Node]:
    series = {cut}
    for node in sorted(graph, key=lambda node: node.when.time):
        if not series.isdisjoint(all_inputs(node)):
            series.add(node)
    return series


def _undo(report: Reporter, cut: Node) -> Fix | None:
    at = cut.when.at
    if cut.cut == "data" and (text := report.segment(at)).endswith(".data"):
        return report.replace("remove `.data`", at, text.removesuffix(".data"))
    if cut.cut != "autograd.grad" or not isinstance(at, ast.Call) or len(at.args) not in (2, 3):
        return None
    if any(keyword.arg in ("create_graph", None) for keyword in at.keywords):
        return None
    last = at.keywords[-1] if at.keywords else at.args[-1]
    text = f"{report.segment(last)}, create_graph=True"
    return report.replace("pass `create_graph=True`", last, text)


def _is_constant(node: Node) -> bool:
    """A weight on a term: a number, or a setting that we know nothing of."""
    return not node.grad and all(
        n.grad is not True and not n.cut for n in ancestry([node], all_inputs)
    )


def _parts(node: Node) -> tuple[Node, ...]:
    """What a loss is a weighted sum of."""
    if node.grad is False:
        return ()
    if node.op == "choice" and any(n.op == "unknown" and not n.maybe for n in node.maybe):
        return ()  # An item that a filter may have left out.
    if node.op in ("add", "sub", "neg", "clone", "choice"):
        return node.maybe or node.inputs
    if node.op in ("mul", "div") and len(node.inputs) == 2:
        left, right = node.inputs
        if _is_constant(right):
            return (left,)
        if node.op == "mul" and _is_constant(left):
            return (right,)
    return ()


def _check_terms(facts: Facts, report: Reporter, backward: Backward, previous: int) -> None:
    sums = ancestry(backward.roots[:1], _parts)
    terms = [node for node in sums if not _parts(node)]
    if len(terms) < 2:
        return
    live = {term for term in terms if term.grad is not False}
    # A value that also serves in a term with a gradient is a target or a stabiliser.
    elsewhere = ancestry([term for term in live if not term.leaf], all_inputs)
    found = []
    for term in terms:
        rewrapped = (
            term.leaf and not term.leaf.parameter and term.op in (*ops.CONSTRUCTORS, "Variable")
        )
        if term.grad is False or rewrapped:
            cuts = [cut for cut in _cuts([term]) if cut.cut != "freeze"]
            behind = ancestry(cuts, all_inputs)
            if not live.isdisjoint(behind):
                return  # Such as `soft + (hard - soft).detach()`: a value is put right on purpose.
            cuts = [cut for cut in cuts if cut not in elsewhere]
            trained = any(n.leaf in backward.possible_leaves and n.grad for n in behind)
            trained |= any(n.leaf in facts.optimized and n.grad for n in behind) and all(
                cut.cut not in _EXPLICIT for cut in cuts
            )
            cut = _likeliest(facts, [cut for cut in cuts if cut.when.time > previous], backward)
            user = sums[term]
            baseline = user and user.op == "sub" and user.inputs[-1] is term
            if cut and trained and not (baseline and cut.cut in _EXPLICIT) and cut.cut != "sample":
                found.append((term, cut))
    for term, cut in found[::-1][:2]:
        message = f"`{report.name(term)}` is part of the loss, but no gradient comes from it"
        # Detaching a weight itself is how a penalty is handed to a proximal step.
        proximal = cut.cut == "detach" and any(source.leaf for source in cut.inputs)
        effect = (backward.when, "so this ignores the term")
        _report(report, "note" if proximal else "warning", message, cut, effect, backward)


def _slopes(node: Node) -> list[Node]:
    return [] if node.cut == "flat" else possible_inputs(node)


def _check_optimizers(facts: Facts, report: Reporter, reached: set[Tensor | None]) -> None:
    """Weights that feed the loss and are stepped, though no backward ever reaches them."""
    checked = set()
    for step in facts.steps:
        backward = next(iter(before(facts.backwards, step.when)), None)
        if step.owner in checked or not backward or not step.known or step.owner.escaped:
            continue
        checked.add(step.owner)
        if all(root.grad is False for root in backward.roots):
            continue
        starved = {leaf for leaf in step.leaves if leaf not in reached and not leaf.escaped}
        if not step.manual:
            starved = starved - facts.attended - facts.assigned
        everything = len(starved) == len(step.leaves)
        cuts = [
            node
            for node in (backward.sources if starved and implies(step.when, backward.when) else ())
            if node.cut
            and (everything or (node.cut != "freeze" and node.when.context.laps))
            and any(n.leaf in starved and n.grad for n in ancestry(node.inputs, certain_inputs))
        ]
        if cut := _likeliest(facts, cuts, backward):
            leaf = next(n for n in ancestry(cut.inputs, certain_inputs) if n.leaf in starved)
            message = f"`{report.name(leaf)}` feeds the loss, but never gets a gradient from it"
            # A backbone under `no_grad` is often left in the optimizer, and that does no harm.
            meant = cut.cut == "no_grad" or (cut.cut == "detach" and _is_beside(cut, backward))
            severity: Severity = "note" if meant and not everything else "warning"
            _report(
                report, severity, message, cut, (step.when, "so this never trains it"), backward
            )


def _is_beside(cut: Node, backward: Backward) -> bool:
    """Whether the cut part neither feeds a trained layer nor is fed by one, as a target does."""
    near = (source for node in _after(cut, backward.sources) for source in all_inputs(node))
    return not any(n.leaf in backward.leaves for n in (*near, *ancestry([cut], all_inputs)))


def _check_hidden_writes(facts: Facts, report: Reporter, reached: set[Tensor | None]) -> None:
    """A result is written where autograd does not look, and the loss reads it from there."""
    stepped = {leaf for step in facts.steps for leaf in step.leaves} - facts.assigned - reached
    for write in facts.writes if stepped else ():
        target = write.base_before
        if target.op in ops.DETACHES:
            target = target.inputs[0]
        elif write.mode.enabled is not False:
            continue
        unrecorded = ancestry(write.operands, lambda n: n.inputs if n.grad is False else ())
        sources = ancestry(unrecorded, certain_inputs)
        leaf = next((n.leaf for n in sources if n.leaf in stepped and n.grad), None)
        uses = after(facts.backwards, write.when) if write.when.context.laps else ()
        backward = next((b for b in uses if target in b.sources), None)
        # If the tensor came from those weights itself, an earlier line has cut it off.
        earlier = ancestry([target], all_inputs) if leaf and backward else ()
        if leaf and backward and not leaf.escaped and all(n.leaf is not leaf for n in earlier):
            name = report.name(target)
            report.add(
                "warning",
                f"`{name}` gets these values without their history, "
                f"so `{report.name(leaf)}` never gets a gradient",
                (write.when, "autograd does not record this write"),
                (backward.when, f"stops at `{name}`"),
                help=f"use the computed tensor itself, or write it to a `{name}` that is no leaf",
                seen=backward.when,
                covers=[*sources, *_covered(backward, target)],
            )


def _check_reads(facts: Facts, report: Reporter, reached: set[Tensor | None]) -> None:
    """The `.grad` of an input is used, though it did not require grad in the forward."""
    for read in facts.used_gradients:
        tensor, node = read.tensor, read.node
        late = node.op == "requires_grad"
        source = node.inputs[0] if late and node.inputs else node
        if tensor in reached or tensor.escaped or tensor in facts.assigned or tensor.aliases:
            continue
        backward = next(iter(before(facts.backwards, read.when)), None)
        used_early = (
            backward and source in backward.sources and not (late and node in backward.sources)
        )
        if used_early and source.grad is False and not source.cut and tensor.kind == "tensor":
            report.add(
                "error",
                f"`{report.name(tensor)}` gets no `.grad`: the forward saw it as a constant",
                (node.when, "too late" if late else "made without `requires_grad`"),
                (read.when, "so this is None"),
                help="call `.requires_grad_()` on it before the forward",
                seen=read.when,
            )
