"""The report as one HTML file that works offline, and as a frame for a notebook."""

import base64
import hashlib
from collections.abc import Callable
from functools import cache
from importlib import resources

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from gradsan.findings import words
from gradsan.findings.model import Report
from gradsan.output import devices, grouping, outcome
from gradsan.output.html import chart, graph, spark, text, tree

__all__ = ["to_fragment", "to_html"]

# With the limits in the templates, one finding and the memory always fit in _MOST_BYTES.
_MOST_BYTES = 2_000_000
_MOST_FINDINGS = 256
_MOST_GRAPHS = 20  # The browser lays each one out as the page opens.
_MOST_ROWS = 64  # Under one branch of the tree, and in one table of terms.


def to_html(report: Report) -> str:
    """A whole page. It is under 2 MB, and says what it left out to stay so."""
    return _fitted(report, lambda shown, health: _page(report, shown, health, embedded=False))


def to_fragment(report: Report) -> str:
    """The same page in a sandboxed frame that takes the height of its content."""
    frame = _environment().get_template("frame.html")
    return _fitted(
        report,
        lambda shown, health: frame.render(
            report=report, page=_page(report, shown, health, embedded=True)
        ),
    )


def _fitted(report: Report, render: Callable[[int, str], str]) -> str:
    shown, most = min(len(report.findings), _MOST_FINDINGS), _MOST_ROWS
    template = _environment().get_template("health.html")
    health = template.render(report=report, most=most)
    while len((page := render(shown, health)).encode()) >= _MOST_BYTES and (shown > 1 or most):
        if shown > 1 and len(health) < _MOST_BYTES // 4:
            shown //= 2
        else:
            most //= 2
            health = template.render(report=report, most=most)
    return page


def _page(report: Report, shown: int, health: str, embedded: bool) -> str:
    findings = report.findings[:shown]
    with_graph = [i for i, finding in enumerate(findings) if finding.graph and finding.graph.groups]
    script = _asset("report.js")
    if with_graph:
        licence, library = _asset("vendor/dagre.LICENSE"), _asset("vendor/dagre.min.js")
        script = f"/* dagre\n{licence}*/\n{library}\n{script}"
    template = _environment().get_template("report.html")
    return template.render(
        report=report,
        findings=findings,
        drawn=with_graph[:_MOST_GRAPHS],
        embedded=embedded,
        # A notebook shows each finding as it comes, when nothing is established yet.
        alone=embedded and len(findings) == 1 and report == Report(findings, report.program),
        closing=outcome.established(report),
        all_clear=outcome.is_all_clear(report),
        question=outcome.question(report, "notebook" if embedded else "shell"),
        health=Markup(health),
        partial=words.PARTIAL,
        style=Markup(_asset("report.css")),
        script=Markup(script),
        script_hash=Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
    )


def _asset(name: str) -> str:
    return resources.files(__name__).joinpath(name).read_text(encoding="utf-8")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__name__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        clip=text.clip,
        prose=text.prose,
        tail=text.tail,
        listings=text.listings,
        diff_lines=text.diff_lines,
        thinned=graph.thinned,
        step_colours=graph.step_colours,
        plot=chart.plot,
        spark=spark.spark,
        tree=tree.tree,
        by_term=grouping.by_term,
        tables=devices.tables,
        size=words.size,
        counted=words.counted,
        spans=words.spans,
        verdict=outcome.verdict,
    )
    return environment
