"""The few places where the monitor hooks into torch, and putting them back."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from torch import nn
from torch.compiler import is_compiling
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.optim import Optimizer
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from gradsan import torch_internals as internals
from gradsan.runtime.capture.new_lines import TRACES
from gradsan.runtime.process import signals
from gradsan.runtime.process.imports import when_imported
from gradsan.runtime.process.patches import Patches
from gradsan.source.texts import nested_code

if TYPE_CHECKING:
    from gradsan.runtime.monitor import Monitor


def install(monitor: Monitor, patches: Patches) -> None:
    """torch.compile may trace into any of these, so each does nothing while it is tracing."""
    engine, skim = internals.engine(), monitor.steps.skim
    uses = monitor.evidence.uses
    resume_lines, waiting = monitor.evidence.lines.resume, signals.waiting

    @functools.wraps(engine)
    def run_backward(outputs: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if waiting:  # Something has kept alive the frame whose end a signal waits for.
            signals.deliver_soon()
        started = None
        if not (monitor.resting and skim()):
            if monitor.compiling:
                uses.whole &= is_compiling()  # The compiler's own passes are through stand-ins.
                return engine(outputs, *args, **kwargs)
            started = monitor.before_pass(sys._getframe(1), outputs, args, kwargs)
        try:
            result = engine(outputs, *args, **kwargs)
        except BaseException:
            if not internals.in_backward():
                monitor.failed_pass(started)
            raise
        else:
            if started is not None:
                monitor.after_pass(started, result)
        finally:
            if TRACES and not internals.in_backward():
                resume_lines()
        return result

    def listener(event: Callable[..., None]) -> Callable[..., None]:
        def hook(*args: Any) -> None:
            if not is_compiling() and not monitor.compiling:
                try:
                    event(sys._getframe(1), *args)
                except Exception as error:
                    monitor.fail("the recorder", error)

        return hook

    def after(owner: type, name: str, event: Callable[..., None]) -> None:
        original, hook = getattr(owner, name), listener(event)

        @functools.wraps(original)
        def method(self: Any, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            result = original(self, *args, **kwargs)
            hook(self)
            return result

        method.__code__ = method.__code__.replace(co_name=name)  # type: ignore[attr-defined]
        patches.set(owner, name, method)

    patches.set(*internals.ENGINE, run_backward)
    after(nn.Module, "__init__", monitor.module_built)
    after(nn.Module, "state_dict", monitor.state_saved)
    after(nn.Module, "load_state_dict", monitor.state_loaded)
    after(nn.Module, "register_backward_hook", monitor.hook_registered)
    after(Optimizer, "__init__", monitor.optimizer_built)
    for patch in internals.saved_hook_patches():
        patches.set(*patch)
    for handle in (
        register_optimizer_step_pre_hook(listener(monitor.before_step)),
        register_optimizer_step_post_hook(listener(monitor.after_step)),
        register_module_parameter_registration_hook(listener(monitor.parameter_registered)),
    ):
        patches.on_undo(handle.remove)

    def step_aside_for_compiled_code(dynamo: ModuleType) -> None:
        try:
            for function in _our_functions():
                for code in nested_code(function.__code__):
                    internals.never_compile(code)
            patches.set(*internals.compile_patch(dynamo, monitor.compile_switched))
        except Exception as error:
            monitor.fail("stepping aside for torch.compile", error)

    patches.on_undo(when_imported(internals.DYNAMO, step_aside_for_compiled_code))


def _our_functions() -> Iterator[FunctionType]:
    """Line events and the deaths of storages run our code in the midst of compiled code. The
    primitives are the one part that is meant to be compiled."""
    for name, module in list(sys.modules.items()):
        if name.startswith("gradsan.") and not name.startswith("gradsan.ops"):
            for value in list(vars(module).values()):
                if getattr(value, "__module__", None) == name:
                    members = vars(value).values() if isinstance(value, type) else [value]
                    yield from (member for member in members if isinstance(member, FunctionType))
