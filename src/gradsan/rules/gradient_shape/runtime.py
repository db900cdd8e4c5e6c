"""The gradient that a backward is given does not fit the output that it starts from."""

import ast

from torch import Tensor

from gradsan.findings.model import Finding
from gradsan.findings.words import counted
from gradsan.runtime.facts.graph import tensors_in
from gradsan.runtime.queries.crash import Crash
from gradsan.runtime.queries.evidence import at
from gradsan.source.syntax import called, spelled

_SHAPES = "Mismatch in shape: grad_output[", "we interpret the first dimension of each grad_output"
_TYPES = "Mismatch in dtype: grad_output["
_VECTOR = "v has invalid size"


def diagnose(crash: Crash) -> Finding | None:
    if crash.says(" tensors and ") and crash.says(" gradients") and crash.roots:
        return _miscounted(crash)
    if not crash.says(*_SHAPES, _TYPES, _VECTOR):
        return None
    found = crash.locals_of("_make_grads", "_validate_v")
    output, given = found.get("out", found.get("el_other")), found.get("grad", found.get("el_v"))
    if not isinstance(output, Tensor) or not isinstance(given, Tensor):
        return None
    name, batched = _name(crash, output), bool(found.get("is_grads_batched"))
    subject = f"`{name}`" if name else "the output"
    advice = (
        "if it is a gradient from further on, pass the one that belongs to this very output; if "
        f"all elements are to count alike, pass `torch.ones_like({name or '...'})`"
    )
    if crash.says(_TYPES):
        kind, has, gets = "type", f"is {output.dtype}", f"is {given.dtype}"
        advice = "give a complex gradient for a complex output, and a real one for a real output"
    else:
        kind = "scalar" if output.numel() == 1 and not batched else "shape"
        has, gets = f"has shape {list(output.shape)}", f"has shape {list(given.shape)}"
    if batched and kind == "shape":
        advice = f"with `is_grads_batched=True` it needs the shape {['N', *output.shape]}"
        advice = advice.replace("'", "")
    elif kind != "type" and _extents(output) == _extents(given):
        kind, advice = "reshape", f"give it the output's shape: `.view_as({name or '...'})`"
    elif kind == "scalar":
        advice = "start from the tensor before it was reduced; or, to weigh nothing, leave it out"
    log = crash.evidence.log
    made, seed = log.producer(output), log.producer(given)
    return crash.finding(
        f"{subject} {has}, but the gradient given for it {gets}",
        crash.site,
        "is given a gradient that does not fit",
        [
            at(made and made.site, f"the output {has}", "output"),
            at(seed and seed.site, f"the gradient {gets}", "gradient"),
        ],
        kind=kind,
        names=(name,) if name else (),
        help=(advice,),
    )


def _extents(tensor: Tensor) -> list[int]:
    return [size for size in tensor.shape if size != 1]


def _name(crash: Crash, output: Tensor) -> str:
    """As the failing call spells it."""
    call = crash.site.place.node
    if isinstance(call, ast.Call) and called(call) in ("backward", "grad"):
        for node in ast.walk(call):
            if crash.value(node) is output:
                return spelled(node)
    holding = crash.holding(output)
    return holding.name if holding else ""


def _miscounted(crash: Crash) -> Finding:
    found = crash.locals_of("backward", "grad")
    given = found.get("grad_tensors", found.get("grad_outputs"))
    count = len(given if isinstance(given, list | tuple) else tensors_in([given]))
    return crash.finding(
        f"backward starts from {counted(len(crash.roots), 'tensor')}, and is given "
        f"{counted(count, 'gradient')}",
        crash.site,
        "needs one gradient for each output",
        kind="count",
        help=("pass one for each; None stands for that of a single number",),
    )
