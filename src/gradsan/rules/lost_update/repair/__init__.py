"""Edits for `lost-update`."""

from gradsan.repair.context import Recipes
from gradsan.repair.recipes.choosing import first_that_fits
from gradsan.repair.recipes.registering import build_before_optimizer
from gradsan.rules.lost_update.repair import parameters, steps

_GIVING = parameters.widen_the_optimizer, parameters.add_to_optimizer, parameters.add_group
RECIPES: Recipes = {
    "shared": [parameters.copy_the_weights],
    "wiped": [steps.move_zero_grad],
    "no-step only-cleared": [steps.add_step],
    "too-early": [steps.clear_with_none],
    "zero-rate": [steps.start_the_schedule],
    "rounded": [steps.keep_full_precision],
    "container": [parameters.register_containers],
    "plain-tensor": [parameters.register_parameter],
    "late": [first_that_fits(build_before_optimizer, parameters.tell_the_optimizer)],
    "thawed": [first_that_fits(parameters.take_the_frozen_too, *_GIVING)],
    "omitted": [first_that_fits(parameters.list_the_generator, *_GIVING)],
    "mixed-up": [parameters.exchange_the_model],
    "remade": [parameters.build_in_init],
}
