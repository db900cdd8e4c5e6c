"""What torch itself does to gradients between backward and the step: unscaling and clipping."""

from typing import Any

from torch.nn.utils import clip_grad

from gradsan import torch_internals as internals
from gradsan.runtime.capture.hooks import Hooks
from gradsan.runtime.capture.recorder import Operand, Recorder
from gradsan.runtime.facts.events import Clip, Unscale
from gradsan.runtime.facts.records import Leaf, Op


def install(hooks: Hooks) -> None:
    def clipped(op: Op, leaves: list[Leaf]) -> None:
        """A clip neither uses a gradient nor wipes it, so the ledger is not told."""
        if leaves:
            hooks.emit(Clip(leaves, op))

    hooks.recorder.special[internals.UNSCALE] = _unscaled
    hooks.recorder.gradient_handlers[clip_grad.__file__] = clipped


def _unscaled(recorder: Recorder, op: Op, operands: list[Operand], args: Any, result: Any) -> None:
    leaves = [block.gradient_of for _, block, _ in operands if block.gradient_of]
    for leaf in leaves:
        recorder.ledger.read(leaf)
    recorder.emit(Unscale(leaves, op))
