"""Where a scheduler's `step()` belongs."""

import ast
from collections.abc import Callable

from gradsan.repair.code import (
    Code,
    Loop,
    assignment,
    called,
    calls,
    is_variable,
    need,
    shaped,
    spelled,
)
from gradsan.repair.context import Candidate, RepairContext
from gradsan.repair.recipes import definitions
from gradsan.source.syntax import Function

# As torch and transformers define them.
_BY_EPOCH = ("StepLR", "MultiStepLR", "ExponentialLR")
_BY_BATCH = ("OneCycleLR", "CyclicLR")


def scheduler_name(code: Code, built: ast.AST) -> str:
    target, value = assignment(code.statement(built))
    need(value is built and is_variable(target) and called(built) != "ReduceLROnPlateau")
    return spelled(target)


def after_each_step(context: RepairContext, built: ast.AST, step: ast.AST) -> ast.stmt:
    """The statement of the optimizer's step, where the scheduler is known under its own name."""
    code, name = context.code, scheduler_name(context.code, built)
    home, there = code.scope(built), code.scope(step)
    is_member = name.startswith("self.") and code.parent(home) is definitions.class_of(code, step)
    is_global = home is code.source(step).tree and not definitions.is_parameter(there, name)
    need(home is there or is_member or is_global)
    statement = shaped(code.statement(step), ast.Expr)
    following = code.after(statement)[:1]
    return following[0] if following and spelled(following[0]).endswith(".update()") else statement


def _training_loops(context: RepairContext, built: ast.AST, step: ast.AST) -> list[Loop]:
    """Those around the step, also through the one call of its function. The outermost is first."""
    code, files, place = context.code, definitions.trees(context), step
    loops = code.loops(step)
    scope = code.scope(step)
    if scope is not code.scope(built) and isinstance(scope, Function):
        [place] = need((sites := definitions.calls_of(files, scope.name)) * (len(sites) == 1))
        loops += code.loops(place)
    return [loop for loop in loops[::-1] if not code.holds(loop, built)]


def step_the_scheduler(
    context: RepairContext,
    built: ast.expr | ast.stmt,
    step: ast.AST,
    counts: Callable[[ast.AST, Loop], bool] = lambda *_: False,
) -> list[Candidate]:
    """`counts` says whether the schedule is as long as a loop. Where nothing tells its unit, there
    are two rivals."""
    code, line = context.code, f"{scheduler_name(context.code, built)}.step()"
    loops = need(_training_loops(context, built, step))
    need(len(loops) < 3)
    arguments = [
        definitions.last_value(code, n) for n in ast.walk(built) if isinstance(n, ast.expr)
    ]
    in_batches = called(built) in _BY_BATCH or called(built).endswith("_with_warmup")
    in_batches |= any(calls(argument, "len") for argument in arguments)
    in_epochs = not in_batches and (called(built) in _BY_EPOCH or counts(built, loops[0]))
    doubtful = len(loops) > 1 and not (in_batches or in_epochs)
    candidates = []
    if len(loops) == 1 or not in_epochs:
        edits = code.insert_after(after_each_step(context, built, step), line)
        candidates.append(Candidate(f"call `{line}` after each step", edits, needs_trial=doubtful))
    if len(loops) > 1 and not in_batches:
        scope = code.scope(step)
        inner = (
            s for s in loops[0].body if code.holds(s, step) or calls(s, getattr(scope, "name", ""))
        )
        epoch = need(next(inner, None))
        is_member = line.startswith("self.") and definitions.class_of(
            code, epoch
        ) is definitions.class_of(code, built)
        need(code.scope(epoch) is code.scope(built) or is_member)
        edits = code.insert_after(epoch, line)
        candidates.append(Candidate(f"call `{line}` after each epoch", edits, needs_trial=doubtful))
    return candidates


def steps_of(context: RepairContext, name: str) -> list[ast.Call]:
    """All calls of `step` on something of this name, or through a scaler, in the known files."""
    last = name.rpartition(".")[2]
    return [
        call
        for call in definitions.calls_of(definitions.trees(context), "step")
        if any(
            spelled(x).rpartition(".")[2] == last
            for x in (getattr(call.func, "value", call), *call.args[:1])
        )
    ]
