"""Which tensors have an account, and how to get at each without keeping it alive."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, UntypedStorage, nn

from gradsan import torch_internals as internals
from gradsan.findings.names import attribute_as_written
from gradsan.runtime.account import naming
from gradsan.runtime.account.readings import Reading
from gradsan.runtime.capture.schedule import Allowance
from gradsan.runtime.facts.accounts import Model, ParameterAccount
from gradsan.runtime.facts.registry import ByIdentity
from gradsan.runtime.queries import holders
from gradsan.runtime.queries.evidence import Evidence


@dataclass(eq=False)
class Member:
    account: ParameterAccount
    key: int  # The tensor's id.
    module: weakref.ref[nn.Module] | None = None
    attribute: str = ""
    holder: weakref.ref[object] | None = None  # Without a module, the optimizer that has it.
    storage: weakref.ref[UntypedStorage] | None = None
    region: tuple[int, int, torch.dtype] = 0, 0, torch.float32  # Offset, length and type.
    offer: tuple[Reading, int] | None = None  # Of the gradient that a backward last gave it.

    @property
    def tensor(self) -> Tensor | None:
        module = self.module() if self.module else None
        return None if module is None else internals.parameter_of(module, self.attribute)

    @property
    def values(self) -> Tensor | None:
        """Also of a tensor that is in no module, or whose module is being freed."""
        if (tensor := self.tensor) is not None:
            return tensor
        storage = self.storage() if self.storage else None
        offset, length, dtype = self.region
        if storage is None or storage.nbytes() < (offset + length) * dtype.itemsize:
            return None
        empty = torch.empty(0, dtype=dtype, device=storage.device)
        return empty.set_(storage, offset, (length,), (1,))

    def is_for(self, tensor: Tensor) -> bool:
        if self.module:
            return self.tensor is tensor
        leaf, storage = self.account.leaf, self.storage and self.storage()
        held = self.holder is not None and self.holder() is not None
        return held or bool(leaf and leaf.alive) or storage is not None or not self.storage


class Roster:
    def __init__(self, evidence: Evidence, on_freeing: Callable[[list[Member]], None]) -> None:
        self.members: dict[int, Member] = {}
        self.is_stale = True  # The program has made a module, a parameter or an optimizer.
        self._evidence, self._on_freeing = evidence, on_freeing
        self._modules: ByIdentity[nn.Module, dict[str, Member]] = ByIdentity()
        self._watched: dict[int, weakref.ref[object]] = {}
        self._moved: dict[int, ParameterAccount] = {}  # Pruning renames a tensor, for one.
        self._searches = Allowance()

    def note_module(self, module: nn.Module) -> None:
        self.is_stale = True
        if self._modules.get(module) is None:
            self._modules.put(module, {})

    def members_for(self, tensors: list[Tensor], holder: object = None) -> list[Member]:
        """`holder` is what keeps alive those of them that are in no module."""
        known = (self.members.get(id(tensor)) for tensor in tensors)
        if self.is_stale or not all(m and m.is_for(t) for m, t in zip(known, tensors, strict=True)):
            self.refresh(tensors)
        members = [self.members[id(tensor)] for tensor in tensors]
        if holder is not None and id(holder) not in self._watched:
            loose = [member for member in members if not member.module]
            self._watch(holder, lambda: loose)
            for member in loose:
                member.holder = weakref.ref(holder)
        return members

    def tensors(self) -> Iterator[tuple[Member, Tensor]]:
        """Those that a module or an optimizer leads to."""
        for held in self._evidence.registry.held():
            if (loose := self.members.get(id(held))) and not loose.module:
                yield loose, held
        for member in list(self.members.values()):
            if (tensor := member.tensor) is not None:
                self.is_stale |= id(tensor) != member.key
                yield member, tensor

    def follow(self, member: Member, tensor: Tensor) -> None:
        """Bring up to date what a conversion or a swap of storages changes."""
        account, local = member.account, internals.local_part(tensor)
        account.leaf = self._evidence.leaf(tensor) or account.leaf
        account.elements = 0 if nn.parameter.is_lazy(tensor) else tensor.numel()
        account.dtype = str(tensor.dtype).removeprefix("torch.")
        if internals.has_values(local) and local.is_contiguous():
            member.storage = weakref.ref(local.untyped_storage())
            member.region = int(local.storage_offset()), local.numel(), local.dtype

    def refresh(self, loose: Iterable[Tensor] = ()) -> None:
        """Open an account for each new parameter, and close those of the freed ones."""
        evidence, self.is_stale = self._evidence, False
        others = {id(tensor): tensor for tensor in (*loose, *evidence.registry.held())}
        before, self.members = self.members, {}
        unnamed = self._keep_known(before, others)
        self._moved = {m.key: m.account for m in before.values() if m.key not in self.members}
        if unnamed or others.keys() - self.members.keys():
            may_search = self._searches.grants(evidence.step)
            self._enrol(self._search() if may_search else [], others)
        kept = {member.account for member in self.members.values()}
        for member in before.values():
            if member.account not in kept and not (member.module and member.module()):
                evidence.accounts.close(member.account)
        evidence.accounts.live = {key: member.account for key, member in self.members.items()}
        owners = evidence.registry.owners()
        for key, member in self.members.items():
            member.account.optimizer = owners.get(key, member.account.optimizer)

    def _search(self) -> list[holders.Holding]:
        """When the program has ended, only its globals are left."""
        evidence = self._evidence
        return evidence.search() or list(holders.in_main(evidence.sites))

    def _keep_known(self, before: dict[int, Member], others: dict[int, Tensor]) -> bool:
        """Returns whether some module has a parameter with no account."""
        for key, member in before.items():
            tensor = member.tensor if member.module else others.get(key)
            if tensor is not None and member.is_for(tensor):
                member.key = id(tensor)
                self.members.setdefault(member.key, member)
                self.follow(member, tensor)
            elif not member.module and member.storage and member.storage() is not None:
                self.members.setdefault(key, member)
        return any(
            id(tensor) not in self.members
            for module, _ in self._modules.items()
            for tensor in internals.own_parameters(module).values()
        )

    def _enrol(self, found: list[holders.Holding], others: dict[int, Tensor]) -> None:
        registry, names = self._evidence.registry, {m.account.name for m in self.members.values()}
        seen: set[int] = set()
        for root, name in naming.models(found, (m for m, _ in self._modules.items()), registry):
            self._enrol_model(list(naming.parts(root, name, seen)), names)
        best = holders.by_identity(holders.tensors(found))
        for key, tensor in others.items():
            if key not in self.members:
                leaf = self._evidence.leaf(tensor)
                name = naming.name_of(best[key]) if key in best else ""
                if not name or ".param_groups" in name:
                    orphan = self._moved.get(key)  # Its module is gone, but not its optimizer.
                    known = orphan and orphan.leaf is leaf and orphan.name
                    name = known or naming.made_at(leaf.site if leaf else None)
                self._open(tensor, name, Model(is_module=False), names)

    def _enrol_model(self, parts: list[tuple[nn.Module, str]], names: set[str]) -> None:
        owned = [
            (module, attribute, f"{name}.{attribute_as_written(attribute, type(module))}", tensor)
            for module, name in parts
            for attribute, tensor in internals.own_parameters(module).items()
        ]
        known = (self.members.get(id(tensor)) for *_, tensor in owned)
        model = next((m.account.model for m in known if m and m.module), Model())
        for module, attribute, name, tensor in owned:
            if id(tensor) not in self.members:
                member = self._open(tensor, name, model, names)
                member.module, member.attribute = weakref.ref(module), attribute
                member.account.site = member.account.site or self._evidence.registry.modules.get(
                    module
                )
                if (own := self._modules.get(module)) is None:
                    self._modules.put(module, own := {})
                own[attribute] = member
                self._watch(module, own.values)

    def _open(self, tensor: Tensor, name: str, model: Model, names: set[str]) -> Member:
        """Two models that live at once may go by one name, as those of two calls of a function."""
        head, dot, rest = name.partition(".")
        spellings = (f"{head}#{number}{dot}{rest}" for number in itertools.count(2))
        name = next(each for each in itertools.chain([name], spellings) if each not in names)
        names.add(name)
        leaf = self._evidence.leaf(tensor)
        account = self._moved.pop(id(tensor), None)
        if not (account and (account.leaf is leaf if leaf else account.model is model)):
            account = ParameterAccount(name, leaf.site if leaf else None, model)
        account.name, account.model = name, model
        model.accounts.append(account)
        member = self.members[id(tensor)] = Member(account, id(tensor))
        self.follow(member, tensor)
        return member

    def _watch(self, holder: object, members: Callable[[], Iterable[Member]]) -> None:
        """An object's weak references are told of its end while what it holds is still there."""
        self._watched[id(holder)] = weakref.ref(holder, partial(self._freed, id(holder), members))

    def _freed(self, key: int, members: Callable[[], Iterable[Member]], _: object) -> None:
        self._watched.pop(key, None)
        self.is_stale = True
        self._on_freeing(list(members()))
