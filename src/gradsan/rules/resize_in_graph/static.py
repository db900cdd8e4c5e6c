"""Resizing a tensor that requires grad."""

from gradsan.static.flow.facts import Facts, together
from gradsan.static.reporter import Reporter


def check(facts: Facts, report: Reporter) -> None:
    for resize in facts.resizes:
        node = resize.node
        if not node.grad or not together(node.when, resize.when):
            continue
        name = report.name(resize.tensor)
        raises = (resize.when, "this resize raises")
        gives = (node.when, "gives it a history" if node.has_history else "makes it require grad")
        by_accident = node.op in ("setitem", "copy") and node not in facts.needed
        report.add(
            "error",
            f"`{name}` requires grad, so it cannot be resized",
            *((gives, raises) if by_accident else (raises, gives)),
            help="detach the value that is written into it"
            if by_accident
            else "make a new tensor of the size that you need, or use `view` or `reshape`",
            seen=resize.when,
        )
