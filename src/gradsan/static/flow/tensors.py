"""The attributes, methods and operators of tensors, and the functions that mirror them."""

from gradsan.semantics import layers
from gradsan.semantics import operations as ops
from gradsan.static.flow import autograd
from gradsan.static.flow.facts import Touch
from gradsan.static.flow.machine import Machine
from gradsan.static.flow.values import (
    NODE,
    NONE,
    Arguments,
    Const,
    External,
    Instance,
    Method,
    Sequence,
    Storage,
    Stream,
    Tensor,
    Value,
    literal,
    tensors_in,
)

_WRITES = ops.DIFFERENTIABLE | ops.FILLS | ops.SCATTERS
# Only the first operand gives values; the others give a shape or positions.
_FIRST_ONLY = ops.TEMPLATED | ops.VIEWS | ops.RESHAPES | (ops.LOOKUPS - {"embedding"})


def attribute(m: Machine, tensor: Tensor, name: str) -> Value:
    if name == "grad":
        return autograd.gradient(m, tensor)
    if name in ("T", "mT"):
        return autograd.view(m, name, tensor)
    if name in ops.MEASURES:
        known = {"device": tensor.node.device}.get(name)
        return Const(known) if known else m.number()
    if tensor.kind == "tensor":
        if name == "data":
            return autograd.alias(m, "data", tensor)
        if name == "requires_grad":
            grad = autograd.state(m, tensor).grad
            return m.number() if grad is None else Const(grad)
        if name == "backward" or name.endswith("_"):
            return Method(tensor, name)
    if name not in tensor.slots:
        part = m.unknown([tensor], False if tensor.node.grad is False else None)
        part.untracked = name == "data"
        tensor.slots[name] = part  # So that `self.optimizer` is the same thing each time.
    found: Value = tensor.slots[name]
    return found


def set_attribute(m: Machine, tensor: Tensor, name: str, value: Value) -> None:
    if name == "requires_grad":
        autograd.set_requires_grad(m, tensor, Arguments([value]).flag(0, "", None))
        if tensor.node.op == "requires_grad":  # Unlike the method, this works only on a leaf.
            tensor.node.leaf = tensor
    elif name == "grad":
        autograd.clear_gradient(m, tensor, certain=value == NONE)
    elif name == "data" and isinstance(value, Tensor):
        if value.storage is not tensor.storage:
            autograd.note_update(m, tensor.storage, [value.node])
            autograd.write(m, "replace", autograd.cut(m, "data", [tensor]), [value])
            if owner := tensor.storage.gradient_of:
                autograd.clear_gradient(m, owner, certain=False)
            tensor.storage = Storage()
    elif name == "volatile":
        m.facts.legacy.append(Touch(m.now(), tensor, tensor.node, how="volatile"))
    else:
        m.set(tensor, name, m.blur(value))


def index(m: Machine, tensor: Tensor, key: Value) -> Tensor:
    if tensor.kind in ("unknown", "number"):
        return part_of(m, tensor)
    parts = key.items if isinstance(key, Sequence) and key.kind == "tuple" else (key,)
    kinds = {part.kind if isinstance(part, Tensor | Sequence) else "number" for part in parts}
    if kinds <= {"number"}:
        whole = all(part in (NONE, Const(...), Const(slice(None))) for part in parts)
        return autograd.view(m, "unsqueeze" if whole else "select", tensor)
    result = autograd.operate(m, "index" if "tensor" in kinds else "gathered", [tensor])
    result.overlaps = tensor
    return result


def part_of(m: Machine, whole: Tensor) -> Tensor:
    """An item of something that may or may not be a tensor."""
    if whole.kind in ("tensor", "array"):
        return autograd.view(m, "select", whole)
    if whole.node.grad is False:
        return autograd.operate(m, "select", [whole])
    part = m.unknown([whole])
    part.aliases = whole.aliases
    return part


def method(
    m: Machine, tensor: Tensor, name: str, arguments: Arguments, layer: Instance | None = None
) -> Value | None:
    """`tensor.name(...)`, or None if we do not know that method."""
    name = ops.ALIASES.get(name, name)
    if name in ops.MEASURES:
        return m.number()
    if name in ops.CONVERSIONS:
        return convert(m, tensor, name, arguments)
    if name in ops.FACTORIES or name in ops.CONSTRUCTORS:
        return factory(m, name, arguments, like=tensor) if name.startswith("new_") else None
    if name.endswith("_"):
        return _in_place(m, tensor, ops.ALIASES.get(name[:-1], name[:-1]), arguments, layer)
    if name in ops.VIEWS:
        return autograd.view(m, name, tensor)
    if name in ops.SIBLING_VIEWS and tensor.kind == "tensor":
        return _siblings(m, tensor, name)
    if name in ops.DISCRETE:
        return discrete(m, name, tensors_in([tensor, *arguments.values()]))
    if name in ops.DIFFERENTIABLE:
        return apply(m, name, Arguments([tensor, *arguments.positional], arguments.named))
    return _autograd_method(m, tensor, name, arguments)


