"""Following one object through the statements of a function, and into the helpers that get it."""

from __future__ import annotations

import ast
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import takewhile
from operator import attrgetter

from gradsan.source import entries
from gradsan.source.definitions import Definitions
from gradsan.source.entries import ANY, Path
from gradsan.source.sites import Place
from gradsan.source.syntax import (
    Function,
    called,
    dotted,
    flattened,
    receiver,
    spelled,
    statements,
    stored_in,
    targets,
    unsubscripted,
)

_FURTHEST = 500  # Statements of one function through which a value is followed.
_DEEPEST = 3  # Helpers within helpers.
_MOST_PATHS = 8  # To the object, within one value.
_START = attrgetter("lineno", "col_offset")
_SETTERS = ("setattr", "register_buffer")


@dataclass
class Hop:
    place: Place  # The statement that stores the value.
    name: str  # The variable or attribute, without subscripts.
    lasting: bool  # Stored in an attribute or a container, not in a plain variable.
    shared: bool  # And that container is not one of the function's own variables.
    entry: str  # As code, the value itself, such as `state['h']`; or the nearest thing around it.
    exact: bool  # It is the value itself.
    value: str  # The value as the statement has it, or empty.
    collects: bool = False  # It is added to a container, beside those that are there.
    passed: Place | None = None  # The call that gave it to the helper which stores it.


@lru_cache(maxsize=256)
def body_of(scope: ast.AST) -> list[ast.stmt]:
    return list(statements(scope))


def onward(place: Place) -> list[ast.stmt]:
    """The statement at `place` and those after it in its function."""
    first, scope = place.statement, place.scope
    if first is None or scope is None:
        return []
    start = bisect_left(body_of(scope), _START(first), key=_START)
    return body_of(scope)[start : start + _FURTHEST]


def arguments_of(call: ast.Call, function: Function) -> list[tuple[Path, ast.expr]]:
    """Each with its parameter; or with its place in `*args` or `**kwargs`."""
    spec = function.args
    names = [p.arg for p in (*spec.posonlyargs, *spec.args) if p.arg not in ("self", "cls")]
    plain = list(takewhile(lambda value: not isinstance(value, ast.Starred), call.args))
    found: list[tuple[Path, ast.expr]] = [((n,), v) for n, v in zip(names, plain, strict=False)]
    if spec.vararg:
        found += [((spec.vararg.arg, ANY), value) for value in plain[len(names) :]]
    for keyword in call.keywords:
        if keyword.arg in (*names, *(p.arg for p in spec.kwonlyargs)):
            found.append(((keyword.arg or "",), keyword.value))
        elif keyword.arg and spec.kwarg:
            found.append(((spec.kwarg.arg, ANY), keyword.value))
    return found


