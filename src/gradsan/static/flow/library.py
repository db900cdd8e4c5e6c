"""Calls of imported names: torch's functions and classes, and the libraries around it."""

import ast
import sys
from collections.abc import Callable

from gradsan.semantics import layers
from gradsan.semantics import operations as ops
from gradsan.static.flow import (
    autograd,
    containers,
    data,
    modules,
    optimizers,
    shapes,
    tensors,
    vision,
)
from gradsan.static.flow.facts import NEARBY, Clear, Handling, ModuleEvent, Step, Touch, between
from gradsan.static.flow.machine import Machine
from gradsan.static.flow.values import (
    NONE,
    Arguments,
    Const,
    Either,
    Instance,
    Mode,
    Sequence,
    Tensor,
    Value,
    literal,
    tensors_in,
)

SWITCHES = ops.SWITCHES | {"enable_grad"}
# Packages whose context managers, apart from the switches, leave autograd on or off as it is.
NEUTRAL = {"torch", "tqdm", "tempfile", "warnings", "pytest", "time", "io", "numpy"}
_OPERATION_HOMES = {"torch", "torch.nn.functional", "torch.linalg", "torch.special", "torch.fft"}
_ALIASING = {"Tensor", "FloatTensor", "DoubleTensor"}  # Given a tensor, they return a view of it.
_ARRAY_LIBRARIES = {"numpy", "scipy", "sklearn", "cv2"}
_TAKES_ARRAYS = {"array", "asarray", "mean", "std", "stack", "concatenate"}
_TAKES_ARRAYS |= {"exp", "log", "sqrt", "sin", "cos"}
# These look at their arguments, and neither keep nor change them.
_OBSERVERS = {"logging", "time", "os", "sys", "json", "warnings", "matplotlib", "gc"}
_WATCHERS = {"wandb.watch", "wandb.log", "torchinfo.summary", "torchsummary.summary"}
_WATCHERS |= {"pprint.pprint", "pprint.pformat"}
_LOG_LEVELS = {"debug", "info", "warning", "error"}
_TORCH_OBSERVERS = {"save", "clip_grad_norm_", "clip_grad_value_", "allclose", "equal", "numel"}
_FIGURES = {
    "finfo",
    "iinfo",
    "Size",
    "device_count",
    "current_device",
    "get_rank",
    "get_world_size",
}
_SEEDING = {"manual_seed", "set_rng_state"}


def call(m: Machine, name: str, arguments: Arguments) -> Value:
    package = name.partition(".")[0]
    home, _, last = name.rpartition(".")
    first = arguments.get(0)
    result: Value | None = None
    if package == "torch":
        result = _operation(m, home, last, arguments) if home in _OPERATION_HOMES else None
        result = result or _torch(m, home, last, arguments)
    elif package in _ARRAY_LIBRARIES or package == "math":
        return _outside_torch(m, home, last, arguments)
    elif home in vision.HOMES:
        result = vision.make(m, last)
    elif handler := _ELSEWHERE.get(name):
        result = handler(m, last, arguments)
    elif package == "tqdm" and first:
        return containers.call(m, "range", arguments) or first if last == "trange" else first
    elif package in _OBSERVERS or name in _WATCHERS:
        return m.unknown(grad=False)
    elif package == "builtins" or package in sys.stdlib_module_names:
        result = containers.call(m, last if package == "builtins" else name, arguments)
        if result is None and all(_is_plain(value) for value in arguments.values()):
            return m.unknown(grad=False if package == "random" else None)
    return result or opaque(m, None, arguments, harmless=package == "torch")


def _outside_torch(m: Machine, home: str, name: str, arguments: Arguments) -> Value:
    """A computation on arrays or plain numbers."""
    given = tensors_in(arguments.values())
    if home == "numpy" and name in _TAKES_ARRAYS:
        tensors.export(m, given, "numpy")
    m.escape(v for v in arguments.values() if not isinstance(v, Tensor | Sequence))
    if home == "math":
        return autograd.cut(m, "math", given, "number")
    return autograd.cut(m, "numpy", given, "unknown")


def _is_discarded(m: Machine) -> bool:
    return isinstance(m.statement, ast.Expr) and m.statement.value is m.at


def _is_plain(value: Value) -> bool:
    return isinstance(value, Const) or (isinstance(value, Tensor) and value.kind == "number")


def opaque(
    m: Machine, callee: Value | None, arguments: Arguments, harmless: bool = False
) -> Tensor:
    """A call of code that we cannot see."""
    values = arguments.values()
    if not harmless and _is_discarded(m):
        m.facts.blind = m.time
        if not values:
            m.facts.clears.append(Clear(m.now(), None, None, False, vague=True))
    result = m.unknown([*values, callee] if callee else values)
    m.escape(values)
    return result


