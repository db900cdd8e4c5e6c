"""Which recipes to try on which finding, in the order that an expert would try them."""

import ast
import dataclasses
import io
import os
import tokenize
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gradsan.errors import GradsanError
from gradsan.findings.model import Edit, Finding, Fix
from gradsan.repair.code import Unfit
from gradsan.repair.context import Candidate, RepairContext
from gradsan.repair.doubts import misses_a_tensor
from gradsan.repair.editor import Editor
from gradsan.repair.recipes import (
    buffers,
    carried,
    clearing,
    cuts,
    in_place,
    leaves,
    losses,
    once,
    ordering,
    registering,
    storing,
)
from gradsan.source.files import Source, read
from gradsan.source.patches import Patch, patch

Recipe = Callable[[RepairContext], list[Candidate]]

_STATE: list[Recipe] = [
    partial(recipe, form=form)
    for recipe in (carried.detach_after_backward, carried.detach_where_updated)
    for form in range(3)
]
_STORE: list[Recipe] = [storing.detached_store, storing.detached_if_tensor]
_WRITE: list[Recipe] = [
    in_place.clone_for_saver,
    in_place.out_of_place,
    in_place.clone_slices_read,
    in_place.clone_before_write,
    in_place.clone_saved_result,
]
_RECONNECT: list[Recipe] = [
    cuts.named_parameters,
    *(partial(cuts.reconnect, join=j, lists=x) for j in ("stack", "hstack") for x in (True, False)),
]
_CLEAR: list[Recipe] = [clearing.add_zero_grad, clearing.clear_by_hand]

# By rule, then by the kinds of that rule.
_RECIPES: dict[str, dict[str, list[Recipe]]] = {
    "stale-graph": {
        "carried": [carried.state_or_statistic, *_STATE],
        "buffer": [carried.detach_buffer, storing.detached_store],
        "total": [carried.restart_total],
        "collected": [carried.empty_or_detach],
        "computed-once": [once.detach_snapshot, once.recompute_or_detach, once.detach_compared],
        "constant": [
            leaves.drop_flag_of_source,
            once.detach_constant,
            once.constant_without_grad,
            once.detach_before_split,
            once.detach_compared,
        ],
        "undetached": [storing.detach_shared_input],
        "two-passes": [ordering.one_backward, ordering.keep_graph_within_step],
    },
    "overwritten-value": {
        "write": _WRITE,
        "module": [in_place.module_out_of_place, in_place.clone_for_saver],
        "step": [
            ordering.step_after_backward,
            ordering.detach_updated_part,
            ordering.forward_after_step,
        ],
        "numpy": [in_place.copy_array],
        "numpy-input": [in_place.copy_from_array],
        "broadcast": [in_place.stop_broadcast],
    },
    "leaf-write": {
        "buffer": [leaves.drop_flag],
        "module": [in_place.module_out_of_place],
        "update": [leaves.update_under_no_grad],
        "write": [leaves.set_value_or_compute],
    },
    "view-write": {
        "write": [in_place.out_of_place, in_place.clone_before_write],
        "detach": [in_place.detach_out_of_place],
    },
    "resize-in-graph": {
        "stored": _STORE,
        "buffer": [buffers.new_for_resize, buffers.detach_before_resize],
        "reshape": [in_place.out_of_place],
    },
    "lost-leaf": {
        "rebound": [leaves.update_in_place, leaves.new_leaf_each_step],
        "converted derived": [leaves.make_leaf_last, leaves.new_leaf_or_retain],
        "replaced assigned": [leaves.copy_into_parameter],
        "flag": [leaves.detach_for_flag],
    },
    "cut-gradient": {
        "alias-write": [cuts.write_through],
        "number copy numpy data detach state-dict": _RECONNECT,
        "no-create-graph": [cuts.create_graph],
        "sample": [cuts.reparameterise],
        "no-grad": [cuts.gradients_on],
        "never-asked": [leaves.ask_before_use, leaves.ask_for_gradient],
        "frozen": [leaves.unfreeze],
        "too-late": [leaves.ask_earlier],
    },
    "inference-tensor": {"made": [cuts.no_grad_for_inference_mode, cuts.leave_inference_mode]},
    "attached-tensor": {"stored": _STORE, "direct": [storing.detach_for_taker, *_RECONNECT]},
    "non-scalar-loss": {"shape": [losses.reduce]},
    "unused-parameter": {"number copy numpy data detach": _RECONNECT},
    "graph-leak": {
        "container context": _STORE,
        "chain": [storing.detached_store, storing.detached_if_tensor, *_STATE],
        "container-no-backward chain-no-backward": [storing.forward_without_grad, *_STORE],
    },
    "uncleared-grad": {"reapplied leftover": _CLEAR},
    "lost-update": {
        "wiped": [clearing.move_zero_grad],
        "no-step": [clearing.add_step],
        "too-early": [clearing.clear_with_none],
        "container": [
            partial(registering.register_container, holding=x) for x in ("Module", "Parameter")
        ],
        "plain-tensor": [registering.register_parameter],
        "late": [registering.build_before_optimizer],
        "abandoned": [registering.build_before_optimizer, leaves.copy_into_parameter],
        "omitted": [registering.add_to_optimizer],
        "remade": [registering.build_in_init],
    },
    "nan-grad": {"singular suspects": [losses.avoid_singularity]},
    "unregistered-tensor": {"conversion checkpoint": [registering.register_buffer]},
    "needless-grad": {"tensor": [leaves.drop_flag], "parameter": [leaves.freeze]},
    "unused-graph": {
        "forward": [storing.forward_without_grad],
        "forward statement": [storing.statement_without_grad],
    },
    "slice-fill": {"slices": [buffers.append_and_stack, buffers.unbind_and_stack]},
    "missing-create-graph": {"first-order no-create-graph": [cuts.create_graph]},
    "unused-loss": {"part": [losses.use_total]},
}


