"""Evaluating expressions."""

import ast
import builtins
import operator
from collections.abc import Callable, Iterator
from typing import Any

from gradsan.static.flow import autograd, containers, tensors
from gradsan.static.flow.machine import MOST_ITEMS, look_up
from gradsan.static.flow.objects import Objects
from gradsan.static.flow.values import (
    NONE,
    Arguments,
    Arm,
    Class,
    Const,
    Definition,
    Either,
    External,
    Function,
    Holder,
    Imported,
    Instance,
    Lap,
    Mapping,
    Scope,
    Sequence,
    Tensor,
    Value,
    literal,
    tensors_in,
)

OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "div",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
}
_FOLDED: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_BUILTINS = frozenset(dir(builtins))
_LARGEST_NUMBER = 1e18
_DEEPEST_CHOICE = 5
_MOST_REPEATED = 8  # The `n` of `[x] * n`.
Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp


def truth(value: Value) -> bool | None:
    if isinstance(value, Const):
        return bool(value.value)
    value = containers.unwrapped(value)
    if isinstance(value, Sequence):
        return bool(value.items) if value.exact else None
    if isinstance(value, Instance):
        return None if value.foreign or (value.cls and value.cls.find("__len__")) else True
    return True if isinstance(value, Function | Class) else None


class Expressions(Objects):
    def __init__(self, scope: Scope) -> None:
        super().__init__()
        self.scope = scope
        self.function: Function | None = None
        self.yielded: list[Value] = []
        self.defined: list[Function] = []
        self._unbound: dict[tuple[Scope, str], Tensor] = {}
        self._choosing = 0

    def assign(self, target: ast.expr, value: Value) -> None:
        raise NotImplementedError

    def evaluate(self, node: ast.expr) -> Value:
        handler = _HANDLERS.get(type(node))
        if handler is not None:
            return handler(self, node)
        parts = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
        return self.blur(*map(self.evaluate, parts))

    def either(
        self, test: ast.AST, first: Callable[[], Value], second: Callable[[], Value]
    ) -> Value:
        """Evaluate both sides of a condition whose outcome is unknown."""
        context, since = self.context, self.now().time
        values, changes = [], []
        for taken, side in ((True, first), (False, second)):
            self.context = context._replace(arms=(*context.arms, Arm(test, taken, since)))
            mark = self.begin_arm()
            values.append(side())
            changes.append(self.undo_arm(mark))
        self.context = context
        self.merge(changes[0], changes[1], since)
        return self.join_all(values, since)

    def for_each(self, value: Either, use: Callable[[Value], Value]) -> Value:
        """Use each object that `value` may be. With a constant, the program would have failed."""
        if self._choosing >= _DEEPEST_CHOICE:  # Candidates may even hold one another.
            return use(self.blur(value))
        self.spend(len(value.options))
        self._choosing += 1
        result = self._for_each(value, use)
        self._choosing -= 1
        return result

    def _for_each(self, value: Either, use: Callable[[Value], Value]) -> Value:
        options = [option for option in value.options if not isinstance(option, Const)]
        if len(options) == 1 and not value.optional:
            return use(options[0])
        at, context = self.at, self.context

        def side(start: int) -> Value:
            self.at = at
            if start == len(options):
                return self.unknown()
            if start == len(options) - 1 and not value.optional:
                return use(options[start])
            return self.either(at, lambda: use(options[start]), lambda: side(start + 1))

        # The program may never use this object in this place, so an error here proves nothing.
        self.context = context._replace(caught=True, guessed=True)
        result = side(0)
        self.context, self.at = context, at
        return result

    def laps(self, loop: ast.AST, iterable: Value) -> Iterator[Value]:
        """The items of a loop, with the context set to the pass that each belongs to."""
        items, exact = containers.iterate(self, iterable)
        iterable = containers.unwrapped(iterable)
        # The parameters of a model, or the values of a dict, are not steps of a long loop.
        sampled = not exact and not (isinstance(iterable, Sequence) and iterable.kind == "members")
        lazy = isinstance(iterable, Sequence) and iterable.kind == "lazy"
        outer, occasion = self.context.laps, self.now().time
        for number in range(1 << 30):
            self.context = self.context._replace(
                laps=(*outer, Lap(loop, occasion, number, sampled))
            )
            item = next(items, None)
            if item is None:
                return
            self.spend(1)
            yield self._made_late(item) if lazy else item

    def _made_late(self, item: Value) -> Value:
        """We run a generator ahead of time, so we cannot tell what its graphs will have seen."""
        nodes = [tensor.node for tensor in tensors_in([item])]
        stale = any(n.grad is not False and n.op not in ("select", "index") for n in nodes)
        return self.blur(item) if stale else item

    def define(self, node: Definition) -> Function:
        given = node.args
        names = [argument.arg for argument in (*given.posonlyargs, *given.args)]
        pairs = [
            *zip(reversed(names), reversed(given.defaults), strict=False),
            *zip((a.arg for a in given.kwonlyargs), given.kw_defaults, strict=True),
        ]
        defaults = {name: self.evaluate(value) for name, value in pairs if value is not None}
        function = Function(node, self.scope, defaults)
        self.defined.append(function)
        return function

    def _constant(self, node: ast.Constant) -> Value:
        return Const(node.value)

    def _name(self, node: ast.Name) -> Value:
        found = look_up(self.scope, node.id) or self.global_name(self.scope.globals(), node.id)
        if found is not None:
            if type(found) is Imported:
                found = self.follow(found)
            if isinstance(found, Holder) and found.name is None:
                found.name = node
            return found
        if node.id in _BUILTINS:
            return External(f"builtins.{node.id}")
        scope = self.scope.globals()
        for star in scope.stars:
            if star.name.startswith("torch"):
                return External(f"{star.name}.{node.id}")
        if (key := (scope, node.id)) not in self._unbound:
            self._unbound[key] = self.unknown()
            self._unbound[key].name = node
        return self._unbound[key]

    def _attribute(self, node: ast.Attribute) -> Value:
        value = self.evaluate(node.value)
        self.at = node
        return self.attribute(value, node.attr)

    def _subscript(self, node: ast.Subscript) -> Value:
        container, key = self.evaluate(node.value), self.evaluate(node.slice)
        self.at = node
        return self.get_item(container, key)

    def get_item(self, container: Value, key: Value) -> Value:
        if isinstance(container, Either):
            return self.for_each(container, lambda option: self.get_item(option, key))
        if isinstance(container, Instance) and container.cls and container.cls.find("__getitem__"):
            return self.call_method(container, "__getitem__", Arguments([key]))
        return (
            container
            if isinstance(container, External)
            else containers.get_item(self, container, key)
        )

    def _slice(self, node: ast.Slice) -> Value:
        """An unknown bound is given as `...`."""
        parts = [self.evaluate(p) if p else NONE for p in (node.lower, node.upper, node.step)]
        bounds = [p.value if isinstance(p, Const) else ... for p in parts]
        if all(bound is None or type(bound) is int for bound in bounds):
            return Const(slice(*bounds))
        return Const(slice(..., ...))

    def _display(self, node: ast.List | ast.Tuple | ast.Set) -> Value:
        if len(node.elts) > MOST_ITEMS:
            return self.unknown()
        items: list[Value] = []
        exact = not isinstance(node, ast.Set)
        for element in node.elts:
            if isinstance(element, ast.Starred):
                part = containers.collect(self, self.evaluate(element.value))
                items += part.items
                exact = exact and part.exact
            else:
                items.append(self.evaluate(element))
        self.at = node
        return self.sequence(items, exact, "tuple" if isinstance(node, ast.Tuple) else "list")

    def _dict(self, node: ast.Dict) -> Value:
        if len(node.keys) > MOST_ITEMS:  # A table of data.
            return self.unknown()
        result = self.mapping({})
        self.spend(len(node.keys) // 4)
        for key, value in zip(node.keys, node.values, strict=True):
            if key is not None:
                containers.set_item(self, result, self.evaluate(key), self.evaluate(value))
            elif (entries := containers.entries_of(other := self.evaluate(value))) is not None:
                result.slots.update(entries)
            else:
                containers.set_item(self, result, self.number(), self.blur(other))
        return result

    def _comprehension(self, node: Comprehension) -> Value:
        scope, context = self.scope, self.context
        self.scope = Scope(self.now().time, {}, parent=scope)
        found: list[tuple[Value, Value]] = []
        exact = self._comprehend(node, 0, found) and not isinstance(node, ast.SetComp)
        self.scope, self.context, self.at = scope, context, node
        if not isinstance(node, ast.DictComp):
            kind = "lazy" if isinstance(node, ast.GeneratorExp) else "list"
            return self.sequence([value for _, value in found], exact, kind)
        if exact and all(isinstance(literal(key), str | int) for key, _ in found):
            return self.mapping({literal(key): value for key, value in found})
        return self.mapping({}, [value for _, value in found])

    def _comprehend(
        self, node: Comprehension, level: int, found: list[tuple[Value, Value]]
    ) -> bool:
        if level == len(node.generators):
            if isinstance(node, ast.DictComp):
                found.append((self.evaluate(node.key), self.evaluate(node.value)))
            else:
                found.append((NONE, self.evaluate(node.elt)))
            return True
        clause, context = node.generators[level], self.context
        iterable = containers.unwrapped(self.evaluate(clause.iter))
        exact = isinstance(iterable, Sequence) and iterable.exact
        for item in self.laps(clause, iterable):
            self.assign(clause.target, item)
            answers = {truth(self.evaluate(test)) for test in clause.ifs}
            if False not in answers:
                start = len(found)
                exact &= self._comprehend(node, level + 1, found) and None not in answers
                if None in answers:  # The item may have been left out.
                    found[start:] = [(k, self.perhaps([v])) for k, v in found[start:]]
        self.context = context
        return exact

    def _binary(self, node: ast.BinOp) -> Value:
        left, right = self.evaluate(node.left), self.evaluate(node.right)
        self.at = node
        return self.combine(node.op, left, right)

    def combine(self, op: ast.operator, left: Value, right: Value) -> Value:
        if isinstance(left, Const) and isinstance(right, Const):
            # A counter in a loop that we cut short takes values that we never see.
            return self.number() if self._sampling() else self._fold(op, left, right)
        if isinstance(left, Sequence) and isinstance(right, Sequence) and isinstance(op, ast.Add):
            return self.sequence(left.items + right.items, left.exact and right.exact, left.kind)
        if isinstance(left, Sequence) and isinstance(op, ast.Mult) and left.exact:
            if type(count := literal(right)) is int and 0 <= count <= _MOST_REPEATED:
                return self.sequence(left.items * count, kind=left.kind)
        if isinstance(literal(left), str):
            return self.number()
        if not (
            isinstance(left, Tensor | Const | External)
            and isinstance(right, Tensor | Const | External)
        ):
            return self.blur(left, right)
        operands = [side if isinstance(side, Tensor) else self.number() for side in (left, right)]
        name = OPERATORS.get(type(op))
        if name is None:
            plain = all(operand.node.grad is False for operand in operands)
            return autograd.operate(self, "other", operands) if plain else self.unknown(operands)
        result = autograd.operate(self, name, operands)
        if not result.node.cut:
            result.node.constants = (literal(left), literal(right))
        return result

    def _sampling(self) -> bool:
        return any(lap.sampled for lap in self.context.laps)

    def _fold(self, op: ast.AST, left: Const, right: Const) -> Value:
        fold, kinds = _FOLDED.get(type(op)), (int, float, bool)
        numbers = type(left.value) in kinds and type(right.value) in kinds
        if fold is None or not (numbers or isinstance(op, ast.Eq | ast.NotEq)):
            return self.number()
        try:
            result = fold(left.value, right.value)
        except ArithmeticError:
            return self.number()
        return Const(result) if abs(result) < _LARGEST_NUMBER else self.number()

    def _unary(self, node: ast.UnaryOp) -> Value:
        value = self.evaluate(node.operand)
        self.at = node
        if isinstance(node.op, ast.Not):
            answer = truth(value)
            return self.number() if answer is None else Const(not answer)
        if isinstance(node.op, ast.USub) and isinstance(literal(value), int | float):
            return Const(-literal(value))
        if isinstance(value, Tensor):
            return (
                value if isinstance(node.op, ast.UAdd) else autograd.operate(self, "neg", [value])
            )
        return self.unknown([value])

    def _compare(self, node: ast.Compare) -> Value:
        values = [self.evaluate(part) for part in (node.left, *node.comparators)]
        self.at = node
        op, left, right = node.ops[0], values[0], values[1]
        if len(values) > 2 or isinstance(op, ast.In | ast.NotIn):
            inside = containers.has_key(right, left) if len(values) == 2 else None
            return self.number() if inside is None else Const(inside == isinstance(op, ast.In))
        if isinstance(op, ast.Is | ast.IsNot):
            same = _is_none(left) if right == NONE else None
            return self.number() if same is None else Const(same == isinstance(op, ast.Is))
        if isinstance(left, Const) and isinstance(right, Const):
            return self._fold(op, left, right)
        result = tensors.discrete(self, "compare", tensors_in(values, 0))
        result.node.constants = (literal(left), literal(right))
        return result

    def _boolean(self, node: ast.BoolOp, start: int = 0) -> Value:
        value = self.evaluate(node.values[start])
        answer, stops_at = truth(value), isinstance(node.op, ast.Or)
        if start == len(node.values) - 1 or answer is stops_at:
            return value
        if answer is not None:
            return self._boolean(node, start + 1)
        return self.either(node, lambda: self._boolean(node, start + 1), lambda: value)

    def _conditional(self, node: ast.IfExp) -> Value:
        answer = truth(self.evaluate(node.test))
        if answer is not None:
            return self.evaluate(node.body if answer else node.orelse)
        return self.either(
            node.test, lambda: self.evaluate(node.body), lambda: self.evaluate(node.orelse)
        )

    def _call(self, node: ast.Call) -> Value:
        callee = node.func
        if not isinstance(callee, ast.Attribute):
            function = self.evaluate(callee)
            return self.call(function, self._arguments(node))
        inner = callee.value
        if isinstance(inner, ast.Call) and getattr(inner.func, "id", "") == "super":
            return self._call_super(callee.attr, self._arguments(node))
        receiver = self.evaluate(inner)
        arguments = self._arguments(node)
        if isinstance(receiver, External) and callee.attr == "__init__" and arguments.positional:
            first, *rest = arguments.positional
            if isinstance(first, Instance):
                return self.inherited(first, "__init__", Arguments(rest, arguments.named))
        return self.call_method(receiver, callee.attr, arguments)

    def _call_super(self, name: str, arguments: Arguments) -> Value:
        instance = look_up(self.scope, "#self")
        if not (isinstance(instance, Instance) and instance.cls and self.function):
            return self.blur(*arguments.values())
        member = instance.cls.find(name, after=self.function.owner)
        if isinstance(member, Function):
            return self.call(self.bind(instance, member), arguments)
        return self.inherited(instance, name, arguments)

    def _arguments(self, node: ast.Call) -> Arguments:
        result = Arguments([])
        rest: list[Value] = []
        sampled = True  # `rest` is a sample of the remaining positional arguments.
        for argument in node.args:
            if isinstance(argument, ast.Starred):
                part = containers.collect(self, self.evaluate(argument.value))
                if part.exact and not rest:
                    result.positional += part.items
                else:
                    rest += part.items or [self.unknown()]
            else:
                (rest or result.positional).append(self.evaluate(argument))
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            if keyword.arg:
                result.named[keyword.arg] = value
            elif isinstance(value, Mapping) and value.others and value.others.exact:
                result.named.update({str(key): item for key, item in value.slots.items()})
            else:
                rest.append(value)
                sampled = False
        self.at = node
        if rest:
            result.rest = self.sequence(rest, False, "tuple") if sampled else self.blur(*rest)
        return result

    def _text(self, node: ast.JoinedStr) -> Value:
        for part in node.values:
            if isinstance(part, ast.FormattedValue):
                self.evaluate(part.value)
        return self.number()

    def _named(self, node: ast.NamedExpr) -> Value:
        value = self.evaluate(node.value)
        self.assign(node.target, value)
        return value

    def _yield(self, node: ast.Yield | ast.YieldFrom) -> Value:
        value = self.evaluate(node.value) if node.value else NONE
        if isinstance(node, ast.YieldFrom) or self.context.arms:
            value = self.blur(value)
        self.yielded.append(value)
        return self.unknown()


def _is_none(value: Value) -> bool | None:
    if isinstance(value, Const):
        return value.value is None
    if isinstance(value, Tensor):
        return False if value.kind == "tensor" and value.node.op != "grad" else None
    return None if isinstance(value, External | Either) else False


_HANDLERS: dict[type, Callable[[Expressions, Any], Value]] = {
    ast.Constant: Expressions._constant,
    ast.Name: Expressions._name,
    ast.Attribute: Expressions._attribute,
    ast.Subscript: Expressions._subscript,
    ast.Slice: Expressions._slice,
    ast.Dict: Expressions._dict,
    ast.BinOp: Expressions._binary,
    ast.UnaryOp: Expressions._unary,
    ast.Compare: Expressions._compare,
    ast.BoolOp: Expressions._boolean,
    ast.IfExp: Expressions._conditional,
    ast.Call: Expressions._call,
    ast.JoinedStr: Expressions._text,
    ast.NamedExpr: Expressions._named,
    ast.Lambda: Expressions.define,
    **dict.fromkeys([ast.List, ast.Tuple, ast.Set], Expressions._display),
    **dict.fromkeys([ast.Yield, ast.YieldFrom], Expressions._yield),
    **dict.fromkeys(
        [ast.ListComp, ast.SetComp, ast.GeneratorExp, ast.DictComp], Expressions._comprehension
    ),
}
