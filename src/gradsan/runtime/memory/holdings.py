"""The storages that autograd holds, now and at the peak. Each costs work once, not in each step."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Container
from typing import Literal

from torch import UntypedStorage

from gradsan.source.sites import Site

Kind = Literal["saved", "leaf", "gradient"]


class Held(weakref.ref[UntypedStorage]):
    __slots__ = ("bytes", "device", "key", "kind", "serial", "site", "what")

    key: int
    serial: int
    kind: Kind
    what: str
    site: Site | None
    device: str
    bytes: int


class Holdings:
    """A storage counts once, until the first `sweep` of its kind after its death."""

    def __init__(self) -> None:
        self.bytes = 0
        self._counted: dict[int, Held] = {}  # By serial number.
        self._latest: dict[int, Held] = {}  # By the storage's id, which is used again.
        self._dead: list[Held] = []
        self._serials = itertools.count()
        self._peak = 0  # The first serial number after it.
        self._gone: list[Held] = []  # Those of the peak that no longer count.

    def has(self, storage: UntypedStorage) -> bool:
        known = self._latest.get(id(storage))
        return known is not None and known() is storage

    def add(self, storage: UntypedStorage, kind: Kind, what: str, site: Site | None) -> None:
        held = Held(storage, self._dead.append)
        held.key, held.serial = id(storage), next(self._serials)
        held.kind, held.what, held.site = kind, what, site
        held.device, held.bytes = str(storage.device), storage.nbytes()
        self._counted[held.serial] = self._latest[held.key] = held
        self.bytes += held.bytes

    def sweep(self, sparing: Container[Kind] = ()) -> None:
        for held in [self._dead.pop() for _ in range(len(self._dead))]:
            if held.kind in sparing:
                self._dead.append(held)
                continue
            self.bytes -= self._counted.pop(held.serial).bytes
            if self._latest.get(held.key) is held:
                del self._latest[held.key]
            if held.serial < self._peak:
                self._gone.append(held)

    def mark_peak(self) -> None:
        self._peak, self._gone = next(self._serials), []

    def at_peak(self) -> list[Held]:
        every = [*self._gone, *self._counted.values()]
        return sorted((held for held in every if held.serial < self._peak), key=lambda h: h.serial)
