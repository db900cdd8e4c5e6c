"""What a run established, in the sentences that close it in the terminal and open its page."""

import shlex
from collections.abc import Sequence
from typing import Literal

from gradsan.findings.model import SEVERITIES, Finding, Parameter, Report, State, reaches
from gradsan.findings.names import as_shell_pattern, folded, long_start
from gradsan.findings.words import counted, spans

# Where the reader would ask why a parameter does not train.
Asker = Literal["shell", "notebook", "python"]

ODD: tuple[State, ...] = ("non-finite", "no-gradient", "zero-gradient", "not-updated")
READING_ORDER: tuple[State, ...] = (*ODD, "unknown", "trained", "frozen")
_MOST_PATTERNS = 3
_ROOM_FOR_PATTERNS = 90
_MORE = " and others"
_NOTHING_KNOWN = "nothing is known about training"


def tally(findings: Sequence[Finding]) -> str:
    counts = [(sum(f.severity == level for f in findings), level) for level in SEVERITIES]
    return ", ".join(counted(*count) for count in counts if count[0]) or "no findings"


def verdict(report: Report) -> str:
    """The fewest words that are no false all-clear, for a title."""
    found = tally(report.findings)
    found = found if report.complete else f"partial, {found} so far"
    if _nothing_known(report):
        return f"{found}, {_NOTHING_KNOWN}"
    odd = _having(report, *ODD)
    return f"{found}, {counted(len(odd), 'parameter')} not training" if odd else found


def is_all_clear(report: Report) -> bool:
    doubts = (report.findings, report.unobserved, _doubt(report), _having(report, *ODD, "unknown"))
    return report.complete and not any(doubts)


def established(report: Report) -> str:
    """The closing line, after "gradsan: " and without its last full stop."""
    ranks = f" on ranks {spans(report.ranks)}" if len(report.ranks) > 1 else ""
    steps = f"{counted(report.steps, 'step')}{ranks}, " if report.steps else ""
    line = f"{steps}{tally(report.findings)}"
    line = line if report.complete else f"partial, {line} so far"
    if doubt := _doubt(report):
        line += f". {doubt[0].upper()}{doubt[1:]}" if report.findings else f", but {doubt}"
    return ". ".join(filter(None, [line, account(report)]))


def account(report: Report) -> str:
    """How many parameters trained and what became of the others, if that is known."""
    trained = len(_having(report, "trained"))
    if _nothing_known(report) or not (trained or _having(report, *ODD)):
        return ""
    share = f"{trained:,} of {counted(len(report.parameters), 'parameter')} trained"
    others = _named(report, *ODD, "unknown", "frozen")
    # Where the rest is too varied to name, as under adapters, what did train says more.
    if trained and any(_MORE in part for part in others):
        share += _named(report, "trained")[0].partition("trained")[2]
    return ", ".join([share, *others])


def question(report: Report, asker: Asker) -> str:
    """What to type to learn why the oddest parameters do not train, if no finding says."""
    odd = _having(report, *ODD)
    if not odd or _nothing_known(report) or reaches(report.findings, "warning"):
        return ""
    pattern = _patterns(report, odd[0].state)[0]
    pattern = odd[0].name if "[" in pattern else as_shell_pattern(pattern)
    if asker == "shell" and report.program.endswith(".ipynb"):
        asker = "notebook"
    if asker == "shell":
        quoted = pattern.replace("'", r"'\''")
        late = f"--steps {odd[0].since} " if odd[0].trained_until and odd[0].since else ""
        return f"gradsan why {late}'{quoted}' {_script(report.program)}"
    return f"%gradsan why {pattern}" if asker == "notebook" else f"watch.why({pattern!r})"


def _script(program: str) -> str:
    if program.startswith("-m ") and "," not in program:
        return shlex.join(program.split(" ", 1))
    # A merged report may list several programs.
    return shlex.quote(program) if program and ", " not in program else "SCRIPT"


def _having(report: Report, *states: State) -> list[Parameter]:
    return [p for state in states for p in report.parameters if p.state == state]


def _nothing_known(report: Report) -> str:
    """Why the report cannot tell whether anything trains, if it was meant to and cannot."""
    if report.optimizer_steps is None or _having(report, "trained", "non-finite"):
        return ""
    if not report.optimizer_steps:
        return "no optimizer stepped" if report.steps else "no backward pass was seen"
    return "" if report.parameters else "no parameter was seen"


def _doubt(report: Report) -> str:
    """What keeps "no findings" from meaning that the model trains. A part that does not may be a
    teacher, or have converged, so it is only counted."""
    if cause := _nothing_known(report):
        return f"{cause}: {_NOTHING_KNOWN}"
    if _having(report, *ODD) and not _having(report, "trained"):
        return "nothing was training at the end"
    if report.parameters and not _having(report, "trained"):
        return f"no parameter was seen to train: {', '.join(_named(report, 'unknown', 'frozen'))}"
    return ""


def _patterns(report: Report, state: State) -> list[str]:
    """They may lack leading parts, as those of `ignore-parameters` may."""
    among = [p.name for p in report.parameters]
    start = long_start(among)
    patterns = folded([p.name for p in _having(report, state)], among)
    short = [pattern.removeprefix(start) for pattern in patterns]
    return short if all(pattern[:1].isalpha() for pattern in short) else patterns


def _named(report: Report, *states: State) -> list[str]:
    """Such as "4 frozen (model.embed.*)", for each of `states` that some parameter is in."""
    parts = []
    for state in states:
        if parameters := _having(report, state):
            patterns = _patterns(report, state)
            shown = patterns[:_MOST_PATTERNS]
            while len(shown) > 1 and len(", ".join(shown)) > _ROOM_FOR_PATTERNS:
                shown.pop()
            names = ", ".join(shown) + _MORE * (shown != patterns)
            reason, *others = {p.reason for p in parameters}
            if state == "unknown" and reason and not others:
                names += f": {reason}"
            until = [p.trained_until for p in parameters if p.trained_until]
            if state in ODD and len(until) == len(parameters):
                names += f", last seen to train in step {max(until):,}"
            parts.append(f"{len(parameters):,} {state} ({names})")
    return parts
