"""Stand-ins for a program's values, and the graph of how its tensors come from one another.

Wherever a field is `bool | None`, None means that the source does not tell.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from gradsan.source.files import Placed, Source
from gradsan.source.modules import Module
from gradsan.source.outline import Outline

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class Arm(NamedTuple):
    """One side of a condition whose outcome is unknown, on one occasion."""

    test: ast.AST
    taken: bool
    occasion: int


class Lap(NamedTuple):
    """One pass through a loop."""

    loop: ast.AST
    occasion: int
    number: int
    sampled: bool  # The loop is long, or of unknown length, and a few passes stand for all.


class Context(NamedTuple):
    function: str = ""
    definition: Definition | None = None
    caller: Moment | None = None
    model: Moment | None = None  # The outermost call of a model that this is within.
    depth: int = 0
    arms: tuple[Arm, ...] = ()
    laps: tuple[Lap, ...] = ()
    caught: bool = False  # An error here is expected by a handler.
    guessed: bool = False  # This is a use of one of several objects, which it may never be.
    indirect: bool = False  # Autocast or a hook may save copies in the place of tensors.


class Moment(NamedTuple):
    """When, where and under what conditions something happened."""

    time: int
    at: Placed
    statement: ast.stmt
    context: Context

    def stack(self) -> Iterator[Moment]:
        """This moment, then the calls that led to it."""
        moment: Moment | None = self
        while moment:
            yield moment
            moment = moment.context.caller


class Mode(NamedTuple):
    """Whether autograd records."""

    enabled: bool | None = True
    inference: bool = False
    switched: Moment | None = None


class Binding(NamedTuple):
    """A value was assigned to a variable, attribute or item."""

    when: Moment
    target: ast.expr
    holder: Holder


@dataclass(eq=False, slots=True)
class Node:
    """One state of a tensor. Unlike autograd's graph, this one goes on through cuts."""

    op: str
    when: Moment
    grad: bool | None  # Whether it requires grad.
    inputs: tuple[Node, ...] = ()
    maybe: tuple[Node, ...] = ()  # What it may come from, by way of unknown code or a condition.
    leaf: Tensor | None = None
    cut: str = ""  # How it lost the gradient of its inputs.
    holds: bool = False  # It keeps values for backward, so it can go through backward only once.
    saved: tuple[tuple[Storage, Node], ...] = ()
    dtype: str | None = None
    device: str | None = None
    wide: int = 0  # How many of its dimensions surely have more than one element.
    constants: tuple[object, ...] = ()  # Literal arguments.
    since: int = 0  # For the choice that a condition makes, when the condition began.
    bindings: tuple[Binding, ...] = ()
    layer: Instance | None = None  # The layer of torch's that gave it.

    @property
    def has_history(self) -> bool:
        return self.grad is True and self.leaf is None and not self.maybe


@dataclass(eq=False, slots=True)
class Storage:
    inference: Moment | None = None  # When it was made, if in inference mode.
    gradient_of: Tensor | None = None


class Value:
    __slots__ = ()


@dataclass(slots=True)
class Const(Value):
    value: Any


@dataclass(slots=True)
class External(Value):
    """Something imported or built in, by its full name."""

    name: str


@dataclass(slots=True)
class Imported(External):
    """A module of the project, or a name in one that has not been followed yet."""

    module: Module
    member: str = ""
    copied: bool = False  # By `from ... import`, so it does not follow a later assignment.


@dataclass(eq=False, slots=True)
class Holder(Value):
    """A value that can change. All that can change is in `slots`, so a branch can be undone."""

    born: int
    slots: dict[Any, Any]
    escaped: bool = False  # Code that we cannot see may have it.
    name: ast.expr | None = None  # What the user calls it.


@dataclass(eq=False, slots=True)
class Scope(Holder):
    parent: Scope | None = None
    outer: frozenset[str] = frozenset()  # Names declared global or nonlocal.

    def globals(self) -> Globals:
        scope = self
        while scope.parent:
            scope = scope.parent
        assert isinstance(scope, Globals)
        return scope

    def forget_data(self) -> None:
        for name in [name for name, value in self.slots.items() if not is_code(value)]:
            del self.slots[name]


