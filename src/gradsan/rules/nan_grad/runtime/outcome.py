"""When bad gradients count: once training goes on with the weights that they spoilt, or stands
still for them. A loss scaler skips a few such steps, and a search over rates starts afresh."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection
from dataclasses import replace

from gradsan.findings.claims import Claim
from gradsan.rules.nan_grad.runtime import blame, giving_up
from gradsan.rules.nan_grad.runtime.origins import masks_written
from gradsan.rules.nan_grad.runtime.passes import Pass, is_new
from gradsan.rules.nan_grad.runtime.story import Story, is_spoilt
from gradsan.runtime.check import Claims, Request, RuntimeCheck, listens
from gradsan.runtime.facts.accounts import Model
from gradsan.runtime.facts.events import (
    BackwardEnded,
    BackwardStarted,
    Ended,
    LiveBackward,
    Looked,
    OptimizerStep,
    RerunEnded,
    RerunStarted,
    ScalerSkipped,
)
from gradsan.runtime.facts.records import BackwardRecord, Leaf, Op, OptimizerRecord
from gradsan.runtime.queries import graph_picture
from gradsan.runtime.queries.evidence import Evidence
from gradsan.runtime.queries.lineage import Lineage
from gradsan.source.sites import Site

_FEW_NODES = 300  # The first pass through so small a graph is watched closely.
_TO_NOTICE = 3  # Steps that a search takes to notice that a trial has diverged,
_TO_TEST = 200  # or if its loop is known to test for that, as it may do once an epoch.
_SKIPS = 16  # In a row, for a cause that no loss scale mends. Half as many do at the end.
_SKIPS_OF_SCALE = 64  # For one that a smaller scale might.


class NonFinite(RuntimeCheck):
    spans_jobs = True  # What became of a model may be heard only once the next is training.

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._began = evidence.step
        self._running: Pass | None = None
        self._unjudged: deque[Pass] = deque()
        # By line, the last pass that was well and its leaves. The latest comes last.
        self._sound: dict[Site | None, tuple[BackwardRecord, set[Leaf]]] = {}
        self._story: Story | None = None
        self._steps: dict[OptimizerRecord | None, Op] = {}  # Since the last pass.
        self._skipping: dict[OptimizerRecord, ScalerSkipped] = {}
        self._told: set[Leaf | Model] = set()
        self._masks: set[Leaf] = set()  # Weights that hold infinity on purpose.
        self._over = self._scaled = self._several = False

    @listens
    def started(self, event: BackwardStarted) -> None:
        backward, self._running = event.backward, None
        if not self._over or is_new(backward):
            first = self.confirmed(backward.record.site, 1)
            closely = self.evidence.record_all or self._story is not None
            small = len(backward.walk.nodes) < _FEW_NODES
            self._running = Pass(self.evidence, backward, closely or (first and small))

    @listens
    def ended(self, event: BackwardEnded) -> Claims:
        seen, self._running = self._running, None
        if seen is not None and seen.record is event.backward.record:
            if seen.fault:
                raise seen.fault
            seen.end(event.backward, weigh=self._story is not None)
            self._unjudged.append(seen)
            yield from self._catch_up(event.backward)
            story = self._story
            if story and (story.first == story.last or story.stalled > 1 or self._skipping):
                yield Request.STAY_AWAKE

    @listens
    def rerun_started(self, event: RerunStarted) -> None:
        if outer := self._running:
            outer.reruns[event.node] = Pass(self.evidence, event.backward, outer.closely)

    @listens
    def rerun_ended(self, event: RerunEnded) -> None:
        if inner := self._running and self._running.reruns.get(event.node):
            if inner.fault:
                raise inner.fault
            inner.end(event.backward, weigh=False)

    def _catch_up(self, backward: LiveBackward | None = None, wait: bool = False) -> Claims:
        while self._unjudged and (wait or self._unjudged[0].alarm.is_known):
            seen = self._unjudged.popleft()
            if seen.is_new and not (self._story and self._story.last == seen.record.step):
                self._several |= seen.record.step > self._began + 1
                yield from self._close(self._story, final=False)
                self._story, self._over = None, False
                self._skipping.clear()
            if not self._over:
                self._judge(seen, backward)
                yield from self._report_if_certain(seen.record.step)

    def _judge(self, seen: Pass, backward: LiveBackward | None) -> None:
        record, story = seen.record, self._story
        if story or seen.alarm.is_bad:
            if spoilt := [leaf for leaf in seen.weights if self._has_gone_bad(seen, leaf)]:
                self._spoil(spoilt, record.step - 1)
                return
        if story and story.spoilt is not None:
            if story.weights.isdisjoint(seen.weights):
                return
            story = self._story = None  # The weights have been restored.
        if seen.alarm.is_bad:
            self._story = story or self._begin(record.step, record.site, seen.victims)
            self._explain(self._story, seen, backward)
        elif seen.is_readable:
            self._sound.pop(record.site, None)
            self._sound[record.site] = record, set(seen.updates)
            if story and story.site is record.site:
                self._story = None

    def _has_gone_bad(self, seen: Pass, leaf: Leaf) -> bool:
        """A leaf that no update has made or changed is data, where NaN may be a missing value."""
        log, peak, account = self.evidence.log, seen.weights[leaf], self.evidence.accounts.of(leaf)
        was_finite = account is None or account.finite_until is not None
        if not (peak.is_nan or (peak.is_bad and was_finite and leaf not in self._masks)):
            return False
        if seen.updates[leaf]:
            return True
        made = log.op(leaf.made)
        return bool(made and any(op.gradient for op in Lineage(log, made).parents))

    def _begin(self, step: int, site: Site | None, leaves: Collection[Leaf] = ()) -> Story:
        passes = self._sound.values()
        sound = [record for record, own in passes if not leaves or own.intersection(leaves)][-2:]
        latest = sound or list(self.evidence.log.passes)
        return Story(step, step, site or (latest[-1].site if latest else None), sound)

    def _explain(self, story: Story, seen: Pass, backward: LiveBackward | None) -> None:
        evidence, step, victims = self.evidence, seen.record.step, seen.victims
        is_explained = story.blame is not None and story.last == step
        story.last, story.recorded = step, True
        story.accumulated |= seen.record.accumulates
        story.leaves.update(victims)
        if is_explained or (number := seen.culprit()) is None:
            return
        found = blame.of_pass(evidence, seen, seen.innermost(number))
        if found is None:
            story.within = seen.sites_of_origin(number)
            return
        updates = sum(seen.updates[leaf] for leaf in victims)
        lasting = not found.by_scale and found.kind != "data" and any(x.optimizer for x in victims)
        story.stalled = lasting * (story.stalled * (updates == story.updates) + 1)
        story.updates = updates
        known = story.blame
        if known is None or (known.op.site, known.label) != (found.op.site, found.label):
            story.site = seen.record.site
            story.accuse(evidence, found, self._names(victims), step)
            if story.finding and backward and backward.record is seen.record:
                in_graph = found.op.start < found.op.end and found.op.start in backward.walk.nodes
                marks = {found.op.start if in_graph else number: "NaN"}
                picture = graph_picture.of_walk(evidence, backward.walk, marks)
                story.finding = replace(story.finding, graph=picture)

    def _names(self, leaves: list[Leaf]) -> tuple[str, ...]:
        wanted = set(leaves)
        accounts = [a for a in self.evidence.accounts.live.values() if a.leaf in wanted]
        whole = len(accounts) == len(leaves)
        return tuple(a.name for a in accounts) if whole else self.evidence.names(leaves)

    def _spoil(self, leaves: list[Leaf], step: int) -> Story:
        """These weights were bad by the end of that step."""
        evidence, story = self.evidence, self._story
        accounts = list(filter(None, map(evidence.accounts.of, leaves)))
        finite = min((account.finite_until or 0 for account in accounts), default=0)
        if story is None or (story.spoilt is None and story.last < finite):
            story = self._story = self._begin(step, None, leaves)
        story.leaves.update(leaves)
        story.weights.update(leaves)
        story.accounts.update(dict.fromkeys(accounts))
        if story.spoilt is None:
            story.spoilt = max(step, story.last)
            sound = story.sound[-1] if story.sound else None
            if leaves and sound and sound.step >= step and not story.recorded:
                update = self._steps.get(leaves[0].optimizer)
                half = any(account.dtype == "float16" for account in accounts)
                if found := blame.of_update(evidence, sound, update, half):
                    story.accuse(evidence, found, self._names(leaves), sound.step)
        return story

    @listens
    def stepped(self, event: OptimizerStep) -> None:
        generation = event.op.generation
        self._steps = {key: op for key, op in self._steps.items() if op.generation == generation}
        self._steps[event.optimizer] = event.op

    @listens
    def skipped(self, event: ScalerSkipped) -> Claims:
        self._scaled, self._skipping[event.optimizer] = True, event
        if not event.skips:
            del self._skipping[event.optimizer]
        elif event.skips >= _SKIPS and not self._over:
            yield from self._catch_up(wait=True)
            self._story = self._story or self._begin(self.evidence.step, event.site)
            yield from self._report_if_certain(self.evidence.step)

    @listens
    def looked(self, event: Looked) -> Claims:
        spoilt = [a for a in event.accounts if is_spoilt(a) and (a.since or 0) > self._began]
        yield from self._catch_up(wait=bool(spoilt) or event.final)
        if self._over:
            self._told.update(account.model for account in spoilt)
        spoilt = [a for a in spoilt if self._told.isdisjoint((a.model, a.leaf or a.model))]
        story = self._story
        if not (story and story.spoilt) and any(a.leaf not in self._masks for a in spoilt):
            self._masks |= masks_written(self.evidence.log)
        if spoilt := [account for account in spoilt if account.leaf not in self._masks]:
            since = min(account.since or 0 for account in spoilt)
            story = self._spoil([a.leaf for a in spoilt if a.leaf], since)
            story.accounts.update(dict.fromkeys(spoilt))
            if not any(account.leaf is None or account.leaf.alive for account in spoilt):
                yield from self._close(story, event.final, event.crash)
                self._story, self._over = None, self._over and event.final
                return
            yield Request.NEXT_BACKWARD
            yield from self._report_if_certain(max(account.evidence.step for account in spoilt))
        elif story and story.accounts and not any(map(is_spoilt, story.accounts)):
            if all(account.finite_until is not None for account in story.accounts):
                self._story = None
        if event.final:
            yield from self._close(self._story, True, event.crash)

    @listens
    def finished(self, event: Ended) -> Claims:
        """For a program none of whose tensors has an account."""
        if not self.evidence.accounts.all():
            yield from self._catch_up(wait=True)
            yield from self._close(self._story, final=True)

    def _report_if_certain(self, step: int) -> Claims:
        if (story := self._story) is None:
            return
        if story.spoilt is None:
            if skips := self._lasting_skips(story, final=False):
                yield from self._report(story, skips)
            return
        patience = 1
        if story.blame is None or story.blame.diverged:
            patience = _TO_TEST if giving_up.may_give_up(story.site) else _TO_NOTICE
        story.last = max(story.last, step)
        if step - story.spoilt >= patience:
            yield from self._report(story)

    def _lasting_skips(self, story: Story, final: bool) -> int:
        by_scale = story.blame is None or story.blame.by_scale
        needed = (_SKIPS_OF_SCALE if by_scale else _SKIPS) // (1 + final)
        counts = [story.stalled] if story.stalled >= needed else []
        for event in self._skipping.values():
            whole_run = final and event.always and not by_scale and event.skips > 1
            counts += [event.skips] * (event.skips >= needed or whole_run)
        return max(counts, default=0)

    def _close(self, story: Story | None, final: bool, crash: bool = False) -> Claims:
        """The run is over, or has gone on to another model."""
        if self._over or story is None:
            return
        skips = self._lasting_skips(story, final=True)
        if story.spoilt is not None:
            yield from self._report(story, as_note=not crash and self._was_given_up(story, final))
        elif skips:
            yield from self._report(story, skips)
        elif story.accumulated and not self._scaled:
            yield from self._report(story, as_note=not crash or story.last < self.evidence.step)

    def _was_given_up(self, story: Story, final: bool) -> bool:
        """As a trial whose values have only grown too large, for all that is known."""
        if story.blame and not story.blame.diverged:
            return False
        at_once = story.blame and story.last - (story.spoilt or 0) < _TO_NOTICE
        is_trial = at_once or self._several or not final
        return bool(is_trial) and giving_up.was_left_early(self.evidence.lines, story.site)

    def _report(self, story: Story, skips: int = 0, as_note: bool = False) -> Claims:
        if story.spoilt is not None or not as_note:
            self._told.update(story.leaves, (account.model for account in story.accounts))
            self._story, self._over = None, not as_note
        if finding := story.told(self.evidence, skips):
            finding = replace(finding, severity="note") if as_note else finding
            yield Claim(finding, set(story.leaves))
