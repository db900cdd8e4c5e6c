"""Where within a value one object lies: `state['h']` is the path ("state", "['h']")."""

import ast
from collections.abc import Callable, Iterable

from gradsan.semantics import operations
from gradsan.source.syntax import called

Path = tuple[str, ...]
Find = Callable[[ast.AST], list[Path]]  # Knows the paths in a variable, or in a call's result.
ANY = "[*]"  # An item or a field that the source does not name.
_OFTEN_THE_SAME_TENSOR = operations.CONVERSIONS | {"contiguous"}
_SEQUENCES = ("list", "tuple", "deque")
_BY_KEYWORD = ("_replace", "replace")


def item(key: ast.AST | None) -> str:
    return f"[{key.value!r}]" if isinstance(key, ast.Constant) else ANY


def path_of(node: ast.AST | None) -> Path | None:
    """That of a variable, or of an attribute or item within one."""
    if isinstance(node, ast.Attribute | ast.Subscript):
        step = f".{node.attr}" if isinstance(node, ast.Attribute) else item(node.slice)
        owner = path_of(node.value)
        return owner and (*owner, step)
    match node:
        case ast.Call(func=ast.Attribute(attr="get" | "pop", value=value), args=[key, *_]):
            owner = path_of(value)
            return owner and (*owner, item(key))
    return (node.id,) if isinstance(node, ast.Name) else None


def beyond(start: Path, path: Path) -> Path | None:
    """The rest of `path`, if it may begin with `start`."""
    pairs = zip(start, path, strict=False)
    fits = len(start) <= len(path) and all(a == b or ANY in (a, b) for a, b in pairs)
    return path[len(start) :] if fits else None


def as_code(owner: ast.expr, path: Path) -> str:
    """Empty if a step of the path is not known."""
    if ANY in path or (path and path_of(owner) is None):
        return ""
    if path_of(owner) is None and not isinstance(owner, ast.Call):
        return f"({ast.unparse(owner)})"
    return ast.unparse(owner) + "".join(path)


def within(node: ast.AST | None, find: Find) -> list[Path]:
    """The object's paths in the value of `node`."""
    if node is None:
        return []
    nested = ((*steps, *path) for steps, part in _parts(node) for path in within(part, find))
    return find(node) or list(nested)


def in_elements(node: ast.expr, find: Find) -> list[Path]:
    """The object's paths in what a loop over `node` takes."""
    match node:
        case ast.Call(func=ast.Attribute(value=owner, attr="values")):
            return in_elements(owner, find)
        case ast.Call(func=ast.Attribute(value=owner, attr="items")):
            return [("[1]", *path) for path in in_elements(owner, find)]
        case ast.Call(func=ast.Name(id="zip" | "enumerate" as name), args=parts):
            places = enumerate(parts, start=name == "enumerate")
            return [(f"[{i}]", *path) for i, part in places for path in in_elements(part, find)]
    return [path[1:] for path in within(node, find) if path]


def innermost(node: ast.expr, find: Find) -> str:
    """The object itself as code, if `node` holds it in a way that can be written."""
    parts = [part for _, part in _parts(node)]
    if found := find(node):
        if (code := as_code(node, found[0])) or not isinstance(node, ast.Call):
            return code
        parts = [*node.args, *(keyword.value for keyword in node.keywords)]  # As of a dataclass.
    return next((innermost(part, find) for part in parts if within(part, find)), "")


def _parts(node: ast.AST) -> Iterable[tuple[Path, ast.expr]]:
    """The expressions whose values it holds as they are, and where it holds each."""
    match node:
        case ast.Tuple(elts=parts) | ast.List(elts=parts):
            if any(isinstance(part, ast.Starred) for part in parts):
                return [(() if isinstance(x, ast.Starred) else (ANY,), x) for x in parts]
            return [((f"[{index}]",), part) for index, part in enumerate(parts)]
        case ast.Dict(keys=keys, values=parts):
            return [((item(k),) if k else (), part) for k, part in zip(keys, parts, strict=True)]
        case ast.ListComp(elt=part) | ast.GeneratorExp(elt=part) | ast.DictComp(value=part):
            return [((ANY,), part)]
        case ast.Starred(value=part):
            return [((), part)]
        case ast.IfExp(body=one, orelse=other):
            return [((), one), ((), other)]
    return _parts_of_call(node)


def _parts_of_call(node: ast.AST) -> Iterable[tuple[Path, ast.expr]]:
    match node:
        case ast.Call(func=ast.Attribute(value=part)) if called(node) in _OFTEN_THE_SAME_TENSOR:
            return [((), part)]
        case ast.Call(func=ast.Name(id=name), args=[part, *_]) if name in _SEQUENCES:
            return [((), part)]
        case ast.Call(keywords=keywords) if called(node).lower().endswith("dict"):
            return [((f"[{k.arg!r}]",) if k.arg else (), k.value) for k in keywords]
        case ast.Call(keywords=keywords) if called(node) in (*_BY_KEYWORD, "SimpleNamespace"):
            return [((f".{k.arg}",), k.value) for k in keywords if k.arg]
    return []