class Follower:
    def __init__(self, place: Place, definitions: Definitions | None, depth: int = 0) -> None:
        self.place, self._definitions, self._depth = place, definitions, depth
        self.origin: list[Path] = []  # The object's paths in the value of the node at `place`.
        self.known: set[Path] = set()  # And from the variables.
        self.own: Collection[str] = ()  # The function's variables.
        self.words: dict[str, str] = {}  # The strings that its parameters were given.
        self.hops: list[Hop] = []
        self.exit: Hop | None = None
        self.leaving: list[Path] = []  # Its paths in what the function returns.
        self._results: dict[ast.AST, list[Path]] = {}  # Of the calls that it was passed to.

    def follow(self, body: list[ast.stmt]) -> None:
        for statement in body:
            value = getattr(statement, "value", None)
            for node in ast.walk(value) if value else ():
                if isinstance(node, ast.comprehension):
                    self._loop(node.target, node.iter)
            if self._definitions and self._depth < _DEEPEST and value:
                for call in reversed([n for n in ast.walk(value) if isinstance(n, ast.Call)]):
                    self._results[call] = self._enter(self._definitions, call)
            if isinstance(statement, ast.Return):
                if value and (paths := self._within(value)):
                    self.leaving, self.exit = paths, self._hop(statement, value, paths[0], value)
            elif isinstance(statement, ast.For):
                self._loop(statement.target, statement.iter)
            elif isinstance(value, ast.Call) and isinstance(statement, ast.Expr):
                self._call(statement, value)
            else:
                self._assign(statement, value)

    def _within(self, node: ast.AST | None) -> list[Path]:
        return entries.within(node, self._find)[:_MOST_PATHS]

    def _find(self, node: ast.AST) -> list[Path]:
        if node is self.place.node:
            return self.origin
        if start := entries.path_of(node):
            rests = (entries.beyond(start, path) for path in sorted(self.known))
            return [rest for rest in rests if rest is not None]
        return self._results.get(node, [])

    def _loop(self, counter: ast.expr, items: ast.expr) -> None:
        paths = entries.in_elements(items, self._find)
        self._forget(flattened(counter))
        for target, rest in (each for path in paths for each in _unpacked(counter, path, set())):
            self._note(target, rest)

    def _forget(self, rebound: Iterable[ast.expr]) -> None:
        for start in filter(None, map(entries.path_of, rebound)):
            if ANY not in start:
                self.known = {path for path in self.known if path[: len(start)] != start}

    def _assign(self, statement: ast.stmt, value: ast.expr | None) -> None:
        writes = self.place.node in (statement, *targets(statement))
        if isinstance(statement, ast.AugAssign) and not writes:
            return
        paths: list[Path] = [()] if writes else self._within(value)
        read = (
            set(filter(None, map(entries.path_of, ast.walk(value)))) if paths and value else set()
        )
        taken = [x for t in targets(statement) for path in paths for x in _unpacked(t, path, read)]
        self.hops += [self._hop(statement, *each, None if writes else value) for each in taken]
        around = self.place.text.parents.get(statement)
        if not isinstance(around, ast.If) or around in self.place.ancestors():  # It surely runs.
            self._forget(stored_in(statement))
        for target, rest in taken:
            self._note(target, rest)

    def _call(self, statement: ast.stmt, call: ast.Call) -> None:
        if any(hop.passed and hop.passed.node is call for hop in self.hops):
            return
        for target, value, collects in self._filled_by(statement, call):
            for path in self._within(value):
                path = (ANY, *path) if collects and called(call) != "extend" else path
                self.hops.append(
                    replace(self._hop(statement, target, path, value), collects=collects)
                )
                self._note(target, path)

    def _filled_by(
        self, statement: ast.stmt, call: ast.Call
    ) -> Iterator[tuple[ast.expr, ast.expr, bool]]:
        """What it sets or adds to, with which value, and whether it adds."""
        arguments, owner = call.args, receiver(call)
        if called(call) == "setattr" and arguments:
            owner, *arguments = arguments
        if owner and called(call) in _SETTERS and len(arguments) > 1:
            key, value = arguments[:2]
            name = getattr(key, "value", None) or self.words.get(dotted(key) or "")
            if isinstance(name, str) and name.isidentifier():
                yield ast.Attribute(owner, name), value, False
            else:
                yield ast.Call(ast.Name("getattr"), [owner, key], []), value, False
        elif owner and stored_in(statement):
            merges = called(call) == "update"
            for value in arguments:
                yield owner, value, not (merges and any(self._within(value)))
            for keyword in call.keywords:
                entry = ast.Subscript(owner, ast.Constant(keyword.arg))
                yield entry if merges and keyword.arg else owner, keyword.value, not merges

    def _hop(
        self, statement: ast.stmt, target: ast.expr, path: Path, value: ast.expr | None
    ) -> Hop:
        lasting = not isinstance(target, ast.Name) or isinstance(statement, ast.Expr)
        name = spelled(unsubscripted(target))
        named = tuple(takewhile(lambda step: step != ANY, path))
        return Hop(
            self.place.at(statement),
            name,
            lasting,
            lasting and name not in self.own,
            entries.as_code(target, named) or name,
            named == path,
            entries.innermost(value, self._find) if value else "",
        )

    def _note(self, target: ast.expr, path: Path) -> None:
        if start := entries.path_of(target):
            self.known.add((*start, *path))

    def _enter(self, definitions: Definitions, call: ast.Call) -> list[Path]:
        """If it is given the object: note where that is kept, and give its paths in the result."""
        named = [(keyword.arg, keyword.value) for keyword in call.keywords]
        if not any(map(self._within, (*call.args, *(value for _, value in named)))):
            return []
        if fields := definitions.fields(call):
            if spread := [a for a in call.args if isinstance(a, ast.Starred)]:
                return [(ANY, *path[1:]) for value in spread for path in self._within(value)]
            given = [*zip(fields, call.args, strict=False), *named]
            return [(f".{n}", *path) for n, value in given if n for path in self._within(value)]
        callee = definitions.callee(self.place, call)
        if callee is None or not isinstance(function := callee.node, Function):
            return []
        inner, body = Follower(callee, definitions, self._depth + 1), body_of(function)
        inner.own = {t.id for s in body if targets(s) for t in stored_in(s) if type(t) is ast.Name}
        for start, value in arguments_of(call, function):
            inner.known.update((*start, *path) for path in self._within(value))
            if isinstance(value, ast.Constant) and isinstance(value.value, str):
                inner.words[start[0]] = value.value
        nameless = all(ANY in path[:2] for path in inner.known)
        inner.follow(body[:_FURTHEST])
        if function.name == "__init__":
            return [path[1:] for path in sorted(inner.known) if path[0] == "self"]
        kept, place = [hop for hop in inner.hops if hop.shared], self.place.at(call)
        if kept and nameless and (owner := receiver(call)) and place.statement:
            # It takes whatever it is given, so only its caller can treat this value apart.
            hop = self._hop(
                place.statement, owner, (ANY,), ast.List([*call.args, *(v for _, v in named)])
            )
            kept = [replace(hop, lasting=True, shared=True, collects=kept[0].collects)]
        self.hops += [replace(hop, passed=place) for hop in kept]
        return inner.leaving


def _unpacked(target: ast.expr, path: Path, read: set[Path]) -> list[tuple[ast.expr, Path]]:
    """The parts of a target that get the object, and its path in each. When unsure, those that the
    statement also reads."""
    while isinstance(target, ast.Tuple | ast.List) and path:
        items = {f"[{index}]": part for index, part in enumerate(target.elts)}
        if path[0] not in items or any(isinstance(x, ast.Starred) for x in target.elts):
            path = ()
            break
        target, path = items[path[0]], path[1:]
    parts = list(flattened(target))
    return [(x, path) for x in [x for x in parts if entries.path_of(x) in read] or parts]