def _autograd_method(m: Machine, tensor: Tensor, name: str, arguments: Arguments) -> Value | None:
    match name:
        case "detach":
            return autograd.alias(m, "detach", tensor)
        case "item" | "tolist":
            return autograd.cut(m, name, [tensor], "number" if name == "item" else "unknown")
        case "numpy":
            if arguments.flag(None, "force", False) is False:
                export(m, [tensor], "numpy")
            return autograd.alias(m, "numpy", tensor, "array")
        case "backward" if tensor.kind == "tensor" or not tensors_in(arguments.positional):
            autograd.backward(m, tensor, arguments, arguments.get(3, "inputs"))
            return NONE
        case _ if name in ops.HOOKS:
            m.facts.observed.update([tensor, *tensor.aliases])
            return m.blur(*arguments.values())
    return None


def export(m: Machine, tensors: list[Tensor], how: str) -> None:
    """NumPy refuses a tensor that requires grad, unless autograd is off."""
    if m.mode.enabled:
        for tensor in tensors:
            m.facts.exports.append(Touch(m.now(), tensor, autograd.state(m, tensor), how=how))


def discrete(m: Machine, name: str, operands: list[Tensor]) -> Tensor:
    known = any(operand.kind == "tensor" for operand in operands)
    result = autograd.cut(m, "discrete", operands, "tensor" if known else "unknown")
    result.node.op = name
    return result


def apply(m: Machine, name: str, arguments: Arguments) -> Value:
    """A differentiable operation, its tensor among the arguments."""
    operands = tensors_in(arguments.values())
    if name in _FIRST_ONLY:
        operands = operands[:1]
    elif name not in ("mul", "div", "add", "sub", "pow"):  # Elsewhere a number is an option.
        options = tensors_in(v for k, v in arguments.named.items() if k in ("dim", "training"))
        operands = [t for t in operands if t not in options]
    if not operands:
        return m.unknown()
    first = operands[0]
    same = name == "contiguous" or (name == "flatten" and not first.parameter)
    if same and first.node.leaf and first.node.grad:  # It may well be the leaf itself.
        return m.one_of([first, autograd.operate(m, name, operands)])
    result = autograd.operate(m, name, operands)
    node = result.node
    if not node.cut:
        node.constants = tuple(literal(value) for value in arguments.values())
    if name in ops.LOSSES:
        each = literal(arguments.named.get("reduction")) == "none"
        node.wide = each * max(1, first.node.wide - 1)  # The classes, if any, are summed over.
    elif name in ("sum", "mean") and type(literal(arguments.get(1, "dim"))) is int:
        node.wide = max(first.node.wide - 1, 0)
    elif name in ("contiguous", "reshape", "flatten"):
        result.overlaps = first
    if "out" in arguments.named:
        return m.blur(result, *arguments.values())
    return _with_indices(m, name, first, result, arguments) if name in ops.WITH_INDICES else result


def _with_indices(
    m: Machine, name: str, first: Tensor, result: Tensor, arguments: Arguments
) -> Value:
    extra = arguments.get(1, "dim")
    counts = isinstance(extra, Const) or (isinstance(extra, Tensor) and extra.kind == "number")
    if first.kind == "tensor" and (counts or name in ("topk", "sort")):
        pair = m.sequence([result, discrete(m, name, [first])], kind="tuple")
        pair.fields = ("values", "indices")
        return pair
    if first.kind != "tensor" or (isinstance(extra, Tensor) and extra.kind != "tensor"):
        return m.unknown([result], False if result.node.grad is False else None)
    return result


def _siblings(m: Machine, tensor: Tensor, name: str) -> Stream:
    whole = autograd.view(m, name, tensor)
    call, mode = whole.node, m.mode

    def piece() -> Tensor:
        result = autograd.view(m, "select", whole)
        result.sibling_of = call if mode.enabled else None
        return result

    return Stream(piece, (whole,))


def _in_place(
    m: Machine, tensor: Tensor, name: str, arguments: Arguments, layer: Instance | None
) -> Value | None:
    if name == "requires_grad":
        autograd.set_requires_grad(m, tensor, arguments.flag(0, "requires_grad", True))
    elif name == "detach":
        autograd.set_requires_grad(m, tensor, False, "detach")
    elif name in ("resize", "resize_as"):
        if m.mode.enabled:
            m.facts.resizes.append(Touch(m.now(), tensor, autograd.state(m, tensor)))
    elif name in _WRITES or name in ops.VIEWS:
        autograd.write(m, name, tensor, tensors_in(arguments.values()), layer)
    elif tensor.kind == "tensor" and not name.startswith("_"):
        m.forget_state(tensor.base or tensor)
    else:
        return None
    return tensor


