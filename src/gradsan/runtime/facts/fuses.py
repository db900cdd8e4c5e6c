"""Freeing a graph that Python has touched, however long it is.

From torch 2.13 on, freeing a chain of nodes that have Python objects recurses, and overflows the
stack. A fuse holds its node's inputs and dies with the node, so the graph lives no longer. It then
leaves the inputs to a loop, which keeps the recursion as short as the distance between two fuses.
"""

import threading

from gradsan.torch_internals import Node

SPACING = 128  # Nodes. This many can be freed on a stack of 128 kB.


class _Queue(threading.local):
    def __init__(self) -> None:
        self.inputs: list[object] = []
        self.draining = False


class _Fuse:
    _queue = _Queue()  # Not a global: fuses die at exit too.

    def __init__(self, inputs: object) -> None:
        self._inputs = inputs

    def __del__(self) -> None:
        queue = self._queue
        queue.inputs.append(self._inputs)
        del self._inputs
        if not queue.draining:
            queue.draining = True
            try:
                while queue.inputs:
                    queue.inputs.pop()
            finally:
                queue.draining = False


def fuse(node: Node) -> object:
    """Returns something that lives as long as the node."""
    if "gradsan" not in node.metadata:
        node.metadata["gradsan"] = _Fuse(node.next_functions)
    return node.metadata["gradsan"]
