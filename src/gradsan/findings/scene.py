"""What an edit may ask of the run at the moment of a finding. No answer holds a tensor."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from gradsan.findings.model import Location

Kind = Literal["tensor", "tuple", "list", "dict", "other"]


@dataclass(frozen=True)
class Value:
    """What an expression was."""

    kind: Kind
    requires_grad: bool = False
    is_weight: bool = False  # A parameter, or another leaf that requires grad.
    operation: str = ""  # What made it, by its name in the table of operations.
    items: tuple[Value, ...] = ()  # Some of a container's.


@dataclass(frozen=True)
class Cut:
    """No gradient goes back to what was computed at `made`: from `used`, if that is given, and
    otherwise from anywhere but `spared`."""

    made: Location
    used: Location | None = None
    spared: tuple[Location, ...] = ()


class Scene:
    """This one knows nothing, as when a trial is to judge the edit."""

    def variable(self, scope: Location, expression: ast.expr) -> Value | None:
        """What `a.b[0]` is now. `scope` has a file, and a function's qualified name or none."""
        return None

    def result(self, place: Location) -> Value | None:
        """What the expression there gave, if it is a recorded call of torch's."""
        return None

    def callees(self, place: Location) -> list[Location]:
        """Places in the user's functions that the call there has led to directly."""
        return []

    def trains_through(self, place: Location) -> bool:
        """Whether a backward went through something that was computed within this span; before the
        first, whether one could."""
        return False

    def calls_backward(self, place: Location) -> bool:
        """Whether a backward was called from within this span, at whatever depth."""
        return False

    def runs(self, place: Location) -> int | None:
        """How often the code there ran for the failed backward, since the one before it."""
        return None

    def is_outdated(self, place: Location) -> bool:
        """Whether what the failed backward takes from there comes from weights updated since."""
        return False

    def refutes(self, cuts: Sequence[Cut]) -> bool:
        """Whether, with these cuts, the failed backward would fail all the same, or would lose
        a way to weights that no other backward trains."""
        return False
