"""A custom backward that raises nothing, and is not the derivative of its forward."""

import ast
from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import Tensor

from gradsan import torch_internals as internals
from gradsan.findings.claims import Claim
from gradsan.rules.wrong_backward.runtime import calls
from gradsan.rules.wrong_backward.runtime.definitions import Definition
from gradsan.rules.wrong_backward.runtime.faults import Fault
from gradsan.runtime.check import Claims, Request, RuntimeCheck, listens
from gradsan.runtime.facts.events import (
    BackwardEnded,
    BackwardStarted,
    FunctionStarted,
    LiveBackward,
    RerunStarted,
)
from gradsan.runtime.facts.graph import tensors_in
from gradsan.runtime.queries.evidence import Evidence, at
from gradsan.source.sites import Site
from gradsan.torch_internals import functions

_MOST_ELEMENTS = 1 << 20
_MOST_FUNCTIONS = 32
_MOST_HOPS = 12


class Experiments(RuntimeCheck):
    """Each function is tried at its first call that needs a gradient. A fault is reported once a
    backward pass has used the function."""

    spans_jobs = True

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._settled: set[Site] = set()
        self._tried: set[object] = set()  # By code, since a closure makes a class at each call.
        self._faults: dict[object, tuple[Fault, Site | None]] = {}
        self._used: dict[object, Definition] = {}
        self._weighted: set[object] = set()  # Those that were given another gradient than 1.

    @listens
    def called(self, event: FunctionStarted) -> Claims:
        site, sites = event.op.site, self.evidence.sites
        if site is None or site in self._settled:
            return
        call = calls.around(event.frame, sites)
        code = call and call.definition.code("backward")
        if not call or not code or code in self._tried or len(self._tried) >= _MOST_FUNCTIONS:
            if len(self._settled) < 10_000:
                self._settled.add(site)
            return
        tensors = tensors_in(call.args)
        if not any(tensor.requires_grad for tensor in tensors):
            return
        from gradsan.rules.wrong_backward.runtime.experiment import comparison, isolation

        self._tried.add(code)
        work = partial(comparison.try_out, call.definition.function, call.args, code, sites.is_user)
        faults = isolation.apart(work) if _can_copy(tensors) else None
        if faults is None:
            yield Request.LIST_UNTRIED
        elif faults:
            fault = Fault(*faults[0])
            if fault.kind in ("differs", "factor") and self._are_related(tensors):
                fault = fault._replace(firm=False)
            self._faults[code] = fault, call.site

    def _are_related(self, tensors: list[Tensor]) -> bool:
        """Whether an argument without a gradient was computed from one with, as a batch's mean is.
        The backward may rightly take that into account."""
        log, varied = self.evidence.log, [tensor for tensor in tensors if tensor.requires_grad]
        sources = {*map(log.producer, varied), *map(log.known_leaf, varied)}
        fixed = (t for t in tensors if t.is_floating_point() and not t.requires_grad)
        ops = set(filter(None, map(log.producer, fixed)))
        for _ in range(_MOST_HOPS):
            if any(op in sources or not sources.isdisjoint(op.leaves) for op in ops):
                return True
            ops = {parent for op in ops for parent in log.inputs(op)}
        return False

    @listens
    def started(self, event: BackwardStarted) -> None:
        self._note_uses(event.backward)

    @listens
    def rerun(self, event: RerunStarted) -> None:
        self._note_uses(event.backward)

    def _note_uses(self, backward: LiveBackward) -> None:
        for node in backward.walk.nodes.values() if self._faults else ():
            if function := functions.function_of(node):
                definition = Definition(function, self.evidence.sites)
                if (code := definition.code("backward")) in self._faults:
                    self._used[code] = definition
                    if self._faults[code][0].scalar and not internals.compiles_backward():
                        hook = node.register_prehook(partial(self._note_incoming, code))
                        backward.cleanups.append(hook.remove)

    def _note_incoming(self, code: object, gradients: Sequence[Tensor | None]) -> None:
        with internals.unobserved():
            values = (g for g in tensors_in(gradients) if g.is_cpu and internals.has_values(g))
            if any(g.is_floating_point() and bool((g != 1).any()) for g in values):
                self._weighted.add(code)

    @listens
    def ended(self, event: BackwardEnded) -> Claims:
        while self._used:
            code, definition = self._used.popitem()
            fault, site = self._faults.pop(code)
            if fault.scalar and fault.kind in ("ignored", "offset") and code not in self._weighted:
                fault = fault._replace(firm=False)
            yield from self._report(definition, fault, site)

    def _report(self, definition: Definition, fault: Fault, site: Site | None) -> Claims:
        returns = [p for p in definition.within("backward", ast.Return) if p.line <= fault.line]
        cause = returns[-1] if returns else definition.heading("backward")
        if cause is None:
            return
        problem, advice = _words(definition, fault)
        computing = definition.computing(cause, fault.argument)
        check = "to test a repair, give `torch.autograd.gradcheck` this `apply`, and float64 inputs"
        notes = ["it was tried on copies of one call's arguments, in a process of its own"]
        if not fault.firm:
            ends = fault.scalar and fault.kind == "ignored"
            notes.append(
                "that does no harm while the result is the loss itself, unscaled, as it was here"
                if ends
                else "that may be meant, as in a surrogate or an approximate gradient"
            )
        yield Claim(
            self.evidence.finding(
                "warning" if fault.firm else "note",
                f"`{definition}.backward` {problem}",
                cause,
                f"returns the gradient for {definition.argument(fault.argument)}",
                related=[
                    computing and computing.location("computes it", "made"),
                    at(site, "applies the function", "forward"),
                ],
                kind=fault.kind,
                names=(str(definition),),
                figures=_figures(fault),
                help=(advice, check),
                notes=tuple(notes),
            )
        )


