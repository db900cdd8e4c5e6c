"""A forward that builds a graph and never gets a backward."""

from dataclasses import dataclass

from gradsan import torch_internals as internals
from gradsan.findings.claims import Claim
from gradsan.findings.model import Finding
from gradsan.findings.words import size
from gradsan.runtime.check import Claims, RuntimeCheck, listens
from gradsan.runtime.facts.coverage import Sight
from gradsan.runtime.facts.events import Ended, Forward
from gradsan.runtime.queries.evidence import Evidence
from gradsan.source import flow, syntax
from gradsan.source.sites import Call, Place, Site

_MOST_SITES = 5000
_NO_GRAD = "run it under `with torch.no_grad():`; `.eval()` alone does not do that"
_APART = (
    "move it to a line of its own, under `with torch.no_grad():`; the rest of this statement needs "
    "gradients"
)
_ByCaller = dict[object, list[Site]]  # The layers under one call, for each way to that call.


@dataclass
class _Layers:
    """Those that ran at a site while no backward had reached it."""

    leaf: int  # The first parameter that they use.
    step: int  # The first that they ran in.
    calls: int = 0
    bytes: int = 0


class UnusedGraphs(RuntimeCheck):
    spans_jobs = True  # One job may use the graphs of a line that was idle in another.

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._forwards: dict[Site, _Layers] = {}

    @listens
    def forward(self, event: Forward) -> None:
        op, leaf = event.op, event.op.leaves[-1]
        layer = op.own and op.via == internals.MODULE_CALL and leaf.parameter
        # Autocast's casts make nodes with gradients off, and a checkpoint runs its forward again.
        if layer and op.site and not op.site.reached and op.recording and event.within < 0:
            if op.site in self._forwards or len(self._forwards) < _MOST_SITES:
                tally = self._forwards.setdefault(
                    op.site, _Layers(leaf.key, self.evidence.step + 1)
                )
                tally.calls += tally.leaf == leaf.key  # A container runs several at one site.
                tally.bytes += event.nbytes

    @listens
    def finished(self, event: Ended) -> Claims:
        unused: dict[object, tuple[Site, _ByCaller]] = {}
        for site in self._forwards:
            if call := self._idle_call(site):
                _, callers = unused.setdefault(_key(call.calls[0]), (call, {}))
                callers.setdefault(tuple(map(_key, call.calls)), []).append(site)
        for call, callers in unused.values():
            sites = [site for each in callers.values() for site in each]
            since = min(self._forwards[site].step for site in sites)
            if not self._may_be_used(sites, since) and (finding := self._finding(call, callers)):
                since = min(since, self.evidence.job.first_step)
                yield self.never(Claim(finding, set(sites)), Sight.GRAPHS, since)

    def _idle_call(self, site: Site) -> Site | None:
        """The innermost call of the model that serves no backward, from wherever it is reached.
        A method that both acts and trains has none, but the line that only acts is one."""
        outer = site.outside_modules()
        idle = (i for i, call in enumerate(outer.calls) if not self.evidence.uses.has(call))
        return next(map(outer.above, idle), None)

    def _may_be_used(self, sites: list[Site], since: int) -> bool:
        """In a step that was not recorded."""
        evidence, uses = self.evidence, self.evidence.uses
        if any(self._forwards[site].leaf in uses.unseen for site in sites):
            return True
        pairs = ((site.outside_modules(), backward) for site in sites for backward in uses.passes)
        slept = evidence.coverage.slept(since)
        return slept and any(flow.reaches(*pair, with_history=True) for pair in pairs)

    def _finding(self, call: Site, callers: _ByCaller) -> Finding | None:
        evidence = self.evidence
        tallies = [[self._forwards[site] for site in sites] for sites in callers.values()]
        # A layer may run many times in one call.
        counts = [min(layers.calls for layers in own) for own in tallies]
        if max(counts) < 2:
            return None
        count = sum(counts)
        each = sum(layers.bytes for own in tallies for layers in own) // count
        name, kind = syntax.spelled(call.place.node), self._kind(call.place)
        return evidence.finding(
            "note",
            f"`{name}` builds a graph that no backward uses: "
            f"about {size(each)} of layer outputs for each call",
            call,
            "runs with gradients on",
            kind=kind,
            step=None,
            figures={"calls": count, "bytes": each},
            help=(_APART if kind == "shared" else _NO_GRAD,),
        )

    def _kind(self, place: Place) -> str:
        """What can do without gradients: the call's loop, its statement, or neither."""
        statement = place.statement
        if statement is None or self.evidence.uses.any_in(place, statement):
            return "shared"
        return "forward" if self.evidence.is_loop_idle(place) else "statement"


def _key(call: Call) -> object:
    return call.code, call.offset
