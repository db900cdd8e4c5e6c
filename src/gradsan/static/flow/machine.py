"""The state of a walk: the clock, changes that a branch can undo, and what is lost from sight."""

import ast
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any
from weakref import WeakKeyDictionary

from gradsan.source.files import Placed
from gradsan.static.flow import alternatives
from gradsan.static.flow.facts import Clear, Facts
from gradsan.static.flow.values import (
    NODE,
    NONE,
    Arguments,
    Class,
    Const,
    Context,
    Definition,
    Either,
    Function,
    Globals,
    Holder,
    Imported,
    Instance,
    Kind,
    Mapping,
    Method,
    Mode,
    Moment,
    Node,
    Scope,
    Sequence,
    Stream,
    Tensor,
    Value,
    contents,
    options_of,
    tensors_in,
)

MOST_ITEMS = 200  # Of a list; the rest are forgotten.
_MOST_WEIGHTS = 600  # In a thorough walk, a list may hold all those of a deep model.
_MOST_OPTIONS = 5
ABSENT: Any = object()
Changes = dict[tuple[Holder, Any], Any]


class OutOfFuel(Exception):
    """The walk has taken all the steps that it may."""


def fresh_world() -> Holder:
    """Torch's global state when a program starts."""
    return Holder(0, {"mode": Mode(), "dtype": "float32", "device": "cpu", "create_graph": False})


