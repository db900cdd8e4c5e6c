"""Tensors that get gradients while no optimizer has them."""

from __future__ import annotations

from dataclasses import replace

from torch import nn

from gradsan.findings.claims import Claim
from gradsan.findings.model import Finding, Location
from gradsan.findings.words import listed
from gradsan.rules.lost_update.runtime import mixed_up
from gradsan.rules.lost_update.runtime.containers import Container, containers, plain_container
from gradsan.runtime.check import REPEATS, Claims, RuntimeCheck, listens
from gradsan.runtime.facts.events import BackwardEnded, LiveBackward
from gradsan.runtime.facts.records import Leaf, OptimizerRecord
from gradsan.runtime.facts.registry import parameters_of
from gradsan.runtime.queries import holders
from gradsan.runtime.queries.evidence import Evidence, at
from gradsan.runtime.queries.holders import Holding
from gradsan.source import places
from gradsan.source.sites import Place, Site
from gradsan.source.syntax import called


class NotInOptimizer(RuntimeCheck):
    """Parameters that get gradients and that no optimizer has, while others are trained.

    Leaving a part out of the optimizer is also a common way to freeze it, so it takes a sign of a
    mistake to make this a warning. Without one it is left to needless-grad.
    """

    @listens
    def ended(self, event: BackwardEnded) -> Claims:
        backward = event.backward
        evidence = self.evidence
        trained = [
            leaf for leaf in backward.leaves if leaf.parameter and leaf.updates and leaf.read
        ]
        trained = trained or [x for x in backward.leaves if x.optimizer and x.optimizer.steps]
        idle = [
            leaf
            for leaf in backward.leaves
            if leaf.site and leaf.pending and not (leaf.optimizer or leaf.updates)
        ]
        if idle and evidence.ledger.updates >= REPEATS - 1:
            new = [x for x in idle if x.parameter and x.passes > 1 and self.confirmed((x,), 1)]
            if new and (mix_up := mixed_up.find(evidence, new)):
                yield self._mixed_up(mix_up)
        if not trained or not idle:
            return
        previous = evidence.pass_before(backward.record)
        fresh = [x for x in idle if x.parameter and previous and x.made > previous.tick and x.own]
        for site in {leaf.site for leaf in fresh if not leaf.copied and not leaf.replaces}:
            if site and self.confirmed(site, REPEATS + 1):
                yield from self._remade(site, [leaf for leaf in fresh if leaf.site is site])
        due = [leaf for leaf in idle if leaf.passes >= REPEATS and self.confirmed(leaf, 1)]
        if due:
            yield from self._judge(backward, due, trained)

    def _claim(self, leaves: list[Leaf], finding: Finding) -> Claim:
        return self.never_for(
            leaves,
            finding,
            lambda: not any(x.optimizer or x.updates or self.moved_unseen(x) for x in leaves),
        )

    def _mixed_up(self, mix_up: mixed_up.MixUp) -> Claim:
        evidence, found = self.evidence, self.evidence.search()
        leaves, wrong, twin = list(mix_up.backward.leaves), mix_up.wrong.site, mix_up.twin.site
        assert wrong is not None
        assert twin is not None
        for leaf in leaves:
            self.confirmed(leaf, 1)  # They are judged.
        names, best = evidence.names(leaves, found), holders.by_identity(holders.tensors(found))
        holdings = [best[leaf.key] for leaf in leaves if leaf.key in best]
        finding = evidence.finding(
            "warning",
            f"this optimizer has the same parameters as another, and none has {listed(names)}, so "
            "their gradients are never applied",
            wrong.beside(twin),
            "is given another model's parameters",
            kind="mixed-up",
            names=names,
            figures={"whole_module": int(bool(holdings) and _fill_a_module(holdings))},
            help=("build it from the parameters that its loss is to train",),
            related=[
                at(twin.beside(wrong), "has those too", "twin"),
                at(mix_up.backward.site, "reaches nothing that an optimizer has", "backward"),
                at(mix_up.wrong.stepped_at, "updates the others a second time", "step"),
            ],
        )
        return self._claim(leaves, finding)

    def _remade(self, site: Site, leaves: list[Leaf]) -> Claims:
        name = places.result_name(site.place)
        advice = "make it once, in `__init__`, before the optimizer is built"
        if called(site.place.node) == "deepcopy":
            advice = (
                "if the loss is to train the original, compute it from that; if the copy is a "
                "fixed reference, call `.requires_grad_(False)` on it"
            )
        finding = self.evidence.finding(
            "warning",
            f"`{name}` is made anew in every step, so what it learns is thrown away",
            site,
            "makes new parameters each time",
            kind="remade",
            names=(name,),
            help=(advice,),
        )
        yield self._claim(leaves, finding)

    def _judge(self, backward: LiveBackward, idle: list[Leaf], trained: list[Leaf]) -> Claims:
        evidence, found = self.evidence, self.evidence.search()
        best = holders.by_identity(holders.tensors(found))
        keys = {leaf.key for leaf in trained}
        models = (m for m in holders.models(found) if keys.intersection(map(id, m.parameters())))
        in_training = {id(part) for model in models for part in model.modules()}
        # Leaving most of a model out is how adapters and heads are tuned.
        most_is_trained = 2 * sum(x.nbytes for x in trained) >= sum(x.nbytes for x in idle)
        little_is_left = sum(x.nbytes for x in trained) >= 4 * sum(x.nbytes for x in idle)
        groups: dict[str, list[Leaf]] = {}
        for leaf in idle:
            if (holding := best.get(leaf.key)) is None:
                continue
            modules, optimizer = _modules(holding), _meant_for(holding, trained)
            in_trained_model = any(id(module) in in_training for module in modules)
            is_late = optimizer and leaf.made > optimizer.tick > 0
            if plain_container(holding) and in_trained_model and not leaf.copied:
                kind = "container"
            elif not leaf.parameter:
                kind = "plain-tensor" if in_trained_model and holders.is_member(holding) else ""
            elif is_late and in_trained_model:
                kind = "late"
            elif (
                optimizer and leaf.frozen and leaf.thawed > optimizer.tick > 0 and in_trained_model
            ):
                kind = "thawed"
            else:
                follows, precedes = _order(backward, leaf, trained)
                within = (follows and most_is_trained) or (precedes and little_is_left)
                forgotten = within if in_trained_model else follows or precedes
                forgotten |= in_trained_model and _has_empty_group(evidence)
                fresh = leaf.own and not leaf.copied and all(m.training for m in modules)
                is_meant = forgotten and fresh and trained[0].parameter
                kind = ("late" if is_late else "omitted") if is_meant else ""
            if kind:
                groups.setdefault(kind, []).append(leaf)
        for kind, leaves in groups.items():
            site, names = leaves[0].site, evidence.names(leaves, found)
            assert site is not None
            holdings = [best[leaf.key] for leaf in leaves]
            sure = _only_choice(evidence, leaves, holdings)
            optimizer = sure or _meant_for(holdings[0], trained)
            built = optimizer and optimizer.site
            hidden = [(best[leaf.key], leaf.site) for leaf in leaves if kind == "container"]
            hiding = containers(evidence, hidden)
            place, label, advice = _explain(evidence, kind, site, built, hiding)
            finding = evidence.finding(
                "warning",
                f"no optimizer has {listed(names)}, so their gradients are never applied",
                place,
                label,
                within=site,
                kind=kind,
                names=names,
                figures={
                    "optimizers": len(_in_use(evidence)),
                    "optimizer_is_certain": int(sure is not None),
                    "whole_module": int(_fill_a_module(holdings)),
                    "empty_group": int(_has_empty_group(evidence)),
                    **{x.wrapper: 1 for x in hiding[:1] if x.fits and x.assignments},
                },
                help=(advice,),
                related=[
                    *_other_assignments(hiding),
                    at(site, "made here", "made"),
                    at(built, "trains the rest", "optimizer"),
                ],
            )
            claim = self._claim(leaves, finding)
            # The optimizer may be left with those that these replace.
            yield replace(claim, covers={*claim.covers, optimizer}) if kind == "late" else claim


