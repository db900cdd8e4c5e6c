"""What the source shows of a tensor's shape, and of the order of its elements in memory."""

from typing import NamedTuple

from gradsan.semantics import axes, losses
from gradsan.semantics import operations as ops
from gradsan.static.flow.values import (
    NONE,
    Arguments,
    Const,
    Node,
    Sequence,
    Tensor,
    Value,
    literal,
)

LAYOUT = 1  # The slot of a tensor's layout, if anything is known of it.

_POINTWISE = (axes.POINTWISE - ops.LOSSES - ops.WITH_INDICES - {"expand", "expand_as"}) | {
    *("softmax", "log_softmax", "normalize", "copy_to")
}
_ADD_OR_DROP_AXES = {"squeeze", "unsqueeze"}
_PACKED = ops.PRODUCTS - {"mul"} | {"contiguous", "layer_norm", "embedding", "cat", "stack"}
_SIZED = {"zeros", "ones", "empty", "rand", "randn", "new_zeros", "new_ones", "new_empty"}
_SIZE_POSITION = {"full": 0, "new_full": 0, "randint": -1}
# Without a reduction, they give one number for each element.
_UNREDUCED = losses.ERRORS | {"kl_div", "binary_cross_entropy", "binary_cross_entropy_with_logits"}


class Layout(NamedTuple):
    rank: int | None = None
    gaps: bool = False  # It may skip or repeat elements, as a slice does.
    permuted: bool = False  # Its axes may be out of order. Unlike gaps, results inherit this.

    @property
    def is_matrix(self) -> bool:
        """Whether it surely has two dimensions at most."""
        return self.rank is not None and self.rank <= 2


_UNKNOWN = Layout()


def layout(tensor: Tensor) -> Layout:
    found: Layout = tensor.slots.get(LAYOUT, _UNKNOWN)
    return found


def amend(tensor: Tensor, **known: bool | int | None) -> None:
    tensor.slots[LAYOUT] = layout(tensor)._replace(**known)  # type: ignore[arg-type]


def is_several(size: Value | None) -> bool:
    return isinstance(count := literal(size), int) and count > 1


def width(op: str, inputs: tuple[Node, ...]) -> int:
    """How many dimensions of the result surely have several elements."""
    if op in ops.ELEMENTWISE or op in _POINTWISE:
        return max((source.wide for source in inputs), default=0)
    if op in ops.RESHAPES:
        return min(inputs[0].wide, 1)
    return max(inputs[0].wide - 1, 0) if op in ("matmul", "mm", "linear") else 0


def unreduced_width(loss: str, inputs: tuple[Node, ...]) -> int:
    if loss in _UNREDUCED:
        return max(source.wide for source in inputs[:2])
    labels = [source.wide for source in inputs[1:2] if source.dtype == "integer"]
    return max(inputs[0].wide - 1, *labels, 0)  # The classes or features are summed over.


def inherit(op: str, result: Tensor, operands: list[Tensor]) -> None:
    known = [t.slots[LAYOUT] for t in operands if LAYOUT in t.slots]
    if not known:
        return
    rank = None
    if op == "linear":
        rank = layout(operands[0]).rank
    elif op in _POINTWISE and op not in _ADD_OR_DROP_AXES:
        ranks = [layout(t).rank for t in operands if t.kind != "number"]
        rank = None if None in ranks else max(filter(None, ranks), default=0)
    gaps = op in ops.RESHAPES and known[0].gaps
    result.slots[LAYOUT] = Layout(rank, gaps, op not in _PACKED and any(k.permuted for k in known))


def of_view(op: str, tensor: Tensor) -> Layout:
    rank, gaps, permuted = layout(tensor)
    if op in axes.PERMUTES:
        return Layout(2 if op in ("t", "T") and rank is None else rank, gaps, True)
    keeps_order = op in ("view", "view_as", "unflatten", "squeeze", "alias")
    return Layout(rank if op in ("narrow", "alias") else None, gaps or not keeps_order, permuted)


def of_slice(tensor: Tensor, keys: tuple[Value, ...]) -> Layout:
    """Of `tensor[keys]`, where the keys are numbers, slices, None and `...`."""
    rank, gaps, permuted = layout(tensor)
    picks = [not isinstance(key, Const) or type(key.value) is int for key in keys]
    if rank is not None:
        rank += keys.count(NONE) - sum(picks)
    last = literal(keys[-1]) if keys else None
    leading = all(picks[:-1]) and (all(picks) or (isinstance(last, slice) and last.step is None))
    return Layout(rank, gaps or not leading, permuted)


def size_by(tensor: Tensor, name: str, arguments: Arguments) -> None:
    """Note the shape that a factory, a `view` or a `reshape` is given."""
    given = arguments.positional
    if "size" in arguments.named:
        given = [arguments.named["size"]]
    elif name in _SIZE_POSITION and given:
        given = [given[_SIZE_POSITION[name]]]
    elif name in ("arange", "randperm", "linspace"):
        amend(tensor, rank=1)
        alone = len(given) == 1 and arguments.named.keys().isdisjoint(("end", "step"))
        count = arguments.get(2, "steps") if name == "linspace" else given[0] if alone else None
        tensor.node.wide = is_several(count)
        return
    elif name == "tensor" and given and isinstance(given[0], Sequence):
        tensor.node.wide = given[0].exact and len(given[0].items) > 1
        return
    elif name not in _SIZED and name not in ("view", "reshape"):
        return
    first = given[0] if given else None
    sizes = first.items if isinstance(first, Sequence) else given
    if isinstance(first, Sequence):
        counted = first.exact
    else:  # A single unknown argument may be a whole shape.
        counted = not arguments.rest and (len(sizes) > 1 or isinstance(first, Const))
    if counted:
        amend(tensor, rank=len(sizes))
    if counted or not isinstance(first, Sequence):
        tensor.node.wide = max(tensor.node.wide, sum(map(is_several, sizes)))


def may_be_copied(op: str, operands: list[Tensor], position: int) -> bool:
    """Whether `op` may work on a contiguous copy of that operand, and save the copy."""
    own = layout(operands[position])
    if op not in ("linear", "matmul"):
        return op in ops.PACKING and (own.gaps or own.permuted)
    if own.is_matrix:
        return False
    # A matrix times a batch of matrices is computed from their transposes.
    swapped = op == "matmul" and position == 1 and layout(operands[0]).is_matrix
    return own.gaps or own.permuted or swapped
