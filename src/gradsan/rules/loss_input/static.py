"""A loss whose input the source shows to be of the wrong kind, or of the wrong shape."""

import ast

from gradsan.findings.model import Fix
from gradsan.rules.loss_input.wording import words
from gradsan.semantics import losses
from gradsan.semantics import operations as ops
from gradsan.static.flow.facts import Facts
from gradsan.static.flow.values import Node, literal
from gradsan.static.reporter import Reporter, written_at

_CASTS = {"to", "copy_to", "clone", "contiguous"}
_MOVES = losses.REARRANGES | losses.SELECTS | _CASTS
_SAME_SHAPE = _CASTS | {"relu", "sigmoid", "tanh", "softplus", "exp", "sin", "cos", "neg", "detach"}


def check(facts: Facts, report: Reporter) -> None:
    for node in facts.nodes:
        if (
            node.op in losses.EXPECTS
            or node.op in losses.ERRORS
            or node.op in ("log_softmax", "sub")
        ):
            if (
                node.inputs
                and node.grad
                and node in facts.reaching
                and not node.when.context.guessed
            ):
                _check_kind(facts, report, node)
                _check_shapes(facts, report, node)


def _origin(node: Node) -> list[Node]:
    """From it up to the operation that computed its values."""
    way = [node]
    while way[-1].op in _MOVES and len(way[-1].inputs) == 1 and not way[-1].leaf:
        way.append(way[-1].inputs[0])
    return way


def _check_kind(facts: Facts, report: Reporter, loss: Node) -> None:
    way = _origin(loss.inputs[0])
    source, expected = way[-1], losses.EXPECTS.get(loss.op)
    if loss.op == "log_softmax" and any(u.op in losses.EXPECTS for u in facts.users.get(loss, ())):
        expected = losses.LOGITS
    if not source.grad or (loss.op == "nll_loss" and not _is_whole_loss(facts, loss)):
        return
    if source.op in losses.SQUASHES and expected in (losses.LOGITS, losses.LOG_PROBABILITIES):
        kind = "squashed-twice" if expected == losses.LOGITS else "no-log"
        said = words(kind, source.op, loss.op)
        report.add(
            "warning",
            said.message,
            (written_at(source), said.cause),
            (loss.when, said.loss),
            help=said.help,
            seen=loss.when,
            fix=_without(report, source, loss) if kind == "squashed-twice" else None,
        )
    elif source.op in losses.LAYERS and expected == losses.LOG_PROBABILITIES:
        weights = {node.leaf for node in source.inputs}
        picks = any(n.op == "nll_loss" and not _is_whole_loss(facts, n) for n in facts.nodes)
        if not picks and weights & facts.optimized and _has_one_use(facts, way):
            said = words("raw-scores", source.op, loss.op)
            report.add(
                "warning",
                said.message,
                (loss.when, said.loss),
                (source.when, said.cause),
                help=said.help,
                seen=loss.when,
            )


def _is_whole_loss(facts: Facts, loss: Node) -> bool:
    """Otherwise `nll_loss` may serve only to pick each sample's own class."""
    return any(b.accumulates and loss in b.roots for b in facts.reaching.get(loss, ()))


def _has_one_use(facts: Facts, way: list[Node]) -> bool:
    return all(sum(u in facts.needed for u in facts.users.get(node, ())) == 1 for node in way)


def _without(report: Reporter, source: Node, loss: Node) -> Fix | None:
    """Only where nothing but the loss can see the difference."""
    call, statement = source.when.at, source.when.statement
    if source.layer or not isinstance(call, ast.Call):
        return None
    within = set(ast.walk(loss.when.at))
    if call not in within:
        scope = report.scope_of(source.when)
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value) if value is call:
                uses = (n for n in ast.walk(scope) if isinstance(n, ast.Name) and n.id == name)
                if not set(uses) <= within | set(ast.walk(statement)):
                    return None
            case _:
                return None
    parts = [*call.args[:1], getattr(call.func, "value", None)]
    given = source.inputs[0]
    names = {report.text(binding.target) for binding in given.bindings}
    operand = next(
        (p for p in parts if p and (p is given.when.at or report.text(p) in names)), None
    )
    if not isinstance(operand, ast.Name | ast.Call):
        return None
    return report.replace(f"leave out the `{source.op}`", call, report.segment(operand))


def _check_shapes(facts: Facts, report: Reporter, node: Node) -> None:
    if node.op not in losses.ERRORS and not (node.op == "sub" and _is_mean_square(facts, node)):
        return
    sides = node.inputs[:2]
    if len(sides) < 2 or not any(side.wide for side in sides) or all(side.grad for side in sides):
        return
    for column, vector in (sides, sides[::-1]):
        if _is_column(column) and _is_vector(vector):
            report.add(
                "warning",
                f"the column `{report.name(column)}` is broadcast against the vector "
                f"`{report.name(vector)}`, so the loss mixes up the samples",
                (node.when, "computes all pairs"),
                help="give both the same shape, as with `.squeeze(-1)` on the column",
                seen=node.when,
            )


def _is_mean_square(facts: Facts, difference: Node) -> bool:
    match facts.users.get(difference, ()):
        case [square] if square.op == "square" or (square.op, square.constants) == (
            "pow",
            (None, 2),
        ):
            users = facts.users.get(square, ())
            return bool(users) and all(
                user.op in ("mean", "sum") and len(user.constants) == 1 for user in users
            )
    return False


def _is_column(node: Node) -> bool:
    """The result of a linear layer with one output, for several samples."""
    while node.op in _SAME_SHAPE and node.inputs:
        node = node.inputs[0]
    settings = node.layer.settings if node.layer and node.op == "linear" else None
    outputs = settings.get(1, "out_features") if settings and node.wide else None
    return bool(literal(outputs) == 1)


def _is_vector(node: Node, depth: int = 8) -> bool:
    """Whether it surely has one dimension."""
    if node.op in _SAME_SHAPE or node.op in losses.ARITHMETIC or node.op == "pow":
        tensors = [source for source in node.inputs if source.op != "number"]
        return bool(depth and tensors) and all(_is_vector(each, depth - 1) for each in tensors)
    call = node.when.at
    if not isinstance(call, ast.Call) or node.layer or call.keywords:
        return False
    sizes = [ast.unparse(argument) for argument in call.args]
    if node.op in ops.RESHAPES:
        return sizes == ([] if node.op == "flatten" else ["-1"])
    if node.op in ("rand", "randn", "zeros", "ones"):
        return len(sizes) == 1 and sizes[0].isdigit() and node.wide == 1
    return node.op == "linspace"