def _meant_for(holding: Holding, trained: list[Leaf]) -> OptimizerRecord | None:
    """The optimizer of its nearest neighbours in the model."""
    optimizers = {leaf.key: leaf.optimizer for leaf in trained if leaf.optimizer}
    near = (id(p) for module in reversed(_modules(holding)) for p in module.parameters())
    return next(filter(None, map(optimizers.get, (*near, *optimizers))), None)


def _in_use(evidence: Evidence) -> dict[OptimizerRecord, set[int]]:
    """The optimizers whose tensors get gradients in this job, with the keys of their tensors."""
    reached = {leaf.key for record in evidence.log.recorded_passes for leaf in record.leaves}
    held = ((r, set(map(id, parameters_of(o)))) for o, r in evidence.registry.optimizers.items())
    return {record: keys for record, keys in held if keys & reached}


def _only_choice(
    evidence: Evidence, leaves: list[Leaf], holdings: list[Holding]
) -> OptimizerRecord | None:
    """Of several optimizers, the one with tensors that just the same backward calls reach, and
    against which the neighbours in the model do not speak."""
    in_use = _in_use(evidence)
    if len(in_use) < 2:
        return next(iter(in_use), None)
    reaching: dict[int, set[Site | None]] = {}
    for record in evidence.log.recorded_passes:
        for leaf in record.leaves if record.accumulates else ():
            reaching.setdefault(leaf.key, set()).add(record.site)
    choices = set(in_use)
    for leaf, holding in zip(leaves, holdings, strict=True):
        own = reaching.get(leaf.key)
        choices &= {o for o, keys in in_use.items() if own in map(reaching.get, keys)}
        for module in reversed(_modules(holding)):
            near = set(map(id, module.parameters()))
            if neighbours := {o for o, keys in in_use.items() if keys & near}:
                choices &= neighbours
                break
    return choices.pop() if len(choices) == 1 else None


