"""The ways in which a value loses its history."""

# What the line does, and what to change. From the most likely mistake to the most likely intention.
_WORDS = {
    "alias-write": (
        "writes into a detached alias, so the values arrive without their history",
        "write into the tensor itself; call `.detach_()` on it first if it is reused",
    ),
    "checkpoint": (
        "no input of this reentrant checkpoint requires grad, so backward never enters it",
        "pass `use_reentrant=False`, or make an input of the checkpoint require grad",
    ),
    "wrap": (
        "makes a new leaf from the values, and drops their history",
        "use the tensor as it is; to run a module with it, use `torch.func.functional_call`",
    ),
    "number": (
        "turns it into a Python number, which has no history",
        "keep {subject} a tensor, and go on with torch's functions; take numbers only for logging",
    ),
    "copy": (
        "copies the values, and not their history",
        "join tensors with `torch.stack` or `torch.cat`, or use the tensor as it is",
    ),
    "numpy": (
        "hands it to NumPy, which autograd cannot follow",
        "do this computation with torch's functions, or wrap it in a `torch.autograd.Function`",
    ),
    "data": ("`.data` drops the history", "remove `.data`"),
    "state-dict": (
        "`state_dict()` gives detached tensors",
        "take them from the module's `.named_parameters()`",
    ),
    "no-create-graph": (
        "these gradients have no history of their own",
        "pass `create_graph=True` here",
    ),
    "flat": (
        "`{name}` has a slope of zero everywhere",
        "use a smooth stand-in, or pass the gradient straight through{estimate}",
    ),
    "discrete": (
        "`{name}` gives a result with no gradient",
        "use a soft form in the loss, such as `softmax` for `argmax` or `sigmoid` for a comparison",
    ),
    "sample": ("`sample()` has no gradient", "use `rsample()`, or train through `log_prob`"),
    "detach": (
        "detaches it",
        "if what computed {subject} is to be trained, remove `.detach()` here; if not, freeze it",
    ),
    "no-grad": (
        "switches gradients off",
        "if this part is to be trained, run it with gradients on; if not, freeze it",
    ),
    "index": (
        "`{name}` only picks positions, and that choice has no gradient",
        "weight the choices with `softmax`, or pass the gradient straight through",
    ),
    "straight-through": (
        "gives the value of {subject}, and its gradient to `{taker}` alone",
        "keep this detach, through which `{taker}` gets its gradient, and train {subject} by a "
        "term of the loss that is computed from it directly; only if the gradient was meant for "
        "{subject}, swap the two",
    ),
}
CUTS = tuple(_WORDS)
DELIBERATE = ("detach", "no-grad")


def in_words(kind: str, operation: str, subject: str = "", taker: str = "") -> tuple[str, str]:
    """`subject` is the user's code for the value that is cut, where that is known."""
    estimate = f": `{subject} + ({subject}.{operation}() - {subject}).detach()`" * bool(subject)
    words = {"name": operation, "taker": taker, "estimate": estimate}
    words["subject"] = f"`{subject}`" if subject else "it"
    label, advice = _WORDS[kind]
    return label.format(**words), advice.format(**words)
