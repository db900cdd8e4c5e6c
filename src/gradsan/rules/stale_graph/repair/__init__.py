"""Edits for `stale-graph`."""

from gradsan.repair.context import Recipes
from gradsan.repair.recipes.carried import DETACH_STATE
from gradsan.repair.recipes.storing import detached_store
from gradsan.rules.stale_graph.repair.carried import (
    detach_buffer,
    empty_or_detach,
    restart_total,
    state_or_statistic,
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
    keep_graph_within_step,
    one_backward,
)

RECIPES: Recipes = {
    "carried": [state_or_statistic, *DETACH_STATE],
    "buffer": [detach_buffer, detached_store],
    "total": [restart_total],
    "collected": [empty_or_detach],
    "computed-once": [detach_snapshot, recompute_or_detach, detach_compared],
    "constant": [
        drop_flag_of_source,
        detach_constant,
        constant_without_grad,
        detach_before_split,
        detach_compared,
    ],
    "undetached": [detach_shared_input],
    "two-passes": [one_backward, keep_graph_within_step],
}
