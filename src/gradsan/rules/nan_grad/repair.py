"""Edits for `nan-grad`."""

import ast

from gradsan.repair.code import (
    Code,
    Unfit,
    assignment,
    bound,
    called,
    need,
    reads,
    receiver,
    shaped,
    spelled,
    variables,
)
from gradsan.repair.context import Candidate, Recipes, RepairContext
from gradsan.semantics import operations as ops

# For each operation that can be singular, an argument at which it is not.
_HARMLESS = {
    **dict.fromkeys((*ops.POLES_AT_ZERO, "pow", "div"), "1.0"),
    **dict.fromkeys((*ops.POLES_AT_ONE, *ops.EXPONENTIALS, "log1p"), "0.0"),
    "acosh": "2.0",
}
_POINTWISE = {*_HARMLESS, "abs", "add", "cos", "mul", "neg", "sin", "square", "sub", "tanh"}
_TESTS = {"abs", "bool", "isfinite", "isinf", "isnan"}  # A condition may call these twice.


def _operands(code: Code, node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.BinOp(left=left, right=right) | ast.AugAssign(target=left, value=right):
            return [left, right]
        case ast.Call(func=ast.Attribute(value=owner), args=args) if code.package(owner) != "torch":
            return [owner, *args]
    return shaped(node, ast.Call).args


def _operation(node: ast.AST) -> str:
    match node:
        case ast.BinOp(op=ast.Pow()):
            return "pow"
        case ast.BinOp(op=ast.Div()) | ast.AugAssign(op=ast.Div()):
            return "div"
    return ops.plain(called(node))


def _singular(code: Code, node: ast.AST) -> tuple[str, ast.expr]:
    """The operation, and the argument of it that has a singular point."""
    name = _operation(node)
    need(name in _HARMLESS and (name == "div" or not called(node).endswith("_")))
    if isinstance(node, ast.Call):
        receiver(node)  # A function of the user's may have the same name.
    argument = need(_operands(code, node)[name == "div" :])[0]
    need(not isinstance(argument, ast.Constant))
    return name, argument


def _before_margin(argument: ast.expr) -> ast.expr | None:
    match argument:
        case ast.BinOp(left, ast.Add(), ast.Constant(value=float(margin))) if margin < 1e-3:
            return left
    return None


def avoid_singularity(context: RepairContext) -> list[Candidate]:
    """With two margins: if the losses tell them apart, the margin is the user's to choose."""
    code, node, figures = context.code, context.cause, context.finding.figures
    name, argument = _singular(code, node)
    doubts = figures.keys() & {"narrow", "stays_huge", "rivals", "rooted", "saturated"}
    if "rooted" in doubts and _operation(argument) in ("sqrt", "pow"):
        node, (name, argument) = argument, _singular(code, argument)
        doubts.remove("rooted")
    widen = ".float()" * ("narrow" in figures)
    if name in ops.POLES_AT_ZERO or name in ("pow", "div"):
        if inner := _before_margin(argument):
            edits = code.suffix(inner, need(widen))
            return [Candidate("add the margin in float32", edits, needs_trial=True)]
        # As an operand of `/` or `**`, a sum or a product is in brackets already.
        enclosed = isinstance(argument, ast.BinOp) and not isinstance(argument.op, ast.Pow)
        needs_brackets = not enclosed and (
            isinstance(node, ast.BinOp) or isinstance(code.parent(argument), ast.Attribute)
        )
        form = "({} + {})" if needs_brackets else "{} + {}"
        is_bare = isinstance(argument, ast.BinOp) and not widen
        text = code.text(argument) if is_bare else code.operand(argument) + widen
        texts = {margin: form.format(text, margin) for margin in ("1e-8", "1e-12")}
    else:
        need(name in ops.POLES_AT_ONE)
        inner = argument
        if called(inner) == "clamp" and code.package(receiver(inner)) != "torch":
            ends = [spelled(end).removesuffix(".0") for end in shaped(inner, ast.Call).args]
            inner = receiver(inner) if ends == ["-1", "1"] else inner
        text = code.operand(inner) + widen
        texts = {m: f"{text}.clamp(-1 + {m}, 1 - {m})" for m in ("1e-6", "1e-7")}
    aim = (
        "keep the divisor {} off 0"
        if name == "div"
        else f"keep `{name}` {{}} off its infinite slope"
    )
    return [
        Candidate(aim.format(margin), code.replace(argument, text), needs_trial=bool(doubts))
        for margin, text in texts.items()
    ]


def fuse_logarithm(context: RepairContext) -> list[Candidate]:
    code, node, figures = context.code, context.cause, context.finding.figures
    name, argument = _singular(code, node)
    need(name == "log" and "saturated" in figures)
    owner, inner = code.operand(receiver(argument)), shaped(argument, ast.Call)
    need(not owner.startswith("self"))  # It may be a layer of that name.
    if called(inner) == "softmax":
        stable, text = "log_softmax", f"{owner}.log_softmax({code.arguments(inner)})"
    else:
        scores = _operands(code, inner)
        need(called(inner) == "sigmoid" and len(scores) == 1)
        stable, text = "logsigmoid", f"torch.nn.functional.logsigmoid({code.text(scores[0])})"
    description = f"take `{stable}` in one step"
    return [Candidate(description, code.replace(node, text), needs_trial="rivals" in figures)]


def _whole_formula(code: Code, node: ast.AST) -> ast.AST:
    """The largest expression that is computed from `node` element by element."""
    while True:
        above = code.parent(node)
        above = code.parent(above) if isinstance(above, ast.Attribute) else above
        is_arithmetic = isinstance(above, ast.BinOp | ast.UnaryOp)
        is_arithmetic = is_arithmetic and not isinstance(vars(above)["op"], ast.MatMult)
        if not (is_arithmetic or ops.plain(called(above)) in _POINTWISE):
            return node
        node = above


def _may_be_singular(code: Code, node: ast.AST) -> bool:
    match _operation(node), node:
        case "log1p", ast.Call():
            return called(_operands(code, node)[0]) != "exp"
        case "pow", _:
            return not spelled(_operands(code, node)[-1]).isdecimal()
        case "div", _:
            return not isinstance(_operands(code, node)[-1], ast.Constant)
    return _operation(node) in _HARMLESS


def guard_branch(context: RepairContext) -> list[Candidate]:
    """The entries that the `where` drops are computed from a harmless value."""
    code, node, mask = context.code, context.cause, context.one("mask")
    name, argument = _singular(code, node)
    operands = _operands(code, mask)
    need(called(mask) == "where" and len(operands) == 3)
    if operands[0] is receiver(mask):  # `taken.where(condition, other)`
        operands = [operands[1], operands[0], operands[2]]
    condition, *branches = operands
    formulas = [_whole_formula(code, node)]
    if not code.holds(mask, node):
        target, value = assignment(context.statement)
        uses = reads(code.scope(node), shaped(target, ast.Name).id)
        later = code.after(context.statement)
        need(value is formulas[0] and len(uses) == 1 and code.statement(mask) in later)
        passed = [context.statement, *code.between(context.statement, code.statement(mask))]
        need(not any(variables(condition) & bound(statement) for statement in passed))
        formulas.append(_whole_formula(code, uses[0]))
    need(formulas[-1] in branches)
    need(all(called(n) in _TESTS for n in ast.walk(condition) if isinstance(n, ast.Call)))
    choices = [code.text(argument), _HARMLESS[name]]
    choices = choices if formulas[-1] is branches[0] else choices[::-1]
    others = (n for formula in formulas for n in ast.walk(formula) if n is not node)
    doubted = "rooted" in context.finding.figures or any(_may_be_singular(code, n) for n in others)
    return [
        Candidate(
            f"give `{name}` a harmless value where its branch is not taken",
            code.replace(argument, f"torch.where({code.text(condition)}, {', '.join(choices)})"),
            same_forward=True,
            needs_trial=doubted,
        )
    ]


def fill_missing(context: RepairContext) -> list[Candidate]:
    """The run has shown that the loss gives those entries no weight."""
    code, place = context.code, need(context.finding.figures.get("operand_from_end"))
    operands = _operands(code, context.cause)
    if place > len(operands) or isinstance(context.cause, ast.AugAssign):
        raise Unfit
    description = "put 0 in place of the NaN entries, which the mask leaves out of the loss"
    return [Candidate(description, code.suffix(operands[-place], ".nan_to_num()"))]


RECIPES: Recipes = {
    "singular suspects": [fuse_logarithm, avoid_singularity],
    "where": [guard_branch],
    "masked": [fill_missing],
}
