"""Mending a cut: keep values in torch from where they left it to where they came back."""

import ast
from functools import partial

from gradsan.findings.model import Edit
from gradsan.repair.code import (
    bound,
    called,
    calls,
    need,
    reads,
    receiver,
    shaped,
    simple_statements,
    spelled,
    variables,
)
from gradsan.repair.context import Candidate, Recipe, RepairContext
from gradsan.repair.editor import Editor, atom
from gradsan.semantics import layers
from gradsan.semantics import operations as ops

_EXITS = ops.ESCAPES | {"detach"}
_ENTRIES = (ops.CONSTRUCTORS - layers.INTEGERS) | {"as_tensor", "Variable"}
_IN_TORCH = {
    "power": "pow",
    "fabs": "abs",
    "absolute": "abs",
    "concatenate": "cat",
    "dot": "matmul",
}


class _Mender:
    """Follows the values that were cut through one function, and rewrites what handles them."""

    def __init__(self, code: Editor, cuts: list[ast.expr], join: str, lists: bool) -> None:
        self._code, self._cuts, self._join = code, cuts, join
        self._guess_list = lists  # For a value of which the function does not show what it is.
        self._scope = code.scope(cuts[0])
        self._names: set[str] = set()

    def edits(self) -> list[Edit]:
        edits: list[Edit] = []
        for statement in simple_statements(self._scope):
            value = getattr(statement, "value", None)
            if self._names and bound(statement) & {f"{n}.requires_grad" for n in self._names}:
                edits += self._code.delete(statement)
            elif value and self._carries(value) and (bound(statement) or self._is_last(statement)):
                if (text := self._text(value, False)) != self._code.text(value):
                    edits += self._replace(statement, value, text)
                self._names |= bound(statement)
                if calls(statement, "backward"):
                    break  # What follows is no part of this loss.
        return edits

    def _is_last(self, statement: ast.stmt) -> bool:
        return isinstance(statement, ast.Return) or bool(calls(statement, "backward"))

    def _replace(self, statement: ast.stmt, value: ast.expr, text: str) -> list[Edit]:
        if isinstance(statement, ast.Assign) and spelled(statement.targets[0]) == text:
            return self._code.delete(statement)
        stripped = ast.parse(f"({text})", mode="eval").body
        if "\n" not in text and text == f"({self._source_of(stripped, text)})":
            text = text[1:-1]
        return self._code.replace(value, text)

    def _source_of(self, node: ast.expr, text: str) -> str:
        return ast.get_source_segment(f"({text})", node) or ""

    def _carries(self, node: ast.AST) -> bool:
        inside = any(self._code.holds(node, cut) for cut in self._cuts)
        return inside or not all(map(self._is_logged, reads(node, *self._names)))

    def _is_logged(self, read: ast.expr) -> bool:
        """`math.exp(loss.item())`, further on: the value leaves torch and does not come back."""
        around = set(map(called, self._code.above(read)))
        return not around.isdisjoint(_EXITS) and around.isdisjoint(_ENTRIES)

    def _leaves_torch(self, node: ast.expr) -> ast.expr | None:
        """The tensor whose values `node` takes."""
        match node:
            case ast.Attribute(inner, "data") | ast.Call(ast.Name("float"), [inner]):
                return inner
            case ast.Call(ast.Attribute(inner, name), []) if name in (*_EXITS, "cpu"):
                return inner
        return None

    def _is_cut(self, node: ast.expr) -> bool:
        """A cut, or the rest of a chain such as `.detach().cpu().numpy()` on one."""
        inner = self._leaves_torch(node)
        return node in self._cuts or (inner is not None and self._is_cut(inner))

    def _text(self, node: ast.expr, copied: bool) -> str:
        """`copied`: within the argument of something that takes the values alone."""
        code, inner = self._code, self._leaves_torch(node)
        if inner is not None and (copied or self._is_cut(node)):
            return atom(self._text(inner, True if called(inner) in (*_EXITS, "cpu") else copied))
        if isinstance(node, ast.Call) and node.args:
            library, name, carries = code.package(node.func), called(node), self._carries(node)
            is_array = library == "numpy" and name in ("array", "asarray")
            if carries and (name in _ENTRIES or is_array):
                return self._tensor(node.args[0])
            if is_array and copied:
                return f"torch.tensor({code.text(node.args[0])})"
            if carries and library in ("numpy", "math"):
                parts = {a: self._text(a, True) for a in node.args}
                if self._is_list(node.args[0]) and name in ("mean", "sum", "max", "min"):
                    parts[node.args[0]] = self._tensor(node.args[0])
                path = spelled(node.func).split(".")[1:-1]
                parts[node.func] = ".".join(["torch", *path, _IN_TORCH.get(name, name)])
                return code.spliced(node, parts)
        if isinstance(node, ast.JoinedStr):
            return code.text(node)
        children = [getattr(c, "value", c) if isinstance(c, ast.keyword) else c
                    for c in ast.iter_child_nodes(node)]  # fmt: skip
        within = (child for child in children if isinstance(child, ast.expr))
        return code.spliced(node, {child: self._text(child, copied) for child in within})

    def _is_list(self, node: ast.expr) -> bool:
        if isinstance(node, ast.List | ast.Tuple | ast.ListComp):
            return True
        if not isinstance(node, ast.Name | ast.Attribute):
            return False
        made = [s for s in simple_statements(self._scope) if spelled(node) in bound(s)]
        values = [getattr(s, "value", None) for s in made]
        listed = (isinstance(v, ast.List | ast.ListComp) or called(v) == "append" for v in values)
        return any(listed) if made else self._guess_list

    def _tensor(self, node: ast.expr) -> str:
        """What to write for `torch.tensor(node)`."""
        if isinstance(node, ast.List | ast.Tuple):
            return self._stacked(node, node)
        text = self._text(node, True)
        return f"torch.{self._join}({text})" if self._is_list(node) else atom(text)

    def _stacked(self, node: ast.expr, whole: ast.expr) -> str:
        if isinstance(node, ast.List | ast.Tuple):
            rows = isinstance(need(node.elts)[0], ast.List | ast.Tuple)
            text = self._code.spliced(node, {x: self._stacked(x, whole) for x in node.elts})
            return f"torch.{'stack' if rows else self._join}({text})"
        if not variables(node):
            number = self._code.text(node)
            return f"{atom(self._text(_first_tensor(whole), True))}.new_tensor({number})"
        return self._text(node, True)


