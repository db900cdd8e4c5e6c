"""The weights that a detach would leave untrained, and what to do instead."""

from collections.abc import Iterator
from dataclasses import replace

from torch import Tensor

from gradsan.findings.model import Finding
from gradsan.findings.words import listed
from gradsan.rules.stale_graph.runtime.reuse import REARRANGING, Reuse, Seam
from gradsan.runtime.facts.records import Leaf

_RECOMPUTE = (
    "this loss reaches some weights only through {}, so a detach leaves them untrained: store the "
    "inputs instead, and compute the value from them in the step that uses it"
)
_STORED = _RECOMPUTE.format("what is stored here")
_OTHERWISE = "if this loss is not meant to train them"
Advice = tuple[str, list[Tensor]]  # With the weights that it speaks of.


def for_state(reuse: Reuse, seam: Seam, name: str, cut: str) -> Advice:
    """`cut` is the advice where the history is not needed."""
    if late := _only_a_step_late(reuse, seam):
        return f"{_RECOMPUTE.format('the old graph')}; {_OTHERWISE}, {cut}", late
    if _is_memory(reuse, seam) and (lost := _behind_line(reuse, seam)):
        newest = "if only the newest entries are to train them"
        return f"{_STORED}; {newest}, `.detach()` `{name}` after each backward", lost
    return cut, []


def for_collection(reuse: Reuse, seam: Seam, cut: str) -> Advice:
    lost = _behind_line(reuse, seam)
    return f"{_STORED}; {_OTHERWISE}, {cut}" if lost else cut, lost


def noted(reuse: Reuse, finding: Finding, lost: list[Tensor]) -> Finding:
    if not lost:
        return finding
    note = f"a detach would cut this loss off from {listed(sorted({*map(reuse.crash.name, lost)}))}"
    return replace(finding, notes=(note, *finding.notes))


def _behind_line(reuse: Reuse, seam: Seam) -> list[Tensor]:
    crash = reuse.crash
    made = {n for n in crash.walk.nodes if (op := crash.op_of(n)) and op.site is seam.site}
    return [tensor for tensor, _ in _only_through(reuse, made)]


def _only_a_step_late(reuse: Reuse, seam: Seam) -> list[Tensor]:
    """Each step uses them, but only for the next. A learnt first state is not one of them."""
    crash = reuse.crash
    since = (crash.evidence.pass_before(reuse.second) or reuse.first).tick
    ops = crash.evidence.log.since(since) if since else ()
    used = {leaf for op in ops if op.in_graph for leaf in op.leaves}
    old = {n for n in crash.walk.below([seam.producer]) if n < reuse.first.clock}
    return [tensor for tensor, leaf in _only_through(reuse, old) if leaf in used]


def _is_memory(reuse: Reuse, seam: Seam) -> bool:
    """The old entries are only joined with new ones and stored again, and the loss takes that."""
    crash, earlier, number = reuse.crash, seam.producer, seam.consumer
    while number > earlier and (op := crash.op_of(number)) and op.does in REARRANGING:
        if op.site is seam.site:
            return not op.in_place  # A reused buffer may well be overwritten whole.
        earlier, number = number, crash.walk.consumers.get(number, -1)
    return False


def _only_through(reuse: Reuse, nodes: set[int]) -> Iterator[tuple[Tensor, Leaf]]:
    """An optimizer's weights that this backward reaches in no other way, nor does another."""
    walk, evidence = reuse.crash.walk, reuse.crash.evidence
    evidence.note_owners()
    rest = walk.below([root for root in walk.roots if root not in nodes], beyond=nodes)
    others = [p for p in evidence.log.passes if p.site is not reuse.second.site and p.accumulates]
    elsewhere = {leaf for record in others for leaf in record.leaves}
    for key, tensor in walk.leaves.items():
        leaf = evidence.leaf(tensor)
        if leaf and leaf.optimizer and leaf not in elsewhere:
            if rest.isdisjoint(walk.leaf_users.get(key, rest)):
                yield tensor, leaf
