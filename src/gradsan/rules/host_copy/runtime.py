"""A tensor made on the host and copied to the device, over and over."""

from collections import Counter

from gradsan.findings.claims import Claim
from gradsan.findings.words import size
from gradsan.runtime.check import REPEATS, Claims, RuntimeCheck, listens
from gradsan.runtime.facts.events import Ended, Transfer
from gradsan.runtime.facts.log import Log
from gradsan.runtime.facts.records import UNSEEN, Op
from gradsan.runtime.queries.evidence import Evidence
from gradsan.source import places
from gradsan.source.sites import Site

_LONGEST_RECIPE = 16
_FROM_DATA = (UNSEEN, "tensor", "as_tensor")


class HostCopies(RuntimeCheck):
    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._copies: Counter[tuple[Site, str]] = Counter()  # By maker and device.
        self._bytes: Counter[tuple[Site, str]] = Counter()

    @listens
    def copied(self, event: Transfer) -> None:
        if site := _made_of_nothing(self.evidence.log, event.op):
            self._copies[site, event.device] += 1
            self._bytes[site, event.device] += event.nbytes

    @listens
    def finished(self, event: Ended) -> Claims:
        for (site, device), count in self._copies.items():
            if count > REPEATS and self.evidence.step > REPEATS:
                name, each = places.result_name(site.place), self._bytes[site, device] // count
                finding = self.evidence.finding(
                    "note",
                    f"`{name}` is made on the host and copied to {device}: {size(each)} each "
                    f"time, {count:,} times in the recorded steps",
                    site,
                    "makes it on the host",
                    kind="factory",
                    names=(name,),
                    step=None,
                    figures={"bytes": each, "copies": count},
                    help=("pass `device=` here; if it never changes, make it once",),
                )
                yield Claim(finding)


def _made_of_nothing(log: Log, copy: Op) -> Site | None:
    """Where what is copied was made, if that was just now, and not from data or weights."""
    ops = log.inputs(copy)
    for op in ops:
        ops += log.inputs(op)
        older = op.generation != copy.generation or op.name in _FROM_DATA
        if older or op.leaves or not op.own or op.via == "__next__" or len(ops) > _LONGEST_RECIPE:
            return None
    return ops[0].site if ops else None
