"""The table of operations. What they save is held against torch in test_against_torch.py."""

import pytest
import torch
import torch.nn.functional as F

from gradsan.runtime.facts import graph
from gradsan.semantics import operations as ops


def values(*shape):
    return (0.2 + 0.6 * torch.rand(*shape)).requires_grad_() + 0


def index():
    return torch.zeros(4, 4, dtype=torch.long)


def test_each_operation_has_one_row_and_each_trait_a_meaning():
    names = [name for _, row in ops.ROWS for name in row]
    assert len(names) == len(set(names))
    sets = [value for value in vars(ops).values() if isinstance(value, frozenset)]
    for trait in {trait for traits, _ in ops.ROWS for trait in traits}:
        assert {name for traits, row in ops.ROWS if trait in traits for name in row} in sets


def test_each_name_is_one_of_torchs():
    homes = (torch, torch.Tensor, F, torch.linalg, torch.fft, torch.ops.aten)
    ours = {"rnn", "setitem", "deepcopy"}  # Each stands for several of torch's.
    dropped = {"has_names"}  # With named tensors, in later versions.
    for name in {name for _, row in ops.ROWS for name in row} - ours - dropped:
        assert any(hasattr(home, name) or hasattr(home, f"{name}_") for home in homes), name


@pytest.mark.parametrize("name", sorted(ops.FLAT))
def test_a_flat_operation_passes_only_zeros(name):
    operand = values(4)
    assert not torch.autograd.grad(getattr(torch, name)(operand).sum(), operand)[0].any()


@pytest.mark.parametrize("name", sorted(ops.POLES_AT_ZERO | ops.POLES_AT_ONE))
def test_a_pole_has_no_finite_slope(name):
    operand = torch.tensor(float(name in ops.POLES_AT_ONE), requires_grad=True)
    assert not torch.autograd.grad(getattr(torch, name)(operand), operand)[0].isfinite()


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("sub", lambda t: 1 - t),
        ("mul", lambda t: t.mul_(2)),
        ("sign", lambda t: t.sgn()),
        ("cat", lambda t: torch.concatenate([t, t])),
        ("index", lambda t: t[index()[0]]),
        ("layer_norm", lambda t: F.layer_norm(t, (4,))),
        ("conv2d", lambda t: F.conv2d(t[None, None], t[None, None])),
    ],
)
def test_a_call_and_its_node_lead_to_one_row(name, call):
    called = []

    class Listening(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            called.append(func.__name__)
            return func(*args, **(kwargs or {}))

    operand = values(4, 4)
    with Listening():
        result = call(operand)
    assert (ops.plain(called[-1]), graph.does(result.grad_fn)) == (name, name)
