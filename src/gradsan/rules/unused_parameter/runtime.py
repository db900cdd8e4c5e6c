"""DDP waits for a gradient that never comes."""

import re

from torch.nn.parallel import DistributedDataParallel

from gradsan.findings.model import Finding
from gradsan.findings.words import listed
from gradsan.runtime.facts.records import BackwardRecord, Leaf
from gradsan.runtime.queries import cuts
from gradsan.runtime.queries.crash import Crash
from gradsan.runtime.queries.evidence import at
from gradsan.runtime.queries.lineage import Lineage, leaves_above

_NOTE = "find_unused_parameters=True stops the error, but they would still not be trained"
_REMOVE = "use them in the loss, or remove or freeze them before wrapping the model in DDP"
_SOMETIMES = "if only some steps use them, pass `find_unused_parameters=True` to DDP"


def diagnose(crash: Crash) -> Finding | None:
    if not crash.says("Expected to have finished reduction"):
        return None
    evidence, log = crash.evidence, crash.evidence.log
    last = log.passes[-1] if log.passes else None
    idle = _idle(crash, last) if last else []
    if last is None or not idle:
        reason = "the parameters could not be told; TORCH_DISTRIBUTED_DEBUG=INFO has DDP name them"
        return crash.unexplained("DDP is still waiting for some gradients", reason)
    names = evidence.names(idle, crash.holdings)
    message = f"{listed(names)} got no gradient in step {last.step}, and DDP waits for it"
    related = [
        at(last.site, "never reached them", "backward", last.step),
        crash.here("DDP gave up here"),
    ]
    previous = evidence.pass_before(last)
    since, began = (previous.tick, previous.clock) if previous else (0, 0)
    if last.root and (cut := cuts.first_cut_of(Lineage(log, last.root, since).cuts(), idle)):
        label, advice = cuts.describe(cut)
        return crash.finding(
            message,
            cut.place,
            label,
            related,
            within=cut.site,
            kind=cut.kind,
            names=names,
            help=(advice,),
            notes=(_NOTE,),
        )
    ops = [op for op in log.since(0) if op.end > op.start and op.site]
    unreached = (op for op in ops if began <= op.start < last.clock and not op.reached)
    dropped = next((op for op in unreached if set(idle) & set(leaves_above(log, op))), None)
    used = next((op for op in reversed(ops) if set(idle) & set(op.leaves)), None)
    recorded = last.root is not None
    if dropped and recorded:
        kind, site, label = "dropped", dropped.site, "this result never reaches the loss"
    elif used:
        kind, site, label = "skipped", used.site, "probably " * (not recorded) + "skipped then"
    else:
        kind, site, label = "skipped", idle[0].site, "the forward skips this"
    return crash.finding(
        message,
        site or crash.site,
        label,
        related,
        kind=kind,
        names=names,
        help=(_SOMETIMES if any(leaf.passes for leaf in idle) else _REMOVE,),
        notes=() if recorded else (evidence.why_unseen,),
    )


def _idle(crash: Crash, last: BackwardRecord) -> list[Leaf]:
    """The parameters that `last` missed. If it was not recorded, the error has their numbers."""
    wrapper = crash.locals_of("_pre_forward").get("self")
    if not isinstance(wrapper, DistributedDataParallel):
        return []
    leaves = [
        crash.evidence.leaf(parameter)
        for name, parameter in wrapper.module.named_parameters()
        if parameter.requires_grad and name not in wrapper.parameters_to_ignore
    ]
    if last.root is not None:
        return [leaf for leaf in leaves if leaf and leaf.last_pass != last.index]
    listing = re.search(r"indices which did not receive grad for rank \d+:([ \d]*)", crash.message)
    numbers = {int(number) for number in listing[1].split()} if listing else set()
    return [leaf for number, leaf in enumerate(leaves) if leaf and number in numbers]
