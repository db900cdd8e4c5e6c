"""A gradient is asked for all of a model's parameters, of which some are frozen."""

import ast

from gradsan.findings.model import Finding
from gradsan.findings.words import listed
from gradsan.runtime.queries.crash import Crash
from gradsan.runtime.queries.evidence import at
from gradsan.source import syntax
from gradsan.source.sites import Place


def partly_frozen(crash: Crash) -> Finding | None:
    tensors = [tensor for tensor in crash.wanted if not tensor.requires_grad]
    frozen = [
        leaf for tensor in tensors if (leaf := crash.evidence.leaf(tensor)) and leaf.parameter
    ]
    if len(frozen) < len(tensors) or len(tensors) == len(crash.wanted):
        return None
    names = tuple(map(crash.name, tensors))
    place, given = _list_of_inputs(crash.site.place)
    how = "those whose `.requires_grad` is true"
    if given and syntax.called(given) in ("parameters", "list", "tuple"):
        if isinstance(given, ast.Call) and len(given.args) == 1 and not syntax.receiver(given):
            given = given.args[0]
        how = f"`[p for p in {ast.unparse(given)} if p.requires_grad]`"
    return crash.finding(
        f"this asks for the gradient of what is frozen: {listed(names)}",
        place,
        "takes the frozen parameters too",
        [at(frozen[0].frozen, "froze them", "freeze"), crash.here("needs their gradients")],
        within=crash.site,
        kind="frozen-input",
        names=names,
        help=(f"differentiate only {how}, and pair the gradients with that same list",),
        notes=("`allow_unused=True` does not cover a frozen tensor",),
    )


def _list_of_inputs(place: Place) -> tuple[Place, ast.expr | None]:
    """The call's `inputs`; or, if that is a variable, what its function last assigned to it."""
    call = place.node
    if not isinstance(call, ast.Call):
        return place, None
    named = [keyword.value for keyword in call.keywords if keyword.arg == "inputs"]
    given = next(iter(named or call.args[1:2]), None)
    earlier = [s for s in syntax.statements(place.scope or ast.AST()) if s.lineno < place.line]
    for statement in reversed(earlier) if given and syntax.dotted(given) else ():
        if isinstance(statement, ast.Assign):
            if syntax.spelled(given) in map(syntax.spelled, statement.targets):
                return place.at(statement.value), statement.value
    return place, given
