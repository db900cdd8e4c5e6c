"""Data sets and loaders."""

from gradsan.static.flow import autograd, shapes
from gradsan.static.flow.machine import Machine
from gradsan.static.flow.values import (
    NONE,
    Arguments,
    Instance,
    Sequence,
    Stream,
    Tensor,
    Value,
    contents,
    tensors_in,
)


def loader(m: Machine, name: str, arguments: Arguments) -> Value:
    if name == "TensorDataset":
        row = m.sequence(arguments.values(), arguments.rest is None, "tuple")
        return Stream(lambda: _collate(m, row), (row,))
    dataset = arguments.get(0, "dataset") or NONE
    if "collate_fn" not in arguments.named:
        size = arguments.get(1, "batch_size")
        if isinstance(dataset, Stream):
            return Stream(lambda: _batched(dataset.make(), size), dataset.sources)
        if isinstance(dataset, Tensor) and dataset.kind == "tensor":
            return Stream(lambda: _batched(_collate(m, dataset), size), (dataset,))
        if isinstance(dataset, Instance) and dataset.cls and dataset.cls.find("__getitem__"):
            position = Arguments([m.number()])
            return Stream(
                lambda: _batched(
                    _collate(m, m.call_method(dataset, "__getitem__", position)), size
                ),
                (dataset,),
            )
    has_history = any(tensor.node.grad for tensor in tensors_in([dataset, *contents(dataset)]))
    source = m.blur(*arguments.values())
    return Stream(lambda: m.unknown([source], None if has_history else False))


def _batched(batch: Value, size: Value | None) -> Value:
    for tensor in tensors_in([batch]) if shapes.is_several(size) else ():
        if tensor.node.op == "stack":
            tensor.node.wide = max(tensor.node.wide, 1)
    return batch


def _collate(m: Machine, sample: Value) -> Value:
    """A batch of samples. Those of unknown origin are taken to be data, which has no history."""
    if isinstance(sample, Sequence):
        return m.sequence([_collate(m, item) for item in sample.items], sample.exact)
    if isinstance(sample, Tensor) and sample.kind == "tensor":
        return autograd.operate(m, "stack", [sample])
    has_history = any(tensor.node.grad for tensor in tensors_in([sample]))
    return m.unknown([sample], None if has_history else False)
