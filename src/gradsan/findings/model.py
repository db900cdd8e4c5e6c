"""What gradsan has to say, as plain data. The JSON report is these classes, field for field."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")
State = Literal[
    "non-finite", "trained", "not-updated", "zero-gradient", "no-gradient", "frozen", "unknown"
]
# Where ranks differ, as their shards may, the earlier one stands.
STATES: tuple[State, ...] = get_args(State)
OUT_OF_MEMORY = "out-of-memory"  # A moment at which a device's memory was counted.


@dataclass(frozen=True)
class Location:
    """A place in the user's source. Lines and columns count characters from 1; ends exclude."""

    path: str
    line: int
    column: int | None = None
    end_line: int | None = None
    end_column: int | None = None
    cell: int | None = None  # In a notebook, `line` counts within this cell.
    source: str = ""  # The text of `line`, so that a report can be read without the files.
    function: str = ""
    label: str = ""
    role: str = ""  # The part that this place plays, for programs: "made", "freed", ...
    step: int | None = None

    def __str__(self) -> str:
        cell = "" if self.cell is None else f":cell {self.cell}"
        return f"{self.path}{cell}:{self.line}"


def character_column(text: str, utf8_offset: int) -> int:
    """The column in `text` of an offset as `ast` and `co_positions` count them."""
    return len(text.encode(errors="replace")[:utf8_offset].decode(errors="ignore")) + 1


@dataclass(frozen=True)
class Edit:
    """Replace a range of source, counted as in `Location`, with `text` (whose lines end in LF)."""

    path: str
    line: int
    column: int
    end_line: int
    end_column: int
    text: str
    cell: int | None = None


@dataclass(frozen=True)
class Fix:
    description: str
    edits: tuple[Edit, ...]
    safe: bool = False  # True only when it cannot change a result.
    diff: str = ""  # The edits as a unified diff.
    proven: bool = False  # Only a trial proves an edit, and `run` and `check` make none.

    @property
    def standing(self) -> str:
        """The word by which every output calls it."""
        return "proven" if self.proven else "safe" if self.safe else "unproven"


@dataclass(frozen=True)
class GraphGroup:
    """The autograd nodes that one line made in one step, or one leaf tensor."""

    id: int
    label: str  # Operation names, or the leaf's name.
    location: Location | None = None
    step: int | None = None
    nodes: int = 1
    leaf: bool = False
    mark: str = ""  # What is wrong here ("freed", "overwritten", "cut", ...), if anything.


@dataclass(frozen=True)
class GraphEdge:
    """Values flow from `source` to `target`; gradients flow back."""

    source: int
    target: int
    mark: str = ""


@dataclass(frozen=True)
class Graph:
    """The part of the autograd graph that matters to one finding."""

    groups: tuple[GraphGroup, ...]
    edges: tuple[GraphEdge, ...]
    omitted_nodes: int = 0


@dataclass(frozen=True)
class Finding:
    """One cause. In all its texts, `backticks` enclose the user's code."""

    rule: str
    severity: Severity
    message: str
    cause: Location
    related: tuple[Location, ...] = ()
    callers: tuple[Location, ...] = ()  # The user's calls that led to `cause`, innermost first.
    help: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    kind: str = ""  # Which form of the rule this is.
    names: tuple[str, ...] = ()  # The user's names for the tensors concerned.
    figures: dict[str, int] = field(default_factory=dict)
    crash: bool = False  # The program died of this.
    step: int | None = None  # The step in which it was found.
    ranks: tuple[int, ...] = ()
    fix: Fix | None = None
    graph: Graph | None = None

    @property
    def key(self) -> tuple[str, str, int | None, int]:
        """Findings with equal keys are one finding."""
        return self.rule, self.cause.path, self.cause.cell, self.cause.line


def in_reading_order(findings: Iterable[Finding]) -> list[Finding]:
    """The cause of a crash first, then by severity; otherwise as they came."""
    return sorted(findings, key=lambda f: (not f.crash, SEVERITIES.index(f.severity)))


def reaches(findings: Sequence[Finding], level: Severity) -> bool:
    """Whether any finding is at least as severe as `level`."""
    return any(SEVERITIES.index(f.severity) <= SEVERITIES.index(level) for f in findings)


