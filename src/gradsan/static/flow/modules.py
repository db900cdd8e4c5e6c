"""The modules of `torch.nn`."""

from collections.abc import Iterator

from gradsan.semantics import layers
from gradsan.semantics import operations as ops
from gradsan.static.flow import autograd, shapes, tensors
from gradsan.static.flow.facts import Attribute, Clear, ModuleEvent, Touch
from gradsan.static.flow.machine import Machine
from gradsan.static.flow.values import (
    NODE,
    NONE,
    Arguments,
    Const,
    Either,
    Holder,
    Instance,
    Mapping,
    Node,
    Sequence,
    Tensor,
    Value,
    contents,
    literal,
    options_of,
    tensors_in,
)

CONTENT = "#content"  # The slot of a container's items, or of an optimizer's parameters.
HOOKS = "#hooks"
CONTAINERS = {"Sequential", "ModuleList", "ParameterList", "ModuleDict", "ParameterDict"}
LAYERS = {"Module", *CONTAINERS, *layers.LAYERS_WITH_WEIGHTS, *layers.PLAIN_LAYERS}
_OPTIONS = {"reduction", "beta", "return_indices"}  # They change what a layer saves or gives.
_RAW_WEIGHTS = {"weight_norm": "weight_v", "spectral_norm": "weight_orig"}
_MOST_MODULES = 400
# What a module inherits, and a user's class may override.
METHODS = {"forward", "train", "eval", "apply", "zero_grad", "requires_grad_", *ops.CONVERSIONS}
METHODS |= {"parameters", "named_parameters", "children", "modules", "reset_parameters"}
METHODS |= {"state_dict", "load_state_dict", "append", "extend", "insert", "add_module"}


def is_module(value: Value) -> bool:
    return isinstance(value, Instance) and value.kind == "module"


def initialise(m: Machine, module: Instance, layer: str, arguments: Arguments) -> Instance:
    module.kind, module.layer, module.settings = "module", layer, arguments
    module.slots["training"] = Const(True)
    if layer in layers.LAYERS_WITH_WEIGHTS:
        _make_weights(m, module, arguments)
    elif layer in CONTAINERS:
        content = module.slots[CONTENT] = _content(m, layer, arguments)
        ordered = content.items if isinstance(content, Sequence) and content.exact else ()
        for index, part in enumerate(ordered):
            if isinstance(part, Instance) and part.position is None:
                part.position = module, index
    return module


def _make_weights(m: Machine, module: Instance, arguments: Arguments) -> None:
    op = layers.LAYERS_WITH_WEIGHTS[module.layer]
    learns: bool | None = True
    if op in layers.AFFINE_POSITION:
        position = layers.AFFINE_POSITION[op]
        keyword = "elementwise_affine" if position == 2 else "affine"
        learns = arguments.flag(position, keyword, op != "instance_norm")
    elif not arguments.named.keys().isdisjoint(("_weight", "_freeze")):
        learns = None
    if module.layer in ("TransformerEncoder", "TransformerDecoder"):
        m.escape([arguments.get(2, "norm") or NONE])  # It calls this one, and copies of the layer.
    has_bias = arguments.flag(layers.BIAS_POSITION.get(op), "bias", True) is not False
    options = {k: v for k, v in arguments.named.items() if k in ("dtype", "device")}
    for name in ["weight"] if op in layers.WITHOUT_BIAS else ["weight", "bias"]:
        if learns is False or (name == "bias" and not has_bias):
            module.slots[name] = NONE
            continue
        weight = tensors.factory(m, "empty", Arguments([], options, arguments.rest))
        weight.node.op, weight.node.grad = "Parameter", learns
        weight.parameter, weight.owner = True, module
        if op in ("linear", "embedding"):
            shapes.amend(weight, rank=2 if name == "weight" else 1)
        module.slots[name] = weight


def normalise_weight(m: Machine, name: str, arguments: Arguments) -> Value | None:
    """`weight_norm` and `spectral_norm`: each forward computes the weight from a parameter."""
    layer = arguments.get(0, "module")
    if not isinstance(layer, Instance) or layer.cls or arguments.get(1, "name"):
        return None
    weight = layer.slots.get("weight")
    if not (isinstance(weight, Tensor) and weight.parameter):
        return None
    m.set(layer, _RAW_WEIGHTS[name], weight)
    m.set(layer, "weight", m.wrap(m.unknown([weight]).node))
    return layer


