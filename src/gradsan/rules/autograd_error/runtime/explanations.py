"""What torch's other errors mean, by a part of their wording."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Explanation:
    problem: str
    advice: str
    calls: tuple[str, ...]  # If no node is at fault, the functions or keywords that are.


def _table(*rows: tuple[str, ...]) -> dict[str, Explanation]:
    """A row begins with its wordings, with `|` between them."""
    return {row[0]: Explanation(row[1], row[2], row[3:]) for row in rows}


# These surface in backward, and are about an earlier line.
IN_BACKWARD = _table(
    (
        "Found dtype ",
        "this operation's forward takes tensors of two types, and its backward does not",
        "convert them to one type, as with `.type_as(...)` on the target",
    ),
    (
        "returned an invalid gradient at index",
        "a tensor no longer has the shape or the device with which it entered the graph",
        "do not change it through `.data` while a graph of it is alive; make a new parameter",
    ),
    (
        "depends on Q, which is not computed",
        "the derivative of `qr` needs the factor that `mode='r'` leaves out",
        "pass `mode='reduced'`",
    ),
    (
        "QR decomposition is not differentiable",
        "the complete `qr` of a tall matrix has no derivative",
        "pass `mode='reduced'`",
    ),
    (
        "are specified up to multiplication by",
        "the loss depends on the phase of complex eigenvectors or singular vectors, which is "
        "arbitrary",
        "use them only in ways that a phase does not change, such as through `abs`",
    ),
    (
        "backward calculation is triggered with a negative slope",
        "an activation with a negative slope cannot be differentiated once it has run in place",
        "pass `inplace=False`",
    ),
    (
        "does not have a deterministic implementation",
        "this operation's backward has no deterministic kernel, and the program demands one",
        "use another operation, or pass `warn_only=True` to `use_deterministic_algorithms`",
    ),
    (
        "is incompatible with .grad()|is not compatible with .grad()",
        "a reentrant checkpoint cannot be part of `autograd.grad`, or of a backward with `inputs`",
        "pass `use_reentrant=False`",
    ),
    (
        "none of output has requires_grad=True",
        "nothing that this reentrant checkpoint returns requires grad",
        "call the function without `checkpoint`, or pass `use_reentrant=False`",
    ),
    (
        "Trying to backward an extra time",
        "a selective checkpoint serves one backward, even with `retain_graph=True`",
        "add the losses and call backward once, or leave out the `context_fn`",
        "context_fn",
    ),
    (
        "cached during selective activation checkpoint has been mutated",
        "a result that a selective checkpoint keeps was then changed in place",
        "make the write that follows it out of place",
    ),
    (
        "compiled with non-empty donated buffers",
        "this compiled backward overwrites what it saved, so its graph cannot be kept",
        "set `torch._functorch.config.donated_buffer = False` before compiling",
    ),
    (
        "Your training graph has changed in this iteration",
        "DDP was promised a static graph, and this step uses other parameters than the first",
        "pass `find_unused_parameters=True` in the place of `static_graph=True`",
        "static_graph",
        "_set_static_graph",
    ),
    (
        "unpack_hook expected to be a Tensor",
        "the hook that unpacks a saved tensor returns no tensor",
        "return the tensor that was packed",
        "saved_tensors_hooks",
    ),
    (
        "Backward hook returned an invalid number|Backward pre hook returned an invalid number",
        "a module's backward hook returns the wrong number of gradients",
        "return a tuple as long as the one that it replaces, or None",
        "register_full_backward_hook",
        "register_full_backward_pre_hook",
    ),
)

# The traceback of these ends at the line that is wrong.
AT_CALL = _table(
    (
        "loating point and complex dtype can require gradients|"
        "floating point dtype can require gradients|"
        "must be floating point or complex dtype",
        "a tensor of integers or booleans cannot require grad",
        "make it with a floating-point type; keep indices and counters in a buffer",
    ),
    (
        "implicitly created only for real scalar outputs",
        "backward needs a real loss, and this one is complex",
        "start from its `.abs()` or its `.real`",
    ),
    (
        "`inputs` argument to ",
        "the tensors to differentiate by are missing, or in a container that is not accepted",
        "pass a list; a generator such as `parameters()` is empty once it has been used",
    ),
    (
        "gradients can be either Tensors or None",
        "a gradient that backward starts from is no tensor",
        "pass a tensor of the output's shape; `retain_graph` must be given by name",
    ),
    (
        "attempting to assign a gradient|assigned grad ",
        "`.grad` takes only a tensor of its owner's shape, type and device",
        "convert the value first, as with `.to(...)` and `.view_as(...)`, each given that owner",
    ),
    (
        "post accumulate grad hooks cannot be registered on non-leaf",
        "only a leaf accumulates a gradient",
        "use `register_hook` for a tensor with history",
    ),
    (
        "backward() called inside a functorch transform|"
        "You are attempting to call Tensor.requires_grad_()",
        "`backward` and `requires_grad_` do not work within a transform of `torch.func`",
        "take the gradient with `torch.func.grad`",
    ),
    (
        "don't yet support saved tensor hooks",
        "`torch.func` cannot differentiate through a checkpoint or other hooks on saved tensors",
        "switch the checkpoint off for this call, or use `torch.autograd.grad`",
    ),
    (
        "Cannot insert a Tensor that requires grad as a constant",
        "the trace meets a parameter that belongs to no module which is being traced",
        "trace the module itself and register the tensor in it, or detach the tensor",
    ),
    (
        "is not needed when a module doesn't have any parameter",
        "DDP is given a module with nothing to train",
        "leave a frozen module unwrapped, or unfreeze it first",
    ),
    (
        "Modules with uninitialized parameters can't be used",
        "DDP is given a lazy module whose parameters have no shape yet",
        "run one forward before wrapping it",
    ),
)


def find(table: dict[str, Explanation], message: str) -> Explanation | None:
    fits = (row for key, row in table.items() if any(p in message for p in key.split("|")))
    return next(fits, None)
