import torch
from torch.testing import assert_close

from unskew.kernels import Pattern
from unskew.nn.sparsity_norm import SparsityNorm

VALUES = torch.tensor([[0.0, torch.nan, 3], [1, 2, 3], [torch.nan] * 3])
MASK = ~VALUES.isnan()
EXPECTED = torch.tensor([[0.0, 0, 9], [2, 4, 6], [0, 0, 0]])


def test_a_measured_zero_counts_and_an_empty_row_stays_zero():
    assert_close(SparsityNorm(k=6)(VALUES, MASK), EXPECTED)


def test_the_sparse_form_equals_the_dense_one(device):
    pattern, _ = Pattern.of(*MASK.numpy().nonzero(), (3, 3), device)
    assert_close(SparsityNorm(k=6)(VALUES[MASK].to(device), pattern).cpu(), EXPECTED[MASK])
