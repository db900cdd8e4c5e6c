"""The bounded log of operations, and the table of live storages."""

from __future__ import annotations

import contextlib
import itertools
import threading
from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from operator import attrgetter

from torch import Tensor, UntypedStorage, nn

from gradsan import torch_internals as internals
from gradsan.runtime.facts.records import UNSEEN, BackwardRecord, Leaf, Op, StorageRecord
from gradsan.source.sites import Site

CAPACITY = 1 << 15
_MOST_ALIASES = 64
_PASSES_IN_FULL = 8
_START, _CLOCK = attrgetter("start"), attrgetter("clock")


def in_node_order(ops: Iterable[Op]) -> list[Op]:
    return sorted((op for op in ops if op.end > op.start), key=_START)


def maker_among(ordered: list[Op], sequence: int) -> Op | None:
    index = bisect_right(ordered, sequence, key=_START) - 1
    return ordered[index] if index >= 0 and sequence < ordered[index].end else None


class _Clocked(threading.local):
    """The operations that made nodes, in the order of this thread's clock."""

    def __init__(self) -> None:
        self.ops: list[Op] = []
        self.forgotten = 0  # The makers of nodes before this one have been dropped.
        self.end: int | None = None  # The clock after the last recorded operation.
        # Until it trains, a thread is taken to build a part of another's graph.
        self.helps = threading.get_ident() != threading.main_thread().ident


