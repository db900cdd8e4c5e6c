"""What a recipe is given, and what it returns."""

import ast
import builtins
import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from gradsan.findings.model import Edit, Finding
from gradsan.findings.scene import Scene
from gradsan.repair.code import Unfit, assignments_to, called, calls, keyword, need, spelled
from gradsan.repair.editor import Editor
from gradsan.repair.values import Values
from gradsan.source.syntax import Function

_WRAPPERS = {"Sequential", "DataParallel", "DistributedDataParallel", "DDP"}


@dataclass(frozen=True)
class Candidate:
    description: str
    edits: Sequence[Edit]
    truncates: bool = False  # It ends history that gradients used to flow through.
    cuts: str = ""  # The user's name for what it detaches, freezes or computes under `no_grad`.
    same_forward: bool = False  # It must compute the loss that the program computed before.
    needs_trial: bool = False  # It is too often wrong to be shown unproven.


@dataclass
class RepairContext:
    """A finding, with its places as nodes."""

    finding: Finding
    code: Editor
    scene: Scene = field(default_factory=Scene)  # Blank in `gradsan fix`, whose trials judge.

    @cached_property
    def values(self) -> Values:
        return Values(self.code, self.scene)

    @cached_property
    def cause(self) -> ast.expr | ast.stmt:
        return self.code.find(self.finding.cause)

    @property
    def statement(self) -> ast.stmt:
        return self.code.statement(self.cause)

    @property
    def name(self) -> str:
        return need(self.finding.names)[0]

    @cached_property
    def callers(self) -> list[ast.expr | ast.stmt]:
        """Innermost first. A finding leaves out those that are among its related places."""
        code, listed = self.code, [self.code.find(place) for place in self.finding.callers]
        related = self.all("made", "update", "passed")
        others = [c for c in (*listed, *related) if isinstance(c, ast.Call)]
        tree = code.source(self.cause).tree
        defined = {n.name for n in ast.walk(tree) if isinstance(n, Function | ast.ClassDef)}
        chain: list[ast.expr | ast.stmt] = []
        scope = code.scope(self.cause)
        while isinstance(scope, Function):
            others = [call for call in others if code.scope(call) is not scope]
            found = [call for call in others if called(call) == scope.name]
            if not found and scope.name in ("forward", "__call__"):
                found = [call for call in others if called(call) not in defined]
            if not found:
                break
            chain.append(found[0])
            scope = code.scope(found[0])
        return [*chain, *(call for call in listed if call not in chain)]

    def all(self, *roles: str) -> list[ast.expr | ast.stmt]:
        return [self.code.find(p) for p in self.finding.related if p.role in roles]

    def one(self, *roles: str) -> ast.expr | ast.stmt:
        return need(self.all(*roles))[0]

    def rivals(self, *recipes: Callable[["RepairContext"], list[Candidate]]) -> list[Candidate]:
        """The candidates of those recipes that fit."""
        found = []
        for recipe in recipes:
            with contextlib.suppress(Unfit):
                found += recipe(self)
        return found

    def seen_from(self, place: ast.AST, name: str) -> str:
        """What the cause's `self.x` is called at `place`, in a function that led to the cause."""
        scope = self.code.scope(self.cause)
        if name.startswith("self.") and self._share_a_class(scope, self.code.scope(place)):
            return name
        for caller in self.callers:
            if scope is self.code.scope(place):
                break
            if not name.startswith("self.") or not isinstance(caller, ast.Call):
                raise Unfit
            owner = caller.func
            is_method = isinstance(scope, Function) and called(caller) == scope.name
            if is_method and isinstance(owner, ast.Attribute):
                owner = owner.value
            need(self._may_be_self(owner, scope))
            name, scope = spelled(owner) + name.removeprefix("self"), self.code.scope(caller)
        need(scope is self.code.scope(place))
        return name

    def _share_a_class(self, one: ast.AST, other: ast.AST) -> bool:
        holder = next(self.code.above(one), None)
        return isinstance(holder, ast.ClassDef) and other in holder.body

    def _may_be_self(self, owner: ast.expr, method: ast.AST) -> bool:
        """Not if PyTorch or Python made the call, as `nn.Sequential` and `sum` do."""
        name, holder = spelled(owner), getattr(self.code.parent(method), "name", "")
        stores = assignments_to(ast.walk(self.code.source(owner).tree), name)
        makers = {called(s.value) for s in stores}
        return holder in makers or not (hasattr(builtins, name) or makers & _WRAPPERS)

    def end_of_update(self, backward: ast.AST) -> ast.stmt:
        """The optimizer's step that follows a backward in its block, or else that backward."""
        last = self.code.statement(backward)
        for statement in self.code.after(last):
            if not isinstance(statement, ast.Expr) or calls(statement, "backward"):
                break
            last = statement if calls(statement, "step") else last
        return last

    def without_retain(self, backward: ast.AST, passes: int = 1) -> list[Edit]:
        """Remove a `retain_graph` that no further pass in its function can need."""
        retain = keyword(backward, "retain_graph")
        scope = self.code.scope(backward)
        if retain and isinstance(backward, ast.Call):
            others = [c for c in calls(scope, "backward", "grad") if self.code.scope(c) is scope]
            if len(others) <= passes:
                return self.code.drop_argument(backward, retain)
        return []


Recipe = Callable[[RepairContext], list[Candidate]]
# By the kinds of finding, with spaces between, the recipes in the order that an expert would try.
Recipes = dict[str, list[Recipe]]
