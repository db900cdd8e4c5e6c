"""A value that was saved for backward has changed."""

from __future__ import annotations

import ast
import re

from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from gradsan import torch_internals as internals
from gradsan.findings.model import Finding, Location
from gradsan.findings.words import listed
from gradsan.runtime.facts import graph
from gradsan.runtime.facts.records import STEP, Op, StorageRecord
from gradsan.runtime.facts.registry import parameters_of
from gradsan.runtime.queries import graph_picture, holders
from gradsan.runtime.queries.crash import Crash
from gradsan.runtime.queries.evidence import at, doubts
from gradsan.runtime.queries.holders import Holding
from gradsan.source import places, syntax
from gradsan.source.sites import Place, Site


def diagnose(crash: Crash) -> Finding | None:
    if not crash.says("modified by an inplace operation"):
        return None
    walk = crash.walk
    broken = [n for n, node in walk.nodes.items() if graph.is_in_state(node, "overwritten")]
    if broken and crash.record is None and (clash := _clash(crash, broken[0])):
        return _explain(crash, broken[0], *clash, None, False)
    for number in broken[:20] or _packed(crash):
        saver = crash.op_of(number)
        if saver and (found := _write_after(crash, number, saver)):
            return _explain(crash, number, saver, *found)
    message = "a value saved for backward was changed in place"
    saver = crash.op_of(broken[0]) if broken else None
    if saver is None or saver.site is None:
        return crash.unexplained(message)
    return _unseen_write(crash, broken[0], saver, saver.site)


def _clash(crash: Crash, number: int) -> tuple[Op, Op] | None:
    """The compiler met the error in a graph of its own making, whose nodes have no lines."""
    clashes = [(saver, write) for saver, write in crash.evidence.clashes if write.site]
    kind = graph.does(crash.walk.nodes[number])
    alike = [pair for pair in clashes if pair[0].does == kind]
    return next(reversed(alike or clashes), None)


def _unseen_write(crash: Crash, number: int, saver: Op, saved: Site) -> Finding:
    """No recorded call wrote. What the tensor is, and who holds it, may still tell who did."""
    operation, needed = graph.operation(crash.walk.nodes[number]), crash.here("needed it", "needed")
    victims = _victims(crash, number, saver)
    for holding in victims:
        wrapper = _broadcaster(crash, holding.value, saver)
        if built := wrapper and crash.evidence.registry.built(wrapper):
            return crash.finding(
                f"DDP overwrites the buffer `{holding.name}` while a graph still needs it",
                built.site,
                "this wrapper broadcasts the buffers as each forward begins",
                [
                    at(saved, f"`{operation}` saved it, and another forward followed", "saved"),
                    needed,
                ],
                kind="broadcast",
                names=(holding.name,),
                help=(
                    "pass `broadcast_buffers=False` here; or join the inputs and call the model "
                    "once before each backward",
                ),
                notes=("each rank then keeps its own buffers, such as batch norm's statistics",),
            )
    names = tuple(holding.name for holding in victims[:1] if len(victims) == 1)
    recorded = crash.evidence.log.maker_of_node(number) is not None
    reason = (
        "it was made by code that gradsan cannot see" if recorded else crash.evidence.why_unseen
    )
    return crash.finding(
        f"{listed(names) if names else 'a value'} was changed in place after `{operation}` saved "
        "it",
        saved,
        "saved the value here",
        [needed],
        kind="unknown",
        names=names,
        help=("give this operation a `.clone()` of the value",),
        notes=(f"the write is not known: {reason}", *doubts(saver)),
    )


def _victims(crash: Crash, number: int, saver: Op) -> list[Holding]:
    """The overwritten tensors that have a name. Where torch doesn't give them: the operands that
    have the shape and the version which the error names."""
    node, log = crash.walk.nodes[number], crash.evidence.log
    saved = [t for _, state, found in graph.saved(node) if state == "overwritten" for t in found]
    blocks = {id(block) for tensor in saved if (block := log.find(tensor))}
    recorded = log.maker_of_node(number) is not None
    victims = []
    members_first = sorted(holders.tensors(crash.holdings), key=holders.is_member, reverse=True)
    for holding in holders.by_identity(members_first).values():
        tensor, block = holding.value, log.find(holding.value)
        if block is None or tensor.is_nested:
            continue
        described = (
            rf"{re.escape(str(list(tensor.shape)))}\].* is at version {internals.version(tensor)};"
        )
        fits = re.search(described, crash.message) and (not recorded or _touches(saver, block))
        if id(block) in blocks if saved else fits:
            victims.append(holding)
    return victims


