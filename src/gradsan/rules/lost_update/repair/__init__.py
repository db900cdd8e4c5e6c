"""Edits for `lost-update`."""

from functools import partial

from gradsan.repair.context import Recipes
from gradsan.repair.recipes.registering import build_before_optimizer
from gradsan.rules.lost_update.repair import parameters, steps

RECIPES: Recipes = {
    "shared": [parameters.copy_the_weights],
    "wiped": [steps.move_zero_grad],
    "no-step only-cleared": [steps.add_step],
    "too-early": [steps.clear_with_none],
    "zero-rate": [steps.start_the_schedule],
    "rounded": [steps.keep_full_precision],
    "container": [
        partial(parameters.register_container, holding=x) for x in ("Module", "Parameter")
    ],
    "plain-tensor": [parameters.register_parameter],
    "late": [build_before_optimizer, parameters.tell_the_optimizer],
    "thawed": [parameters.take_the_frozen_too],
    "omitted thawed": [
        parameters.list_the_generator,
        parameters.widen_the_optimizer,
        parameters.add_to_optimizer,
        parameters.add_group,
    ],
    "remade": [parameters.build_in_init],
}
