"""Executing statements. Both sides of an unknown condition are walked, and long loops twice."""

import ast
from collections.abc import Callable
from enum import IntEnum
from typing import Any

from gradsan.static.flow import autograd, containers, library
from gradsan.static.flow.expressions import OPERATORS, truth
from gradsan.static.flow.imports import Imports, Program
from gradsan.static.flow.machine import ABSENT, Changes
from gradsan.static.flow.values import (
    NONE,
    Arguments,
    Arm,
    Binding,
    Class,
    Const,
    Definition,
    Either,
    External,
    Function,
    Holder,
    Imported,
    Instance,
    Mapping,
    Mode,
    Scope,
    Sequence,
    Stream,
    Tensor,
    Value,
    tensors_in,
)

DEEPEST_CALL = 16
_BARREN_STEPS = 200
_MEMBER_KINDS = {"staticmethod", "classmethod", "property"}
_TRANSPARENT = {"compile", "script", "wraps", "abstractmethod", "override", "final"}
_CATCH_ALL = {"RuntimeError", "ValueError", "TypeError", "Exception", "BaseException"}
_EXPECTS_ERROR = ("raises", "Raises", "RaisesRegex", "suppress")


class Exit(IntEnum):
    """How a block ends, by how far it jumps."""

    NORMAL = 0
    CONTINUE = 1
    BREAK = 2
    RETURN = 3
    RAISE = 4


