"""A tensor that was made in inference mode is saved for backward."""

from gradsan.static.flow.facts import Facts, together
from gradsan.static.reporter import Reporter


def check(facts: Facts, report: Reporter) -> None:
    for node in facts.nodes:
        for storage, saved in node.saved:
            made = storage.inference
            if made and together(made, node.when):
                report.add(
                    "error",
                    f"`{report.name(saved)}` comes from inference mode, so training cannot use it",
                    (made, "made under `inference_mode`"),
                    (node.when, f"`{node.op}` must save it for backward, and raises"),
                    help="use `torch.no_grad()` instead, or `clone()` it outside inference mode",
                    seen=node.when,
                )
