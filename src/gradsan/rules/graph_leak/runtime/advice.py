"""The help for a store, in the names that its line has."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from gradsan.rules.graph_leak.runtime.entries import Part
from gradsan.rules.graph_leak.runtime.hooks import Hook
from gradsan.runtime.queries import contents
from gradsan.runtime.queries.retained import RetainedGraphs
from gradsan.source import syntax
from gradsan.source.sites import Place

NO_GRAD = "run this loop under `torch.no_grad()`, or "
_LONGEST = 32  # Characters of an expression that is quoted.


def of(
    kind: str, hoard: RetainedGraphs, store: Place, parts: Sequence[Part], hook: Hook | None
) -> str:
    if kind in ("state", "weights"):
        return _truncating(kind, hoard, store)
    text = _emptying(store) if kind == "container-in-loss" else _detaching(hoard, store, parts)
    return _unhooking(hook, store, text) if hook else text


def receiver(store: Place) -> str:
    """What the store's own line calls the container."""
    stored = syntax.stored_in(store.node or ast.AST())
    return (syntax.dotted(syntax.unsubscripted(stored[0])) or "") if len(stored) == 1 else ""


def _method(node: ast.expr, name: str) -> str:
    return f"`{ast.unparse(ast.Call(ast.Attribute(node, name), [], []))}`"


def _detaching(hoard: RetainedGraphs, store: Place, parts: Sequence[Part]) -> str:
    forms = {part.form for part in parts}
    if forms == {"tensor"} and all(len(ast.unparse(part.node)) <= _LONGEST for part in parts):
        text = "store " + " and ".join(_method(part.node, "detach") for part in parts)
        if len(parts) == 1 and parts[0].is_number and syntax.dotted(parts[0].node):
            text += f", or {_method(parts[0].node, 'item')} if a plain number will do"
        return text
    if forms == {"tensor"}:
        return "detach the value that is stored here"
    if forms == {"any"} and all(syntax.dotted(part.node) for part in parts):
        names = " and ".join(f"`{ast.unparse(part.node)}`" for part in parts)
        return f"detach {names} if it is a tensor: this line may be given other values too"
    if whole := next((part for part in parts if part.form not in ("tensor", "any")), None):
        return f"this stores a {whole.form}: detach the tensors in it"
    if hoard.is_chain and hoard.newest.site and hoard.newest.site.place.line == store.line:
        return "do this update under `torch.no_grad()`"
    inside = hoard.members[-1][0].chain()[len(hoard.holder.chain()) :]
    if any(link.step.startswith(contents.CLOSURE) for link in inside):
        return "store the function's result, or detach the tensor before the function binds it"
    return "detach each tensor before it is stored here"


def _truncating(kind: str, hoard: RetainedGraphs, store: Place) -> str:
    """For a chain that the loss is computed from."""
    steps = {link.step.rpartition(".")[2] for link in hoard.holder.chain()}
    stored = syntax.stored_in(store.statement or ast.AST())
    own = [x for x in stored if syntax.called(syntax.unsubscripted(x)) in steps]
    name, holder = ast.unparse(own[0]) if own else "", hoard.holder.holder
    state = f"`{name}`" if name else "the state"
    if holder and type(holder.value) in (tuple, list) and not name.endswith("]"):
        state = f"each tensor of {state}"
    elif kind == "weights" and name:
        return f"start each step from a new leaf: `{name} = {name}.detach().requires_grad_()`"
    if kind == "weights":
        return f"make {state} a new leaf after each update: detach it, and let it require grad"
    return f"detach {state} once a step, after the backward; gradients then stay within their step"


def _emptying(store: Place) -> str:
    name = f"`{name}`" if (name := receiver(store)) else "the container"
    return (
        f"empty {name} after each backward; detach what is stored only if no gradient is meant "
        "to flow through it"
    )


def _unhooking(hook: Hook, store: Place, otherwise: str) -> str:
    """Only the author knows whether a hook is still wanted."""
    removal = "remove it with its handle"
    if hook.registration and hook.handle.startswith("self."):
        classes = (p.text.parents.get(p.scope or ast.AST()) for p in (store, hook.registration))
        if next(classes) is next(classes):
            removal = f"call `{hook.handle}.remove()`"
    if hook.copies > 1:
        return (
            f"this hook is registered again and again: {removal} when its job is done; "
            f"if all the copies are wanted, {otherwise}"
        )
    return (
        f"if this hook's job is done by now, {removal}, and nothing more is stored; "
        f"if what it collects is still wanted, {otherwise}"
    )
