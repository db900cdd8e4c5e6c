"""`pytest --gradsan` and the `gradsan` marker.

Every pytest run loads this module, so the rest of gradsan is imported only for a watched test.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Generator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from gradsan.drivers.watching.session import Session

_SESSION: pytest.StashKey[Session] = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("gradsan").addoption(
        "--gradsan",
        action="store_true",
        help="watch autograd in every test, and fail those that get an error or a warning",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "gradsan(allow=[RULE, ...]): watch autograd in this test, but for these rules"
    )


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, None, None]:
    """Watching starts before the fixtures, since they make the models."""
    __tracebackhide__ = True
    if not item.config.getoption("gradsan") and not item.get_closest_marker("gradsan"):
        return (yield)
    session = item.stash[_SESSION] = _session_for(item)
    session.start()
    try:
        return (yield)
    except BaseException as error:
        _conclude(item, error)
        raise


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    __tracebackhide__ = True
    if _SESSION not in item.stash:
        return (yield)
    try:
        yield
    except BaseException as error:
        _conclude(item, error)
        raise
    held = getattr(item, "_excinfo", None)  # pytest keeps the errors of a unittest.TestCase here.
    _conclude(item, held[0].value if held else None)
    if held:
        held[0] = pytest.ExceptionInfo.from_exception(held[0].value)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_teardown(item: pytest.Item) -> None:
    """For a test that was set up and not called, as with `--setup-only`."""
    if _SESSION in item.stash:
        item.stash[_SESSION].close()
        del item.stash[_SESSION]


def _session_for(item: pytest.Item) -> Session:
    from gradsan.drivers.watching.options import checked_options
    from gradsan.drivers.watching.session import Session
    from gradsan.errors import GradsanError

    try:
        # A test is short, so nothing in it is worth sleeping through.
        options = checked_options(folder=item.path.parent, record="all")
        ignored = (*options.settings.ignore, *_allowed(item))
    except GradsanError as error:
        raise pytest.fail.Exception(f"gradsan: {error}", pytrace=False) from None
    settings = dataclasses.replace(options.settings, ignore=ignored)
    session = Session(dataclasses.replace(options, settings=settings))
    session.publisher.display = lambda finding: None
    return session


def _allowed(item: pytest.Item) -> list[str]:
    from gradsan.drivers.catalogue import NAMES
    from gradsan.errors import GradsanError
    from gradsan.findings.settings import require_known

    rules: list[str] = []
    for marker in item.iter_markers("gradsan"):
        allow = marker.kwargs.get("allow", ())
        if marker.args or set(marker.kwargs) - {"allow"} or not isinstance(allow, (list, tuple)):
            raise GradsanError('the marker takes only a list of rules: allow=["graph-leak"]')
        rules += map(str, allow)
    for rule in rules:
        require_known(rule, NAMES, "rule", "the marker's allow")
    return rules


def _conclude(item: pytest.Item, error: BaseException | None) -> None:
    """Add the findings to the test's error; without one, fail the test if they call for it."""
    from gradsan.drivers.process.program import hide_our_frames
    from gradsan.findings.model import reaches
    from gradsan.output.terminal import render_finding

    __tracebackhide__ = True
    session = item.stash[_SESSION]
    del item.stash[_SESSION]  # pytest keeps its items to the end.
    if error is not None:
        session.diagnose(error)
        hide_our_frames(error)
        # A failed assertion comes after the work, and a silent bug is often the reason for it.
        session.cut_short = not isinstance(error, (AssertionError, pytest.fail.Exception))
    findings = session.close().findings
    text = "\n\n".join(map(render_finding, findings))
    if findings and error is not None:
        error.add_note(f"\n{text}")
    elif reaches(findings, "warning"):
        pytest.fail(text, pytrace=False)
    elif findings:
        item.add_report_section("call", "gradsan", text)
