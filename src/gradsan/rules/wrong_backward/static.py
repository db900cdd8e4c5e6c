"""A custom function whose backward the source shows not to fit its forward."""

import ast
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from gradsan.findings.words import counted
from gradsan.semantics import operations as ops
from gradsan.source.files import Source
from gradsan.source.syntax import called, dotted, package_of, statements, targets
from gradsan.static.flow.facts import Facts
from gradsan.static.flow.values import Context, Moment
from gradsan.static.reporter import Reporter

_GIVES_ONE_TENSOR = (ops.DIFFERENTIABLE - ops.WITH_INDICES) | ops.VIEWS | ops.CONVERSIONS
_SMOOTH = (ops.SAVES_RESULT | ops.SAVES_INPUT | ops.SUMS | ops.SCALINGS) - ops.LOSSES
_POINTWISE = _SMOOTH - {"logsumexp", "norm", "prod", "std", "var"}
_POINTWISE |= {"where", "clone", "save_for_backward"}


@dataclass(frozen=True)
class _Function:
    name: str
    forward: ast.FunctionDef
    backward: ast.FunctionDef
    arguments: list[ast.arg]  # Of the forward, without the context.
    calls: list[ast.Call]  # Of its `apply`, in the files that were read.

    @property
    def incoming(self) -> list[str]:
        return [argument.arg for argument in _parameters(self.backward)[1:]]


def check(facts: Facts, report: Reporter) -> None:
    for function in _functions(report.sources) if facts.whole else ():
        returns = _returns(function.backward)
        gives = [value for each in returns for value in _elements(each.value)]
        if all(map(_is_none, gives)):
            continue  # It may well never run, as for a function that gives indices.
        _check_count(report, function, returns)
        _check_signature(report, function)
        _check_chain_rule(report, function, returns[-1], gives)


def _functions(sources: list[Source]) -> Iterator[_Function]:
    classes = [
        (node, source.tree)
        for source in sources
        if "def backward(" in source.text and "Function" in source.text
        for node in _classes_in(source.tree)
    ]
    applying = (source.tree for source in sources if classes and ".apply(" in source.text)
    calls: dict[str | None, list[ast.Call]] = {}
    for node in (node for tree in applying for node in ast.walk(tree)):
        if isinstance(node, ast.Call) and called(node) == "apply":
            calls.setdefault(dotted(node.func), []).append(node)
    counts = Counter(cls.name for cls, _ in classes)
    for cls, tree in classes:
        if not any(called(b) == "Function" and package_of(b, tree) == "torch" for b in cls.bases):
            continue
        methods = {s.name: s for s in cls.body if isinstance(s, ast.FunctionDef)}
        forward, backward = methods.get("forward"), methods.get("backward")
        if len(cls.bases) > 1 or not (forward and backward and _is_plain(forward, backward)):
            continue
        own = calls.get(f"{cls.name}.apply", []) if counts[cls.name] == 1 else []
        arguments = _parameters(forward)["setup_context" not in methods :]
        yield _Function(cls.name, forward, backward, arguments, own)


def _classes_in(scope: ast.AST) -> Iterator[ast.ClassDef]:
    for statement in statements(scope):
        if isinstance(statement, ast.ClassDef):
            yield statement
        if isinstance(statement, ast.ClassDef | ast.FunctionDef):
            yield from _classes_in(statement)


def _is_plain(*methods: ast.FunctionDef) -> bool:
    """No decorator that may change what they take or return."""
    known = {"once_differentiable", "custom_fwd", "custom_bwd"}
    names = ({called(decorator) for decorator in method.decorator_list} for method in methods)
    return all(each - known == {"staticmethod"} for each in names)


def _parameters(method: ast.FunctionDef) -> list[ast.arg]:
    return [*method.args.posonlyargs, *method.args.args]


def _returns(method: ast.FunctionDef) -> list[ast.Return]:
    return [statement for statement in statements(method) if isinstance(statement, ast.Return)]


def _elements(value: ast.expr | None) -> list[ast.expr]:
    return value.elts if isinstance(value, ast.Tuple) else [value] if value else []


def _is_none(value: ast.expr) -> bool:
    return isinstance(value, ast.Constant) and value.value is None


def _is_tensor(value: ast.expr | None, method: ast.FunctionDef, depth: int = 8) -> bool:
    """Whether it is surely one tensor, by being computed from an incoming gradient."""
    match value if depth else None:
        case ast.BinOp(left=left, right=right):
            return _is_tensor(left, method, depth - 1) or _is_tensor(right, method, depth - 1)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return _is_tensor(operand, method, depth - 1)
        case ast.Call(func=ast.Attribute(value=owner, attr=name), args=arguments):
            given = arguments if dotted(owner) in ("torch", "F") else [owner]
            known = ops.plain(name) in _GIVES_ONE_TENSOR
            return known and any(_is_tensor(each, method, depth - 1) for each in given)
        case ast.Name(id=name):
            stores = [
                node
                for node in ast.walk(method)
                if isinstance(node, ast.Name) and node.id == name and type(node.ctx) is ast.Store
            ]
            if not stores:
                return name in [argument.arg for argument in _parameters(method)[1:]]
            made = [s for s in statements(method) if isinstance(s, ast.Assign)]
            values = [s.value for s in made if targets(s) == stores]
            return bool(values) and _is_tensor(values[0], method, depth - 1)
    return False


