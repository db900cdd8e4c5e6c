"""What a `LightningModule` inherits."""

from gradsan.static.flow import autograd, library, modules
from gradsan.static.flow.frameworks import loops
from gradsan.static.flow.machine import Machine
from gradsan.static.flow.values import (
    NONE,
    Arguments,
    Const,
    Instance,
    Sequence,
    Tensor,
    Value,
    contents,
    tensors_in,
)

MARK = "#lightning"  # The slot that every such module has.
OPTIMIZERS = "#optimizers"  # Inexact if their number is unknown. Absent before a `fit`.
TRANSFERS = ("on_before_batch_transfer", "transfer_batch_to_device", "on_after_batch_transfer")
MANUAL = "#manual"  # It has called `manual_backward`, whatever we took its setting to be.
_TOGGLED = "#toggled"
_NUMBERS = {"device", "dtype", "current_epoch", "global_step", "global_rank", "local_rank"}
_SETTINGS = {"hparams", "hparams_initial", "logger", "loggers", "on_gpu"}
# These keep nothing that has a history, and change nothing.
_IDLE = {"log", "log_dict", "print", "save_hyperparameters", "lr_schedulers", "setup", "teardown"}


def attribute(m: Machine, module: Instance, name: str) -> Value | None:
    if name in _NUMBERS:
        return m.number()
    if name in _SETTINGS:
        return loops.data(m)
    if name == "automatic_optimization":
        return Const(True)
    if name != "trainer":
        return None
    trainer = m.unknown()
    if OPTIMIZERS in module.slots:
        trainer.slots["optimizers"] = module.slots[OPTIMIZERS]
    return trainer


def method(m: Machine, module: Instance, name: str, arguments: Arguments) -> Value | None:
    if name in TRANSFERS:
        return arguments.get(0, "batch")
    if name in _IDLE or name.startswith("on_"):
        return loops.data(m)
    return _act(m, module, name, arguments)


def _act(m: Machine, module: Instance, name: str, arguments: Arguments) -> Value | None:
    first = arguments.get(0)
    match name:
        case "all_gather":
            return m.unknown(arguments.values())
        case "optimizers":
            return _optimizers(m, module)
        case "manual_backward" if isinstance(first, Tensor) and not loops.own(module, "backward"):
            options = Arguments(arguments.positional[1:], arguments.named, arguments.rest)
            loops.hook(m, module, "on_before_backward", first)
            m.set(module, MANUAL, NONE)
            fitting = OPTIMIZERS in module.slots  # Else a hook may clear the gradients unseen.
            autograd.backward(m, first, options, options.get(3, "inputs"), direct=fitting)
            loops.hook(m, module, "on_after_backward")
        case "toggle_optimizer" if first:
            toggle(m, module, first)
        case "toggled_optimizer":
            toggle(m, module, m.unknown())
        case "untoggle_optimizer":
            untoggle(m, module)
        case "clip_gradients":
            bound = arguments.get(1, "gradient_clip_val") or m.number()
            library.call(m, "torch.nn.utils.clip_grad_norm_", Arguments([NONE, bound]))
        case "freeze" | "unfreeze":
            flag = Arguments([Const(name == "unfreeze")])
            modules.method(m, module, "requires_grad_", flag)
            m.call_method(module, "train", flag)
        case _:
            return None
    return NONE


def _optimizers(m: Machine, module: Instance) -> Value:
    found = module.slots.get(OPTIMIZERS)
    if not (isinstance(found, Sequence) and found.exact):
        return m.blur(found or NONE)
    return found.items[0] if len(found.items) == 1 else m.sequence(found.items)


def toggle(m: Machine, module: Instance, optimizer: Value) -> None:
    """Freeze the weights that only the other optimizers hold."""
    every = [*contents(module.slots.get(OPTIMIZERS, NONE))]
    known = [other for other in every if isinstance(other, Instance)]
    if optimizer not in known or len(known) < len(every):
        for weight in modules.parameters(module):
            m.forget_state(weight)
        return
    held = {other: tensors_in([other.slots[modules.CONTENT]]) for other in known}
    mine = {weight for other in known if other is optimizer for weight in held[other]}
    others = [w for weights in held.values() for w in weights if w not in mine]
    frozen = [weight for weight in others if weight.node.grad and not weight.aliases]
    m.spend(len(others) // 4)
    for weight in others:
        if weight.aliases:
            autograd.set_requires_grad(m, weight, None)
    for weight in frozen:
        autograd.set_requires_grad(m, weight, False)
    m.set(module, _TOGGLED, m.sequence(frozen, kind="tuple"))


def untoggle(m: Machine, module: Instance) -> None:
    toggled = module.slots.get(_TOGGLED, NONE)
    if isinstance(toggled, Sequence) and toggled.exact:
        for weight in tensors_in([toggled]):
            autograd.set_requires_grad(m, weight, True)
    elif toggled != NONE:
        for weight in modules.parameters(module):
            m.forget_state(weight)
    m.set(module, _TOGGLED, m.sequence([], kind="tuple"))
