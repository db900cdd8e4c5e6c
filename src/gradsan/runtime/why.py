"""Why a parameter trains or does not: the path from the loss to it, and where that breaks."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from itertools import groupby

from gradsan.findings.model import Answer, Finding, Location
from gradsan.runtime.facts.accounts import Obstacle, ParameterAccount
from gradsan.runtime.facts.coverage import Gap
from gradsan.runtime.facts.records import Leaf, Op
from gradsan.runtime.paths import Loss, Paths
from gradsan.runtime.queries import cuts, rates
from gradsan.runtime.queries.evidence import Evidence, at
from gradsan.runtime.queries.lineage import Cut
from gradsan.runtime.queries.statements import statement
from gradsan.runtime.queries.terms import Reach

_MOST_NAMES = 6  # Of the operations of one hop.
_STARVED = ("no-gradient", "zero-gradient")


class _Routes:
    """From one loss to each leaf above it, the way through the fewest cuts."""

    def __init__(self, loss: Loss) -> None:
        self.loss, lineage = loss, loss.lineage
        self.cuts = {cut.op: cut for cut in lineage.cuts()}  # The most suspicious first.
        self._users: dict[Op, Op | None] = {}
        self._ends: dict[Leaf, Op] = {}
        waiting: deque[tuple[Op, Op | None]] = deque([(lineage.root, None)])
        beyond: deque[tuple[Op, Op | None]] = deque()
        while waiting or beyond:
            if not waiting:
                waiting, beyond = beyond, deque()
            op, user = waiting.popleft()
            if op not in self._users:
                self._users[op] = user
                for leaf in op.leaves:
                    self._ends.setdefault(leaf, op)
                for parent in lineage.parents.get(op, ()):
                    (beyond if parent in self.cuts else waiting).append((parent, op))

    def to(self, leaf: Leaf) -> list[Op]:
        way, op = [], self._ends.get(leaf)
        while op is not None:
            way.append(op)
            op = self._users[op]
        return way[::-1]


def answers(
    paths: Paths, accounts: Sequence[ParameterAccount], about: Callable[[Hashable], list[Finding]]
) -> tuple[Answer, ...]:
    """Parameters for which all would be said alike share an answer."""
    routes = [_Routes(loss) for loss in reversed(paths.losses.values())]
    found: dict[object, Answer] = {}
    for account in accounts:
        findings = about(account.leaf) if account.leaf else []
        finding = next((finding for finding in findings if finding.kind != "untraced"), None)
        answer = _answer(paths.evidence, account, routes, finding)
        hops = tuple((hop.path, hop.cell, hop.line, hop.role) for hop in answer.path)
        first = found.setdefault(key := (account.state, answer.text, hops), answer)
        if first is not answer:
            found[key] = replace(first, parameters=first.parameters + answer.parameters)
    return tuple(found.values())


def _answer(
    evidence: Evidence, account: ParameterAccount, routes: list[_Routes], finding: Finding | None
) -> Answer:
    leaf, parameters = account.leaf, (statement(account),)
    route = max(routes, key=lambda each: _fit(each, account), default=None)
    way = route.to(leaf) if route and leaf else []
    cut = None
    if route and account.state in _STARVED:
        on_way = set(way)
        cut = next((cut for op, cut in route.cuts.items() if op in on_way), None)
    in_graph = bool(route and leaf in route.loss.leaves)
    if cut and in_graph and cut.kind != "flat":  # The graph knows a way that the lineage does not.
        cut = None
    path = _hops(route.loss, way, cut) if route and (way or in_graph) else []
    if cut:
        text = f"the path from the loss breaks at {cut.place.location()}"
        # One that no optimizer has may be a teacher, or a target.
        advice = cuts.describe(cut)[1]
        advice = advice if account.optimizer else f"if it is meant to train, {advice}"
        return Answer(parameters, text, (*path,), (advice,))
    if account.state == "frozen":
        place = at(leaf and leaf.frozen, "switches `requires_grad` off", "break")
        place = place or at(account.site, "makes it, already frozen", "break")
        advice = "to train it, call `.requires_grad_(True)` on it, and give it to the optimizer"
        return Answer(parameters, "it does not require grad", _ending(path, place), (advice,))
    if finding and account.state != "trained":
        place = replace(finding.cause, role="break")
        return Answer(parameters, finding.message, _ending(path, place), finding.help)
    if account.state == "trained":
        return Answer(parameters, _of_trained(account, route), (*path,))
    if evidence.coverage.has_met(Gap.COMPILED) and account.state in _STARVED and not way:
        text = "compiled code hides the path to it; `gradsan why` runs without the compiler"
        return Answer(parameters, text, (*path,))
    text, place = _without_cause(evidence, account, bool(way), in_graph, bool(routes))
    return Answer(parameters, text, _ending(path, place))


def _fit(route: _Routes, account: ParameterAccount) -> tuple[bool, ...]:
    """Of several losses, the one that is meant for it."""
    leaf, loss = account.leaf, route.loss
    above = bool(leaf and (leaf in loss.leaves or route.to(leaf)))
    return above, account.optimizer in loss.record.optimizers, leaf in loss.leaves


def _ending(path: list[Location], place: Location | None) -> tuple[Location, ...]:
    """With the place where it breaks, instead of the hop on its line if there is one."""
    if place is None:
        return (*path,)
    same = (i for i, hop in enumerate(path) if str(hop) == str(place))
    index = next(same, len(path))
    return (*path[:index], place, *path[index + 1 :])


def _hops(loss: Loss, way: list[Op], cut: Cut | None) -> list[Location]:
    hops = [at(loss.record.site, "backward", "backward", loss.record.step)]
    placed = [op for op in way if op.site]
    for _, run in groupby(placed, lambda op: op.site and str(op.site.location())):
        ops = list(run)
        names = [*dict.fromkeys(op.does.strip("_") for op in ops if op.name[0] != "<")]
        label = ", ".join(names[:_MOST_NAMES]) + ", ..." * (len(names) > _MOST_NAMES)
        hops.append(at(ops[-1].site, label, "hop"))
        if cut and cut.op in ops:
            place = cut.place.location(cuts.describe(cut)[0], "break")
            hops[-1:] = [place] if str(place) == str(hops[-1]) else [place, hops[-1]]
    return list(filter(None, hops))


def _of_trained(account: ParameterAccount, route: _Routes | None) -> str:
    text = "it gets a gradient, and its value changes"
    terms = route.loss.terms if route else []
    giving = [f"`{term.name}`" for term in terms if account.leaf in term.reached]
    withholding = [
        _with_cut(term, route, account) for term in terms if route and account.leaf in term.cut
    ]
    if giving and len(terms) > 1:
        text += f"; the gradient comes from {', '.join(giving)}"
    if withholding:
        text += f"; computed from it, but giving it none: {', '.join(withholding)}"
    return text


def _with_cut(term: Reach, route: _Routes, account: ParameterAccount) -> str:
    cut = cuts.first_cut_of(route.loss.lineage.cuts(term.op), list(filter(None, [account.leaf])))
    return f"`{term.name}`" + (f" (cut at {cut.place.location()})" if cut else "")


def _without_cause(
    evidence: Evidence, account: ParameterAccount, above: bool, in_graph: bool, recorded: bool
) -> tuple[str, Location | None]:
    """The text, and the place to look at."""
    reason, optimizer = statement(account).reason, account.optimizer
    if account.state == "not-updated":
        site = optimizer.site if optimizer else account.site
        stopped = optimizer and account.evidence.obstacle is Obstacle.ZERO_RATE
        place = rates.zeroed_at(evidence, optimizer) if optimizer and stopped else None
        where = place.location(reason, "break") if place else at(site, reason, "break")
        return f"a gradient reaches it, but {reason}", where
    if account.state not in _STARVED:
        return reason, None
    if in_graph:
        arrives = "is exactly zero" if account.state == "zero-gradient" else "does not arrive"
        return f"it is in the graph of the loss, but its gradient {arrives}", None
    if above or not recorded:
        return "no backward reaches it, and the recorded steps do not show why", None
    if ran := account.leaf and account.leaf.ran:
        text = "it was used in a forward, but no recorded loss was computed from the result"
        return text, at(ran, "its result goes nowhere", "break")
    return "no recorded forward used it", at(account.site, "made here", "made")
