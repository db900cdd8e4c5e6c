"""Putting a check's conclusion in the user's terms: names, places and edits."""

import ast
import re
from collections.abc import Iterable
from dataclasses import replace

from gradsan.findings.claims import Claim
from gradsan.findings.model import Edit, Finding, Fix, Location, Severity
from gradsan.source.files import Placed, Source
from gradsan.static.flow.facts import Write
from gradsan.static.flow.frameworks.loops import hidden_act
from gradsan.static.flow.values import Holder, Instance, Moment, Node, Tensor

Place = tuple[Moment | Placed, str]  # With its label.
_LONGEST_NAME = 48


class Reporter:
    """Collects the claims that one rule makes of one walk."""

    def __init__(self, sources: list[Source], rule: str) -> None:
        self.sources, self._rule = sources, rule  # The file that was walked, then its imports.
        self._homes: dict[ast.AST, Source] = {}
        self.claims: list[Claim] = []

    def add(
        self,
        severity: Severity,
        message: str,
        cause: Place,
        *related: Place | None,
        help: str,
        seen: Moment,
        fix: Fix | None = None,
        names: Iterable[str] = (),
        subjects: Iterable[Node | Tensor] = (),
        covers: Iterable[Node | Tensor] = (),
    ) -> None:
        """`seen` is when the trouble shows. An error that a handler awaits there is no finding."""
        if severity == "error" and seen.context.caught:
            return
        first = self._locate(*cause)
        places = (self._locate(*place) for place in related if place)
        others = {(p.path, p.cell, p.line, p.column): p for p in places}
        others.pop((first.path, first.cell, first.line, first.column), None)
        finding = Finding(
            self._rule,
            severity,
            message,
            first,
            tuple(others.values()),
            help=(help,),
            names=tuple(names),
            fix=fix,
        )
        # A line gets one finding. A call can raise only one error: any other is its side effect.
        exclusive = {(first.path, first.cell, first.line), *[seen.at] * (severity == "error")}
        self.claims.append(Claim(finding, set(subjects), set(covers), exclusive, seen.time))

    def _locate(self, place: Moment | Placed, label: str) -> Location:
        node = place.at if isinstance(place, Moment) else place
        if isinstance(place, Moment) and (act := hidden_act(place)):
            label = f"{label} ({act})"
        return self.source_of(node).locate(node, label)

    def source_of(self, node: Placed) -> Source:
        if node not in self._homes:
            # The walk makes up the `return` of a lambda.
            part = node.value or node if isinstance(node, ast.Return) else node
            imported = (source for source in self.sources[1:] if _has(source.tree, part))
            self._homes[node] = next(imported, self.sources[0])
        return self._homes[node]

    def is_hidden(self, moment: Moment) -> bool:
        """Whether a framework does it, so that the user has no call to add, move or change."""
        return bool(hidden_act(moment))

    def segment(self, node: Placed) -> str:
        return self.source_of(node).segment(node)

    def scope_of(self, moment: Moment) -> ast.AST:
        """The function that it lies in, or else its file."""
        return moment.context.definition or self.source_of(moment.statement).tree

    def text(self, node: Placed) -> str:
        """The user's spelling, on one line and not too long."""
        text = re.sub(r"\s*\n\s*", " ", self.segment(node))
        return text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 3] + "..."

    def name(self, thing: Node | Holder) -> str:
        if isinstance(thing, Node):
            if thing.leaf and (thing.leaf.name or thing.leaf.owner):
                return self.name(thing.leaf)
            if thing.layer and thing.layer.name is None and not thing.bindings:
                return f"{self.name(thing.layer)}(...)"  # Inside a `Sequential`.
            return self.text(thing.bindings[0].target if thing.bindings else thing.when.at)
        if isinstance(thing, Tensor) and thing.owner:
            key = next((k for k, v in thing.owner.slots.items() if v is thing), "weight")
            return f"{self.name(thing.owner)}.{key}"
        if thing.name:
            return self.text(thing.name)
        if isinstance(thing, Instance) and thing.position and thing.position[0].name:
            return f"{self.name(thing.position[0])}[{thing.position[1]}]"
        made = thing.node.when if isinstance(thing, Tensor) else getattr(thing, "made", None)
        return self.text(made.at) if made else "it"

    def receiver(self, moment: Moment) -> str:
        """The object that the call at `moment` is a method of."""
        callee = getattr(moment.at, "func", None)
        return self.text(callee.value if isinstance(callee, ast.Attribute) else moment.at)

    # Edits. Each returns None where the code does not have the shape that it can change.

    def replace(self, description: str, node: Placed, text: str, safe: bool = False) -> Fix:
        return Fix(description, (self.source_of(node).replacing(node, text),), safe)

    def append_call(self, node: ast.expr, method: str) -> Fix:
        text = self.segment(node)
        if not isinstance(node, ast.Name | ast.Attribute | ast.Call | ast.Subscript):
            text = f"({text})"
        return self.replace(f"add `.{method}()`", node, f"{text}.{method}()")

    def indentation(self, statement: ast.stmt) -> str | None:
        """None unless the statement is the first thing on its line."""
        line = self.source_of(statement).line(statement.lineno)
        before = line.encode()[: statement.col_offset].decode()
        return None if before.strip() else before

    def insert_before(self, statement: ast.stmt, code: str) -> Fix | None:
        indent = self.indentation(statement)
        if indent is None or not isinstance(statement, ast.Expr | ast.Assign):
            return None
        at = self._locate(statement, "")
        edit = Edit(at.path, at.line, 1, at.line, 1, f"{indent}{code}\n", at.cell)
        return Fix(f"insert `{code}`", (edit,))

    def without_keyword(self, call: Placed, name: str, safe: bool = False) -> Fix | None:
        if not isinstance(call, ast.Call):
            return None
        keyword = next((k for k in call.keywords if k.arg == name), None)
        if keyword is None or not isinstance(keyword.value, ast.Constant):
            return None
        edit = self.source_of(call).replacing(keyword, "")
        line = self.source_of(call).line(keyword.lineno)
        before = re.search(r"(?<=\S)\s*,\s*$", line[: edit.column - 1])
        after = re.match(r"\s*,? *", line[edit.end_column - 1 :])
        if before:
            edit = replace(edit, column=before.start() + 1)
        elif after and edit.line == edit.end_line:
            edit = replace(edit, end_column=edit.end_column + after.end())
        return Fix(f"remove `{name}`", (edit,), safe)


