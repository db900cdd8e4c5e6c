"""A value is computed once, with history, and used in every step."""

from __future__ import annotations

import ast

from gradsan.findings.model import Finding
from gradsan.findings.words import listed
from gradsan.rules.stale_graph.runtime.reuse import REARRANGING, Reuse, Seam
from gradsan.runtime.queries.crash import Crash
from gradsan.runtime.queries.evidence import at
from gradsan.semantics import operations
from gradsan.source import places, syntax
from gradsan.source.sites import Place

_COMPARING = operations.LOSSES | {"sub", "div", "cosine_similarity"}


def computed_once(reuse: Reuse, seam: Seam) -> Finding:
    crash, second = reuse.crash, reuse.second
    leaves, names = reuse.leaves(seam), listed(reuse.names(seam))
    trained = any(leaf.optimizer or leaf.updates for leaf in leaves)
    compared = trained and _is_compared(reuse, seam)
    kind, origin = "computed-once" if trained else "constant", seam
    place, name, entry = _making(reuse, seam)
    related = [at(leaf.site, "requires grad", "leaf") for leaf in leaves[:1] if not leaf.parameter]
    if compared:
        earlier = _before_rearranging(crash, seam)
        if (making := _making(reuse, earlier))[0].statement is not place.statement:
            related.append(place.location("gathers it", "made"))
            kind, origin, (place, name, entry) = "snapshot", earlier, making
    message = (
        f"`{entry or name}` is computed once, and every step's backward goes through that one graph"
    )
    it = f"`{entry or name}`" if syntax.is_variable(entry or name) else "it"
    if compared:
        advice = (
            f"the loss compares {it} with a new value from the same weights, so keep it as a "
            "constant: compute it under `torch.no_grad()`, or `.detach()` it"
        )
        note = "computing it anew in each step is no fix: the old and the new value would be equal"
    elif trained:
        advice = (
            f"compute {it} anew in every step, so that it follows the weights and trains them; if "
            "it is meant to stay as it is, as a target does, compute it under `torch.no_grad()`"
        )
        note = f"`retain_graph=True` is not the fix here: {it} would keep its first value"
    else:
        advice = "nothing is trained through it: `.detach()` the result, or use `torch.no_grad()`"
        note = "`retain_graph=True` would only repeat this backward for nothing in every step"
    if user := crash.op_of(seam.consumer):
        related.append(at(user.site, "uses it in every step", "used", second.step))
    figures = {"losses": 1} if user and user.does in operations.LOSSES else {}  # That take it.
    figures |= {"comparisons": 1} if compared else {}
    label = f"computed once from {names}, with history"
    return reuse.finding(
        seam, kind, name, message, place, label, related, advice, origin.site, note, figures, entry
    )


def _making(reuse: Reuse, seam: Seam) -> tuple[Place, str, str]:
    """The line that runs once; the name of its result; and the entry, if that is a container."""
    crash, second = reuse.crash, reuse.second
    if hop := next((hop for hop in reuse.hops(seam) if hop.shared and not hop.passed), None):
        return hop.place, hop.name, hop.entry
    statement = seam.site.outside_modules(second.site).place.statement
    if isinstance(statement, ast.Expr) and not syntax.stored_in(statement):  # Run for its hooks.
        if hop := reuse.hooked(seam, replaced=False):
            return hop.place, hop.name, hop.entry
    # Skip the frames of helpers that also run in every step: it is their call that runs once.
    fresh = (crash.op_of(n) for n in crash.walk.nodes if n >= reuse.first.clock)
    looping = {call.code for op in fresh if op and op.site for call in op.site.calls}
    own = len(seam.site.calls) - (seam.site.shared_depth(second.site) + 1 if second.site else 0)
    depth = next((i for i in range(own) if seam.site.calls[i].code not in looping), max(own, 0))
    place = seam.site.above(depth).outside_modules(second.site).place
    return place, places.result_name(place), ""


def _is_compared(reuse: Reuse, seam: Seam) -> bool:
    """With a value that the step computes from the same weights, as with an old policy."""
    crash, walk, number = reuse.crash, reuse.crash.walk, seam.consumer
    old = walk.below([seam.producer])
    while number > seam.producer and (op := crash.op_of(number)):
        if op.does in _COMPARING:
            own = [n for n in walk.nodes if op.start <= n < op.end] or [number]
            fresh = {n for n in walk.below(own, beyond=old) if n >= reuse.first.clock}
            return any(old & {*users} and fresh & {*users} for users in walk.leaf_users.values())
        if op.does not in (*REARRANGING, "exp", "log", "softmax", "log_softmax"):
            break
        number, earlier = walk.consumers.get(number, -1), number
        if number <= earlier:  # Numbers from several threads could form a circle.
            break
    return False


def _before_rearranging(crash: Crash, seam: Seam) -> Seam:
    """Stacking, flattening and indexing only pass on the history that their input was given."""
    found, number = seam, seam.producer
    while (op := crash.op_of(number)) and op.site:
        found = Seam(number, seam.consumer, op, op.site)
        parents = [n for n in crash.walk.inputs[number] if n < number]
        if op.via or op.does not in REARRANGING or not parents:
            break
        number = max(parents)
    return found
