"""`gradsan explain`: the list of rules, the page for a rule or an error, or a symptom's causes."""

import argparse
import sys
from collections.abc import Sequence

from gradsan.drivers.catalogue import (
    NAMES,
    Page,
    Symptom,
    page,
    pages_for_error,
    raised,
    symptom_in,
)
from gradsan.errors import GradsanError
from gradsan.findings.settings import require_known
from gradsan.output.terminal import show, wants_colour

_WIDEST = 100


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [-h] [RULE | SYMPTOM | ERROR TEXT]"
    parser.add_argument(
        "words",
        nargs=argparse.REMAINDER,  # A pasted traceback has words that look like options.
        metavar="RULE | SYMPTOM | ERROR TEXT",
        help=(
            'a rule, a symptom such as "loss is nan", or an error or traceback, whole or in part; '
            "leave out to list the rules"
        ),
    )


def execute(options: argparse.Namespace) -> int:
    text = " ".join(options.words).strip()
    if not text:
        show(_table([page(rule) for rule in NAMES]), sys.stdout)
        return 0
    pages, symptom = _look_up(text)
    if pages:
        _show_page(pages[0])
    if len(pages) > 1:  # Last, where it is still on the screen.
        lead = f"That text fits {len(pages)} rules, and `gradsan run` tells which one you have:"
        show(f"\n{lead}\n\n{_table(pages)}", sys.stdout)
    elif symptom:
        show("\n" * len(pages) + _advice(symptom), sys.stdout)
    return 0


def _look_up(text: str) -> tuple[list[Page], Symptom | None]:
    name = "-".join(text.lower().replace("_", " ").split())
    # gradsan's own findings begin "error[stale-graph]:".
    if named := [rule for rule in NAMES if rule == name or f"[{rule}]" in text]:
        return [page(rule) for rule in named], None
    pages, message = pages_for_error(text), raised(text)
    symptom = None if pages and message != text else symptom_in(message)
    if pages or symptom:
        return pages, symptom
    if len(text.split()) == 1:
        require_known(text[:80], NAMES, "rule", "explain")
    raise GradsanError(
        "no rule lists that error, so it may have nothing to do with autograd; "
        '`gradsan explain` lists the rules, and takes symptoms such as "grad is None", '
        '"loss is nan", "loss does not decrease" or "memory grows"'
    )


def _advice(symptom: Symptom) -> str:
    width = max(len(command) for command, _ in symptom.commands)
    return "\n".join(
        [
            f"{symptom.name}. The causes that gradsan knows, the likeliest first:\n",
            _table([page(rule) for rule in symptom.rules]),
            "\nTo settle it:\n",
            *(f"{command:<{width}}  {does}" for command, does in symptom.commands),
        ]
    )


def _table(pages: Sequence[Page]) -> str:
    width = max(len(p.rule) for p in pages)
    rows = [f"{p.rule:<{width}}  {p.problem}" for p in pages]
    return "\n".join([*rows, "", "`gradsan explain RULE` shows a rule's page."])


def _show_page(found: Page) -> None:
    if not wants_colour(sys.stdout):
        show(found.text.rstrip(), sys.stdout)
        return
    from rich.console import Console
    from rich.markdown import Markdown

    console = Console()
    console.print(Markdown(found.text, code_theme="ansi_dark"), width=min(console.width, _WIDEST))
