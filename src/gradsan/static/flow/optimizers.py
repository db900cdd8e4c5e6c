"""The optimizers of `torch.optim`."""

from gradsan.static.flow import autograd
from gradsan.static.flow.facts import Clear, Optimizer, Step
from gradsan.static.flow.machine import Machine
from gradsan.static.flow.modules import CONTENT
from gradsan.static.flow.values import (
    NONE,
    Arguments,
    Const,
    Instance,
    Mapping,
    Sequence,
    Tensor,
    Value,
    contents,
    tensors_in,
)


def make_optimizer(m: Machine, name: str, arguments: Arguments) -> Instance:
    optimizer = m.instance("optimizer", **{CONTENT: m.sequence([], kind="tuple")})
    optimizer.layer = name
    _add_parameters(m, optimizer, arguments.get(0, "params") or m.unknown())
    return optimizer


def _add_parameters(m: Machine, optimizer: Instance, group: Value) -> None:
    found: list[Tensor] = []
    queue = [group]
    for value in queue:
        m.spend(1)
        if isinstance(value, Mapping) and "params" in value.slots:
            queue.append(value.slots["params"])
        elif isinstance(value, Tensor):
            found += [value, *value.aliases]
        elif isinstance(value, Sequence):
            queue += value.items
        elif isinstance(value, Instance) and CONTENT in value.slots:
            queue.append(value.slots[CONTENT])
        elif not isinstance(value, Const):
            found.append(m.blur(value))
    hidden = {alias for tensor in found for alias in tensor.aliases}
    given = tuple((t, m.unknown().node if t in hidden else autograd.state(m, t)) for t in found)
    m.facts.optimizers.append(Optimizer(m.now(), optimizer, given))
    known = [*contents(optimizer.slots[CONTENT]), *found]
    m.set(optimizer, CONTENT, m.sequence(known, kind="tuple"))


def optimizer_method(
    m: Machine, optimizer: Instance, name: str, arguments: Arguments
) -> Value | None:
    leaves = tuple(tensors_in([optimizer.slots[CONTENT]]))
    known = all(leaf.kind == "tensor" and not leaf.aliases for leaf in leaves)
    m.spend(len(leaves) // 8)
    if name == "zero_grad":
        m.facts.clears.append(Clear(m.now(), optimizer, frozenset(leaves), True))
        if not known:
            m.facts.clears.append(Clear(m.now(), None, None, False, vague=True))
    elif name == "step":
        closure = arguments.get(0, "closure")
        mode = m.mode
        m.set(m.world, "mode", mode._replace(enabled=True))
        result = m.call(closure, Arguments([])) if closure else NONE
        m.set(m.world, "mode", mode)
        m.facts.steps.append(Step(m.now(), optimizer, leaves, known))
        return result
    elif name == "add_param_group" and arguments.positional:
        _add_parameters(m, optimizer, arguments.positional[0])
    elif name in ("state_dict", "load_state_dict"):
        return m.unknown()
    else:
        return None
    return NONE


def parameter_groups(m: Machine, optimizer: Instance) -> Value:
    group = m.mapping({"params": optimizer.slots[CONTENT]}, [m.number()])
    return m.sequence([group], exact=False, kind="members")