def destination(name: str, arguments: Arguments) -> tuple[str | None, str | None]:
    """The dtype and device that a conversion asks for: "" if it keeps one, None if unknown."""
    if name in layers.CASTS:
        return layers.CASTS[name], ""
    if name in ("cpu", "cuda", "xpu"):
        return "", name
    dtype: str | None = ""
    device: str | None = ""
    for key, value in [*(("", value) for value in arguments.positional), *arguments.named.items()]:
        if isinstance(value, External):
            last = value.name.rpartition(".")[2]
            dtype = layers.FLOATS.get(last) or ("integer" if last in layers.INTEGERS else None)
        elif isinstance(literal(value), str) and name == "to":
            device = literal(value).partition(":")[0]
        elif key in ("", "dtype", "device") and value != NONE:
            dtype = dtype or (None if key != "device" else dtype)
            device = device or (None if key != "dtype" else device)
    return dtype, device


def convert(m: Machine, tensor: Tensor, name: str, arguments: Arguments) -> Value:
    """A conversion returns the tensor itself when there is nothing to convert."""
    dtype, device = destination(name, arguments)
    old = autograd.state(m, tensor)
    if dtype == "integer":
        return discrete(m, name, [tensor])
    pairs = [(new, now) for new, now in ((dtype, old.dtype), (device, old.device)) if new != ""]
    if tensor.kind != "tensor" or all(new and new == now for new, now in pairs):
        return tensor
    copies = any(new and now and new != now for new, now in pairs)
    result = autograd.operate(m, "copy_to" if copies else "to", [tensor])
    node = result.node
    node.dtype, node.device = (
        old.dtype if dtype == "" else dtype,
        old.device if device == "" else device,
    )
    node.wide = old.wide
    if not node.cut:
        node.constants = (dtype, device)
    if not copies:
        result.aliases = (tensor, *tensor.aliases)
        if node.grad and not old.has_history:
            node.maybe = (old,)  # It may be the leaf itself, so it is not said to have history.
    return result


def factory(m: Machine, name: str, arguments: Arguments, like: Tensor | None = None) -> Tensor:
    """A new tensor, such as `torch.zeros(...)` or `torch.tensor(...)`."""
    grad = arguments.flag(None, "requires_grad", False)
    first = arguments.get(0)
    sources = []
    if name in ops.CONSTRUCTORS and first:
        sources = [autograd.cut(m, "rewrap", tensors_in([first])).node]
    if name == "normal" and grad is False and tensors_in(arguments.values()):
        grad = None
    result = autograd.create(m, name, grad, sources)
    node = result.node
    if name.endswith("_like") and isinstance(first, Tensor):
        like = first
    node.dtype, node.device = m.world.slots["dtype"], m.world.slots["device"]
    if like is not None:
        node.dtype, node.device = like.node.dtype, like.node.device
    elif name == "DoubleTensor":
        node.dtype = "float64"
    elif name in ("arange", "randint", "randperm", "from_numpy", "LongTensor", "full") or (
        name == "tensor" and not _has_floats(first)
    ):
        node.dtype = None
    options = {k: v for k, v in arguments.named.items() if k in ("dtype", "device")}
    dtype, device = (None, None) if arguments.rest else destination("to", Arguments([], options))
    node.dtype = node.dtype if dtype == "" else dtype
    node.device = node.device if device == "" else device
    node.constants = tuple(arguments.named)
    node.wide = _width(name, arguments)
    if name == "from_numpy" and isinstance(first, Tensor) and first.kind == "array":
        result.storage, result.untracked = first.storage, True
    m.facts.nodes.append(node)
    return result


def _width(name: str, arguments: Arguments) -> int:
    first = arguments.get(0)
    if name in ("zeros", "ones", "rand", "randn"):
        return sum(
            map(is_several, first.items if isinstance(first, Sequence) else arguments.positional)
        )
    if name == "linspace":
        return is_several(arguments.get(2, "steps"))
    return name == "tensor" and isinstance(first, Sequence) and first.exact and len(first.items) > 1


def _has_floats(value: Value | None) -> bool:
    if isinstance(value, Sequence):
        return any(map(_has_floats, value.items[:4]))
    return isinstance(literal(value), float)


def as_leaf(m: Machine, op: str, data: Value | None, grad: bool | None) -> Tensor:
    """`Parameter(data)` or `Variable(data)`: the same memory, as a new leaf."""
    source = autograd.alias(m, "rewrap", data) if isinstance(data, Tensor) else m.unknown()
    result = autograd.create(m, op, grad, [source.slots[NODE]])
    result.node.dtype, result.node.device = source.node.dtype, source.node.device
    return result


def is_several(size: Value | None) -> bool:
    return isinstance(count := literal(size), int) and count > 1
