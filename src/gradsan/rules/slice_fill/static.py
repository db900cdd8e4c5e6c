"""A buffer is filled slice by slice, so backward copies the whole of it for each slice."""

import ast

from gradsan.static.flow.facts import Facts, Write, crossing
from gradsan.static.reporter import Reporter


def check(facts: Facts, report: Reporter) -> None:
    first: dict[object, Write] = {}
    for write in facts.writes:
        if write.op != "setitem" or not any(source.grad for source in write.operands):
            continue
        earlier = first.setdefault((write.storage, write.when.at), write)
        lap = crossing(earlier.when, write.when)
        if not (lap and lap.sampled and isinstance(write.when.at, ast.Subscript)):
            continue
        moves = any(isinstance(part, ast.Name) for part in ast.walk(write.when.at.slice))
        if moves and any(
            earlier.after in b.certain and write.after in b.certain
            for b in facts.reaching.get(write.after, ())
        ):
            name = report.text(write.when.at.value)
            report.add(
                "note",
                f"`{name}` is filled slice by slice, which makes backward quadratic",
                (write.when, "backward copies the whole buffer for each of these"),
                help="collect the slices in a list, and `torch.stack` it after the loop",
                seen=write.when,
            )
