"""From something that holds a tensor to the user's line that put it there."""

import ast

from gradsan.findings.names import as_code
from gradsan.runtime.queries import contents
from gradsan.runtime.queries.evidence import Evidence
from gradsan.runtime.queries.holders import Holding
from gradsan.semantics import operations
from gradsan.source import flow, places, syntax
from gradsan.source.sites import Place, Site

_DETACHING = operations.ESCAPES | operations.DETACHES | {"float"}


def container_name(holding: Holding) -> str:
    """The holding's name without its last positions: `history`, not `history[3]`."""
    chain = holding.chain()
    while chain[-1].step.strip("[]").isdigit():
        chain.pop()
    return chain[-1].name


def code_name(holding: Holding) -> str:
    """Its name as an expression. What only a hook or a closure leads to is named as in there."""
    chain = holding.chain()
    for index in range(len(chain) - 1, 0, -1):
        step, rest = chain[index].written, "".join(link.written for link in chain[index + 1 :])
        if step.startswith(contents.CLOSURE):
            return as_code(step.removeprefix(contents.CLOSURE) + rest)
        if step == ".__self__" or (rest and chain[index - 1].step.endswith("_hooks")):
            return as_code(f"self{rest}")
    return as_code(holding.name)


def entry_name(container: Holding, holding: Holding) -> str:
    """The way on from a container to what it holds: `cache[-1].out`. It ends at a closure."""
    name = code_name(container)
    for link in holding.chain()[len(container.chain()) :]:
        holder, position = link.holder and link.holder.value, link.step.strip("[]")
        fields = getattr(type(holder), "_fields", None) if isinstance(holder, tuple) else None
        if link.step.startswith(contents.CLOSURE):
            break
        if fields and position.isdigit():
            name += f".{fields[int(position)]}"
        elif link.holder is container and type(holder) is list and int(position) == len(holder) - 1:
            name += "[-1]"
        else:
            name += link.written
    return as_code(name)


def parts_of(state: Holding | None) -> dict[str, int]:
    """For a finding's figures, how many items a state has that is not one tensor."""
    kinds = (kind for kind in (tuple, list) if state and type(state.value) is kind)
    return {f"{kind.__name__}_items": len(state.value) for kind in kinds if state}


def storing_line(evidence: Evidence, holding: Holding) -> tuple[Place | None, Site | None]:
    """The statement, and the site that made the tensor."""
    made = evidence.log.producer(holding.value)
    site = made and made.site
    hops = [hop for hop in flow.hops(site) if hop.lasting] if site else []
    named = [link for link in holding.chain() if not link.step.startswith("[")]
    for link in reversed(named[-3:]):
        name = link.written.rpartition(".")[2]
        for hop in hops:
            if hop.name.rpartition(".")[2] == name:
                return hop.place, site
        stores = [
            place
            for place in places.stores_to(evidence.sites.texts, name)
            if _may_store_history(place) and not _only_fills_a_record(place, link)
        ]
        # The lines of a pack hook run within torch's call, where they are not traced.
        is_only_way = len(stores) == 1 and not hops and not _is_plain_assignment(stores[0])
        stores = [place for place in stores if is_only_way or evidence.lines.has_run(place)]
        keys = {link.step for link in holding.chain()}
        stores.sort(key=lambda p: (_is_plain_assignment(p), _is_in_init(p), not _uses_key(p, keys)))
        if stores and not (hops and _is_plain_assignment(stores[0])):
            return stores[0], site
    if hops:
        return hops[-1].place, site
    return site and site.outside_modules().place, site


def _only_fills_a_record(place: Place, link: Holding) -> bool:
    """For a field of an item: its constructor, or a variable of the same name. The line that
    puts the item into its container is the one to change."""
    if not (link.holder and link.holder.step.startswith("[") and _is_plain_assignment(place)):
        return False
    is_attribute = any(
        isinstance(x, ast.Attribute) for x in syntax.stored_in(place.node or ast.AST())
    )
    return _is_in_init(place) or not is_attribute


def _may_store_history(place: Place) -> bool:
    value = getattr(place.node, "value", None)
    if isinstance(place.node, ast.Expr) and isinstance(value, ast.Call) and value.args:
        value = value.args[-1]
    empty = isinstance(value, (ast.List, ast.Dict, ast.Tuple)) and not any(
        isinstance(node, ast.Name) for node in ast.walk(value)
    )
    if isinstance(place.node, ast.AnnAssign) and value is None:
        return False
    return not (empty or isinstance(value, ast.Constant) or syntax.called(value) in _DETACHING)


def _is_plain_assignment(place: Place) -> bool:
    subscripted = any(isinstance(target, ast.Subscript) for target in syntax.targets(place.node))
    return isinstance(place.node, ast.Assign) and not subscripted


def _is_in_init(place: Place) -> bool:
    return getattr(place.scope, "name", "") == "__init__"


def _uses_key(place: Place, keys: set[str]) -> bool:
    nodes = ast.walk(place.node or ast.AST())
    return any(isinstance(n, ast.Subscript) and f"[{ast.unparse(n.slice)}]" in keys for n in nodes)
