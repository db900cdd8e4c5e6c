"""The errors of `torch.autograd.Function`. Most are raised after the faulty method has returned."""

import ast
import re
from itertools import accumulate
from operator import mul
from types import BuiltinMethodType
from typing import Any

from torch.autograd import Function

from gradsan.findings.model import Finding
from gradsan.findings.words import counted, listed
from gradsan.rules.wrong_backward.runtime.definitions import Definition, all_functions, returned
from gradsan.runtime.facts.variables import variables
from gradsan.runtime.queries.crash import Crash
from gradsan.source.sites import Place
from gradsan.source.syntax import called, spelled
from gradsan.torch_internals import functions

_COUNT = r"function (\w+) returned an incorrect number of gradients \(expected (\d+), got (\d+)\)"
_SURPLUS = r"function (\w+) returned a gradient different than None at position (\d+)"
_INVALID = r"Function (\w+) returned an invalid gradient at index (\d+) - (.*)"
_ORDER = "return a gradient or `None` for each argument of the forward, in their order"
# By PyTorch's words: the method of `ctx`, what was wrong with its call, and what to do.
_MISUSES = {
    "save_for_backward can only save variables": (
        "save_for_backward",
        "something that is not a tensor",
        "keep other values as plain attributes of the context",
    ),
    "mark_dirty can only accept variables": (
        "mark_dirty",
        "something that is not a tensor",
        "pass only the arguments that the forward writes to",
    ),
    "marked as dirty during the forward method were not returned": (
        "mark_dirty",
        "a tensor that it does not return",
        "return each tensor that is marked as dirty",
    ),
    "to ctx.mark_dirty()": (
        "mark_dirty",
        "a tensor that is none of its arguments",
        "pass only the arguments that the forward writes to",
    ),
}
# By PyTorch's words: the method that is wanted, and what wants it.
_MISSING = {
    "implement either the backward or vjp": ("backward", "a backward pass through it"),
    "must implement the forward function": ("forward", "a call of it"),
    "must implement the jvp function": ("jvp", "forward-mode differentiation"),
    "must override the setup_context": ("setup_context", "`torch.func`"),
    "does not have vmap support": ("vmap", "`torch.vmap`"),
}


def diagnose(crash: Crash) -> Finding | None:
    accounts = (_count, _surplus, _shape, _no_tensor, _missing, _signature, _misuse, _saved)
    return next(filter(None, (each(crash) for each in (*accounts, _legacy, _once))), None)


def _finding(
    crash: Crash, kind: str, message: str, cause: Place | None, label: str, *help: str, **more: Any
) -> Finding | None:
    """None for a library's function, in which the user has no line to change."""
    if cause is None:
        return None
    related = [*more.pop("related", ()), crash.here("raises")]
    return crash.finding(message, cause, label, related, kind=kind, help=help, **more)


def _named(crash: Crash, name: str) -> tuple[Definition, list[Any]] | None:
    """The function whose nodes have this name, and those of them that are in the failed graph."""
    nodes = [node for node in crash.walk.nodes.values() if type(node).__name__ == name]
    found = list(filter(None, map(functions.function_of, nodes)))
    found = found or [each for each in all_functions() if f"{each.__name__}Backward" == name][-1:]
    return (Definition(found[0], crash.evidence.sites), nodes) if found else None


def _running(crash: Crash) -> Definition | None:
    """The function that the failing line applies, or that the innermost frame has, as its class,
    its node or its `ctx`. From torch 2.14, `apply` has no frame."""
    callee = getattr(crash.site.place.node, "func", ast.AST())
    values = [v for f in crash.frames for v in map(variables(f).get, f.f_code.co_varnames[:2])]
    values += [crash.value(callee), crash.value(getattr(callee, "value", ast.AST()))]
    for value in values:
        owner = value.__self__ if isinstance(value, BuiltinMethodType) else value
        function: Any = functions.function_of(owner) or owner
        function = function if issubclass(type(function), type) else type(function)
        if issubclass(function, Function):
            return Definition(function, crash.evidence.sites)
    return None


def _in_graph(crash: Crash) -> list[Definition]:
    found = dict.fromkeys(filter(None, map(functions.function_of, crash.walk.nodes.values())))
    definitions = (Definition(function, crash.evidence.sites) for function in found)
    return [definition for definition in definitions if definition.code("backward")]


def _one(definition: Definition, returns: list[Place]) -> Place | None:
    """If several could have run, the method as a whole."""
    return returns[0] if len(returns) == 1 else definition.heading("backward")


def _giving(definition: Definition, index: int) -> Place | None:
    """The `return` that can have given a gradient at this position."""
    returns = definition.within("backward", ast.Return)
    fit = [p for p in returns if [*map(spelled, returned(p) or [])][index : index + 1] != ["None"]]
    return _one(definition, fit)


