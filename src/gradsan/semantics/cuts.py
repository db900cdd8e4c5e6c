"""The ways in which a value loses its history."""

from __future__ import annotations

# From the most likely mistake to the most likely intention.
CUTS = (
    "alias-write",
    "wrap",
    "number",
    "copy",
    "numpy",
    "data",
    "state-dict",
    "no-create-graph",
    "flat",
    "discrete",
    "sample",
    "detach",
    "no-grad",
    "index",
)
DELIBERATE = ("detach", "no-grad")
