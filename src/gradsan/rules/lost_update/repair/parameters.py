"""Edits for parameters that no optimizer has, or that a copy shares."""

import ast

from gradsan.findings.model import Edit
from gradsan.findings.names import as_code, is_inside
from gradsan.repair.code import (
    Code,
    Unfit,
    assignment,
    assignments_to,
    bound,
    called,
    is_variable,
    keyword,
    need,
    reads,
    receiver,
    shaped,
    simple_statements,
    spelled,
    variables,
)
from gradsan.repair.context import Candidate, RepairContext
from gradsan.repair.editor import Editor
from gradsan.repair.recipes import definitions
from gradsan.repair.recipes.leaves import owner_of
from gradsan.repair.recipes.registering import build_optimizer_again, is_handed_on, optimizer_name

_MOST_LISTED = 4
_WRAPPERS = ("ModuleList", "ModuleDict", "ParameterList", "ParameterDict")
_GENERATORS = ("parameters", "named_parameters", "filter", "chain")


def register_parameter(context: RepairContext) -> list[Candidate]:
    code, (target, value) = context.code, assignment(context.statement)
    need(not isinstance(value, ast.Constant) and not _is_set_again(code, target))
    text = code.text(value)
    if isinstance(value, ast.Call) and (flag := keyword(value, "requires_grad")):
        text = f"{code.text(value.func)}({code.arguments(value, flag)})"
    edits = code.replace(value, f"{code.nn(value)}.Parameter({text})")
    return [Candidate(f"make `{spelled(target)}` a parameter", edits, same_forward=True)]


def _is_set_again(code: Code, target: ast.expr) -> bool:
    """A module lets no plain tensor take a parameter's place."""
    own, holder = code.statement(target), definitions.class_of(code, target)
    if holder is None or not isinstance(target, ast.Attribute):
        return False
    later = [s for outer in code.around(own) for s in code.after(outer)]
    return any(
        code.scope(store) is not code.scope(own) or any(code.holds(s, store) for s in later)
        for store in assignments_to(ast.walk(holder), spelled(target))
        if not isinstance(store.value, ast.Constant) and called(store.value) != "Parameter"
    )


def register_containers(context: RepairContext) -> list[Candidate]:
    """Each assignment that ran, since a module lets no plain list take a registered one's place."""
    code, edits, names = context.code, [], dict[str, None]()
    own = need([wrapper for wrapper in _WRAPPERS if wrapper in context.finding.figures])[0]
    others = {
        code.statement(node): wrapper for wrapper in _WRAPPERS for node in context.all(wrapper)
    }
    for statement, wrapper in ({context.statement: own} | others).items():
        target, value = assignment(statement)
        need(not _is_filled_by_another_name(code, value))
        content = "" if spelled(value) in ("[]", "{}", "list()", "dict()") else code.text(value)
        if isinstance(value, ast.Tuple):
            content = f"[{', '.join(map(code.text, value.elts))}]"
        edits += code.replace(value, f"{code.nn(value)}.{wrapper}({content})")
        names[f"`{spelled(target)}` an `{code.nn(value)}.{wrapper}`"] = None
    return [Candidate(f"make {' and '.join(names)}", edits, same_forward=True)]


def _is_filled_by_another_name(code: Code, value: ast.expr) -> bool:
    """The wrapper takes a copy, and would miss what is added to the original afterwards."""
    later = (use for use in reads(code.scope(value), spelled(value)) if use.lineno > value.lineno)
    holders = (code.parent(use) for use in later)
    return any(
        getattr(x, "attr", "") in ("append", "extend", "insert", "update", "setdefault")
        or isinstance(getattr(x, "ctx", None), ast.Store)
        for x in holders
    )


def exchange_the_model(context: RepairContext) -> list[Candidate]:
    code, given = context.code, need(shaped(context.cause, ast.Call).args)[0]
    need(context.finding.figures.get("whole_module") and called(given) == "parameters")
    owner = need(definitions.name_at(code, owner_of(context), given))
    edits = code.replace(receiver(given), owner)
    return [Candidate(f"build this optimizer from `{owner}`", edits, same_forward=True)]


