"""A copy, a replacement or the result of an update has taken the place of a trained tensor."""

from __future__ import annotations

from collections.abc import Sequence

from gradsan.findings.claims import Claim
from gradsan.findings.model import Finding
from gradsan.rules.lost_leaf.runtime import IN_PLACE, MAKE_LAST
from gradsan.runtime.check import Claims, RuntimeCheck, about, listens
from gradsan.runtime.facts.events import BackwardStarted, LiveBackward
from gradsan.runtime.facts.records import Leaf, Op
from gradsan.runtime.queries.evidence import at
from gradsan.semantics import operations
from gradsan.source import places
from gradsan.source.syntax import called


class LostLeaves(RuntimeCheck):
    @listens
    def started(self, event: BackwardStarted) -> Claims:
        backward = event.backward
        previous = self.evidence.pass_before(backward.record)
        if previous is None or not backward.record.accumulates:
            return
        for leaf in [leaf for leaf in backward.leaves if not (leaf.optimizer or leaf.updates)]:
            old = leaf.replaces
            if old and old.optimizer and leaf.site and self.confirmed(("replaced", leaf.site)):
                yield Claim(self._replaced(leaf, old), covers={*about([leaf]), old, old.optimizer})
            if leaf.passes and not leaf.read:
                yield from self._check_conversion(backward, leaf)
        if backward.record.fresh and any(leaf.read and leaf.passes for leaf in backward.leaves):
            yield from self._check_dropped_updates(backward, previous.tick)

    def _replaced(self, leaf: Leaf, old: Leaf) -> Finding:
        assert leaf.site is not None and old.optimizer is not None
        name = places.result_name(leaf.site.place)
        message = f"`{name}` is replaced by a new parameter that no optimizer has"
        advice = (
            "keep the parameter, and `copy_` the new values into it under `torch.no_grad()`; or, "
            "if its shape changes, build the optimizer after this"
        )
        if called(leaf.site.place.node) == "load_state_dict":
            name = places.subject_name(leaf.site.place)
            message = f"the parameters of `{name}` are replaced by new ones that no optimizer has"
            advice = (
                "drop `assign=True`, so that the values are copied into the parameters; or, if the "
                "model is built on the meta device, keep it and build the optimizer after this"
            )
        return self.evidence.finding(
            "warning",
            message,
            leaf.site,
            "makes a new parameter",
            related=[at(old.optimizer.site, "still holds the old one", "optimizer")],
            kind="replaced",
            names=(name,),
            help=(advice,),
        )

    def _check_conversion(self, backward: LiveBackward, leaf: Leaf) -> Claims:
        """The leaf is reached only through a node made on the line that made the leaf."""
        evidence = self.evidence
        users = backward.walk.leaf_users.get(leaf.key, ())
        made = evidence.log.maker_of_node(users[0]) if len(users) == 1 else None
        if not (made and made.site and made.own and made.generation < evidence.log.generation):
            return
        if self.confirmed(("converted", made)):
            name = places.result_name(made.site.place)
            finding = evidence.finding(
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
                yield self.never_for([leaf], finding, lambda: not (leaf.read or leaf.updates))

    def _check_dropped_updates(self, backward: LiveBackward, since: int) -> Claims:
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
                    yield self._dropped(op, same)

    def _dropped(self, op: Op, leaves: Sequence[Leaf]) -> Claim:
        assert op.site is not None
        name = places.result_name(op.site.place)
        finding = self.evidence.finding(
            "warning",
            f"this update makes a new `{name}`, and the next step uses the old one",
            op.site,
            "its result is never used",
            related=[at(leaves[0].site, "this tensor never changes", "leaf")],
            kind="rebound",
            names=(name,),
            help=(IN_PLACE.format(name),),
        )
        return self.never_for(leaves, finding, lambda: not (op.used or leaves[0].updates))
