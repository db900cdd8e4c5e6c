"""What a loss reaches, going by the operations. That is for those without nodes of their own: a
compiled graph, or a checkpoint, has an edge to all that it takes, even if no gradient flows."""

from gradsan.runtime.facts.log import Log
from gradsan.runtime.facts.records import Op
from gradsan.semantics import operations

_MOST_OPS = 20_000


def passes_gradient(op: Op) -> bool:
    """What a custom function does within itself says nothing of its backward."""
    return op.in_function or (op.grad_out and op.recording and op.does not in operations.FLAT)


def reached_from(log: Log, root: Op) -> set[Op] | None:
    """None if there are too many."""
    found, waiting = {root}, [root]
    while waiting:
        op = waiting.pop()
        for parent in log.inputs(op) if passes_gradient(op) else ():
            if parent not in found:
                found.add(parent)
                waiting.append(parent)
        if len(found) > _MOST_OPS:
            return None
    return found