def list_the_generator(context: RepairContext) -> list[Candidate]:
    """A group is empty, since an earlier one has used up the parameters."""
    code, scope = context.code, context.code.scope(context.cause)
    need(context.finding.figures.get("empty_group"))
    spent = [
        s
        for s in simple_statements(scope)
        if isinstance(s, ast.Assign) and s.lineno < context.statement.lineno
        if called(s.value) in _GENERATORS and len(reads(scope, *bound(s))) > 1
    ]
    target, value = assignment(need(spent * (len(spent) == 1))[0])
    edits = code.replace(value, f"list({code.text(value)})")
    return [Candidate(f"make `{spelled(target)}` a list", edits, same_forward=True)]


def _left_out(context: RepairContext, place: ast.AST) -> list[str]:
    """Just the parameters of the finding, as the items of a list at `place`."""
    code, figures, names = context.code, context.finding.figures, context.finding.names
    need(figures.get("optimizer_is_certain") and not figures.get("empty_group"))
    if figures.get("whole_module"):
        return [f"*{need(definitions.name_at(code, owner_of(context), place))}.parameters()"]
    need(len(names) <= _MOST_LISTED and all("." in name and "(" not in name for name in names))
    return [need(definitions.name_at(code, as_code(name), place)) for name in sorted(names)]


def _giving(context: RepairContext, edits: list[Edit]) -> list[Candidate]:
    whole = context.finding.figures.get("whole_module")
    given = f"`{owner_of(context)}`" if whole else "these parameters"
    return [Candidate(f"give {given} to the optimizer", edits, same_forward=True)]


def widen_the_optimizer(context: RepairContext) -> list[Candidate]:
    """It is given one part of a model, and there is no other optimizer for the rest."""
    code, given = context.code, need(shaped(context.cause, ast.Call).args)[0]
    need(context.finding.figures.get("optimizers") == 1 and called(given) == "parameters")
    owner = need(definitions.name_at(code, owner_of(context), given))
    need(is_inside(spelled(receiver(given)), owner))
    edits = code.replace(given, f"{owner}.parameters()")
    return [Candidate(f"give all of `{owner}` to the optimizer", edits, same_forward=True)]


def add_to_optimizer(context: RepairContext) -> list[Candidate]:
    code, given = context.code, need(shaped(context.cause, ast.Call).args)[0]
    if isinstance(given, ast.List):
        need(all(isinstance(x, ast.Starred) or is_variable(x) for x in given.elts))
        need(not _has_groups(code, given))
        items = [*map(code.text, given.elts)]
    else:
        need(called(given) == "parameters")
        items = [f"*{code.text(given)}"]
    return _giving(
        context, code.replace(given, f"[{', '.join(items + _left_out(context, given))}]")
    )


def take_the_frozen_too(context: RepairContext) -> list[Candidate]:
    """An optimizer passes over a parameter for as long as it has no gradient."""
    code, given = context.code, need(shaped(context.cause, ast.Call).args)[0]
    match chosen := definitions.last_value(code, given):
        case ast.ListComp(ast.Name(), [ast.comprehension(iter=every, ifs=[test])]):
            pass
        case ast.Call(ast.Name("filter"), [ast.Lambda(body=test), every]):
            pass
        case _:
            raise Unfit
    need(called(every) == "parameters" and getattr(test, "attr", "") == "requires_grad")
    need(context.finding.figures.get("optimizers") == 1)
    need(chosen is given or len(reads(code.scope(given), spelled(given))) == 1)
    edits = code.replace(chosen, code.text(every))
    return [Candidate("give the optimizer the frozen parameters too", edits, same_forward=True)]


def _has_groups(code: Code, near: ast.AST) -> bool:
    return "params" in _settings(code, near)