@dataclass(frozen=True)
class Proposal:
    """A candidate, applied in memory."""

    candidate: Candidate
    patches: tuple[Patch, ...]

    @property
    def diff(self) -> str:
        return "".join(each.diff for each in self.patches)


def proposals(finding: Finding, sources: Callable[[str], Source]) -> Iterator[list[Proposal]]:
    """Groups of rivals, the best first. A later group is for when no earlier one works."""
    context = RepairContext(finding, Editor(sources))
    seen: set[object] = set()
    for kinds, recipes in _RECIPES.get(finding.rule, {}).items():
        for recipe in recipes if finding.kind in kinds.split() else ():
            try:
                rivals = [_applied(context.code, candidate) for candidate in recipe(context)]
            except (Unfit, GradsanError, RecursionError):
                continue
            except Exception:  # A recipe that trips over unforeseen syntax has nothing to offer.
                if os.environ.get("GRADSAN_STRICT"):
                    raise
                continue
            if rivals := [rival for rival in rivals if rival.diff and rival.diff not in seen]:
                seen.update(rival.diff for rival in rivals)
                yield rivals


def _applied(code: Editor, candidate: Candidate) -> Proposal:
    edits, patches = [], []
    for path in dict.fromkeys(edit.path for edit in candidate.edits):
        own = [edit for edit in candidate.edits if edit.path == path]
        own = _import_torch(code, code.sources[path], own) + own
        edits += own
        patches.append(patch(code.sources[path], own))
        last = patches[-1]
        if "#" in last.diff and _comments(last.before) - _comments(last.after):
            raise Unfit
    return Proposal(dataclasses.replace(candidate, edits=tuple(edits)), tuple(patches))


def _comments(source: Source) -> Counter[str]:
    tokens = tokenize.generate_tokens(io.StringIO(source.text, newline=None).readline)
    return Counter(token.string.strip() for token in tokens if token.type == tokenize.COMMENT)


def _import_torch(code: Editor, source: Source, edits: Sequence[Edit]) -> list[Edit]:
    body = source.tree.body
    if not any("torch." in edit.text for edit in edits) or code.imports(body[0], "torch"):
        return []
    body = body[1:] if ast.get_docstring(source.tree) is not None else body
    first = next(s for s in body if getattr(s, "module", "") != "__future__")
    return code.insert_before(first, "import torch")


def suggest(finding: Finding, folder: Path) -> Fix | None:
    """The first edit that the source says nothing against. Paths are relative to `folder`."""
    for best, *_ in proposals(finding, lambda path: Source(path, read(folder / path).data)):
        if best.candidate.needs_trial or any(map(misses_a_tensor, best.patches)):
            continue
        return Fix(best.candidate.description, tuple(best.candidate.edits), diff=best.diff)
    return None