class Interpreter(Imports):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.reserve = 0  # With no more fuel than this, calls into other files are not followed.
        self.deepest = DEEPEST_CALL
        self.executed: set[Definition] = set()
        # Long functions in which nothing of torch's happened. They are not walked again.
        self._barren: set[Definition] = set()
        self._calls: list[tuple[Definition, Value | None]] = []
        self.returned: list[Value] = []
        # The changes of arms that jumped away, to be merged where they land.
        self._jumped: list[tuple[Exit, Changes]] = []

    def execute(self, block: list[ast.stmt]) -> Exit:
        self.spend(len(block))
        for statement in block:
            self.at = self.statement = statement
            handler = _HANDLERS.get(type(statement))
            if handler and (jump := handler(self, statement)):
                return jump
        return Exit.NORMAL

    # Functions and classes.

    def run_function(self, function: Function, arguments: Arguments) -> Value:
        caller, node = self.now(), function.node
        name = getattr(node, "name", "<lambda>")
        receiver = arguments.get(0) if function.owner else None
        is_model = isinstance(receiver, Instance) and (
            name == "__call__" or (name, receiver.kind) == ("forward", "module")
        )
        call = node, receiver if is_model else None  # Models of one class may be nested deeply.
        too_far = self.fuel < self.reserve and function.scope.globals() is not self.program.main
        too_far = too_far or caller.context.depth >= self.deepest or self._calls.count(call) > 3
        if function.opaque or too_far or (node in self._barren and not _trainable(arguments)):
            return self.blur(function, *arguments.values())
        self.executed.add(node)
        self._calls.append(call)
        fuel, events = self.fuel, self.facts.of_training
        scope = Scope(caller.time, self._parameters(function, arguments), parent=function.scope)
        outer = (self.scope, self.function, self.returned, self.yielded, self._jumped)
        self.scope, self.function, self.returned, self.yielded = scope, function, [], []
        self._jumped, mode = [], self.mode
        self.context = self.context._replace(
            function=name,
            definition=node,
            caller=caller,
            depth=caller.context.depth + 1,
            model=caller.context.model or (caller if is_model else None),
        )
        if function.mode:
            self.set(self.world, "mode", function.mode)
        body = node.body
        if isinstance(body, ast.expr):
            body = [ast.copy_location(ast.Return(body), body)]
        if self.execute(body) is Exit.NORMAL:
            self.returned.append(NONE)
        if function.mode:
            self.set(self.world, "mode", mode)
        self.context = caller.context
        self._land(Exit.RETURN)
        self.at, self.statement = caller.at, caller.statement
        if self.yielded:
            self.lose_code(function)  # Its statements really run between those of its caller.
            result: Value = self.sequence(self.yielded, False, "lazy")
        else:
            result = self.join_all(self.returned or [self.unknown()], caller.time)
        self.scope, self.function, self.returned, self.yielded, self._jumped = outer
        self._calls.pop()
        if fuel - self.fuel > _BARREN_STEPS and events == self.facts.of_training:
            self._barren.add(node)
        return result

    def _parameters(self, function: Function, arguments: Arguments) -> dict[str, Value]:
        given = function.node.args
        names = [argument.arg for argument in (*given.posonlyargs, *given.args)]
        found = dict(zip(names, arguments.positional, strict=False))
        extra, named = arguments.positional[len(names) :], dict(arguments.named)
        rest = self.blur(arguments.rest) if arguments.rest else None
        for name in (*names[len(found) :], *(argument.arg for argument in given.kwonlyargs)):
            default = None if rest else function.defaults.get(name)
            value = named.pop(name) if name in named else default
            found[name] = value or self.unknown([rest] if rest else ())
        if given.vararg:
            found[given.vararg.arg] = self.sequence(
                [*extra, *filter(None, [rest])], not rest, "tuple"
            )
        if given.kwarg:
            found[given.kwarg.arg] = self.mapping(named, [rest] if rest else None)
        if function.owner and names:
            found["#self"] = found[names[0]]
        return found

    def _function(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        function = self.define(node)
        function.opaque = isinstance(node, ast.AsyncFunctionDef)
        for decorator in node.decorator_list:
            called = decorator.func if isinstance(decorator, ast.Call) else decorator
            if isinstance(called, ast.Attribute) and called.attr in ("setter", "deleter"):
                return
            found = self.evaluate(called)
            name = found.name.rpartition(".")[2] if isinstance(found, External) else ""
            if name in library.SWITCHES:
                mode, self.at = self.mode, decorator
                switch = self.call(found, Arguments([])) if called is decorator else None
                function.mode = library.mode_of(switch or self.evaluate(decorator)) or Mode(None)
                self.set(self.world, "mode", mode)
            elif name in _MEMBER_KINDS:
                function.kind = name
            elif name not in _TRANSPARENT:
                function.opaque = True
                function.kind = "property" if "property" in name else function.kind
        self._bind_name(node.name, function)

    def _class(self, node: ast.ClassDef) -> None:
        lineage: list[Class | External] = []
        for base in map(self.evaluate, node.bases):
            lineage.append(base if isinstance(base, Class | External) else External("unknown"))
            lineage += base.lineage if isinstance(base, Class) else ()
        # A base that two parents share comes after both.
        lineage = [
            b for i, b in enumerate(lineage[:64]) if not any(b is c for c in lineage[i + 1 :])
        ]
        outer, first = self.scope, len(self.defined)
        self.scope = Scope(self.now().time, {}, parent=outer)
        self.execute(node.body)
        members = self.scope.slots
        members |= {k: self.follow(v) for k, v in members.items() if isinstance(v, Imported)}
        cls = Class(node, lineage[:32], members)
        for function in self.defined[first:]:
            if function.scope is self.scope:
                function.owner, function.scope = cls, outer
        self.scope = outer
        if any("dataclass" in ast.dump(d) for d in node.decorator_list) and not node.bases:
            fields = [s.target for s in node.body if isinstance(s, ast.AnnAssign)]
            cls.members["#fields"] = Const([getattr(field, "id", "") for field in fields])
        self._bind_name(node.name, cls)

    def _return(self, node: ast.Return) -> Exit:
        value = self.evaluate(node.value) if node.value else NONE
        self.returned.append(value)
        return Exit.RETURN

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        for name, value in self.imported(node):
            self._bind_name(name, value)

    def _declare(self, node: ast.Global | ast.Nonlocal) -> None:
        self.scope.outer |= frozenset(node.names)
        for name in node.names:
            self.load(self.scope.globals(), name)

    # Assignment.

    def _bind_name(self, name: str, value: Value) -> Scope:
        scope = self.scope
        if name in scope.outer:
            while scope.parent and (scope is self.scope or name not in scope.slots):
                scope = scope.parent
        self.set(scope, name, value)
        return scope

    def assign(self, target: ast.expr, value: Value) -> None:
        holder: Value
        if isinstance(target, ast.Name):
            holder = self._bind_name(target.id, value)
        elif isinstance(target, ast.Attribute):
            holder = self.evaluate(target.value)
            self.at = target
            self.set_attribute(holder, target.attr, value)
        elif isinstance(target, ast.Subscript):
            holder, key = self.evaluate(target.value), self.evaluate(target.slice)
            self.at = target
            containers.set_item(self, holder, key, value)
            if isinstance(holder, Tensor):
                target, value = target.value, holder
        else:
            self._unpack(getattr(target, "elts", []), value)
            return
        if isinstance(value, Holder) and isinstance(holder, Holder):
            self._note_binding(target, holder, value)
        elif isinstance(value, Either):
            for option in value.options:
                if isinstance(option, Instance) and _is_nameless(option):
                    option.name = target

    def _note_binding(self, target: ast.expr, holder: Holder, value: Holder) -> None:
        if _is_nameless(value) and value is not self.scope.slots.get("#self"):
            value.name = target
            if isinstance(value, Mapping) and value.others:
                value.others.name = target
        binding = Binding(self.now(), target, holder)
        for tensor in tensors_in([value], 1 + self.thorough):
            node = tensor.node
            if len(node.bindings) < 8:
                node.bindings += (binding,)
            if self.context.laps and node.grad is not False:
                self.facts.bindings.append((binding, node))

    def _unpack(self, targets: list[ast.expr], value: Value) -> None:
        value = containers.unwrapped(value)
        starred = any(isinstance(target, ast.Starred) for target in targets)
        items = value.items if isinstance(value, Sequence) and value.exact else ()
        if len(items) == len(targets) and not starred:
            for target, item in zip(targets, items, strict=True):
                self.assign(target, item)
            return
        if not isinstance(value, Tensor | Stream):
            value = self.blur(value)
        for target in targets:
            item = containers.next_item(self, value)
            if isinstance(target, ast.Starred):
                target, item = target.value, self.sequence([item], exact=False)
            self.assign(target, item)

    def _assign(self, node: ast.Assign | ast.AnnAssign) -> None:
        if node.value is not None:
            value = self.evaluate(node.value)
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                self.assign(target, value)

    def _augment(self, node: ast.AugAssign) -> None:
        target, op = node.target, OPERATORS.get(type(node.op))
        if isinstance(target, ast.Subscript):
            container = self.evaluate(target.value)
            old = self.get_item(container, self.evaluate(target.slice))
        else:
            container = old = self.evaluate(target)
        value = self.evaluate(node.value)
        self.at = node
        items = containers.unwrapped(old)
        if isinstance(items, Sequence) and items.kind != "tuple" and op == "add":
            containers.method(self, items, "extend", Arguments([value]))
        elif isinstance(old, Tensor) and op and (old.kind in ("tensor", "array") or old.untracked):
            indexed = isinstance(container, Tensor) and container is not old
            written = container if isinstance(container, Tensor) and indexed else old
            autograd.write(self, "setitem" if indexed else op, written, tensors_in([value]))
            if not indexed and getattr(target, "attr", "") in ("data", "grad"):
                return
            if isinstance(target, ast.Name):
                self._note_binding(target, self.scope, old)
            elif not indexed:
                self.assign(target, old)
        elif self.mode.enabled is False and isinstance(old, Tensor) and old.node.grad is not False:
            self.assign(target, self.unknown([old]))
        else:
            self.assign(target, self.combine(node.op, old, value))

    def _delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, ast.Subscript):
                containers.remove_from(self, self.evaluate(target.value))
            elif isinstance(target, ast.Attribute):
                holder = self.evaluate(target.value)
                if isinstance(holder, Instance):
                    self.set(holder, target.attr, ABSENT)
                elif target.attr == "grad":
                    self.set_attribute(holder, "grad", NONE)

    def _expression(self, node: ast.Expr) -> None:
        self.evaluate(node.value)

    # Control flow.

    def _if(self, node: ast.If) -> Exit:
        answer = truth(self.evaluate(node.test))
        if answer is not None:
            return self.execute(node.body if answer else node.orelse)
        return self._branch(
            node.test, lambda: self.execute(node.body), lambda: self.execute(node.orelse)
        )

    def _branch(self, test: ast.AST, first: Callable[[], Exit], second: Callable[[], Exit]) -> Exit:
        context, since = self.context, self.now().time
        sides = []
        for taken, side in ((True, first), (False, second)):
            self.context = context._replace(arms=(*context.arms, Arm(test, taken, since)))
            mark = self.begin_arm()
            sides.append((side(), self.undo_arm(mark), self.context))
        (near, kept, inside), (far, left, _) = sorted(sides, key=lambda side: side[0])
        self.context = context
        if near is far:
            self.merge(kept, left, since)
            return near
        # The walk goes on from the side that jumps less far, and only when that side is taken.
        for (holder, key), value in kept.items():
            self.set(holder, key, value)
        if far is not Exit.RAISE:
            self._jumped.append((far, left))
            self.context = inside
        return near

    def _land(self, furthest: Exit, start: int = 0) -> None:
        waiting, self._jumped[start:] = self._jumped[start:], []
        for jump, changes in waiting:
            if jump > furthest:
                self._jumped.append((jump, changes))
            else:
                self.merge(changes, {}, 0)

    def _match(self, node: ast.Match, start: int = 0) -> Exit:
        if start == len(node.cases):
            return Exit.NORMAL
        case = node.cases[start]
        subject = self.evaluate(node.subject) if start == 0 else NONE
        for pattern in ast.walk(case.pattern):
            if name := getattr(pattern, "name", None):
                self._bind_name(name, self.blur(subject))
        return self._branch(
            case, lambda: self.execute(case.body), lambda: self._match(node, start + 1)
        )

    def _loop(self, node: ast.For | ast.AsyncFor | ast.While) -> Exit:
        iterable = Stream(lambda: NONE) if isinstance(node, ast.While) else self.evaluate(node.iter)
        context, start, jump = self.context, len(self._jumped), Exit.NORMAL
        for item in self.laps(node, iterable):
            self.at = self.statement = node
            if not isinstance(node, ast.While):
                self.assign(node.target, item)
            elif truth(self.evaluate(node.test)) is False:
                break
            jump = self.execute(node.body)
            self.context = self.context._replace(arms=context.arms)
            self._land(Exit.CONTINUE, start)
            if jump > Exit.CONTINUE:
                break
        self.context = context
        left_early = len(self._jumped) > start
        self._land(Exit.BREAK, start)
        if jump > Exit.BREAK:
            return jump
        if jump is Exit.BREAK or not node.orelse:
            return Exit.NORMAL
        if left_early:
            return self._branch(node, lambda: self.execute(node.orelse), lambda: Exit.NORMAL)
        return self.execute(node.orelse)

    def _try(self, node: ast.Try | ast.TryStar) -> Exit:
        """Of the handlers, we walk only one that may catch an error of torch's."""
        handler = next((h for h in node.handlers if _catches_torch_errors(h)), None)

        def attempt() -> Exit:
            caught = self.context.caught
            self.context = self.context._replace(caught=caught or handler is not None)
            jump = self.execute(node.body)
            self.context = self.context._replace(caught=caught)
            if jump is Exit.RAISE and node.handlers:
                return self.execute(node.handlers[0].body)
            return jump or self.execute(node.orelse)

        if handler and not any(isinstance(s, ast.Import | ast.ImportFrom) for s in node.body):
            jump = self._branch(handler, attempt, lambda: self.execute(handler.body))
        else:
            jump = attempt()
        return self.execute(node.finalbody) or jump

    def _with(self, node: ast.With | ast.AsyncWith) -> Exit:
        context, mode, switched = self.context, self.mode, False
        device = self.world.slots["device"]
        for item in node.items:
            expression = item.context_expr
            manager = self.evaluate(expression)
            callee = expression.func if isinstance(expression, ast.Call) else expression
            name = getattr(callee, "attr", None) or getattr(callee, "id", "")
            new = library.mode_of(manager)
            if new is None and name != "open":
                caught = context.caught or name.endswith(_EXPECTS_ERROR)
                self.context = self.context._replace(indirect=True, caught=caught)
                self.set(self.world, "device", None)
                self.escape([manager])
                if not self._is_imported(callee):  # The user's own manager may switch autograd.
                    new = Mode(None)
            if new is not None:
                self.set(self.world, "mode", new)
                switched = True
            if item.optional_vars:
                managed = self.unknown()
                managed.node.op = "managed"
                self.assign(item.optional_vars, managed)
        jump = self.execute(node.body)
        self.context = self.context._replace(indirect=context.indirect, caught=context.caught)
        self.set(self.world, "device", device)
        if switched:
            self.set(self.world, "mode", mode)
        return jump

    def _is_imported(self, node: ast.expr) -> bool:
        while isinstance(node, ast.Attribute):
            node = node.value
        found = self.evaluate(node) if isinstance(node, ast.Name) else None
        return isinstance(found, External) and found.name.partition(".")[0] in library.NEUTRAL


