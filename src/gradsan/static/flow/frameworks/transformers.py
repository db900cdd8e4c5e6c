"""The `Trainer` of transformers, and the methods that its subclasses inherit."""

from gradsan.static.flow import autograd, containers, modules, optimizers
from gradsan.static.flow.facts import Clear
from gradsan.static.flow.frameworks import loops
from gradsan.static.flow.frameworks.loops import Looping
from gradsan.static.flow.values import (
    NONE,
    Arguments,
    Const,
    Instance,
    Mapping,
    Mode,
    Sequence,
    Tensor,
    Value,
    contents,
)

NAME = "transformers"
# With one of these, the loop is no longer the one that we know.
_LOOP = ("_inner_training_loop", "_run_epoch", "_wrap_model")
_BETWEEN_STEPS = ("_maybe_log_save_evaluate", "evaluate", "evaluation_loop", "_save_checkpoint")
# These change nothing that bears on training.
_IDLE = {"log", "log_metrics", "save_metrics", "save_model", "save_state", "push_to_hub"}
_IDLE |= {"evaluate", "predict", "remove_callback", "create_scheduler", "get_decay_parameter_names"}
_IDLE |= {"is_world_process_zero", "is_local_process_zero"}


def initialise(m: Looping, trainer: Instance, arguments: Arguments) -> Instance:
    model, pair = arguments.get(0, "model") or NONE, arguments.get(None, "optimizers")
    if not modules.is_module(model) or "compute_loss_func" in arguments.named:
        model = m.blur(model)
    optimizer = containers.get_item(m, pair, Const(0)) if pair else NONE
    for name, value in {"model": model, "optimizer": optimizer}.items():
        m.set(trainer, name, value)
    # A subclass passes on what it is given, and we take that to hold no callback unless named.
    loops.add_callbacks(m, trainer, arguments.named.get("callbacks"))
    m.escape([value for name, value in arguments.named.items() if name.startswith("compute_")])
    return trainer


def method(m: Looping, trainer: Instance, name: str, arguments: Arguments) -> Value | None:
    first = arguments.get(0, "model")
    match name:
        case "__init__":
            initialise(m, trainer, arguments)
        case "train" if not loops.overrides(trainer, _LOOP):
            _train(m, trainer)
        case "training_step" if first:
            return _training_step(m, trainer, first, arguments.get(1, "inputs") or loops.data(m))
        case "compute_loss" if first:
            return _compute_loss(m, first, arguments.flag(2, "return_outputs", False))
        case "create_optimizer_and_scheduler":
            m.call_method(trainer, "create_optimizer", Arguments([]))
        case "create_optimizer":
            return _create_optimizer(m, trainer)
        case "add_callback":
            loops.add_callbacks(m, trainer, arguments.get(0, "callback"))
        case "_prepare_inputs" | "_prepare_input":
            return arguments.get(0, "inputs")
        case "compute_loss_context_manager" | "autocast_smart_context_manager":
            return m.instance("switch", mode=Const(m.mode), previous=Const(m.mode))
        case _:
            return loops.data(m) if name in _IDLE else None
    return loops.data(m)


def _create_optimizer(m: Looping, trainer: Instance) -> Value:
    if m.attribute(trainer, "optimizer") == NONE:
        weights = m.call_method(m.attribute(trainer, "model"), "parameters", Arguments([]))
        with loops.acting(m, "transformers.step", None):
            m.set(trainer, "optimizer", optimizers.make_optimizer(m, "AdamW", Arguments([weights])))
    return m.attribute(trainer, "optimizer")


def _train(m: Looping, trainer: Instance) -> None:
    model = m.attribute(trainer, "model")
    with loops.making_optimizers(m, model):
        m.call_method(trainer, "create_optimizer_and_scheduler", Arguments([m.number()]))
        optimizer = loops.as_optimizer(m, m.attribute(trainer, "optimizer"))
    callbacks = [*contents(trainer.slots.get(loops.CALLBACKS, NONE))]
    disturbed = callbacks or loops.overrides(trainer, (*_BETWEEN_STEPS, "callback_handler"))
    mode = m.mode
    m.set(m.world, "mode", Mode())
    for batch in loops.passes(m, loops.BATCHES):
        if disturbed:
            loops.disturb(m, trainer)
        m.call_method(trainer, "training_step", Arguments([model, batch, m.number()]))
        loops.operate(m, NAME, optimizer, "clip")
        loops.operate(m, NAME, optimizer, "step")
        m.facts.clears.append(Clear(m.now(), None, None, True))  # Those of the whole model.
        loops.hook(m, trainer, "log", m.unknown())
    m.set(m.world, "mode", mode)


def _training_step(m: Looping, trainer: Instance, model: Value, inputs: Value) -> Value:
    m.call_method(model, "train", Arguments([]))
    inputs = m.call_method(trainer, "_prepare_inputs", Arguments([inputs]))
    given = Arguments([model, inputs], {"num_items_in_batch": m.number()})
    loss = loops.loss_in(m, m.call_method(trainer, "compute_loss", given)) or m.unknown()
    loops.backward(m, NAME, loss, loops.own(trainer, "compute_loss") or loops.own(model, "forward"))
    return autograd.alias(m, "detach", loss)


def _compute_loss(m: Looping, model: Value, with_outputs: bool | None) -> Value:
    """The model is given those columns of the data that its `forward` names, labels among them."""
    forward = loops.own(model, "forward")
    columns: dict[str, Value] = {}
    for name in loops.parameter_names(forward) if forward else ():
        column = columns[name] = loops.data(m)
        column.kind = "tensor" if name in ("labels", "label") else "unknown"
    outputs = m.call(model, Arguments([], columns, None if forward else loops.data(m)))
    loss: Value
    if isinstance(outputs, Instance) and outputs.kind == "output":
        loss = m.attribute(outputs, "loss")
    elif isinstance(outputs, Mapping | Sequence):
        loss = containers.get_item(m, outputs, Const("loss" if isinstance(outputs, Mapping) else 0))
    else:
        loss = m.blur(outputs)
    if not isinstance(loss, Tensor):
        loss = m.blur(outputs)
    if with_outputs is None:
        return m.blur(loss, outputs)
    return m.sequence([loss, outputs], kind="tuple") if with_outputs else loss
