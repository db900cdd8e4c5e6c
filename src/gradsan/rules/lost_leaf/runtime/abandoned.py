"""An optimizer is left holding tensors that the program no longer uses."""

from __future__ import annotations

from dataclasses import replace

from torch import Tensor

from gradsan.findings.claims import Claim
from gradsan.findings.words import listed
from gradsan.runtime.check import Claims, RuntimeCheck, listens
from gradsan.runtime.facts.events import OptimizerStep
from gradsan.runtime.facts.records import OptimizerRecord
from gradsan.runtime.queries import holders
from gradsan.runtime.queries.evidence import at
from gradsan.source import places


class Abandoned(RuntimeCheck):
    """An optimizer holds tensors that get no gradient, while their stand-ins get one."""

    @listens
    def stepped(self, event: OptimizerStep) -> Claims:
        optimizer, parameters, op = event.optimizer, event.parameters, event.op
        evidence = self.evidence
        passes = evidence.log.recorded_passes
        unfed = [tensor for tensor in parameters if tensor.requires_grad and tensor.grad is None]
        if not unfed or not passes or not passes[-1].accumulates:
            return
        yield from self._check_rebound(optimizer, unfed)
        shapes, nothing = {tuple(t.shape) for t in unfed}, all(t.grad is None for t in parameters)
        stand_ins = [
            leaf
            for leaf in passes[-1].leaves
            if leaf.site and leaf.pending and leaf.shape in shapes and leaf.own
            if not (leaf.optimizer or leaf.read or leaf.updates)
            if nothing or (leaf.made > optimizer.tick > 0 and not leaf.parameter)
        ]
        if not stand_ins or not self.confirmed(optimizer):
            return
        made, built = stand_ins[0].site, optimizer.site
        assert made is not None
        names, late = evidence.names(stand_ins), stand_ins[0].made > optimizer.tick
        if built and late and stand_ins[0].parameter:
            made = made.above(len(made.calls) - made.shared_depth(built) - 1)
        advice = "build the optimizer from the tensors that the forward uses, after they are made"
        if late and not stand_ins[0].parameter:
            advice = "keep the optimizer's tensor, and change it in place under `torch.no_grad()`"
        finding = evidence.finding(
            "warning",
            f"{listed(names)} get{'s' * (len(names) == 1)} the gradients, but the optimizer holds "
            "other tensors",
            made if late or not built else built,
            "makes new tensors after the optimizer was built" if late else "is given other tensors",
            related=[
                at(built, "holds the old ones", "optimizer"),
                at(op.site, "leaves them as they are", "step"),
            ],
            kind="abandoned",
            names=names,
            help=(advice,),
        )
        claim = self.never_for(
            stand_ins,
            finding,
            lambda: not any(x.optimizer or x.read or x.updates for x in stand_ins),
        )
        yield replace(claim, covers={*claim.covers, optimizer})

    def _check_rebound(self, optimizer: OptimizerRecord, unfed: list[Tensor]) -> Claims:
        """`w = w.clamp(...)` under `no_grad`, after which only the optimizer has the old `w`."""
        evidence = self.evidence
        for leaf in filter(None, map(evidence.leaf, unfed)):
            if leaf.parameter or not leaf.passes or not self.confirmed(leaf):
                continue
            users = [op for op in evidence.log.since(leaf.made) if leaf in op.leaves and op.used]
            ways = [h for h in holders.tensors(evidence.search()) if id(h.value) == leaf.key]
            forgotten = all(".param_groups" in way.name for way in ways)
            if not (users and users[-1].site and leaf.site and forgotten):
                continue
            name, place = places.result_name(leaf.site.place), users[-1].site.place
            stores = places.stores_to(evidence.sites.texts, name.rpartition(".")[2])
            later = [s for s in stores if s.scope is place.scope and s.line >= place.line]
            if later:
                yield Claim(
                    evidence.finding(
                        "warning",
                        f"`{name}` is bound to a new tensor, and the optimizer keeps the old one",
                        min(later, key=lambda store: store.line),
                        "from here on nothing trains it",
                        within=users[-1].site,
                        related=[at(optimizer.site, "holds the old one", "optimizer")],
                        kind="abandoned",
                        names=(name,),
                        help=(f"change it in place under `torch.no_grad()`: `{name}.copy_(...)`",),
                    ),
                    {leaf},
                )
