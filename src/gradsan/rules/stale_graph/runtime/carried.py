"""A value takes the graph of one step into the next."""

from __future__ import annotations

import ast
import re

from gradsan.findings.model import Finding, Location
from gradsan.findings.words import listed
from gradsan.rules.stale_graph.runtime import stakes
from gradsan.rules.stale_graph.runtime.reuse import Reuse, Seam
from gradsan.runtime.facts.records import Op
from gradsan.runtime.queries import storing
from gradsan.runtime.queries.crash import Crash
from gradsan.runtime.queries.evidence import at
from gradsan.semantics import operations
from gradsan.source import places, syntax
from gradsan.source.following import Hop
from gradsan.source.sites import Place, Site

_MOST_CARRIERS = 6
_AVERAGING = operations.UPDATES | {"lerp"}
_NOT_RETAIN = (
    "`retain_graph=True` is not the fix here: backward would go through old steps, with leaves "
    "that have been updated since"
)


def carried(reuse: Reuse, seam: Seam, seams: list[Seam]) -> Finding:
    crash, seam = reuse.crash, _at_end_of_turn(reuse, seam)
    if _fills(seam):
        return _in_buffer(reuse, seam)
    hop = (
        reuse.carrier(seam)
        or reuse.hooked(seam, replaced=True)
        or next(reversed(reuse.hops(seam)), None)
    )
    place = hop.place if hop else seam.site.outside_modules(reuse.second.site).place
    name = hop.name if hop else places.result_name(place)
    related: list[Location | None] = []
    figures: dict[str, int] = {}
    entry, statement = "", place.statement
    written = syntax.targets(statement)
    if hop and hop.passed:
        related.append(hop.passed.location("hands it over", "passed"))
    if hop and hop.collects:
        kind, label = "collected", "what earlier steps put here is still in the loss"
        advice = f"empty `{name}` after each backward"
        memory, lost = stakes.for_collection(reuse, seam, _store_detached(hop))
        if lost or _has_other_way(crash, seam):
            memory = f"if it is a memory of earlier steps, {memory}"
            advice = f"if it is for one step, {advice}; {memory}"
    else:
        kind, label = "carried", "keeps this step's history for the next step"
        if hop and (not written or place.scope not in [c.place.scope for c in seam.site.calls]):
            kind = "stored"
        entry = hop.entry if hop else ""
        figures = _parts_of_state(crash, name, seam) if entry in ("", name) else {}
        cut = _cut_between_steps(hop, seam, bool(figures))
        advice, lost = stakes.for_state(reuse, seam, entry or name, cut)
        if _is_total(crash, seam):
            kind, lost = "total", []
            advice = (
                f"call backward on this step's loss alone, and add its `.item()` to `{name}`; if "
                f"`{name}` is meant as a term of each step's loss, reset it in each step"
            )
        user = crash.op_of(seam.consumer)
        if user and user.site and user.site.place.statement is not statement:
            related.append(at(user.site, "builds on it", "used", reuse.second.step))
    message = f"`{entry or name}` carries {_which_graph(reuse, seam)}"
    others = [other for other in _other_carriers(reuse, seams) if other not in (entry, name)]
    if others and kind != "total":
        message += f", and so do{'es' * (len(others) == 1)} {listed(others)}"
    finding = reuse.finding(
        seam,
        kind,
        name,
        message,
        place,
        label,
        related,
        advice,
        seam.site,
        _NOT_RETAIN,
        figures,
        entry,
    )
    return stakes.noted(reuse, finding, lost)


def _in_buffer(reuse: Reuse, seam: Seam) -> Finding:
    place = seam.site.place
    kind, name = "buffer", _written_to(place)
    label = f"this write chains onto the history that `{name}` already has"
    advice = f"call `{name}.detach_()` before the first write of each step, or make `{name}` anew"
    if _writes_used_values(reuse, seam):
        kind, label = "kept", "writes values whose graph a backward then frees"
        advice = f"`.detach()` the values that are written into `{name}` here"
    elif seam.made.does in _AVERAGING:
        advice += "; if it is a statistic that needs no gradient, update it under `torch.no_grad()`"
    advice, lost = stakes.for_state(reuse, seam, name, advice)
    message = f"`{name}` carries {_which_graph(reuse, seam)}"
    related = [at(_birth_of(reuse.crash, seam.made), "made once, and reused", "made")]
    finding = reuse.finding(
        seam, kind, name, message, place, label, related, advice, seam.site, _NOT_RETAIN
    )
    return stakes.noted(reuse, finding, lost)


def _fills(seam: Seam) -> bool:
    """Whether the old value is a write that no variable takes the result of."""
    place = seam.site.place
    if isinstance(place.statement, ast.Expr):
        return seam.made.in_place and place.statement.value is place.node
    into = syntax.targets(place.statement)[:1]
    return seam.made.in_place and any(isinstance(target, ast.Subscript) for target in into)


def _written_to(place: Place) -> str:
    """The start of a chain such as `mean.mul_(0.9).add_(new)`."""
    while syntax.called(inner := syntax.receiver(place.node)).endswith("_") and isinstance(
        inner, ast.Call
    ):
        place = place.at(inner)
    return places.subject_name(place)


