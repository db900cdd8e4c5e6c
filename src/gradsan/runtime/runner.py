"""The checks of one run. A fault in one of them switches off that one alone."""

from collections.abc import Callable, Sequence
from types import ModuleType

from gradsan.findings.model import Memory
from gradsan.findings.rule import Rule
from gradsan.runtime.check import RuntimeCheck
from gradsan.runtime.memory.meter import MemoryMeter, is_out_of_memory
from gradsan.runtime.queries.crash import crashes
from gradsan.runtime.queries.evidence import Evidence


def checks_in(module: ModuleType) -> list[type[RuntimeCheck]]:
    classes = (member for member in vars(module).values() if isinstance(member, type))
    return [c for c in classes if issubclass(c, RuntimeCheck) and c.__module__ == module.__name__]


class CheckRunner:
    def __init__(
        self,
        parts: Sequence[tuple[Rule, ModuleType]],
        evidence: Evidence,
        measure_memory: bool,
        fail: Callable[[str, Exception], None],
    ) -> None:
        self._evidence, self._fail = evidence, fail
        self._parts = sorted(parts, key=lambda part: part[0].name == "needless-grad")
        self._memory = MemoryMeter(evidence) if measure_memory else None
        self._watchers: list[RuntimeCheck] = []
        self._listeners: dict[str, list[RuntimeCheck]] = {}  # By event, those that handle it.
        self.renew()

    def renew(self) -> None:
        """A check speaks once. This lets it speak again, as of a cell that is run again."""
        for block in list(self._evidence.log.blocks.values()):
            for leaf in (block.leaves or {}).values():
                leaf.blamed = False
        self._seat(
            [
                *(kind(self._evidence) for _, module in self._parts for kind in checks_in(module)),
                *filter(None, [self._memory]),
            ]
        )

    def _seat(self, members: list[RuntimeCheck]) -> None:
        self._watchers, self._listeners = members, {}

    def tell(self, event: str, *arguments: object) -> None:
        listeners = self._listeners.get(event)
        if listeners is None:
            ignoring = getattr(RuntimeCheck, event)
            listeners = [w for w in self._watchers if getattr(type(w), event) is not ignoring]
            self._listeners[event] = listeners
        for watcher in listeners:
            try:
                getattr(watcher, event)(*arguments)
            except Exception as error:
                self._seat([other for other in self._watchers if other is not watcher])
                self._fail(f"the check for {watcher.name}", error)

    def diagnose(self, error: BaseException) -> bool:
        """Explain the error that the program died of. True if it ran out of memory."""
        for crash in crashes(self._evidence, error):
            if is_out_of_memory(crash.error):
                if self._memory is None:
                    self._memory = MemoryMeter(self._evidence)
                    self._seat([*self._watchers, self._memory])
                self.tell("out_of_memory", crash)
                return True
            for name, diagnosis in (
                (r.name, m.diagnose) for r, m in self._parts if hasattr(m, "diagnose")
            ):
                try:
                    finding = diagnosis(crash)
                except Exception as fault:
                    self._fail(f"the check for {name}", fault)
                    continue
                if finding is not None:
                    self._evidence.results.add(finding)
                    return False
        return False

    @property
    def memory(self) -> Memory | None:
        return self._memory.summary() if self._memory else None