def _broadcaster(crash: Crash, tensor: Tensor, saver: Op) -> nn.Module | None:
    """The DDP that has this buffer, if another forward came after the one that saved it."""
    log = crash.evidence.log
    block, later = log.find(tensor), (op for op in log.since(saver.tick) if op.name == saver.name)
    if block is None or not any(_touches(op, block) for op in later):
        return None
    for module, _ in crash.evidence.registry.modules.items():
        broadcasts = isinstance(module, DistributedDataParallel) and module.broadcast_buffers
        if broadcasts and any(buffer is tensor for buffer in module.buffers()):
            return module
    return None


def _packed(crash: Crash) -> list[int]:
    """Nodes whose saved values cannot be looked at, if the error names their kind."""
    named = re.search(r"output \d+ of (\w+?)(?:Backward\d*)?,", crash.message)
    return [
        number
        for number, node in crash.walk.nodes.items()
        if named and type(node).__name__.startswith(f"{named[1]}Backward")
    ][:20]


def _write_after(
    crash: Crash, number: int, saver: Op
) -> tuple[Op, StorageRecord | None, bool] | None:
    """The write, the storage, and whether the write is only a guess."""
    log, node = crash.evidence.log, crash.walk.nodes[number]
    tensors = [t for _, state, found in graph.saved(node) if state == "overwritten" for t in found]
    blocks = [block for tensor in tensors if (block := log.find(tensor))]
    if log.maker_of_node(number) is None:  # The recorder slept then, and may have woken since.
        fresh = (op for block in blocks or log.blocks.values() for op in block.writes)
        write = next((op for op in fresh if op.start > number and op.site), None)
        return (
            (write, blocks[0] if blocks else None, False)
            if write
            else _suspect(crash, number, saver)
        )
    blocks = blocks or [block for block in list(log.blocks.values()) if _touches(saver, block)]
    writes = [(op, block) for block in blocks for op in block.writes if op.tick > saver.tick]
    writes = writes or [(saver, block) for block in blocks if saver in block.writes]
    writes = [(op, block) for op, block in writes if op.site]
    if not writes:
        return None
    return *min(writes, key=lambda pair: pair[0].tick), False


def _touches(op: Op, block: StorageRecord) -> bool:
    """Where torch doesn't give the saved tensor: whether `op` read or made this storage."""
    ops = (block.born, *block.aliases.values(), *block.writes)
    leaves = block.leaves.values() if block.leaves else ()
    return any(o is op or o.tick in op.inputs for o in ops) or any(x in op.leaves for x in leaves)


def _suspect(crash: Crash, number: int, saver: Op) -> tuple[Op, None, bool] | None:
    """In the last recorded step, what could write to the values of the same operation."""
    found = crash.evidence.template_of(number)
    same = {saver.tick, *saver.inputs}
    for op in found[0].ops if found else ():
        touches = same.intersection(op.inputs) or set(op.leaves) & set(saver.leaves)
        if op.tick > saver.tick and op.in_place and op.site and touches:
            return op, None, True
    return None