def _content(m: Machine, layer: str, arguments: Arguments) -> Value:
    first = arguments.get(0)
    if layer.endswith("Dict"):
        return first if isinstance(first, Mapping) else m.blur(first) if first else m.mapping({})
    if layer == "Sequential" and isinstance(first, Mapping):
        return m.sequence(contents(first), first.others is None or first.others.exact)
    if layer == "Sequential" and not isinstance(first, Sequence):
        rest = arguments.rest
        tail = rest.items if isinstance(rest, Sequence) else [rest] if rest else []
        return m.sequence([*arguments.positional, *tail], exact=rest is None)
    if isinstance(first, Sequence) and (layer != "Sequential" or first is arguments.rest):
        return m.sequence(first.items, first.exact)
    return m.sequence([m.blur(first)], exact=False) if first else m.sequence([])


def members(module: Instance) -> Iterator[Value]:
    """What a module's `parameters()` looks at: not the inside of a plain list or dict."""
    for key, value in list(module.slots.items()):
        if key == CONTENT and isinstance(value, Sequence | Mapping):
            yield from (option for item in contents(value) for option in options_of(item))
        elif isinstance(value, Either):
            yield from value.options
        else:
            yield value


def descendants(module: Instance) -> list[Instance]:
    found = {module: None}
    queue = [module]
    for parent in queue:
        for child in members(parent):
            if isinstance(child, Instance) and child.kind == "module" and child not in found:
                found[child] = None
                queue.append(child)
    return queue


def parameters(module: Instance) -> list[Tensor]:
    found = (value for part in descendants(module) for value in members(part))
    return list({t: None for t in found if isinstance(t, Tensor) and t.parameter})


def is_fully_known(module: Instance) -> bool:
    """Whether it has no parameters but those that we know of."""
    return not any(
        part.foreign
        or part.escaped
        or any(
            isinstance(v, Tensor) and v.kind == "unknown" and v.node.grad is None
            for v in members(part)
        )
        for part in descendants(module)
    )


def set_attribute(m: Machine, module: Instance, name: str, value: Value) -> None:
    old = module.slots.get(name)
    node = value.node if isinstance(value, Tensor) else None
    if node and node.op == "Buffer":
        m.set(module, f"#buffer {name}", NONE)
    else:
        m.facts.attributes.append(Attribute(m.now(), module, name, value, old, node))
    m.set(module, name, value)


def forward(m: Machine, module: Instance, arguments: Arguments) -> Value:
    """Apply one of torch's own layers."""
    layer, settings = module.layer, module.settings or Arguments([])
    first = arguments.get(0, "input")
    if layer == "Sequential" and first:
        for part in contents(module.slots[CONTENT]):
            first = _pass_through(m, part, first)
        return first
    if layer in layers.LAYERS_WITH_WEIGHTS:
        return _apply_weights(m, module, settings, arguments)
    op = layers.PLAIN_LAYERS.get(layer)
    if op is None or not isinstance(first, Tensor):
        return m.blur(module, *arguments.values())
    if op == "identity":
        return first
    if op in layers.INPLACE_POSITION:
        inplace = settings.flag(layers.INPLACE_POSITION[op], "inplace", False)
        training = Arguments([module.slots["training"]]).flag(0, "", None)
        return activate(m, op, first, inplace, training, settings.get(0, "p"), module)
    if op in ops.VIEWS:
        return autograd.view(m, op, first)
    options = {k: v for k, v in settings.named.items() if k in _OPTIONS}
    return tensors.apply(m, op, Arguments(arguments.positional, arguments.named | options))


def _pass_through(m: Machine, part: Value, given: Value) -> Value:
    if not (isinstance(part, Either) and part.optional):
        return m.call(part, Arguments([given]))
    skip = m.instance("")
    return m.for_each(
        Either((*part.options, skip)),
        lambda layer: given if layer is skip else m.call(layer, Arguments([given])),
    )


def run_hooks(m: Machine, module: Instance, arguments: Arguments, output: Value) -> Value:
    for handle in contents(module.slots.get(HOOKS, NONE)):
        hook = handle.slots["hook"] if isinstance(handle, Instance) and not handle.escaped else None
        if hook is None or isinstance(hook, Tensor):  # It may have been removed, or may run unseen.
            m.escape([handle])
            return m.blur(output)
        if hook != NONE:
            inputs = m.sequence(arguments.positional, kind="tuple")
            replacement = m.call(hook, Arguments([module, inputs, output]))
            output = output if replacement == NONE else replacement
    return output


