"""A write to a view whose history autograd cannot rewrite."""

from gradsan import torch_internals as internals
from gradsan.findings.model import Finding, Location
from gradsan.runtime.queries.crash import Crash
from gradsan.runtime.queries.evidence import at
from gradsan.source import places

_ORIGINS = {
    "multiple views": "one of several views that one call returned",
    "custom Function": "a view that a custom function or a backward hook returned",
    "no_grad mode": "a view made with gradients off",
    "inference mode": "a view made in inference mode",
}
_HOOKING = (
    "register_full_backward_hook",
    "register_full_backward_pre_hook",
    "register_module_full_backward_hook",
)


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
    site, used, writer = crash.site, None, None
    if not direct:
        blocks = [block for view in views if (block := log.find(view))]
        writes = [op for b in blocks for op in b.writes if op.site and made and op.tick > made.tick]
        if writes and (writer := writes[0]).site:
            site, used = writer.site, crash.here("uses the view afterwards", "needed")
    hook = _backward_hook(crash)
    if hook:
        origin = "a view that a backward hook put in place of a module's own tensor"
    making = hook or at(made and made.site, "makes the view", "made")
    module = crash.library_module if direct else writer and writer.module
    if module and (argument := places.asks_for_writes(module.site.place)):
        return crash.finding(
            f"`{module.kind}` writes into {origin}, which autograd forbids",
            module.site,
            f"this `{module.kind}` writes into its input",
            [making, at(site, "it writes during this call", "write"), used],
            kind="module",
            help=(f"remove `{argument}` here",),
        )
    name = places.subject_name(site.place)
    message = f"`{name}` is {origin}, and autograd forbids writing to it"
    if used:
        message = f"this write to `{name}` spoils {origin}"
    return crash.finding(
        message,
        site,
        "writes in place",
        [making, used],
        kind="write",
        names=(name,),
        help=(
            "use the form of this operation that makes a new tensor, or `.clone()` the view first",
        ),
    )


def _backward_hook(crash: Crash) -> Location | None:
    """The line that registered it, if only one has registered any."""
    if not crash.says("BackwardHookFunction"):
        return None
    calls = places.calls_to(crash.evidence.sites.texts, _HOOKING)
    ran = [place for place in calls if crash.evidence.lines.has_run(place)]
    label = "makes views of the module's inputs and outputs"
    return ran[0].location(label, "hook") if len(ran) == 1 else None
