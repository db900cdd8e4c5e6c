"""Parsing the user's source a second time without repeating what Python warns of in it."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import cast


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Not `catch_warnings`, after which the program's once-only warnings would be shown again."""
    filters = cast(list[object], warnings.filters)
    ours = ("ignore", None, (SyntaxWarning, DeprecationWarning), None, 0)
    filters.insert(0, ours)
    try:
        yield
    finally:
        filters.remove(ours)