def activate(
    m: Machine,
    op: str,
    tensor: Tensor,
    inplace: bool | None,
    training: bool | None,
    rate: Value | None,
    layer: Instance | None = None,
) -> Value:
    """An activation or a dropout, either of which can work in place."""
    if op.startswith("dropout"):
        if training is False or literal(rate) == 0:
            return tensor
        inplace = inplace and training
    if inplace:
        return autograd.write(m, op, tensor, [], layer)
    result = autograd.operate(m, op, [tensor], "tensor")
    if inplace is None and op in ops.SAVES_INPUT:
        result.node.saved = ()
    return result


def _apply_weights(
    m: Machine, module: Instance, settings: Arguments, arguments: Arguments
) -> Value:
    layer = module.layer
    op = layers.LAYERS_WITH_WEIGHTS[layer]
    given = tensors_in(arguments.values())
    weights = tensors_in(module.slots[k] for k in ("weight", "bias") if k in module.slots)
    if raw := tensors_in(module.slots[k] for k in _RAW_WEIGHTS.values() if k in module.slots):
        weights[:1] = [autograd.operate(m, "normalize", raw)]
    if layer == "Embedding" and settings.flag(None, "max_norm", False) and weights:
        mode = m.mode
        m.set(m.world, "mode", mode._replace(enabled=False))
        autograd.write(m, "renorm", weights[0], [], module)
        m.set(m.world, "mode", mode)
    result = autograd.operate(m, op, [*given[:1], *weights, *given[1:]], "tensor")
    if layer == "Linear" and given:
        rows = given[0].node.wide - (literal(settings.get(0, "in_features")) != 1)
        result.node.wide = max(rows, 0) + shapes.is_several(settings.get(1, "out_features"))
    elif layer in ("Conv1d", "Conv2d", "Conv3d"):
        zeros = settings.get(8, "padding_mode") in (None, Const("zeros"))
        if not zeros or literal(settings.get(4, "padding")) == "same":  # It may pad a copy.
            result.node.saved = tuple(
                s for s in result.node.saved if s[1] is not result.node.inputs[0]
            )

    def other() -> Tensor:
        return autograd.operate(m, "clone", [result])

    if layer not in ("LSTM", "LSTMCell", "RNN", "GRU", "MultiheadAttention"):
        return result
    output = other()
    shapes.amend(output, permuted=settings.flag(None, "batch_first", False) is not False)
    if given and given[0].kind == "unknown" and given[0].node.grad is None and layer != "LSTMCell":
        output.kind = "unknown"  # It may be a packed sequence.
    state = m.sequence([other(), other()], kind="tuple") if layer == "LSTM" else other()
    return m.sequence([output, state], kind="tuple")


