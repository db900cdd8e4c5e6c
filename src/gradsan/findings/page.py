"""A rule's `page.md`, read as data, so that a report can quote it without loading the rules.

A page is its rule's name, one sentence that states the problem, and sections under fixed headings.
Each line of a `text` block is a message of PyTorch's, in which `<word>` stands for what varies.
"""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path


@dataclass(frozen=True)
class Page:
    rule: str
    text: str
    file: Path

    @property
    def problem(self) -> str:
        """The problem in one sentence, in which `backticks` enclose code."""
        return " ".join(self.text.split("\n\n")[1].split())

    @property
    def messages(self) -> list[str]:
        """What PyTorch says of this problem, the current wordings first."""
        return [line for block in self.blocks("text") for line in block.splitlines()]

    def blocks(self, language: str) -> list[str]:
        return re.findall(rf"^```{language}\n(.*?)^```", self.text, re.DOTALL | re.MULTILINE)

    def section(self, heading: str) -> str:
        return self.text.partition(f"\n## {heading}\n")[2].partition("\n## ")[0].strip()


@cache
def page(rule: str) -> Page:
    """Raises `OSError` for a rule that this version does not have."""
    file = Path(__file__).parent.parent / "rules" / re.sub(r"\W", "_", rule) / "page.md"
    return Page(rule, file.read_text(encoding="utf-8"), file)
