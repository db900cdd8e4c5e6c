import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.testing import assert_close

from gradsan.errors import GradsanError
from gradsan.ops import orthogonality_penalty

pytestmark = pytest.mark.slow

each_norm = pytest.mark.parametrize("norm", ["frobenius", "max", "spectral"])


def formula(weight, norm):
    w = weight.flatten(1)
    if norm == "spectral" and w.shape[1] > w.shape[0]:
        w = w.T
    error = w.T @ w - torch.eye(w.shape[1], dtype=w.dtype, device=w.device)
    if norm == "max":
        return error.abs().max() ** 2
    return torch.linalg.matrix_norm(error, {"frobenius": "fro", "spectral": 2}[norm]) ** 2


def assert_agrees(got, weights, norm):
    expected = sum(formula(weight, norm) for weight in weights)
    assert_close(got, expected)
    assert_close(torch.autograd.grad(got, weights), torch.autograd.grad(expected, weights))


def random_weight(*shape, seed=0, scale=0.3):
    generator = torch.Generator().manual_seed(seed)
    return (scale * torch.randn(shape, dtype=torch.float64, generator=generator)).requires_grad_()


@each_norm
@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(
    shape=st.lists(st.integers(1, 6), min_size=2, max_size=4),
    seed=st.integers(0, 1000),
    scale=st.sampled_from([0.1, 0.5, 3.0]),
)
@example(shape=[3, 700], seed=0, scale=0.5)
def test_agrees_with_the_formula(norm, shape, seed, scale):
    weight = random_weight(*shape, seed=seed, scale=scale)
    assert_agrees(orthogonality_penalty(weight, norm), [weight], norm)


@pytest.mark.parametrize(("i", "j"), [(0, 1), (0, 599), (255, 256), (300, 520), (598, 599)])
def test_the_largest_entry_is_found_off_the_diagonal_in_any_block(i, j):
    weight = nn.functional.normalize(random_weight(64, 600).detach(), dim=0)
    weight[:, j] = -0.9 * weight[:, i]
    penalty = orthogonality_penalty(weight.requires_grad_(), "max")
    assert penalty.item() == pytest.approx(0.81)
    assert_agrees(penalty, [weight], "max")


@each_norm
@pytest.mark.parametrize("shape", [(5, 3), (3, 3), (2, 2, 3)])
def test_gradcheck(norm, shape):
    arguments = (random_weight(*shape), norm)
    assert torch.autograd.gradcheck(orthogonality_penalty, arguments)
    assert torch.autograd.gradgradcheck(orthogonality_penalty, arguments)


@each_norm
def test_takes_a_module_or_an_iterable_and_leaves_out_vectors(norm):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.Linear(4, 6)).double()
    for weights in (model, model.parameters(), [*model.parameters(), torch.ones(0, 3)]):
        penalty = orthogonality_penalty(weights, norm=norm)
        assert_agrees(penalty, [model[0].weight, model[2].weight], norm)


def descend(weight, norm):
    optimizer = torch.optim.Adam([weight], lr=0.03)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 400)
    for _ in range(400):
        optimizer.zero_grad()
        orthogonality_penalty(weight, norm).backward()
        optimizer.step()
        schedule.step()
    return weight.detach()


@each_norm
@pytest.mark.parametrize("shape", [(12, 4), (5, 5), (4, 12)])
def test_descent_makes_a_weight_more_orthogonal(norm, shape):
    weight = random_weight(*shape)
    before = torch.linalg.cond(weight.detach())
    singular_values = torch.linalg.svdvals(descend(weight, norm))
    assert singular_values.max() / singular_values.min() < before
    if norm == "max" and shape[1] > shape[0]:
        # It spreads the columns apart, and the rows end up longer than 1.
        assert orthogonality_penalty(weight, norm) < 0.5 * formula(random_weight(*shape), norm)
        assert singular_values.min() > 1
    else:
        assert_close(singular_values, torch.ones_like(singular_values), rtol=0, atol=0.01)


@each_norm
def test_an_orthogonal_weight_has_a_zero_gradient(norm):
    weight = torch.eye(4, requires_grad=True)
    penalty = orthogonality_penalty(weight, norm)
    penalty.backward()
    assert penalty == 0
    assert not weight.grad.any()


def test_the_frobenius_penalty_of_a_wide_weight_ends_at_columns_minus_rows():
    assert orthogonality_penalty(torch.eye(3, 10)) == 7
    assert orthogonality_penalty(torch.eye(3, 10), "spectral") == 0


@each_norm
@pytest.mark.parametrize("columns", [20, 1500])
def test_makes_no_matrix_of_columns_by_columns(norm, columns):
    sizes = []

    class Sizes(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            if isinstance(result, torch.Tensor):
                sizes.append(result.numel())
            return result

    weight = random_weight(4, columns)
    with Sizes():
        orthogonality_penalty(weight, norm)
    assert max(sizes) <= columns * min(256, columns // 2)


@each_norm
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_is_computed_in_float32_under_autocast(norm, dtype):
    weight = random_weight(6, 9).detach().to(dtype).requires_grad_()
    with torch.autocast("cpu", torch.bfloat16):
        penalty = orthogonality_penalty(weight, norm)
    assert_close(penalty, formula(weight.float(), norm))
    assert torch.autograd.grad(penalty, weight)[0].dtype == dtype


@each_norm
def test_a_nan_weight_gives_nan(norm):
    weight = random_weight(4, 9).detach()
    weight[2, 7] = torch.nan
    assert orthogonality_penalty(weight, norm).isnan()


@each_norm
def test_on_the_meta_device(norm):
    assert orthogonality_penalty(nn.Linear(9, 4, device="meta"), norm).is_meta


@each_norm
def test_compiles_to_one_graph(norm):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(9, 4), nn.Linear(4, 6)).double()
    compiled = torch.compile(orthogonality_penalty, backend="aot_eager", fullgraph=True)
    assert_agrees(compiled(model, norm), [model[0].weight, model[1].weight], norm)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@each_norm
def test_weights_on_a_gpu_and_on_the_host(norm):
    on_gpu, on_host = random_weight(8, 600).cuda(), random_weight(5, 3)
    with torch.autocast("cuda"):
        penalty = orthogonality_penalty([on_gpu, on_host], norm)
    assert_agrees(penalty, [on_gpu, on_host], norm)


@pytest.mark.parametrize(
    ("weights", "norm", "message"),
    [
        (torch.eye(2), "fro", "'frobenius', 'max' or 'spectral', not 'fro'"),
        (torch.eye(2), ["max"], r"not \['max'\]"),
        (3.0, "max", "an iterable of tensors or a module, not float"),
        (
            nn.Linear(2, 2).named_parameters(),
            "max",
            "item 0 of `weights` must be a tensor, not tuple",
        ),
        (torch.ones(3), "max", "no tensor of two or more dimensions"),
        (iter([]), "max", "empty after its first use"),
        (
            torch.eye(2).long(),
            "max",
            r"shape \(2, 2\), must be real floating point, not torch.int64",
        ),
    ],
)
def test_bad_arguments(weights, norm, message):
    with pytest.raises(GradsanError, match=message):
        orthogonality_penalty(weights, norm)
