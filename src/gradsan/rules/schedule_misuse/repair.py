"""Edits for `schedule-misuse`."""

import ast
from dataclasses import replace

from gradsan.repair.code import (
    assignment,
    called,
    need,
    receiver,
    shaped,
    spelled,
)
from gradsan.repair.context import Candidate, Recipes, RepairContext
from gradsan.repair.recipes import definitions
from gradsan.repair.recipes.clearing import add_brackets
from gradsan.repair.recipes.schedules import after_each_step, step_the_scheduler, steps_of
from gradsan.rules.schedule_misuse.reading import is_sized_by


def _call(context: RepairContext) -> ast.Call:
    need(called(context.cause) == "step")
    need(shaped(context.statement, ast.Expr).value is context.cause)
    return shaped(context.cause, ast.Call)


def once_an_epoch(context: RepairContext) -> list[Candidate]:
    code, call = context.code, _call(context)
    loops = code.loops(call)
    need(context.finding.severity == "warning" and not call.args and len(loops) > 1)
    need(context.statement in loops[0].body and not code.holds(loops[1], context.one("scheduler")))
    return [Candidate("step it once an epoch", code.move_after(context.statement, loops[0]))]


def without_argument(context: RepairContext) -> list[Candidate]:
    call = _call(context)
    need(len(call.args) == 1)
    edits = context.code.drop_argument(call, call.args[0])
    return [Candidate("call `step()` with no argument", edits)]


def add_step(context: RepairContext) -> list[Candidate]:
    need(not steps_of(context, context.name))
    if edits := add_brackets(context.code, context.cause, f"{context.name}.step"):
        return [Candidate(f"call `{context.name}.step()`", edits)]
    return step_the_scheduler(context, context.cause, context.one("step"), is_sized_by)


def _optimizer_step(context: RepairContext) -> ast.Call:
    given = need(shaped(context.one("scheduler"), ast.Call).args)[0]
    steps = steps_of(context, spelled(given))
    return need(steps * (len(steps) == 1))[0]


def once_a_step(context: RepairContext) -> list[Candidate]:
    need(context.finding.severity == "warning" and not _call(context).args)
    code, step = context.code, _optimizer_step(context)
    anchor = after_each_step(context, context.one("scheduler"), step)
    need(code.loops(step) and len(steps_of(context, spelled(receiver(context.cause)))) == 1)
    return [Candidate("step it after each step", code.move_after(context.statement, anchor))]


def into_the_loop(context: RepairContext) -> list[Candidate]:
    need(not _call(context).args)
    found = step_the_scheduler(
        context, context.one("scheduler"), _optimizer_step(context), is_sized_by
    )
    return [replace(x, edits=[*x.edits, *context.code.delete(context.statement)]) for x in found]


def give_the_other_optimizer(context: RepairContext) -> list[Candidate]:
    code, built = context.code, shaped(context.cause, ast.Call)
    other, value = assignment(code.statement(context.one("optimizer")))
    need(value is context.one("optimizer") and code.scope(other) is code.scope(built))
    edits = code.replace(need(built.args)[0], code.text(other))
    return [Candidate(f"have it drive `{spelled(other)}`", edits)]


def build_again(context: RepairContext) -> list[Candidate]:
    """For the new optimizer, which has the old one's name."""
    code, built = context.code, context.one("scheduler")
    statement, name = code.statement(built), spelled(assignment(context.statement)[0])
    need(built is not context.cause and spelled(need(shaped(built, ast.Call).args)[0]) == name)
    need(definitions.means_the_same(code, statement, context.statement))
    edits = code.insert_after(context.statement, *code.lines([statement]))
    return [Candidate("build a scheduler for the new optimizer", edits)]


RECIPES: Recipes = {
    "too-often": [once_an_epoch],
    "too-rarely": [once_a_step],
    "metric": [without_argument],
    "never-stepped": [add_step],
    "after-training": [into_the_loop],
    "shared-optimizer": [give_the_other_optimizer],
    "other-optimizer": [build_again],
}
