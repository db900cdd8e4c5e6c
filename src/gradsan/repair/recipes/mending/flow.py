"""Following a value from its cut to the loss: through statements, into functions and out again."""

import ast
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from gradsan.findings.model import Edit
from gradsan.repair.code import (
    bound,
    called,
    calls,
    is_variable,
    need,
    reads,
    shaped,
    simple_statements,
    spelled,
    variables,
)
from gradsan.repair.context import RepairContext
from gradsan.repair.editor import atom
from gradsan.repair.recipes import definitions
from gradsan.repair.recipes.mending.expressions import ENTRIES, Form, Rewriter, Value, taken_from
from gradsan.source.syntax import Function, statements, targets

_MOST_FUNCTIONS = 8
_AS_IT_WAS = {Form.NUMBER: ".item()", Form.ARRAY: ".detach().cpu().numpy()"}
_SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}
Known = Mapping[str | ast.expr, Value]


@dataclass
class Mending:
    """All the edits for some cuts in one function."""

    context: RepairContext
    cuts: Collection[ast.expr]
    guess_list: bool
    careful: bool
    edits: list[Edit] = field(default_factory=list)
    entered: set[ast.AST] = field(default_factory=set)
    may_stay_a_number: bool = False  # Tensors are added to it only under a condition.

    @cached_property
    def files(self) -> list[ast.Module]:
        return definitions.trees(self.context)

    def mend(self, scope: ast.AST, known: Known) -> None:
        """This function, and then those that it returns the value to."""
        result = _Body(self, scope, known).mend()
        if not result.form or not isinstance(scope, Function):
            return
        code = self.context.code
        if result.form is Form.TENSOR or scope.name in ("forward", "__call__"):
            sites = [c for c in self.context.callers if code.scope(c) not in self.entered][:1]
            sites = [c for c in sites if isinstance(c, ast.Call) and called(c) not in ENTRIES]
        else:
            need(len(definitions.functions_named(self.files, scope.name)) == 1)
            sites = [*definitions.calls_of(self.files, scope.name)]
        need(sites or result.form is not Form.ARRAY)
        for caller in dict.fromkeys(map(code.scope, sites)):
            self.mend(
                caller, {shaped(s, ast.Call): result for s in sites if code.scope(s) is caller}
            )

    def follow(self, call: ast.Call, arguments: dict[ast.expr, Value]) -> Value | None:
        """What a function of the user's makes of these. It is changed only for a sole caller."""
        if len(found := definitions.functions_named(self.files, called(call))) != 1:
            return None
        names = definitions.parameters_for(self.context.code, found[0], call)
        known: Known = {need(names.get(x)): value for x, value in arguments.items() if value.form}
        before = len(self.edits)
        result = _Body(self, found[0], known).mend()
        need(len(self.edits) == before or len(definitions.calls_of(self.files, called(call))) == 1)
        return result


