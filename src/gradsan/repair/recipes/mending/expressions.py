"""One expression, rewritten for values that used to be numbers or arrays and are now tensors."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import IntEnum

from gradsan.repair.code import Unfit, called, is_variable, keyword, need, spelled
from gradsan.repair.editor import Editor, atom
from gradsan.repair.recipes.definitions import default_of, last_value
from gradsan.repair.recipes.mending import library
from gradsan.semantics import layers
from gradsan.semantics import operations as ops

ENTRIES = (ops.CONSTRUCTORS - layers.INTEGERS) | {"as_tensor", "Variable"}
_REDUCTIONS = ("mean", "sum", "norm", "std", "var", "max", "min")
_FILLED = {"0": "zeros_like({})", "1": "ones_like({})"}
_DEEPEST = 4


class Form(IntEnum):
    """What a value was before the edit."""

    OTHER = 0  # It does not come from the cut.
    TENSOR = 1
    NUMBER = 2
    ARRAY = 3


_EXITS = {"item": Form.NUMBER, "numpy": Form.ARRAY, "tolist": Form.ARRAY}


@dataclass(frozen=True)
class Value:
    text: str = ""
    form: Form = Form.OTHER
    listed: bool = False  # It is a list of such.


def taken_from(node: ast.AST) -> ast.expr | None:
    """The tensor whose values `node` takes, as `.item()` and `.detach()` do."""
    match node:
        case ast.Attribute(inner, "data") | ast.Call(ast.Name("float"), [inner]):
            return inner
        case ast.Call(ast.Attribute(inner, name), []) if name in (*_EXITS, "detach", "cpu"):
            return inner
    return None


@dataclass
class Rewriter:
    code: Editor
    is_cut: Callable[[ast.expr], bool]
    is_other_array: Callable[[ast.expr], bool]  # It only has to stay a tensor, detached as it is.
    comes_back: Callable[[ast.expr], bool]  # Whether a tensor is made of it again.
    follow: Callable[[ast.Call, dict[ast.expr, Value]], Value | None]  # Into the user's function.
    guess_list: bool  # For a value of which the function does not show what it is.
    careful: bool  # Elements of a list may be numbers, or differ in shape.
    known: dict[str | ast.expr, Value] = field(default_factory=dict)  # Variables, and calls.

    def visit(self, node: ast.expr, copied: bool = False) -> Value:
        """`copied`: within the argument of a cut that takes the values alone."""
        if known := self.known.get(spelled(node) if is_variable(node) else node):
            return replace(known, text=self.code.text(node))
        if (inner := taken_from(node)) is not None:
            return self._exit(node, inner, copied)
        if isinstance(node, ast.Call):
            return self._call(node, copied)
        if isinstance(node, ast.JoinedStr | ast.Lambda | ast.Constant):
            return Value(self.code.text(node))
        if isinstance(node, ast.ListComp | ast.GeneratorExp):
            for loop in node.generators:
                self.bind_items(loop.target, loop.iter)
            element = self.visit(node.elt, copied)
            return Value(self._with(node, {node.elt: element}), element.form, True)
        parts = {child: self.visit(child, copied) for child in _children(node)}
        return self._combined(node, parts)

    def bind_items(self, target: ast.expr, items: ast.expr) -> None:
        if isinstance(target, ast.Tuple) and isinstance(items, ast.Call):
            if called(items) in ("zip", "enumerate"):
                targets = target.elts[called(items) == "enumerate" :]
                for each in zip(targets, items.args, strict=False):
                    self.bind_items(*each)
        elif is_variable(items) and (whole := self.known.get(spelled(items))):
            self.known[spelled(target)] = Value(form=whole.form)

    def _combined(self, node: ast.expr, parts: dict[ast.expr, Value]) -> Value:
        form = max((part.form for part in parts.values()), default=Form.OTHER)
        listed = isinstance(node, ast.List | ast.Tuple | ast.Dict)
        if form is Form.ARRAY and isinstance(node, ast.BinOp | ast.Compare):
            parts = self._as_tensors(parts)
        elif form is Form.NUMBER and isinstance(node, ast.BinOp):
            others = (child for child, part in parts.items() if not part.form)
            mixed = any(part.form is Form.TENSOR for part in parts.values())
            form = form if all(map(self.is_number, others)) and not mixed else Form.TENSOR
        elif form is Form.ARRAY and isinstance(node, ast.Attribute):
            need(node.attr in (*library.ATTRIBUTES, *library.MEASURES))
        elif isinstance(node, ast.Subscript):
            whole, slices = parts[node.value], ast.walk(node.slice)
            steps = (spelled(s.step) for s in slices if isinstance(s, ast.Slice) and s.step)
            need(whole.form is not Form.ARRAY or not any("-" in step for step in steps))
            form, listed = whole.form, whole.listed and isinstance(node.slice, ast.Slice)
        if isinstance(node, ast.Attribute) and node.attr in (*library.MEASURES, "device", "dtype"):
            form = Form.OTHER
        return Value(self._with(node, parts), form, listed)

    def _with(self, node: ast.expr, parts: dict[ast.expr, Value]) -> str:
        binds = isinstance(node, ast.BinOp | ast.UnaryOp | ast.Attribute | ast.Subscript)
        changed = {c: part.text for c, part in parts.items() if part.text != self.code.text(c)}
        for child, text in changed.items():
            if binds and isinstance(child, ast.Call | ast.Attribute):
                changed[child] = atom(text)
        return self.code.spliced(node, changed)

    def _exit(self, node: ast.expr, inner: ast.expr, copied: bool) -> Value:
        chain = [node]
        while (further := taken_from(chain[-1])) is not None:
            chain.append(further)
        source = self.visit(chain[-1], copied)
        forms = [Form.NUMBER if called(x) == "float" else _EXITS.get(called(x)) for x in chain[:-1]]
        leaves = next(filter(None, forms), None)
        cut = any(map(self.is_cut, chain[:-1])) or (copied and leaves)
        if cut or source.form > Form.TENSOR or (source.form and self.comes_back(node)):
            return Value(source.text, leaves or source.form or Form.TENSOR)
        if any(map(self.is_other_array, chain[:-1])):
            stops = any(called(x) == "detach" or isinstance(x, ast.Attribute) for x in chain[:-1])
            return Value(atom(source.text) + ".detach()" * stops, Form.ARRAY)
        if source.form and called(node) == "cpu":
            return Value(f"{atom(self.visit(inner).text)}.cpu()", source.form)
        return Value(self.code.spliced(node, {chain[-1]: source.text}))

    def _call(self, node: ast.Call, copied: bool) -> Value:
        name, package = called(node), self.code.package(node.func)
        cut = self.is_cut(node)
        parts = {child: self.visit(child, copied or cut) for child in _children(node)[1:]}
        form = max((part.form for part in parts.values()), default=Form.OTHER)
        if node.args and (cut or parts[node.args[0]].form):
            if name in ENTRIES or (cut and name == "Parameter"):
                return self._entry(node, parts[node.args[0]])
            if package == "numpy" and name in library.CONVERSIONS:
                return replace(self._tensor(node.args[0], parts[node.args[0]]), form=Form.ARRAY)
        if package in ("numpy", "math") and (cut or form):
            path = spelled(node.func).partition(".")[2] or name
            found = need(library.FUNCTIONS.get(path))
            text = f"torch.{found.name}({self._arguments(node, found, parts, cut)})"
            return Value(text, Form.ARRAY if package == "numpy" else Form.NUMBER)
        if isinstance(node.func, ast.Attribute) and not package:
            owner = self.visit(node.func.value, copied)
            if owner.form is Form.ARRAY and not owner.listed and name != "append":
                return self._method(node, owner, parts)
            parts[node.func] = Value(self._with(node.func, {node.func.value: owner}))
            if owner.form and name == "requires_grad_":
                return owner
            if owner.form:
                return Value(self._with(node, parts), Form.TENSOR)
        return self._other_call(node, parts, form)

    def _other_call(self, node: ast.Call, parts: dict[ast.expr, Value], form: Form) -> Value:
        name, package = called(node), self.code.package(node.func)
        if name in ("sum", "abs", "min", "max", "list", "len") and type(node.func) is ast.Name:
            return Value(self._with(node, parts), Form(form * (name != "len")), name == "list")
        if form > Form.TENSOR and name != "append":
            if (result := self.follow(node, parts)) is not None:
                return replace(result, text=self._with(node, parts))
            # Another library, such as SciPy, would only take the values out again.
            need(form is Form.NUMBER and package in ("", "torch") and name not in ("int", "round"))
        return Value(self._with(node, parts), min(form, Form.TENSOR))

    def _method(self, node: ast.Call, owner: Value, parts: dict[ast.expr, Value]) -> Value:
        if called(node) == "astype":
            need("float" in spelled(need(node.args)[0]))
            return owner
        found = need(library.METHODS.get(called(node)))
        arguments = self._arguments(node, found, parts, False, owner)
        return Value(f"{atom(owner.text)}.{found.name}({arguments})", Form.ARRAY)

    def _arguments(
        self,
        node: ast.Call,
        found: library.Translation,
        parts: dict[ast.expr, Value],
        cut: bool,
        owner: Value | None = None,
    ) -> str:
        given = {argument: parts[argument] for argument in node.args}
        if given and not owner:
            first = node.args[0]
            if cut and not any(part.form for part in given.values()):
                tensor = need([x for x in node.args if not self.is_number(x)])[0]
                given[tensor] = replace(given[tensor], form=Form.TENSOR)
            if given[first].listed and found.name not in library.JOINS:
                given[first] = self._tensor(first, given[first])
            need(given[first].form or found.of_tensors or found.name == "pow")
        if found.of_tensors:
            given = self._as_tensors(given, numbers=True, like=owner)
        texts = [part.text for part in given.values()]
        texts += (f"{need(found.keyword(k.arg))}={parts[k.value].text}" for k in node.keywords)
        more = found.additions(len(given) + bool(owner), {k.arg for k in node.keywords})
        if more is None:
            raise Unfit
        return ", ".join([*texts, *more])

    def _as_tensors(
        self, parts: dict[ast.expr, Value], numbers: bool = False, like: Value | None = None
    ) -> dict[ast.expr, Value]:
        """An array that meets a mended value has to be a tensor too, of its type and device."""
        mended = [x for x, part in parts.items() if part.form and not isinstance(x, ast.Compare)]
        names = [spelled(n) for x in mended for n in ast.walk(x) if self._is_mended_variable(n)]
        names = names or [atom(part.text) for part in (like, *map(parts.get, mended)) if part]
        converted = dict(parts)
        for node, part in parts.items():
            is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
            if not (part.form or is_text or (self.is_number(node) and not numbers)):
                need(not isinstance(node, ast.Compare))
                is_array = called(node) in library.CONVERSIONS and len(_children(node)) == 2
                text = self.code.text(_children(node)[1]) if is_array else part.text
                converted[node] = Value(f"{need(names)[0]}.new_tensor({text})")
        return converted

    def _is_mended_variable(self, node: ast.AST) -> bool:
        known = self.known.get(spelled(node)) if is_variable(node) else None
        return known is not None and not known.listed

    def is_number(self, node: ast.expr, depth: int = 0) -> bool:
        """Whether the source shows it to be one."""
        match node:
            case ast.Constant(constant):
                return isinstance(constant, int | float)
            case ast.BinOp() | ast.UnaryOp():
                return all(self.is_number(child, depth) for child in _children(node))
            case ast.Subscript(ast.Attribute(attr="shape")):
                return True
            case ast.Call(function, arguments) if self.code.package(function) == "numpy":
                same = called(node) in library.FUNCTIONS
                return same and all(self.is_number(x, depth) for x in arguments)
            case ast.Call(function):
                counts = called(node) in ("len", "float", "int", "item", "size", "numel")
                return counts or self.code.package(function) == "math"
        if self.code.package(node) in ("numpy", "math"):
            return True
        value = last_value(self.code, node)
        value = default_of(self.code, node) if value is node else value
        return value is not node and depth < _DEEPEST and self.is_number(value, depth + 1)

    def _entry(self, node: ast.Call, given: Value) -> Value:
        """`torch.tensor(...)` and its kin."""
        text = self._tensor(node.args[0], given).text
        if (dtype := keyword(node, "dtype")) and not spelled(dtype.value).endswith(
            ("float32", ".float", ".dtype")
        ):
            need(spelled(dtype.value).rpartition(".")[2] not in layers.INTEGERS)
            text = f"{atom(text)}.to({self.code.text(dtype.value)})"
        return Value(text, Form.TENSOR)

    def _tensor(self, node: ast.expr, given: Value) -> Value:
        """One tensor, in the shape that `torch.tensor(node)` had."""
        is_plain = given.form is Form.ARRAY or self._is_reduced(self.code.parent(node))
        if isinstance(node, ast.List | ast.Tuple) and given.form is not Form.ARRAY:
            return Value(self._literal(node, is_plain), Form.TENSOR)
        if not (given.listed or (not given.form and self._is_list(node))):
            return replace(given, form=given.form or Form.TENSOR)
        if self.careful and given.form is not Form.ARRAY:
            return Value(_scalars(given.text), Form.TENSOR)
        return Value(f"torch.stack({given.text}){'' if is_plain else '.flatten()'}", Form.TENSOR)

    def _literal(self, node: ast.List | ast.Tuple, is_plain: bool) -> str:
        elements: list[ast.expr] = [node]
        shape = []
        while rows := [x for x in elements if isinstance(x, ast.List | ast.Tuple)]:
            need(len(rows) == len(elements) and len({len(row.elts) for row in rows}) == 1)
            shape.append(len(need(rows[0].elts)))
            elements = [element for row in rows for element in row.elts]
        need(not any(isinstance(element, ast.Starred) for element in elements))
        values = {x: self.visit(x, True) for x in elements}
        tensors = [x for x in elements if values[x].form or not self.is_number(x)]
        like = min((values[x].text for x in need(tensors)), key=len)
        texts = [values[x].text for x in elements]
        for index, text in enumerate(texts):
            if elements[index] not in tensors and not self.careful:
                filled = _FILLED.get(text.removesuffix(".0"), "full_like({}, {})")
                texts[index] = f"torch.{filled.format(like, text)}"
        joined = f"[{', '.join(texts)}]"
        text = _scalars(joined) if self.careful else f"torch.stack({joined})"
        if len(shape) == 1 and (is_plain or self.careful or all(map(self._is_scalar, tensors))):
            return text
        return f"{text}.view({', '.join(map(str, shape))})"

    def _is_scalar(self, node: ast.expr) -> bool:
        value = last_value(self.code, node)
        value = taken_from(value) or value
        whole = called(value) in _REDUCTIONS and len(_children(value)) == 1
        return whole or called(value) in ops.LOSSES

    def _is_reduced(self, call: ast.AST) -> bool:
        """Whether the next thing done to it makes one number of it."""
        if called(call) in _REDUCTIONS:
            return len(_children(call)) == 2
        outer = self.code.parent(call)
        outer = self.code.parent(outer) if isinstance(outer, ast.Attribute) else outer
        return called(outer) in _REDUCTIONS and len(_children(outer)) == 1

    def _is_list(self, node: ast.expr) -> bool:
        value = last_value(self.code, node)
        if value is node and is_variable(node):
            return self.guess_list
        return isinstance(value, ast.List | ast.Tuple | ast.ListComp) or called(value) == "list"


def _scalars(items: str) -> str:
    return f"torch.stack([torch.as_tensor(each).reshape(()) for each in {items}])"


def _children(node: ast.AST) -> list[ast.expr]:
    nodes = (n.value if isinstance(n, ast.keyword) else n for n in ast.iter_child_nodes(node))
    return [child for child in nodes if isinstance(child, ast.expr)]