def unknown_method(m: Machine, receiver: Tensor, name: str, arguments: Arguments) -> Value:
    """A method of an unknown object. The few that training loops are made of are taken as such."""
    first = arguments.get(0)
    if name == "zero_grad":
        m.facts.clears.append(Clear(m.now(), receiver, None, True))
    elif name == "step" and not first and not receiver.called and _is_optimizer(m, receiver):
        m.facts.steps.append(Step(m.now(), receiver, (), False))
    elif name in ("backward", "manual_backward") and isinstance(first, Tensor):
        # Either `accelerator.backward(loss)` or `output.backward(gradient)`.
        m.escape([receiver])
        if first.node.grad is False or first.node.leaf or first.node.wide:
            m.escape([first])
        else:
            options = Arguments([], arguments.named, arguments.rest)
            autograd.backward(m, first, options, options.get(None, "inputs"), direct=False)
    elif name in ("train", "eval"):
        return receiver
    elif name in _LOG_LEVELS and _is_discarded(m):
        return NONE
    else:
        m.escape(receiver.aliases)
        if receiver.node.grad is False and all(map(_is_plain, arguments.values())):
            return autograd.operate(m, "other", [receiver], "unknown")
        return opaque(m, receiver, arguments)
    return m.unknown()


def _is_optimizer(m: Machine, receiver: Tensor) -> bool:
    """Schedulers and profilers have a `step` too. An optimizer also clears gradients, or is the
    first thing to step after a backward of the same loop."""
    facts, now = m.facts, m.now()
    if receiver in [c.owner for c in facts.clears[-NEARBY:]] + [
        s.owner for s in facts.steps[-NEARBY:]
    ]:
        return True
    if not facts.backwards or receiver.node.grad is False or receiver.node.op == "managed":
        return False
    backward = facts.backwards[-1].when
    first = not between(facts.steps, backward.time, now.time) and facts.blind < backward.time
    loops = [[lap.loop for lap in when.context.laps] for when in (backward, now)]
    return first and loops[0] == loops[1]


def _construct(m: Machine, name: str, arguments: Arguments) -> Value | None:
    first = arguments.get(0, "data")
    if name == "as_tensor":
        if isinstance(first, Tensor) and first.kind == "tensor":
            options = Arguments(arguments.positional[1:], arguments.named)
            return tensors.convert(m, first, "to", options)
        return tensors.factory(m, "tensor", arguments) if isinstance(first, Sequence) else None
    if name in _ALIASING and isinstance(first, Tensor) and len(arguments.values()) == 1:
        if first.kind == "tensor":
            return autograd.view(m, "alias", first)
        if first.node.grad is not False:  # It may be a tensor, which then keeps its history.
            return m.wrap(m.unknown([first]).node)
    return tensors.factory(m, name, arguments)


def _operation(m: Machine, home: str, name: str, arguments: Arguments) -> Value | None:
    name, first = ops.ALIASES.get(name, name), arguments.get(0, "input")
    if (home, name) == ("torch.linalg", "norm") and arguments.get(1, "ord"):
        name = "matrix_norm"  # It may go by singular values.
    if name in ops.FACTORIES or name in ops.CONSTRUCTORS or name == "as_tensor":
        return _construct(m, name, arguments)
    if name in layers.INPLACE_POSITION and isinstance(first, Tensor):
        dropout = name.startswith("dropout")
        inplace = arguments.flag(layers.INPLACE_POSITION[name] + 1 + dropout, "inplace", False)
        training = arguments.flag(2, "training", True) if dropout else True
        return modules.activate(m, name, first, inplace, training, arguments.get(1, "p"))
    if name == "where" and len(arguments.values()) == 1:
        return m.unknown(grad=False)
    if name in ops.DIFFERENTIABLE:
        result = tensors.apply(m, name, arguments)
        if isinstance(result, Tensor) and result.node.op == name:
            result.kind = "tensor"
        return result
    if isinstance(first, Tensor) and name not in _TORCH_OBSERVERS:
        rest = Arguments(arguments.positional[1:], arguments.named, arguments.rest)
        return tensors.method(m, first, name, rest)
    return None


def _torch(m: Machine, home: str, name: str, arguments: Arguments) -> Value | None:
    if handler := _BY_NAME.get(name):
        return handler(m, name, arguments)
    if home.startswith("torch.autograd"):
        return _autograd(m, name, arguments)
    if home.startswith("torch.nn") and name in modules.LAYERS:
        return modules.initialise(m, m.instance("module"), name, arguments)
    if home == "torch.optim" and name[0].isupper():
        return optimizers.make_optimizer(m, name, arguments)
    if home == "torch.optim.lr_scheduler":
        if isinstance(optimizer := arguments.get(0, "optimizer"), Instance):
            m.facts.handlings.append(Handling(m.now(), "schedule", optimizer))
        return m.unknown(grad=False)
    plain = all(isinstance(value, Tensor | Const) for value in arguments.values())
    if home.startswith("torch.distributions") and name[0].isupper() and plain:
        given = m.sequence(tensors_in(arguments.values()), kind="tuple")
        return m.instance("distribution", given=given)
    return arguments.get(0) if home == "torch.nn.init" else _unlisted(m, home, name, arguments)


