"""What the source says of a loop that may be one trial of a search, and give up when it fails."""

import ast
from collections.abc import Iterator

from gradsan.runtime.facts.lines import Lines
from gradsan.source.sites import Place, Site
from gradsan.source.syntax import called, statements

_TESTS = {"isfinite", "isnan", "isinf"}


def _exits(site: Site | None) -> Iterator[Place]:
    """The ways to leave early the loops around a site."""
    for call in site.calls if site else ():
        for loop in call.place.ancestors():
            if isinstance(loop, ast.While):
                yield call.place.at(loop)
            if isinstance(loop, ast.For | ast.While):
                for statement in statements(loop):
                    if isinstance(statement, ast.Break | ast.Return | ast.Raise):
                        yield call.place.at(statement)


def may_give_up(site: Site | None) -> bool:
    """Whether the loop has a way out for values that are not finite."""
    around = (node for place in _exits(site) for node in place.ancestors())
    tests = (node.test for node in around if isinstance(node, ast.If | ast.While))
    return any(map(tests_finiteness, tests))


def tests_finiteness(test: ast.expr) -> bool:
    return any(called(node) in _TESTS for node in ast.walk(test))


def was_left_early(lines: Lines, site: Site | None) -> bool:
    return any(map(lines.has_run, _exits(site)))
