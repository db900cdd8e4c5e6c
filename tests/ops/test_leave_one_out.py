import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from gradsan.errors import GradsanError
from gradsan.ops import leave_one_out_max

pytestmark = pytest.mark.slow

INF, NAN = math.inf, math.nan


def loop(x, dim):
    size = x.shape[dim]
    others = (
        torch.cat([x.narrow(dim, 0, i), x.narrow(dim, i + 1, size - i - 1)], dim)
        for i in range(size)
    )
    return torch.stack([part.max(dim).values for part in others], dim)


def assert_agrees(function, x, dim):
    x = x.detach().requires_grad_()
    weights = torch.arange(1, x.numel() + 1, dtype=x.dtype, device=x.device).view(x.shape)
    got, expected = function(x, dim), loop(x, dim)
    assert_close(got, expected, rtol=0, atol=0, equal_nan=True)
    assert_close(torch.autograd.grad(got, x, weights), torch.autograd.grad(expected, x, weights))


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.data())
def test_agrees_with_the_loop_on_ties_infinities_and_nan(data):
    shape = data.draw(st.lists(st.integers(0, 3), max_size=2))
    dim = data.draw(st.integers(0, len(shape)))
    shape.insert(dim, data.draw(st.integers(2, 6)))
    number = st.sampled_from([-INF, -INF, INF, NAN, 0.0, 1.0]) | st.floats(-9, 9)
    count = math.prod(shape)
    x = torch.tensor(data.draw(st.lists(number, min_size=count, max_size=count))).view(shape)
    assert_agrees(leave_one_out_max, x, dim - data.draw(st.sampled_from([0, len(shape)])))


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ([4.0, 4.0, 1.0], [4.0, 4.0, 4.0]),
        ([2.0, -INF, -INF], [-INF, 2.0, 2.0]),
        ([-INF, -INF, -INF], [-INF, -INF, -INF]),
        ([1.0, INF, 3.0], [INF, 3.0, INF]),
        ([1.0, NAN, 3.0], [NAN, 3.0, NAN]),
        ([NAN, NAN, 3.0], [NAN, NAN, NAN]),
    ],
)
def test_awkward_rows(row, expected):
    x = torch.tensor(row)
    assert_close(leave_one_out_max(x, 0), torch.tensor(expected), equal_nan=True)
    assert_agrees(leave_one_out_max, x, 0)


def test_gradcheck():
    torch.manual_seed(0)
    x = torch.randn(3, 4, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(leave_one_out_max, (x, 1), check_forward_ad=True)
    assert torch.autograd.gradgradcheck(leave_one_out_max, (x, 0))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int64, torch.float16, torch.bfloat16])
def test_keeps_the_dtype(dtype):
    lowest = (torch.finfo if dtype.is_floating_point else torch.iinfo)(dtype).min
    x = torch.tensor([[7, lowest, lowest], [1, 3, 2]], dtype=dtype)
    assert_close(leave_one_out_max(x, 1), loop(x, 1))


def test_the_result_is_a_tensor_of_its_own():
    x = torch.tensor([[1.0, 2.0], [3.0, 4.0]]).T
    result = leave_one_out_max(x, 1)
    result[0, 0] = 9
    assert result.tolist() == [[9, 1], [4, 2]]
    assert x.tolist() == [[1, 3], [2, 4]]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_under_autocast(dtype):
    x = torch.tensor([[1.0, 2.5, 0.1], [7.0, 3.0, 5.0]], dtype=dtype)
    expected = loop(x, 1)
    with torch.autocast("cpu", torch.bfloat16):
        assert_close(leave_one_out_max(x, 1), expected)


def test_under_vmap():
    torch.manual_seed(0)
    x = torch.randn(3, 4, 5)
    assert_close(torch.vmap(lambda one: leave_one_out_max(one, 0))(x), loop(x, 1))


def test_compiles_to_one_graph():
    torch.manual_seed(0)
    compiled = torch.compile(leave_one_out_max, backend="aot_eager", fullgraph=True, dynamic=True)
    for shape in [(3, 5), (4, 7)]:
        assert_agrees(compiled, torch.randint(3, shape).float(), 1)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_on_a_gpu():
    torch.manual_seed(0)
    assert_agrees(leave_one_out_max, torch.randint(9, (4, 40, 5), device="cuda").float(), 1)


@pytest.mark.parametrize(
    ("x", "dim", "message"),
    [
        (torch.ones(3, 1), 1, r"dimension 1 of shape \(3, 1\) has size 1, so there are no others"),
        (torch.ones(0), 0, "has size 0"),
        (torch.ones(3, 2), -3, r"shape \(3, 2\) has no dimension -3"),
        (torch.ones(()), 0, r"shape \(\) has no dimension 0"),
        (torch.ones(3, 2), (0, 1), r"`dim` must be one int, not \(0, 1\)"),
        (torch.ones(3, dtype=torch.complex64), 0, "real numbers, not torch.complex64"),
        (torch.ones(3, dtype=torch.bool), 0, "real numbers, not torch.bool"),
        ([1.0, 2.0], 0, "must be a tensor, not list"),
    ],
)
def test_bad_arguments(x, dim, message):
    with pytest.raises(GradsanError, match=message):
        leave_one_out_max(x, dim)