def _has(tree: ast.Module, node: Placed) -> bool:
    """Nodes do not know their file. Only those around the node's line are looked at."""
    pending: list[ast.AST] = [tree]
    for parent in pending:
        for child in ast.iter_child_nodes(parent):
            if child is node:
                return True
            first = getattr((getattr(child, "decorator_list", None) or [child])[0], "lineno", 0)
            if first <= node.lineno <= (getattr(child, "end_lineno", None) or node.lineno):
                pending.append(child)
    return False


def outside_forward(moment: Moment) -> Moment:
    """The user's call of the model, for something that happens inside it."""
    return moment.context.model or moment


def written_at(node: Node) -> Moment:
    """A layer within a `Sequential` has no line of its own, but for the one that builds it."""
    layer = node.layer
    return layer.made if layer and layer.position and layer.made else node.when


def out_of_place(report: Reporter, write: Write) -> Fix | None:
    """Only for a plain variable, in the function that computed it: no caller awaits the write."""
    statement, at = write.when.statement, write.when.at
    if write.layer and write.layer.made:
        return report.without_keyword(write.layer.made.at, "inplace")
    local = write.before.when.context.caller is write.when.context.caller
    if not (local and write.before.has_history and write.mode.enabled) or write.tensor.base:
        return None
    if isinstance(statement, ast.AugAssign) and isinstance(statement.target, ast.Name):
        name, value = statement.target.id, report.segment(statement.value)
        spelled = ast.unparse(ast.BinOp(ast.Name("a"), statement.op, statement.value))
        _, sign, rest = spelled.split(" ", 2)
        value = value if rest == ast.unparse(statement.value) else f"({value})"
        if statement.lineno == statement.end_lineno:
            return report.replace(
                "write out of place", statement, f"{name} = {name} {sign} {value}"
            )
    callee = at.func if isinstance(at, ast.Call) else None
    if not isinstance(statement, ast.Expr) or not isinstance(callee, ast.Attribute):
        return None if isinstance(statement, ast.Expr) else report.without_keyword(at, "inplace")
    has_twin = callee.attr == f"{write.op}_" and (write.after.holds or write.op in ("add", "sub"))
    if has_twin and statement.value is at and isinstance(callee.value, ast.Name):
        name = callee.value.id
        return report.replace("write out of place", callee, f"{name} = {name}.{write.op}")
    return None
