"""A forward that builds a graph and never gets a backward."""

from gradsan.findings.words import size
from gradsan.runtime.check import RuntimeCheck
from gradsan.runtime.facts.events import LiveBackward
from gradsan.runtime.queries.evidence import Evidence
from gradsan.source import flow, syntax
from gradsan.source.sites import Call, Place, Site

RULE = "unused-graph"
_NO_GRAD = "run it under `with torch.no_grad():`; `.eval()` alone does not do that"
_APART = (
    "move it to a line of its own, under `with torch.no_grad():`; the rest of this statement needs "
    "gradients"
)


class UnusedGraphs(RuntimeCheck):
    name = RULE

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._trained = False

    def after_pass(self, backward: LiveBackward) -> None:
        self._trained = True

    def finish(self) -> None:
        evidence = self.evidence
        if not evidence.uses.whole or (evidence.step and not self._trained):
            return
        unused: dict[object, tuple[Site, list[Site]]] = {}
        for site in evidence.recorder.totals.forwards:
            if call := self._idle_call(site):
                unused.setdefault(_key(call.calls[0]), (call, []))[1].append(site)
        for call, sites in unused.values():
            if not evidence.explained.intersection(sites) and not self._may_be_used(sites):
                self._report(call, sites)

    def _idle_call(self, site: Site) -> Site | None:
        """The innermost call of the model that serves no backward, from wherever it is reached.
        A method that both acts and trains has none, but the line that only acts is one."""
        outer = site.outside_modules()
        idle = (i for i, call in enumerate(outer.calls) if not self.evidence.uses.has(call))
        return next(map(outer.above, idle), None)

    def _may_be_used(self, sites: list[Site]) -> bool:
        """In a step that was not recorded."""
        evidence, uses = self.evidence, self.evidence.uses
        if any(evidence.recorder.totals.forwards[site].leaf in uses.unseen for site in sites):
            return True
        pairs = ((site.outside_modules(), backward) for site in sites for backward in uses.passes)
        return evidence.slept and any(flow.reaches(*pair, with_history=True) for pair in pairs)

    def _report(self, call: Site, sites: list[Site]) -> None:
        evidence, forwards = self.evidence, self.evidence.recorder.totals.forwards
        count = min(forwards[site].calls for site in sites)
        if count < 2:
            return
        each = sum(forwards[site].bytes for site in sites) // count
        name, kind = syntax.spelled(call.place.node), self._kind(call.place)
        evidence.results.add(
            evidence.finding(
                RULE,
                "note",
                f"`{name}` builds a graph that no {'recorded ' * evidence.slept}backward uses: "
                f"about {size(each)} of layer outputs for each call",
                call,
                "runs with gradients on",
                kind=kind,
                step=None,
                figures={"calls": count, "bytes": each},
                help=(_APART if kind == "shared" else _NO_GRAD,),
            )
        )

    def _kind(self, place: Place) -> str:
        """What can do without gradients: the call's loop, its statement, or neither."""
        statement = place.statement
        if statement is None or self.evidence.uses.any_in(place, statement):
            return "shared"
        return "forward" if self.evidence.is_loop_idle(place) else "statement"


def _key(call: Call) -> object:
    return call.code, call.offset
