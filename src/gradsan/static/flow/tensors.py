"""The attributes, methods and operators of tensors, and the functions that mirror them."""

from gradsan.semantics import layers
from gradsan.semantics import operations as ops
from gradsan.static.flow import autograd, shapes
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
_OVERLAPPING = {"contiguous", "reshape", "reshape_as", "flatten", "ravel", "unfold", "einsum"}
# The keywords of the first and the second operand.
_ORDER = dict.fromkeys(["input", "condition", "x1", "A"], 0)
_ORDER |= dict.fromkeys(["other", "target", "mat2", "exponent", "mask", "index", "grid"], 1)
_ORDER["weight"] = 2
_OPTIONS = {"dim", "training", "dtype", "keepdim", "reduction"}
# A model has parts of these names, which take a tensor where the tensor's own methods take none.
_PARTS = {*layers.LAYERS_WITH_WEIGHTS.values(), *layers.PLAIN_LAYERS.values(), "norm", "normalize"}
_PARTS |= {"mean", "std", "var", "logit", "det", "fft"}


def attribute(m: Machine, tensor: Tensor, name: str) -> Value:
    if name == "grad":
        return autograd.gradient(m, tensor)
    if name in ("T", "mT"):
        return autograd.view(m, name, tensor)
    if name == "dtype" and tensor.node.dtype == "integer":
        return External("torch.long")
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
    if all(map(_is_basic, parts)):
        whole = all(part in (NONE, Const(...), Const(slice(None))) for part in parts)
        result = autograd.view(m, "unsqueeze" if whole else "select", tensor)
        result.slots[shapes.LAYOUT] = shapes.of_slice(tensor, parts)
        return result
    result = autograd.operate(m, "index" if any(map(_is_gather, parts)) else "gathered", [tensor])
    result.overlaps = tensor
    return result


def _is_basic(key: Value) -> bool:
    """Whether indexing with it surely gives a view."""
    if isinstance(key, Const):
        return not isinstance(key.value, bool)
    return isinstance(key, Tensor) and key.kind == "number"


def _is_gather(key: Value) -> bool:
    """Whether it surely does not. A tensor of one integer counts as that number."""
    if isinstance(key, Tensor) and key.kind == "tensor":
        return bool(key.node.wide or shapes.layout(key).rank or key.node.op == "compare")
    return isinstance(key, Sequence) and key.kind == "range"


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
        result = autograd.view(m, name, tensor)
        shapes.size_by(result, name, arguments)
        return result
    if name in ops.SIBLING_VIEWS and tensor.kind == "tensor":
        return siblings(m, tensor, name)
    if name in ops.DISCRETE:
        return discrete(m, name, tensors_in([tensor, *arguments.values()]))
    if name in ops.DIFFERENTIABLE:
        return _differentiable_method(m, tensor, name, arguments)
    return _autograd_method(m, tensor, name, arguments)


def _differentiable_method(
    m: Machine, tensor: Tensor, name: str, arguments: Arguments
) -> Value | None:
    if tensor.kind == "unknown" and name in _PARTS:
        if any(t.kind == "tensor" or t.node.grad for t in tensors_in(arguments.values())):
            return None
    given = list(arguments.positional)
    given.insert(name == "where", tensor)  # That function takes the condition first.
    return apply(m, name, Arguments(given, arguments.named, arguments.rest))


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
    result.node.op, result.node.dtype = name, "integer" if known else None
    return result


def apply(m: Machine, name: str, arguments: Arguments) -> Value:
    """A differentiable operation, its tensor among the arguments."""
    operands = _operands(name, arguments)
    if not operands:
        return m.unknown()
    first = operands[0]
    same = name == "contiguous" or (name in ("flatten", "ravel") and not first.parameter)
    if same and first.node.leaf and first.node.grad:  # It may well be the leaf itself.
        return m.one_of([first, autograd.operate(m, name, operands)])
    result = autograd.operate(m, name, operands)
    _apply_options(name, result, operands, arguments)
    if name in _OVERLAPPING:
        result.overlaps = first
    if "out" in arguments.named:
        return m.blur(result, *arguments.values())
    if "max_pool" in name and arguments.flag(None, "return_indices", False) is not False:
        return m.unknown([result])
    return _with_indices(m, name, first, result, arguments) if name in ops.WITH_INDICES else result


def _operands(name: str, arguments: Arguments) -> list[Tensor]:
    """In the order of the function's signature."""
    values, named = arguments.values(), arguments.named
    if named:
        keywords = sorted(named.keys() - _OPTIONS, key=lambda key: (_ORDER.get(key, 3), key))
        values = [*arguments.positional, *map(named.__getitem__, keywords), arguments.rest or NONE]
    operands = tensors_in(values)
    return operands[:1] if name in _FIRST_ONLY else operands


