"""A summand of the loss that is computed from trainable tensors, and gives them no gradient."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from gradsan.findings.model import Finding, Severity
from gradsan.findings.words import listed
from gradsan.runtime.facts.events import LiveBackward
from gradsan.runtime.facts.records import GRAD, Op
from gradsan.runtime.queries import cuts
from gradsan.runtime.queries.evidence import Evidence, at
from gradsan.runtime.queries.lineage import Cut, Lineage
from gradsan.semantics import operations
from gradsan.semantics.cuts import CUTS, DELIBERATE
from gradsan.source.sites import Site

_GATHERINGS = operations.MOVES | operations.CONVERSIONS
_MOST_TERMS = 64
_MOST_SETTINGS = 10_000
_Setting = tuple[Site | None, float | None]


@dataclass
class Term:
    total: Op  # The sum that it is added into.
    parts: list[Op]  # Its last operation; or, for a Python number, where that left torch.
    is_number: bool


class DeadTerms:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._numbers: dict[Site | None, set[float | None]] = {}
        # The numbers that earlier steps computed with. One that comes again came from no tensor.
        self._settings: set[_Setting] = set()

    def of(self, backward: LiveBackward) -> Iterable[tuple[Cut, Term]]:
        """One for each site that cuts."""
        lineage = self._evidence.lineage(backward.record)
        if lineage is None or not backward.record.accumulates:
            return ()
        terms = [term for term in _dead_terms(lineage) if self._varies(term)]
        # A value that also serves elsewhere in the loss is a target or a stabiliser.
        elsewhere = _reached_without(lineage, terms, self._settings) if terms else set()
        if len(self._settings) < _MOST_SETTINGS:
            self._settings.update((op.site, op.scalar) for op in lineage.parents if op.scalar)
        found: dict[Site, tuple[Cut, Term]] = {}
        for term in sorted(terms, key=lambda term: term.total.tick)[:_MOST_TERMS]:
            near = [cut for part in term.parts for cut in lineage.cuts(part)[:8]]
            near = [cut for cut in near if not _truncates(lineage, cut)]
            near.sort(key=lambda cut: CUTS.index(cut.kind))
            own = (cut for cut in near if cut.op not in elsewhere and _counts(backward, term, cut))
            if cut := next(own, None):
                found.setdefault(cut.site, (cut, term))
        return found.values()

    def _varies(self, term: Term) -> bool:
        """A number that is the same in every step is a constant, whatever the source suggests."""
        if not term.is_number:
            return True
        values = self._numbers.setdefault(term.total.site, set())
        if len(values) < 2:
            values.add(term.total.scalar)
        return len(values) > 1

    def finding(self, backward: LiveBackward, cut: Cut, term: Term) -> Finding:
        names, lineage = (
            self._evidence.names(cut.sources()),
            self._evidence.lineage(backward.record),
        )
        assert lineage is not None
        loss = cuts.loss_name(lineage.root)
        message = f"a term of {loss} depends on {listed(names)}, but gives no gradient"
        related = [at(term.total.site, f"adds it to {loss}, as a constant", "sum")]
        # Detaching a weight itself is how a penalty is handed to a proximal step.
        severity: Severity = "note" if cut.kind == "detach" and cut.op.leaves else "warning"
        return cuts.at_cut(self._evidence, severity, message, cut, lineage, related, names)


def _truncates(lineage: Lineage, cut: Cut) -> bool:
    """It detaches what an earlier step computed, as a carried state has to be."""
    return cut.kind in DELIBERATE and not cut.op.leaves and not lineage.operands(cut.op)


def _counts(backward: LiveBackward, term: Term, cut: Cut) -> bool:
    sources = cut.sources()
    trained = any(leaf in backward.leaves for leaf in sources)
    meant = trained or (cut.kind not in DELIBERATE and any(leaf.optimizer for leaf in sources))
    return cut.is_own and meant and not _cancels(term, cut)


def _cancels(term: Term, cut: Cut) -> bool:
    """`x + (y - x).data` and `x - x.item()`: the term is there to set the value alone."""
    others = set(term.total.inputs) - {part.tick for part in term.parts}
    parents = cut.log.inputs(cut.op)
    near = {*cut.op.inputs, *(tick for parent in parents for tick in parent.inputs)}
    subtracts = any(op.does == "sub" for op in (term.total, *parents))
    return subtracts and cut.op in term.parts and bool(others & near)


def _carriers(lineage: Lineage) -> set[Op]:
    """The operations through which a gradient that is not always zero goes back to something."""
    live: set[Op] = set()
    for op in sorted(lineage.parents, key=lambda op: op.tick):
        known = lineage.operands(op)
        # A leaf made in this step, from a value that left the graph, carries nothing back.
        starts = any(leaf.trainable and leaf.made not in op.inputs for leaf in op.leaves)
        older = op.grad_in and len(known) < len(op.inputs)
        hidden = op.grad_in and not op.leaves and not any(parent.grad_out for parent in known)
        carries = starts or older or hidden or op.name == GRAD or live.intersection(known)
        if op.grad_out and op.does not in operations.FLAT and carries:
            live.add(op)
    return live


def _dead_terms(lineage: Lineage) -> Iterator[Term]:
    live = _carriers(lineage)
    seen: set[Op] = set()
    waiting = [lineage.root]
    while waiting:
        op = waiting.pop()
        if op in seen or op not in live:
            continue
        seen.add(op)
        operands = lineage.operands(op)
        alive = [parent for parent in operands if parent in live]
        if op.does in operations.SUMS or op.name == "stack":
            for parent in operands:
                same_size = op.name == "stack" or parent.shape == op.shape or not op.shape
                superseded = any(
                    parent.tick in other.inputs and other.in_place for other in operands
                )
                if parent not in live and same_size and not superseded and not _is_custom(parent):
                    yield Term(op, [parent], is_number=False)
            numbers = [parent for parent in lineage.parents[op] if parent not in operands]
            if op.scalar is not None and numbers:
                yield Term(op, numbers, is_number=True)
            waiting += alive
        elif op.does in _GATHERINGS or (op.does in operations.SCALINGS and len(alive) == 1):
            waiting += alive


def _is_custom(op: Op) -> bool:
    """The result of a custom function gets its history after it is made."""
    return op.in_function or (op.site is not None and op.site.in_custom_forward)


def _reached_without(lineage: Lineage, terms: list[Term], settings: set[_Setting]) -> set[Op]:
    """The loss's ancestors by any way but the dead terms' places in their sums."""
    barred = {(term.total, part) for term in terms for part in term.parts}
    found, waiting = {lineage.root}, [lineage.root]
    while waiting:
        op = waiting.pop()
        fixed = op.tensors and (op.site, op.scalar) in settings
        for parent in lineage.operands(op) if fixed else lineage.parents.get(op, ()):
            if parent not in found and (op, parent) not in barred:
                found.add(parent)
                waiting.append(parent)
    return found