def _fill_a_module(holdings: list[Holding]) -> bool:
    """Whether the innermost module that has them all trains nothing else."""
    keys = {id(holding.value) for holding in holdings}
    owners = (
        {*map(id, (p for p in m.parameters() if p.requires_grad))} for m in _modules(holdings[0])
    )
    return keys in owners


def _has_empty_group(evidence: Evidence) -> bool:
    groups = (g for o, _ in evidence.registry.optimizers.items() for g in o.param_groups)
    return any(not group["params"] for group in groups)


def _modules(holding: Holding) -> list[nn.Module]:
    return [link.value for link in holding.chain() if issubclass(type(link.value), nn.Module)]


def _other_assignments(hiding: list[Container]) -> list[Location]:
    """The role of each is the class that can take the container's place, if one can."""
    return [
        place.location(f"a plain {each.kind} too", each.wrapper if each.fits else "container")
        for each in hiding
        for place in each.assignments
    ]


def _order(backward: LiveBackward, leaf: Leaf, trained: list[Leaf]) -> tuple[bool, bool]:
    """Whether the leaf's layer follows a trained one, and precedes one. A teacher does neither."""
    walk = backward.walk

    def layers(leaves: list[Leaf]) -> list[int]:
        """A weight may be transposed or converted on its way to its layer."""
        users = [node for each in leaves for node in walk.leaf_users.get(each.key, ())]
        return [node if walk.inputs[node] else max(node, walk.consumers[node]) for node in users]

    own, theirs = layers([leaf]), layers(trained)
    return not walk.below(own).isdisjoint(theirs), not walk.below(theirs).isdisjoint(own)


def _explain(
    evidence: Evidence, kind: str, made: Site, optimizer: Site | None, hiding: list[Container]
) -> tuple[Place, str, str]:
    if hiding:
        first = hiding[0]
        label = f"a plain {first.kind} hides them from `parameters()`"
        advice = f"make `{first.name}` an `nn.{first.wrapper}`"
        return [*first.assignments, made.place][0], label, advice
    if kind == "plain-tensor":
        return made.place, "a plain tensor is not among `parameters()`", "wrap it in `nn.Parameter`"
    if kind == "thawed" and optimizer:
        advice = "give them to the optimizer with `add_param_group` when you unfreeze them"
        return optimizer.place, "built while they were frozen", advice
    if kind == "late" and optimizer:
        call = made.above(len(made.calls) - made.shared_depth(optimizer) - 1)
        one, other = (x.calls[0].code.co_qualname.rpartition(".")[0] for x in (made, optimizer))
        # Built by the first forward, or by the class that has the optimizer too.
        if made.outside_modules() is not made or one == other != "":
            call = made
        advice = "build the optimizer after this, or give them to it with `add_param_group`"
        return call.place, "makes them after the optimizer was built", advice
    advice = (
        "add them to the optimizer; or, if they are to stay fixed, call `.requires_grad_(False)`"
    )
    if _has_empty_group(evidence):
        advice = (
            "one of its groups is empty: `parameters()` can be read only once, so make it a list"
        )
    return (optimizer or made).place, "leaves them out" if optimizer else "never updated", advice
