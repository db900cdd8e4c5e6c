"""Lightning's `Trainer`, which calls a module's hooks in the order that is walked here."""

from gradsan.static.flow import containers, modules
from gradsan.static.flow.facts import ModuleEvent
from gradsan.static.flow.frameworks import lightning_module, loops
from gradsan.static.flow.frameworks.loops import Looping
from gradsan.static.flow.values import (
    NONE,
    Arguments,
    Const,
    External,
    Instance,
    Mapping,
    Mode,
    Sequence,
    Tensor,
    Value,
    contents,
    literal,
)

NAME = "lightning"
# With one of these, the loop is no longer the one that we know.
_LOOP = ("backward", "tbptt_split_batch")
_STAGES = {"validate": "validation", "test": "test", "predict": "predict"}


def make_trainer(m: Looping, arguments: Arguments) -> Instance:
    trainer = m.instance(NAME)
    trainer.settings = arguments
    loops.add_callbacks(m, trainer, arguments.get(None, "callbacks"))
    return trainer


def method(m: Looping, trainer: Instance, name: str, arguments: Arguments) -> Value | None:
    module = arguments.get(0, "model")
    if name == "save_checkpoint":
        return NONE
    if not (isinstance(module, Instance) and lightning_module.MARK in module.slots):
        return None
    if loops.overrides(module, _LOOP) or not (name == "fit" or name in _STAGES):
        return None
    run = _Run(m, trainer, module)
    run.prepare(name)
    if name == "fit":
        run.fit(arguments.get(1, "train_dataloaders"))
    else:
        run.evaluate(_STAGES[name], run.settings.flag(None, "inference_mode", True) is True)
    return loops.data(m)


def _optimizers_in(m: Looping, given: Value) -> tuple[list[Instance | Tensor], bool]:
    """Of what `configure_optimizers` returns, the optimizers, and whether they are all."""
    if isinstance(given, Mapping):
        return [loops.as_optimizer(m, containers.get_item(m, given, Const("optimizer")))], True
    if not isinstance(given, Sequence):
        return [loops.as_optimizer(m, given)], isinstance(given, Instance)
    if given.exact and len(given.items) == 2 and isinstance(given.items[0], Sequence):
        return _optimizers_in(m, given.items[0])  # The second list has the schedulers.
    # An unknown first item of two may be such a list.
    pair = given.kind == "tuple" and all(isinstance(item, Tensor) for item in given.items[:1])
    found = [optimizer for item in given.items for optimizer in _optimizers_in(m, item)[0]]
    return found, given.exact and not pair


def _is_followed(callback: Value) -> bool:
    """Whether all its code is the user's."""
    if not (isinstance(callback, Instance) and callback.cls):
        return False
    bases = (base.name for base in callback.cls.lineage if isinstance(base, External))
    return all(base.endswith(".Callback") for base in bases)


