"""Following a value that is not finite back through the forward, inside the graph and outside."""

from dataclasses import dataclass

from gradsan.runtime.facts.log import Log
from gradsan.runtime.facts.records import Argument, Leaf, Op, Values
from gradsan.semantics import operations

# These compute nothing: a NaN or infinity that comes out of one was put there by the program.
_PLACING = operations.FACTORIES | operations.FILLS | operations.MASKS | operations.SCATTERS
_PLACING |= operations.CONSTRUCTORS | operations.COPIES | {"setitem", "pad"}
# An infinity that stands for a mask goes through these as it is meant to.
_CARRYING = _PLACING | operations.MOVES | operations.SUMS | operations.LOOKUPS


@dataclass(frozen=True)
class Origin:
    op: Op
    values: Values
    given: Argument | None = None  # What it was given that was not finite, unless it made it.
    source: Op | None = None  # What put that there, or first saw it.
    first: Argument | None = None  # That value as it was first seen, if nothing put it there.


def bad_values(op: Op | None) -> Values | None:
    return op.values if op and op.values and op.values.result.is_bad else None


def is_made(values: Values) -> bool:
    """Whether a bad result came of finite tensors."""
    return not any(argument.peak.is_bad for argument in values.arguments)


def is_placed(op: Op, values: Values) -> bool:
    return is_made(values) and (op.does in _PLACING or not op.tensors)


def masks_written(log: Log) -> set[Leaf]:
    """The weights in which the program has put infinity itself, as to prune a choice."""
    masked: set[Leaf] = set()
    for op in log.since(0):
        values = bad_values(op) if op.in_place and not op.in_graph else None
        if values and not values.result.is_nan and is_placed(op, values):
            for each in [op, *log.inputs(op)] if op.detached else [op]:
                masked.update(each.leaves)
    return masked


def origin_of(log: Log, op: Op) -> Origin | None:
    """The first operation to make what came out of this one. If none did, since the value was in
    the data or is a mask, it is the first that should not have been given it."""
    chain: list[Origin] = []
    current: Op | None = op
    while current and (values := bad_values(current)):
        given = _worst(values)
        chain.append(Origin(current, values, given))
        writers = map(log.op, reversed(given.sources if given else ()))
        current = next(filter(bad_values, writers), None)
    if not chain:
        return None
    start = chain[-1]
    if start.given is None and not is_placed(start.op, start.values):
        return start
    users = [link for link in reversed(chain) if link.given]
    if not users:
        return start
    made = log.op(start.given.sources[0]) if start.given and start.given.sources else None
    user = next(filter(_is_harmed, users), users[-1])
    return Origin(user.op, user.values, user.given, made if start.given else start.op, start.given)


def _worst(values: Values) -> Argument | None:
    """NaN before infinity, a computed value before a mask, and the older before the newer."""
    bad = [argument for argument in values.arguments if argument.peak.is_bad]
    nan = [argument for argument in bad if argument.peak.is_nan]
    if nan and values.result.is_nan:
        return min(nan, key=lambda argument: argument.sources[-1:])
    infinite = (argument for argument in bad if not argument.peak.is_nan)
    return max(infinite, key=lambda argument: argument.requires_grad, default=None)


def _is_harmed(link: Origin) -> bool:
    op, in_graph = link.op, link.op.in_graph
    if link.given and link.given.peak.is_nan:
        return in_graph
    return link.values.result.is_nan or (in_graph and op.tensors > 1 and op.does not in _CARRYING)
