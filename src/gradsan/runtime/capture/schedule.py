"""When the recorder is awake. docs/architecture.md gives the reasons for these numbers."""

import os
from time import perf_counter

_WARM_UP_WORK = 3000  # Operations recorded, and nodes walked at a half each, before a first sleep.
_WARM_UP_STEPS = 32
_WARM_UP_VALUES = 20_000_000  # In the results of those operations: checks read some of them.
_WINDOW_STEPS = 6  # After any waking: enough to see something happen several times.
_WINDOW_UPDATES = 5
_LONGEST_WINDOW = 200  # Steps, for programs that update rarely or never.
_LONGEST_FORWARD = 30_000  # Operations with neither a backward pass nor a new line,
_OPERATIONS_PER_NODE = 4  # or this many for each node of a graph that did get one.
_SECONDS_PER_WORK = 15e-6
_REST = 500  # Asleep for this many times the cost of the last window.
_SHORTEST_REST = 1.0
_ODD_WAKINGS = 8


class Schedule:
    def __init__(self, always: bool) -> None:
        self.awake = True
        self._always = always
        # Tests set this to 0, to meet on short programs the sleep that long ones get.
        self._warm_up = int(os.environ.get("GRADSAN_WARM_UP", _WARM_UP_WORK))
        self._work = 0.0  # In this window.
        self._step = self._steps = self._total_steps = 0
        self._updates = 0  # The ledger's count when the window began.
        self._last_updates = 0
        self._forward = self._values = 0
        self._longest_forward = _LONGEST_FORWARD
        self._alarm = 0.0
        self._odd_wakings = 0

    def wake(self) -> None:
        """Start a window, or start the present one again."""
        if not self.awake:
            self.awake, self._work = True, 0.0
        self._steps = self._forward = 0
        self._updates = self._last_updates

    def operation(self, values: int) -> None:
        if type(values) is int:  # Comparing a symbolic size would add a guard to a trace.
            self._values += values
        self._work += 1
        self._forward += 1
        if self._forward > self._longest_forward:
            self._sleep()

    def recorded_pass(self, nodes: int, step: int, updates: int, held: bool) -> None:
        self._work += nodes / 2
        self._longest_forward = max(self._longest_forward, _OPERATIONS_PER_NODE * nodes)
        self._forward = 0
        new_step, self._step = step != self._step, step
        self._steps += new_step
        self._total_steps += new_step
        self._last_updates = updates
        warm = self._work >= self._warm_up or self._total_steps >= _WARM_UP_STEPS
        warm = warm or self._values >= _WARM_UP_VALUES
        updated = updates - self._updates >= _WINDOW_UPDATES or self._steps >= _LONGEST_WINDOW
        if warm and updated and self._steps >= _WINDOW_STEPS and not held:
            self._warm_up = 0
            self._sleep()

    def _sleep(self) -> None:
        if not self._always:
            self.awake = False
            rest = max(_SHORTEST_REST, _REST * self._work * _SECONDS_PER_WORK)
            self._alarm = perf_counter() + rest

    def may_wake_for_oddity(self) -> bool:
        """A graph of a new size is worth a look, but in some programs every one has a new size."""
        self._odd_wakings += 1
        return self._odd_wakings <= _ODD_WAKINGS

    def is_rested(self) -> bool:
        return perf_counter() > self._alarm
