"""Samples are repeated in one order, and taken apart in the other."""

from collections.abc import Iterator

from gradsan.findings.model import Finding
from gradsan.rules.batch_mixing.runtime.tracing.rows import Spot, Tracer, along
from gradsan.runtime.queries.evidence import Evidence, at
from gradsan.semantics import axes


def findings(evidence: Evidence, tracer: Tracer, spots: list[Spot]) -> Iterator[Finding]:
    for spot in spots:
        op, place = spot.op, spot.place
        source = tracer.operand(op) if op.does in axes.REPEATS else None
        if not (source and place and op.site and op.own) or len(source.shape) != len(spot.shape):
            continue
        axis, stride = place
        copies, tiles = spot.shape[axis] // spot.size, op.does != "repeat_interleave"
        # With as many copies as samples, the rows may be the copies, as in a table of pairs.
        if source.shape[axis] != spot.size or copies in (1, spot.size):
            continue
        samples = tracer.follow([along(source, source.shape, axis)])
        if stride == (copies if tiles else 1) and any(s.is_data and s.axis == 0 for s in samples):
            yield evidence.finding(
                "warning",
                f"`{op.does}` puts the copies of each sample {'apart' if tiles else 'together'}, "
                f"and they are read in the other order: the loss's {spot.size} rows get copies of "
                "other samples",
                op.site,
                f"repeats {'the whole batch' if tiles else 'each sample in its place'}",
                related=[at([*spot.way()][-1].op.site, "takes each row for a sample", "loss")],
                kind="reshape",
                figures={"tiled_axis": axis} if tiles else {},
                help=(f"use `{'repeat_interleave' if tiles else 'repeat'}` along that axis",),
            )
