"""A tensor made on the host and copied to the device, over and over."""

from gradsan.findings.words import size
from gradsan.runtime.check import REPEATS, RuntimeCheck
from gradsan.source import places

RULE = "host-copy"


class HostCopies(RuntimeCheck):
    name = RULE

    def finish(self) -> None:
        evidence = self.evidence
        for (site, device), tally in evidence.recorder.totals.host_copies.items():
            count, total = tally.calls, tally.bytes
            if count > REPEATS and evidence.step > REPEATS:
                name, each = places.result_name(site.place), total // count
                evidence.results.add(
                    evidence.finding(
                        RULE,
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
                )
