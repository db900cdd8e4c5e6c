"""Edits of what requires grad."""

import ast

from gradsan.findings.names import as_code, is_inside
from gradsan.repair.code import (
    assignment,
    bound,
    called,
    calls,
    keyword,
    need,
    reads,
    receiver,
    shaped,
    spelled,
)
from gradsan.repair.context import Candidate, RepairContext
from gradsan.repair.editor import Editor
from gradsan.repair.recipes import definitions


def unfreeze(context: RepairContext) -> list[Candidate]:
    """All of a model is frozen, and the optimizer is given one part of it."""
    code, names = context.code, context.finding.names
    for given in calls(code.source(context.one("backward", "step")).tree, "parameters"):
        part, taker = spelled(receiver(given)), code.parent(given)
        inside = [is_inside(as_code(name), part) for name in names]
        if keyword(taker, "lr") and inside[0] and not all(inside):
            edits = code.insert_before(code.statement(taker), f"{part}.requires_grad_(True)")
            return [
                Candidate(f"unfreeze `{part}`, which is to be trained", edits, same_forward=True)
            ]
    return need(None)


def _is_differentiated(scope: ast.AST, name: str) -> bool:
    """Not the loss itself, where the flag would only silence the error."""
    inputs = [
        x for call in calls(scope, "grad") for x in (*call.args[1:2], keyword(call, "inputs"))
    ]
    inputs += [
        c.args[0]
        for c in ast.walk(scope)
        if isinstance(c, ast.Call) and c.args and keyword(c, "lr")
    ]
    return bool(reads(scope, f"{name}.grad")) or any(x and reads(x, name) for x in inputs)


def _first_use(code: Editor, name: str, last: ast.stmt) -> ast.stmt | None:
    """The first statement before `last`, in its block, that reads the same value of `name`."""
    first = None
    for earlier in code.before(last):
        if name in bound(earlier):
            break
        first = earlier if reads(earlier, name) else first
    return first


def ask_before_use(context: RepairContext) -> list[Candidate]:
    code, name, crash = context.code, context.name, context.one("crash")
    need(_is_differentiated(code.scope(crash), name))
    first = need(next(filter(None, (_first_use(code, name, s) for s in code.around(crash))), None))
    edits = code.insert_before(first, f"{name}.requires_grad_()")
    return [Candidate(f"make `{name}` require grad", edits, same_forward=True)]


def ask_for_gradient(context: RepairContext) -> list[Candidate]:
    target, value = assignment(context.statement)
    need(value is context.cause and _is_differentiated(context.code.scope(value), spelled(target)))
    edits = context.code.suffix(value, ".requires_grad_()")
    return [Candidate(f"make `{context.name}` require grad", edits, same_forward=True)]


def ask_earlier(context: RepairContext) -> list[Candidate]:
    first = need(_first_use(context.code, context.name, context.statement))
    edits = context.code.move_before(context.statement, first)
    return [Candidate("ask for the gradient before the forward", edits, same_forward=True)]


def call_the_method(context: RepairContext) -> list[Candidate]:
    """On a module, `requires_grad` is only a new attribute."""
    code, (target, value) = context.code, assignment(context.statement)
    need(getattr(target, "attr", "") == "requires_grad" and spelled(value) == "True")
    module = code.text(shaped(target, ast.Attribute).value)
    edits = code.replace(context.statement, f"{module}.requires_grad_(True)")
    return [Candidate(f"unfreeze the parameters of `{module}`", edits, same_forward=True)]


def only_the_trainable(context: RepairContext) -> list[Candidate]:
    """A part is frozen on purpose, and `autograd.grad` is asked about all parameters."""
    code, asking = context.code, shaped([*context.all("crash"), context.cause][0], ast.Call)
    need(called(asking) == "grad")
    inputs = need(asking.args[1:2] or [k.value for k in asking.keywords if k.arg == "inputs"])[0]
    whole = definitions.last_value(code, inputs)
    given = shaped(whole, ast.Call).args[0] if called(whole) in ("list", "tuple") else whole
    need(called(given) == "parameters" and code.scope(whole) is code.scope(asking))
    # The gradients could be paired with another list of all of them.
    paired = (x for call in calls(code.scope(asking), "zip") for x in call.args)
    lists = (
        calls(definitions.last_value(code, x), "parameters", "named_parameters") for x in paired
    )
    need(all(found in ([], [given]) for found in lists))
    edits = code.replace(whole, f"[p for p in {code.text(given)} if p.requires_grad]")
    return [Candidate("leave out the parameters that are frozen", edits, same_forward=True)]
