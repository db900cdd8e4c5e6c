"""A tensor with history is given to something that takes only values."""

import ast

from torch import Tensor
from torch.utils.data import Dataset

from gradsan import torch_internals as internals
from gradsan.findings.model import Finding
from gradsan.runtime.facts.records import Op
from gradsan.runtime.queries import holders, storing
from gradsan.runtime.queries.crash import Crash
from gradsan.runtime.queries.evidence import at
from gradsan.semantics import operations
from gradsan.source import flow, places, syntax
from gradsan.source.following import Hop
from gradsan.source.sites import Place, Site

_TAKERS = {
    "Can't call numpy() on Tensor that requires grad": "NumPy",
    "support the deepcopy protocol": "`deepcopy`",
    "refusing to serialize non-leaf tensor": "another process",
    "functions with out=... arguments don't support automatic differentiation": "`out=`",
    "Can't call apply_() on Variable that requires grad": "`apply_`",
    "Can't call map_() on Variable that requires grad": "`map_`",
    "Can't export tensors that require gradient": "DLPack",
}
_IN_USE = "training needs this value: go on with a local variable, and store it with `.detach()`"
_COPIERS = ("`deepcopy`", "another process")  # They take an object with all that it holds.
_AVERAGING = operations.SCALINGS | operations.CONVERSIONS


def diagnose(crash: Crash) -> Finding | None:
    taker = next((taker for phrase, taker in _TAKERS.items() if crash.says(phrase)), None)
    if taker is None:
        return None
    tensor = next((t for t in crash.operands if t.requires_grad), None)
    if crash.says("DataLoader worker process"):
        taker, tensor = "a DataLoader worker", _in_a_dataset(crash)
    made = None if tensor is None else crash.evidence.log.producer(tensor)
    site = made and made.site
    origin = at(site and site.outside_modules(crash.site), "gave it history", "made")
    store = _store(crash, tensor, made) if tensor is not None and made else None
    if store and made and taker == "NumPy" and _is_only_name(made, store[1]):
        store = None
    if store and made:
        name, place = store
        if site and (leaving := _unseen_return(crash, site, place)):
            value = f"`{leaving.value}`" if leaving.value else "the result"
            detached = f"`{leaving.value}.detach()`" if leaving.value else "it detached"
            return crash.finding(
                f"this returns a tensor with history, which {taker} cannot take",
                leaving.place,
                f"returns {value} with its history",
                [origin, place.location("keeps it", "stored"), crash.here(f"gives it to {taker}")],
                within=site,
                kind="returned",
                names=(leaving.value or name,),
                help=(f"run this function under `torch.no_grad()`, or return {detached}",),
            )
        return crash.finding(
            f"`{name}` keeps a tensor with history, which {taker} cannot take",
            place,
            "stores it with its history",
            [origin, crash.here(f"gives it to {taker}")],
            within=site,
            kind="stored",
            names=(name,),
            help=(_for_store(crash, made, place, taker),),
        )
    notes = ("if the result is meant to be part of the loss, stay in torch operations instead",)
    name = places.subject_name(crash.site.place) if tensor is None else crash.name(tensor)
    advice = _for_call(crash, tensor, name)
    if taker == "`out=`":
        advice = "assign the result instead of passing `out=`"
    return crash.finding(
        f"`{name}` requires grad, which {taker} cannot take",
        crash.site,
        f"gives it to {taker}",
        [origin],
        kind="direct",
        names=(name,),
        help=(advice,),
        notes=notes * (taker == "NumPy"),
    )


def _for_call(crash: Crash, tensor: Tensor | None, name: str) -> str:
    """What to detach, as the failing line has it."""
    call = crash.site.place.node or ast.AST()
    if syntax.called(call) == "numpy" and syntax.receiver(call):
        return "write `.detach().numpy()` in place of `.numpy()`"
    nodes = (node for node in ast.walk(call) if tensor is not None and crash.value(node) is tensor)
    if given := next(map(ast.unparse, nodes), ""):
        return f"write `{given}.detach()` in place of `{given}` here"
    return (
        f"`.detach()` {f'`{name}`' if syntax.is_variable(name) else 'the tensor'} before this call"
    )