def _which_graph(reuse: Reuse, seam: Seam) -> str:
    step = reuse.crash.evidence.log.step_of_node(seam.producer) or reuse.first.step
    step = min(step, reuse.first.step)  # It may have been made after that step's backward.
    if step == reuse.second.step:
        return "a graph that one backward has used into another"
    return f"the graph of step {step} into step {reuse.second.step}"


def _store_detached(hop: Hop) -> str:
    short = hop.value and hop.value == syntax.spelled(ast.parse(hop.value))
    return f"store `{hop.value}.detach()`" if short else "`.detach()` what is stored"


def _cut_between_steps(hop: Hop | None, seam: Seam, has_parts: bool) -> str:
    if hop is None:
        return "`.detach()` this result where it is kept for the next step, or reset what keeps it"
    if hop.entry.startswith("getattr("):
        return f"{_store_detached(hop)}, unless this step's loss is to train through it"
    state, written = hop.entry, [*map(ast.unparse, syntax.stored_in(hop.place.node or ast.AST()))]
    if has_parts or (state not in written and re.search(r"\[\d+]$", state)):
        how = (
            f": `.detach()` each tensor in `{hop.name if has_parts else state.rpartition('[')[0]}`"
        )
    elif not hop.exact or (seam.made.name.startswith("lstm") and state != hop.name):
        how = f": `.detach()` each tensor in `{state}`"
    elif state in written or not written:
        how = f" with `{state} = {state}.detach()`"
    else:  # The field of a named tuple cannot be assigned to.
        how = f": replace `{state}` by `{state}.detach()`"
    advice = f"cut the history between steps{how}, or reset it if the steps are unrelated"
    if seam.made.does in _AVERAGING or hop.passed:
        return f"{advice}; if it is a statistic that needs no gradient, {_store_detached(hop)}"
    return advice


def _has_other_way(crash: Crash, seam: Seam) -> bool:
    """Whether the loss would still train something without what that line makes."""
    walk = crash.walk
    made = {n for n in walk.nodes if (op := crash.op_of(n)) and op.site is seam.site}
    rest = walk.below(walk.roots, beyond=made) - made
    return any(rest.intersection(users) for users in walk.leaf_users.values())


def _other_carriers(reuse: Reuse, seams: list[Seam]) -> list[str]:
    """The error comes back until the last of them is cut."""
    distinct = list({seam.site: seam for seam in seams}.values())[:_MOST_CARRIERS]
    found = (reuse.carrier(seam) for seam in distinct if reuse.is_remade(seam))
    return list(dict.fromkeys(hop.entry for hop in found if hop))


def _writes_used_values(reuse: Reuse, seam: Seam) -> bool:
    """An inner loop keeps its results, and each turn's backward frees their graph. The last write
    then brings a freed graph too, whatever history the buffer had before."""
    crash = reuse.crash
    if reuse.first.site is reuse.second.site:
        return False
    writes = {n: op for n in crash.walk.nodes if (op := crash.op_of(n)) and op.in_place}
    last = max((n for n, op in writes.items() if op.site is seam.site), default=seam.producer)
    return bool(reuse.broken & crash.walk.below([last], beyond=writes) - {last})


def _parts_of_state(crash: Crash, name: str, seam: Seam) -> dict[str, int]:
    """Going by the variable. One that has died with its function is known by what filled it."""
    step = "." + name.rpartition(".")[2] if "." in name else name
    holding = next((h for h in reversed(crash.holdings) if h.written == step), None)
    if holding is None and seam.made.name.startswith("lstm"):
        return {"tuple_items": 2}
    return storing.parts_of(holding)


def _is_total(crash: Crash, seam: Seam) -> bool:
    """A scalar sum that goes into the loss as it is. One that the loss computes with is state."""
    if seam.made.does != "add" or seam.made.shape:
        return False
    earlier, number, allowed = seam.producer, seam.consumer, {"add"}
    while number > earlier:  # Up to the root. Numbers from several threads could form a circle.
        if (op := crash.op_of(number)) and op.does not in allowed:
            return False
        earlier, number = number, crash.walk.consumers.get(number, -1)
        allowed = {"add", *operations.SCALINGS}
    return True


def _at_end_of_turn(reuse: Reuse, seam: Seam) -> Seam:
    """What the loop does below its backward call still belongs to the old step."""
    backward, walk = reuse.second.site, reuse.crash.walk
    while backward and (op := reuse.crash.op_of(seam.consumer)) and op.site:
        level = -1 - op.site.shared_depth(backward)
        if -level > min(len(op.site.calls), len(backward.calls)):
            break
        mine, theirs = op.site.calls[level], backward.calls[level]
        if mine.code is not theirs.code or mine.line <= theirs.line:
            break
        seam = Seam(seam.consumer, walk.consumers.get(seam.consumer, -1), op, op.site)
    return seam


def _birth_of(crash: Crash, write: Op) -> Site | None:
    blocks = list(crash.evidence.log.blocks.values())
    sites = (b.born.site for b in blocks if any(op.site is write.site for op in b.writes))
    return next(sites, None)
