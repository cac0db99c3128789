import numba
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from unskew.kernels import (
    Pattern,
    compiled,
    portable,
    products,
    sampled_product,
    sampled_sum,
    sparse_product,
)
from unskew.training.cpu import tuned_cpu

CPU = torch.device("cpu")


def pattern_of(shape, entries, seed=0, device=CPU, rows=None):
    """Random positions, repeats included, within the given run of rows."""
    rng = np.random.default_rng(seed)
    at = rng.integers(*rows or (0, shape[0]), entries), rng.integers(shape[1], size=entries)
    return Pattern.of(*at, shape, device)[0]


def results(pattern, width, products):
    """The three products, and the gradient of a weighted sum of them for every operand."""
    generator, (n_rows, n_cols) = torch.Generator().manual_seed(0), pattern.shape

    def drawn(*shape):
        return torch.randn(shape, generator=generator).to(pattern.device)

    shapes = (len(pattern),), (n_rows, width), (n_cols, width), (n_rows,), (n_cols,)
    values, left, right, by_row, by_col = operands = [drawn(*s).requires_grad_() for s in shapes]
    outputs = [
        products[0](pattern, values, right),
        products[1](pattern, left, right),
        products[2](pattern, by_row, by_col),
    ]
    total = sum((output * drawn(*output.shape)).sum() for output in outputs)
    return [*outputs, *torch.autograd.grad(total, operands)]


def positions(pattern):
    return pattern.rows.long(), pattern.cols.long()


OURS = sparse_product, sampled_product, sampled_sum
DENSE = (
    lambda p, values, dense: (
        values.new_zeros(p.shape).index_put(positions(p), values, accumulate=True) @ dense
    ),
    lambda p, left, right: (left @ right.T)[positions(p)],
    lambda p, by_row, by_col: (by_row[:, None] + by_col)[positions(p)],
)


def assert_matches_dense(pattern, width):
    assert_close(
        results(pattern, width, OURS), results(pattern, width, DENSE), atol=1e-3, rtol=1e-4
    )


@pytest.fixture(params=[compiled, portable], ids=["numba", "portable"])
def backend(request, monkeypatch):
    monkeypatch.setattr(products, "_backend", lambda _: request.param)


@given(st.tuples(st.integers(1, 30), st.integers(1, 30)), st.integers(0, 200), st.integers(1, 140))
def test_any_shape_matches_the_dense_product(shape, entries, width):
    assert_matches_dense(pattern_of(shape, entries), width)


@pytest.mark.parametrize("rows", [(0, 5), (20, 25), (35, 40)], ids=["first", "middle", "last"])
@pytest.mark.parametrize("width", [3, 64])
def test_empty_rows_give_zeros_wherever_they_lie(backend, rows, width):
    torch.full((40, 64), torch.nan)  # leaves NaN in memory that the next tensor may get
    assert_matches_dense(pattern_of((40, 9), 60, rows=rows), width)


def test_an_operand_of_several_cache_tiles_matches(backend):
    assert_matches_dense(pattern_of((20, 9000), 8000), 70)


def test_the_portable_product_matches_in_chunks(monkeypatch):
    monkeypatch.setattr(products, "_backend", lambda _: portable)
    monkeypatch.setattr(portable, "_GATHERED_FLOATS", 100)
    assert_matches_dense(pattern_of((20, 30), 333), 7)


def test_results_do_not_depend_on_the_number_of_threads():
    pattern = pattern_of((300, 5000), 40_000)
    with tuned_cpu(job_bytes=0):
        alone = results(pattern, 70, OURS)
    with tuned_cpu():
        numba.set_num_threads(numba.config.NUMBA_NUM_THREADS)  # more than one is the parallel loop
        torch.set_num_threads(numba.config.NUMBA_NUM_THREADS)
        assert_close(results(pattern, 70, OURS), alone, atol=0, rtol=0)


def test_a_gpu_matches_the_cpu(cuda):
    on_gpu, on_cpu = (results(pattern_of((90, 70), 2000, device=d), 33, OURS) for d in (cuda, CPU))
    assert_close(on_gpu, on_cpu, check_device=False, atol=1e-3, rtol=1e-4)


def test_a_wrong_shape_never_reaches_the_unchecked_loops():
    pattern = pattern_of((4, 5), 6)
    with pytest.raises(ValueError, match="shape"):
        sampled_product(pattern, torch.ones(4, 2), torch.ones(4, 2))
    with pytest.raises(ValueError, match="exceeds"):
        Pattern.of([0], [5], (4, 5), CPU)


def test_denormals_are_flushed_only_while_training():
    def halved():
        return (torch.full((200_000,), 2e-38) / 4).count_nonzero()

    with tuned_cpu():
        assert halved() == 0
    assert halved() == 200_000


@pytest.mark.parametrize("which", range(3))
def test_second_derivatives_match_finite_differences(which):
    pattern = pattern_of((4, 5), 9)
    shapes = [((9,), (5, 2)), ((4, 2), (5, 2)), ((4,), (5,))][which]
    operands = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    assert torch.autograd.gradgradcheck(lambda *both: OURS[which](pattern, *both), operands)
