"""Running totals over the recorded operations, which outlast the bounded log."""

from collections import deque

from gradsan import torch_internals as internals
from gradsan.runtime.facts.records import Op

_FIRST_PILE = 10


class Totals:
    def __init__(self) -> None:
        self._pile = _FIRST_PILE
        self._history = 0
        self._histories = deque([0], maxlen=4)  # Before each of the last few passes.

    @property
    def longest_history(self) -> int:
        """The most generations that the history of a recent tensor spans."""
        return max(self._histories)

    def made_nodes(self, op: Op) -> bool:
        """True when the uses of one leaf since the last backward, at sites that no backward has
        reached, have doubled again."""
        if op.links > self._history:
            self._history = op.links
        for leaf in op.leaves:
            if leaf.use_pass != op.generation:
                leaf.uses, leaf.use_pass = 0, op.generation
                leaf.use_generations += 1
            leaf.uses += 1
        if not op.leaves or op.leaves[-1].uses < self._pile or op.site is None or op.site.reached:
            return False
        # Autocast's casts make nodes with gradients off, and a checkpoint runs its forward again.
        piled = op.recording and not internals.in_backward()
        self._pile *= 1 + piled
        return piled

    def passed(self) -> None:
        self._histories.append(self._history)
        self._pile, self._history = _FIRST_PILE, 0