def _count(value: ast.expr | None, method: ast.FunctionDef) -> int | None:
    if isinstance(value, ast.Tuple):
        return None if any(isinstance(e, ast.Starred) for e in value.elts) else len(value.elts)
    return 1 if _is_tensor(value, method) else None


def _at(node: ast.stmt) -> Moment:
    return Moment(0, node, node, Context())


def _check_count(report: Reporter, function: _Function, returns: list[ast.Return]) -> None:
    """Every `return` must be wrong, since one under a condition may never run."""
    backward, signature = function.backward, function.forward.args
    counts = [_count(each.value, backward) for each in returns]
    plain = [c.args for c in function.calls if not any(type(a) is ast.Starred for a in c.args)]
    fewest = len(function.arguments) - len(signature.defaults)
    if plain and len(plain) == len(function.calls):
        fewest = max(fewest, min(map(len, plain)))
    last, most = returns[-1], len(function.arguments)
    surplus = (_elements(each.value)[most:] for each in returns)
    if all(count is not None and count < fewest for count in counts):
        expected = fewest
    elif signature.vararg or None in counts:
        return
    elif all(any(_is_tensor(value, backward) for value in extra) for extra in surplus):
        expected = most  # Only `None` may follow these.
    else:
        return
    count = counts[-1] or 0
    fix = None
    numbers = plain and all(type(a) is ast.Constant for args in plain for a in args[count:])
    if numbers and len(returns) == 1 and count < expected == most and last.value:
        parts = [*map(report.segment, _elements(last.value)), *["None"] * (most - count)]
        if last.lineno == last.end_lineno:
            fix = report.replace("return `None` for each number", last.value, ", ".join(parts))
    report.add(
        "error" if function.calls else "warning",
        f"`{function.name}.backward` returns {counted(count, 'gradient')}, and its forward takes "
        f"{counted(expected, 'argument')}",
        (last, "autograd raises when this returns"),
        help="return one gradient for each argument, in order, and `None` for each that needs none",
        seen=_at(last),
        fix=fix,
    )


def _check_signature(report: Reporter, function: _Function) -> None:
    backward = function.backward
    values = [each.value for each in _returns(function.forward)]
    if not values or backward.args.vararg or not all(type(v) is ast.Tuple for v in values):
        return
    counts, taken = [_count(value, function.forward) for value in values], len(function.incoming)
    if all(count is not None and count > taken for count in counts):
        report.add(
            "error" if function.calls else "warning",
            f"`{function.name}.backward` takes {counted(taken, 'gradient')}, and its forward "
            f"returns {counted(counts[-1] or 0, 'result')}",
            (backward, "autograd passes one for each result"),
            help="add a parameter for each result, even for one that has no gradient",
            seen=_at(backward),
        )


def _check_chain_rule(
    report: Reporter, function: _Function, last: ast.Return, gives: list[ast.expr]
) -> None:
    """Only for a formula that works element by element. A loss may count on being the root, and
    a function that returns its argument may be there to put in a gradient of its own."""
    forward, backward = function.forward, function.backward
    names = {node.id for node in ast.walk(backward) if isinstance(node, ast.Name)}
    if len(function.incoming) != 1 or backward.args.vararg or function.incoming[0] in names:
        return
    inner = [node for m in (forward, backward) for s in m.body for node in ast.walk(s)]
    calls = {ops.plain(called(node)) for node in inner if isinstance(node, ast.Call)}
    if not calls <= _POINTWISE or any(isinstance(n, ast.MatMult | ast.Subscript) for n in inner):
        return
    results = [each.value for each in _returns(forward)]
    # A function of two tensors may be a loss for each sample, which is then summed.
    one = sum(not _is_none(value) for value in gives) == 1 and not _compares(function)
    if one and results and all(_is_computed(result, forward) for result in results):
        if any(_is_computed(value, backward) for value in gives):
            report.add(
                "warning",
                f"`{function.name}.backward` never uses `{function.incoming[0]}`, so what comes "
                "after the function has no say in the gradient",
                (last, "is the same whatever the loss"),
                help=f"multiply the derivative by `{function.incoming[0]}`",
                seen=_at(last),
            )


def _compares(function: _Function) -> bool:
    """Whether the forward subtracts one of its arguments from another."""
    names = {argument.arg for argument in function.arguments}
    return any(
        isinstance(node, ast.BinOp)
        and isinstance(node.op, ast.Sub)
        and {dotted(node.left), dotted(node.right)} <= names
        for node in ast.walk(function.forward)
    )


def _is_computed(value: ast.expr | None, method: ast.FunctionDef) -> bool:
    """By arithmetic in this method, as against being handed on."""
    if isinstance(value, ast.Name):
        made = (s for s in statements(method) if isinstance(s, ast.Assign))
        value = next((s.value for s in made if dotted(s.targets[0]) == value.id), None)
    return isinstance(value, ast.BinOp) or (
        isinstance(value, ast.Call) and called(value) != "clone"
    )
