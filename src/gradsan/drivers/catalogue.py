"""The rules as the front doors need them: their names, their pages, and settings that name them."""

from pathlib import Path

from gradsan.findings import settings
from gradsan.rules import RULES
from gradsan.rules.pages import Page, page, pages_for_error

__all__ = ["NAMES", "Page", "load_settings", "page", "pages_for_error"]
NAMES = tuple(RULES)


def load_settings(start: Path) -> settings.Settings:
    return settings.load_settings(start, NAMES)