def _for_store(crash: Crash, made: Op, store: Place, taker: str) -> str:
    """Storing it detached is right only if no loss takes it from there."""
    keep = f"detach it only where {taker} gets it"
    if taker in _COPIERS:
        keep = f"clear what holds it before {taker} gets it"
    if _is_only_name(made, store):
        return f"{_IN_USE}; or {keep}"
    if not _is_read_back(crash, store) or taker == "a DataLoader worker":
        return "store it with `.detach()`"
    return (
        "if no loss is computed from what is stored, store it with `.detach()`; if one is, keep "
        f"its history, and {keep}"
    )


def _is_read_back(crash: Crash, store: Place) -> bool:
    """Whether anything but the failing statement may take from what this one stores in."""
    stored = [syntax.unsubscripted(x) for x in syntax.stored_in(store.node or ast.AST())]
    names = set(map(syntax.called, stored))
    is_member = any(isinstance(target, ast.Attribute) for target in stored)
    own = {n for s in (store, crash.site.place) for n in ast.walk(s.statement or ast.AST())}
    texts = crash.evidence.sites.texts.known() if is_member else [store.text]
    return not stored or any(
        isinstance(node, ast.Attribute if is_member else ast.Name)
        and isinstance(getattr(node, "ctx", None), ast.Load)
        and syntax.called(node) in names
        and node not in own
        for text in texts
        for node in text.parents
    )


def _store(crash: Crash, tensor: Tensor, made: Op) -> tuple[str, Place] | None:
    """If the tensor, or its parts, came out of a container: its name, and what fills it."""
    log, nodes = crash.evidence.log, ast.walk(crash.site.place.node or ast.AST())
    makers = log.inputs(made) if made.name in ("stack", "cat") else []
    if total := _running_total(crash, made):
        return total
    named = any(crash.value(node) is tensor for node in nodes if isinstance(node, ast.Name))
    if not internals.has_history(tensor) or (named and not makers):
        return None
    for holding in holders.tensors(crash.holdings_beyond_loops):
        if holding.holder and (holding.value is tensor or log.producer(holding.value) in makers):
            place, _ = storing.storing_line(crash.evidence, holding)
            return place and (storing.container_name(holding), place)
    texts = crash.evidence.sites.texts
    hops = (hop for op in makers or [made] if op.site for hop in flow.hops(op.site, texts))
    return next(((hop.name, hop.place) for hop in hops if hop.lasting), None)


def _is_only_name(made: Op, store: Place) -> bool:
    """Whether training uses the value, and can have it only from where it is stored."""
    value = getattr(store.statement, "value", None)
    return bool(
        made.site and made.site.reached and any(c.place.node is value for c in made.site.calls)
    )


def _running_total(crash: Crash, made: Op) -> tuple[str, Place] | None:
    """A sum for the log that the tensor is, or is the mean of, and that no backward uses."""
    log, op = crash.evidence.log, made
    while op.does in _AVERAGING and op.tensors == 1 and (parents := log.inputs(op)):
        op = parents[-1]
    if op.does != "add" or op.site is None or op.site.reached or not op.links:
        return None
    hop = next((hop for hop in flow.hops(op.site) if hop.shared), None)
    return (hop.entry, hop.place) if hop else None


def _unseen_return(crash: Crash, made: Site, store: Place) -> Hop | None:
    """Where a function that no backward needs returns the tensor, if the statement that keeps it
    has it only within something else, such as a `zip`."""
    evidence, site = crash.evidence, made.outside_modules(crash.site)
    texts = evidence.sites.texts
    seen = any(hop.place.statement is store.statement for hop in flow.hops(made, texts))
    if seen or store.statement is site.place.statement:
        return None
    idle = [call.place.scope for call in site.calls if not evidence.uses.has(call)]
    return next((hop for hop in flow.exits(made, texts) if hop.place.scope in idle), None)


def _in_a_dataset(crash: Crash) -> Tensor | None:
    """The worker's error comes back as text, but the data set is still here."""
    for holding in holders.tensors(crash.holdings):
        inside = any(issubclass(type(link.value), Dataset) for link in holding.chain())
        if inside and internals.has_history(holding.value):
            return holding.value  # type: ignore[no-any-return]
    return None
