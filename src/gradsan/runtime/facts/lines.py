"""Which of the user's lines have run."""

from types import CodeType

from gradsan.source.sites import Place
from gradsan.source.texts import Texts


class Lines:
    def __init__(self, texts: Texts) -> None:
        self.unseen: dict[CodeType, set[int]] = {}
        self.missed = False  # Some code ran untraced.
        self._texts = texts

    def has_run(self, place: Place, line: int = 0) -> bool:
        """False only if its line, or that line of its file, is known not to have run."""
        if self.missed:
            return True
        line = line or place.line
        codes = [c for c in list(self.unseen) if self._texts.text(c).lines is place.text.lines]
        holding = [c for c in codes if any(line == number for *_, number in c.co_lines())]
        return not codes or any(line not in self.unseen[code] for code in holding)