def _is_nameless(value: Holder) -> bool:
    return value.name is None or getattr(value.name, "id", "") == "self"


def _trainable(arguments: Arguments) -> bool:
    values = arguments.values()
    known = any(isinstance(value, Instance) and value.kind for value in values)
    return known or any(tensor.node.grad for tensor in tensors_in(values))


def _catches_torch_errors(handler: ast.ExceptHandler) -> bool:
    kinds = ast.walk(handler.type) if handler.type else [ast.Name("Exception")]
    return any(getattr(kind, "id", "") in _CATCH_ALL for kind in kinds)


_HANDLERS: dict[type, Callable[[Interpreter, Any], Exit | None]] = {
    ast.Expr: Interpreter._expression,
    ast.AugAssign: Interpreter._augment,
    ast.Delete: Interpreter._delete,
    ast.ClassDef: Interpreter._class,
    ast.Return: Interpreter._return,
    ast.If: Interpreter._if,
    ast.Match: Interpreter._match,
    ast.Continue: lambda *_: Exit.CONTINUE,
    ast.Break: lambda *_: Exit.BREAK,
    ast.Raise: lambda *_: Exit.RAISE,
    **dict.fromkeys([ast.Assign, ast.AnnAssign], Interpreter._assign),
    **dict.fromkeys([ast.FunctionDef, ast.AsyncFunctionDef], Interpreter._function),
    **dict.fromkeys([ast.Import, ast.ImportFrom], Interpreter._import),
    **dict.fromkeys([ast.Global, ast.Nonlocal], Interpreter._declare),
    **dict.fromkeys([ast.For, ast.AsyncFor, ast.While], Interpreter._loop),
    **dict.fromkeys([ast.Try, ast.TryStar], Interpreter._try),
    **dict.fromkeys([ast.With, ast.AsyncWith], Interpreter._with),
}