def _settings(code: Code, near: ast.AST) -> set[object]:
    """The keys of the dictionaries in its function, among which are the optimizer's groups."""
    nodes = [node for s in simple_statements(code.scope(near)) for node in ast.walk(s)]
    keys = [key for node in nodes if isinstance(node, ast.Dict) for key in node.keys]
    keys += [n.slice for n in nodes if isinstance(n, ast.Subscript) and type(n.ctx) is ast.Store]
    named = {
        k.arg for n in nodes if isinstance(n, ast.Call) and called(n) == "dict" for k in n.keywords
    }
    return {*named, *(key.value for key in keys if isinstance(key, ast.Constant))}


def _new_group(context: RepairContext, built: ast.AST, place: ast.stmt) -> list[Candidate]:
    """Only where the optimizer's defaults are what the groups would give these parameters."""
    code, settings = context.code, _settings(context.code, built)
    are_weights = all(x.endswith("weight") and "norm" not in x for x in context.finding.names)
    need("lr" not in settings and (are_weights or "weight_decay" not in settings))
    need(code.scope(built) is code.scope(place) and not hasattr(place, "body"))
    items = _left_out(context, place)
    listed = items[0][1:] if items[0].startswith("*") else f"[{', '.join(items)}]"
    line = f'{optimizer_name(code, built)}.add_param_group({{"params": {listed}}})'
    return _giving(context, code.insert_after(place, line))


def add_group(context: RepairContext) -> list[Candidate]:
    return _new_group(context, context.cause, context.statement)


def _add_group_late(context: RepairContext) -> list[Candidate]:
    built = context.one("optimizer")
    need(not is_handed_on(context.code, built))
    return _new_group(context, built, context.statement)


def tell_the_optimizer(context: RepairContext) -> list[Candidate]:
    """The two differ in whether the other parameters keep their momentum."""
    need(context.finding.figures.get("optimizer_is_certain"))
    return context.rivals(_add_group_late, build_optimizer_again)


def build_in_init(context: RepairContext) -> list[Candidate]:
    code, call = context.code, shaped(context.cause, ast.Call)
    method = shaped(code.scope(call), ast.FunctionDef)
    members = shaped(code.parent(method), ast.ClassDef).body
    [init] = need([m for m in members if isinstance(m, ast.FunctionDef) and m.name == "__init__"])
    local = {a.arg for a in ast.walk(method) if isinstance(a, ast.arg)} - {"self"}
    need(not variables(call) & (local | bound(method)) and not code.loops(call))
    name = f"self.{called(call).lower()}"
    while name in spelled(code.parent(method)):
        name += "_layer"
    edits = code.insert_after(init.body[-1], f"{name} = {code.text(call)}")
    return [Candidate("make the layer once, in `__init__`", edits + code.replace(call, name))]


def copy_the_weights(context: RepairContext) -> list[Candidate]:
    target, value = assignment(context.statement)
    if getattr(target, "attr", "") == "data":
        text = f"{context.code.text(target)}.copy_({context.code.text(value)})"
        return [Candidate("copy the values", context.code.replace(context.statement, text))]
    if called(value) == "copy" and spelled(shaped(value, ast.Call).func) == "copy.copy":
        edits = context.code.replace(shaped(value, ast.Call).func, "copy.deepcopy")
        return [Candidate("copy the weights too", edits)]
    need(called(value) == "state_dict")
    name, edits = _deepcopy(context.code, value)
    edits += context.code.replace(value, f"{name}({context.code.text(value)})")
    return [Candidate("copy the tensors", edits)]


def _deepcopy(code: Editor, near: ast.AST) -> tuple[str, list[Edit]]:
    """Its name in this file, and the import that it may need."""
    imports = [s for s in code.source(near).tree.body if isinstance(s, ast.Import | ast.ImportFrom)]
    if code.imports(near, "deepcopy"):
        return "deepcopy", []
    if "import copy" in map(spelled, imports):
        return "copy.deepcopy", []
    first = need([s for s in imports if getattr(s, "module", "") != "__future__"])[0]
    return "deepcopy", code.insert_before(first, "from copy import deepcopy")
