"""What the source alone says of a scheduler, for both engines."""

import ast

from gradsan.source import syntax

_READS = "get_last_lr", "get_lr", "state_dict", "load_state_dict", "last_epoch"
_RANGES = "range", "trange"
_LENGTHS = "T_max", "total_steps", "total_iters", "num_training_steps"


class Uses:
    """Where the variables of one scope are read."""

    def __init__(self, scope: ast.AST) -> None:
        self.parents = {c: node for node in ast.walk(scope) for c in ast.iter_child_nodes(node)}
        self._readers: dict[str, list[ast.AST]] = {}
        self._shared: set[str] = set()
        for node, parent in self.parents.items():
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                self._readers.setdefault(node.id, []).append(parent)
            elif isinstance(node, ast.Global | ast.Nonlocal):
                self._shared.update(node.names)

    def of(self, name: str) -> list[ast.AST]:
        return self._readers.get(name, [])

    def only_read(self, name: str) -> bool:
        """Whether nothing can step it through this name, as `step` without brackets does not."""
        uses = [(self.parents[use], getattr(use, "attr", "")) for use in self.of(name)]
        harmless = (a in _READS or (a == "step" and type(up) is ast.Expr) for up, a in uses)
        return name not in self._shared and all(harmless)


def is_sized_by(call: ast.AST | None, loop: ast.AST) -> bool:
    """Whether it is given the very expression that bounds this loop's range."""
    if not isinstance(call, ast.Call) or not isinstance(loop, ast.For):
        return False
    ranges = (node for node in ast.walk(loop.iter) if syntax.called(node) in _RANGES)
    ends = (node.args[:2][-1] for node in ranges if isinstance(node, ast.Call) and node.args)
    counts = {ast.unparse(_without_one(end)) for end in ends}
    given = [*call.args[1:], *(k.value for k in call.keywords if k.arg in _LENGTHS)]
    return any(ast.unparse(argument) in counts for argument in given)


def _without_one(end: ast.expr) -> ast.expr:
    """`range(1, epochs + 1)` is as long as `range(epochs)`."""
    return end.left if isinstance(end, ast.BinOp) and ast.unparse(end.right) == "1" else end