def _apply_options(name: str, result: Tensor, operands: list[Tensor], arguments: Arguments) -> None:
    node, values = result.node, arguments.values()
    if not node.cut:
        node.constants = tuple(map(literal, values))
    if node.saved and _is_composite(name, arguments):
        node.saved = ()
    if "dtype" in arguments.named or any(isinstance(value, External) for value in values):
        node.dtype = None
    if name in ops.LOSSES and literal(arguments.named.get("reduction")) == "none":
        node.wide = shapes.unreduced_width(name, node.inputs)
    elif name in ("sum", "mean") and type(literal(arguments.get(1, "dim"))) is int:
        node.wide = max(node.inputs[0].wide - 1, 0)
    elif name == "reshape":
        shapes.size_by(result, name, Arguments(arguments.positional[1:], rest=arguments.rest))
    elif name == "einsum":  # With one operand it only moves and adds.
        node.holds &= sum(operand.kind == "tensor" for operand in operands) > 1
        shapes.amend(result, permuted=True)


def _is_composite(name: str, arguments: Arguments) -> bool:
    """Whether an option may make it a chain of other operations, which save other things."""
    if name == "norm":
        return arguments.get(1, "p") == Const("nuc")
    if name.startswith("conv"):
        return arguments.get(4, "padding") == Const("same")
    if name == "smooth_l1_loss":
        return "beta" in arguments.named and not literal(arguments.named["beta"])
    return name in ("mse_loss", "huber_loss") and "weight" in arguments.named


def _with_indices(
    m: Machine, name: str, first: Tensor, result: Tensor, arguments: Arguments
) -> Value:
    extra = arguments.get(1, "dim")
    counts = isinstance(extra, Const) or (isinstance(extra, Tensor) and extra.kind == "number")
    if first.kind == "tensor" and (counts or name not in ("max", "min", "median")):
        pair = m.sequence([result, discrete(m, name, [first])], kind="tuple")
        pair.fields = ("values", "indices")
        return pair
    if first.kind != "tensor" or (isinstance(extra, Tensor) and extra.kind != "tensor"):
        return m.unknown([result], False if result.node.grad is False else None)
    return result


def siblings(m: Machine, tensor: Tensor, name: str) -> Stream:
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
        if key in ("copy", "non_blocking", "memory_format") or isinstance(literal(value), bool):
            continue
        if isinstance(value, External):
            last = value.name.rpartition(".")[2]
            dtype = layers.FLOATS.get(last) or ("integer" if last in layers.INTEGERS else None)
        elif isinstance(literal(value), str) and name == "to":
            device = literal(value).partition(":")[0]
        elif isinstance(value, Tensor) and value.node.dtype == "integer":
            dtype = "integer"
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
    flags = [literal(value) for value in arguments.positional if isinstance(literal(value), bool)]
    forced = flags[1] if flags[1:] else arguments.flag(None, "copy", False)
    # Of two devices of one type, or two orders in memory, we keep no account.
    differs = any(":" in str(literal(value)) for value in arguments.values())
    differs |= "memory_format" in arguments.named or (name == "cuda" and bool(arguments.values()))
    same = not differs and all(new and new == now for new, now in pairs)
    if forced is False and (tensor.kind != "tensor" or same):
        return tensor
    copies = forced or any(new and now and new != now for new, now in pairs)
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
    elif name in ("randint", "randperm", *layers.INTEGERS) or (
        name == "arange" and all(type(literal(v)) is int for v in arguments.positional or [NONE])
    ):
        node.dtype = "integer"
    elif name in ("arange", "from_numpy", "full") or (name == "tensor" and not _has_floats(first)):
        node.dtype = None
    options = {k: v for k, v in arguments.named.items() if k in ("dtype", "device")}
    dtype, device = (None, None) if arguments.rest else destination("to", Arguments([], options))
    node.dtype = node.dtype if dtype == "" else dtype
    node.device = node.device if device == "" else device
    node.constants = tuple(arguments.named)
    shapes.size_by(result, name, arguments)
    if name == "from_numpy" and isinstance(first, Tensor) and first.kind == "array":
        result.storage, result.untracked = first.storage, True
    m.facts.nodes.append(node)
    return result


def _has_floats(value: Value | None) -> bool:
    if isinstance(value, Sequence):
        return any(map(_has_floats, value.items[:4]))
    return isinstance(literal(value), float)


def as_leaf(m: Machine, op: str, data: Value | None, grad: bool | None) -> Tensor:
    """`Parameter(data)` or `Variable(data)`: the same memory, as a new leaf."""
    source = autograd.alias(m, "rewrap", data) if isinstance(data, Tensor) else m.unknown()
    result = autograd.create(m, op, grad, [source.slots[NODE]])
    result.node.dtype, result.node.device = source.node.dtype, source.node.device
    result.slots[shapes.LAYOUT] = shapes.layout(source)
    return result
