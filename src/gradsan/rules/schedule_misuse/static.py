"""A scheduler's variable is never stepped, or is stepped for each batch of the epochs it counts."""

import ast
from functools import cache

from gradsan.rules.schedule_misuse import reading
from gradsan.source import syntax
from gradsan.static.flow.facts import Facts, Handling, repeats
from gradsan.static.reporter import Reporter

_FINITE = "CosineAnnealingLR", "PolynomialLR"  # The second argument of others is no length.


def check(facts: Facts, report: Reporter) -> None:
    uses_in = cache(reading.Uses)
    for built in facts.handlings_of("schedule"):
        statement, scope = built.when.statement, built.when.context.definition
        if not isinstance(statement, ast.Assign) or statement.value is not built.when.at:
            continue
        target, body = statement.targets[0], report.scope_of(built.when)
        steps = [step for step in facts.steps if step.owner is built.owner and repeats(step.when)]
        if isinstance(target, ast.Name) and len(statement.targets) == 1 and steps:
            uses = uses_in(body)
            if uses.only_read(target.id):
                if scope or (facts.whole and body is report.sources[0].tree):
                    _report_unstepped(report, built, target.id, report.is_hidden(steps[0].when))
            elif syntax.called(statement.value) in _FINITE:
                _check_unit(report, built, uses.of(target.id), uses.parents)


def _report_unstepped(report: Reporter, built: Handling, name: str, hidden: bool) -> None:
    report.add(
        "warning",
        f"`{name}` is never stepped, so the learning rate does not follow it",
        (built.when, "builds a schedule that nothing follows"),
        help=f"give `{name}` to the trainer along with its optimizer, and the trainer steps it"
        if hidden
        else f"call `{name}.step()` after each epoch, or each step, as its length is counted",
        seen=built.when,
    )


def _check_unit(
    report: Reporter, built: Handling, uses: list[ast.AST], parents: dict[ast.AST, ast.AST]
) -> None:
    calls = [parents[use] for use in uses if getattr(use, "attr", "") == "step"]
    if len(calls) != 1 or not isinstance(call := calls[0], ast.Call) or call.args:
        return
    inner = parents.get(parents[call], call)
    outer = parents.get(inner, call)
    if isinstance(inner, ast.For) and reading.is_sized_by(built.when.at, outer):
        if built.when.at not in ast.walk(outer) and not reading.is_sized_by(built.when.at, inner):
            report.add(
                "warning",
                "this scheduler is stepped for each batch, and its length is the number of epochs",
                (call, "steps it for each batch"),
                (built.when, "sets the schedule"),
                help="step it once an epoch, or size the schedule in batches",
                seen=built.when,
            )