@dataclass(eq=False, slots=True, kw_only=True)
class Globals(Scope):
    """A file's own scope. An imported file has an outline, by which names are made on demand."""

    source: Source
    outline: Outline | None = None
    done: set[ast.stmt] = field(default_factory=set)
    unsettled: bool = False  # Its variables are unknown.
    first: dict[str, Value] = field(default_factory=dict)  # The names as its import left them.
    stars: list[External] = field(default_factory=list)  # The modules of its star imports.


Kind = Literal["tensor", "array", "number", "unknown"]
NODE = 0  # The slot of a tensor's present state. Its other slots are attributes.


@dataclass(eq=False, slots=True)
class Tensor(Holder):
    """A tensor, or anything else that may be computed from one or hide one."""

    kind: Kind = "tensor"
    storage: Storage = field(default_factory=Storage)
    base: Tensor | None = None  # What it is a view of.
    base_node: Node | None = None  # The state of `base` that this view has seen.
    sibling_of: Node | None = None  # The call, such as `chunk`, that made it among other views.
    untracked: bool = False  # Autograd does not notice writes through it.
    parameter: bool = False
    owner: Instance | None = None  # The layer that made it.
    aliases: tuple[Tensor, ...] = ()  # It is one of these.
    overlaps: Tensor | None = None  # It may be a view of this.
    called: bool = False

    @property
    def node(self) -> Node:
        node: Node = self.slots[NODE]
        return node


@dataclass(eq=False, slots=True)
class Sequence(Holder):
    """A list or tuple. Unless it is exact, its items are samples of its content."""

    kind: str = "list"
    made: Moment | None = None
    fields: tuple[str, ...] = ()
    appended: tuple[Value, ...] = ()  # Its items after the last `append`, whose end is then known.

    @property
    def items(self) -> tuple[Value, ...]:
        items: tuple[Value, ...] = self.slots["items"]
        return items

    @property
    def exact(self) -> bool:
        return bool(self.slots["exact"])


@dataclass(eq=False, slots=True)
class Mapping(Holder):
    """A dict, with a slot for each literal key. `others` has the values of unknown keys."""

    others: Sequence | None = None
    default: Value | None = None


@dataclass(eq=False, slots=True)
class Stream(Value):
    """An iterable of unknown length, which makes its items on demand."""

    make: Callable[[], Value]
    sources: tuple[Value, ...] = ()


@dataclass(eq=False, slots=True)
class Function(Value):
    node: Definition
    scope: Scope
    defaults: dict[str, Value]
    owner: Class | None = None
    kind: str = ""  # "staticmethod", "classmethod" or "property".
    mode: Mode | None = None  # Set by a decorator.
    opaque: bool = False  # It has a decorator that we do not know.


@dataclass(eq=False, slots=True)
class Class(Value):
    node: ast.ClassDef
    lineage: list[Class | External]  # Its ancestors, nearest first.
    members: dict[str, Value]
    _assigned: dict[str, set[str]] = field(default_factory=dict)

    def assigned_names(self, skip: str = "") -> set[str]:
        """The attributes that its methods, other than `skip`, assign."""
        for name, member in self.members.items():
            if isinstance(member, Function) and name not in self._assigned:
                stores = (n for n in ast.walk(member.node) if isinstance(n, ast.Attribute))
                self._assigned[name] = {n.attr for n in stores if isinstance(n.ctx, ast.Store)}
        return {a for name, found in self._assigned.items() if name != skip for a in found}

    def find(self, name: str, after: Class | None = None) -> Value | None:
        classes = [self, *self.lineage]
        if after in classes:
            classes = classes[classes.index(after) + 1 :]
        for cls in classes:
            if isinstance(cls, Class) and name in cls.members:
                return cls.members[name]
        return None


