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
        self._rewriter = Rewriter(
            self._code,
            lambda node: node in mending.cuts or node in self._companions,
            self._comes_back,
            mending.follow,
            mending.guess_list,
            mending.careful,
            dict(known),
        )
        self._known = self._rewriter.known
        seeds = [x for x in (*mending.cuts, *known) if isinstance(x, ast.expr)]
        self._seeds = [self._code.statement(x) for x in seeds if self._code.scope(x) is scope]
        self._companions: set[ast.expr] = set()
        self._statements = simple_statements(scope)
        self._live = self._leading_to_the_loss()
        if any(called(x) != "item" for x in mending.cuts):
            self._companions = set(self._other_arrays())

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

    def _other_arrays(self) -> Iterator[ast.expr]:
        """A target that is taken to NumPy to meet the mended value can stay a tensor as well."""
        mended = {name for seed in self._seeds for name in bound(seed)}
        for statement in self._statements:
            mended |= bound(statement) if reads(statement, *mended) else set()
        live = self._live.intersection(self._statements)
        for statement in live:
            for call in calls(statement, "numpy"):
                meets = (s for s in live if s is statement or reads(s, *bound(statement)))
                if any(s in self._seeds or reads(s, *mended) for s in meets):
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
        inside = any(self._code.holds(statement, call) for call in self._companions)
        return inside or not variables(statement).isdisjoint(self._known)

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
        self._forget(statement)

    def _as_it_was(self, node: ast.expr, known: Value) -> str:
        text, suffix = self._code.operand(node), _AS_IT_WAS[known.form]
        return f"[each{suffix} for each in {text}]" if known.listed else text + suffix

    def _rewrite(self, statement: ast.stmt, value: ast.expr) -> Value:
        code = self._code
        if isinstance(statement, ast.Return) and isinstance(value, ast.Tuple):
            return self._several(value)
        new = self._rewriter.visit(value)
        if isinstance(statement, ast.Assign) and spelled(statement.targets[0]) == new.text:
            self._edits += code.delete(statement)
        elif new.text != code.text(value):
            self._edits += code.replace(value, atom(new.text) if "\n" in new.text else new.text)
        if isinstance(value, ast.Call) and called(value) == "append" and value.args:
            new = replace(self._rewriter.visit(value.args[0]), listed=True)
        elif isinstance(statement, ast.AugAssign):
            new = new if new.form is Form.ARRAY else replace(new, form=min(new.form, Form.TENSOR))
        elif not new.form:
            self._forget(statement)
        for target in (x for x in targets(statement) if isinstance(x, ast.Subscript) and new.form):
            made = definitions.last_value(code, target.value)
            need(code.package(getattr(made, "func", made)) != "numpy")
            new = replace(new, listed=isinstance(made, ast.List | ast.Dict))
        if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Tuple):
            new = replace(new, listed=False)
        self._known.update(dict.fromkeys(bound(statement) if new.form else (), new))
        return new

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
