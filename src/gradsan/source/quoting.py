"""Making the code in a finding's help mean at its cause what it meant where its names were found.

A name may come from a caller's frame, from another function, or from a module's own list of its
parts. Each is respelled for the line of the cause, or else the help says which line has it.
"""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache, partial

from gradsan.findings.model import Finding
from gradsan.findings.names import as_code, mangled
from gradsan.source import compiling
from gradsan.source.syntax import Function

Trees = Mapping[str, ast.Module]  # By path.
_QUOTED = re.compile(r"`([^`]+)`")
_NAME = re.compile(r"[A-Za-z_][\w.\[\]'\"]*")
_FULL_NAMES = {"nn": "torch.nn", "F": "torch.nn.functional"}
_PACKAGES = {"torch", "copy"}
_SCOPES = Function | ast.Lambda | ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def for_its_line(finding: Finding, trees: Trees) -> Finding:
    cause = finding.cause
    texts = [_respelled(text, _with_indices) for text in finding.help]
    texts = [_with_private_names(text, finding, trees) for text in texts]
    # In a notebook any cell may have bound a name.
    if cause.cell is None and (tree := trees.get(cause.path)):
        texts = [_placed(text, finding, tree, trees) for text in texts]
    return replace(finding, help=tuple(texts))


def _respelled(text: str, respell: Callable[[str], str]) -> str:
    return _QUOTED.sub(lambda match: f"`{respell(match[1])}`", text)


def _with_indices(code: str) -> str:
    return code if _parsed(code) else _NAME.sub(lambda name: as_code(name[0]), code)


def _parsed(code: str) -> ast.Module | None:
    try:
        with compiling.quietly():
            return ast.parse(code)
    except (SyntaxError, ValueError):
        return None


def _with_private_names(text: str, finding: Finding, trees: Trees) -> str:
    """`__size` is that only within its class."""
    if "__" not in text or "outside its class" in text:
        return text
    nodes = (node for tree in trees.values() for node in ast.walk(tree))
    own = trees.get(finding.cause.path)
    around = list(_around(own, finding.cause.line)) if own else []
    outside: dict[str, str] = {}
    for owner in (node for node in nodes if isinstance(node, ast.ClassDef)):
        for name in {x.attr for x in ast.walk(owner) if isinstance(x, ast.Attribute)}:
            if (full := mangled(name, owner.name)) != name:
                text = re.sub(rf"\b{full}\b", name, text)
                outside.setdefault(name, full)
                if owner in around:
                    outside[name] = ""
    for name, full in sorted(outside.items()):
        if full and re.search(rf"\.{name}\b", text):
            text += f" (outside its class, {name} is spelled {full})"
    return text


def _placed(text: str, finding: Finding, tree: ast.Module, trees: Trees) -> str:
    visible = _visible(tree, finding.cause.line)
    spellings = {short: full for short, full in _FULL_NAMES.items() if short not in visible}
    remarks: dict[str, list[str]] = {}
    for name, attribute in _variables(text, finding):
        if owner := _class_for_instance(name, attribute, trees):
            if "self" in visible and owner in _around(tree, finding.cause.line):
                spellings[name] = "self"
            else:
                remarks[f"`{name}` stands for its instance"] = []
        elif name not in visible and name not in spellings:
            if where := _where(name, finding, trees):
                remarks.setdefault(f"as named at {where}", []).append(f"`{name}`")
    for name, spelling in spellings.items():
        text = _respelled(text, partial(re.compile(rf"(?<![\w.]){name}(?=\.)").sub, spelling))
    said = (f"{', '.join(dict.fromkeys(names))} {end}".strip() for end, names in remarks.items())
    new = [remark for remark in said if remark not in text]
    return f"{text} ({'; '.join(new)})" if new else text


def _variables(text: str, finding: Finding) -> Iterator[tuple[str, str]]:
    """Each with the attribute that is read of it. A word alone, or one that is called, may be
    torch's name for a function or an option: it counts only if the finding is about it."""
    subjects = _subjects(finding)
    for code in _QUOTED.findall(text):
        tree = _parsed(f"_{code}" if code[0] == "." else code)
        nodes = list(ast.walk(tree)) if tree else []
        own = {"_", *_PACKAGES, *(node.arg for node in nodes if isinstance(node, ast.arg))}
        own |= {ast.unparse(node.target) for node in nodes if isinstance(node, ast.comprehension)}
        for node in nodes:
            for child in ast.iter_child_nodes(node):
                if isinstance(child, ast.Name) and child.id not in own:
                    is_option = isinstance(node, ast.Assign) and " = " not in code
                    is_word = isinstance(node, ast.Expr) or child is getattr(node, "func", None)
                    if child.id in subjects or not (is_word or is_option):
                        yield child.id, getattr(node, "attr", "")


def _subjects(finding: Finding) -> set[str]:
    labels = (place.label for place in (finding.cause, *finding.related))
    return {*finding.names, *_QUOTED.findall(" ".join([finding.message, *labels]))}


def _words(code: str) -> list[str]:
    return re.findall(r"(?<![\w.])\w+", code)


def _class_for_instance(name: str, attribute: str, trees: Trees) -> ast.ClassDef | None:
    """A model that no variable leads to goes by the name of its class."""
    for node in (node for tree in trees.values() for node in tree.body):
        if isinstance(node, ast.ClassDef) and node.name == name and attribute:
            return None if attribute in {"apply", *_bound(node)} else node
    return None


def _where(name: str, finding: Finding, trees: Trees) -> str:
    """One of the finding's own places that has it; or, if the finding is about it, a line that
    binds it. Any other variable of that name may be something else."""
    places = [
        (place.path, place.line)
        for place in (*finding.related, *finding.callers)
        if place.path in trees and name in _words(place.source)
        if name in _visible(trees[place.path], place.line)
    ]
    if not places and name not in _words(" ".join(_subjects(finding))):
        return ""
    binding = (
        (path, getattr(node, "lineno", 1))
        for path in sorted(trees, key=lambda path: path != finding.cause.path)
        for node in ast.walk(trees[path])
        if _binds(node) == name
    )
    if (found := places[0] if places else next(binding, None)) is None:
        return ""
    return f"line {found[1]}" if found[0] == finding.cause.path else f"{found[0]}:{found[1]}"


def _around(node: ast.AST, line: int) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if getattr(child, "lineno", line) <= line <= getattr(child, "end_lineno", line):
            yield child
            yield from _around(child, line)


def _visible(tree: ast.Module, line: int) -> set[str]:
    scopes = (node for node in _around(tree, line) if isinstance(node, _SCOPES))
    return {name for scope in (tree, *scopes) for name in _bound(scope)} | vars(builtins).keys()


@lru_cache(maxsize=8)  # A long file may have many findings.
def _bound(scope: ast.AST) -> frozenset[str]:
    waiting = list(ast.iter_child_nodes(scope))
    for node in waiting:
        if not isinstance(node, _SCOPES | ast.ClassDef):
            waiting += ast.iter_child_nodes(node)
    return frozenset(filter(None, map(_binds, waiting)))


def _binds(node: ast.AST) -> str | None:
    match node:
        case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
            return name
        case ast.alias():
            return node.asname or node.name.partition(".")[0]
    return node.name if isinstance(node, Function | ast.ClassDef) else None
