"""The rules as the front doors need them: their names, their pages, and settings that name them."""

from pathlib import Path

from gradsan.findings import settings
from gradsan.findings.page import Page, page
from gradsan.rules import RULES
from gradsan.rules.pages import pages_for_error, raised
from gradsan.rules.symptoms import Symptom, symptom_in

__all__ = [
    "NAMES",
    "Page",
    "Symptom",
    "load_settings",
    "page",
    "pages_for_error",
    "raised",
    "symptom_in",
]
NAMES = tuple(RULES)


def load_settings(start: Path) -> settings.Settings:
    return settings.load_settings(start, NAMES)
