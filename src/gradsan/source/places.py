"""What the source around a place says: the user's names, and statements of a kind."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator

from gradsan.semantics import operations as ops
from gradsan.source.sites import Place, Site
from gradsan.source.syntax import (
    Function,
    called,
    dotted,
    package_of,
    spelled,
    statements,
    stored_in,
    targets,
    unsubscripted,
)
from gradsan.source.texts import Texts

_LIBRARIES = ("torch", "numpy", "math", "copy")


def result_name(place: Place) -> str:
    """What the user calls the value made at `place`: its variable, or else its expression."""
    statement = place.statement
    value = getattr(statement, "value", None)
    for target in targets(statement):
        whole = place.node in (statement, target, value)
        wrapped = isinstance(value, ast.Call) and called(value) in ("Parameter", "Variable")
        if (whole or wrapped) and not isinstance(target, ast.Tuple):
            return spelled(unsubscripted(target))
    if called(place.node).endswith("_") or isinstance(place.node, ast.stmt):
        return subject_name(place)
    return spelled(place.node)


def subject_name(place: Place) -> str:
    """The tensor that the operation at `place` acts on: the receiver, target or first argument."""
    node = place.node
    if isinstance(node, ast.stmt) and targets(node):
        node = targets(node)[0]
    elif isinstance(node, ast.Call):
        receiver = node.func.value if isinstance(node.func, ast.Attribute) else None
        library = receiver is None or package_of(receiver, place.text.tree) in _LIBRARIES
        node = node.args[0] if node.args and library else receiver or node
        if isinstance(node, ast.Call) and called(node) in ("detach", "cpu"):
            return subject_name(place.at(node))
    if isinstance(node, ast.Attribute) and (node is place.node or node.attr == "data"):
        node = node.value
    return spelled(_unsliced(place, node)) if isinstance(node, ast.expr) else ""


def _unsliced(operation: Place, node: ast.expr) -> ast.expr:
    """Without the subscripts that slice a tensor, but with those that pick it from a container."""
    if not isinstance(node, ast.Subscript) or not operation.calls_torch:
        return unsubscripted(node)
    while isinstance(node, ast.Subscript) and operation.at(node).calls_torch:
        node = node.value
    return node


def argument_name(place: Place) -> str:
    """The first variable that the call at `place` is given."""
    arguments = place.node.args if isinstance(place.node, ast.Call) else []
    return next(filter(None, map(dotted, arguments)), "")


def gradient_switch(site: Site) -> Place | None:
    """The `with` or decorator that switched gradients off around `site`."""
    for call in site.calls:
        for node in call.place.ancestors():
            candidates: list[ast.expr] = []
            if isinstance(node, ast.With):
                candidates = [item.context_expr for item in node.items]
            elif isinstance(node, Function):
                candidates = node.decorator_list
            for candidate in candidates:
                if called(candidate) in ops.SWITCHES:
                    return call.place.at(candidate)
    return None


def last_call(site: Site, names: Collection[str], after: int = 0) -> Place | None:
    """The last call of one of these functions at or before `site`, in the functions of its calls.
    It finds the calls that no function mode sees, such as `nn.Parameter` and `from_numpy`."""
    for call in site.calls:
        earlier = (s for s in statements(call.place.scope or ast.AST()) if not hasattr(s, "body"))
        found = [
            node
            for statement in earlier
            if after <= statement.lineno <= call.line
            for node in ast.walk(statement)
            if isinstance(node, ast.Call) and called(node) in names
        ]
        if found:
            return call.place.at(found[-1])
    return None


def calls_to(texts: Texts, names: Collection[str]) -> Iterator[Place]:
    """Every call of the user's to a function or method with one of these names."""
    for text in texts.known():
        for node in text.parents:
            if isinstance(node, ast.Call) and called(node) in names:
                yield Place(text, node, node.lineno)


def stores_to(texts: Texts, name: str) -> Iterator[Place]:
    """Every statement of the user's that stores in a variable or attribute called `name`."""
    for text in texts.known():
        for node in text.parents:
            if isinstance(node, (ast.stmt, ast.Lambda)) and any(
                called(unsubscripted(target)) == name for target in stored_in(node)
            ):
                yield Place(text, node, node.lineno)


def attribute_stores(texts: Texts, owner: type, name: str) -> list[Place]:
    """The statements in the class `owner` and its bases that store in the attribute `name`."""
    classes = {base.__name__ for base in owner.__mro__}
    return [
        place
        for place in stores_to(texts, name)
        if getattr(place.text.parents.get(place.scope or ast.AST()), "name", None) in classes
        and any(
            isinstance(unsubscripted(t), ast.Attribute) for t in stored_in(place.node or ast.AST())
        )
    ]


def asks_for_writes(built: Place) -> str:
    """The argument with which a module was told to write in place, if that line shows one."""
    call = built.node
    if not isinstance(call, ast.Call):
        return ""
    named = [k for k in call.keywords if k.arg in ("inplace", "max_norm")]
    flags = [a for a in call.args if isinstance(a, ast.Constant) and a.value is True]
    return spelled(named[0]) if named else "inplace=True" if flags else ""
