"""Resizing a tensor that requires grad."""

from gradsan.findings.model import Finding
from gradsan.runtime.queries.crash import Crash
from gradsan.runtime.queries.evidence import at
from gradsan.source import places


def diagnose(crash: Crash) -> Finding | None:
    if not crash.says("cannot resize variables that require grad"):
        return None
    name = places.subject_name(crash.site.place)
    tensor = next((t for t in crash.operands if t.requires_grad), None)
    block = None if tensor is None else crash.evidence.log.find(tensor)
    writes = [op for op in block.writes if op.end > op.start and op.site] if block else []
    trained = block and any(p.clock > block.born.start for p in crash.evidence.log.passes)
    if writes and writes[0].site and trained and not writes[0].site.reached:
        return crash.finding(
            f"this write gives `{name}` a history, so it can no longer be resized",
            writes[0].site,
            "stores a value with its history",
            [crash.here("resizes it", "resize")],
            kind="stored",
            names=(name,),
            help=("`.detach()` the value that is stored: no backward goes through it",),
        )
    origin = writes[0] if writes else None if tensor is None else crash.evidence.log.maker(tensor)
    advice = "to change only its shape, use `reshape`; for another size, make a new tensor"
    if writes:
        advice = (
            "make a new tensor of the size needed each time, or `torch.stack` a list of the parts"
        )
    return crash.finding(
        f"`{name}` is part of a graph, so it cannot be resized",
        crash.site,
        "resizes it",
        [at(origin and origin.site, "put it in the graph", "write" if writes else "made")],
        kind="buffer" if writes else "reshape",
        names=(name,),
        help=(advice,),
        notes=("resizing `.data` would corrupt the graph without a word",),
    )
