"""Sessions that start only once autograd may come into play, and cost nothing until then."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Collection, Hashable
from types import ModuleType
from typing import TYPE_CHECKING

from gradsan.patching import Patches
from gradsan.runtime.process.imports import when_imported
from gradsan.source.mentions import Search
from gradsan.source.texts import Texts

if TYPE_CHECKING:
    from gradsan.drivers.watching.session import Session

# A plain tensor joins autograd by a call that no cheap hook sees. Torch's words give that away.
_WORDS = frozenset(
    {"requires_grad", "requires_grad_", "Parameter", "autograd", "backward", "grad", "vjp", "jvp"}
)
_SESSION = f"{__package__}.session"


class Standby:
    """It serves one stretch of a program after another, such as the tests of a suite. Its
    tripwires stay from one to the next, since laying them takes longer than a small test."""

    def __init__(self) -> None:
        self.session: Session | None = None  # Of this stretch.
        self._make: Callable[[], Session] | None = None
        self._wires, self._lock, self._process = Patches(), threading.RLock(), os.getpid()
        self._laid = False
        self._search: Search | None = None  # Once torch has been imported.
        self._expected: list[tuple[Collection[object], Collection[str]]] = []  # Until then.
        self._harmless: set[Hashable] = set()

    def begin(self, make: Callable[[], Session]) -> None:
        self.session, self._make = None, make

    def arm(self) -> None:
        """Lay the tripwires, unless the session has started."""
        if self._make and not self._laid:
            self._laid = True
            self._wires.on_undo(when_imported("torch", self._lay))

    def end(self) -> Session | None:
        """Gives the session of this stretch, if one has started. It is still open."""
        with self._lock:
            session, self.session, self._make = self.session, None, None
            self._expected.clear()
            return session

    def close(self) -> None:
        self._laid = False
        self._wires.undo()

    def _lay(self, torch: ModuleType) -> None:
        try:
            from gradsan.runtime.capture import tripwires
        except Exception:  # The session says what is wrong with this torch.
            self.start()
            return

        def lay_for_sessions(module: ModuleType) -> None:
            """One that the program starts itself has to come within ours."""
            tripwires.lay(self._wires, self.start, [(module.Session, "start")])

        self._search = self._search or Search(Texts(), _WORDS, tripwires.is_trainable)
        tripwires.lay(self._wires, self.start, tripwires.PLACES)
        self._wires.on_undo(when_imported(_SESSION, lay_for_sessions))
        while self._expected:
            self.expect(*self._expected.pop())

    def expect_code(self, code: tuple[Hashable, ...], names: Collection[str] = ()) -> None:
        """`expect`, for functions and classes, which need to be read only once."""
        if code not in self._harmless:
            self.expect(code, names)
            if self._search and self._make and not self.session:
                self._harmless.add(code)

    def expect(self, values: Collection[object], names: Collection[str] = ()) -> None:
        """These are about to be called or used, and so are their attributes of these names."""
        if self.session or not self._make:
            return
        if self._search is None:
            self._expected.append((values, names))
            return
        try:
            found = self._search.finds(values, names)
        except Exception:  # An object that cannot be read may lead anywhere.
            found = True
        if found:
            self.start()

    def start(self) -> None:
        with self._lock:
            self.close()
            make, self._make = self._make, None
            if make and os.getpid() == self._process:
                self.session = make()
                self.session.start()
