"""Which module a weight belongs to, and which one made a node.

No hook is set on modules, and the recorder may have slept. So a node is placed by the weights that
it and its neighbours in time use.
"""

from bisect import bisect_left
from collections.abc import Iterable
from functools import reduce

from torch import Tensor, nn

from gradsan import torch_internals as internals
from gradsan.findings.names import is_inside
from gradsan.runtime.account import naming
from gradsan.runtime.facts import graph
from gradsan.runtime.queries.evidence import Evidence
from gradsan.runtime.queries.holders import Holding
from gradsan.torch_internals.memory import dense_parts, own_buffers, sharded_weights


def around(first: str, second: str) -> str:
    """The innermost module that is or holds both; nothing if none does."""
    while first and first != second and not is_inside(second, first):
        first = first.rpartition(".")[0]
    return first


class Weights:
    """The parameters and buffers of every module. It keeps them alive: don't store it."""

    def __init__(self, evidence: Evidence, found: list[Holding]) -> None:
        self.tensors: dict[int, Tensor] = {}
        self.modules: dict[int, str] = {}  # By the tensor's id.
        self._by_storage: dict[int, str] = {}
        registry, seen = evidence.registry, set[int]()
        models = naming.models(found, (module for module, _ in registry.modules.items()), registry)
        parts = [part for root, name in models for part in naming.parts(root, name, seen)]
        names = {id(module): name for module, name in parts}
        for module, name in parts:
            for tensor in (*internals.own_parameters(module).values(), *own_buffers(module)):
                self._add(tensor, name)
        for unit, name in parts:
            for module, tensor in sharded_weights(unit):
                self._add(tensor, names.get(id(module), name))
        for tensor in registry.held():
            self._add(tensor, "")
        for holding in found:
            if issubclass(type(value := holding.value), Tensor):
                leaf = evidence.leaf(value)
                if isinstance(value, nn.Parameter) or (leaf and leaf.updates and leaf.passes):
                    self._add(value, "")

    def _add(self, tensor: Tensor, module: str) -> None:
        if id(tensor) not in self.tensors:
            self.tensors[id(tensor)], self.modules[id(tensor)] = tensor, module
            for part in dense_parts(tensor) if module else ():
                key = id(part.untyped_storage())
                self._by_storage[key] = around(module, self._by_storage.get(key, module))

    def sharing(self, tensor: Tensor) -> list[str]:
        """The modules whose weights it is a view of."""
        keys = (id(part.untyped_storage()) for part in dense_parts(tensor))
        return [self._by_storage[key] for key in keys if key in self._by_storage]


class Makers:
    """A node that uses weights is their module's. One that came between two such nodes belongs to
    the innermost module that holds both."""

    def __init__(self, weights: Weights, walk: graph.Walk, saved: dict[int, list[Tensor]]) -> None:
        direct: dict[int, list[str]] = {}
        for key, users in walk.leaf_users.items():
            for number in users if weights.modules.get(key) else ():
                direct.setdefault(number, []).append(weights.modules[key])
        stand_ins: dict[int, str] = {}  # Transposes and casts of a weight.
        self._known: dict[int, str] = {}
        for number in sorted(walk.nodes):
            inputs = walk.inputs[number]
            used = [*direct.get(number, ()), *(stand_ins[n] for n in inputs if n in stand_ins)]
            if len(used) == 1 and not saved[number] and all(n in stand_ins for n in inputs):
                stand_ins[number] = used[0]
            elif used := used or [name for x in saved[number] for name in weights.sharing(x)]:
                self._known[number] = reduce(around, used)
        self._numbers = list(self._known)

    def of(self, number: int) -> str:
        if number in self._known:
            return self._known[number]
        index = bisect_left(self._numbers, number)
        if not 0 < index < len(self._numbers):
            return ""
        return around(*(self._known[n] for n in self._numbers[index - 1 : index + 1]))

    def surest_first(self, numbers: Iterable[int]) -> list[int]:
        return sorted(numbers, key=lambda number: (number not in self._known, number))
