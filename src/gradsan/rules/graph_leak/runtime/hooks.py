"""A store that a hook runs, and where that hook was registered."""

from __future__ import annotations

import ast
import functools
from dataclasses import dataclass
from types import CodeType, FunctionType, MethodType

from gradsan.runtime.queries.evidence import Evidence
from gradsan.runtime.queries.holders import Holding
from gradsan.source import places, syntax
from gradsan.source.sites import Place

_KINDS = ("forward", "forward_pre", "backward", "full_backward", "full_backward_pre")
REGISTERING = {
    *(f"register_{scope}{kind}_hook" for kind in _KINDS for scope in ("", "module_")),
    "register_hook",
    "register_post_accumulate_grad_hook",
}


@dataclass(frozen=True)
class Hook:
    registration: Place | None
    copies: int  # The most that one module or tensor has of it, or 0 if that is not known.

    @property
    def handle(self) -> str:
        """The variable or attribute that keeps its handle."""
        statement = self.registration and self.registration.statement
        if isinstance(statement, ast.Assign) and self.registration:
            if statement.value is self.registration.node:
                return syntax.dotted(statement.targets[0]) or ""
        return ""


def hook_of(evidence: Evidence, store: Place, holdings: list[Holding]) -> Hook | None:
    tables = (
        h.value for h in holdings if h.step.endswith("_hooks") and issubclass(type(h.value), dict)
    )
    counts = (sum(runs(evidence, hook, store) for hook in list(x.values())) for x in tables)
    copies = max(counts, default=0)
    registration = _registration(evidence, store)
    return Hook(registration, copies) if copies or registration else None


def code_of(function: object) -> CodeType | None:
    if type(function) is functools.partial:
        return code_of(function.func)
    if type(function) is MethodType:
        return code_of(function.__func__)
    if type(function) is not FunctionType:
        function = vars(type(function)).get("__call__")
    return function.__code__ if type(function) is FunctionType else None


def runs(evidence: Evidence, function: object, place: Place) -> bool:
    code = code_of(function)
    if code is None or not evidence.sites.is_user(code):
        return False
    lines = (line for *_, line in code.co_lines())
    return evidence.sites.texts.text(code) is place.text and place.line in lines


def _registration(evidence: Evidence, store: Place) -> Place | None:
    """The call that is given the store's function, or the function or class that makes that."""
    around, node = [], store.node
    while node is not None:
        around.append(node)
        node = store.text.parents.get(node)
    functions = [node.name for node in around if isinstance(node, syntax.Function)]
    if functions == ["__call__"]:
        functions = [node.name for node in around if isinstance(node, ast.ClassDef)]
    for call in places.calls_to(evidence.sites.texts, REGISTERING):
        given = (n for argument in getattr(call.node, "args", ()) for n in ast.walk(argument))
        if any(n is store.node or syntax.called(n) in functions for n in given):
            if evidence.lines.has_run(call):
                return call
    return None
