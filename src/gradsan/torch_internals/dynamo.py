"""The private names of torch.compile: its graphs, its guards, and the frames that it is tracing."""

import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from types import CodeType
from typing import Any, Protocol

from torch import SymInt, fx

from gradsan.torch_internals import Patch, never_compile, pause_compiler, resume_compiler

CONVERTER = "torch._dynamo.convert_frame"  # Once it is imported, so is all that is patched here.
NODE = "CompiledFunctionBackward"
# Functions that stand in a graph for an attribute or a method, by name.
SPELLINGS = {"_get_data_attr": "data", "_local_scalar_dense": "item"}
CHECKPOINT = "tag_activation_checkpoint"  # It calls its first argument with the others.
TRACING = "run_node"  # The frame that runs a traced operation on stand-ins.
CUSTOM_FUNCTION = "autograd_function_apply"
Stop = tuple[CodeType, int | None, int]  # A traced frame: its code, offset and line.


class Listener(Protocol):
    def step_aside(self, reason: str) -> None: ...

    def step_back(self, *reasons: str) -> None: ...

    def traced(self, node: fx.Node, stops: list[Stop]) -> None: ...

    def read(self, module: fx.GraphModule) -> Any:
        """Before a backend has changed it. What this returns is given to the next two."""

    def refused(self, reading: Any, arguments: Sequence[object]) -> None: ...

    def run(self, reading: Any, graph: Callable[..., Any], arguments: tuple[Any, ...]) -> Any: ...


class _State:
    """Guards and graphs outlast the monitor that saw them made, and then serve the next."""

    listener: Listener | None = None
    compilations = 0  # When the last listener left, if all of them have our guards.


def _compilations() -> int:
    return sum(sys.modules[CONVERTER].FRAME_COMPILE_COUNTER.values())


def listen(listener: Listener) -> tuple[bool, Callable[[], None]]:
    """Whether all compiled frames tell it of their guards; and a way to stop."""
    all_tell, _State.listener = _compilations() in (0, _State.compilations), listener

    def stop() -> None:
        _State.listener, _State.compilations = None, _compilations() * all_tell

    return all_tell, stop


def patches() -> list[Patch]:
    found = [_guard_patch(), _converter_patch(), *_graph_patches()]
    for *_, function in found:
        never_compile(function.__code__)
    return found


def _guarding(variables: object) -> bool:
    if _State.listener:
        _State.listener.step_aside("guards")
    return True


def _guarded(variables: object) -> bool:
    if _State.listener:
        _State.listener.step_back("guards")
    return True


def _guard_patch() -> Patch:
    """A compiled frame checks the stack of function modes, and is compiled anew if that differs.
    Two guards that always pass, one before that check and one after all others, hide ours."""
    owner = sys.modules["torch._dynamo.guards"].RootGuardManager
    original = owner.add_torch_function_mode_stack_guard

    def add(root: Any, modes: object, *description: object) -> None:
        root.add_lambda_guard(_guarding, *description)
        original(root, modes, *description)
        root.add_epilogue_lambda_guard(_guarded, *description)

    return owner, "add_torch_function_mode_stack_guard", add


def _converter_patch() -> Patch:
    owner = sys.modules[CONVERTER].CatchErrorsWrapper
    original = owner.__call__

    def convert(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if (listener := _State.listener) is None:
            return original(*args, **kwargs)
        listener.step_aside("compiler")
        try:
            return original(*args, **kwargs)
        finally:
            listener.step_back("compiler", "guards")

    return owner, "__call__", convert


def _graph_patches() -> Iterator[Patch]:
    module = sys.modules["torch._dynamo.output_graph"]
    output, tracer = module.OutputGraph, module.SubgraphTracer
    create, call, install = (
        tracer.create_node,
        output.call_user_compiler,
        output.install_global_unsafe,
    )

    def create_node(self: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        node = create(self, *args, **kwargs)
        if _State.listener and node.op.startswith("call_"):
            _State.listener.traced(node, list(_stops(self.output_graph.current_tx)))
        return node

    def call_user_compiler(self: Any, graph: fx.GraphModule, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        listener = None if self.export else _State.listener
        reading = vars(self)["gradsan"] = listener and listener.read(graph)
        try:
            return call(self, graph, *args, **kwargs)
        except Exception:
            if listener:
                listener.refused(reading, self.example_inputs())
            raise

    def install_global_unsafe(self: Any, name: str, value: Any) -> Any:
        __tracebackhide__ = True
        if name.startswith("__compiled_fn") and not self.export:
            value = _overheard(value, vars(self).pop("gradsan", None))
        return install(self, name, value)

    yield tracer, "create_node", create_node
    yield output, "call_user_compiler", call_user_compiler
    yield output, "install_global_unsafe", install_global_unsafe


def _overheard(graph: Callable[..., Any], reading: object) -> Callable[..., Any]:
    def run(*args: Any) -> Any:
        __tracebackhide__ = True
        if (listener := _State.listener) is None:
            return graph(*args)
        compiler = pause_compiler()
        try:
            return listener.run(reading, graph, args)
        finally:
            resume_compiler(compiler)

    never_compile(run.__code__)
    return functools.wraps(graph)(run)


def _stops(translator: Any) -> Iterator[Stop]:
    """Innermost first."""
    while translator is not None:
        instruction = translator.current_instruction
        line = instruction.positions and instruction.positions.lineno
        yield translator.f_code, instruction.offset, line or translator.lineno
        translator = getattr(translator, "parent", None)


def example(node: fx.Node) -> object:
    """The stand-in for its result. It has no values."""
    return node.meta.get("example_value")


def layer_of(node: fx.Node) -> type | None:
    layers = [layer for _, layer in node.meta.get("nn_module_stack", {}).values()]
    return layers[-1] if layers and isinstance(layers[-1], type) else None


def likely_size(size: int | SymInt) -> int:
    """Without the guard that `int(size)` would add."""
    return size if isinstance(size, int) else size.node.hint or 1


def is_pure(target: object) -> bool:
    """Whether calling it again changes nothing but its arguments, the grad mode or the dice."""
    if isinstance(target, str):  # A method.
        return not target.startswith(("register", "backward", "record_", "wait", "synchron"))
    if (namespace := getattr(target, "namespace", None)) is not None:
        return namespace in ("aten", "prims")
    if (qualified := getattr(target, "_qualified_op_name", None)) is not None:
        return bool(qualified.startswith(("aten::", "prims::")))
    module = getattr(target, "__module__", None) or ""
    return module in _PURE_MODULES or module.startswith(_PURE_PACKAGES)


_PURE_MODULES = {"builtins", "math", "_operator", "torch", "torch.functional", "torch._tensor"}
_PURE_MODULES |= {"torch._C", "torch._C._autograd", "torch.amp.autocast_mode"}
_PURE_PACKAGES = tuple(
    f"torch.{name}"
    for name in ("nn.functional", "_refs", "_C._nn", "_C._linalg", "_C._special", "_C._fft")
)
