"""Recipes of which a later one is only a cruder form of an earlier one."""

import contextlib

from gradsan.repair.code import Unfit
from gradsan.repair.context import Candidate, Recipe, RepairContext


def first_that_fits(*recipes: Recipe) -> Recipe:
    """The others are no rivals of it, so no trial should weigh them."""

    def recipe(context: RepairContext) -> list[Candidate]:
        for each in recipes:
            with contextlib.suppress(Unfit):
                return each(context)
        raise Unfit

    return recipe
