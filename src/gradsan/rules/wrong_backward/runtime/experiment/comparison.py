"""The experiment: a backward against the slopes of its forward. For the fork only."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from types import CodeType
from typing import Any

import torch
from torch import Tensor

from gradsan.rules.wrong_backward.runtime.experiment import slopes
from gradsan.rules.wrong_backward.runtime.experiment.ingredients import Recipe
from gradsan.rules.wrong_backward.runtime.experiment.specimen import Specimen, distance
from gradsan.rules.wrong_backward.runtime.faults import Fault
from gradsan.torch_internals import functions

_PROBES = 3
_TOLERANCE = 0.05  # The usual approximations, and bfloat16, err by up to 0.02.
_EXACT = 0.02


def try_out(
    function: Any,
    args: Sequence[Any],
    backward: CodeType,
    is_user: Callable[[CodeType], bool],
) -> list[Fault]:
    """At most one fault. It raises if the function cannot be run on copies."""
    functions.leave_forward()
    torch.default_generator.manual_seed(0)
    try:
        comparison = Comparison(Specimen(function, args, torch.float64), is_user)
    except Exception:  # It has float32 tensors of its own, or a kernel for that type only.
        comparison = Comparison(Specimen(function, args, torch.float32), is_user)
    return [
        fault._replace(
            line=comparison.recipe.backward.returns.get(backward, 0),
            scalar=comparison.specimen.value.numel() == 1,
        )
        for fault in comparison.faults()[:1]
    ]


class Comparison:
    def __init__(self, specimen: Specimen, is_user: Callable[[CodeType], bool]) -> None:
        self.specimen, self._is_user = specimen, is_user
        self._slopes = {index: slopes.measure(specimen, index) for index in specimen.varied}
        self._at_rest = specimen.backward(torch.zeros_like(specimen.value))

    @cached_property
    def recipe(self) -> Recipe:
        return Recipe(self.specimen, self._is_user)

    @cached_property
    def _heeded(self) -> Tensor:
        """Which of the outputs' elements count. An output whose gradient the backward leaves
        unread, beside one that it reads, is a by-product such as a statistic."""
        specimen, heeded = self.specimen, torch.zeros_like(self.specimen.value)
        for output, piece in enumerate(specimen.by_output(heeded)):
            specimen.by_output(probe := torch.zeros_like(heeded))[output].normal_()
            answer = specimen.backward(probe)
            piece.fill_(any(not torch.equal(answer[i], x) for i, x in self._at_rest.items()))
        return heeded if heeded.any() else heeded + 1

    def faults(self) -> list[Fault]:
        specimen = self.specimen
        computed = [index for index in self._at_rest if not self._passes_on(index)]
        faults = [fault for index in computed if (fault := self._fault(index))]
        # A forward that is random, or that has a state, has no one derivative.
        if not faults or not torch.equal(specimen.forward({}), specimen.value):
            return []
        if self.recipe.is_coarse or any(slopes.jumps(specimen, i) for i in specimen.varied):
            faults = [fault for fault in faults if fault.kind == "ignored" and self._is_wide]
        if faults and self.recipe.has_own_input():
            return []
        return sorted(faults, key=lambda fault: not fault.firm)

    @property
    def _is_wide(self) -> bool:
        return self.specimen.value.numel() > 1

    def _fault(self, index: int) -> Fault | None:
        specimen, rest, measured = self.specimen, self._at_rest[index], self._slopes[index]
        probes = torch.randn(_PROBES, len(specimen.value), dtype=torch.float64)
        probes *= self._heeded
        if measured and measured.changes.any():  # Where it is flat, any gradient is a surrogate.
            probes *= measured.changes.any(0)
        answers = [specimen.backward(probe) for probe in probes]
        given = torch.stack([answer[index] for answer in answers])
        if not given.isfinite().all() or not rest.isfinite().all():
            return None
        if rest.any() and distance(given, rest.expand_as(given)) < 1e-9:
            return self._ignoring(index, rest, probes)
        if measured is None or not (measured.changes * self._heeded).any():
            return None
        true, found = probes @ measured.changes.T, (given - rest) @ measured.directions.T
        if distance(true, found) < _TOLERANCE + measured.noise:
            return None
        if rest.norm() > _TOLERANCE * given[0].norm():
            return Fault("offset", index, not self.recipe.iterates and not self._is_choice(index))
        mixed = specimen.backward(100 * probes[0] - 200 * probes[1])[index]
        if not distance(mixed, 100 * given[0] - 200 * given[1]) < _EXACT:
            return None  # It clips, normalises or selects the gradient.
        for other in answers[0].keys() - {index}:
            theirs = torch.stack([answer[other] for answer in answers])
            if self._gets(index, probes, theirs) and self._gets(other, probes, given):
                return Fault("swapped", index, True, other=other)
        return self._mismatch(index, true, found, _copies(probes, given))

    def _gets(self, index: int, probes: Tensor, gradients: Tensor) -> bool:
        """Whether these are the true gradients of that argument."""
        measured = self._slopes[index]
        if measured is None or measured.directions.shape[1] != gradients.shape[1]:
            return False
        return distance(probes @ measured.changes.T, gradients @ measured.directions.T) < _EXACT

    def _passes_on(self, index: int) -> bool:
        """An output is this argument: the function is there for the sake of its backward."""
        pieces = self.specimen.by_output(self.specimen.value)
        values = self.specimen.args[index].double().flatten()
        measured = self._slopes[index]
        if measured is None:
            return False
        changes = self.specimen.by_output(measured.changes)
        return any(
            len(piece) == len(values)
            and distance(piece, values) < 1e-6
            and distance(change, measured.directions) < _EXACT
            for piece, change in zip(pieces, changes, strict=True)
        )

    def _is_choice(self, index: int) -> bool:
        """An argument that gets no gradient may have its share in that of another."""
        if len(self._at_rest) < len(self.specimen.varied):
            return True
        constrained = slopes.is_constrained(self.specimen.args[index])
        return constrained or self.recipe.may_approximate(index)

    def _projects(self, index: int) -> bool:
        """Whether the gradient is the true one with a part taken out, as by masking or centring.
        Then the forward's slope along it is its squared length."""
        specimen, probe = self.specimen, torch.randn_like(self.specimen.value) * self._heeded
        values, gradient = specimen.args[index], specimen.backward(probe)[index]
        step = 1e-3 * float(values.nan_to_num(0, 0, 0).norm() or 1) / float(gradient.norm() or 1)
        right, left = (
            specimen.moved(index, s * gradient.view(values.shape)) for s in (step, -step)
        )
        return distance(probe @ (right - left) / (2 * step), gradient @ gradient) < 1e-3

    def _ignoring(self, index: int, gradient: Tensor, probes: Tensor) -> Fault | None:
        """A loss that takes its incoming gradient for 1 may be wrong even then."""
        if not slopes.matters(self.specimen, index):
            return None
        if (measured := self._slopes[index]) and measured.changes.any() and not self._is_wide:
            true, found = measured.changes.T, gradient[None] @ measured.directions.T
            if distance(true, found) >= _TOLERANCE + measured.noise:
                if (fault := self._mismatch(index, true, found, False)) and fault.firm:
                    return fault
        chains = probes.shape[1] in (1, len(gradient)) and self._gets(
            index, probes, probes * gradient
        )
        return Fault("ignored", index, True, chains=chains)

    def _mismatch(self, index: int, true: Tensor, found: Tensor, straight: bool) -> Fault | None:
        recipe, measured = self.recipe, self._slopes[index]
        has_flats = measured is not None and not measured.changes.any(0).all()
        if not found.any():  # A stop-gradient, unless it passes one on just where there is none.
            inverted = self.specimen.backward(torch.ones_like(self.specimen.value))[index].any()
            return Fault("differs", index, True) if has_flats and inverted else None
        factor = float((true * found).sum() / true.square().sum())
        if not math.isfinite(factor) or distance(factor * true, found) >= _EXACT:
            if straight and has_flats:
                return None
            chosen = straight or has_flats or recipe.iterates or self._is_choice(index)
            return Fault("differs", index, not chosen and not self._projects(index))
        if abs(factor + 1) < _EXACT:
            return Fault("sign", index, not straight or len(self.specimen.varied) > 1, -1)
        if recipe.scales_by(factor) or (straight and has_flats):
            return None
        # With one number in or out, every error is a factor.
        vague = self.specimen.args[index].numel() == 1 and self._is_choice(index)
        return Fault("factor", index, not (straight or vague or recipe.iterates), factor)


def _copies(probes: Tensor, given: Tensor) -> bool:
    """Whether the gradient is the incoming one, perhaps scaled and masked: straight through."""
    if probes.shape != given.shape or probes.shape[1] == 1:
        return False
    kept = probes * (given != 0)
    return distance(kept * (kept * given).sum() / kept.square().sum(), given) < _EXACT