def _can_copy(tensors: list[Any]) -> bool:
    """A fork cannot use a device."""
    readable = all(t.is_cpu and internals.has_values(t) and not t.is_complex() for t in tensors)
    return readable and sum(tensor.numel() for tensor in tensors) <= _MOST_ELEMENTS


def _figures(fault: Fault) -> dict[str, int]:
    """The positions concerned, and what is known to put the gradient right."""
    from fractions import Fraction

    figures = {"argument": fault.argument, "other": fault.other, "chains": int(fault.chains)}
    lacking = 1 / (fault.factor or 1)
    simple = Fraction(lacking).limit_denominator(8)
    if abs(simple - lacking) < 2e-3 * abs(lacking):
        figures |= {"numerator": simple.numerator, "denominator": simple.denominator}
    return figures


def _words(definition: Definition, fault: Fault) -> tuple[str, str]:
    name, chain = (
        definition.argument(fault.argument),
        "multiply the derivative by the incoming gradient",
    )
    return {
        "ignored": (f"ignores the incoming gradient in what it returns for {name}", chain),
        "offset": (
            f"returns a gradient for {name} even when the incoming gradient is zero",
            f"{chain}, in every term; the derivative itself is taken at the forward's values",
        ),
        "swapped": (
            f"returns the gradients for {name} and {definition.argument(fault.other)} in each "
            "other's place",
            "return them in the order of the forward's arguments",
        ),
        "sign": (f"gives {name} a gradient of the wrong sign", "negate it"),
        "factor": (
            f"gives {name} {_number(fault.factor)} times the true gradient of its forward",
            f"look for a factor of {_number(1 / (fault.factor or 1))} that the derivative lacks",
        ),
        "differs": (
            f"gives {name} a gradient that is not the derivative of its forward",
            "look for a missing term or factor, a transposition, or the wrong saved tensor",
        ),
    }[fault.kind]


def _number(value: float) -> str:
    from fractions import Fraction

    simple = Fraction(value).limit_denominator(8)
    return str(simple) if abs(simple - value) < 2e-3 * abs(value) else f"about {value:.3g}"
