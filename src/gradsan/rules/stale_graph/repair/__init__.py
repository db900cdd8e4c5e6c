"""Edits for `stale-graph`."""

from functools import partial

from gradsan.repair.context import Recipes
from gradsan.repair.recipes.carried import DETACH_STATE
from gradsan.repair.recipes.choosing import first_that_fits
from gradsan.rules.stale_graph.repair.carried import (
    detach_buffer,
    detach_when_set,
    empty_or_detach,
    new_default_list,
    restart_total,
    running_average,
    state_or_statistic,
    store_for_later_steps,
    store_in_memory,
)
from gradsan.rules.stale_graph.repair.once import (
    constant_without_grad,
    detach_before_split,
    detach_compared,
    detach_constant,
    detach_snapshot,
    drop_flag_of_source,
    recompute_or_detach,
)
from gradsan.rules.stale_graph.repair.two_passes import (
    detach_shared_input,
    detach_start,
    drop_first_backward,
    keep_graph_within_step,
    one_backward,
    redo_forward,
)

RECIPES: Recipes = {
    "carried": [running_average, state_or_statistic, *DETACH_STATE],
    "buffer": [detach_buffer, store_in_memory],
    "stored": [detach_when_set, *DETACH_STATE],
    "kept": [store_for_later_steps],
    "snapshot": [first_that_fits(detach_constant, store_for_later_steps)],
    "total": [restart_total],
    "collected": [first_that_fits(new_default_list, empty_or_detach)],
    "computed-once": [first_that_fits(detach_snapshot, recompute_or_detach), detach_compared],
    "constant": [
        drop_flag_of_source,
        detach_constant,
        constant_without_grad,
        detach_before_split,
        detach_compared,
    ],
    "undetached": [detach_shared_input],
    "undetached-start": [detach_start],
    "updated": [partial(redo_forward, detaches=each) for each in (False, True)],
    "twice": [drop_first_backward],
    "two-passes": [one_backward, keep_graph_within_step],
}
