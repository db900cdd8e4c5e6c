"""Which line gave an optimizer a learning rate of 0. No hook sees a write to a group."""

import ast

from gradsan.runtime.facts.records import OptimizerRecord
from gradsan.runtime.queries.evidence import Evidence
from gradsan.source.sites import Place


def zeroed_at(evidence: Evidence, optimizer: OptimizerRecord) -> Place | None:
    """A line that ran and writes a plain 0; or else the scheduler, any line that ran and writes a
    rate, or the optimizer."""
    stores = (
        Place(text, node, node.lineno)
        for text in evidence.sites.texts.known()
        for node in text.parents
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)
        if getattr(node.slice, "value", None) == "lr"
    )
    ran = [place for place in stores if evidence.lines.has_run(place)]
    values = {place: s.value for place in ran if isinstance(s := place.statement, ast.Assign)}
    numbers = {place: x.value for place, x in values.items() if isinstance(x, ast.Constant)}
    zeros = [place for place, number in numbers.items() if number == 0]
    scheduler = [optimizer.scheduler.place] if optimizer.scheduler else []
    computed = [place for place in ran if place not in numbers]
    built = optimizer.site.place if optimizer.site else None
    return next(iter(zeros + scheduler + computed), built)
