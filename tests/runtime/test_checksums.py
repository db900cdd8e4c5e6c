"""The checksum is made of torch's own operations, so these hold for a device too."""

import itertools

import pytest
import torch

from gradsan.runtime.facts.checksums import checksum, difference

TYPES = [torch.float32, torch.float64, torch.bfloat16, torch.complex64, torch.int64, torch.int8]


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_it_follows_the_values_and_not_their_layout(dtype):
    values = torch.arange(1, 25).view(4, 6).to(dtype)
    assert checksum(values.t()) == checksum(values.t().contiguous())
    assert checksum(values[1:2, 3]) == checksum(values[1, 3])
    others = -values, values.flip(0), values.roll(1), values * 2, values * 0, values[:0]
    assert checksum(values) not in map(checksum, others)


def test_it_notices_a_one_that_moves():
    sums = [checksum(torch.eye(4)[list(rows)]) for rows in itertools.product(range(4), repeat=2)]
    assert len(set(sums)) == len(sums)


@pytest.mark.parametrize("held", [int, torch.tensor])
def test_one_that_is_still_a_tensor_can_be_compared(held):
    assert [difference(torch.tensor(7), held(other)).value for other in (7, 8)] == [0, 1]
