"""The ways into a framework: its names, its base classes, and a class that awaits its loop."""

from collections.abc import Collection, Iterable

from gradsan.static.flow import library
from gradsan.static.flow.frameworks import lightning, lightning_module, loops, transformers
from gradsan.static.flow.frameworks.loops import Looping
from gradsan.static.flow.values import (
    NONE,
    Arguments,
    Class,
    Definition,
    External,
    Function,
    Instance,
    Value,
)

_LIGHTNING = ("lightning.", "pytorch_lightning.")
PACKAGES = (*_LIGHTNING, "transformers.")
_TRAINERS = ("Trainer", "Seq2SeqTrainer")
# The callbacks of Lightning's that only watch.
_WATCHERS = ("Checkpoint", "EarlyStopping", "Monitor", "ProgressBar", "ModelSummary", "Timer")
_STEPS = {
    "lightning": ("training_step",),
    "transformers": ("compute_loss", "training_step", "create_optimizer"),
}
STEP_NAMES = {name for names in _STEPS.values() for name in names}


def call(m: Looping, name: str, arguments: Arguments) -> Value | None:
    """A call of a name from one of the `PACKAGES`."""
    last = name.rpartition(".")[2]
    if name.startswith(_LIGHTNING):
        if last == "Trainer":
            return lightning.make_trainer(m, arguments)
        if name.endswith(".Trainer.from_argparse_args"):
            return lightning.make_trainer(m, Arguments([], arguments.named, m.unknown()))
        return m.instance("callback") if last.endswith(_WATCHERS) else None
    if last in _TRAINERS:
        return transformers.initialise(m, m.instance(transformers.NAME), arguments)
    if last.startswith("get_") and "_schedule" in last:
        return library.call(
            m, "torch.optim.lr_scheduler.LambdaLR", _optimizer_first(last, arguments)
        )
    if ".modeling_outputs." in name and not arguments.positional and not arguments.rest:
        output = m.instance("output")
        output.slots.update(arguments.named)
        return output
    return m.instance("callback") if last.endswith("Callback") else None


def _optimizer_first(maker: str, arguments: Arguments) -> Arguments:
    return Arguments(arguments.positional[maker == "get_scheduler" :], arguments.named)


def _framework_of(base: str) -> str:
    last = base.rpartition(".")[2]
    if base.startswith(_LIGHTNING):
        return lightning.NAME if last == "LightningModule" else ""
    return transformers.NAME if base.startswith(PACKAGES) and last in _TRAINERS else ""


def adopt(instance: Instance, bases: list[str]) -> None:
    """`bases` are those that are not torch's. One of a third party may change anything."""
    found = {_framework_of(base) for base in bases}
    if found == {lightning.NAME}:
        instance.kind, instance.layer, instance.foreign = (
            "module",
            instance.layer or "Module",
            False,
        )
        instance.slots[lightning_module.MARK] = NONE
    elif found == {transformers.NAME} and not instance.kind:
        instance.kind = transformers.NAME


def attribute(m: Looping, instance: Instance, name: str) -> Value | None:
    marked = lightning_module.MARK in instance.slots
    return lightning_module.attribute(m, instance, name) if marked else None


def method(m: Looping, instance: Instance, name: str, arguments: Arguments) -> Value | None:
    if lightning_module.MARK in instance.slots:
        return lightning_module.method(m, instance, name, arguments)
    if instance.kind == lightning.NAME:
        return lightning.method(m, instance, name, arguments)
    if instance.kind == transformers.NAME:
        return transformers.method(m, instance, name, arguments)
    return None


def _external_bases(cls: Class) -> list[str]:
    return [base.name for base in cls.lineage if isinstance(base, External)]


def steps_of(cls: Class) -> list[Definition]:
    frameworks = map(_framework_of, _external_bases(cls))
    members = (cls.find(name) for each in frameworks for name in _STEPS.get(each, ()))
    return [member.node for member in members if isinstance(member, Function)]


def awaiting(classes: Collection[Class], executed: Collection[Definition]) -> list[Class]:
    """Those with a step that was not seen to run. A base class is run as part of its heirs."""
    found = []
    for cls in classes:
        steps = steps_of(cls)
        if steps and not any(step in executed for step in steps):
            found.append(cls)
    return [cls for cls in found if not any(cls in other.lineage for other in found)]


def drive(m: Looping, cls: Class, neighbours: Iterable[Class]) -> None:
    """Build `cls` with unknown arguments and train it. A callback among `neighbours` may join."""
    m.at = m.statement = cls.node
    instance = m.call(cls, Arguments([], rest=m.unknown()))
    if not isinstance(instance, Instance):
        return
    is_trainer = instance.kind == transformers.NAME
    trainer = instance if is_trainer else lightning.make_trainer(m, Arguments([]))
    if any(base.endswith("Callback") for c in neighbours for base in _external_bases(c)):
        loops.add_callbacks(m, trainer, m.unknown())
    if is_trainer:
        m.call_method(trainer, "train", Arguments([]))
    else:
        m.call_method(trainer, "fit", Arguments([instance]))
