"""Running a compiled graph again, eagerly and on copies, once it has made a NaN or an infinity.

Only on the host: on a device that is not known until the weights have been spoilt.
"""

from __future__ import annotations

import contextlib
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, UntypedStorage, fx

from gradsan import torch_internals as internals
from gradsan.runtime.adapters.blueprints import Slot
from gradsan.runtime.adapters.graphs import Graph
from gradsan.runtime.capture.recorder import Recorder
from gradsan.runtime.facts.events import LiveBackward
from gradsan.runtime.facts.graph import tensors_in
from gradsan.runtime.facts.peaks import Peak, in_doubt
from gradsan.runtime.facts.records import Argument, Op, Values
from gradsan.torch_internals import Node

_MOST_RERUNS = 8  # Of one graph. It may return a mask of infinities in every step.


@dataclass(frozen=True)
class _Outline:
    """A tensor, for as long as something else keeps its values."""

    storage: weakref.ref[UntypedStorage]
    view: tuple[int, tuple[int, ...], tuple[int, ...]]
    dtype: torch.dtype
    requires_grad: bool

    @staticmethod
    def of(tensor: Tensor) -> _Outline:
        view = int(tensor.storage_offset()), tuple(tensor.shape), tensor.stride()
        return _Outline(
            weakref.ref(tensor.untyped_storage()), view, tensor.dtype, tensor.requires_grad
        )

    def tensor(self) -> Tensor | None:
        storage = self.storage()
        if storage is None or not storage.nbytes():
            return None
        return torch.empty(0, dtype=self.dtype, device="cpu").set_(storage, *self.view)


def can_rerun(graph: Graph, args: Sequence[object]) -> bool:
    if graph.plan.program is None or graph.reruns >= _MOST_RERUNS or internals.is_overheard():
        return False
    plain = (t.is_cpu and (internals.has_values(t) or not t.numel()) for t in tensors_in(args))
    return all(plain) and not any(isinstance(argument, list) for argument in args)


class Rerun:
    """One recorded call of a graph. Outside its own node's backward it holds no tensor."""

    def __init__(
        self, recorder: Recorder, graph: Graph, ops: list[Op], args: Sequence[object]
    ) -> None:
        self._recorder, self._graph, self._ops = recorder, graph, ops
        self._args = [_Outline.of(x) if isinstance(x, Tensor) else x for x in args]
        self._precision = torch.is_autocast_enabled("cpu"), torch.get_autocast_dtype("cpu")
        self._outputs: dict[int, int] = {}  # By place among the results, that among the node's.
        self._held: list[object] = []

    def after_forward(self, args: Sequence[object], results: Sequence[object]) -> bool:
        """Whether the results are finite. If not, their operations learn where that began."""
        tensors = {place: x for place, x in enumerate(results) if isinstance(x, Tensor)}
        self._outputs = {p: x.output_nr for p, x in tensors.items() if _is_nodes_own(x)}
        bad = [place for place, tensor in tensors.items() if in_doubt([tensor])]
        if bad:
            with self._apart():
                again = self._run(args, torch.is_grad_enabled())
                for place in bad:
                    self._trace_back(place, again[place])
        return not bad

    def _trace_back(self, place: int, twin: Tensor) -> None:
        step, made = self._graph.plan.outputs[place], self._recorder.log.producer(twin)
        if step is not None and made and made.values:
            peak = made.values.result
            source = Argument(0, peak, (made.tick,), None, twin.requires_grad)
            self._ops[step].values = Values(peak, (source,), None, made.values.half)

    def watch(self, backward: LiveBackward, node: Node, guard: Callable[..., Any]) -> None:
        for handle in (
            node.register_prehook(guard(self._hold)),
            node.register_hook(guard(self._after_backward)),
        ):
            backward.cleanups.append(handle.remove)
        backward.cleanups.append(self._held.clear)

    def _hold(self, given: object) -> None:
        self._held[:] = [x.tensor() if isinstance(x, _Outline) else x for x in self._args]

    def _after_backward(self, made: Sequence[Any], given: Sequence[Any]) -> None:
        args, self._held[:] = self._held[:], []
        lost = any(now is None is not was for now, was in zip(args, self._args, strict=True))
        if lost or not in_doubt(made) or Peak(given).is_bad or not can_rerun(self._graph, ()):
            return
        with self._apart():
            again = self._run(args, recording=True)
            pairs = [(again[p], given[n]) for p, n in self._outputs.items() if given[n] is not None]
            # The engine's hook takes this as it takes a checkpoint's second run.
            torch.autograd.backward([pair[0] for pair in pairs], [pair[1] for pair in pairs])

    @contextlib.contextmanager
    def _apart(self) -> Iterator[None]:
        """With dice, modes and saved values of its own. A graph may refuse to run eagerly."""
        self._graph.reruns += 1
        enabled, dtype = self._precision
        with (
            contextlib.suppress(RuntimeError, TypeError, ValueError, IndexError),
            torch.random.fork_rng(devices=[]),
            torch.autocast("cpu", dtype, enabled, cache_enabled=False),
            torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda tensor: tensor),
            torch.set_grad_enabled(False),
        ):
            yield

    def _run(self, args: Sequence[object], recording: bool) -> Any:
        slots = [self._copy(now, was) for now, was in zip(args, self._args, strict=True)]
        torch.set_grad_enabled(recording)
        for instruction in self._graph.plan.program or ():
            positional, named = fx.node.map_aggregate(
                (instruction.args, instruction.kwargs),
                lambda x: slots[x.index] if isinstance(x, Slot) else x,
            )
            target = instruction.target
            function = getattr(type(positional[0]), target) if isinstance(target, str) else target
            if instruction.step is None:
                slots.append(function(*positional, **named))
            else:
                like = self._ops[instruction.step]
                slots.append(self._record(like.name, like, function, positional, named))
        return slots[-1]

    def _copy(self, argument: object, outline: object) -> object:
        """Some operations write to their arguments unasked, as batch norm to its statistics."""
        if not isinstance(argument, Tensor) or not isinstance(outline, _Outline):
            return argument
        return self._record("clone", self._ops[0], Tensor.clone, (argument,), {}).requires_grad_(
            outline.requires_grad
        )

    def _record(self, name: str, like: Op, function: Any, args: Any, kwargs: Any) -> Any:
        frame = sys._getframe()
        ordered = args[::-1] if name.startswith("__r") else args
        op, operands = self._recorder.before(name, frame, ordered, kwargs)
        op.site, op.via, op.own = like.site, like.via, like.own
        result = function(*args, **kwargs)
        self._recorder.after(op, operands, frame, ordered, result)
        return result


def _is_nodes_own(result: Tensor) -> bool:
    return result.requires_grad and internals.base_of(result) is None
