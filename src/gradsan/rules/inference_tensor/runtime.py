"""A tensor made in inference mode enters training."""

from gradsan.findings.model import Finding
from gradsan.runtime.queries.crash import Crash
from gradsan.source import flow, places, syntax
from gradsan.source.sites import Place


def _is_memoized(place: Place) -> bool:
    decorators = getattr(place.scope, "decorator_list", ())
    return any("cache" in syntax.called(decorator) for decorator in decorators)


def diagnose(crash: Crash) -> Finding | None:
    if not crash.says("Inference tensors", "inference tensor"):
        return None
    tensor = next((t for t in crash.operands if t.is_inference()), None)
    block = None if tensor is None else crash.evidence.log.find(tensor)
    site = block and block.born.site
    switch = site and places.gradient_switch(site)
    if block is None or site is None or not (switch or not block.born.recording):
        return crash.unexplained("a tensor from inference mode is used in training")
    # The frames of a module called inside the block are not at fault; the line in the block is.
    inside = [i for i, call in enumerate(site.calls) if switch and call.place.scope is switch.scope]
    within = {call.place.scope for call in site.calls[: inside[0] if inside else None]}
    cached = (hop for hop in flow.hops(site) if hop.shared and hop.place.scope in within)
    stored = next(cached, None)
    memoized = (i for i, call in enumerate(site.calls) if _is_memoized(call.place))
    place = stored.place if stored else site.above(min([*memoized, *inside], default=0)).place
    name = stored.name if stored else places.result_name(place)
    return crash.finding(
        f"`{name}` is made in inference mode, and autograd cannot use it",
        place,
        "makes an inference tensor",
        [
            switch and switch.location("inference mode", "switch"),
            crash.here("needs it in training"),
        ],
        within=site,
        kind="made",
        names=(name,),
        help=(
            "use `torch.no_grad()` in place of inference mode, or `.clone()` it outside the mode",
        ),
        notes=("`.detach()` does not help: its result is an inference tensor too",),
    )
