"""Parameters gathered into the rows of the health tables, for the terminal and for HTML."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from gradsan.findings.model import Location, Parameter, Report, State, Term
from gradsan.findings.names import folded, unnumbered
from gradsan.output.outcome import READING_ORDER

Link = Literal["reaches", "cut", "independent"]
_Item = TypeVar("_Item")
_Key = TypeVar("_Key", bound=Hashable)

_MOST_UNFOLDED = 16  # So few modules get a row each, even if they are alike.


@dataclass(frozen=True)
class Group:
    """Parameters that have one state, for one reason."""

    parameters: Sequence[Parameter]

    @property
    def state(self) -> State:
        return self.parameters[0].state

    @property
    def gradient_norm(self) -> str:
        return _extent(p.gradient_norm for p in self.parameters)

    @property
    def update(self) -> str:
        return _extent(p.update for p in self.parameters)

    @property
    def note(self) -> str:
        """Since when and why, where that says anything."""
        since = [p.since for p in self.parameters if p.since is not None]
        until = [p.trained_until for p in self.parameters if p.trained_until is not None]
        when = []
        if self.state != "trained" and since and (until or self.state != "frozen"):
            when.append(f"seen since step {_steps(since)}")
        if self.state != "trained" and until:
            some = "some " * (len(until) < len(self.parameters))
            when.append(f"{some}last seen to train in step {_steps(until)}")
        return ": ".join(filter(None, [", ".join(when), self.parameters[0].reason]))


@dataclass(frozen=True)
class Loss:
    """The terms of one backward call, and how each is linked to the trainable parameters."""

    backward: Location | None
    terms: Sequence[Term]
    rows: Sequence[tuple[str, tuple[Link, ...]]]


def gathered(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    groups: dict[_Key, list[_Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def fate(parameter: Parameter) -> Hashable:
    """Only parameters of one fate are folded, so that a fold hides no odd one."""
    return parameter.state, parameter.reason


def oddness(parameter: Parameter) -> int:
    return READING_ORDER.index(parameter.state)


def by_module(parameters: Sequence[Parameter]) -> list[tuple[str, Group]]:
    """A row for each module, or for its likes in all repeated blocks. The odd ones are first."""
    among = [p.name for p in parameters]
    fold = len({_module(p) for p in parameters}) > _MOST_UNFOLDED
    groups = gathered(
        sorted(parameters, key=oddness),
        lambda p: (fate(p), unnumbered(_module(p)) if fold else _module(p)),
    )
    return [
        (", ".join(folded([p.name for p in group], among)), Group(group))
        for group in groups.values()
    ]


def by_term(report: Report) -> list[Loss]:
    """Parameters that all terms treat alike share rows. Those with a cut are first."""
    trainable = [p.name for p in report.parameters if p.state != "frozen"]
    trainable += (name for term in report.terms for name in (*term.reaches, *term.cut))
    return [
        Loss(terms[0].backward, terms, _rows(terms, list(dict.fromkeys(trainable))))
        for terms in gathered(report.terms, lambda term: term.backward).values()
    ]


def _rows(terms: Sequence[Term], names: Sequence[str]) -> list[tuple[str, tuple[Link, ...]]]:
    links: list[dict[str, Link]] = [
        {**dict.fromkeys(term.cut, "cut"), **dict.fromkeys(term.reaches, "reaches")}
        for term in terms
    ]
    alike = gathered(names, lambda name: tuple(each.get(name, "independent") for each in links))
    in_order = sorted(alike, key=lambda row: ("cut" not in row, "reaches" not in row))
    return [(pattern, row) for row in in_order for pattern in folded(alike[row], names)]


def _module(parameter: Parameter) -> str:
    return parameter.name.rpartition(".")[0] or parameter.name


def _extent(figures: Iterable[float | None]) -> str:
    """The least and the greatest, or one figure if they are about equal."""
    known = [figure for figure in figures if figure is not None]
    if not known:
        return ""
    low, high = (f"{figure:.0e}" if figure else "0" for figure in (min(known), max(known)))
    if low != high:
        return f"{low}..{high}"
    return f"{known[0]:.1e}" if len(known) == 1 and known[0] else low


def _steps(steps: Sequence[int]) -> str:
    return " to ".join(f"{step:,}" for step in sorted({min(steps), max(steps)}))
