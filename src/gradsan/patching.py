"""Changes to other people's modules, and undoing them."""

from collections.abc import Callable


class Patches:
    def __init__(self) -> None:
        self._undoings: list[Callable[[], object]] = []

    def set(self, owner: object, name: str, value: object) -> None:
        original = getattr(owner, name)
        setattr(owner, name, value)

        def undo() -> None:
            if getattr(owner, name) is value:  # Else someone has wrapped ours, and needs it.
                setattr(owner, name, original)

        self.on_undo(undo)

    def on_undo(self, undoing: Callable[[], object]) -> None:
        self._undoings.append(undoing)

    def undo(self) -> None:
        while self._undoings:
            self._undoings.pop()()
