"""A copy, a replacement or the result of an update has taken the place of a trained tensor."""

from __future__ import annotations

from collections.abc import Sequence

from gradsan.rules.lost_leaf.runtime import IN_PLACE, MAKE_LAST
from gradsan.runtime.check import RuntimeCheck
from gradsan.runtime.facts.events import LiveBackward
from gradsan.runtime.facts.records import Leaf, Op
from gradsan.runtime.queries.evidence import at
from gradsan.semantics import operations
from gradsan.source import places

RULE = "lost-leaf"


class LostLeaves(RuntimeCheck):
    name = RULE

    def before_pass(self, backward: LiveBackward) -> None:
        previous = self.evidence.pass_before(backward.record)
        if previous is None or not backward.record.accumulates:
            return
        idle = [
            leaf for leaf in backward.leaves if not (leaf.stepper or leaf.updates or leaf.blamed)
        ]
        for leaf in idle:
            old = leaf.replaces
            if old and old.stepper and leaf.site and self.confirmed(("replaced", leaf.site)):
                self._replaced(leaf, old)
            leaf.blamed = bool(old and old.stepper and self._counts["replaced", leaf.site] >= 3)
            if leaf.passes and not leaf.read:
                self._check_conversion(backward, leaf)
        if any(leaf.read and leaf.passes for leaf in backward.leaves) and backward.lineage:
            self._check_dropped_updates(backward, previous.tick)

    def _replaced(self, leaf: Leaf, old: Leaf) -> None:
        assert leaf.site is not None and old.stepper is not None
        name = places.result_name(leaf.site.place)
        self.evidence.results.add(
            self.evidence.finding(
                RULE,
                "warning",
                f"`{name}` is replaced by a new parameter that no optimizer has",
                leaf.site,
                "makes a new parameter",
                related=[at(old.stepper.site, "still holds the old one", "optimizer")],
                kind="replaced",
                names=(name,),
                help=(
                    "keep the parameter, and `copy_` the new values into it under "
                    "`torch.no_grad()`",
                ),
            )
        )

    def _check_conversion(self, backward: LiveBackward, leaf: Leaf) -> None:
        """The leaf is reached only through a node made on the line that made the leaf."""
        evidence = self.evidence
        users = backward.walk.leaf_users.get(leaf.key, ())
        made = evidence.log.maker_of_node(users[0]) if len(users) == 1 else None
        if not (made and made.site and made.own and made.generation < evidence.log.generation):
            return
        if self.confirmed(("converted", made)):
            name = places.result_name(made.site.place)
            leaf.blamed = True
            finding = evidence.finding(
                RULE,
                "warning",
                f"`{name}` is a copy of the leaf, not a leaf, so nothing ever trains it",
                made.site,
                f"`{made.name}` makes a new tensor" + ", not a parameter" * leaf.parameter,
                related=[
                    at(
                        backward.record.site,
                        "gives its gradient to a leaf that nothing uses",
                        "backward",
                    )
                ],
                kind="converted",
                names=(name,),
                help=(MAKE_LAST,),
            )
            if leaf.parameter or made.wanted or made.does in operations.CONVERSIONS:
                evidence.results.suspect(
                    finding, lambda: not (leaf.read or leaf.updates), evidence.step
                )

    def _check_dropped_updates(self, backward: LiveBackward, since: int) -> None:
        """`p = p - lr * p.grad`, after which the old `p` is used again and the new one never."""
        evidence = self.evidence
        for op in evidence.log.since(since):
            if (
                op.does in operations.UPDATES
                and op.gradient
                and op.own
                and not (op.used or op.in_place)
            ):
                same = [leaf for leaf in op.leaves if leaf in backward.leaves and not leaf.updates]
                if same and op.site and self.confirmed(("dropped", op.site, same[0])):
                    self._dropped(op, same)

    def _dropped(self, op: Op, leaves: Sequence[Leaf]) -> None:
        assert op.site is not None
        name = places.result_name(op.site.place)
        for leaf in leaves:
            leaf.blamed = True
        finding = self.evidence.finding(
            RULE,
            "warning",
            f"this update makes a new `{name}`, and the next step uses the old one",
            op.site,
            "its result is never used",
            related=[at(leaves[0].site, "this tensor never changes", "leaf")],
            kind="rebound",
            names=(name,),
            help=(IN_PLACE.format(name),),
        )
        self.evidence.results.suspect(
            finding, lambda: not (op.used or leaves[0].updates), self.evidence.step
        )
