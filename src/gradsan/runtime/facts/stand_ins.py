"""Tensors that a forward uses in the place of a parameter, as FSDP's gathered ones and
DataParallel's replicas. Facts are kept of the parameter, which is what an optimizer has."""

from collections.abc import Callable

from torch import Tensor

from gradsan.runtime.facts.graph import Walk
from gradsan.torch_internals import fsdp

_MARK = "_gradsan_stands_for"  # No checkpoint holds a stand-in, so an attribute does no harm.


def mark(stand_in: Tensor, parameter: Callable[[], Tensor | None]) -> None:
    vars(stand_in)[_MARK] = parameter


def principal(tensor: Tensor) -> Tensor:
    find = getattr(tensor, _MARK, None)
    parameter = find() if find else None
    return tensor if parameter is None else parameter


def replace_leaves(walk: Walk) -> None:
    """Make it the graph that there would be without sharding."""
    for key, leaf in list(walk.leaves.items()):
        if pieces := fsdp.pieces(leaf):
            _split(walk, key, pieces)
        elif (parameter := principal(leaf)) is not leaf:
            del walk.leaves[key]
            walk.leaves[id(parameter)] = parameter
            walk.leaf_users[id(parameter)] = walk.leaf_users.pop(key, [])


def _split(walk: Walk, key: int, pieces: list[Tensor | None]) -> None:
    """A flat parameter is split, and each piece is viewed in its shape. One that the forward does
    not use still gets zeros."""
    del walk.leaves[key]
    splits = set(walk.leaf_users.pop(key, ()))
    walk.leaves.update((id(p), p) for p in pieces if p is not None and p.requires_grad)
    views = {
        number: pieces[walk.nodes[number].next_functions[0][1]]
        for number, inputs in walk.inputs.items()
        if len(inputs) == 1 and inputs[0] in splits
    }
    for number, inputs in walk.inputs.items():
        for view in views.keys() & inputs:
            walk.leaf_users.setdefault(id(views[view]), []).append(number)
            inputs[:] = [child for child in inputs if child != view]
