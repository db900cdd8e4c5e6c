"""A list gains tensors in every step, and nothing ever reads the old ones. No graph is held."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import dataclass

from torch import Tensor

from gradsan import torch_internals as internals
from gradsan.findings.claims import Claim
from gradsan.findings.words import size
from gradsan.rules.graph_leak.runtime import advice, readers
from gradsan.runtime.check import Claims, Request, RuntimeCheck, listens
from gradsan.runtime.facts.events import BackwardEnded
from gradsan.runtime.facts.records import StorageRecord
from gradsan.runtime.queries import holders, storing
from gradsan.runtime.queries.evidence import Evidence
from gradsan.runtime.queries.holders import Holding
from gradsan.source import syntax
from gradsan.source.sites import Place, Site
from gradsan.source.texts import Text

_RISES = 4  # Steps in a row that leave more storages alive: the recorder's shortest stay has more.
_LONG = 24  # Steps.
_SMALL = 32_000  # Bytes a step. A log of less is nobody's trouble.
_MOST_LOOKS = 4


@dataclass(frozen=True)
class _Suspect:
    store: Place
    name: str
    newest: int  # How many of the last items are read.
    step: int
    length: int


class Copies(RuntimeCheck):
    """All that a healthy loop pays is a count. The source is asked before the variables are."""

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._step = self._storages = self._rises = self._looks = self._since = 0
        self._suspects: list[_Suspect] = []

    @listens
    def ended(self, event: BackwardEnded) -> Claims:
        log, step = self.evidence.log, event.backward.record.step
        if step != self._step:
            rose = step == self._step + 1 and len(log.blocks) > self._storages
            self._rises, self._since = (self._rises + 1, self._since) if rose else (0, log.tick)
            self._step, self._storages = step, len(log.blocks)
            if not rose:
                self._suspects = []
            elif self._rises == _RISES and self._looks < _MOST_LOOKS:
                self._looks += 1
                self._suspects = self._find()
            elif self._suspects and self._rises >= _LONG:
                holdings = self.evidence.search()
                yield from filter(None, (self._claim(each, holdings) for each in self._suspects))
                self._suspects, self._looks = [], _MOST_LOOKS
        if self._suspects:
            yield Request.STAY_AWAKE

    def _find(self) -> list[_Suspect]:
        evidence = self.evidence
        texts = {call.text for site in self._piling() for call in site.calls}
        stores = [
            (store, name, newest)
            for store, name in _appends(texts)
            if _newest_read([store.text], store) is not None
            if (newest := _newest_read(readers.all_texts(evidence), store)) is not None
        ]
        stores = [each for each in stores if not _is_given(each[0])]
        holdings = evidence.search() if stores else []
        return [
            _Suspect(store, name, newest, self._step, len(found.value))
            for store, name, newest in stores
            if (found := _list_called(holdings, name)) and evidence.lines.has_run(store)
            if self._weighs(_tensors(evidence, found.value[1 - _RISES :]), _RISES - 1, newest)
        ]

    def _piling(self) -> list[Site]:
        """The sites of which a result of several elements is left from each of the last steps."""
        log = self.evidence.log
        steps: dict[Site, set[int | None]] = {}
        for block in reversed(list(log.blocks.values())):
            born, storage = block.born, block()
            if born.tick < self._since:
                break
            if born.site and storage is not None and storage.nbytes() > 8:
                later = sum(record.tick > born.tick for record in log.recorded_passes)
                steps.setdefault(born.site, set()).add(later)
        return [site for site, seen in steps.items() if len(seen) >= _RISES - 1]

    def _weighs(self, tensors: list[Tensor], steps: int, newest: int) -> bool:
        """A list that only hands its last item to the next step is no log, however small."""
        if any(map(internals.has_history, tensors)):
            return False  # Then it is the graphs that matter.
        blocks = [b for x in tensors if x.numel() > 1 and (b := self.evidence.log.find(x))]
        is_state = bool(newest) and any(map(_has_joined_a_graph, blocks))
        return is_state or _bytes(tensors) >= _SMALL * steps

    def _claim(self, suspect: _Suspect, holdings: list[Holding]) -> Claim | None:
        found, steps = _list_called(holdings, suspect.name), self._step - suspect.step
        if found is None or len(found.value) - suspect.length < steps:
            return None
        tensors = _tensors(self.evidence, found.value[suspect.length :])
        if not self._weighs(tensors, steps, suspect.newest):
            return None
        name, each = storing.code_name(found), _bytes(tensors) // steps
        own = advice.receiver(suspect.store)
        reads = f"only its last {suspect.newest} items are read"
        help = f"drop the others with `del {own}[:-{suspect.newest}]` after this line"
        if suspect.newest == 1:
            reads = "only its last item is read"
        elif not suspect.newest:
            reads, help = "no line reads it", "leave this line out, or store fewer steps"
        finding = self.evidence.finding(
            "note",
            f"`{name}` grows by {size(each)} each step, and {reads}",
            suspect.store,
            "keeps every step's tensors",
            kind="copies",
            names=(name,),
            figures={"bytes_per_step": each, "items_read": suspect.newest},
            help=(help,),
            notes=(
                f"they hold no graph; it had {len(found.value):,} items in step {self._step:,}",
            ),
        )
        return Claim(finding)


def _has_joined_a_graph(block: StorageRecord) -> bool:
    """Other than the one that it was made in."""
    return block.saved_in > (-1 if block.attached is None else block.attached) or any(
        leaf.passes for leaf in (block.leaves or {}).values()
    )


def _appends(texts: Iterable[Text]) -> list[tuple[Place, str]]:
    """A later cell of a notebook may read anything."""
    return [
        (Place(text, node, node.lineno), syntax.called(target))
        for text in texts
        for node in (text.parents if text.cell is None else ())
        if isinstance(node, ast.Expr) and syntax.called(node.value) == "append"
        if (target := syntax.receiver(node.value)) and syntax.dotted(target)
    ]


def _is_given(store: Place) -> bool:
    """A list that is a function's argument has other names, by which it may be read."""
    nodes = ast.walk(store.scope.args) if isinstance(store.scope, syntax.Function) else ()
    return any(isinstance(x, ast.arg) and x.arg == advice.receiver(store) for x in nodes)


def _newest_read(texts: Iterable[Text], store: Place) -> int | None:
    """How far from its end the list is read; None if anything else is done with it."""
    furthest = 0
    for mention in readers.mentions(texts, [advice.receiver(store)], store.text):
        match mention.text.parents[mention.node or ast.AST()]:
            case ast.Subscript(_, ast.UnaryOp(ast.USub(), ast.Constant(int(back))), ast.Load()):
                furthest = max(furthest, back)
            case ast.Attribute(attr="append") | ast.If() | ast.IfExp(test=mention.node):
                pass
            case _ if isinstance(getattr(mention.node, "ctx", None), ast.Store):
                if mention.enclosing(ast.For, ast.While):
                    return None
            case _:
                return None
    return furthest


def _list_called(holdings: list[Holding], name: str) -> Holding | None:
    lists = (holding for holding in holdings if type(holding.value) is list)
    return next((holding for holding in lists if holding.step.rpartition(".")[2] == name), None)


def _tensors(evidence: Evidence, items: list[object]) -> list[Tensor]:
    found = holders.below(evidence.sites, (Holding(item, None, "") for item in items))
    return [holding.value for holding in holders.tensors(found)]


def _bytes(tensors: list[Tensor]) -> int:
    storages = (tensor.untyped_storage() for tensor in tensors if internals.has_storage(tensor))
    return sum(storage.nbytes() for storage in {id(each): each for each in storages}.values())
