"""Answers from what a session has watched."""

from gradsan.drivers.asking.patterns import checked, matching, unmatched
from gradsan.drivers.watching.session import Session
from gradsan.errors import GradsanError
from gradsan.output.why import render_answers


def why(pattern: str, *sessions: Session) -> str:
    """From the first of `sessions` that has seen such parameters."""
    pattern, seen = checked(pattern), []
    for session in sessions:
        names = [parameter.name for parameter in session.report().parameters]
        if meant := matching(pattern, names):
            return render_answers(session.why(meant), names)
        seen += names
    raise GradsanError(unmatched(pattern, seen))
