"""The heap's lists against a full sort."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from unskew.logs.scorers.top_k import Exclusions, pruned_product, top_k

SCORES = st.lists(st.floats(-9, 9, width=32) | st.just(-np.inf), min_size=1, max_size=30)


@given(SCORES, st.data())
def test_top_k_is_a_stable_sort_without_the_excluded_columns(row, data):
    k = data.draw(st.integers(1, len(row)))
    excluded = data.draw(st.lists(st.integers(0, len(row) - 1)))
    scores = np.array([row], np.float32)
    exclusions = Exclusions(
        np.array([0, len(excluded)], np.int32), np.array(excluded, np.int32), np.zeros(1, np.int32)
    )

    (indices,), (values,) = top_k(scores, k, exclusions)

    by_score = np.argsort(-scores[0], kind="stable")
    expected = [column for column in by_score if column not in excluded and row[column] > -np.inf]
    expected = expected[:k]
    n_empty = k - len(expected)
    assert indices.tolist() == expected + [-1] * n_empty
    assert values.tolist() == [row[column] for column in expected] + [-np.inf] * n_empty
    assert scores[0].tolist() == row


def test_a_list_is_no_longer_than_the_row():
    assert top_k(np.array([[1.0, 3.0, 2.0]]), 5).indices.tolist() == [[1, 2, 0]]


def test_a_pruned_product_keeps_the_largest_entries_of_each_row():
    rng = np.random.default_rng(0)
    matrix = sparse.csr_array((rng.random((120, 40)) < 0.15) * rng.random(40, np.float32))
    exact = (matrix.T @ matrix).toarray()
    is_largest = exact >= np.sort(exact)[:, -5:-4]
    pruned = pruned_product(matrix.T.tocsr(), matrix, 5).toarray()
    assert pruned == pytest.approx(exact * is_largest, abs=1e-5)
