"""When the recorder is awake. It goes by counted work and never by a clock, so that a slow machine
gets the verdict of a fast one. docs/architecture.md gives the reasons for these numbers."""

import os
import sys

EVERY_STEP = range(sys.maxsize)
_WARM_UP_WORK = 3000  # Operations recorded, and nodes walked at a half each, before a first sleep.
_WARM_UP_STEPS = 16
_WARM_UP_VALUES = 20_000_000  # In the results of those operations: checks read some of them.
WINDOW_STEPS = 6  # After any waking: enough to see something happen several times.
_WINDOW_UPDATES = 5
_LONGEST_WINDOW = 200  # Steps, for programs that update rarely or never.
# A job with nothing to update, such as a sampler, needs only so many, after so much work.
_SHORTEST_WINDOW, _AMPLE_WORK = 4, 10_000
_LONGEST_FORWARD = 30_000  # Operations with neither a backward pass nor a new line,
_OPERATIONS_PER_NODE = 4  # or this many for each node of a graph that did get one.
# Operations in a row that have nothing to do with training, if no backward has come since the
# waking. Each sleep for that reason halves the number, down to the second.
_LONGEST_IDLING, _SHORTEST_IDLING = 4000, 500
_VALUES_PER_WORK = 7500  # Computing so many costs about what starting one operation does.
_REST = 1000  # Asleep, the program does this many times the work that the last window recorded,
_SHORTEST_REST = 100  # and at least so many steps.
_STEADY = 48  # Steps with nothing new, after which an oddity is worth a waking at any price,
_ODD_WAKINGS = 8  # so many times in a job.
# Other oddities may have this much work recorded, and beyond it this share of the program's.
_ODD_WORK, _ODD_SHARE = 3000, 1 / 500
_NEW_MODELS = 16  # Beyond so many, one gets attention only this many steps after the last:
_STEPS_A_MODEL = 1000


class Allowance:
    """For what deserves a look, but happens all the time in some programs."""

    def __init__(self) -> None:
        self._used = self._last = 0

    def grants(self, step: int) -> bool:
        granted = self._used < _NEW_MODELS or step - self._last >= _STEPS_A_MODEL
        if granted:
            self._used, self._last = self._used + 1, step
        return granted


class Schedule:
    def __init__(self, wanted: range) -> None:
        self.awake = True
        self.new_models = Allowance()
        self._wanted = wanted
        self._warm_ups = Allowance()
        self.step_work = 1.0  # Of an average step, when it was last awake.
        self.step_values = 0.0
        self._step = self._alarm = 0
        self._longest_forward = _LONGEST_FORWARD
        self._longest_idling = _LONGEST_IDLING
        self._warm_up = self._odd_wakings = 0
        self._window_work = self._odd_work = 0.0
        self.start_job(0)

    def start_job(self, step: int) -> None:
        if self._warm_ups.grants(step):
            # Tests set this to 0, to meet on short programs the sleep that long ones get.
            self._warm_up = int(os.environ.get("GRADSAN_WARM_UP", _WARM_UP_WORK))
            self._odd_wakings = 0
        self._work, self._values, self._steps_awake = 0.0, 0, 0  # Since it woke.
        self._steps = self._forward = self._idling = 0  # In this window.
        self._updates = self._last_updates = 0  # The ledger's count when the window began, and now.

    def wake(self) -> None:
        """Start a window, or start the present one again."""
        if not self.awake:
            self.awake, self._work, self._values, self._steps_awake = True, 0.0, 0, 0
        self._steps = self._forward = self._idling = 0
        self._updates = self._last_updates

    def operation(self, values: int, idle: bool) -> None:
        if type(values) is int:  # Comparing a symbolic size would add a guard to a trace.
            self._values += values
        self._work += 1
        self._forward += 1
        self._idling = self._idling + 1 if idle else 0
        if self._forward > self._longest_forward:
            self._sleep()
        elif self._idling > self._longest_idling and not self._steps_awake:
            self._longest_idling = max(self._longest_idling // 2, _SHORTEST_IDLING)
            self._sleep()

    def recorded_pass(self, nodes: int, step: int, updates: int | None, held: bool) -> None:
        """`updates` is None if the job has made none, and there is no optimizer to make one."""
        self._work += nodes / 2
        self._longest_forward = max(self._longest_forward, _OPERATIONS_PER_NODE * nodes)
        self._forward, self._longest_idling = 0, _LONGEST_IDLING
        new_step, self._step = step != self._step, step
        self._steps += new_step
        self._steps_awake += new_step
        self._last_updates = updates or 0
        warm = self._work >= self._warm_up or self._steps_awake >= _WARM_UP_STEPS
        warm = warm or self._values >= _WARM_UP_VALUES
        if updates is None and self._work >= _AMPLE_WORK:
            seen = self._steps >= _SHORTEST_WINDOW
        else:
            updated = self._last_updates - self._updates >= _WINDOW_UPDATES
            seen = self._steps >= (WINDOW_STEPS if updated else _LONGEST_WINDOW)
        if warm and seen and not held:
            self._warm_up = 0
            self._sleep()

    def _sleep(self) -> None:
        if not self._is_wanted(self._step):
            self.awake = False
            work = 1 + self._work + self._values / _VALUES_PER_WORK
            share, self.step_work = self._work / work, work / max(1, self._steps_awake)
            self._window_work = WINDOW_STEPS * self._work / max(1, self._steps_awake)
            self.step_values = self._values / max(1, self._steps_awake)
            self._alarm = self._step + max(_SHORTEST_REST, int(_REST * share * self._steps_awake))

    def grants_oddity(self, step: int, steady_for: int) -> bool:
        """A graph of a new size is worth a look, but in some programs every one has a new size."""
        if steady_for >= _STEADY and self._odd_wakings < _ODD_WAKINGS:
            self._odd_wakings += 1
            return True
        granted = (
            self._odd_work + self._window_work <= _ODD_WORK + _ODD_SHARE * step * self.step_work
        )
        self._odd_work += self._window_work * granted
        return granted

    def is_rested(self, step: int) -> bool:
        return step > self._alarm or self._is_wanted(step)

    def _is_wanted(self, step: int) -> bool:
        """A step's forward comes before its backward, and its update after."""
        return step in self._wanted or step + 1 in self._wanted
