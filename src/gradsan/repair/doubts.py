"""Whether the facts of the run support an edit that is to be shown without a trial."""

import ast
import builtins
from collections.abc import Iterator, Sequence

from gradsan.findings.scene import Cut, Value
from gradsan.repair.changes import Change, changes
from gradsan.repair.code import Code, bound, called, calls, reads, receiver, spelled
from gradsan.repair.context import Candidate, RepairContext
from gradsan.semantics import operations as ops
from gradsan.source import syntax
from gradsan.source.patches import Patch
from gradsan.source.syntax import Function

_TAKE_NO_GRADIENT = ops.ESCAPES | ops.DETACHES | ops.MEASURES | {"len", "float"}


def is_supported(context: RepairContext, candidate: Candidate, patches: Sequence[Patch]) -> bool:
    after = Code({patch.after.path: patch.after for patch in patches}.__getitem__)
    cuts: list[Cut] = []
    # The graph that the run has seen says nothing about a loss that is computed differently.
    has_same_loss = candidate.same_forward or candidate.truncates
    # It is meant to end a gradient, or the check has seen that none goes through the store.
    is_meant = candidate.truncates or bool(context.all("needed", "tensor", "any"))
    for change in (each for patch in patches for each in changes(context.code, after, patch)):
        if _is_out_of_scope(context.code, after, change) or _rebinds_a_weight(context, change):
            return False
        for call, old in change.added_calls():
            if not _is_a_tensor(context, after, change, call, old):
                return False
        for node in _made_constant(context.code, after, change) if has_same_loss else ():
            if not is_meant and _is_stored_for_a_loss(context, node):
                return False
            cuts += _cut(context.code, node)
    return not context.scene.refutes(cuts)


def _is_a_tensor(
    context: RepairContext, after: Code, change: Change, call: ast.Call, old: ast.expr | None
) -> bool:
    """What a tensor's method is called on."""
    node = receiver(call)
    if old in context.all("tensor"):  # The check saw it when it was stored.
        return True
    tests = (x.test for x in after.above(call) if isinstance(x, ast.If | ast.IfExp))
    if any(_asks_for_a_tensor(test, node) for test in tests):
        return True
    values = [context.values.of(old)] if old else _values_of_new(context, after, change, node)
    return bool(values) and all(value and value.kind == "tensor" for value in values)


def _values_of_new(
    context: RepairContext, after: Code, change: Change, node: ast.expr
) -> list[Value | None]:
    """A comprehension's variable takes several."""
    for loop in (loop for outer in after.above(node) for loop in getattr(outer, "generators", ())):
        if spelled(list(syntax.flattened(loop.target))[-1]) == spelled(node):
            is_dict = called(loop.iter) == "items"
            source = receiver(loop.iter) if is_dict else loop.iter
            if after.holds(source, node):
                continue
            wholes = _values_of_new(context, after, change, source)
            kinds = ("dict",) if is_dict else ("tuple", "list")
            return [x for w in wholes for x in (w.items if w and w.kind in kinds else [None])]
    return [_value(context, change, node)]


def _asks_for_a_tensor(test: ast.expr, node: ast.expr) -> bool:
    return any(reads(c, spelled(node)) for c in calls(test, "is_tensor", "isinstance"))


def _value(context: RepairContext, change: Change, node: ast.expr) -> Value | None:
    """Of an expression in a new statement: as it is now, or as the old function has it."""
    scope, text = context.code.scope(change.near), spelled(node)
    olds = [
        old
        for statement in syntax.statements(scope)
        for old in ast.walk(statement)
        if type(old) is type(node) and isinstance(old, ast.expr) and spelled(old) == text
    ]
    olds.sort(key=lambda old: abs(old.lineno - change.near.lineno))
    found = (context.values.of(old) for old in olds[:3])
    return context.values.now(node, change.near) or next(filter(None, found), None)


def _rebinds_a_weight(context: RepairContext, change: Change) -> bool:
    """`w = w.clone()` or `w = w * mask` raises in a module, and elsewhere loses the weight."""
    match change.new:
        case ast.Assign([ast.Attribute() as target], value) if not _was_assigned(change):
            now = reads(value, spelled(target)) and context.values.now(target, change.near)
            return bool(now and now.is_weight and not calls(value, "Parameter"))
    return False


def _was_assigned(change: Change) -> bool:
    return isinstance(change.old, ast.Assign) and bound(change.old) == bound(change.new)


