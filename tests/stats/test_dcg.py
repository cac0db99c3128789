"""DCG against values worked out by hand."""

import numpy as np
import pytest

from unskew.stats.dcg import dcg, discount, ideal_dcg


def test_ranks_past_the_cutoff_weigh_nothing():
    assert discount(np.array([1, 3, 4, np.inf]), k=3).tolist() == [1, 0.5, 0, 0]


def test_dcg_discounts_each_gain_by_its_rank():
    assert dcg(np.array([[1, 0, 1], [0, 0, 4]])).tolist() == [1.5, 2]


def test_the_ideal_list_has_all_its_hits_first():
    two_hits = 1 + 1 / np.log2(3)
    assert ideal_dcg(np.array([0, 1, 2, 9]), k=2) == pytest.approx([0, 1, two_hits, two_hits])
