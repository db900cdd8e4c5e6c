"""A session that starts only once autograd may come into play, and costs nothing until then."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable, Iterable
from types import ModuleType

from gradsan.drivers.watching.session import Session
from gradsan.patching import Patches
from gradsan.runtime.process.imports import when_imported
from gradsan.source.mentions import Search
from gradsan.source.texts import Texts

# A plain tensor joins autograd by a call that no cheap hook sees. Torch's words give that away.
_WORDS = frozenset(
    {"requires_grad", "requires_grad_", "Parameter", "autograd", "backward", "grad", "vjp", "jvp"}
)


@functools.cache
def _search(include: tuple[str, ...]) -> Search:
    from gradsan.runtime.capture.tripwires import is_trainable

    return Search(Texts(include), _WORDS, is_trainable)


class Standby:
    def __init__(self, make: Callable[[], Session], include: tuple[str, ...]) -> None:
        self.session: Session | None = None
        self._make, self._include = make, include
        self._patches, self._lock, self._process = Patches(), threading.RLock(), os.getpid()
        self._armed = self._over = False
        self._announced: list[tuple[Iterable[object], Iterable[str]]] = []

    def arm(self) -> None:
        self._patches.on_undo(when_imported("torch", self._lay))

    def _lay(self, torch: ModuleType) -> None:
        try:
            from gradsan.runtime.capture import tripwires
        except Exception:  # The session says what is wrong with this torch.
            self.start()
            return
        self._armed = True
        while self._announced:
            self.expect(*self._announced.pop())
        if self.session is None:
            # A session of the program's own has to come within this one.
            tripwires.lay(self._patches, self.start, [(Session, "start")])

    def expect(self, values: Iterable[object], names: Iterable[str] = ()) -> None:
        """These are about to be called or used, and so are their attributes of these names."""
        if not self._armed:
            self._announced.append((values, names))
        elif self.session is None:
            try:
                found = _search(self._include).finds(values, names)
            except Exception:  # An object that cannot be read may lead anywhere.
                found = True
            if found:
                self.start()

    def start(self) -> None:
        with self._lock:
            if self.session is None and not self._over and os.getpid() == self._process:
                self._patches.undo()
                self.session = self._make()
                self.session.start()

    def disarm(self) -> Session | None:
        """No session starts after this. Gives the one that has, if any."""
        with self._lock:
            self._over = True
            self._announced.clear()
            self._patches.undo()
            return self.session
