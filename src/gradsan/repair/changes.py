"""What a patch does, read from the two versions of a file, so that no recipe has to declare it."""

import ast
import difflib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from gradsan.repair.code import Code, calls, receiver, simple_statements, spelled
from gradsan.source.patches import Patch
from gradsan.source.syntax import Function

TENSOR_METHODS = ("detach", "detach_", "clone")


@dataclass(frozen=True)
class Change:
    """A statement of the patched file that is new or rewritten."""

    new: ast.stmt
    old: ast.stmt | None  # The one that it rewrites.
    near: ast.stmt  # In the old file, one of the same function.
    replaced: tuple[ast.stmt, ...]  # All that stood where it and its new neighbours stand.

    def added_calls(self) -> Iterator[tuple[ast.Call, ast.expr | None]]:
        """Each new call of a tensor's method, and its receiver in the old statement."""
        old = list(ast.walk(self.old)) if self.old else []
        earlier = [self.old] if self.old else self.replaced
        had = Counter(spelled(call) for s in earlier for call in calls(s, *TENSOR_METHODS))
        for call in calls(self.new, *TENSOR_METHODS):
            had[spelled(call)] -= 1
            if had[spelled(call)] < 0 and isinstance(call.func, ast.Attribute):
                text = spelled(receiver(call))
                twins = (n for n in old if isinstance(n, ast.expr) and spelled(n) == text)
                yield call, next((n for n in twins if not _is_store(n)), None)


def changes(code: Code, after: Code, patch: Patch) -> Iterator[Change]:
    """`code` has the old file, and `after` the new one."""
    scopes = [_scopes(each.open(patch.before.path).tree) for each in (code, after)]
    for key, scope in scopes[1].items():
        olds = simple_statements(scopes[0][key]) if key in scopes[0] else []
        news = simple_statements(scope)
        if not olds or _spans_equal(code, after, olds, news):
            continue
        texts = [
            [(spelled(s), bool(each.switch(s))) for s in side]
            for each, side in ((code, olds), (after, news))
        ]
        matcher = difflib.SequenceMatcher(None, texts[0], texts[1], autojunk=False)
        for tag, start, end, first, last in matcher.get_opcodes():
            replaced = olds[start:end]
            for index, new in enumerate(news[first:last] if tag != "equal" else ()):
                alike = (s for s in (*replaced, *olds) if _bare(s) == _bare(new))
                paired = replaced[index] if len(replaced) == last - first else None
                near = olds[max(min(start, end - 1), 0)]
                yield Change(new, next(alike, paired), near, tuple(replaced))


def _spans_equal(code: Code, after: Code, olds: list[ast.stmt], news: list[ast.stmt]) -> bool:
    """Spares the work for the functions that the patch leaves alone."""
    return len(olds) == len(news) and all(
        old.col_offset == new.col_offset and code.text(old) == after.text(new)
        for old, new in zip(olds, news, strict=True)
    )


def _scopes(tree: ast.Module) -> dict[tuple[str, int], ast.AST]:
    found: dict[tuple[str, int], ast.AST] = {("", 0): tree}
    counts: Counter[str] = Counter()
    for node in ast.walk(tree):
        if isinstance(node, Function):
            counts[node.name] += 1
            found[node.name, counts[node.name]] = node
    return found


def _bare(statement: ast.stmt) -> str:
    text = spelled(statement)
    for mark in (*(f".{name}()" for name in TENSOR_METHODS), "(", ")"):
        text = text.replace(mark, "")
    return text


def _is_store(node: ast.AST) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Store)