def _unlisted(m: Machine, home: str, name: str, arguments: Arguments) -> Value | None:
    """What can be said of a function of torch's that is in no table."""
    if name.startswith("set_default_"):
        m.set(m.world, "dtype", None)
        m.set(m.world, "device", None)
    elif name.startswith("is_") or name in _FIGURES:
        return m.number()
    elif home in _OPERATION_HOMES and not name.endswith("_"):
        given = tensors_in(arguments.values())
        plain = all(isinstance(v, Tensor | Const | Sequence) for v in arguments.values())
        constant = plain and all(t.kind != "unknown" and t.node.grad is False for t in given)
        if constant and any(t.kind == "tensor" for t in given):
            if arguments.named.keys().isdisjoint(("out", "requires_grad", "inplace")):
                return m.unknown(given, False)
    return None


def _einops(m: Machine, name: str, arguments: Arguments) -> Value | None:
    """Its result may be a view or a copy, in any order."""
    if name == "Rearrange":
        return modules.initialise(m, m.instance("module"), "Flatten", Arguments([]))
    given = tensors_in(arguments.positional[:1])
    if not given:
        return None
    result = autograd.operate(m, "reshape" if name == "rearrange" else "repeat", given)
    result.overlaps = given[0]
    shapes.amend(result, permuted=True)
    return result


def _copy(m: Machine, name: str, arguments: Arguments) -> Value | None:
    first = arguments.get(0, "x")
    return first and modules.copy(m, first, {})


def _buffer(m: Machine, name: str, arguments: Arguments) -> Value | None:
    data = arguments.get(0, "data")
    return tensors.as_leaf(m, name, data, data.node.grad) if isinstance(data, Tensor) else None


def _parameter(m: Machine, name: str, arguments: Arguments) -> Value:
    grad = arguments.flag(1, "requires_grad", True)
    parameter = tensors.as_leaf(m, name, arguments.get(0, "data"), grad)
    parameter.parameter = True
    return parameter


def _wrap(m: Machine, name: str, arguments: Arguments) -> Value | None:
    module, options = arguments.get(0), ("find_unused_parameters", "static_graph")
    if isinstance(module, Either):
        return m.for_each(module, lambda o: _wrap(m, name, Arguments([o], arguments.named)) or o)
    if not isinstance(module, Instance):
        return None
    if name[:4] == "Dist" and all(arguments.flag(None, o, False) is False for o in options):
        m.facts.modules.append(ModuleEvent(m.now(), module, "distributed"))
    if name != "compile":
        module.slots["module"] = module
    return module


def _observe(m: Machine, name: str, arguments: Arguments) -> Value:
    if name.startswith("clip_grad") and not _is_discarded(m):  # The norm that it returns is used.
        m.facts.observed.update(tensors_in(arguments.values()[:1]))
    if name.startswith("clip_grad"):
        bound = literal(arguments.get(1, "max_norm" if "norm" in name else "clip_value"))
        number = bound if isinstance(bound, int | float) else None
        m.facts.handlings.append(Handling(m.now(), "clip", None, number, _is_discarded(m)))
    m.facts.seeds += name in _SEEDING
    return m.unknown(grad=False)


def _scaler(m: Machine, name: str, arguments: Arguments) -> Value:
    """One that may be switched off, or that starts from a scale of its own, settles nothing."""
    plain = len(arguments.positional) < 2 and "init_scale" not in arguments.named
    return m.instance("scaler", enabled=Const(plain and arguments.flag(None, "enabled", True)))


def _checkpoint(m: Machine, name: str, arguments: Arguments) -> Value | None:
    function = arguments.get(0)
    if not function or arguments.flag(None, "use_reentrant", None) is not False:
        return None
    context, m.context = m.context, m.context._replace(indirect=True)
    named = {key: value for key, value in arguments.named.items() if key != "use_reentrant"}
    result = m.call(function, Arguments(arguments.positional[1:], named, arguments.rest))
    m.context = context
    return result


def _ask(m: Machine, name: str, arguments: Arguments) -> Value | None:
    first = arguments.get(0)
    if name == "device":
        return first if isinstance(first, Const) else m.number()
    if name == "is_tensor":
        return Const(True) if isinstance(first, Tensor) and first.kind == "tensor" else m.number()
    return m.number() if m.mode.enabled is None else Const(m.mode.enabled)


