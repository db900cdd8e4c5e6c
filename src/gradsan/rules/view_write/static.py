"""A write in place to one of the several views that `chunk`, `split` or `unbind` returns."""

from gradsan.static.flow.facts import Facts
from gradsan.static.reporter import Reporter, out_of_place


def check(facts: Facts, report: Reporter) -> None:
    for write in facts.writes:
        call = write.tensor.sibling_of
        if call and call.grad and write.mode.enabled and not write.base_before.leaf:
            report.add(
                "error",
                f"`{report.name(write.before)}` is one of the views that `{call.op}` returns, "
                "which autograd forbids changing in place",
                (write.when, "this write raises"),
                (call.when, "the views are made here"),
                help="write out of place, or take the part by slicing",
                seen=write.when,
                fix=out_of_place(report, write),
            )
