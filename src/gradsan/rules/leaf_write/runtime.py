"""A write, with gradients on, to a leaf that requires grad."""

from gradsan import torch_internals as internals
from gradsan.findings.model import Finding
from gradsan.runtime.facts.variables import variables
from gradsan.runtime.queries.crash import Crash
from gradsan.runtime.queries.evidence import at
from gradsan.source import places


def diagnose(crash: Crash) -> Finding | None:
    if not crash.says("leaf Variable that requires grad", "leaf variable has been moved"):
        return None
    evidence = crash.evidence
    bases = [t if (base := internals.base_of(t)) is None else base for t in crash.operands]
    candidates = [t for pair in zip(crash.operands, bases, strict=True) for t in pair]
    target = next((t for t in candidates if t.requires_grad and internals.is_leaf(t)), None)
    leaf = None if target is None else evidence.leaf(target)
    name = places.subject_name(crash.site.place) if target is None else crash.name(target)
    made = leaf and leaf.site
    trained = target is not None and (
        target.grad is not None or id(target) in evidence.registry.owners()
    )
    receives = any(t.requires_grad and t is not target for t in bases[1:])
    if leaf and made and receives and not trained and not leaf.parameter and not leaf.passes:
        return crash.finding(
            f"`{name}` is a buffer for results, but it was made a leaf that requires grad",
            made,
            "makes it a leaf",
            [crash.here("autograd forbids writing to a leaf", "write")],
            kind="buffer",
            names=(name,),
            help=("drop `requires_grad` here: writing tensors with history into it is enough",),
            notes=("writing through `.data` or under `no_grad` would cut the gradient instead",),
        )
    modules = (variables(f).get("self") for f in crash.frames if f.f_code.co_name == "forward")
    module = next(modules, None)
    built = evidence.registry.built(module)
    if built and getattr(module, "inplace", False) is True:
        return crash.finding(
            f"`{built.kind}` writes into its input `{name}`, a leaf that requires grad",
            built.site,
            "writes in place",
            [crash.here(f"is given `{name}` here", "write")],
            kind="module",
            names=(name,),
            help=(f"remove `inplace=True`, or pass `{name}.clone()`",),
        )
    advice = "put this write under `with torch.no_grad():`"
    if receives or not trained:
        advice = (
            f"if this only sets its value, as an average or a start does, {advice}; if a gradient "
            "is to flow through what is written, compute a new tensor, or write into a `.clone()`"
        )
    return crash.finding(
        f"`{name}` is a leaf that requires grad, and is written to with gradients on",
        crash.site,
        "writes to the leaf",
        [at(made, "made here", "made")],
        kind="update" if trained and not receives else "write",
        names=(name,),
        help=(advice,),
        notes=(f"`{name} = {name} - ...` is no fix for an update: the result is not a leaf",)
        * trained,
    )
