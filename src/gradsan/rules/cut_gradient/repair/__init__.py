"""Edits for `cut-gradient`."""

from gradsan.repair.context import Recipes
from gradsan.repair.recipes.choosing import first_that_fits
from gradsan.repair.recipes.cuts import RECONNECT, create_graph
from gradsan.rules.cut_gradient.repair import flags, operations, switches

RECIPES: Recipes = {
    "alias-write": [operations.write_through],
    "number copy numpy data detach state-dict": RECONNECT,
    "wrap": [operations.unwrap],
    "copied": [operations.without_copy],
    "checkpoint": [operations.change_checkpoint],
    "no-create-graph": [create_graph],
    "sample": [operations.reparameterise],
    "flat": [operations.straight_through],
    "index": [operations.past_the_codebook],
    "no-grad": [
        first_that_fits(
            switches.enable_in_callee,
            switches.end_the_switch,
            switches.yield_outside,
            switches.leave_the_block_earlier,
            switches.gradients_on,
        )
    ],
    "never-asked": [flags.ask_before_use, flags.ask_for_gradient],
    "frozen": [flags.unfreeze],
    "frozen-input": [flags.only_the_trainable],
    "module-flag": [flags.call_the_method],
    "too-late": [flags.ask_earlier],
}
