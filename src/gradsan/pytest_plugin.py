"""`pytest --gradsan` and the `gradsan` marker.

Every pytest run loads this module, so the rest of gradsan is imported only for a watched test.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from gradsan.drivers.watching.session import Session
    from gradsan.drivers.watching.standby import Standby
    from gradsan.findings.model import Finding

_MOST_LISTED = 3
_SET_UPS = "setUp", "setUpClass", "setup_method", "setup_class"
_PLAIN = type(None), bool, int, float, str


@dataclasses.dataclass
class _Watched:
    standby: Standby
    told: list[Finding] = dataclasses.field(default_factory=list)  # Under failed subtests.
    last_error: BaseException | None = None  # Held, since a session knows an error by its id.


_WATCHED: pytest.StashKey[_Watched] = pytest.StashKey()
_STANDBY: pytest.StashKey[Standby] = pytest.StashKey()
# For a test that ran a backward: its closing line, or nothing if all that could train did.
_DOUBT: pytest.StashKey[str] = pytest.StashKey()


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
    marked = item.get_closest_marker("gradsan")
    if not marked and not item.config.getoption("gradsan"):
        return (yield)
    standby = _standby(item.config)
    item.stash[_WATCHED] = _Watched(standby)
    standby.begin(functools.partial(_session_for, item))
    if marked or not isinstance(item, pytest.Function):
        standby.start()
    else:
        standby.expect_code((item.function, item.cls), _SET_UPS)
        standby.arm()
    try:
        return (yield)
    except BaseException as error:
        _conclude(item, error)
        raise


@pytest.hookimpl(tryfirst=True)
def pytest_fixture_setup(
    fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
) -> None:
    if standby := request.config.stash.get(_STANDBY, None):
        standby.expect_code((fixturedef.func,))


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    __tracebackhide__ = True
    if _WATCHED not in item.stash:
        return (yield)
    if isinstance(item, pytest.Function):
        if given := [value for value in item.funcargs.values() if type(value) not in _PLAIN]:
            item.stash[_WATCHED].standby.expect([item.function, *given])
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
    if _WATCHED in item.stash:
        if session := item.stash[_WATCHED].standby.end():
            session.close()
        del item.stash[_WATCHED]


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    # A report on a test that is still being watched is that of a subtest.
    if _WATCHED in item.stash and call.when == "call" and call.excinfo:
        from unittest import SkipTest

        error = call.excinfo.value
        excused = isinstance(error, (SkipTest, pytest.xfail.Exception))
        if isinstance(error, (Exception, pytest.fail.Exception)) and not excused:
            _conclude_subtest(item.stash[_WATCHED], error)
            call.excinfo = pytest.ExceptionInfo.from_exception(error)
    report = yield
    if _DOUBT in item.stash and call.when == "call":
        vars(report)["gradsan_doubt"] = item.stash[_DOUBT]  # xdist passes this on.
        del item.stash[_DOUBT]
    return report


def pytest_terminal_summary(terminalreporter: Any) -> None:
    """A failed test shows its own closing line. This speaks for those that passed."""
    passed = [r for r in terminalreporter.stats.get("passed", ()) if hasattr(r, "gradsan_doubt")]
    if not passed:
        return
    from gradsan.findings.words import counted
    from gradsan.output.terminal import plain

    doubted = [report for report in passed if report.gradsan_doubt]
    lead = f"gradsan: {counted(len(passed), 'passing test')} ran a backward"
    if len(doubted) < len(passed):
        lead += f"; in {len(passed) - len(doubted):,}, every parameter that is not frozen trained"
    terminalreporter.section("gradsan", sep="-")
    terminalreporter.line(f"{lead}{'. Not so in:' if 0 < len(doubted) < len(passed) else '.'}")
    for report in doubted[:_MOST_LISTED]:
        terminalreporter.line(f"  {plain(report.nodeid)}: {report.gradsan_doubt}.")
    if rest := doubted[_MOST_LISTED:]:
        terminalreporter.line(f"  and {len(rest):,} more; `-rP` shows each test's closing line")


def _standby(config: pytest.Config) -> Standby:
    if _STANDBY not in config.stash:
        from gradsan.drivers.watching.standby import Standby

        standby = config.stash[_STANDBY] = Standby()
        config.add_cleanup(standby.close)
    return config.stash[_STANDBY]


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


def _diagnose(session: Session, error: BaseException) -> None:
    from gradsan.drivers.process.program import hide_our_frames

    session.diagnose(error)
    hide_our_frames(error)
    # A failed assertion comes after the work, and a silent bug is often the reason for it.
    session.cut_short = not isinstance(error, (AssertionError, pytest.fail.Exception))


def _conclude_subtest(watched: _Watched, error: BaseException) -> None:
    """Add the findings so far to the subtest's error, and start afresh for the next one."""
    from gradsan.output.terminal import render_finding

    if isinstance(error, RuntimeError):
        watched.standby.start()
    if (session := watched.standby.session) is None:
        return
    _diagnose(session, error)
    if session.monitor:
        session.monitor.finish(session.cut_short)
        if findings := session.results.findings:
            error.add_note("\n" + "\n\n".join(map(render_finding, findings)))
            watched.told += findings
            session.monitor.adjourn()
    session.cut_short, watched.last_error = False, error


def _conclude(item: pytest.Item, error: BaseException | None) -> None:
    """Add the findings to the test's error; without one, fail the test if they call for it."""
    __tracebackhide__ = True
    watched = item.stash[_WATCHED]
    del item.stash[_WATCHED]  # pytest keeps its items to the end.
    if isinstance(error, RuntimeError):  # It may be autograd's, from a use that nothing gave away.
        watched.standby.start()
    if session := watched.standby.end():
        _report(item, session, watched.told, error)


def _report(
    item: pytest.Item, session: Session, told: list[Finding], error: BaseException | None
) -> None:
    from gradsan.findings.model import Report, reaches
    from gradsan.findings.report import merge
    from gradsan.output.outcome import established
    from gradsan.output.terminal import plain, render_finding, render_summary

    __tracebackhide__ = True
    if error is not None:
        _diagnose(session, error)
    report = session.close()
    findings = report.findings
    parts = list(map(render_finding, findings))
    if report.steps:
        report = merge([report, Report(tuple(told))])
        parts.append(render_summary(report, asker=None))
        states = {parameter.state for parameter in report.parameters} - {"frozen"}
        item.stash[_DOUBT] = "" if states == {"trained"} else plain(established(report))
    text = "\n\n".join(parts)
    if findings and error is not None:
        error.add_note(f"\n{text}")
    elif reaches(findings, "warning"):
        pytest.fail(text, pytrace=False)
    elif text:
        item.add_report_section("call", "gradsan", text)
