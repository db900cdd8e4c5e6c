"""A small chart of a figure over the steps, in percent of its width and height."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from gradsan.findings.model import Parameter

_MOST_POINTS = 64
_LEAST_DECADES = 2  # So that noise does not fill the height.
_LOWEST = 80  # Below this there is only zero.


@dataclass(frozen=True)
class Spark:
    """The greatest figure among some tensors at each look, and the band down to the least."""

    line: str
    band: str
    title: str


def spark(
    parameters: Sequence[Parameter], figure: Literal["gradient_norm", "update"], steps: int
) -> Spark | None:
    series = [
        sorted(
            (max(look.step, 1), value)
            for look in p.history
            if (value := getattr(look, figure)) is not None
        )
        for p in parameters
    ]
    order = sorted({step for each in series for step, _ in each})
    if not order:
        return None
    # Tensors are looked at in different steps. Between two looks, one keeps its earlier figure.
    shown = order[:: -math.ceil(len(order) / _MOST_POINTS)][::-1]
    looks = {
        step: [
            each[bisect_right(each, (step, math.inf)) - 1][1]
            for each in series
            if each and each[0][0] <= step <= each[-1][0]
        ]
        for step in shown
    }
    values = [value for each in looks.values() for value in each]
    decades = [math.log10(value) for value in values if value > 0] or [0]
    middle = (max(decades) + min(decades)) / 2
    height = max(max(decades) - min(decades), _LEAST_DECADES)

    def point(step: int, value: float) -> str:
        x = 100 * (step - 1) / max(steps - 1, order[-1] - 1, 1)
        y = _LOWEST * (0.5 - (math.log10(value) - middle) / height) if value > 0 else 100
        return f"{x:.1f},{y:.0f}"

    line = [point(step, max(each)) for step, each in looks.items()]
    least = [point(step, min(each)) for step, each in looks.items()]
    return Spark(
        " ".join([line[0], *line]),  # A single look is then drawn too, as a dot.
        " ".join([*line, *reversed(least)]) if least != line else "",
        f"from {min(values):.2g} to {max(values):.2g}, in steps {shown[0]:,} to {order[-1]:,}",
    )
