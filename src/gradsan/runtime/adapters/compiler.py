"""Leaving the stack around compiled code, since our coming and going would recompile it."""

import sys
from collections.abc import Iterator
from types import FrameType, FunctionType, ModuleType

from gradsan import torch_internals as internals
from gradsan.runtime.capture.hooks import Hooks
from gradsan.runtime.facts.coverage import Gap
from gradsan.runtime.facts.records import COMPILED
from gradsan.runtime.process.imports import when_imported
from gradsan.source.texts import nested_code


class Compiler:
    def __init__(self, hooks: Hooks) -> None:
        self._hooks, self._attention = hooks, hooks.attention

    def install(self) -> None:
        self._hooks.patches.on_undo(when_imported(internals.DYNAMO, self._step_aside))

    def _step_aside(self, dynamo: ModuleType) -> None:
        try:
            ours = (code for each in _our_functions() for code in nested_code(each.__code__))
            for code in (*ours, *self._hooks.renamed_codes):
                internals.never_compile(code)
            self._hooks.patches.set(*internals.compile_patch(dynamo, self._switched))
        except Exception as error:
            self._attention.complain("stepping aside for torch.compile", error)

    def _switched(self, compiling: bool, frame: FrameType) -> None:
        attention, entered = self._attention, self._attention.thread.compiling
        try:
            if compiling and entered is None and frame.f_code.co_name != "__enter__":
                attention.thread.compiling = id(frame), internals.clock()
                attention.compiling_threads += 1
                attention.resting = False
                attention.lines.pause()
                attention.modes.pause("compile")
            elif entered is not None and entered[0] == id(frame):
                attention.thread.compiling = None
                attention.compiling_threads -= 1
                self._note(frame, entered[1])
                attention.modes.resume("compile")
                attention.lines.resume()
                attention.follow_schedule()
        except Exception as error:
            attention.fail(error)

    def _note(self, frame: FrameType, start: int) -> None:
        facts = self._hooks.facts
        facts.coverage.miss(Gap.COMPILED, facts.step + 1)
        if self._attention.awake:
            self._hooks.recorder.note_hidden(COMPILED, frame, start)
            if facts.log.recorded_passes:  # It may have read any gradient.
                facts.log.recorded_passes[-1].used = True


def _our_functions() -> Iterator[FunctionType]:
    """Line events and the deaths of storages run our code in the midst of compiled code. The
    primitives are the one part that is meant to be compiled."""
    for name, module in list(sys.modules.items()):
        if name.startswith("gradsan.") and not name.startswith("gradsan.ops"):
            for value in list(vars(module).values()):
                if getattr(value, "__module__", None) == name:
                    members = vars(value).values() if isinstance(value, type) else [value]
                    yield from (member for member in members if isinstance(member, FunctionType))