class _Body:
    def __init__(self, mending: Mending, scope: ast.AST, known: Known) -> None:
        need(scope not in mending.entered and len(mending.entered) < _MOST_FUNCTIONS)
        mending.entered.add(scope)
        self._code, self._scope, self._edits = mending.context.code, scope, mending.edits
        self._mending = mending
        self._rewriter = Rewriter(
            self._code,
            lambda node: node in self._cuts,
            lambda node: node in self._arrays,
            self._comes_back,
            mending.follow,
            mending.guess_list,
            mending.careful,
            dict(known),
        )
        self._known = self._rewriter.known
        seeds = [x for x in (*mending.cuts, *known) if isinstance(x, ast.expr)]
        self._seeds = [self._code.statement(x) for x in seeds if self._code.scope(x) is scope]
        self._statements = simple_statements(scope)
        self._live = self._leading_to_the_loss()
        self._cuts = {*mending.cuts, *self._like(mending.cuts)}
        self._arrays = set(self._other_arrays())

    def _leading_to_the_loss(self) -> set[ast.stmt]:
        start = min((s.lineno for s in self._seeds), default=0)
        passes = [s for s in self._statements if s.lineno >= start and calls(s, "backward", "grad")]
        end = passes[-1].lineno if passes else float("inf")
        within = [s for s in self._statements if s.lineno <= end]
        live = self._feeding({*passes, *(s for s in within if isinstance(s, ast.Return))})
        if live.issuperset(self._seeds):
            return live
        # It is handed on in an attribute, or in a container of the caller's.
        local = {t.id for s in within for t in targets(s) if isinstance(t, ast.Name)}
        return self._feeding(live | {s for s in within if bound(s) - local})

    def _feeding(self, ends: set[ast.stmt]) -> set[ast.stmt]:
        live, last = set(ends), max((s.lineno for s in ends), default=0)
        steps = [s for s in statements(self._scope) if s.lineno <= last]
        steps = [s for s in steps if s in self._statements or isinstance(s, ast.For)]
        for statement in steps[::-1] * 2:  # Twice, for what goes round a loop.
            names = bound(statement.target if isinstance(statement, ast.For) else statement)
            later = (s for s in live if s.lineno > statement.lineno or self._code.loops(statement))
            if any(reads(s.iter if isinstance(s, ast.For) else s, *names) for s in later):
                live.add(statement)
        return live

    @cached_property
    def _mended(self) -> set[str]:
        """The variables that the value may reach."""
        names = {name for seed in self._seeds for name in bound(seed)}
        for statement in self._statements:
            names |= bound(statement) if reads(statement, *names) else set()
        return names

    def _like(self, cuts: Collection[ast.expr]) -> Iterator[ast.expr]:
        """The other ways of the same tensor into one new tensor, as of an angle through its sine.
        If they stayed cut, its gradient would be a wrong one."""
        own = [cut for cut in cuts if self._code.scope(cut) is self._scope]
        sources = {name for cut in own for name in self._taken(cut)}
        entering = {
            statement
            for statement in self._live.intersection(self._statements)
            for entry in calls(statement, *ENTRIES)
            if reads(entry, *self._mended) or any(self._code.holds(entry, cut) for cut in own)
        }
        for statement in self._feeding(entering).intersection(self._statements):
            for node in (n for n in ast.walk(statement) if isinstance(n, ast.Call)):
                leaves = called(node) in ("item", "numpy", "tolist", "float")
                if (leaves or self._code.package(node.func) == "math") and self._taken(
                    node
                ) & sources:
                    yield node

    def _taken(self, cut: ast.expr) -> set[str]:
        """The variables that it takes values from, but for those that only hold others."""
        taken = taken_from(cut) or next(iter(getattr(cut, "args", ())), cut)
        nodes = (node for node in reads(taken, *variables(taken)) if not self._code.package(node))
        whole = (n for n in nodes if not self._is_qualified(n))
        return set(map(spelled, whole))

    def _is_qualified(self, node: ast.expr) -> bool:
        """`self` in `self.angle`, or the method in `angle.cos()`."""
        outer = self._code.parent(node)
        if isinstance(outer, ast.Attribute):
            return (
                getattr(self._code.parent(outer), "func", None) is not outer
                or spelled(node) == "self"
            )
        return isinstance(node, ast.Attribute) and getattr(outer, "func", None) is node

    def _other_arrays(self) -> Iterator[ast.expr]:
        """A target that is taken to NumPy to meet the mended value can stay a tensor as well."""
        live = self._live.intersection(self._statements)
        for statement in live:
            for call in calls(statement, "numpy"):
                meets = (s for s in live if s is statement or reads(s, *bound(statement)))
                if any(s in self._seeds or reads(s, *self._mended) for s in meets):
                    yield call

    def _comes_back(self, node: ast.expr) -> bool:
        if not ENTRIES.isdisjoint(map(called, self._code.above(node))):
            return True
        statement = self._code.statement(node)
        names = bound(statement)
        for later in (s for s in self._statements if s.lineno > statement.lineno):
            if later in self._live and reads(later, *names):
                if any(reads(entry, *names) for entry in calls(later, *ENTRIES)):
                    return True
                names |= bound(later)
        return False

    def mend(self) -> Value:
        """What the function returns."""
        result = Value()
        for statement in statements(self._scope):
            if isinstance(statement, ast.For):
                self._rewriter.bind_items(statement.target, statement.iter)
            value = getattr(statement, "value", None)
            if not isinstance(value, ast.expr):
                continue
            if bound(statement) & {f"{name}.requires_grad" for name in self._known}:
                self._edits += self._code.delete(statement)
            elif statement not in self._live:
                self._restore(statement, value)
            elif statement in self._seeds or self._touches(statement):
                new = self._rewrite(statement, value)
                if isinstance(statement, ast.Return):
                    result = max(result, new, key=lambda each: each.form)
            elif isinstance(statement, ast.Assign):
                self._forget(statement)
        return result

    def _touches(self, statement: ast.stmt) -> bool:
        inside = any(self._code.holds(statement, call) for call in (*self._cuts, *self._arrays))
        changed = bound(statement) if isinstance(statement, ast.AugAssign) else ()
        return inside or not variables(statement).union(changed).isdisjoint(self._known)

    def _forget(self, statement: ast.stmt) -> None:
        """Unless it may be the other arm of a branch."""
        if not isinstance(self._code.parent(statement), ast.If):
            for target in targets(statement):
                self._known.pop(spelled(target), None)

    def _restore(self, statement: ast.stmt, value: ast.expr) -> None:
        """What only logs the value is given what it was given before."""
        need(statement not in self._seeds or any(x in self._known for x in ast.walk(value)))
        for node in ast.walk(value):
            if isinstance(node, ast.Call | ast.Name | ast.Attribute):
                known = self._known.get(spelled(node) if is_variable(node) else node)
                if known and known.form in _AS_IT_WAS and not _is_format(self._code.above(node)):
                    self._edits += self._code.replace(node, self._as_it_was(node, known))
        kept = value.args[0] if isinstance(value, ast.Call) and called(value) == "append" else value
        is_late = any(calls(s, "backward") for s in self._statements if s.lineno < statement.lineno)
        is_tensor = self._known.get(spelled(kept)) == Value(form=Form.TENSOR)
        if is_late and is_tensor and (kept is not value or isinstance(statement, ast.AugAssign)):
            self._edits += self._code.suffix(kept, ".detach()")  # It now has a graph to keep alive.
        self._forget(statement)

    def _as_it_was(self, node: ast.expr, known: Value) -> str:
        text, suffix = self._code.operand(node), _AS_IT_WAS[known.form]
        if self._mending.may_stay_a_number and not known.listed:
            text = f"torch.as_tensor({text})"
        return f"[each{suffix} for each in {text}]" if known.listed else text + suffix

    def _rewrite(self, statement: ast.stmt, value: ast.expr) -> Value:
        code = self._code
        if isinstance(statement, ast.Return) and isinstance(value, ast.Tuple):
            return self._several(value)
        new = self._rewriter.visit(value)
        if isinstance(statement, ast.Assign) and spelled(statement.targets[0]) == new.text:
            self._edits += code.delete(statement)
        elif isinstance(statement, ast.AugAssign) and self._is_array(statement.target):
            self._edits += self._out_of_place(statement, new)
            new = replace(new, form=Form.ARRAY, listed=False)
        elif new.text != code.text(value):
            self._edits += code.replace(value, atom(new.text) if "\n" in new.text else new.text)
        if isinstance(value, ast.Call) and called(value) == "append" and value.args:
            new = replace(self._rewriter.visit(value.args[0]), listed=True)
        elif isinstance(statement, ast.AugAssign):
            new = self._total(statement, new)
        elif not new.form:
            self._forget(statement)
        for target in (x for x in targets(statement) if isinstance(x, ast.Subscript)):
            made = definitions.last_value(code, target.value)
            need(not self._is_array(target.value))  # Backward may need what this overwrites.
            need(not new.form or code.package(getattr(made, "func", made)) != "numpy")
            new = replace(new, listed=isinstance(made, ast.List | ast.Dict))
        if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Tuple):
            new = replace(new, listed=False)
        self._known.update(
            dict.fromkeys(bound(statement) if new.form else (), replace(new, text=""))
        )
        return new

    def _is_array(self, node: ast.expr) -> bool:
        known = self._known.get(spelled(node), Value())
        return known.form is Form.ARRAY and not known.listed

    def _out_of_place(self, statement: ast.AugAssign, new: Value) -> list[Edit]:
        name, sign = self._code.text(statement.target), need(_SIGNS.get(type(statement.op)))
        need(new.form or self._rewriter.is_number(statement.value))
        operand = new.text if isinstance(statement.value, ast.Constant) else atom(new.text)
        return self._code.replace(statement, f"{name} = {name} {sign} {operand}")

    def _total(self, statement: ast.AugAssign, new: Value) -> Value:
        """A sum that starts at a number is one as long as numbers are added to it."""
        before = self._known.get(spelled(statement.target))
        if before and not new.form:
            return before
        if new.form is Form.NUMBER and self._rewriter.is_number(statement.target):
            self._mending.may_stay_a_number |= isinstance(self._code.parent(statement), ast.If)
            return new
        return new if new.form is Form.ARRAY else replace(new, form=min(new.form, Form.TENSOR))

    def _several(self, value: ast.Tuple) -> Value:
        """Numbers that are returned beside a loss are for the log."""
        parts = {element: self._rewriter.visit(element) for element in value.elts}
        forms = {part.form for part in parts.values()} - {Form.OTHER}
        need(len(forms) < 2 or Form.TENSOR in forms)
        for element, part in parts.items():
            if part.form in _AS_IT_WAS and Form.TENSOR in forms:
                need(not part.listed)
                self._edits += self._code.replace(element, atom(part.text) + _AS_IT_WAS[part.form])
            elif part.text != self._code.text(element):
                self._edits += self._code.replace(element, part.text)
        need(Form.ARRAY not in forms or Form.TENSOR in forms or all(x.form for x in parts.values()))
        return Value(
            form=min(forms, default=Form.OTHER) if Form.ARRAY in forms else Form(bool(forms))
        )


def _is_format(above: Iterator[ast.AST]) -> bool:
    """A tensor of one element is formatted as a number is, and `float` takes it."""
    parent = next(above)
    return isinstance(parent, ast.FormattedValue) or taken_from(parent) is not None
