"""Finding a rule's page by an error's text. Nothing here imports torch."""

import re

from gradsan.findings.page import Page, page
from gradsan.rules import RULES

_ERROR_TYPE = re.compile(r"\A.*\w(?:Error|Warning):", re.DOTALL)
_SHORTEST_FRAGMENT = 8  # Letters. Fewer would fit messages by chance.


def pages_for_error(text: str) -> list[Page]:
    """The pages that list a message found in `text`, or one that `text` is a part of.

    A page that accounts for more of the text, such as a warning and then an error, comes first.
    """
    pages = [page(rule) for rule in RULES]
    pasted = _letters(text)
    hits = {p: {m[0] for s in p.messages if (m := _opening(s).search(pasted))} for p in pages}
    if found := [p for p in pages if hits[p]]:
        return sorted(found, key=lambda p: -len(hits[p]))
    fragment = _letters(raised(text))
    if len(fragment) < _SHORTEST_FRAGMENT:
        return []
    return [p for p in pages if any(fragment in _letters(s.partition(": ")[2]) for s in p.messages)]


def raised(text: str) -> str:
    """The message of the last error in a pasted traceback; any other text as it is."""
    return _ERROR_TYPE.sub("", text)


def _opening(message: str) -> re.Pattern[str]:
    """A message's first clause. What follows it is advice, which changes between versions."""
    clause = re.split(r"[.,] | \(or ", message.partition(": ")[2])[0]
    pieces = (_letters(piece) for piece in re.split(r"<[a-z]+>", clause))
    return re.compile(".{0,200}?".join(filter(None, pieces)))


def _letters(text: str) -> str:
    """Without the numbers that vary, the breaks that a terminal adds or the quotes a shell eats."""
    return re.sub(r"[^a-z]", "", text.lower())