@dataclass(frozen=True)
class MemoryItem:
    """One kind of thing that a line made autograd hold."""

    kind: Literal["saved", "leaf", "gradient"]
    what: str  # The operation that saved it, or the leaf's description.
    device: str
    bytes: int
    count: int = 1


@dataclass(frozen=True)
class MemoryRow:
    location: Location | None  # None for a line that was not recorded.
    items: tuple[MemoryItem, ...]

    @property
    def bytes(self) -> int:
        return sum(item.bytes for item in self.items)


@dataclass(frozen=True)
class MemorySample:
    step: int
    bytes: int


@dataclass(frozen=True)
class MemoryShare:
    """What one module or one holder has on a device."""

    name: str
    bytes: dict[str, int]  # By kind.

    @property
    def total(self) -> int:
        return sum(self.bytes.values())


@dataclass(frozen=True)
class DeviceMemory:
    """All that one device held at one moment. The allocator's figures are None if it has none."""

    device: str
    step: int
    moment: str
    bytes: dict[str, int]  # By kind: "weights", "gradients", "optimizer", ...
    modules: tuple[MemoryShare, ...] = ()  # Each without the modules in it.
    holders: tuple[MemoryShare, ...] = ()
    allocated_bytes: int | None = None
    reserved_bytes: int | None = None
    peak_allocated_bytes: int | None = None
    rank: int | None = None

    @property
    def total(self) -> int:
        return sum(self.bytes.values())


def fullest(devices: Iterable[DeviceMemory]) -> tuple[DeviceMemory, ...]:
    """One moment for each device: that at which memory ran out, or else the fullest."""
    best: dict[str, DeviceMemory] = {}
    for each in sorted(devices, key=lambda each: (each.moment != OUT_OF_MEMORY, -each.total)):
        best.setdefault(each.device, each)
    return tuple(best.values())


@dataclass(frozen=True)
class Memory:
    """What autograd held at the peak, largest line first, and the total over the steps."""

    peak_bytes: int
    peak_step: int
    rows: tuple[MemoryRow, ...]
    timeline: tuple[MemorySample, ...] = ()
    devices: tuple[DeviceMemory, ...] = ()  # All that each held, autograd's or not.


@dataclass(frozen=True)
class Look:
    """One parameter in one step. A figure is None if it was not measured, or was not finite."""

    step: int
    gradient_norm: float | None = None
    update: float | None = None  # The norm of the step's change, over that of the weight.


@dataclass(frozen=True)
class Parameter:
    """What became of one parameter. A state is a fact, and no accusation."""

    name: str
    state: State
    since: int | None = None  # The first step in which it was seen in this state.
    reason: str = ""  # A clause that says more, such as "its learning rate is 0".
    trained_until: int | None = None  # The last step in which it was seen to train.
    elements: int = 0
    location: Location | None = None  # The line that made it.
    looks: int = 0  # In how many steps it was looked at.
    gradient_norm: float | None = None  # These two are from the last look that agrees with `state`.
    update: float | None = None
    history: tuple[Look, ...] = ()


@dataclass(frozen=True)
class Term:
    """A summand of a loss, and the names of the trainable parameters that it depends on."""

    name: str
    location: Location | None = None
    backward: Location | None = None  # The call that was given its loss.
    reaches: tuple[str, ...] = ()  # It gives these a gradient.
    cut: tuple[str, ...] = ()  # It was computed from these, and gives them none.


@dataclass(frozen=True)
class Answer:
    """Why some parameters, which share a state and a way from the loss, train or do not."""

    parameters: tuple[Parameter, ...]
    text: str
    # From the backward call down to them. The place where it breaks has the role "break".
    path: tuple[Location, ...] = ()
    help: tuple[str, ...] = ()


@dataclass(frozen=True)
class Report:
    findings: tuple[Finding, ...] = ()
    program: str = ""
    steps: int = 0
    recorded_steps: int = 0
    unobserved: tuple[str, ...] = ()  # What gradsan could not see or check.
    memory: Memory | None = None
    ranks: tuple[int, ...] = ()
    complete: bool = True  # False if it was written while the program still ran.
    parameters: tuple[Parameter, ...] = ()
    terms: tuple[Term, ...] = ()
    optimizer_steps: int | None = None  # None in a report that keeps no account of parameters.
    checked: tuple[str, ...] = ()  # The rules that the run was checked against.
