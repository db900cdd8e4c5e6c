"""The parameters as the tree of their modules, with repeated blocks folded."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from gradsan.findings.model import Parameter, State
from gradsan.findings.words import spans
from gradsan.output.grouping import Group, fate, gathered, oddness
from gradsan.output.outcome import ODD

_DEEPEST = 16
_MOST_UNFOLDED = 3  # So few blocks get a branch each, even if they are alike.
_MOST_OPEN = 24  # A model of so few tensors is shown to its leaves.
_PART = re.compile(r"\.|(?=\[\d+\])")
_INDEX = re.compile(r"\[?([0-9]{1,9})\]?")

_Member = tuple[Sequence[str], Parameter]  # With the parts of its name that lie below a branch.


@dataclass(frozen=True)
class Branch:
    name: str
    group: Group
    children: Sequence["Branch"] = ()
    blocks: Sequence["Branch"] = ()  # Those that are folded into it, without their children.
    omitted: int = 0  # Parameters of the children that found no room.
    open: bool = False

    @property
    def states(self) -> list[tuple[State, int]]:
        by_state = gathered(sorted(self.group.parameters, key=oddness), lambda p: p.state)
        return [(state, len(parameters)) for state, parameters in by_state.items()]

    @property
    def note(self) -> str:
        """A note stands once, on the innermost branch that the page opens with."""
        alike = len(set(map(fate, self.group.parameters))) == 1
        return self.group.note if alike and not self.open else ""


def tree(parameters: Sequence[Parameter], most: int) -> Branch:
    """No branch has more than `most` children. The odd ones are kept."""
    members = [(_PART.split(p.name, maxsplit=_DEEPEST), p) for p in parameters]
    large = len(parameters) // 2 if len(parameters) > _MOST_OPEN else 0
    children, omitted = _children(members, most, large)
    return Branch("", Group(parameters), children, omitted=omitted, open=True)


def _branch(names: list[str], blocks: list[list[_Member]], most: int, large: int) -> Branch:
    """The page opens it if it has more than `large` parameters, and down to what is odd."""
    name, members = names[0], [member for block in blocks for member in block]
    each = []
    if len(names) > 1:
        name = f"{{{spans(sorted(int(index.strip('[]')) for index in names)).replace(' ', '')}}}"
        each = [Branch(n, Group([p for _, p in b])) for n, b in zip(names, blocks, strict=True)]
    while all(parts and parts[0] == members[0][0][0] for parts, _ in members):
        part = members[0][0][0]
        name += part if part.startswith("[") else f".{part}"
        members = [(parts[1:], p) for parts, p in members]
    parameters = [p for _, p in members]
    children, omitted = _children(members, most, large)
    mixed = len(set(map(fate, parameters))) > 1
    odd = any(p.state in (*ODD, "unknown") for p in parameters)
    is_open = bool(children) and (mixed if odd else len(parameters) > large)
    return Branch(name, Group(parameters), children, each, omitted, is_open)


def _children(members: Sequence[_Member], most: int, large: int) -> tuple[list[Branch], int]:
    by_name = gathered((member for member in members if member[0]), lambda member: member[0][0])
    below = {name: [(parts[1:], p) for parts, p in each] for name, each in by_name.items()}
    fold = sum(bool(_INDEX.fullmatch(name)) for name in below) > _MOST_UNFOLDED and large > 0

    def shape(name: str) -> Hashable:
        if fold and _INDEX.fullmatch(name):
            return tuple((tuple(parts), fate(p)) for parts, p in below[name])
        return name

    alike = list(gathered(below, shape).values())
    kept = sorted(alike, key=lambda names: min(oddness(p) for _, p in below[names[0]]))
    dropped = {name for names in kept[most:] for name in names}
    branches = [
        _branch(names, [below[name] for name in names], most, large)
        for names in alike
        if names[0] not in dropped
    ]
    return branches, sum(len(below[name]) for name in dropped)
