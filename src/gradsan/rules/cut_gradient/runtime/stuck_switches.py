"""A function that froze parameters is called again with its flag the other way, and they stay
frozen: it goes through a spent iterator, or only through those that require grad."""

import ast

from gradsan.findings.words import listed
from gradsan.runtime.check import Claims, RuntimeCheck, listens
from gradsan.runtime.facts.coverage import Sight
from gradsan.runtime.facts.events import OptimizerStep
from gradsan.runtime.facts.records import Leaf
from gradsan.runtime.queries.evidence import Evidence, at
from gradsan.source import following, syntax
from gradsan.source.sites import Place, Site


class StuckSwitches(RuntimeCheck):
    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._reversals: dict[Site, Place | None] = {}  # By the site that froze.

    @listens
    def stepped(self, event: OptimizerStep) -> Claims:
        evidence = self.evidence
        frozen: dict[Site, list[Leaf]] = {}
        for tensor in event.parameters:
            leaf = None if tensor.requires_grad else evidence.leaf(tensor)
            if leaf and leaf.frozen and not leaf.thawed and len(leaf.frozen.calls) > 1:
                frozen.setdefault(leaf.frozen, []).append(leaf)
        for site, leaves in frozen.items():
            if site not in self._reversals:
                self._reversals[site] = _reversal(site)
            again = self._reversals[site]
            if again and not evidence.lines.missed and evidence.lines.has_run(again):
                if self.confirmed(site):
                    yield from self._report(site, again, leaves)

    def _report(self, site: Site, again: Place, leaves: list[Leaf]) -> Claims:
        names, passes = self.evidence.names(leaves), leaves[0].passes
        finding = self.evidence.finding(
            "note",
            f"this does not unfreeze {listed(names)}",
            again,
            "leaves them frozen",
            related=[at(site, "froze them, and never ran for them again", "freeze")],
            kind="still-frozen",
            names=names,
            help=("if they are to be trained from here on, have this call reach frozen ones too",),
        )
        yield self.never_for(
            leaves,
            finding,
            lambda: not leaves[0].thawed and leaves[0].passes == passes,
            Sight.GRADIENTS,
        )


def _reversal(freeze: Site) -> Place | None:
    """A later call in the same function that differs from the one that froze only in its flag."""
    place, statement = freeze.calls[1].place, freeze.place.statement
    if not isinstance(place.node, ast.Call) or statement is None or _flags(statement):
        return None
    words = ast.unparse(place.node)
    if len(flags := _flags(place.node)) != 1 or place.enclosing(ast.For, ast.While):
        return None
    wanted = words.replace(str(flags[0]), str(not flags[0]))
    calls = (getattr(later, "value", None) for later in following.onward(place))
    same = (call for call in calls if call and syntax.called(call) == syntax.called(place.node))
    return next((place.at(call) for call in same if ast.unparse(call) == wanted), None)


def _flags(node: ast.AST) -> list[bool]:
    constants = (each.value for each in ast.walk(node) if isinstance(each, ast.Constant))
    return [value for value in constants if isinstance(value, bool)]