class Machine:
    """What the models of Python and torch need. The interpreter adds the language itself."""

    def __init__(self) -> None:
        self.facts = Facts()
        self.fuel = 0
        self.time = 1
        self.statement: ast.stmt = ast.Pass(lineno=1, col_offset=0, end_lineno=1, end_col_offset=0)
        self.at: Placed = self.statement
        self.context = Context()
        self.world = fresh_world()
        self.branches = 0
        self.thorough = False  # It is worth following each of the objects that a value may be.
        self.trail: list[tuple[Holder, Any, Any]] = []
        self.lost_code: dict[Definition, Function] = {}

    def call(self, callee: Value, arguments: Arguments) -> Value:
        raise NotImplementedError

    def call_method(self, receiver: Value, name: str, arguments: Arguments) -> Value:
        raise NotImplementedError

    def attribute(self, value: Value, name: str) -> Value:
        raise NotImplementedError

    def set_attribute(self, value: Value, name: str, new: Value) -> None:
        raise NotImplementedError

    def for_each(self, value: Either, use: Callable[[Value], Value]) -> Value:
        raise NotImplementedError

    def follow(self, value: Imported) -> Value:
        raise NotImplementedError

    def set_member(self, module: Imported, name: str, value: Value) -> None:
        raise NotImplementedError

    def unsettle(self, module: Imported) -> None:
        raise NotImplementedError

    def global_name(self, scope: Globals, name: str) -> Value | None:
        raise NotImplementedError

    def load(self, scope: Globals, name: str) -> None:
        raise NotImplementedError

    def spend(self, steps: int) -> None:
        self.fuel -= steps
        if self.fuel < 0:
            raise OutOfFuel

    def now(self) -> Moment:
        self.time += 1
        return Moment(self.time, self.at, self.statement, self.context)

    @property
    def mode(self) -> Mode:
        mode: Mode = self.world.slots["mode"]
        return mode

    # Making values.

    def wrap(self, node: Node, kind: Kind = "tensor") -> Tensor:
        return Tensor(self.time, {NODE: node}, kind=kind)

    def unknown(self, sources: Iterable[Value] = (), grad: bool | None = None) -> Tensor:
        """Anything at all, which may come from `sources`."""
        maybe = tuple([tensor.node for tensor in tensors_in(sources)]) if sources else ()
        return self.wrap(Node("unknown", self.now(), grad, (), maybe), "unknown")

    def number(self, op: str = "number") -> Tensor:
        """A plain number, string or flag."""
        return self.wrap(Node(op, self.now(), False), "number")

    def sequence(self, items: Iterable[Value], exact: bool = True, kind: str = "list") -> Sequence:
        kept = tuple(items)
        if len(kept) > (_MOST_WEIGHTS if self.thorough else MOST_ITEMS):
            kept, exact = (*kept[: MOST_ITEMS // 2], self.blur(*kept)), False
        made = self.now()
        return Sequence(made.time, {"items": kept, "exact": exact}, kind=kind, made=made)

    def mapping(self, entries: dict[Any, Value], others: list[Value] | None = None) -> Mapping:
        return Mapping(self.time, entries, others=self.sequence(others or (), others is None))

    def instance(self, kind: str, **slots: Value) -> Instance:
        made = self.now()
        return Instance(made.time, slots, made=made, kind=kind)

    # Changing them.

    def set(self, holder: Holder, key: Any, value: Any) -> None:
        if self.branches:
            self.trail.append((holder, key, holder.slots.get(key, ABSENT)))
        if value is ABSENT:
            holder.slots.pop(key, None)
        else:
            holder.slots[key] = value

    def begin_arm(self) -> tuple[int, int]:
        self.branches += 1
        self.time += 1
        return len(self.trail), self.time

    def undo_arm(self, mark: tuple[int, int]) -> Changes:
        """Take back what the arm changed in values that are older than it, and return that."""
        length, began = mark
        changes: Changes = {}
        for holder, key, old in reversed(self.trail[length:]):
            if holder.born < began:
                changes.setdefault((holder, key), holder.slots.get(key, ABSENT))
                if old is ABSENT:
                    holder.slots.pop(key, None)
                else:
                    holder.slots[key] = old
        del self.trail[length:]
        self.branches -= 1
        return changes

    def merge(self, first: Changes, second: Changes, since: int) -> None:
        """Leave what is true after either set of changes."""
        inexact = []
        for place in first | second:
            holder, key = place
            old = holder.slots.get(key, ABSENT)
            one, other = first.get(place, old), second.get(place, old)
            if not isinstance(holder, Scope) and (one is ABSENT) != (other is ABSENT):
                missing = (
                    NONE if alternatives.surely_lacks(holder, key, one, other) else self.unknown()
                )
                new = self.one_of([other if one is ABSENT else one, missing])
            else:
                new = self.join(one, other, since)
                if isinstance(holder, Sequence) and key == "items" and len(one) != len(other):
                    inexact.append(holder)
            self.set(holder, key, new)
        for sequence in inexact:
            self.set(sequence, "exact", False)

    def join(self, first: Any, second: Any, since: int = 0) -> Any:
        if first is second or second is ABSENT:
            return first
        if isinstance(first, tuple) and not isinstance(first, Mode) and len(first) == len(second):
            return tuple(self.join(a, b, since) for a, b in zip(first, second, strict=True))
        if first is ABSENT or first == second:
            return second
        if isinstance(first, Node):
            return self._choice([first, second], since)
        if isinstance(first, Mode):
            return first if first[:2] == second[:2] else Mode(None)
        if isinstance(first, tuple):  # The items of a list.
            if self.thorough and (layers := self._join_layers(first, second)):
                return tuple(layers)
            ids = set(map(id, first)) & set(map(id, second))
            others = [item for item in first + second if id(item) not in ids]
            shared = [item for item in first if id(item) in ids]
            return (*shared, self.perhaps(others)) if others else first
        if not isinstance(first, Value):  # Whether a list is exact; a default of torch's.
            return None
        return self._join_values(first, second, since)

    def _join_values(self, first: Value, second: Value, since: int) -> Value:
        if alternatives.same_shape(first, second):
            pairs = zip(first.items, second.items, strict=True)  # type: ignore[attr-defined]
            return self.sequence([self.join(a, b, since) for a, b in pairs], kind="tuple")
        if self.thorough and (optimizer := alternatives.same_optimizer([first, second])):
            return optimizer
        if alternatives.are_parameters(first) and alternatives.are_parameters(second):
            some = self.perhaps([*contents(first), *contents(second)])
            return self.sequence([some], False, "members")
        return self.one_of([first, second], since)

    def _join_layers(self, first: tuple[Value, ...], second: tuple[Value, ...]) -> list[Value]:
        """Two lists that begin alike and go on with layers, in their order. Empty if they don't."""
        pairs = enumerate(zip(first, second, strict=False))
        shared = next((i for i, (a, b) in pairs if a is not b), min(len(first), len(second)))
        added = first[shared:] + second[shared:]
        if shared + len(added) > MOST_ITEMS or not all(
            alternatives.may_be(v, "module") for v in added
        ):
            return []
        self.doubt(added)
        return [*first[:shared], *(Either(options_of(item), optional=True) for item in added)]

    def one_object_of(self, values: list[Value]) -> Either | None:
        if not self.thorough:
            return None
        options = list({id(o): o for value in values for o in options_of(value)}.values())
        objects = [option for option in options if alternatives.is_object(option)]
        constants = [option for option in options if isinstance(option, Const)]
        unknowns = [o for o in options if isinstance(o, Tensor) and o.kind == "unknown"]
        if optimizer := alternatives.same_optimizer(
            [o for o in options if not isinstance(o, Const)]
        ):
            return Either((optimizer, NONE))
        if not 0 < len(objects) <= _MOST_OPTIONS:
            return None
        if len(objects) + len(constants) + len(unknowns) < len(options):
            return None
        self.doubt(objects)
        rest = [self.one_of([*unknowns])] if unknowns else []
        optional = any(isinstance(value, Either) and value.optional for value in values)
        return Either((*objects, *rest, *constants[:1]), optional)

    def one_of(self, values: list[Value], since: int = 0) -> Value:
        if len(values) == 1:
            return values[0]
        if either := self.one_object_of(values):
            return either
        tensors = [value for value in values if isinstance(value, Tensor)]
        others = [value for value in values if not isinstance(value, Tensor)]
        if not values or not all(isinstance(value, Const) for value in others):
            result = self.blur(*others)
            result.node.maybe += tuple(tensor.node for tensor in tensors)
        else:
            nodes = [tensor.node for tensor in tensors] + [self.number().node for _ in others[:1]]
            kinds = {tensor.kind for tensor in tensors} | {"unknown" for _ in others}
            kind: Any = kinds.pop() if len(kinds) == 1 else "unknown"
            result = self.wrap(self._choice(nodes, since), kind)
        result.aliases = tuple({t: 0 for tensor in tensors for t in (tensor, *tensor.aliases)})
        self.spend((len(values) + len(result.aliases)) // 8)
        return result

    def perhaps(self, values: list[Value]) -> Value:
        """An item that is one of `values`, if it is there at all."""
        plain = all(isinstance(v, Tensor) and v.node.grad is False for v in values)
        return self.one_of([*values, self.unknown(grad=False if plain else None)])

    def join_all(self, values: list[Value], since: int) -> Value:
        value: Value = reduce(lambda a, b: self.join(a, b, since), values)
        return value

    def _choice(self, nodes: list[Node], since: int) -> Node:
        grads = {node.grad for node in nodes}
        grad = grads.pop() if len(grads) == 1 else None
        return Node("choice", self.now(), grad, (), tuple(nodes), since=since)

    # Losing sight of them.

    def blur(self, *values: Value) -> Tensor:
        """Give up following `values`, and return what may be any part of them."""
        result = self.unknown(values)
        self.escape(values)
        return result

    def doubt(self, values: Iterable[Value]) -> None:
        """`values` may not be in use. We follow them, but what is never done to them is no bug."""
        queue, seen = list(values), set()
        for value in queue:
            if id(value) not in seen:
                seen.add(id(value))
                queue += contents(value)
                if isinstance(value, Instance | Tensor):
                    value.escaped = True
        self.spend(len(queue) // 16)

    def forget_state(self, tensor: Tensor) -> None:
        node = tensor.node
        if node.op != "forgotten":
            new = Node("forgotten", self.now(), None, (), (node,), leaf=node.leaf)
            self.set(tensor, NODE, new)

    def escape(self, values: Iterable[Value]) -> None:
        """Code that we cannot see gets `values`, and may keep, change or call them."""
        queue, seen = list(values), set()
        for value in queue:
            if isinstance(value, Const) or id(value) in seen:
                continue
            seen.add(id(value))
            if isinstance(value, Tensor):
                self._escape_tensor(value)
                queue += value.aliases
            elif isinstance(value, Method):
                queue.append(value.receiver)
                if isinstance(value.function, str):
                    self.facts.unseen.add(value.function)
                else:
                    queue.append(value.function)
            elif isinstance(value, Function):
                queue += self.lose_code(value)
            elif isinstance(value, Holder | Stream | Either):
                queue += contents(value)
                if isinstance(value, Holder):
                    self._escape_holder(value)
        self.spend(len(queue) // 8)

    def _escape_tensor(self, tensor: Tensor) -> None:
        tensor.escaped = True
        if tensor.node.grad is not False:
            self.facts.lost.append(tensor.node)
        if tensor.parameter:
            self.forget_state(tensor)
        if tensor.called or tensor.storage.gradient_of:
            self.facts.clears.append(Clear(self.now(), None, None, False, vague=tensor.called))

    def _escape_holder(self, holder: Holder) -> None:
        first_time, holder.escaped = not holder.escaped, True
        if isinstance(holder, Instance):
            for key, value in list(holder.slots.items()):
                if isinstance(value, Tensor) and not value.parameter and value.kind != "unknown":
                    self.set(holder, key, self.unknown([value]))  # A method may rebind it.
            if "training" in holder.slots:
                self.set(holder, "training", self.number())
        items = holder.others if isinstance(holder, Mapping) else holder
        if first_time and isinstance(items, Sequence) and items.kind != "tuple":
            self.set(items, "items", (*items.items, self.unknown()))
            self.set(items, "exact", False)

    def lose_code(self, function: Function) -> list[Value]:
        """Note that `function` may run at any time, and return the outer values that it names."""
        if function.node in self.lost_code:
            return []
        self.lost_code[function.node] = function
        names, attributes, size = _words_in(function.node)
        self.facts.unseen |= attributes
        self.spend(size // 16)
        scope = function.scope.globals()
        for name in names if scope.outline else ():
            statements = scope.outline.statements_for(name) if scope.outline else ()
            if statements and isinstance(statements[-1], ast.FunctionDef):
                self.load(scope, name)
        found = (look_up(function.scope, name) for name in names)
        return [value for value in found if value is not None and not isinstance(value, Class)]


_WORDS: WeakKeyDictionary[Definition, tuple[list[str], set[str], int]] = WeakKeyDictionary()


def _words_in(definition: Definition) -> tuple[list[str], set[str], int]:
    """Its names, its attributes and its size. Many files' walks may ask about one function."""
    if definition not in _WORDS:
        names, attributes = set(), set()
        queue: list[Any] = [definition]
        for part in queue:  # Several times as fast as `ast.walk`.
            kind = type(part)
            if kind is ast.Name:
                names.add(part.id)
            elif kind is ast.Attribute:
                attributes.add(part.attr)
                queue.append(part.value)
            elif kind is list:
                queue += part
            elif kind is not ast.Constant and isinstance(part, ast.AST):
                queue += [getattr(part, field) for field in kind._fields]
        _WORDS[definition] = sorted(names), attributes, len(queue)
    return _WORDS[definition]


def look_up(scope: Scope | None, name: str) -> Value | None:
    while scope is not None:
        value: Value | None = scope.slots.get(name)
        if value is not None:
            return value
        scope = scope.parent
    return None
