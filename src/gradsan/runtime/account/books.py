"""Taking a look without disturbing the program, and entering it once its numbers have arrived."""

from collections import deque
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from gradsan import torch_internals as internals
from gradsan.runtime.account.looks import LastLook, Look
from gradsan.runtime.capture.hooks import Hooks
from gradsan.runtime.capture.schedule import Allowance
from gradsan.runtime.facts.accounts import PATIENCE, ParameterAccount
from gradsan.runtime.facts.events import Looked

_LONGEST_GAP = 127  # Steps between looks. A prime, so that it falls in with no period of a loop.
_CLOSE_LOOKS = 64  # Extra looks to settle a doubt, and one more in each `_LONGEST_GAP` steps.
_GAP_SHARE = 4  # After the first looks and up to the longest, this share of the steps so far.
# Steps of very few operations get a longer gap: so many times the work of a look, up to a limit.
_WORK_BETWEEN_LOOKS, _LONGEST_GAP_OF_ALL = 100 * 80, 1021
P = ParamSpec("P")
R = TypeVar("R")


class Books:
    def __init__(self, hooks: Hooks) -> None:
        self._hooks, self._attention, self._facts = hooks, hooks.attention, hooks.facts
        self.waiting: deque[Look | LastLook] = deque()
        self._open, self._busy = True, False
        self._close_looks = 0
        self._wakings = Allowance()

    def quietly(self, look: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R | None:
        """No mode and no tracer sees it, and a fault in it switches off the account alone."""
        attention = self._attention
        with attention.lock:
            if not self._open or self._busy or internals.in_transform():
                return None
            self._busy, paused = True, attention.lines.pause()
            try:
                with internals.unobserved():
                    return look(*args, **kwargs)
            except Exception as error:
                self._open = False
                self._facts.accounts.give_up()
                attention.complain("the account of parameters", error)
                return None
            finally:
                self._busy = False
                if paused:
                    attention.lines.resume()

    def enter(self) -> None:
        """Those that have arrived. If a parameter has stopped training, the recorder wakes."""
        accounts: dict[ParameterAccount, None] = {}
        stopped = False
        while self.waiting and self.waiting[0].has_arrived:
            look = self.waiting.popleft()
            training = [account for account in look.accounts if account.state == "trained"]
            look.enter()
            accounts.update(dict.fromkeys(look.accounts))
            stopped |= any(account.state not in ("trained", "frozen") for account in training)
        if accounts:
            self._hooks.emit(Looked(list(accounts), final=False, crash=False))
        if stopped and self._wakings.grants(self._facts.step):
            self._attention.wake()

    def enter_all(self, crash: bool) -> None:
        """This waits for the device."""
        while self.waiting:
            self.waiting.popleft().enter()
        if accounts := self._facts.accounts.all():
            self._hooks.emit(Looked(accounts, final=True, crash=crash))

    def gap(self, steps: int, with_optimizer: bool) -> int:
        """Until the next look. An optimizer's step is itself about as much work as a look."""
        worthwhile = int(_WORK_BETWEEN_LOOKS / self._attention.schedule.step_work) | 1
        longest = _LONGEST_GAP if with_optimizer else max(_LONGEST_GAP, worthwhile)
        return min(1 + (steps >= PATIENCE) * steps // _GAP_SHARE, longest, _LONGEST_GAP_OF_ALL)

    def is_in_doubt(self, look: Look) -> bool:
        """Whether to look again at once, because a state may be about to change."""
        if not any(0 < len(account.lapse) < PATIENCE for account in look.accounts):
            return False
        affordable = self._close_looks < _CLOSE_LOOKS + look.step // _LONGEST_GAP
        self._close_looks += affordable and not self._attention.awake
        return affordable
