"""A write to a view whose history autograd cannot rewrite."""

from gradsan import torch_internals as internals
from gradsan.findings.model import Finding
from gradsan.runtime.queries.crash import Crash
from gradsan.runtime.queries.evidence import at
from gradsan.source import places

_ORIGINS = {
    "multiple views": "one of several views that one call returned",
    "custom Function": "a view that a custom function or a backward hook returned",
    "no_grad mode": "a view made with gradients off",
    "inference mode": "a view made in inference mode",
}


def diagnose(crash: Crash) -> Finding | None:
    if crash.says("Can't detach views in-place"):
        name = places.subject_name(crash.site.place)
        return crash.finding(
            f"`{name}` is a view, which cannot be detached in place",
            crash.site,
            "detaches in place",
            kind="detach",
            names=(name,),
            help=(f"write `{name} = {name}.detach()`",),
        )
    direct = crash.says("is being modified inplace")
    if not direct and not crash.says("another view of its base has been modified inplace"):
        return None
    log = crash.evidence.log
    origin = next((text for key, text in _ORIGINS.items() if crash.says(key)), "a view")
    views = [t for t in crash.operands if internals.base_of(t) is not None]
    made = log.maker(views[0]) if views else None
    site, used = crash.site, None
    if not direct:
        blocks = [block for view in views if (block := log.find(view))]
        writes = [op for b in blocks for op in b.writes if op.site and made and op.tick > made.tick]
        if writes and writes[0].site:
            site, used = writes[0].site, crash.here("uses the view afterwards", "needed")
    name = places.subject_name(site.place)
    message = f"`{name}` is {origin}, and autograd forbids writing to it"
    if used:
        message = f"this write to `{name}` spoils {origin}"
    return crash.finding(
        message,
        site,
        "writes in place",
        [at(made and made.site, "makes the view", "made"), used],
        kind="write",
        names=(name,),
        help=(
            "use the form of this operation that makes a new tensor, or `.clone()` the view first",
        ),
    )
