"""Which of the user's functions or classes a call calls, as far as the source alone can say."""

import ast
from collections.abc import Iterator

from gradsan.source import places
from gradsan.source.sites import Place
from gradsan.source.syntax import COLLECTING, Function, called, dotted, package_of, targets
from gradsan.source.texts import Texts

_WITH_KEY = ("insert", "setdefault", "put")


class Definitions:
    def __init__(self, texts: Texts) -> None:
        self._texts = texts
        self._named: dict[str, list[Place]] = {}
        for text in texts.known():
            for node in text.parents:
                if isinstance(node, Function | ast.ClassDef):
                    place = Place(text, node, node.lineno, node.name)
                    self._named.setdefault(node.name, []).append(place)

    def callee(self, place: Place, call: ast.Call) -> Place | None:
        """The function, a module's `forward` or a class's `__init__`, if it can be only one."""
        name, function = called(call), call.func
        if package_of(function, place.text.tree) in ("torch", "numpy"):
            return None
        found = self._named.get(name, [])
        if modules := self._classes_of(function):
            found = [x for owner in modules for x in self._methods(owner, "forward", "__call__")]
        elif not isinstance(function, ast.Attribute):
            found = [x for x in found if class_of(x) is None]
        elif dotted(function.value) == "self" and (owner := class_of(place)):
            found = list(self._methods(place.at(owner), name)) or found
        elif owners := self._classes_of(function.value):
            found = [x for owner in owners for x in self._methods(owner, name)]
        elif name in COLLECTING and (len(call.args) < 2 or name in _WITH_KEY):  # As of a list.
            return None
        if len(found) == 1 and _is_class(found[0]):
            found = list(self._methods(found[0], "__init__"))
        return found[0] if len(found) == 1 else None

    def fields(self, call: ast.Call) -> list[str] | None:
        """Those of the dataclass or named tuple that the call makes."""
        for store in places.stores_to(self._texts, called(call)):
            match getattr(store.node, "value", None):
                case ast.Call(args=[_, names]) as maker if called(maker) == "namedtuple":
                    words = (n.value for n in ast.walk(names) if isinstance(n, ast.Constant))
                    return " ".join(map(str, words)).replace(",", " ").split()
        match self._named.get(called(call)):
            case [Place(node=ast.ClassDef(body=body)) as owner]:
                if not any(self._methods(owner, "__init__")):
                    return [called(s.target) for s in body if isinstance(s, ast.AnnAssign)]
        return None

    def _classes_of(self, variable: ast.expr) -> list[Place]:
        """The user's classes whose instances are given that name anywhere."""
        name = called(variable) if dotted(variable) else ""
        stores = places.stores_to(self._texts, name) if name else ()
        made = {called(value) for store in stores for value in _values(store.node, name)}
        return [x for maker in made for x in self._named.get(maker, []) if _is_class(x)]

    def _methods(self, owner: Place, *names: str, depth: int = 4) -> Iterator[Place]:
        assert isinstance(owner.node, ast.ClassDef)
        own = (x for name in names for x in self._named.get(name, []) if x.node in owner.node.body)
        if method := next(own, None):
            yield method
        elif depth:
            for base in (x for b in owner.node.bases for x in self._named.get(called(b), [])):
                yield from self._methods(base, *names, depth=depth - 1) if _is_class(base) else ()


def class_of(place: Place) -> ast.ClassDef | None:
    """Of the method at or around `place`."""
    function = place.node if isinstance(place.node, Function) else place.scope
    owner = place.text.parents.get(function or ast.AST())
    return owner if isinstance(owner, ast.ClassDef) else None


def _is_class(place: Place) -> bool:
    return isinstance(place.node, ast.ClassDef)


def _values(statement: ast.AST | None, name: str) -> Iterator[ast.AST]:
    """The calls whose results it assigns to that name, with no `.to(device)` at their ends."""
    for target in targets(statement):
        value = getattr(statement, "value", None)
        pairs = zip(
            getattr(target, "elts", [target]), getattr(value, "elts", [value]), strict=False
        )
        for part, made in pairs:
            while isinstance(made, ast.Call) and called(part) == name:
                yield made
                made = getattr(made.func, "value", None)
