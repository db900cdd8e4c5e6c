"""Edits for `missing-create-graph`."""

from gradsan.repair.context import Recipes
from gradsan.repair.recipes.cuts import create_graph

RECIPES: Recipes = {"first-order no-create-graph": [create_graph]}
