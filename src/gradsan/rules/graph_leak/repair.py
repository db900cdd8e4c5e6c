"""Edits for `graph-leak`."""

from gradsan.repair.context import Recipes
from gradsan.repair.recipes.carried import DETACH_STATE
from gradsan.repair.recipes.storing import DETACH_STORE, forward_without_grad

RECIPES: Recipes = {
    "container context": DETACH_STORE,
    "chain": [*DETACH_STORE, *DETACH_STATE],
    "container-no-backward chain-no-backward": [forward_without_grad, *DETACH_STORE],
}
