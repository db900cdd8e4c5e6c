"""What has become of each parameter. Rules, reports and `why` all read this one record."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from enum import Enum
from typing import final

from gradsan.findings.model import STATES, Look, State
from gradsan.runtime.facts.records import Leaf, OptimizerRecord
from gradsan.source.sites import Site

PATIENCE = 8  # Looks in a row before a state gives way to a worse one.
_MOST_LOOKS = 32  # In a history.


class Obstacle(Enum):
    """What a look found in the way of training, or of knowing."""

    NONE = ""
    UNLISTED = "no optimizer has it"
    IDLE = "its optimizer was not seen to step"
    CLEARED = "its gradient is gone by the time of the step"
    ZERO_RATE = "its learning rate is 0"
    SKIPPED = "the loss scaler skips its steps"
    UNMOVED = "the step leaves it as it was"
    BAD_GRADIENT = "its gradient holds NaN or infinity"
    BAD_WEIGHT = "it holds NaN or infinity"
    UNREADABLE = "its values could not be read: it is on another rank, say"
    RESTORED = "it held NaN or infinity, and was given other values after the last look"
    FAULT = "the account was switched off"
    UNSEEN = "no backward or step was seen to concern it"


@final
@dataclass(slots=True, frozen=True)
class Sighting:
    """One parameter in one step."""

    step: int
    state: State
    obstacle: Obstacle = Obstacle.NONE
    gradient_norm: float | None = None
    update: float | None = None
    rate: float | None = None
    pushed: int = 0  # Of some of its elements, how many had a gradient,
    moved: int = 0  # and how many changed.


@final
@dataclass(eq=False)
class Model:
    """A module with all its parts, or one tensor that is in no module."""

    is_module: bool = True
    accounts: list[ParameterAccount] = field(default_factory=list)

    @property
    def is_used(self) -> bool:
        if any(a.optimizer or a.trained_until or a.spoilt for a in self.accounts):
            return True
        return self.is_module and any(a.fed or (a.leaf and a.leaf.ran) for a in self.accounts)


@final
@dataclass(eq=False)
class ParameterAccount:
    """It belongs to a place in a module, and so outlasts a swap of the tensor or its storage."""

    name: str
    site: Site | None
    model: Model
    elements: int = 0
    dtype: str = ""
    leaf: Leaf | None = None
    optimizer: OptimizerRecord | None = None
    evidence: Sighting = Sighting(0, "unknown", Obstacle.UNSEEN)  # The latest for its state.
    since: int | None = None
    latest: Sighting | None = None
    looks: int = 0
    fed: bool = False  # It has had a gradient, if only of zeros.
    pushed: bool = False  # It has had one that was not zero.
    trained_until: int | None = None
    finite_until: int | None = None  # The last step in which its weights were seen to be finite.
    history: list[Look] = field(default_factory=list)
    lapse: list[Sighting] = field(default_factory=list)  # The latest looks, if they were worse.
    _pause: int = 0  # The most steps after which it has come back to training.
    _wait: int = 0  # How many it waited for its first gradient.

    @property
    def state(self) -> State:
        return self.evidence.state

    @property
    def spoilt(self) -> bool:
        return self.evidence.obstacle is Obstacle.BAD_WEIGHT

    def observe(self, sighting: Sighting) -> None:
        """A better state counts at once. A worse one must last, since a rare expert misses most
        steps and a loss scaler skips some."""
        latest = self.latest
        if latest and (latest.step, latest.obstacle, latest.state) == (
            sighting.step,
            sighting.obstacle,
            sighting.state,
        ):
            return
        if sighting.state == "unknown" != self.state and sighting.obstacle is not Obstacle.RESTORED:
            return
        self._note(sighting)
        if not self._is_worse(sighting):
            if sighting.state == "trained":
                self._note_rhythm(sighting.step)
            self._enter(sighting, sighting.step)
            return
        self.lapse.append(sighting)
        del self.lapse[PATIENCE:-PATIENCE]
        away = sighting.step - self.evidence.step
        if len(self.lapse) >= PATIENCE and away > 2 * max(self._pause, self._wait):
            [(state, _)] = Counter(each.state for each in self.lapse).most_common(1)
            alike = [each for each in self.lapse if each.state == state]
            self._enter(alike[-1], alike[0].step)

    def _note_rhythm(self, step: int) -> None:
        """A wait that steady training follows was a warm-up, and no rhythm."""
        if self.trained_until is None:
            self._wait = step - (self.since or step) if self.state == "no-gradient" else 0
        elif self.lapse or self.state != "trained":
            self._pause = max(self._pause, step - self.trained_until)
        else:
            self._wait = 0

    def _is_worse(self, sighting: Sighting) -> bool:
        if sighting.obstacle is Obstacle.BAD_WEIGHT or self.state in ("unknown", "non-finite"):
            return False
        new = sighting.state
        return new == "non-finite" or STATES.index(new) > STATES.index(self.state)

    def _enter(self, sighting: Sighting, since: int) -> None:
        if sighting.state != self.state:
            self.since = since
        if sighting.state == "trained":
            self.trained_until = sighting.step
        self.evidence = sighting
        self.lapse.clear()

    def _note(self, sighting: Sighting) -> None:
        self.looks += not self.latest or self.latest.step != sighting.step
        self.latest = sighting
        if sighting.state in ("frozen", "unknown"):
            return
        history = self.history
        if history and history[-1].step == sighting.step:
            history.pop()
        history.append(Look(sighting.step, sighting.gradient_norm, sighting.update))
        if len(history) > _MOST_LOOKS:  # The one that leaves the smallest hole goes.
            inner = range(1, _MOST_LOOKS)
            del history[min(inner, key=lambda i: history[i + 1].step - history[i - 1].step)]


class Accounts:
    def __init__(self) -> None:
        self.live: dict[int, ParameterAccount] = {}  # By the id of the tensor.
        self._closed: dict[str, ParameterAccount] = {}  # By name.

    def of(self, leaf: Leaf) -> ParameterAccount | None:
        account = self.live.get(leaf.key)
        return account if account and account.leaf is leaf else None

    def close(self, account: ParameterAccount) -> None:
        if account.model.is_used:
            _succeed(self._closed, account)

    def give_up(self) -> None:
        """What is no longer kept up is not known."""
        for account in self.live.values():
            account.evidence = Sighting(0, "unknown", Obstacle.FAULT)

    def all(self) -> list[ParameterAccount]:
        """Those of the models in use. Of several that had one name in turn, only one."""
        live = list(self.live.values())
        used = {model for model in {account.model for account in live} if model.is_used}
        named = dict(self._closed)
        for account in live:
            if account.model in used:
                _succeed(named, account)
        return list(named.values())


def _succeed(named: dict[str, ParameterAccount], account: ParameterAccount) -> None:
    """A checkpoint that is loaded only to be evaluated does not replace the model that made it."""
    trains = account.optimizer or account.fed or account.state not in ("unknown", "frozen")
    if trains or account.name not in named:
        named[account.name] = account
