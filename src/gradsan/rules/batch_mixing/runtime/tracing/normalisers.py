"""A softmax or a norm along the rows, which are then scored one by one."""

import math
from collections.abc import Iterator

from gradsan.findings.model import Finding
from gradsan.rules.batch_mixing.runtime.tracing import reshapes
from gradsan.rules.batch_mixing.runtime.tracing.rows import Spot, Tracer
from gradsan.runtime.facts.records import Op
from gradsan.runtime.queries.evidence import Evidence, at
from gradsan.semantics import axes

_OF_CLASSES = ("nll_loss", "cross_entropy", "kl_div")


def findings(evidence: Evidence, tracer: Tracer, spots: list[Spot]) -> Iterator[Finding]:
    for spot in spots:
        op = spot.op
        if op.does not in axes.NORMALISES or not op.given or spot.axis not in op.given.axes:
            continue
        # A square compares pairs, and a single column is a list to rank or to weigh.
        if spot.shape.count(spot.size) > 1 or math.prod(spot.shape) == spot.size:
            continue
        *between, loss = (each.op for each in spot.way())
        direct = all(each.does in axes.POINTWISE | axes.RESHAPES for each in between)
        if direct and loss.does in (*_OF_CLASSES, "sum"):  # The first are for `loss-input`.
            continue
        if op.site and op.own and op.grad_out and any(map(_is_batch, tracer.follow([spot]))):
            others = [i for i, size in enumerate(spot.shape) if size > 1 and i != spot.axis]
            yield evidence.finding(
                "warning" if op.does == "softmax" and _weighs_a_sum(between) else "note",
                f"`{op.does}` runs over dimension {spot.axis} of {list(spot.shape)}, which "
                "holds the rows of the loss, so each row's output depends on the other rows",
                op.site,
                "normalises across the rows",
                related=[at(loss.site, "takes each row for a sample", "loss")],
                kind="axis",
                figures={"other_axis": others[0]} if len(others) == 1 else {},
                help=("unless samples are meant to compete, normalise over an axis within one",),
            )


def _weighs_a_sum(later: list[Op]) -> bool:
    """The rows last until the loss, so such a sum runs over another axis than its weights do."""
    steps = [op.does for op in later if op.does not in axes.RESHAPES | axes.PERMUTES | {"dropout"}]
    return steps[:2] == ["mul", "sum"] or steps[:1] in (["bmm"], ["matmul"])


def _is_batch(spot: Spot) -> bool:
    return (spot.is_data and spot.axis == 0) or reshapes.is_layers_batch(spot)
