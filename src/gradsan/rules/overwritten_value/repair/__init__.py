"""Edits for `overwritten-value`."""

from gradsan.repair.context import Recipes
from gradsan.repair.recipes.choosing import first_that_fits
from gradsan.repair.recipes.in_place import clone_before_write, module_out_of_place, out_of_place
from gradsan.rules.overwritten_value.repair.copying import (
    clone_for_saver,
    clone_saved_result,
    clone_slices_read,
    copy_array,
    copy_from_array,
    stop_broadcast,
)
from gradsan.rules.overwritten_value.repair.ordering import (
    detach_updated_part,
    forward_after_step,
    step_after_backward,
    write_outside_the_pass,
)

RECIPES: Recipes = {
    "write": [
        clone_for_saver,
        out_of_place,
        clone_slices_read,
        first_that_fits(clone_before_write, write_outside_the_pass),
        clone_saved_result,
    ],
    "module": [module_out_of_place, clone_for_saver],
    "step": [first_that_fits(step_after_backward, detach_updated_part, forward_after_step)],
    "numpy": [copy_array],
    "numpy-input": [copy_from_array],
    "broadcast": [stop_broadcast],
}
