"""What the frameworks' loops have in common: passes, hooks, and acts that have no line."""

import ast
from collections.abc import Iterator
from contextlib import contextmanager

from gradsan.source.files import Placed
from gradsan.static.flow import autograd, containers, modules, optimizers
from gradsan.static.flow.facts import Clear, Handling, Step
from gradsan.static.flow.machine import Machine
from gradsan.static.flow.values import (
    NODE,
    NONE,
    Arguments,
    Const,
    Function,
    Instance,
    Mapping,
    Moment,
    Sequence,
    Stream,
    Tensor,
    Value,
    contents,
)

EPOCHS, BATCHES = ast.Pass(), ast.Pass()  # They stand for the loops' statements.
CALLBACKS = "#callbacks"
# By the name of the framework's function, what it does with the user's line that stands for it.
_ACTS = {
    "lightning.backward": "Lightning calls backward on this result",
    "lightning.step": "Lightning steps this optimizer",
    "lightning.toggle": "Lightning freezes the others' weights while it trains with this optimizer",
    "lightning.evaluate": "Lightning evaluates with autograd off",
    "transformers.backward": "the Trainer calls backward on this loss",
    "transformers.step": "the Trainer steps its optimizer",
}


class Looping(Machine):
    def laps(self, loop: ast.AST, iterable: Value) -> Iterator[Value]:
        raise NotImplementedError


def hidden_act(moment: Moment) -> str:
    """What a framework does at `moment`, in words. Nothing, if the user's own code acts."""
    return _ACTS.get(moment.context.function, "")


@contextmanager
def acting(m: Machine, act: str, place: Placed | None) -> Iterator[None]:
    at, context = m.at, m.context
    m.at, m.context = place or at, context._replace(function=act)
    yield
    m.at, m.context = at, context


def passes(m: Looping, loop: ast.AST, loader: Value | None = None) -> Iterator[Value]:
    """Batches of unknown origin are taken to be data, which has no history."""
    context = m.context
    yield from m.laps(loop, loader if isinstance(loader, Stream) else Stream(lambda: data(m)))
    m.context = context


def data(m: Machine) -> Tensor:
    return m.unknown(grad=False)


def own(instance: Value, name: str) -> Function | None:
    """The method, if the user's classes define it."""
    member = instance.cls.find(name) if isinstance(instance, Instance) and instance.cls else None
    return member if isinstance(member, Function) else None


def overrides(instance: Instance, names: tuple[str, ...]) -> bool:
    cls = instance.cls
    return any(name in instance.slots or (cls and cls.find(name)) for name in names)


def hook(m: Machine, instance: Instance, name: str, *given: Value) -> Value | None:
    if not overrides(instance, (name,)):
        return None
    return m.call_method(instance, name, Arguments([*given]))


def parameter_names(function: Function) -> list[str]:
    given = function.node.args
    return [argument.arg for argument in (*given.args[1:], *given.kwonlyargs)]


def _return_of(function: Function, loss: Tensor) -> ast.Return | None:
    """The `return` that follows the making of `loss`, or else the last: guards come first."""
    returns, pending = [], list(ast.iter_child_nodes(function.node))
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Return):
            returns += [node] if node.value and not isinstance(node.value, ast.Constant) else []
        elif not isinstance(node, ast.expr | ast.FunctionDef | ast.ClassDef):
            pending += ast.iter_child_nodes(node)
    returns = [node for node in returns if not isinstance(node.value, ast.Tuple)] or returns
    made = next((w for w in loss.node.when.stack() if w.context.definition is function.node), None)
    later = [node for node in returns if made and node.lineno >= made.statement.lineno]
    return later[-1] if later else next(iter(returns), None)


def loss_in(m: Machine, output: Value) -> Tensor | None:
    """The loss in what a step returns: itself, or its entry `loss`."""
    if isinstance(output, Mapping):
        output = containers.get_item(m, output, Const("loss"))
    if isinstance(output, Const):
        return None
    return output if isinstance(output, Tensor) else m.blur(output)


def backward(m: Machine, framework: str, loss: Tensor, step: Function | None) -> None:
    """`step` has returned the loss."""
    with acting(m, f"{framework}.backward", _return_of(step, loss) if step else None):
        autograd.backward(m, loss, Arguments([]), None, direct=False)


def made_at(optimizer: Value) -> Placed | None:
    made = optimizer.node.when if isinstance(optimizer, Tensor) else None
    made = optimizer.made if isinstance(optimizer, Instance) else made
    return made.at if made else None


def as_optimizer(m: Machine, value: Value) -> Instance | Tensor:
    """One of torch's, or else an unknown one."""
    if isinstance(value, Tensor) or (isinstance(value, Instance) and value.kind == "optimizer"):
        return value
    return m.blur(value)


def operate(m: Machine, framework: str, optimizer: Instance | Tensor, method: str) -> None:
    """The framework's `zero_grad`, `clip` or `step`."""
    with acting(m, f"{framework}.step", made_at(optimizer)):
        if method == "clip":
            m.facts.handlings.append(Handling(m.now(), "clip", None))
        elif isinstance(optimizer, Instance):
            optimizers.optimizer_method(m, optimizer, method, Arguments([]))
        elif method == "step":
            m.facts.steps.append(Step(m.now(), optimizer, (), False))
        else:
            m.facts.clears.append(Clear(m.now(), optimizer, None, True))


def weights_of(model: Value) -> list[Tensor]:
    return modules.parameters(model) if isinstance(model, Instance) else []


@contextmanager
def making_optimizers(m: Machine, model: Value) -> Iterator[None]:
    """Unknown code that gets the weights here is an optimizer's maker, and freezes none."""
    trained = {weight: weight.node for weight in weights_of(model) if weight.node.grad}
    yield
    for weight, node in trained.items():
        if weight.node.op == "forgotten" and weight.node.maybe == (node,):
            m.set(weight, NODE, node)


def add_callbacks(m: Machine, trainer: Instance, given: Value | None) -> None:
    """Keep those that are not the framework's own, which only watch."""
    found = [*contents(given)] if isinstance(given, Sequence) else [given] if given else []
    kept = [c for c in found if c != NONE and getattr(c, "kind", "") != "callback"]
    earlier = contents(trainer.slots.get(CALLBACKS, NONE))
    m.set(trainer, CALLBACKS, m.sequence([*earlier, *kept], kind="tuple"))


def disturb(m: Machine, owner: Value) -> None:
    """Between two steps, unseen code may reset what `owner` keeps, and train other weights."""
    if not isinstance(owner, Instance):
        return
    m.facts.unseen |= {"train", "grad", "zero_grad"}
    for part in modules.descendants(owner):
        m.spend(1)
        for key, value in list(part.slots.items()):
            if key.startswith("#") or key == "training":
                continue
            if isinstance(value, Tensor) and value.parameter:
                value.escaped = True
                if not value.node.grad:
                    m.forget_state(value)
            elif isinstance(value, Tensor | Const | Sequence | Mapping):
                m.set(part, key, m.blur(value))
