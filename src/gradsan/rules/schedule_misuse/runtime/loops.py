"""What the source says of a scheduler: its name, its `step` calls and the loops around them."""

import ast
from collections.abc import Iterator

from gradsan.rules.schedule_misuse import reading
from gradsan.runtime.facts.schedules import SchedulerRecord
from gradsan.runtime.queries.evidence import Evidence
from gradsan.source import places, syntax
from gradsan.source.sites import Place, Site

Loop = ast.For | ast.While


def name_of(scheduler: SchedulerRecord) -> str:
    """The variable or attribute that it is first stored in, or nothing."""
    stored = syntax.targets(scheduler.site.place.statement) if scheduler.site else []
    return (syntax.dotted(stored[0]) or "") if stored else ""


def described(scheduler: SchedulerRecord) -> str:
    return f"`{name}`" if (name := name_of(scheduler)) else f"this `{scheduler.kind}`"


def is_dropped(scheduler: SchedulerRecord) -> bool:
    """Whether it is put in a function's variable, and goes nowhere from there."""
    place, name = scheduler.site and scheduler.site.place, name_of(scheduler)
    if not (place and name.isidentifier() and isinstance(place.scope, syntax.Function)):
        return False
    whole = isinstance(place.statement, ast.Assign) and len(place.statement.targets) == 1
    return whole and reading.Uses(place.scope).only_read(name)


def loops_around(site: Site | None) -> list[Loop]:
    """Through all its calls, the innermost first."""
    nodes = (node for call in (site.calls if site else ()) for node in call.place.ancestors())
    return [node for node in nodes if isinstance(node, Loop)]


def training_loops(scheduler: SchedulerRecord, site: Site | None) -> list[Loop]:
    """Without those that also build the scheduler, as one over folds does."""
    outer = loops_around(scheduler.site)
    return [loop for loop in loops_around(site) if loop not in outer]


def stepping_loops(scheduler: SchedulerRecord) -> list[Loop]:
    return training_loops(scheduler, scheduler.stepped_at or scheduler.optimizer.stepped_at)


def step_calls(evidence: Evidence, scheduler: SchedulerRecord) -> Iterator[Place]:
    """Those on something of its name."""
    name = name_of(scheduler).rpartition(".")[2]
    for place in places.calls_to(evidence.sites.texts, {"step"}):
        if name and syntax.called(syntax.receiver(place.node)) == name:
            yield place


def stepping_place(evidence: Evidence, scheduler: SchedulerRecord) -> Place | None:
    """The user's own call of its `step`."""
    if (site := scheduler.stepped_at) is not None:
        return site.place if syntax.called(site.place.node) == "step" else None
    calls = list(step_calls(evidence, scheduler))
    return calls[0] if len(calls) == 1 else None