def _explain(
    crash: Crash, number: int, saver: Op, write: Op, block: StorageRecord | None, guess: bool
) -> Finding:
    assert write.site is not None
    log, operation = crash.evidence.log, graph.operation(crash.walk.nodes[number])
    if saver.name == "linear":  # Its nodes are named after the matrix product.
        operation = saver.name
    site, name = write.site, places.subject_name(write.site.place)
    if write.name == STEP or write.via or not name:
        holding = next((h for h in crash.holdings if _lives_in(crash, h.value, block)), None)
        name = crash.name(holding.value) if holding else ""
    subject = f"`{name}`" if name else f"what `{operation}` saved"
    step = log.step_of_node(number)
    related: list[Location | None] = [
        at(saver.site, f"`{operation}` saved it for backward", "saved", step),
        crash.here("needed the old value", "needed"),
    ]
    notes = ["writing through `.data` would silence the error and leave the gradient wrong"]
    label = "overwrites it"
    figures: dict[str, int] = {}
    if write.name == STEP or (block and block.leaves and write.gradient):
        kind, figures = "step", _stakes(crash, write)
        message = f"this update changes {subject} while a graph still needs the old weights"
        advice = (
            "run that backward before this update, or redo the forward after it; if that loss is "
            "not meant to train these weights, `.detach()` what it takes from them"
        )
        if figures.get("leaves_behind"):  # A detach would cut those off.
            advice = (
                "if that loss trains what feeds these weights, redo their forward after this "
                "update; if it trains nothing through them, `.detach()` their result"
            )
        if saver.site and crash.record:
            forward = saver.site.outside_modules(crash.record.site)
            related[0] = at(forward, "this forward saved the weights", "saved", step)
        related += [call.place.location("", "update") for call in site.calls[1:2]]
        notes = ["`retain_graph=True` does not help: it keeps the graph, but not the old weights"]
    elif write.module and (built := places.asks_for_writes(write.module.site.place)):
        kind, label = "module", f"this `{write.module.kind}` writes into its input"
        message = f"`{write.module.kind}` overwrites {subject}, which backward needs"
        advice = f"remove `{built}` here"
        if not built.startswith("inplace"):
            label = f"with `{built}`, this `{write.module.kind}` writes whenever it is called"
            advice = "give the operation that saves it a `.clone()`, or call this module first"
        related.insert(0, at(site, "it writes during this call", "write", step))
        site = write.module.site
    else:
        kind = "write"
        message = f"{subject} is overwritten after `{operation}` saved it for backward"
        advice = _out_of_place(site.place, "" if write.via else name, write)
        if _writes_for_caller(site.place, name):
            advice += "; the caller's tensor then stays as it was, so return the new one"
    if guess:
        label = "probably " + label
        notes.insert(
            0, f"this is the likely write, from an earlier step: {crash.evidence.why_unseen}"
        )
    return crash.finding(
        message,
        site,
        label,
        related,
        kind=kind,
        names=(name,) if name else (),
        figures=figures,
        help=(advice,),
        notes=(*notes, *doubts(saver)),
        graph=graph_picture.of_walk(
            crash.evidence, crash.walk, {number: "overwritten"}, None, crash.holdings
        ),
    )


def _stakes(crash: Crash, update: Op) -> dict[str, int]:
    """What the failed backward would have trained through the old weights: leaves that the update
    left alone, and updated ones that a second optimizer has too. They decide the repair."""
    walk, evidence = crash.walk, crash.evidence
    broken = [n for n, node in walk.nodes.items() if graph.is_in_state(node, "overwritten")]
    lists = [set(map(id, parameters_of(x))) for x, _ in evidence.registry.optimizers.items()]
    behind = shared = 0
    for tensor in walk.leaves_below(broken):
        block, owners = evidence.log.find(tensor), sum(id(tensor) in ids for ids in lists)
        if block and any(op.site is update.site for op in block.writes):
            shared += owners > 1
        else:
            behind += bool(owners) or update.name != STEP
    return {"leaves_behind": behind, "shared_leaves": shared} if broken else {}


def _lives_in(crash: Crash, value: object, block: StorageRecord | None) -> bool:
    is_tensor = issubclass(type(value), Tensor)
    return block is not None and is_tensor and crash.evidence.log.find(value) is block  # type: ignore[arg-type]


def _writes_for_caller(place: Place, name: str) -> bool:
    """Whether it is a helper's write to its argument, which the helper does not return."""
    nodes = list(ast.walk(place.scope)) if isinstance(place.scope, syntax.Function) else []
    given = any(isinstance(node, ast.arg) and node.arg == name for node in nodes)
    return given and not any(isinstance(node, ast.Return) and node.value for node in nodes)


def _out_of_place(place: Place, name: str, write: Op) -> str:
    statement, call = place.statement, place.node
    if not write.recording:
        return "write to a `.clone()` of it, or move this write after backward"
    if isinstance(statement, ast.AugAssign):
        target = statement.target
        rewritten = ast.unparse(ast.BinOp(target, statement.op, statement.value))
        if not isinstance(target, ast.Subscript) or syntax.spelled(target) == name:
            whole = ast.unparse(target) if isinstance(target, ast.Subscript) else name
            return f"write `{whole} = {rewritten}`, which makes a new tensor"
    if isinstance(call, ast.Call) and any(keyword.arg == "inplace" for keyword in call.keywords):
        return "remove `inplace=True` here"
    if (method := syntax.called(call)).endswith("_") and hasattr(Tensor, method[:-1]):
        return (
            f"use the result of `{method[:-1]}`, which makes a new tensor, in place of `{method}`"
        )
    copy = "write to a `.clone()` of it"
    if syntax.is_variable(name):
        copy = f"put `{name} = {name}.clone()` before this write"
    return copy + ", or collect the parts in a list and `torch.stack` them" * (
        write.does == "setitem"
    )
