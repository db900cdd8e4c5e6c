"""Edits for `dead-gradient`. Which layer should not start at zero, only the author knows."""

from gradsan.repair.context import Recipes
from gradsan.repair.recipes.axes import other_axis

RECIPES: Recipes = {"one-element": [other_axis]}
