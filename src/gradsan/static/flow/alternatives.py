"""Which of the values that the sides of a condition leave can be followed on together."""

from typing import Any

from gradsan.static.flow.values import (
    Class,
    External,
    Function,
    Holder,
    Instance,
    Method,
    Sequence,
    Tensor,
    Value,
    contents,
    options_of,
    tensors_in,
)


def is_object(value: Value) -> bool:
    """A module, a plain object of the user's, or code that may make or call one."""
    if isinstance(value, Instance):
        return value.kind == "module" or not (value.kind or value.foreign)
    if isinstance(value, External):
        return value.name.startswith("torch.nn.")
    return isinstance(value, Class | Function | Method)


def same_optimizer(values: list[Value]) -> Instance | None:
    """Of optimizers that all train the same weights, the first stands for the others."""
    found = [v for v in values if isinstance(v, Instance) and v.kind == "optimizer"]
    if not found or len(found) < len(values):
        return None
    weights = [tensors_in(contents(optimizer)) for optimizer in found]
    # The weights that we do not know are each time a new unknown.
    named = {
        frozenset(w if w.kind == "tensor" else None for t in given for w in (t, *t.aliases))
        for given in weights
    }
    if len(named) > 1 or not any(named.pop()):
        return None
    first, *others = found
    for other in others:
        other.escaped = True
    return first


def are_parameters(value: Value) -> bool:
    """Whether it is what `parameters()` gives."""
    if not (isinstance(value, Sequence) and value.kind == "members"):
        return False
    return all(isinstance(t, Tensor) and (t.parameter or t.kind == "unknown") for t in value.items)


def may_be(value: Value, *kinds: str) -> bool:
    return any(isinstance(o, Instance) and o.kind in kinds for o in options_of(value))


def surely_lacks(holder: Holder, name: str, *sides: Any) -> bool:
    """Whether it is an error to use an object that one side of a condition did not assign."""
    if not (isinstance(holder, Instance) and holder.cls) or holder.foreign or holder.escaped:
        return False
    return any(may_be(side, "module", "optimizer") for side in sides) and not holder.cls.find(name)


def same_shape(first: Value, second: Value) -> bool:
    return (
        isinstance(first, Sequence)
        and isinstance(second, Sequence)
        and first.kind == second.kind == "tuple"
        and first.exact
        and second.exact
        and len(first.items) == len(second.items)
    )
