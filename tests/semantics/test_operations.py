"""The table of operations, held against torch."""

import pytest
import torch
import torch.nn.functional as F

from gradsan.runtime.facts import graph
from gradsan.semantics import operations as ops


def values(*shape):
    return (0.2 + 0.6 * torch.rand(*shape)).requires_grad_() + 0


def index():
    return torch.zeros(4, 4, dtype=torch.long)


OTHER_ARGUMENTS = {
    **dict.fromkeys(["softmax", "log_softmax", "logsumexp", "cumprod", "cumsum", "pow"], (1,)),
    **dict.fromkeys(["clamp", "clamp_min", "clamp_max"], (0.5,)),
}


def apply(name, tensor):
    function = getattr(torch, name, None) or getattr(F, name)
    if name.endswith("_loss"):
        return getattr(F, name)(tensor, torch.zeros_like(tensor))
    return function(tensor, *OTHER_ARGUMENTS.get(name, ()))


@pytest.mark.parametrize("name", sorted(ops.SAVES_RESULT | ops.SAVES_INPUT))
def test_the_saved_value_cannot_be_overwritten(name):
    operand = values(4, 4)
    result = apply(name, operand)
    (result if name in ops.SAVES_RESULT else operand).add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


@pytest.mark.parametrize("changed", [0, 1])
@pytest.mark.parametrize("name", sorted(ops.PRODUCTS))
def test_a_product_saves_both_operands(name, changed):
    shapes = {"bmm": [(2, 2, 2)] * 2, "mv": [(2, 2), (2,)], "dot": [(2,)] * 2, "outer": [(2,)] * 2}
    shapes |= {f"conv{n}d": [(2,) * (n + 2)] * 2 for n in (1, 2, 3)}
    operands = [values(*shape) for shape in shapes.get(name, [(2, 2)] * 2)]
    result = (getattr(torch, name, None) or getattr(F, name))(*operands)
    operands[changed].add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


CALLS = {
    "div": lambda t: t / 2,
    "einsum": lambda t: torch.einsum("ij,jk->ik", t, t),
    "where": lambda t: torch.where(t > 0, t, t),
    "masked_fill": lambda t: t.masked_fill(t > 0, 0),
    "gather": lambda t: t.gather(0, index()),
    "index_select": lambda t: t.index_select(0, index()[0]),
    "scatter": lambda t: t.scatter(0, index(), t),
    "scatter_add": lambda t: t.scatter_add(0, index(), t),
    "index_add": lambda t: t.index_add(0, index()[0], t),
    "topk": lambda t: t.topk(1)[0],
    "sort": lambda t: t.sort()[0],
    "cross": lambda t: torch.cross(t[:, :3], t[:, :3], dim=1),
    "layer_norm": lambda t: F.layer_norm(t, (4,)),
    "batch_norm": lambda t: F.batch_norm(t, None, None, training=True),
    "group_norm": lambda t: F.group_norm(t, 2),
    "instance_norm": lambda t: F.instance_norm(t[None]),
    "embedding": lambda t: F.embedding(index(), t),
    "prelu": lambda t: F.prelu(t, t[0]),
    "nll_loss": lambda t: F.nll_loss(t, index()[0]),
    "kl_div": lambda t: F.kl_div(t, t, reduction="sum"),
    "cosine_embedding_loss": lambda t: F.cosine_embedding_loss(t, t, torch.ones(4)),
    "ctc_loss": lambda t: F.ctc_loss(t[:, None], index()[:1, :1] + 1, [4], [1]),
    "grid_sample": lambda t: F.grid_sample(t[None, None], t.view(1, 4, 2, 2), align_corners=True),
    "cholesky": lambda t: torch.linalg.cholesky(t + 9 * torch.eye(4)),
    "rnn": lambda t: torch.nn.GRU(4, 4)(t)[0],
    "adaptive_max_pool2d": lambda t: F.adaptive_max_pool2d(t[None], 2),
    "mul": lambda t: t * 2,
}
for n in (1, 2, 3):
    shape = (1,) * (3 if n == 3 else n) + (4, 4)
    for kind in ("max", "avg"):
        pool = getattr(F, f"{kind}_pool{n}d")
        CALLS[f"{kind}_pool{n}d"] = lambda t, pool=pool, shape=shape: pool(t.view(shape), 1)
    convolve = getattr(F, f"conv_transpose{n}d")
    CALLS[f"conv_transpose{n}d"] = lambda t, f=convolve, n=n: f(*[t.view(4, 4, *[1] * n)] * 2)
THREE = "scaled_dot_product_attention gaussian_nll_loss"
THREE += " triplet_margin_loss margin_ranking_loss"
TWO = "maximum minimum atan2 cdist cosine_similarity pairwise_distance cholesky_solve solve"
TWO += " logaddexp"


@pytest.mark.parametrize("name", [*sorted(ops.SAVES_OTHER), "mul"])
def test_backward_frees_what_was_saved(name):
    operand = values(4, 4)
    if name in CALLS:
        result = CALLS[name](operand)
    else:
        function = next(getattr(h, name) for h in (F, torch.linalg, torch) if hasattr(h, name))
        count = 3 if name in THREE.split() else 2 if name in {*TWO.split(), *ops.LOSSES} else 1
        result = function(operand, *(torch.rand(4, 4) for _ in range(count - 1)))
    result.sum().backward()
    with pytest.raises(RuntimeError, match="a second time"):
        result.sum().backward()


def test_each_operation_has_one_row_and_each_trait_a_meaning():
    names = [name for _, row in ops.ROWS for name in row]
    assert len(names) == len(set(names))
    sets = [value for value in vars(ops).values() if isinstance(value, frozenset)]
    for trait in {trait for traits, _ in ops.ROWS for trait in traits}:
        assert {name for traits, row in ops.ROWS if trait in traits for name in row} in sets


def test_each_name_is_one_of_torchs():
    homes = (torch, torch.Tensor, F, torch.linalg, torch.ops.aten)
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
