"""Autograd's own rules, on stand-ins: what an operation records, and what backward reaches."""

from collections.abc import Iterable

from gradsan.semantics import operations as ops
from gradsan.static.flow import shapes
from gradsan.static.flow.facts import Backward, Clear, Step, Touch, Write
from gradsan.static.flow.machine import Machine
from gradsan.static.flow.values import (
    NODE,
    Arguments,
    Instance,
    Kind,
    Node,
    Storage,
    Tensor,
    Value,
    ancestry,
    certain_inputs,
    possible_inputs,
    tensors_in,
)

_HOLDING = ops.HOLDING | {"index"}
_KEEPS_RESULT = ops.SAVES_RESULT | ops.ALSO_SAVES_RESULT
_KEEPS_INPUT = ops.SAVES_INPUT | ops.ALSO_SAVES_INPUT
_KINDS: tuple[Kind, ...] = ("tensor", "unknown", "array", "number")


def state(m: Machine, tensor: Tensor) -> Node:
    """The tensor's present state. A view follows the writes to its base."""
    base = tensor.base
    if base is not None and base.node is not tensor.base_node:
        now = base.node
        m.set(tensor, NODE, Node("view", m.now(), now.grad, (now,), bindings=tensor.node.bindings))
        tensor.base_node = now
    return tensor.node


def create(m: Machine, op: str, grad: bool | None, sources: Iterable[Node] = ()) -> Tensor:
    """A new leaf."""
    node = Node(op, m.now(), grad, tuple(sources))
    tensor = node.leaf = m.wrap(node)
    tensor.storage.inference = node.when if m.mode.inference else None
    return tensor


def _record(m: Machine, op: str, operands: list[Tensor], storage: Storage) -> Node:
    inputs = tuple([state(m, operand) for operand in operands])
    grads = [node.grad for node in inputs]
    grad = True if True in grads else None if None in grads else False
    node = Node(op, m.now(), grad, inputs)
    if grad is not False and not m.mode.enabled:
        node.grad = m.mode.enabled
        if node.grad is False:
            node.cut, node.constants = "no_grad", (m.mode.switched,)
    elif grad and op in ops.FLAT:
        node.cut = "flat"
    elif grad and op in _HOLDING:
        node.holds, node.saved = True, () if m.context.indirect else _saved(node, operands, storage)
    known = [n for n, operand in zip(inputs, operands, strict=True) if operand.kind != "number"]
    if known and all(n.dtype == known[0].dtype for n in known):
        kept = op in ops.MOVES or not (m.context.indirect or known[0].dtype == "integer")
        node.dtype = known[0].dtype if kept else None
    if known and all(n.device == known[0].device for n in known):
        node.device = known[0].device
    node.wide = shapes.width(op, inputs)
    m.facts.nodes.append(node)
    return node


def _saved(node: Node, operands: list[Tensor], result: Storage) -> tuple[tuple[Storage, Node], ...]:
    op, inputs = node.op, node.inputs
    first, second, own = op in _KEEPS_INPUT, False, op in _KEEPS_RESULT
    if len(inputs) > 1:
        if op in ops.PRODUCTS:
            first, second = first or bool(inputs[1].grad), bool(inputs[0].grad)
        elif op == "div":  # A number is divided by way of the reciprocal.
            first = second = operands[0].kind == "tensor"
            first &= bool(inputs[1].grad)
        elif op == "pow":
            own = bool(inputs[1].grad)
        else:
            second = op in ops.ALSO_SAVES_SECOND and bool(inputs[0].grad)
    saved = [(result, node)] if own else []
    for position in [0] * first + [1] * second:
        operand = operands[position]
        if operand.kind != "array" and not shapes.may_be_copied(op, operands, position):
            saved.append((operand.storage, inputs[position]))
    return tuple(saved)


def operate(m: Machine, op: str, operands: list[Tensor], kind: Kind | None = None) -> Tensor:
    """A differentiable operation with a result of its own."""
    storage = Storage()
    node = _record(m, op, operands, storage)
    if kind is None:
        kinds = [operand.kind for operand in operands]
        kind = next((kind for kind in _KINDS if kind in kinds), "number")
    if m.mode.inference and kind == "tensor":
        storage.inference = node.when
    result = Tensor(m.time, {NODE: node}, kind=kind, storage=storage)
    shapes.inherit(op, result, operands)
    return result


def view(m: Machine, op: str, tensor: Tensor) -> Tensor:
    result = operate(m, op, [tensor])
    result.storage, result.untracked = tensor.storage, tensor.untracked
    result.slots[shapes.LAYOUT] = shapes.of_view(op, tensor)
    if m.mode.enabled or tensor.node.grad is False:
        result.base = tensor.base or tensor
        result.base_node = result.base.node
        result.sibling_of = tensor.sibling_of
    return result


def cut(m: Machine, how: str, operands: list[Tensor], kind: Kind = "tensor") -> Tensor:
    """A value computed from `operands` that passes no gradient back to them."""
    inputs = tuple([state(m, operand) for operand in operands])
    node = Node(how, m.now(), False, inputs)
    if any(source.grad is not False for source in inputs):
        node.cut = how
    m.facts.nodes.append(node)
    result = m.wrap(node, kind)
    if m.mode.inference and kind == "tensor":
        result.storage.inference = node.when
    return result


def alias(m: Machine, how: str, tensor: Tensor, kind: Kind = "tensor") -> Tensor:
    """The same memory without the history."""
    result = cut(m, how, [tensor], kind)
    result.storage = tensor.storage
    result.untracked = tensor.untracked or how in ("data", "numpy")
    result.node.dtype, result.node.device = tensor.node.dtype, tensor.node.device
    result.slots[shapes.LAYOUT] = shapes.layout(tensor)
    return result