@dataclass(eq=False, slots=True)
class Instance(Holder):
    """An object of the user's class, or one of torch's modules, optimizers and the like."""

    made: Moment | None = None
    cls: Class | None = None
    kind: str = ""  # "module", "optimizer", "scaler", "distribution", "switch", ...
    layer: str = ""  # The class in `torch.nn` that it is, or derives from.
    settings: Arguments | None = None  # What that class was built with.
    position: tuple[Instance, int] | None = None  # Its `Sequential`, and its index there.
    foreign: bool = False  # It has a base class that we do not know.


@dataclass(eq=False, slots=True)
class Either(Value):
    """One of a few objects, of which some may be constants or unknown. Each use is made of all."""

    options: tuple[Value, ...]
    optional: bool = False  # It is an item that its list may lack.


@dataclass(eq=False, slots=True)
class Method(Value):
    receiver: Value
    function: Function | str


@dataclass(slots=True)
class Arguments:
    positional: list[Value]
    named: dict[str, Value] = field(default_factory=dict)
    rest: Value | None = None  # What a `*` or `**` of unknown content stands for.

    def get(self, index: int | None, name: str = "") -> Value | None:
        if index is not None and index < len(self.positional):
            return self.positional[index]
        return self.named.get(name, self.rest)

    def flag(self, index: int | None, name: str, default: bool | None) -> bool | None:
        value = self.get(index, name)
        if value is None or value == NONE:
            return default
        return bool(value.value) if isinstance(value, Const) else None

    def values(self) -> list[Value]:
        return [*self.positional, *self.named.values(), *([self.rest] if self.rest else [])]


NONE = Const(None)
_COLLECTIONS = (Sequence, Mapping, Stream, Either)


def is_code(value: Value) -> bool:
    return isinstance(value, External | Function | Class)


def literal(value: Value | None) -> Any:
    return value.value if isinstance(value, Const) else None


def contents(value: Value) -> Iterable[Value]:
    """The values that `value` directly refers to."""
    if isinstance(value, Sequence):
        return value.items
    if isinstance(value, Mapping):
        return [*value.slots.values(), *(value.others.items if value.others else ())]
    if isinstance(value, Instance):
        return list(value.slots.values())
    if isinstance(value, Stream):
        return value.sources
    return value.options if isinstance(value, Either) else ()


def options_of(value: Value) -> tuple[Value, ...]:
    return value.options if isinstance(value, Either) else (value,)


def tensors_in(values: Iterable[Value], depth: int = 3) -> list[Tensor]:
    """The tensors among `values` and in their containers."""
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif depth and isinstance(value, _COLLECTIONS):
            found += tensors_in(contents(value), depth - 1)
    return found


def ancestry(
    roots: Iterable[Node], inputs: Callable[[Node], Iterable[Node]]
) -> dict[Node, Node | None]:
    """Every node reached by way of `inputs`, nearest first, with the node that uses it."""
    users: dict[Node, Node | None] = dict.fromkeys(roots)
    queue = list(users)
    for node in queue:
        for source in inputs(node):
            if source not in users:
                users[source] = node
                queue.append(source)
    return users


def all_inputs(node: Node) -> tuple[Node, ...]:
    return node.inputs + node.maybe


def possible_inputs(node: Node) -> list[Node]:
    """Where a gradient may go from `node`."""
    if node.grad is False or (node.leaf and node.grad):
        return []
    return [source for source in node.inputs + node.maybe if source.grad is not False]


def certain_inputs(node: Node) -> list[Node]:
    """Where a gradient surely goes from `node`. After a condition: where it goes either way."""
    if not node.grad or node.leaf:
        return []
    if node.since:
        since, node.since = node.since, 0  # Worked out once, and only if needed.
        first, *others = (
            ancestry([side], lambda n: certain_inputs(n) if n.when.time > since else ())
            for side in node.maybe
        )
        older = (n for n in first if n.when.time <= since)
        node.inputs = tuple(n for n in older if all(n in other for other in others))
    return [source for source in node.inputs if source.grad]