def _first_tensor(node: ast.expr) -> ast.expr:
    while isinstance(node, ast.List | ast.Tuple):
        node = need([element for element in node.elts if variables(element)])[0]
    return node


def reconnect(context: RepairContext, join: str = "stack", lists: bool = False) -> list[Candidate]:
    code = context.code
    places = [n for n in (context.cause, *context.all("cut")) if isinstance(n, ast.expr)]
    scope = code.scope(need(places)[0])
    cuts = [node for node in places if code.scope(node) is scope]
    # An array that meets the mended values has to be a tensor too.
    later = [s for s in simple_statements(scope) if s.lineno >= cuts[0].lineno]
    for call in calls(scope, "numpy") if context.finding.kind in ("numpy", "direct") else ():
        names = bound(code.statement(call))
        if any(reads(s, *names) and reads(s, *bound(context.statement)) for s in later):
            cuts += [call, *calls(call, "cpu")]
    edits = need(_Mender(code, cuts, join, lists).edits())
    return [Candidate("keep the values in torch, with their history", edits, same_forward=True)]


def named_parameters(context: RepairContext) -> list[Candidate]:
    need(called(context.cause) == "state_dict")
    text = f"dict({context.code.text(receiver(context.cause))}.named_parameters())"
    edits = context.code.replace(context.cause, text)
    return [Candidate("take the parameters themselves", edits, same_forward=True)]


def create_graph(context: RepairContext) -> list[Candidate]:
    need(called(context.cause) == "grad")
    edits = context.code.set_keyword(shaped(context.cause, ast.Call), "create_graph", "True")
    return [Candidate("give these gradients a history", edits, same_forward=True)]


def switch_on(code: Editor, switch: ast.expr | ast.stmt) -> list[Candidate]:
    statement = code.statement(switch)
    if isinstance(statement, ast.With) and len(statement.items) == 1:
        edits = code.unwrap(statement)
    else:
        edits = code.remove_decorator(shaped(switch, ast.expr))
    return [Candidate("run this with gradients on", edits, same_forward=True)]


RECONNECT: list[Recipe] = [
    named_parameters,
    *(partial(reconnect, join=j, lists=x) for j in ("stack", "hstack") for x in (True, False)),
]
