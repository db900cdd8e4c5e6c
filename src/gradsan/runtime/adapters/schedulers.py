"""Learning-rate schedulers. Their counters are read, since a wrapper around `step` would miss the
classes that override it, and would take the user's line from the warnings that it gives."""

from types import FrameType

from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from gradsan.runtime.capture.hooks import Hooks
from gradsan.runtime.facts.events import SchedulerStep
from gradsan.runtime.facts.records import OptimizerRecord
from gradsan.runtime.facts.registry import ByIdentity
from gradsan.source.sites import Site


def install(hooks: Hooks) -> None:
    known: ByIdentity[LRScheduler, tuple[Site | None, int]] = ByIdentity()

    def count(scheduler: LRScheduler) -> int:
        epoch = vars(scheduler).get("last_epoch")
        return int(epoch) if isinstance(epoch, int | float) else 0

    def driven_by(scheduler: LRScheduler) -> OptimizerRecord | None:
        return hooks.facts.registry.optimizers.get(vars(scheduler).get("optimizer"))

    def built(frame: FrameType, scheduler: LRScheduler) -> None:
        site = hooks.facts.sites.capture(frame)[0]
        known.put(scheduler, (site, count(scheduler)))
        if record := driven_by(scheduler):
            record.scheduler = site

    def look() -> None:
        for scheduler, (site, before) in known.items():
            if (now := count(scheduler)) != before:
                known.put(scheduler, (site, now))
                if driven := driven_by(scheduler):
                    driven.scheduled = True
                hooks.emit(SchedulerStep(site, driven, now - before))

    hooks.after(LRScheduler, "__init__", built)
    hooks.after(ReduceLROnPlateau, "__init__", built)  # It does not call its base class's.
    hooks.at_each_step(look)
