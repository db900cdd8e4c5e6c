"""Edits for `unused-parameter`."""

from gradsan.repair.context import Recipes
from gradsan.repair.recipes.cuts import RECONNECT

RECIPES: Recipes = {"number copy numpy data detach": RECONNECT}
