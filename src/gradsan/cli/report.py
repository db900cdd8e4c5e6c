"""`gradsan report`: render and merge saved reports."""

import argparse
import sys
from pathlib import Path

from gradsan.findings.report import load, merge
from gradsan.output.health import render_health
from gradsan.output.saving import require_writable, save
from gradsan.output.terminal import render_report, show, wants_colour


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE.json")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="write a .json, .html or .sarif file"
    )
    parser.add_argument(
        "--health",
        action="store_true",
        help="show what became of each module, and which term of the loss reaches it",
    )


def execute(options: argparse.Namespace) -> int:
    report = merge([load(path) for path in options.files])
    if options.output:
        require_writable(options.output)
        save(report, options.output)
    if options.health or not options.output:
        colour = wants_colour(sys.stdout)
        health = render_health(report, colour) if options.health else ""
        show(render_report(report, colour, health=health), sys.stdout)
    return 0
