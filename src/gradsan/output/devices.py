"""What fills each device, as the rows of a table, for the terminal and for HTML."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from gradsan.findings.model import OUT_OF_MEMORY, DeviceMemory
from gradsan.findings.words import size, spans

_KINDS = {
    "weights": "weights and buffers",
    "gradients": "gradients",
    "optimizer": "optimizer state",
    "activations": "saved activations",
    "kept": "kept graphs",
    "other": "other tensors",
    "rest": "the rest of the allocator's figure",
}
_MOMENTS = {
    "before-backward": "before a backward",
    "after-backward": "after a backward",
    "after-update": "after an update",
}
_MOST_DEVICES = 8
_MOST_MODULES = 20
_MOST_HOLDERS = 3
_DEEPEST = 16


@dataclass(frozen=True)
class KindRow:
    kind: str  # Empty for one that a later release has added.
    label: str
    bytes: int
    percent: float
    holders: str


@dataclass
class ModuleRow:
    """A module with all that is in it, or its likes in all repeated blocks."""

    name: str
    depth: int = 0
    bytes: Counter[str] = field(default_factory=Counter)
    children: dict[str, ModuleRow] = field(default_factory=dict)

    @property
    def total(self) -> int:
        return self.bytes.total()

    def child(self, name: str) -> ModuleRow:
        return self.children.setdefault(name, ModuleRow(name))

    def absorb(self, other: ModuleRow) -> None:
        self.bytes.update(other.bytes)
        for name, child in other.children.items():
            self.child(name).absorb(child)


@dataclass(frozen=True)
class Table:
    heading: str
    kinds: Sequence[KindRow]
    allocator: str
    columns: Sequence[str]
    modules: Sequence[ModuleRow]


def tables(devices: Sequence[DeviceMemory]) -> list[Table]:
    """The host comes last, and is left out if it holds next to nothing."""
    largest = max((device.total for device in devices), default=0)
    shown = [device for device in devices if device.total * 100 >= largest > 0]
    shown.sort(key=lambda device: (device.device == "cpu", -device.total))
    return [_table(device) for device in shown[:_MOST_DEVICES]]


def _table(device: DeviceMemory) -> Table:
    modules = _modules(device)
    columns = [kind for kind in _KINDS if any(row.bytes[kind] for row in modules)]
    return Table(_heading(device), list(_kinds(device)), _allocator(device), columns, modules)


def _heading(device: DeviceMemory) -> str:
    rank = "" if device.rank is None else f" of rank {device.rank}"
    if device.moment in _MOMENTS:
        when = f"at its fullest, {_MOMENTS[device.moment]} in step {device.step:,}"
    else:
        when = "when memory ran out" if device.moment == OUT_OF_MEMORY else "at its fullest"
        when += f", after step {device.step:,}" if device.step else ", before any backward"
    return f"{device.device}{rank} held {size(device.total)} {when}"


def _allocator(device: DeviceMemory) -> str:
    if device.reserved_bytes is None or device.peak_allocated_bytes is None:
        return (
            "these are the tensors that gradsan met: it has no allocator's figure for this device"
        )
    return (
        f"the allocator had reserved {size(device.reserved_bytes)}, and the most that it had "
        f"handed out until then was {size(device.peak_allocated_bytes)}"
    )


def _kinds(device: DeviceMemory) -> Iterator[KindRow]:
    for kind in dict.fromkeys([*_KINDS, *device.bytes]):
        if (count := device.bytes.get(kind, 0)) > 0:
            held = sorted(((h.bytes.get(kind, 0), h.name) for h in device.holders), reverse=True)
            named = (f"{name} ({size(n)})" for n, name in held[:_MOST_HOLDERS] if n * 10 >= count)
            percent = round(100 * count / device.total, 1)
            label = _KINDS.get(kind, kind)
            yield KindRow(kind * (kind in _KINDS), label, count, percent, ", ".join(named))


def _modules(device: DeviceMemory) -> list[ModuleRow]:
    """The largest, each below the one that holds it."""
    root = ModuleRow("")
    for share in device.modules:
        row = root
        for name in share.name.split(".", _DEEPEST):
            row = row.child(name)
            row.bytes.update(share.bytes)
    rows = [row for row in _below(root, 0) if row.total * 100 >= device.total]
    largest = sorted(rows, key=lambda row: (-row.total, row.depth))[:_MOST_MODULES]
    return [row for row in rows if any(row is other for other in largest)]


def _below(parent: ModuleRow, depth: int) -> Iterator[ModuleRow]:
    for row in sorted(_folded(parent), key=lambda row: -row.total):
        while len(inner := _folded(row)) == 1 and inner[0].total == row.total:
            row = ModuleRow(f"{row.name}.{inner[0].name}", 0, row.bytes, inner[0].children)
        row.depth = depth
        yield row
        yield from _below(row, depth + 1)


def _folded(parent: ModuleRow) -> list[ModuleRow]:
    """Numbered blocks that have the same parts become one row."""
    alike: dict[object, list[ModuleRow]] = {}
    for name, child in parent.children.items():
        block = name.isdecimal() and len(name) < 9 and child.children
        alike.setdefault(frozenset(child.children) if block else name, []).append(child)
    rows = []
    for group in alike.values():
        numbers = sorted(int(each.name) for each in group) if len(group) > 1 else []
        name = f"{{{spans(numbers).replace(' ', '')}}}" if numbers else group[0].name
        rows.append(row := ModuleRow(name))
        for each in group:
            row.absorb(each)
    return rows