def _switch(m: Machine, name: str, arguments: Arguments) -> Value:
    """The object that `with` and decorators take. `set_grad_enabled` also acts at once."""
    flag = arguments.flag(0, "mode", True)
    enabled = {"no_grad": False, "enable_grad": True, "set_grad_enabled": flag}.get(name)
    if name == "inference_mode":
        enabled = None if flag is None else not flag
    inference = bool(flag) if name == "inference_mode" else m.mode.inference
    mode = Mode(None if enabled and inference else enabled, inference, m.now())
    switch = m.instance("switch", mode=Const(mode), previous=Const(m.mode))
    if name == "set_grad_enabled":
        switch.layer = name
        m.set(m.world, "mode", mode)
    elif arguments.values() and name != "inference_mode":
        return m.blur(*arguments.values())
    return switch


def _autograd(m: Machine, name: str, arguments: Arguments) -> Value | None:
    first = arguments.get(0, "outputs" if name == "grad" else "tensors")
    if name == "Variable":
        given = arguments.get(0, "data")
        result = tensors.as_leaf(m, name, given, arguments.flag(1, "requires_grad", False))
        how = "volatile" if "volatile" in arguments.named else name
        source = given.node if isinstance(given, Tensor) else result.node
        m.facts.legacy.append(Touch(m.now(), result, source, how=how))
        return result
    if name == "backward" and first:
        rest = Arguments(arguments.positional[1:], arguments.named, arguments.rest)
        autograd.backward(m, first, rest, arguments.get(None, "inputs"))
        return NONE
    wanted = arguments.get(1, "inputs")
    if name != "grad" or first is None or wanted is None:
        return None
    rest = Arguments(arguments.positional[2:], arguments.named, arguments.rest)
    autograd.backward(m, first, rest, wanted, accumulates=False)
    outputs, create_graph = tensors_in([first]), rest.flag(2, "create_graph", False)

    def slope() -> Tensor:
        if create_graph is not False:
            result = m.unknown(outputs)
            result.kind = "tensor"
            return result
        return autograd.cut(m, "autograd.grad", outputs)

    if isinstance(wanted, Sequence):
        return m.sequence([slope() for _ in wanted.items], wanted.exact, "tuple")
    return m.sequence([slope()], isinstance(wanted, Tensor) and wanted.kind == "tensor", "tuple")


def helper_method(m: Machine, helper: Instance, name: str, arguments: Arguments) -> Value | None:
    """A method of a `GradScaler` or of a distribution."""
    first = arguments.get(0)
    if helper.kind == "scaler":
        if literal(helper.slots["enabled"]):
            m.facts.handlings.append(Handling(m.now(), name, helper))
        if name == "scale" and isinstance(first, Tensor):
            return autograd.operate(m, "clone", [first])
        if name == "step" and first:
            if isinstance(first, Tensor):
                m.facts.steps.append(Step(m.now(), first, (), False))
                return NONE
            return m.call_method(first, "step", Arguments([]))
        return m.number()
    given = tensors_in([helper.slots["given"], *arguments.values()])
    if name == "sample":
        return autograd.cut(m, "sample", given)
    if name == "log_prob":
        return autograd.operate(m, "logaddexp", given, "tensor")
    if name == "rsample":
        sample = autograd.operate(m, "add", given, "tensor")
        sample.node.wide = min(sample.node.wide, 1)  # A covariance has one dimension more.
        return sample
    return m.unknown(given)


def mode_of(value: Value) -> Mode | None:
    if isinstance(value, Instance) and value.kind == "switch":
        mode: Mode = literal(value.slots["mode"])
        return mode
    return None


_ELSEWHERE: dict[str, Callable[[Machine, str, Arguments], Value | None]] = {
    "copy.deepcopy": _copy,
    **dict.fromkeys(
        ["einops.rearrange", "einops.repeat", "einops.layers.torch.Rearrange"], _einops
    ),
}
_BY_NAME: dict[str, Callable[[Machine, str, Arguments], Value | None]] = {
    **dict.fromkeys(SWITCHES, _switch),
    **dict.fromkeys(_TORCH_OBSERVERS | _SEEDING, _observe),
    **dict.fromkeys(["compile", "DataParallel", "DistributedDataParallel"], _wrap),
    **dict.fromkeys(["TensorDataset", "DataLoader"], data.loader),
    **dict.fromkeys(["device", "is_tensor", "is_grad_enabled"], _ask),
    "backward": _autograd,
    "checkpoint": _checkpoint,
    "Parameter": _parameter,
    "Buffer": _buffer,
    **dict.fromkeys(["weight_norm", "spectral_norm"], modules.normalise_weight),
    "GradScaler": _scaler,
}
