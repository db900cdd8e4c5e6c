"""`x + (y - x).detach()`, in any order: the value of `y`, with the gradient going to `x`."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from gradsan.source.syntax import called, receiver


class Estimate(NamedTuple):
    value: str
    taker: str  # Of the gradient.


class _Term(NamedTuple):
    sign: int
    text: str
    stop: ast.AST | None  # The `.detach()` or `.data` that it is under.


def around(stop: ast.AST | None, statement: ast.AST | None) -> Estimate | None:
    """The estimate in `statement` of which this `.detach()` or `.data` is a part."""
    for node in ast.walk(statement or ast.AST()):
        terms = list(_terms(node)) if isinstance(node, ast.BinOp) else []
        if len(terms) == 3 and stop and any(term.stop is stop for term in terms):
            added = [term for term in terms if term.sign > 0]
            taken = [term.text for term in terms if term.sign < 0 and term.stop]
            takers = [term for term in added if [term.text] == taken and not term.stop]
            if takers:
                value = next(term.text for term in added if term is not takers[0])
                return Estimate(value, takers[0].text)
    return None


def _terms(node: ast.AST, sign: int = 1, stop: ast.AST | None = None) -> Iterator[_Term]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        yield from _terms(node.left, sign, stop)
        yield from _terms(node.right, sign if isinstance(node.op, ast.Add) else -sign, stop)
    elif called(node) == "detach" and (inner := receiver(node)):
        yield from _terms(inner, sign, node)
    elif isinstance(node, ast.Attribute) and node.attr == "data":
        yield from _terms(node.value, sign, node)
    else:
        yield _Term(sign, ast.unparse(node), stop)
