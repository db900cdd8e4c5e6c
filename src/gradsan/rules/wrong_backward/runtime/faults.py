"""What the experiment found wrong with a backward."""

from typing import NamedTuple


class Fault(NamedTuple):
    kind: str
    argument: int  # Its position.
    firm: bool
    factor: float = 1.0  # What it returns, over the derivative.
    other: int = 0  # The argument whose gradient it gets.
    line: int = 0  # Where the backward returned.
    scalar: bool = False  # The forward gives one number.
    chains: bool = False  # What it returns would be right if multiplied by the incoming gradient.
