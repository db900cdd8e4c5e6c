"""Edits of expressions and statements that keep the comments and layout around them."""

import ast
from collections.abc import Mapping, Sequence

from gradsan.findings.model import Edit
from gradsan.repair.code import Code, Unfit, keyword, need, shaped
from gradsan.source.files import Placed
from gradsan.source.syntax import statements

_ATOMS = ast.Name | ast.Attribute | ast.Call | ast.Subscript


def atom(text: str) -> str:
    """An expression in the form that can take a `.method()`, or be any operand."""
    try:
        return text if isinstance(ast.parse(text, mode="eval").body, _ATOMS) else f"({text})"
    except SyntaxError:  # Several lines, held together by brackets further out.
        return f"({text})"


class Editor(Code):
    """Each method returns edits, or raises `Unfit` where they would break the code."""

    def replace(self, node: Placed, text: str) -> list[Edit]:
        return [self.source(node).replacing(node, text)]

    def operand(self, node: ast.expr) -> str:
        return atom(self.text(node))

    def suffix(self, node: ast.expr, text: str) -> list[Edit]:
        return self.replace(node, self.operand(node) + text)

    def spliced(self, node: Placed, parts: Mapping[ast.expr, str]) -> str:
        """The text of `node`, with new text for some of the expressions in it."""
        lines = self.text(node).encode().split(b"\n")

        def offset(line: int | None, column: int | None) -> int:
            index = (line or 0) - node.lineno
            before = sum(len(text) + 1 for text in lines[:index])
            return before + (column or 0) - (0 if index else node.col_offset)

        data = b"\n".join(lines)
        for part in sorted(parts, key=lambda n: (n.lineno, n.col_offset), reverse=True):
            start = offset(part.lineno, part.col_offset)
            end = offset(part.end_lineno, part.end_col_offset)
            data = data[:start] + parts[part].encode() + data[end:]
        return data.decode()

    def arguments(self, call: ast.Call, without: ast.AST | None = None) -> str:
        parts = (part for part in _parts(call) if part is not without)
        return ", ".join(map(self.text, parts))

    def drop_argument(self, call: ast.Call, argument: Placed) -> list[Edit]:
        source, parts = self.source(call), _parts(call)
        at = source.replacing(argument, "")
        before = source.line(at.line)[: at.column - 1]
        after = source.line(at.end_line)[at.end_column - 1 :]
        start, end = at.column, at.end_column
        if after.lstrip().startswith(","):
            end += len(after) - len(after.lstrip()[1:].lstrip())
            if not before.strip() and not after.strip()[1:]:
                return [Edit(at.path, at.line, 1, at.end_line + 1, 1, "")]
        elif argument is not parts[0] and before.rstrip().endswith(","):
            start = len(before.rstrip())
        return [Edit(at.path, at.line, start, at.end_line, end, "")]

    def set_keyword(self, call: ast.Call, name: str, value: str) -> list[Edit]:
        if present := keyword(call, name):
            return self.replace(present.value, value)
        end = self.source(call).replacing(call, "")
        opening = self.text(call)[:-1].rstrip()[-1]
        text = {"(": "", ",": " "}.get(opening, ", ") + f"{name}={value}"
        column = end.end_column - 1
        return [Edit(end.path, end.end_line, column, end.end_line, column, text)]

    def indentation(self, statement: ast.stmt) -> str:
        """Of a statement that has its lines to itself."""
        source = self.source(statement)
        before = source.line(statement.lineno).encode()[: statement.col_offset]
        after = source.line(_last(statement)).encode()[statement.end_col_offset :]
        if before.strip() or after.strip()[:1] not in (b"", b"#"):
            raise Unfit
        if self.text(statement).startswith("elif"):
            raise Unfit
        return before.decode()

    def unit(self, node: ast.AST) -> str:
        """One level of indentation, as this file spells it."""
        source = self.source(node)
        for statement in source.tree.body:
            for inner in statements(statement):
                before = source.line(inner.lineno).encode()[: inner.col_offset]
                if before and not before.strip():
                    return before.decode()
        return "    "

    def insert_before(self, statement: ast.stmt, *lines: str) -> list[Edit]:
        return self._insert(statement, self._first(statement, comments=True), lines)

    def insert_after(self, statement: ast.stmt, *lines: str) -> list[Edit]:
        return self._insert(statement, _last(statement) + 1, lines)

    def _insert(self, beside: ast.stmt, line: int, lines: Sequence[str]) -> list[Edit]:
        indent = self.indentation(beside)
        text = "".join(f"{indent if text else ''}{text}\n" for text in lines)
        return [Edit(self.source(beside).path, line, 1, line, 1, text)]

    def _first(self, statement: ast.stmt, comments: bool = False) -> int:
        """Its first line, with its decorators and perhaps the comment lines just above."""
        line = min(n.lineno for n in [statement, *getattr(statement, "decorator_list", ())])
        source, earlier = self.source(statement), self.before(statement)
        top = _last(earlier[0]) + 1 if earlier else 3  # Lines 1 and 2 may name the encoding.
        while comments and line > top and source.line(line - 1).lstrip().startswith("#"):
            line -= 1
        return line

    def lines(self, run: Sequence[ast.stmt], parts: Mapping[ast.stmt, str] = {}) -> list[str]:
        """Consecutive statements with their comments, unindented; `parts` rewrites some."""
        source, indent = self.source(run[0]), self.indentation(run[0])
        self.indentation(run[-1])
        for node in (n for statement in run for n in ast.walk(statement)):
            spans = isinstance(node, ast.Constant | ast.JoinedStr) and _last(node) > node.lineno
            if spans and ('"""' in self.text(node) or "'''" in self.text(node)):  # type: ignore[arg-type]
                raise Unfit  # Indenting would change the string.
        first = self._first(run[0])
        lines = [source.line(number) for number in range(first, _last(run[-1]) + 1)]
        for statement in sorted(parts, key=lambda s: -s.lineno):
            start, end = statement.lineno - first, _last(statement) - first
            rest = lines[end].encode()[statement.end_col_offset :].decode()
            new = self.indentation(statement) + parts[statement] + rest
            lines[start : end + 1] = new.split("\n")
        return [line.removeprefix(indent) for line in lines]

    def rewrite(self, run: Sequence[ast.stmt], lines: Sequence[str]) -> list[Edit]:
        """Put unindented `lines` in the place of consecutive statements."""
        self.indentation(run[-1])
        [edit] = self._insert(run[0], self._first(run[0]), lines)
        return [Edit(edit.path, edit.line, 1, _last(run[-1]) + 1, 1, edit.text)]

    def cut(self, statement: ast.stmt) -> list[Edit]:
        """Remove a statement whose lines go elsewhere, with its comment."""
        return self.rewrite([statement], ["pass"] * (len(self.block(statement)) == 1))

    def delete(self, statement: ast.stmt) -> list[Edit]:
        rest = self.source(statement).line(_last(statement)).encode()[statement.end_col_offset :]
        comment = [rest.decode().strip()] if rest.strip() else []
        return self.rewrite([statement], comment + ["pass"] * (len(self.block(statement)) == 1))

    def move_before(self, statement: ast.stmt, anchor: ast.stmt) -> list[Edit]:
        return self.cut(statement) + self.insert_before(anchor, *self.lines([statement]))

    def move_after(self, statement: ast.stmt, anchor: ast.stmt) -> list[Edit]:
        return self.cut(statement) + self.insert_after(anchor, *self.lines([statement]))

    def under_no_grad(
        self, run: Sequence[ast.stmt], parts: Mapping[ast.stmt, str] = {}
    ) -> list[Edit]:
        lines, unit = self.lines(run, parts), self.unit(run[0])
        if self.is_unrecorded(run[0]):
            return self.rewrite(run, lines)
        return self.rewrite(run, ["with torch.no_grad():", *(x and unit + x for x in lines)])

    def unwrap(self, statement: ast.With | ast.If) -> list[Edit]:
        """Put the body in the place of the statement."""
        source, body = self.source(statement), statement.body
        heading = range(statement.lineno + 1, body[0].lineno)
        comments = [x for n in heading if (x := source.line(n).strip()).startswith("#")]
        return self.rewrite([statement], comments + self.lines(body))

    def decorate(self, function: ast.FunctionDef, text: str) -> list[Edit]:
        return self._insert(function, function.lineno, [f"@{text}"])

    def remove_decorator(self, decorator: ast.expr) -> list[Edit]:
        need(decorator in shaped(self.parent(decorator), ast.FunctionDef).decorator_list)
        path = self.source(decorator).path
        return [Edit(path, decorator.lineno, 1, _last(decorator) + 1, 1, "")]


def _parts(call: ast.Call) -> list[Placed]:
    parts: list[Placed] = [*call.args, *call.keywords]
    return sorted(parts, key=lambda part: (part.lineno, part.col_offset))


def _last(node: ast.stmt | ast.expr) -> int:
    return node.end_lineno or node.lineno