def method(m: Machine, module: Instance, name: str, arguments: Arguments) -> Value | None:
    """A method that every module has, or None."""
    if name.startswith("register_") or name == "add_module":
        return _register(m, module, name, arguments)
    if name == "forward":
        return forward(m, module, arguments)
    m.spend(len(descendants(module)) // 2)
    if name.removeprefix("named_") in ("parameters", "children", "modules"):
        return _listing(m, module, name, arguments)
    if name == "state_dict" and not arguments.values():
        m.facts.modules.append(ModuleEvent(m.now(), module, "saved"))
        return autograd.cut(m, "state_dict", parameters(module), "unknown")
    if name == "load_state_dict":
        m.facts.modules.append(ModuleEvent(m.now(), module, "loaded"))
        return m.number()
    if name in ("buffers", "named_buffers", "reset_parameters", "flatten_parameters"):
        return m.unknown()
    return _change(m, module, name, arguments)


def _register(m: Machine, module: Instance, name: str, arguments: Arguments) -> Value | None:
    if name == "register_forward_hook" and len(arguments.values()) == 1 and not m.branches:
        handle = m.instance("handle", hook=arguments.values()[0])
        m.set(module, HOOKS, m.sequence([*contents(module.slots.get(HOOKS, NONE)), handle]))
        return handle
    key, value = literal(arguments.get(0, "name")), arguments.get(1, "tensor") or NONE
    if name == "add_module" and module.layer == "Sequential":
        return m.call_method(module, "append", Arguments([value]))
    if "hook" in name or not isinstance(key, str) or module.layer in CONTAINERS:
        return None
    m.set(module, key, value)
    if name == "register_buffer":
        m.set(module, f"#buffer {key}", NONE)
    return NONE


def _change(m: Machine, module: Instance, name: str, arguments: Arguments) -> Value | None:
    """The methods that change a module and all its parts, and return it."""
    if name in ("train", "eval"):
        flag = Const(False) if name == "eval" else arguments.get(0, "mode") or Const(True)
        for part in descendants(module):
            m.set(part, "training", flag)
        how = "eval" if literal(flag) is False else "train"
        m.facts.modules.append(ModuleEvent(m.now(), module, how))
    elif name in ops.CONVERSIONS:
        _move(m, module, *tensors.destination(name, arguments))
    elif name == "requires_grad_":
        for parameter in parameters(module):
            autograd.set_requires_grad(m, parameter, arguments.flag(0, "requires_grad", True))
    elif name == "zero_grad":
        m.facts.clears.append(Clear(m.now(), module, frozenset(parameters(module)), True))
        if not is_fully_known(module):
            m.facts.clears.append(Clear(m.now(), None, None, False, vague=True))
    elif name == "apply" and arguments.positional:
        for part in descendants(module)[:_MOST_MODULES]:
            m.call(arguments.positional[0], Arguments([part]))
    else:
        return None
    return module


def _listing(m: Machine, module: Instance, name: str, arguments: Arguments) -> Value:
    items: list[Value]
    if arguments.values():
        return m.blur(module)
    if name.endswith("parameters"):
        m.facts.modules.append(ModuleEvent(m.now(), module, "listed"))
        items = [*parameters(module)]
    elif name.endswith("modules"):
        items = [*descendants(module)]
    else:
        items = [child for child in members(module) if is_module(child)]
    known = is_fully_known(module)
    if not known:
        items.append(m.unknown())
    if name.startswith("named_"):
        items = [m.sequence([m.number(), item], kind="tuple") for item in items]
    content = module.slots.get(CONTENT)
    exact = (
        known and name.endswith("children") and (not isinstance(content, Sequence) or content.exact)
    )
    return m.sequence(items, exact, kind="members")


def _move(m: Machine, module: Instance, dtype: str | None, device: str | None) -> None:
    """Parameters and buffers are converted where they are. Other tensors are not."""
    when = m.now()
    for part in descendants(module):
        if part.cls and part.cls.find("_apply"):
            m.escape([part])
        buffers = [v for k, v in part.slots.items() if f"#buffer {k}" in part.slots]
        for value in members(part):
            if isinstance(value, Tensor) and (value.parameter or value in buffers):
                old = value.node
                new = Node(old.op, old.when, old.grad, old.inputs, old.maybe, old.leaf, old.cut)
                new.dtype = old.dtype if dtype == "" else dtype
                new.device = old.device if device == "" else device
                if (new.dtype, new.device) != (old.dtype, old.device):
                    value.slots[NODE] = new  # Not undone by a branch: it stays the same leaf.
                    if m.branches:
                        new.dtype = new.device = None
    m.facts.modules.append(ModuleEvent(when, module, "moved"))


def copy(m: Machine, value: Value, copies: dict[Holder, Value]) -> Value:
    """`deepcopy`."""
    if not isinstance(value, Holder):
        return value
    if value in copies:
        return copies[value]
    m.spend(1)
    result: Holder
    if isinstance(value, Tensor):
        old = autograd.state(m, value)
        tensors_only = value.kind == "tensor"
        if old.has_history:
            m.facts.exports.append(Touch(m.now(), value, old, how="deepcopy"))
        if not tensors_only:
            return m.unknown(grad=False if old.grad is False else None)
        result = autograd.create(m, old.op if value.parameter else "deepcopy", old.grad)
        result.parameter, result.node.dtype, result.node.device = (
            value.parameter,
            old.dtype,
            old.device,
        )
    elif isinstance(value, Sequence):
        result = copies[value] = m.sequence([], value.exact, value.kind)
        result.slots["items"] = tuple(copy(m, item, copies) for item in value.items)
    elif isinstance(value, Mapping):
        result = copies[value] = m.mapping({})
        result.slots.update({key: copy(m, item, copies) for key, item in value.slots.items()})
        others = copy(m, value.others, copies) if value.others else None
        result.others = others if isinstance(others, Sequence) else None
    elif isinstance(value, Instance) and not _copies_itself(value):
        result = copies[value] = m.instance(value.kind)
        result.cls, result.layer, result.settings = value.cls, value.layer, value.settings
        result.foreign = value.foreign
        result.slots.update({key: copy(m, item, copies) for key, item in value.slots.items()})
    else:
        return m.unknown()
    copies[value] = result
    return result


def _copies_itself(instance: Instance) -> bool:
    hooks = ("__deepcopy__", "__getstate__", "__reduce__", "__reduce_ex__")
    return instance.cls is not None and any(instance.cls.find(name) for name in hooks)
