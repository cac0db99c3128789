"""What CF-NADE asks of the kernels, beyond the other models."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from unskew.kernels import Pattern, sparse_product


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_a_subset_keeps_its_entries_rows_and_columns(share, device):
    rng = np.random.default_rng(0)
    whole, _ = Pattern.of(rng.integers(2, 9, 30), rng.integers(7, size=30), (11, 7), device)
    kept = torch.tensor(np.flatnonzero(rng.random(30) < share), device=device)
    part = whole.subset(kept)
    assert_close((part.rows, part.cols), (whole.rows[kept], whole.cols[kept]))
    assert part.shape == whole.shape


def test_a_rows_columns_may_come_in_any_order_across_cache_tiles():
    generator = torch.Generator().manual_seed(0)
    cols = torch.randint(20_000, (3, 600), generator=generator, dtype=torch.int32)
    dense = torch.randn(20_000, 64, generator=generator)
    pattern = Pattern((3, 20_000), torch.arange(4) * 600, cols.flatten())
    sums = sparse_product(pattern, torch.ones(1800), dense)
    assert_close(sums, dense[cols].sum(1), atol=1e-3, rtol=0)
