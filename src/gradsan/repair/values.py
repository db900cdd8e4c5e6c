"""What an expression of the user's was in the run."""

import ast
import contextlib
import dataclasses

from gradsan.errors import GradsanError
from gradsan.findings.model import Location
from gradsan.findings.scene import Kind, Scene, Value
from gradsan.repair.code import Code, Unfit, bound, called, reads, simple_statements, spelled
from gradsan.semantics import operations as ops
from gradsan.source import syntax
from gradsan.source.syntax import Function

_DEEPEST = 16
_DISPLAYS: dict[type, Kind] = {ast.Tuple: "tuple", ast.List: "list"}
_TAKE_ONE_TENSOR = ops.DIFFERENTIABLE.difference(
    ops.SUMS, ops.SCALINGS, ("cat", "stack", "hstack", "vstack", "pow", "einsum")
)
_MAKE_TENSORS = ops.CONSTRUCTORS | ops.FACTORIES | ops.COPIES
_NEVER_TENSORS = ast.Constant | ast.JoinedStr | ast.Lambda | ast.GeneratorExp | ast.Set


class Values:
    """The source only leads from a name to where the run has an answer. None is for not known."""

    def __init__(self, code: Code, scene: Scene) -> None:
        self._code, self._scene = code, scene
        self._known: dict[ast.expr, Value | None] = {}

    def of(self, node: ast.expr, depth: int = _DEEPEST) -> Value | None:
        if depth and node not in self._known:
            self._known[node] = None  # For a function that calls itself.
            self._known[node] = self._found(node, depth)
        return self._known.get(node)

    def _found(self, node: ast.expr, depth: int) -> Value | None:
        if isinstance(node, _NEVER_TENSORS):
            return Value("other")
        match node:
            case ast.Tuple(parts) | ast.List(parts):
                items = (self.of(part, depth - 1) or Value("other") for part in parts)
                return Value(_DISPLAYS[type(node)], items=tuple(items))
            case ast.IfExp(_, first, second):
                return _agreed([self.of(first, depth - 1), self.of(second, depth - 1)])
            case ast.BinOp(left, _, right):  # Other calls of its function may give it numbers.
                operands = (self.of(side, depth - 1) for side in (left, right))
                if not any(value and value.kind == "tensor" for value in operands):
                    return self._kept(node)
                return self._computed(node) or Value("tensor")
            case ast.Name() | ast.Attribute() | ast.Subscript():
                return self._variable(node, depth)
        return self._computed(node) or self._returned(node, depth) or self._kept(node)

    def now(self, expression: ast.expr, near: ast.AST) -> Value | None:
        """At the moment of the finding, as the function around `near` calls it."""
        scope = self._code.scope(near)
        root = next((n.id for n in ast.walk(expression) if isinstance(n, ast.Name)), "")
        while isinstance(scope, Function) and root not in _locals(scope):
            scope = self._code.scope(scope)
        return self._scene.variable(self._span(scope), expression)

    def _span(self, scope: Function | ast.Module) -> Location:
        source, name = self._code.source(scope), ""
        for outer in (scope, *self._code.above(scope)):
            if isinstance(outer, Function | ast.ClassDef):
                within = ".<locals>." if isinstance(outer, Function) else "."
                name = f"{outer.name}{within}{name}" if name else outer.name
        return Location(source.path, getattr(scope, "lineno", 1), function=name)

    def _computed(self, node: ast.expr) -> Value | None:
        return self._scene.result(self._code.locate(node))

    def _variable(self, node: ast.expr, depth: int) -> Value | None:
        if not isinstance(node, ast.Name):
            found = self._computed(node) or self.now(node, node)
            return found or self._assigned(node, depth) or self._kept(node)
        # A name is often a list first, then the stack of that list, and at last a number.
        stores = [s for s in syntax.statements(self._code.scope(node)) if _assigns(s, node.id)]
        now = self.now(node, node)
        if now and len(stores) < 2:
            return now
        found = self._assigned(node, depth) or now
        return found or (self._by_use(node) if len(stores) < 2 else self._kept(node))

    def _assigned(self, node: ast.expr, depth: int) -> Value | None:
        last = self._code.last_assignment(node)
        if isinstance(last, ast.AugAssign):
            return self._scene.result(self._code.locate(last))
        target = next(iter(syntax.targets(last)), None)
        value = getattr(last, "value", None)
        whole = value and self.of(value, depth - 1)
        if not isinstance(target, ast.Tuple) or not whole:
            return whole
        names = [spelled(part) for part in target.elts]
        fits = len(whole.items) == len(names) and spelled(node) in names
        return whole.items[names.index(spelled(node))] if fits else None

    def _by_use(self, node: ast.Name) -> Value | None:
        """A variable that a recorded call took as its tensor, or that was kept as one."""
        for use in (node, *reads(self._code.scope(node), node.id)):
            call = outer = self._code.parent(use)
            if isinstance(outer, ast.Subscript) and outer.value is use:
                if result := self._computed(outer):
                    return Value("tensor", result.requires_grad)
            elif isinstance(outer, ast.Attribute):
                call = self._code.parent(outer)
            if not isinstance(call, ast.Call) or not (result := self._computed(call)):
                continue
            is_first = call.args[:1] == [use] and result.operation in _TAKE_ONE_TENSOR
            if call.func is outer or is_first:
                return Value("tensor", result.requires_grad)
        return self._kept(node)

    def _returned(self, node: ast.expr, depth: int) -> Value | None:
        """By the user's function that the call led to, in whichever file."""
        code = self._code
        if not isinstance(node, ast.Call):
            return None
        if code.package(node.func) == "torch" and called(node) in _MAKE_TENSORS:
            return Value("tensor")  # The recorder does not see all of these.
        functions: list[ast.AST] = []
        with contextlib.suppress(Unfit, GradsanError):
            functions += {code.scope(code.find(x)) for x in self._scene.callees(code.locate(node))}
        defined = (n for n in ast.walk(code.source(node).tree) if isinstance(n, Function))
        functions = functions or [each for each in defined if each.name == called(node)]
        ends = [s for f in functions for s in simple_statements(f) if isinstance(s, ast.Return)]
        return _agreed([self.of(s.value, depth - 1) if s.value else None for s in ends])

    def _kept(self, node: ast.expr) -> Value | None:
        """Going by what its statement has put it in."""
        match self._code.statement(node):
            case ast.Assign([ast.Attribute() | ast.Name() as target], value) if value is node:
                kept = self.now(target, node)
                return kept and dataclasses.replace(kept, is_weight=False)
            case ast.Expr(ast.Call(ast.Attribute(attr="register_buffer"), [_, x])) if x is node:
                return Value("tensor")
            case ast.Expr(ast.Call(ast.Attribute(holder, "append"), [value])) if value is node:
                pass
            case ast.Assign([ast.Subscript(holder)], value) if value is node:
                pass
            case _:
                return None
        return _agreed(list((self.now(holder, node) or Value("other")).items))


def _agreed(values: list[Value | None]) -> Value | None:
    kinds = {value and value.kind for value in values}
    return values[0] if len(kinds) == 1 else None


def _assigns(statement: ast.stmt, name: str) -> bool:
    targets = [statement.target] if isinstance(statement, ast.For) else syntax.targets(statement)
    return any(spelled(part) == name for target in targets for part in syntax.flattened(target))


def _locals(function: Function) -> set[str]:
    return bound(function) | {n.arg for n in ast.walk(function.args) if isinstance(n, ast.arg)}
