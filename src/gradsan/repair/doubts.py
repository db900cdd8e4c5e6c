"""What the source says against an edit that is to be shown without a trial run."""

import ast
from collections.abc import Iterator

from gradsan.repair.code import (
    Code,
    assignments_to,
    called,
    calls,
    is_variable,
    simple_statements,
    spelled,
)
from gradsan.source.files import Source
from gradsan.source.patches import Patch
from gradsan.source.syntax import Function

_TENSOR_METHODS = ("detach", "detach_", "clone")
_MAPPINGS = ("Dict", "DictComp", "dict", "defaultdict", "OrderedDict")
_NO_TENSORS = (*_MAPPINGS, "List", "ListComp", "list", "Tuple", "tuple", "GeneratorExp", "Lambda")
_DEEPEST = 4
_MOST_FOLLOWED = 16


def misses_a_tensor(patch: Patch) -> bool:
    """Whether it calls a tensor's method on what the file builds as something else."""
    return _misses(patch.after, patch.before) > _misses(patch.before, patch.after)


def _misses(source: Source, other: Source) -> int:
    """On the lines that `other` lacks: each look at a receiver reads the whole file."""
    code, common = Code(lambda _: source), set(other.cells[None])
    changed = {n for n, line in enumerate(source.cells[None], 1) if line not in common}
    found = calls(code.open(source.path).tree, *_TENSOR_METHODS)
    methods = (call.func for call in found if call.func.end_lineno in changed)
    receivers = (method.value for method in methods if isinstance(method, ast.Attribute))
    return sum(_is_no_tensor(code, node) for node in receivers)


def _is_no_tensor(code: Code, node: ast.expr) -> bool:
    loops = (loop for outer in code.above(node) for loop in getattr(outer, "generators", ()))
    if loop := next((x for x in loops if spelled(x.target) == spelled(node)), None):
        return any(maker in _MAPPINGS for maker in _makers(code, loop.iter))  # These are its keys.
    return any(maker in _NO_TENSORS for maker in _makers(code, node))


def _makers(code: Code, node: ast.expr) -> Iterator[str]:
    """The kinds of expression, or the functions, that its value may come from, nearest first."""
    found = [(node, 0)]
    for position, (origin, depth) in enumerate(found):
        yield called(origin) or type(origin).__name__
        if depth < _DEEPEST and position < _MOST_FOLLOWED:
            found += ((earlier, depth + 1) for earlier in _origins(code, origin))


def _origins(code: Code, node: ast.expr) -> list[ast.expr]:
    tree = code.source(node).tree
    if isinstance(node, ast.Call):
        functions = (n for n in ast.walk(tree) if isinstance(n, Function))
        body = (s for f in functions if f.name == called(node) for s in simple_statements(f))
        return [s.value for s in body if isinstance(s, ast.Return) and s.value]
    if not is_variable(node):
        return []
    if isinstance(node, ast.Attribute):
        return [s.value for s in assignments_to(ast.walk(tree), spelled(node), f"self.{node.attr}")]
    # A name is often a list first, and then the stack of that list.
    stores = assignments_to(simple_statements(code.scope(node)), spelled(node))
    return [s.value for s in stores if s.lineno < code.statement(node).lineno][-1:]