class _Run:
    """One call of `fit`, `validate`, `test` or `predict`."""

    def __init__(self, m: Looping, trainer: Instance, module: Instance) -> None:
        self.m, self.module = m, module
        self.settings = trainer.settings or Arguments([])
        given = [*contents(trainer.slots[loops.CALLBACKS])]
        self.callbacks = [c for c in given if isinstance(c, Instance) and _is_followed(c)]
        added = trainer.escaped or "callbacks" in trainer.slots
        self.disturbed = added or len(self.callbacks) < len(given)

    def hook(self, name: str, *given: Value) -> None:
        for callback in self.callbacks:
            if loops.own(callback, name):
                trainer = self.m.attribute(self.module, "trainer")
                loops.hook(self.m, callback, name, trainer, self.module, *given)
        loops.hook(self.m, self.module, name, *given)

    def prepare(self, stage: str) -> None:
        m = self.m
        self.hook("prepare_data")
        self.hook("setup", Const(stage))
        self.hook("configure_model")
        on_gpu = literal(self.settings.named.get("accelerator")) in ("gpu", "cuda")
        device = Const("cuda") if on_gpu else m.unknown()
        modules.method(m, self.module, "to", Arguments([], {"device": device}))
        self.disturbed |= loops.overrides(self.module, ("configure_callbacks", "optimizer_step"))

    def fit(self, loader: Value | None) -> None:
        m, module, step = self.m, self.module, loops.own(self.module, "training_step")
        with loops.making_optimizers(m, module):
            given = loops.hook(m, module, "configure_optimizers") or m.blur(module)
            optimizers, counted = _optimizers_in(m, given)
        m.set(module, lightning_module.OPTIMIZERS, m.sequence(optimizers, counted, "tuple"))
        self.hook("on_fit_start")
        self.hook("on_train_start")
        automatic = literal(m.attribute(module, "automatic_optimization"))
        by_turns = step is not None and "optimizer_idx" in loops.parameter_names(step)
        by_turns |= len(optimizers) > 1
        if step is None or automatic is None or (automatic and by_turns and not counted):
            m.escape([module])
            return
        if not automatic:  # The optimizers call it, at a time that we do not follow.
            for owner in (module, *self.callbacks):
                if unseen := loops.own(owner, "on_before_optimizer_step"):
                    m.lose_code(unseen)
        context, mode = m.context, m.mode
        mixed = self.settings.get(None, "precision") not in (None, Const(32), Const("32-true"))
        m.context = context._replace(indirect=context.indirect or mixed)
        m.set(m.world, "mode", Mode())
        for _ in loops.passes(m, loops.EPOCHS):
            self.hook("on_epoch_start")
            self.hook("on_train_epoch_start")
            for batch in loops.passes(m, loops.BATCHES, loader):
                self._train(self._transfer(batch), optimizers if automatic else [], by_turns)
            self.evaluate("validation", inference=False)
            self.hook("training_epoch_end", m.unknown())
            self.hook("on_train_epoch_end")
            self.hook("on_epoch_end")
        m.context = context
        m.set(m.world, "mode", mode)
        self.hook("on_train_end")
        self.hook("on_fit_end")

    def _transfer(self, batch: Value) -> Value:
        for name in lightning_module.TRANSFERS:
            batch = loops.hook(self.m, self.module, name, batch, self.m.number()) or batch
        return batch

    def _train(self, batch: Value, optimizers: list[Instance | Tensor], by_turns: bool) -> None:
        """One batch. With no `optimizers`, the module trains itself."""
        m, module, index = self.m, self.module, self.m.number("counter")
        if self.disturbed:
            loops.disturb(m, module)
        self.hook("on_train_batch_start", batch, index)
        if not optimizers:
            m.call_method(module, "training_step", Arguments([batch, index]))
        for turn, optimizer in enumerate(optimizers):
            if len(optimizers) > 1:
                with loops.acting(m, "lightning.toggle", loops.made_at(optimizer)):
                    lightning_module.toggle(m, module, optimizer)
            self._optimize(optimizer, Arguments([batch, index, *[Const(turn)] * by_turns]))
            if len(optimizers) > 1:
                lightning_module.untoggle(m, module)
        self.hook("on_train_batch_end", m.unknown(), batch, index)
        self.hook("on_batch_end")

    def _optimize(self, optimizer: Instance | Tensor, arguments: Arguments) -> None:
        m, module = self.m, self.module
        output = m.call_method(module, "training_step", arguments)
        output = loops.hook(m, module, "training_step_end", output) or output
        loss = loops.loss_in(m, output)
        if loss is None or lightning_module.MANUAL in module.slots:
            optimizer.escaped = True
            m.escape([output])
            return
        self.hook("on_before_zero_grad", optimizer)
        if loops.overrides(module, ("optimizer_zero_grad",)):
            m.facts.unseen.add("zero_grad")  # It clears no more than we do.
        loops.operate(m, NAME, optimizer, "zero_grad")
        self.hook("on_before_backward", loss)
        last = loops.own(module, "training_step_end") or loops.own(module, "training_step")
        loops.backward(m, NAME, loss, last)
        self.hook("on_after_backward")
        self.hook("on_before_optimizer_step", optimizer)
        loops.hook(m, module, "configure_gradient_clipping", optimizer)
        if self.settings.flag(None, "gradient_clip_val", False) is not False:
            loops.operate(m, NAME, optimizer, "clip")
        if loops.overrides(module, ("optimizer_step",)):
            m.facts.unseen.add("step")
            optimizer.escaped = True
        else:
            loops.operate(m, NAME, optimizer, "step")

    def evaluate(self, stage: str, inference: bool) -> None:
        """Within `fit`, autograd is off but inference mode is not on."""
        m, module, mode = self.m, self.module, self.m.mode
        step = loops.own(module, f"{stage}_step")
        if step is None:
            return
        with loops.acting(m, "lightning.evaluate", step.node):
            m.set(m.world, "mode", Mode(False, inference, m.now()))
        start, arms = len(m.facts.backwards), m.context.arms
        flags = {part: part.slots["training"] for part in modules.descendants(module)}
        for part in flags:
            m.set(part, "training", Const(False))
        for name in ("model_eval", "start", "epoch_start"):
            self.hook(f"on_{stage}_{name}")
        batch, index = self._transfer(loops.data(m)), m.number()
        self.hook(f"on_{stage}_batch_start", batch, index)
        output = m.call_method(module, f"{stage}_step", Arguments([batch, index]))
        self.hook(f"on_{stage}_batch_end", output, batch, index)
        self.hook(f"{stage}_epoch_end", m.unknown())
        for name in ("epoch_end", "end"):
            self.hook(f"on_{stage}_{name}")
        for part, flag in flags.items():
            m.set(part, "training", flag)
        m.facts.modules.append(ModuleEvent(m.now(), module, "train"))
        self.hook(f"on_{stage}_model_train")
        # A step that serves both stages calls backward under a condition that we could not decide.
        m.facts.backwards[start:] = [
            backward
            for backward in m.facts.backwards[start:]
            if backward.when.context.arms == arms or any(root.grad for root in backward.roots)
        ]
        m.set(m.world, "mode", mode)
