"""FSDP: forward and backward work on tensors other than those that the optimizer has."""

import functools
import sys
import weakref
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import Any

from torch import Tensor, UntypedStorage
from torch.compiler import is_compiling

from gradsan import torch_internals as internals
from gradsan.runtime.capture.hooks import Hooks
from gradsan.runtime.facts import stand_ins
from gradsan.runtime.facts.coverage import Gap
from gradsan.runtime.facts.records import Leaf
from gradsan.runtime.facts.registry import ByIdentity
from gradsan.runtime.process.imports import when_imported
from gradsan.torch_internals import fsdp


def install(hooks: Hooks) -> None:
    for name, part in ((fsdp.FLAT, _Flat), (fsdp.PER_PARAMETER, _PerParameter)):
        hooks.patches.on_undo(when_imported(name, part(hooks).install))


class _Sharding:
    methods: tuple[str, str, str]

    def __init__(self, hooks: Hooks) -> None:
        self._hooks, self._attention, self._log = hooks, hooks.attention, hooks.facts.log

    def install(self, module: ModuleType) -> None:
        hooks, (name, sharding, gathering) = self._hooks, self.methods
        try:
            owner = getattr(module, name)
            self._around(owner, sharding, self._sharded, always=True)
            self._around(owner, gathering, self._gathered, always=False)
            hooks.recorder.machinery += (fsdp.folder(),)
        except AttributeError:
            hooks.facts.coverage.miss(Gap.SHARDED, sys.maxsize)  # For the rest of the run.

    def _around(self, owner: type, name: str, listener: Callable[..., None], always: bool) -> None:
        original, attention = getattr(owner, name), self._attention

        def quietly(frame: FrameType, *args: Any) -> None:
            with attention.lock, internals.unobserved():
                self._log.has_stand_ins = True
                listener(*args)

        hook = self._hooks.guarded(quietly, between_graphs=True)

        def method(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            result = original(*args, **kwargs)
            if not is_compiling() and (always or attention.awake):
                hook(*args[:2])
            return result

        self._hooks.renamed_codes.append(method.__code__)
        self._hooks.patches.set(owner, name, functools.wraps(original)(method))

    def _sharded(self, owner: Any, *given: Any) -> None:
        raise NotImplementedError

    def _gathered(self, owner: Any, *given: Any) -> None:
        raise NotImplementedError


class _Flat(_Sharding):
    """The first FSDP keeps the parameters, and points them at other storages all the time."""

    methods = fsdp.FLAT_METHODS

    def _sharded(self, handle: Any, *given: Any) -> None:
        log = self._log
        for tensor in fsdp.trained_in(handle):
            if id(tensor) not in log.homes:
                leaf = log.take_leaf(tensor)
                log.homes[id(tensor)] = UntypedStorage(0)  # type: ignore[no-untyped-call]
                weakref.finalize(handle, log.homes.pop, id(tensor), None).atexit = False
                if leaf:
                    log.give_leaf(leaf, tensor)

    def _gathered(self, handle: Any, *given: Any) -> None:
        self._sharded(handle)
        reference = weakref.ref(handle)
        for place, view in enumerate(fsdp.views_of(handle)):
            if type(view) is Tensor:
                stand_ins.mark(view, functools.partial(_trained_at, reference, place))


def _trained_at(reference: weakref.ref[Any], place: int) -> Tensor | None:
    handle = reference()
    return None if handle is None else fsdp.trained_in(handle)[place]


class _PerParameter(_Sharding):
    """The second puts a new parameter in the place of each, and again when it is materialised."""

    methods = fsdp.PER_PARAMETER_METHODS

    def __init__(self, hooks: Hooks) -> None:
        super().__init__(hooks)
        self._leaves: ByIdentity[object, Leaf] = ByIdentity()

    def _sharded(self, parameter: Any, *given: Any) -> None:
        if given and (leaf := self._log.take_leaf(given[0])):
            self._leaves.put(parameter, leaf)
            self._log.give_leaf(leaf, fsdp.shard_of(parameter))

    def _gathered(self, parameter: Any, *given: Any) -> None:
        shard, leaf = fsdp.shard_of(parameter), self._leaves.get(parameter)
        if leaf and self._log.known_leaf(shard) is not leaf:
            self._log.give_leaf(leaf, shard)
        stand_ins.mark(fsdp.whole_of(parameter), functools.partial(_shard, weakref.ref(parameter)))


def _shard(reference: weakref.ref[Any]) -> Tensor | None:
    parameter = reference()
    return None if parameter is None else fsdp.shard_of(parameter)