def _count(crash: Crash) -> Finding | None:
    if not (match := re.search(_COUNT, crash.message)) or not (found := _named(crash, match[1])):
        return None
    (definition, nodes), wanted, got = found, int(match[2]), int(match[3])
    returns = definition.within("backward", ast.Return)
    fit = [place for place in returns if len(returned(place) or [None]) == got]
    names, forward = definition.arguments[:wanted], definition.heading("forward")
    needs = [node.needs_input_grad for node in nodes if len(node.needs_input_grad) == wanted]
    takes = f" ({listed(names, 6)})" if len(names) == wanted else ""
    pads = got < wanted and len(fit) == 1 and bool(needs) and not any(any(n[got:]) for n in needs)
    return _finding(
        crash,
        "count",
        f"`{definition}.backward` returns {counted(got, 'gradient')}, but its forward was given "
        f"{counted(wanted, 'argument')}{takes}",
        _one(definition, fit or returns),
        f"must return {counted(wanted, 'value')}",
        _ORDER,
        related=[forward and forward.location("takes the arguments", "forward")],
        names=(str(definition),),
        figures={"gradients": got, "arguments": wanted} | ({"nones": wanted - got} if pads else {}),
    )


def _surplus(crash: Crash) -> Finding | None:
    if not (match := re.search(_SURPLUS, crash.message)) or not (found := _named(crash, match[1])):
        return None
    definition, index = found[0], int(match[2]) - 1
    name = definition.argument(index)
    message = f"`{definition}.backward` returns a gradient for {name}, which is not a tensor"
    label = f"must give `None` for {name}"
    return _finding(crash, "surplus", message, _giving(definition, index), label, _ORDER)


def _shape(crash: Crash) -> Finding | None:
    if not (match := re.search(_INVALID, crash.message)) or not (found := _named(crash, match[1])):
        return None
    (definition, nodes), index = found, int(match[2])
    position = _position(nodes, index)
    name = f"its tensor at index {index}" if position is None else definition.argument(position)
    problem, advice = f"that does not fit it: {match[3]}", "give it the argument's type and device"
    if shapes := re.match(r"got (\[.*?\]) but expected shape compatible with (\[.*?\])", match[3]):
        problem = f"of shape {shapes[1]}, where {shapes[2]} is needed"
        advice = "undo each reshape, transposition and reduction of the forward in the gradient"
    cause = _giving(definition, index if position is None else position)
    made = definition.computing(cause, position) if cause and position is not None else None
    return _finding(
        crash,
        "shape",
        f"`{definition}.backward` gives {name} a gradient {problem}",
        cause,
        "returns it",
        advice,
        "the gradients must be in the order of the forward's arguments",
        related=[made and made.location("computes it", "made")],
        figures={"argument": position, "flattened": int(_is_flattened(shapes[1], shapes[2]))}
        if shapes and position is not None
        else {},
    )


def _is_flattened(got: str, wanted: str) -> bool:
    """Whether one shape is the other with neighbouring axes joined, so that none has moved."""
    one, other = (set(accumulate(ast.literal_eval(x), mul, initial=1)) for x in (got, wanted))
    return max(one) == max(other) and (one <= other or other <= one)


def _position(nodes: list[Any], index: int) -> int | None:
    """The engine counts only tensors. Those that need a gradient are in the same order in both."""
    for node in nodes:
        slots = [i for i, (child, _) in enumerate(node.next_functions) if child is not None]
        positions = [i for i, needed in enumerate(node.needs_input_grad) if needed]
        if index in slots and len(slots) == len(positions):
            return positions[slots.index(index)]
    return None


def _no_tensor(crash: Crash) -> Finding | None:
    match = re.search(r"expected Variable or None \(got ([\w.]+)\)", crash.message)
    if not match or len(found := _in_graph(crash)) != 1:
        return None
    return _finding(
        crash,
        "surplus",
        f"`{found[0]}.backward` returns a `{match[1]}` in the place of a gradient",
        _one(found[0], found[0].within("backward", ast.Return)),
        "each value must be a tensor or `None`",
        "return a tuple of tensors and `None`s; convert an array with `torch.from_numpy`",
    )


def _missing(crash: Crash) -> Finding | None:
    wanted = next((words for phrase, words in _MISSING.items() if crash.says(phrase)), None)
    if wanted is None or (definition := _running(crash)) is None:
        return None
    method, needing = wanted
    place = definition.place("backward" if method == "forward" else "forward")
    owner = place and place.node and place.text.parents.get(place.node)
    return _finding(
        crash,
        "missing",
        f"`{definition}` has no `{method}`, which {needing} needs",
        place and Place(place.text, None, getattr(owner, "lineno", place.line)),
        f"lacks `{method}`",
        f"add `{method}` as a static method; or, if torch can differentiate all that the forward "
        "does, use a plain function",
    )


