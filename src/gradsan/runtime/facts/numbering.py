"""One order for the nodes of a graph that several threads have built.

Each thread numbers its own nodes, so numbers collide under `DataParallel`, and wherever a device's
thread runs a backward that creates a graph. Such a node is tagged with the operation that made it.
The thread that walks the graph then gives it a fractional number, just after those of its inputs.
"""

import itertools
import math
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import cast

from gradsan import torch_internals as internals
from gradsan.runtime.facts import fuses
from gradsan.runtime.facts.records import Op
from gradsan.torch_internals import Node

_KEY = "gradsan maker"
_FRACTIONS = 1 << 20  # A float has room for these beside four billion nodes.
_serials = itertools.count(1)
_threads: set[int | None] = set()  # Those that have tagged a node.


@dataclass(slots=True)
class _Tag:
    op: Op
    thread: int | None  # None for a device's.
    number: float | None = None


def number_of(node: Node) -> int:
    """It only orders and names the node, so a fraction serves."""
    if _threads and (tag := node.metadata.get(_KEY)) and tag.number is not None:
        return cast(int, tag.number)
    return internals.sequence(node)


def _children(node: Node) -> list[Node]:
    return [x for x, _ in node.next_functions if x is not None and not hasattr(x, "variable")]


def tag(
    roots: Iterable[Node | None], op: Op, is_new: Callable[[Node], bool], thread: int | None
) -> None:
    """The nodes that `op` has made are those below `roots` for as long as they are new."""
    _threads.add(thread)
    waiting = [root for root in roots if root is not None and not hasattr(root, "variable")]
    while waiting:
        node = waiting.pop()
        if is_new(node) and _KEY not in node.metadata:
            node.metadata[_KEY] = _Tag(op, thread)
            fuses.fuse(node)
            waiting += _children(node)


def may_be_foreign() -> bool:
    return bool(_threads - {threading.get_ident()})


def adopt(roots: Iterable[Node | None], since: int) -> dict[int, Op]:
    """Number the other threads' nodes that were made since this one's clock stood at `since`.
    Gives their makers."""
    makers: dict[int, Op] = {}
    thread, seen = threading.get_ident(), set()
    waiting = [(root, False) for root in roots if root is not None]
    while waiting:
        node, below_is_done = waiting.pop()
        found = node.metadata.get(_KEY)
        foreign = found and found.thread != thread and found.number is None
        if below_is_done:
            floor = math.floor(max([since - 1, *map(number_of, _children(node))]))
            found.number = floor + (1 + next(_serials) % (_FRACTIONS - 1)) / _FRACTIONS
            makers[found.number] = found.op
        elif node not in seen and (foreign or number_of(node) >= since):
            seen.add(node)
            waiting += [(node, True)] * bool(foreign)
            waiting += ((child, False) for child in _children(node))
    return makers