def _is_out_of_scope(code: Code, after: Code, change: Change) -> bool:
    """It reads a name that is not there, or makes a local of one from further out."""
    names = {n.id for n in ast.walk(change.new) if isinstance(n, ast.Name)}
    scopes = [n for n in after.above(change.new) if isinstance(n, Function | ast.Module)]
    known = set(dir(builtins)).union(*map(_names, scopes))
    known |= {spelled(n) for n in ast.walk(change.new) if _is_private(after, n)}
    known |= {n.id for s in change.replaced for n in ast.walk(s) if isinstance(n, ast.Name)}
    own, old = scopes[0], code.scope(change.near)
    shadows = (_names(own) - _names(old)) & {n.id for n in ast.walk(old) if type(n) is ast.Name}
    missing = {name for name in names - known if not name.startswith("__")}
    return bool((missing and "*" not in known) or (shadows and isinstance(own, Function)))


def _is_private(after: Code, node: ast.AST) -> bool:
    """A comprehension's or a lambda's own variable."""
    if not isinstance(node, ast.Name):
        return False
    above = list(after.above(node))
    targets = (loop.target for outer in above for loop in getattr(outer, "generators", ()))
    arguments = (a.arg for x in above if isinstance(x, ast.Lambda) for a in x.args.args)
    return node.id in {*arguments, *(spelled(n) for t in targets for n in syntax.flattened(t))}


def _names(scope: ast.AST) -> set[str]:
    """Those that a function or a file binds."""
    found: set[str] = set()
    waiting = list(ast.iter_child_nodes(scope))
    for node in waiting:
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name) | ast.ExceptHandler(name=str(name)):
                found.add(name)
            case ast.alias(name, alias):
                found.add(alias or name.partition(".")[0])
            case ast.Global(names) | ast.Nonlocal(names):
                found.update(names)
        if isinstance(node, Function | ast.ClassDef):
            found.add(node.name)
        elif not isinstance(node, ast.comprehension | ast.Lambda):
            waiting += ast.iter_child_nodes(node)
    return found


def _made_constant(code: Code, after: Code, change: Change) -> Iterator[ast.expr]:
    """The expressions of the old file that lose their history where they stand."""
    if change.old and after.switch(change.new) and not code.switch(change.old):
        yield from filter(None, [getattr(change.old, "value", None)])
    yield from (old for call, old in change.added_calls() if old and called(call) == "detach")


def _cut(code: Code, node: ast.expr) -> list[Cut]:
    name = syntax.unsubscripted(node)
    if not isinstance(name, ast.Name):
        return [Cut(code.locate(node))]
    statement, last = code.statement(node), code.last_assignment(name)
    if last is None:
        return []
    if not _holders(statement):
        return [Cut(code.locate(last), code.locate(statement))]
    others = {code.statement(use) for use in reads(code.scope(node), name.id)} - {statement}
    if any(isinstance(other, ast.Return) for other in others):  # Who takes it then is not known.
        return []
    return [Cut(code.locate(last), spared=tuple(map(code.locate, others)))]


def _holders(statement: ast.stmt) -> list[ast.expr]:
    """The attributes and containers that it puts something in."""
    is_plain = isinstance(statement, ast.Assign | ast.AnnAssign)
    places = (x for x in syntax.stored_in(statement) if not (is_plain and isinstance(x, ast.Name)))
    return [syntax.unsubscripted(place) for place in places]


def _is_stored_for_a_loss(context: RepairContext, node: ast.expr) -> bool:
    """Whether a backward goes through what the program takes out of that store again."""
    code, store = context.code, context.code.statement(node)
    holders = [(holder, context.values.now(holder, store)) for holder in _holders(store)]
    waiting = [use for x, now in holders if not (now and now.is_weight) for use in _uses(code, x)]
    seen = {store}
    for use in waiting:
        statement, around = code.statement(use), list(code.above(use))
        names = {called(n) or getattr(n, "attr", "") for n in around[: around.index(statement)]}
        if statement in seen or names & _TAKE_NO_GRADIENT or isinstance(statement, ast.If):
            continue
        seen.add(statement)
        place = code.locate(statement)
        if isinstance(statement, ast.Return):  # From a forward, as against from a training step.
            whole = code.locate(code.statement(code.scope(statement)))
            place = place if context.scene.calls_backward(whole) else whole
        is_root = isinstance(statement, ast.Expr) and called(statement.value) == "backward"
        if is_root or context.scene.trains_through(place):
            return True
        waiting += (later for name in syntax.stored_in(statement) for later in _uses(code, name))
    return False


def _uses(code: Code, variable: ast.expr) -> list[ast.expr]:
    """An attribute may be read through any name of its owner."""
    if isinstance(variable, ast.Attribute):
        nodes = (n for n in ast.walk(code.source(variable).tree) if isinstance(n, ast.Attribute))
        return [n for n in nodes if n.attr == variable.attr and isinstance(n.ctx, ast.Load)]
    return reads(code.scope(variable), spelled(variable))