def _signature(crash: Crash) -> Finding | None:
    match = re.search(r"\b(backward|vjp|forward)\(\) (?:takes|missing) ", crash.message)
    if not match or not isinstance(crash.error, TypeError):
        return None
    definition = _running(crash)
    code = definition and definition.code(match[1])
    if not definition or not code or not crash.message.startswith(f"{code.co_qualname}()"):
        return None
    takes = "the arguments of `apply`, after `ctx` unless there is a `setup_context`"
    if match[1] != "forward":
        takes = "`ctx`, and then one gradient for each output of the forward"
    message = f"the parameters of `{definition}.{match[1]}` do not fit what it is called with"
    cause = definition.heading(match[1])
    return _finding(crash, "signature", message, cause, "is declared here", f"it takes {takes}")


def _calls(definition: Definition, name: str) -> list[Place]:
    places = (definition.within(method, ast.Expr) for method in ("forward", "setup_context"))
    return [p for each in places for p in each if called(vars(p.node)["value"]) == name]


def _misuse(crash: Crash) -> Finding | None:
    misuse = next((words for phrase, words in _MISUSES.items() if crash.says(phrase)), None)
    if misuse is None or (definition := _running(crash)) is None:
        return None
    method, what, advice = misuse
    cause = [*_calls(definition, method), definition.heading("forward")][0]
    message = f"`{definition}.forward` gives `{method}` {what}"
    return _finding(crash, "context", message, cause, "gives it", advice)


def _saved(crash: Crash) -> Finding | None:
    """The backward itself fails, on what it takes from `ctx`."""
    definition, place = _running(crash), crash.site.place
    if definition is None or crash.site.calls[0].code is not definition.code("backward"):
        return None
    saves = [p.location("saves them", "saved") for p in _calls(definition, "save_for_backward")]
    lacks = re.match(rf"'{definition}Backward' object has no attribute '(\w+)'", crash.message)
    if lacks:
        message = f"`{definition}.backward` reads `{lacks[1]}`, which its `ctx` does not have"
        advice = "set it in the forward; what `save_for_backward` saves is in `ctx.saved_tensors`"
        return _finding(crash, "context", message, place, "reads it", advice)
    takes = [
        each
        for each in definition.within("backward", ast.Assign)
        if getattr(vars(each.node)["value"], "attr", "") == "saved_tensors"
    ]
    if crash.says("values to unpack") and place.statement in [each.node for each in takes]:
        message = f"`{definition}.backward` unpacks another number of tensors than were saved"
        advice = "name one variable for each argument of `save_for_backward`"
        cause = place.at(place.statement or ast.AST())
        return _finding(crash, "context", message, cause, "unpacks them", advice, related=saves)
    used = {node.id for node in ast.walk(place.statement or ast.AST()) if type(node) is ast.Name}
    for each in takes if crash.says("tuple", "multiply sequence", "only integer tensors") else ():
        if (name := spelled(vars(each.node)["targets"][0])) in used:
            message = f"`{name}` is the tuple of all saved tensors, and is used as one tensor"
            advice = f"unpack it: `({name},) = {spelled(vars(each.node)['value'])}`"
            return _finding(crash, "context", message, each, "takes the tuple", advice)
    return None


def _legacy(crash: Crash) -> Finding | None:
    if not crash.says("Legacy autograd function with non-static forward"):
        return None
    name = str(_running(crash) or "Function")
    return _finding(
        crash,
        "call",
        f"an instance of `{name}` is called, but a custom function is used through its class",
        crash.site.place,
        "calls the instance",
        f"call `{name}.apply(...)`, with `forward` and `backward` as static methods with a `ctx`",
    )


def _once(crash: Crash) -> Finding | None:
    if not crash.says("marked with @once_differentiable"):
        return None
    marked = [
        (definition, place.at(decorator))
        for definition in (Definition(each, crash.evidence.sites) for each in all_functions())
        if (place := definition.place("backward"))
        for decorator in getattr(place.node, "decorator_list", ())
        if called(decorator) == "once_differentiable"
    ]
    if len(marked) > 1:
        used = [definition.function for definition in _in_graph(crash)]
        marked = [each for each in marked if each[0].function in used]
    if len(marked) != 1:
        return None
    return _finding(
        crash,
        "once",
        f"the gradient of `{marked[0][0]}` is differentiated again, which its backward forbids",
        marked[0][1],
        "forbids it",
        "remove the decorator, and compute the gradient with torch's operations from saved "
        "arguments or outputs",
    )
