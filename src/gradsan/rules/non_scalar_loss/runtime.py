"""Backward from a tensor of several elements."""

from gradsan.findings.model import Finding
from gradsan.rules.non_scalar_loss import REDUCE
from gradsan.runtime.queries.crash import Crash
from gradsan.source import places


def diagnose(crash: Crash) -> Finding | None:
    if not crash.says("grad can be implicitly created only for scalar outputs"):
        return None
    log = crash.evidence.log
    loss = next((root for root in crash.roots if root.numel() != 1), None)
    made = None if loss is None else log.producer(loss)
    # A scalar added to a vector is not where the vector came from; nor is a framework's scaling.
    while made and (made.does == "add" or not made.own):
        parents = log.inputs(made)
        wide = [parent for parent in parents if parent.shape == made.shape]
        if len(wide) != 1 or (made.own and len(parents) < 2):
            break
        made = wide[0]
    name = places.subject_name(crash.site.place) if loss is None else crash.name(loss)
    shape = "" if loss is None else f" has shape {list(loss.shape)}, and"
    advice = REDUCE
    if crash.locals_of("grad"):
        advice += ", or pass `grad_outputs=torch.ones_like(...)`"
    return crash.finding(
        f"`{name}`{shape} is not the single number that backward needs",
        (made and made.site) or crash.site,
        "gives several numbers",
        [crash.here("starts backward from it", "backward")],
        kind="shape",
        names=(name,),
        help=(advice,),
    )
