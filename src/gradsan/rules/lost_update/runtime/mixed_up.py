"""An optimizer is built from the parameters of another model than the one that it is for."""

from __future__ import annotations

from dataclasses import dataclass

from gradsan.runtime.facts.records import BackwardRecord, Leaf, OptimizerRecord
from gradsan.runtime.facts.registry import parameters_of
from gradsan.runtime.queries.evidence import Evidence


@dataclass(frozen=True)
class MixUp:
    backward: BackwardRecord  # It reaches only parameters that no optimizer has.
    wrong: OptimizerRecord  # It steps for that backward,
    twin: OptimizerRecord  # and has the very parameters that this one has.


def find(evidence: Evidence, idle: list[Leaf]) -> MixUp | None:
    """Two optimizers of one model may be a choice, and so may a model that none has. It takes a
    loss that can train nothing else to make the two a mistake."""
    passes = [record for record in evidence.log.recorded_passes if record.accumulates]
    twins = _twins(evidence, {o for record in passes for o in record.optimizers if o})
    for record in reversed(passes) if twins else ():
        if set(idle).isdisjoint(record.leaves) or not all(map(_is_neglected, record.leaves)):
            continue
        last = next((p for p in passes if p.index >= record.index and p.optimizers), None)
        stepping = [o for o in last.optimizers if o and o in twins] if last else []
        if stepping and set(stepping) <= {stepping[0], twins[stepping[0]]}:
            # Where both step after both losses, they are taken to step in the order of those.
            wrong = stepping[-1 if _comes_second(record, passes, stepping) else 0]
            return MixUp(record, wrong, twins[wrong])
    return None


def _is_neglected(leaf: Leaf) -> bool:
    return not (leaf.optimizer or leaf.updates or leaf.read)


def _twins(
    evidence: Evidence, stepping: set[OptimizerRecord]
) -> dict[OptimizerRecord, OptimizerRecord]:
    """A wrapper, such as Lookahead, has the very groups of the optimizer in it, and is no twin."""
    alike: dict[frozenset[int], dict[int, OptimizerRecord]] = {}
    for optimizer, record in evidence.registry.optimizers.items():
        if record in stepping and record.site and (held := parameters_of(optimizer)):
            alike.setdefault(frozenset(map(id, held)), {})[id(optimizer.param_groups[0])] = record
    pairs = [list(records.values()) for records in alike.values() if len(records) == 2]
    return {pair[side]: pair[1 - side] for pair in pairs for side in (0, 1)}


def _comes_second(
    record: BackwardRecord, passes: list[BackwardRecord], twins: list[OptimizerRecord]
) -> bool:
    """Whether a backward has reached the twins' parameters since the update before this one."""
    for earlier in reversed(passes[: passes.index(record)]):
        if earlier.optimizers:
            break
        if any(leaf.optimizer in twins for leaf in earlier.leaves):
            return True
    return False
