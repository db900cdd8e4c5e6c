"""What a file's text shows to be worth a walk. Most of a library could yield no finding."""

import ast
import re
from bisect import bisect_left
from collections import Counter
from functools import cached_property
from itertools import accumulate

from gradsan.source.files import Source
from gradsan.source.outline import is_main_guard, makes_only_data
from gradsan.static.flow.frameworks import entries
from gradsan.static.flow.values import Definition

# Each pattern starts with plain text, which makes it quick to search for.
_TRAINS = [re.compile(p) for p in (r"backward\((?<=[._]backward\()", r"autograd\.grad\(")]
_AUTOGRAD = [
    re.compile(pattern)
    for pattern in (
        r"requires_grad(?:_\(| ?= ?True)",
        r"Variable\b(?<!\wVariable)",
        r"volatile",
        r"\.data(?:\.\w+_\(| [-+]=)",
    )
]
_IN_PLACE = r"""_\((?<=[a-z]_\()|= (?<=[^"']\] = )"""  # Not a dict's entry.
_WRITES = re.compile(_IN_PLACE + r"|= (?<=[-+*/]= )(?!\[|\(.*,\))|inplace")  # Nor a longer tuple.
_MISPLACES = re.compile(
    _IN_PLACE
    + r"|(?:weight|bias|\]) [-+*/]="
    + r"|self\.\w+ ?(?::.*)?= ?(?:[\[{]|list\(|\w*[Dd]ict\(|torch\.(?!nn))"
    + r"|Parameter\(.*\)(?: ?[-+*/]|\.\w)|[-+*/] ?[\w.]*Parameter\(|\)\.(?:to|cuda)\("
)
_MAKES = re.compile(r"(?<![\w.])(\w+) ?= ?(?:[\[{]|torch\.(?!nn))")
_KEEPS = re.compile(r"self\.\w+ ?= ?(\w+)")
_FRAMEWORKS = [f"def {name}(" for name in (*entries.STEP_NAMES, "configure_optimizers")]
_DEFINITIONS = ast.FunctionDef | ast.ClassDef


class Clues:
    def __init__(self, source: Source, packaged: bool) -> None:
        self.source, self._packaged = source, packaged
        self.lines = [line for cell in source.cells.values() for line in cell]
        self._text = "".join(self.lines)
        self._training = self._lines_with(_TRAINS)
        self.marked = sorted(self._training + self._lines_with(_AUTOGRAD))
        self.has_steps = any(word in self._text for word in _FRAMEWORKS)

    @cached_property
    def is_script(self) -> bool:
        """A module of a package may act when it is imported, but is seldom started."""
        body = self.source.tree.body
        if self.source.is_notebook or any(map(is_main_guard, body)):
            return True
        started = not self._packaged or self.source.path.endswith("__main__.py")
        return (started or bool(self.marked) or "optim" in self._text) and any(map(_acts, body))

    def worth_running(self) -> tuple[list[ast.stmt], list[ast.stmt]]:
        """The top-level statements to run, and the definitions that can wait until used."""
        body = self.source.tree.body
        if self.is_script or self.has_steps:
            return body, []
        if not any(word in self._text for word in ("torch", "backward", "def forward(")):
            return [], []
        names = Counter(getattr(statement, "name", "") for statement in body)
        run: list[ast.stmt] = []
        waiting: list[ast.stmt] = []
        for statement in body:
            can_wait = isinstance(statement, _DEFINITIONS) and names[statement.name] == 1
            (waiting if can_wait and not self._has_starts(statement) else run).append(statement)
        builds = any(isinstance(s, ast.Assign) and isinstance(s.value, ast.Call) for s in run)
        builds = builds and any(word in self._text for word in ("optim.", "numpy()"))
        outside = (s for s in run if not isinstance(s, _DEFINITIONS))
        if not (builds or any(map(self.has_autograd_code, outside))):
            run = [statement for statement in run if not makes_only_data(statement)]
        blocks = ast.If | ast.Try | _DEFINITIONS
        wanted = any(isinstance(s, blocks) and self._has_starts(s) for s in run)
        if wanted or builds or self.marked or "def backward(" in self._text:
            return run, waiting
        return [], []

    def trains(self, node: Definition) -> bool:
        return _spans(node, self._training)

    def has_autograd_code(self, node: Definition | ast.stmt) -> bool:
        return _spans(node, self.marked)

    def may_write(self, forward: Definition, owner: ast.ClassDef) -> bool:
        before = self.lines[owner.lineno : forward.lineno]
        return bool(_WRITES.search(self._body(forward))) or "inplace" in "".join(before)

    def may_misplace(self, init: Definition) -> bool:
        """Whether it may write to a weight, or keep a tensor or a layer unregistered."""
        text = self._body(init)
        kept = set(_KEEPS.findall(text))
        return bool(_MISPLACES.search(text) or kept.intersection(_MAKES.findall(text)))

    def _has_starts(self, statement: ast.stmt) -> bool:
        if self.has_autograd_code(statement):
            return True
        if isinstance(statement, ast.ClassDef):
            return bool(statement.bases) and any(
                (method.name == "forward" and self.may_write(method, statement))
                or (method.name == "__init__" and self.may_misplace(method))
                for method in statement.body
                if isinstance(method, ast.FunctionDef)
            )
        inner = getattr(statement, "body", ()) if isinstance(statement, ast.If | ast.Try) else ()
        return any(map(self._has_starts, inner))

    def _body(self, node: Definition) -> str:
        return "".join(self.lines[node.lineno : node.end_lineno])

    def _lines_with(self, patterns: list[re.Pattern[str]]) -> list[int]:
        ends = [match.end() for pattern in patterns for match in pattern.finditer(self._text)]
        return sorted(bisect_left(self._line_ends, end) + 1 for end in ends)

    @cached_property
    def _line_ends(self) -> list[int]:
        return list(accumulate(map(len, self.lines)))


def _spans(node: Definition | ast.stmt, lines: list[int]) -> bool:
    return bisect_left(lines, node.lineno) < bisect_left(lines, (node.end_lineno or 0) + 1)


def _acts(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Expr):
        return isinstance(statement.value, ast.Call)
    return isinstance(statement, ast.For | ast.While | ast.With)
