"""Why Python refuses a line, where its own message does not say."""

import re

_OLD = "this is Python 2"
_CAUSES = {  # Each is given only if Python stumbled within what it matches.
    r"(?<=[(,\s])async\s*=\s*": (
        "`async` is a keyword since Python 3.7; for `.cuda()`, `.to()` and `.copy_()`, "
        "write `non_blocking=` in place of `async=`"
    ),
    r"\basync\b(?!\s+(?:def|for|with)\b)\s*": "`async` is a keyword since Python 3.7; rename it",
    r"\b(?:print|exec)\s+[^\s(=]": _OLD,
    r"^\s*except\b[^:]*,\s*\w+\s*:": "in Python 3, `except E, name` is `except E as name`",
    r"\braise\s+[\w.]+\s*,": f"{_OLD}; `raise E, text` is now `raise E(text)`",
    r"`[^`]+`": "in Python 3, backticks are `repr(...)`",
    r"<>": f"{_OLD}; `<>` is now `!=`",
    r"\b(?:\d+|0[xX][\da-fA-F]+)[lL]\b": f"{_OLD}; remove the `L`",
    r"\b[uU][rR]['\"]": f"{_OLD}; `ur` is now `r`",
    r"^(?:<{7} |={7}$|>{7} )": "a merge conflict is unresolved",
    r"^\s*(?:!|%%?)\w": "IPython's magics and `!` commands work only in a notebook",
}


def explained(error: SyntaxError, line: str) -> str:
    """Python's message of an error in `line`, and the cause if that is a common one."""
    column = (error.offset or 1) - 1
    for pattern, cause in _CAUSES.items():
        if any(found.start() <= column <= found.end() for found in re.finditer(pattern, line)):
            return f"{error.msg} ({cause})"
    return error.msg
