"""Parameters whose copies, made by `deepcopy` or `load_state_dict`, get the gradient instead."""

from gradsan.runtime.facts.log import Log
from gradsan.runtime.facts.records import Leaf, Op
from gradsan.semantics import operations

_COPYING = operations.DETACHES | operations.CONVERSIONS | {"clone", "copy"}
_LONGEST = 4  # Operations from a parameter to its copy.


def standing_in(log: Log) -> dict[Leaf, Op]:
    """For each parameter with a copy that is in a graph, the operation that made that copy."""
    ops = list(log.since(0))
    used = {x for op in ops if op.in_graph for x in op.leaves if x.trainable and x.parameter}
    births = {leaf.made: leaf for leaf in used}
    found: dict[Leaf, Op] = {}
    for op in ops:
        written = op.leaves[0] if op.does == "copy" and op.leaves else None
        copy = births.get(op.tick) or written
        if copy in used and op.site and op.own and (source := _source(log, op, copy)):
            # With one optimizer for both, it was the pattern for a model's repeated layers.
            if copy and not (copy.optimizer and copy.optimizer is source.optimizer):
                found[source] = op
    return found


def _source(log: Log, op: Op, copy: Leaf | None) -> Leaf | None:
    for _ in range(_LONGEST):
        if op.does not in _COPYING:
            break
        if source := next((x for x in op.leaves if x is not copy and x.parameter), None):
            return source
        if not (parents := [parent for parent in log.inputs(op) if not parent.in_place]):
            break
        op = parents[-1]
    return None
