"""A loss that is made only of constants in some steps, as for a batch with nothing to score."""

import ast

from gradsan.findings.model import Finding
from gradsan.runtime.facts.log import Log
from gradsan.runtime.facts.records import Op
from gradsan.runtime.queries.crash import Crash
from gradsan.runtime.queries.evidence import at
from gradsan.runtime.queries.lineage import Lineage
from gradsan.semantics import operations

_GATHERING = operations.MOVES | operations.CONVERSIONS | operations.SUMS | operations.SCALINGS
_MAKING = (operations.CONSTRUCTORS | operations.FACTORIES | operations.COPIES) - operations.RANDOM
_LONGEST = 64  # Operations from a term to its loss.


def constant_loss(crash: Crash, lineage: Lineage, loss: str, has_trained: bool) -> Finding | None:
    """`has_trained` says that this backward found a graph in an earlier step."""
    starts = [op for op in lineage.parents if not op.tensors]
    gathers = all(op.does in _GATHERING for op in lineage.parents if op.tensors)
    if not gathers or not all(map(_is_constant, starts)):
        return None
    found = _likeliest_first(starts)
    if not found or not (has_trained or _is_conditional(found[0])):
        return None
    return _finding(crash, found, f"`{loss}` is a constant in this step, so it has no graph")


def suspected_constant(crash: Crash, loss: str) -> Finding | None:
    """The recorder slept, so no new line ran. A constant that stood for a term in a recorded step
    may now have stood for all of them."""
    log = crash.evidence.log
    roots = {op.inputs[0] for op in log.since(0) if op.site is crash.site and op.inputs}
    roots |= {
        p.root.tick for p in (*log.passes, *log.recorded_passes) if p.site is crash.site and p.root
    }
    terms = [op for op in log.since(0) if _is_constant(op) and _is_term(log, op, roots)]
    if not (found := _likeliest_first(terms)):
        return None
    message = f"`{loss}` has no graph: probably all its terms are constants in this step"
    note = f"this was a term of it in an earlier step; {crash.evidence.why_unseen}"
    return _finding(crash, found, message, note)


def _is_constant(op: Op) -> bool:
    small = all(length == 1 for length in op.shape)
    return bool(op.site and op.own and small and op.does in _MAKING and not op.grad_in)


def _is_term(log: Log, op: Op, roots: set[int]) -> bool:
    for _ in range(_LONGEST):
        if op.tick in roots:
            return True
        user = log.op(op.used)
        if user is None or user.does not in _GATHERING:
            break
        if user.does in operations.SCALINGS and user.grad_in and not op.grad_out:
            break  # It is a weight.
        op = user
    return False


def _is_conditional(op: Op) -> bool:
    assert op.site is not None
    return op.site.place.enclosing(ast.If, ast.IfExp, ast.ExceptHandler) is not None


def _likeliest_first(ops: list[Op]) -> list[Op]:
    """One for each line: a stand-in for a term before the start of a sum."""
    lines = {op.site.calls[0].place.statement: op for op in ops if op.site}
    return sorted(lines.values(), key=lambda op: (not _is_conditional(op), -op.tick))


def _finding(crash: Crash, found: list[Op], message: str, *notes: str) -> Finding:
    assert found[0].site is not None
    others = [at(op.site, "so does this", "constant") for op in found[1:3]]
    return crash.finding(
        message,
        found[0].site,
        "makes a new tensor, with no history",
        [*others, crash.here("finds no graph", "backward")],
        kind="constant",
        help=(
            "if there is something to learn in this case, compute the term from the model's "
            "output; if not, skip the backward and the update in such a step",
        ),
        notes=notes,
    )