class Log:
    def __init__(self) -> None:
        self.tick = 0
        self.generation = 0
        self.deferred = 0  # The tick of the last operation whose nodes are made elsewhere.
        self.blocks: dict[int, StorageRecord] = {}
        # By tensor id, the storage under which facts are kept of one whose own keeps changing.
        self.homes: dict[int, UntypedStorage] = {}
        self.has_stand_ins = False
        self.attached: Counter[int] = Counter()  # Live storages with history, by generation.
        self.newly_attached: dict[int, StorageRecord] | None = None  # Kept only for `--memory`.
        self.clocked = _Clocked()
        self.passes: deque[BackwardRecord] = deque(maxlen=256)
        self.recorded_passes: deque[BackwardRecord] = deque()  # The latest few of this job.
        self.escapes: dict[Site, Op] = {}  # At each site, the last value that left torch.
        self.foreign: dict[int, Op] = {}  # The makers of other threads' nodes, by number.
        self._trainer = vars(self.clocked)  # That of the thread with the last recorded pass.
        self._ring: list[Op | None] = [None] * CAPACITY
        self._ticks = itertools.count(1)
        self._births: tuple[int, list[Op]] = 0, []  # Of live storages, when so much was forgotten.

    def add(self, name: str, site: Site | None, via: str = "", own: bool = False) -> Op:
        tick = self.tick = next(self._ticks)
        op = self._ring[tick % CAPACITY] = Op(tick, name, site, via, own, self.generation)
        return op

    def add_nodes(self, op: Op, start: int, end: int) -> None:
        op.start, op.end = start, end
        ops = self.clocked.ops
        if len(ops) >= CAPACITY:
            del ops[: CAPACITY // 4]
            self.clocked.forgotten = ops[0].start
        ops.append(op)

    def note_trainer(self) -> None:
        self._trainer, self.clocked.helps = vars(self.clocked), False

    @contextlib.contextmanager
    def as_trainer(self) -> Iterator[None]:
        """An error may be passed on to another thread, which knows nothing of the nodes."""
        own = vars(self.clocked)
        before = dict(own)
        own.update(max(own, self._trainer, key=lambda x: x["ops"][-1].tick if x["ops"] else 0))
        try:
            yield
        finally:
            own.update(before)

    def note_foreign(self, makers: dict[int, Op]) -> None:
        if len(self.foreign) > CAPACITY:
            self.foreign.clear()
        self.foreign.update(makers)
        for op in makers.values():
            op.deferred, self.deferred = True, max(self.deferred, op.tick)

    def keep_in_full(self, record: BackwardRecord) -> None:
        self.recorded_passes.append(record)
        if len(self.recorded_passes) > _PASSES_IN_FULL:
            old = self.recorded_passes.popleft()
            old.consumers, old.leaves = {}, ()

    def op(self, tick: int) -> Op | None:
        op = self._ring[tick % CAPACITY]
        return op if op is not None and op.tick == tick else None

    def inputs(self, op: Op) -> list[Op]:
        return [parent for tick in op.inputs if (parent := self.op(tick))]

    def since(self, tick: int) -> Iterator[Op]:
        first = max(tick + 1, self.tick - CAPACITY + 1)
        return (op for t in range(first, self.tick + 1) if (op := self.op(t)))

    def maker_of_node(self, sequence: int, thoroughly: bool = True) -> Op | None:
        if type(sequence) is not int:
            return self.foreign.get(sequence)
        if not thoroughly or sequence >= self.clocked.forgotten:
            return maker_among(self.clocked.ops, sequence)
        if self._births[0] != self.clocked.forgotten:
            births = (op for block in list(self.blocks.values()) for op in block.aliases.values())
            self._births = self.clocked.forgotten, in_node_order(births)
        return maker_among(self._births[1], sequence)

    def step_of_node(self, sequence: int) -> int | None:
        """A node belongs to the step of the first backward pass after it."""
        index = self.pass_after(sequence)
        if index == len(self.passes) or (index == 0 and self.passes[0].index > 1):
            return None
        return self.passes[index].step

    def pass_after(self, sequence: int) -> int:
        """The position in `passes` of the first that came after this node was made."""
        return bisect_right(self.passes, sequence, key=_CLOCK)

    def find(self, tensor: Tensor) -> StorageRecord | None:
        try:
            return self.blocks.get(id(self.homes.get(id(tensor), tensor.untyped_storage())))
        except RuntimeError:  # Sparse and other tensors that have no one storage.
            return None

    def block(self, tensor: Tensor, op: Op, made: bool) -> StorageRecord | None:
        """The tensor's storage. One not met before is put down to `op`, or to something near it."""
        try:
            storage = tensor.untyped_storage()
        except RuntimeError:
            return None
        if self.homes:
            storage = self.homes.get(id(tensor), storage)
        block = self.blocks.get(id(storage))
        if block is None:
            block = self.blocks[id(storage)] = StorageRecord(storage, self._died)
            block.key = id(storage)
            block.born = op if made else self.add(UNSEEN, op.site, op.via, op.own)
            block.aliases = {id(tensor): block.born}
            block.writes = block.prints = ()
            block.leaves = block.gradient_of = block.attached = None
            block.saved_in = -1
            block.foreign = not storage.resizable()
        elif made and id(tensor) not in block.aliases and len(block.aliases) >= _MOST_ALIASES:
            del block.aliases[next(itertools.islice(block.aliases, 1, None))]
        return block

    def attach(self, block: StorageRecord) -> None:
        if block.attached is None:
            block.attached = self.generation
            self.attached[self.generation] += 1
            if self.newly_attached is not None:
                self.newly_attached[block.key] = block

    def _died(self, block: StorageRecord) -> None:
        self.blocks.pop(block.key, None)
        if block.attached is not None:
            if self.newly_attached:
                self.newly_attached.pop(block.key, None)
            self.attached[block.attached] -= 1
            if self.attached[block.attached] <= 0:
                self.attached.pop(block.attached, None)
        if block.leaves:
            for leaf in block.leaves.values():
                leaf.alive, leaf.replaces = False, None
                leaf.pending.clear()

    def leaf(self, tensor: Tensor, block: StorageRecord) -> Leaf:
        if block.leaves is None:
            block.leaves = {}
        leaf = block.leaves.get(id(tensor))
        if leaf is None:
            made = block.aliases.get(id(tensor), block.born)
            leaf = block.leaves[id(tensor)] = Leaf(
                id(tensor),
                made.site,
                made.tick,
                self.generation,
                made.own,
                isinstance(tensor, nn.Parameter),
                internals.shape(tensor),
                tensor.numel() * tensor.element_size(),
            )
            leaf.copied = made.name in (UNSEEN, "__deepcopy__")
        return leaf

    def take_leaf(self, tensor: Tensor) -> Leaf | None:
        """It is to be given to another tensor, and must not die with this one."""
        block = self.find(tensor)
        return block.leaves.pop(id(tensor), None) if block and block.leaves else None

    def give_leaf(self, leaf: Leaf, tensor: Tensor) -> None:
        if block := self.block(tensor, self.add(UNSEEN, leaf.site), made=True):
            leaf.key, leaf.alive, leaf.version = id(tensor), True, -1
            block.leaves = {**(block.leaves or {}), leaf.key: leaf}

    def known_leaf(self, tensor: Tensor) -> Leaf | None:
        block = self.find(tensor)
        return block.leaves.get(id(tensor)) if block and block.leaves else None

    def maker(self, tensor: Tensor) -> Op | None:
        """The operation that returned this tensor."""
        block = self.find(tensor)
        return block and block.aliases.get(id(tensor), block.born)

    def producer(self, tensor: Tensor) -> Op | None:
        """The operation that gave this tensor its present value."""
        block, maker = self.find(tensor), self.maker(tensor)
        if block is None or maker is None:
            return None
        if block.writes and block.writes[-1].tick > maker.tick:
            return block.writes[-1]
        return maker
