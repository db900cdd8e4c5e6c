"""What stands in a notebook's tree for a cell that cannot be parsed.

Without it the other cells would be accused of leaving out what this one does. It is code that
nobody can see into (`exec`), which gets all that the cell names and rebinds what the cell may bind.
"""

import ast
import builtins
import contextlib
import keyword
import re
from collections.abc import Iterator
from typing import NamedTuple

_WORD = re.compile(r"(\.|\b(?:def|class)\s+)?\b([^\W\d]\w*)(\s*[.(\[])?")
_SETS_STATE = ("set_default_", "set_grad_enabled")  # Of torch, for all the cells that follow.


class _Word(NamedTuple):
    name: str
    before: str  # A dot, `def` or `class`.
    after: str  # A dot or a bracket: what has one after it is not bound there.
    line: int
    offset: int  # In bytes, as in a syntax tree.


def stand_in(lines: list[str]) -> list[ast.stmt]:
    """A name in it is placed where the cell first spells it, and all else at the cell's start."""
    words = list(_words(lines))
    places = {word.name: (word.line, word.offset) for word in reversed(words)}
    tree = ast.parse(_unknown_code(words))
    for node in ast.walk(tree):
        if "lineno" in node._attributes:
            name = node.id if isinstance(node, ast.Name) and node.id in places else ""
            line, offset = places.get(name, (1, 0))
            span = line, offset, line, offset + len(name.encode())
            vars(node).update(zip(node._attributes, span, strict=True))
    return [*tree.body, *_imports(lines)]


def _words(lines: list[str]) -> Iterator[_Word]:
    for number, line in enumerate(lines, 1):
        offset = done = 0
        for match in () if line.lstrip().startswith("#") else _WORD.finditer(line):
            before, name, after = match.groups("")
            offset += len(line[done : match.start(2)].encode(errors="replace"))
            done = match.start(2)
            if name.isidentifier() and not keyword.iskeyword(name):
                yield _Word(name, before.strip(), after, number, offset)


def _unknown_code(words: list[_Word]) -> str:
    attributes = sorted({f"exec.{word.name}" for word in words if word.before == "."})
    defined = sorted({word.name for word in words if word.before in ("def", "class")})
    used = sorted({word.name for word in words if not word.before})
    bound = {word.name for word in words if not word.before and not word.after}
    code = [f"exec(lambda: [{', '.join(used + attributes)}])"]
    code += [f"{name} = exec({name})" for name in sorted(bound - vars(builtins).keys())]
    if defined:  # When they are called, they reach what later cells have made as well.
        code += [f"{' = '.join(defined)} = lambda *_, **__: exec(_, __, {', '.join(used)})"]
    switches = sorted({word.name for word in words if word.name.startswith(_SETS_STATE)})
    return "\n".join(code + [f"from torch import {name}; {name}(exec)" for name in switches])


def _imports(lines: list[str]) -> Iterator[ast.stmt]:
    """Those that are whole on one line. Without them, no later cell would mean anything."""
    for before, line in enumerate(lines):
        if line.startswith(("import ", "from ")):
            with contextlib.suppress(SyntaxError, ValueError, RecursionError, MemoryError):
                first = ast.parse(line).body[0]
                yield ast.increment_lineno(first, before)