def set_requires_grad(m: Machine, tensor: Tensor, wanted: bool | None, how: str = "freeze") -> None:
    for other in tensor.aliases:
        m.forget_state(other)
    old = state(m, tensor)
    if wanted is old.grad or (wanted is None and old.has_history):
        return
    node = Node("requires_grad" if wanted else how, m.now(), wanted, (old,), leaf=tensor)
    node.dtype, node.device, node.wide = old.dtype, old.device, old.wide
    if wanted is False:
        node.cut = how
    elif old.grad is None and old.leaf is None:  # It may have had history, which then stays.
        node.inputs, node.maybe, node.leaf, node.grad = (), (old,), None, wanted
    tensor.base = None
    m.set(tensor, NODE, node)


def write(
    m: Machine, op: str, tensor: Tensor, operands: list[Tensor], layer: Instance | None = None
) -> Tensor:
    """Change `tensor` in place."""
    before = state(m, tensor)
    base = tensor.base or tensor
    base_before, when = base.node, m.now()
    after = _record(m, op, [tensor, *operands], tensor.storage)
    # An operation in place copies its own input if it needs it.
    after.saved = tuple(pair for pair in after.saved if pair[1] is not before)
    if after.holds and op in ops.IN_PLACE_SAVES_RESULT and not m.context.indirect:
        after.saved = ((tensor.storage, after),)
    after.wide, after.dtype, after.device = before.wide, before.dtype, before.device
    after.bindings = before.bindings
    sources = after.inputs[1:]
    m.facts.writes.append(
        Write(when, op, tensor, tensor.storage, before, base_before, after, sources, m.mode, layer)
    )
    _note_gradient_use(m, op, tensor, sources)
    if after.grad is not before.grad and m.mode.enabled is not False:
        for other in filter(None, (*tensor.aliases, base.overlaps)):
            m.forget_state(other.base or other)
    keeps_state = m.mode.enabled is False and before.grad is not False
    if not (keeps_state or (base_before.leaf and base_before.grad)):
        m.set(tensor, NODE, after)
        if base is not tensor:
            whole = Node("setitem", after.when, after.grad, (base_before, after))
            whole.bindings = base_before.bindings
            m.set(base, NODE, whole)
            tensor.base_node = whole
    return tensor


def _note_gradient_use(m: Machine, op: str, tensor: Tensor, sources: tuple[Node, ...]) -> None:
    if owner := tensor.storage.gradient_of:
        clear_gradient(m, owner, certain=op == "zero")
    elif op in ("add", "sub", "copy"):
        note_update(m, tensor.storage, sources)


def note_update(m: Machine, storage: Storage, sources: Iterable[Node]) -> None:
    """New values in `storage` are a step by hand if they come from its own gradient."""
    if not m.facts.grad_reads:
        return
    start = m.facts.backwards[-1].when.time if m.facts.backwards else 0
    recent = ancestry(sources, lambda node: node.inputs if node.when.time > start else ())
    m.spend(len(recent) // 8)
    for read in reversed(m.facts.grad_reads):
        if read.when.time < start:
            break
        if read.result in recent and read.tensor.storage is storage and read.node.leaf:
            m.facts.steps.append(Step(m.now(), read.tensor, (read.tensor,), True, manual=True))
            break


def clear_gradient(m: Machine, tensor: Tensor, certain: bool) -> None:
    known = tensor.kind == "tensor" and not tensor.aliases
    m.facts.clears.append(Clear(m.now(), tensor, frozenset([tensor]) if known else None, certain))


def gradient(m: Machine, tensor: Tensor) -> Tensor:
    """`tensor.grad`."""
    grad = None if m.world.slots.get("create_graph") is not False else False
    result = m.wrap(Node("grad", m.now(), grad), "tensor" if tensor.kind == "tensor" else "unknown")
    result.storage.gradient_of = tensor
    m.facts.grad_reads.append(Touch(result.node.when, tensor, state(m, tensor), result.node))
    return result


def backward(
    m: Machine,
    outputs: Value,
    arguments: Arguments,
    wanted: Value | None,
    accumulates: bool = True,
    direct: bool = True,
) -> Backward:
    """`arguments` are those of `Tensor.backward`: gradient, retain_graph and create_graph."""
    roots = tuple(state(m, tensor) for tensor in tensors_in([outputs]))
    create_graph = arguments.flag(2, "create_graph", False)
    retains = arguments.flag(1, "retain_graph", create_graph)
    possible = ancestry(roots, possible_inputs)
    certain = ancestry([root for root in roots if root.grad], certain_inputs)
    targets = tuple(tensors_in([wanted])) if wanted else ()
    if wanted:
        certain = _leading_to({target.node for target in targets}, certain)
    m.spend(len(possible) // 4)
    if accumulates and create_graph is not False:
        m.set(m.world, "create_graph", None)
    names = ("gradient", "grad_tensors", "grad_outputs")
    seeded = any(arguments.get(0, name) for name in names)
    fact = Backward(
        m.now(), roots, certain, possible, retains, accumulates, seeded, direct, targets
    )
    m.facts.backwards.append(fact)
    return fact


def _leading_to(targets: set[Node], users: dict[Node, Node | None]) -> dict[Node, Node | None]:
    """Backward runs only the nodes between its roots and its `inputs`."""
    running = {node for node in targets if node.leaf}
    for node in sorted(users, key=lambda node: node.when.time):
        if any(source in running or source in targets for source in certain_inputs(node)):
            running.add(node)
    return {node: user for node, user in users.items() if node in running}
