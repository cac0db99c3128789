"""Each step of the sampler, against a dense or a numerical computation of the same."""

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.signal import lfilter
from scipy.special import ndtr, ndtri

from unskew.io.threshold import Threshold
from unskew.kernels.arrays import to_device, to_numpy
from unskew.kernels.batches import PaddedBatches
from unskew.logs.data.tally import Tally
from unskew.logs.methods.bayes import compiled, convergence, portable
from unskew.logs.methods.bayes.fold_in import _gaussian_approximation
from unskew.logs.methods.bayes.likelihoods import Ordinal
from unskew.logs.methods.bayes.priors import NoisePrecision, RegressionPrior
from unskew.logs.methods.bayes.response_scale import ResponseScale
from unskew.logs.methods.bayes.summary import LowRankSum
from unskew.logs.methods.bayes.sweep import Block, SweepInputs, draw_block, draw_residuals

on_both = pytest.mark.parametrize(
    ("backend", "device"),
    [(compiled, None), (portable, torch.device("cpu"))],
    ids=["loops", "torch"],
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@on_both
@pytest.mark.parametrize("size", [1, 3, 16, 31, 37])
def test_each_conditional_is_solved(rng, backend, device, size):
    counts = rng.permutation([0, 0, 1, 5, 63, 64, 65, 300, *range(2, 14)])
    width = 48
    starts = np.append(0, counts.cumsum())
    others = rng.integers(50, size=counts.sum(), dtype="i4")
    table = rng.normal(size=(50, width))
    weights, residuals = rng.random((2, len(others)))
    precisions = np.stack(
        [np.cov(rng.normal(size=(size, 4 * size))).reshape(size, size) for _ in "ab"]
    )
    multiples = rng.random(len(counts))
    gradients, noise = rng.normal(size=(2, len(counts), size))
    rows = PaddedBatches(starts, others, device) if device else compiled.GroupedRows(starts, others)
    arguments = table, weights, residuals, precisions, multiples, gradients, noise
    means, spreads = map(
        to_numpy,
        backend.solve_conditionals(rows, *(to_device(array, device) for array in arguments)),
    )
    for owner, span in enumerate(map(slice, starts[:-1], starts[1:])):
        designs = table[others[span]][:, :size]
        system = (
            precisions[0] + multiples[owner] * precisions[1] + designs.T * weights[span] @ designs
        )
        gradient = gradients[owner] + designs.T @ (weights * residuals)[span]
        assert np.allclose(system @ means[owner], gradient, atol=1e-3)
        assert np.allclose(np.linalg.cholesky(system).T @ spreads[owner], noise[owner], atol=1e-3)

    vectors = rng.normal(size=(len(counts), width))
    scores = to_numpy(
        backend.latent_scores(rows, to_device(vectors, device), to_device(table, device))
    )
    assert np.allclose(scores, (vectors.repeat(counts, 0) * table[others]).sum(1), atol=1e-4)


def test_an_over_relaxed_draw_keeps_the_conditional(rng):
    """Many ids have the same three rows, so they are that many chains on one Gaussian."""
    n_ids = 20_000
    designs = np.pad(rng.normal(size=(3, 2)), ((0, 0), (0, 14))).astype("f4")
    labels = np.array([1, -2, 0.5], "f4")
    rows = compiled.GroupedRows(3 * np.arange(n_ids + 1), np.tile(np.arange(3, dtype="i4"), n_ids))
    block = Block(0, 0, rows, {"label": np.tile(labels, n_ids)}, np.zeros((n_ids, 1), "f4"))
    inputs = SweepInputs(
        designs=designs,
        row_precision=np.ones(3, "f4"),
        grade_table=None,
        n_cells=1,
        arrange=np.eye(2, 16, dtype="f4"),
        scatter=np.eye(2, dtype="f4"),
        coefficients=np.zeros((1, 2), "f4"),
        precisions=np.stack([np.eye(2, dtype="f4")] * 2),
        noise_shape=1,
        counters=[],
        with_statistics=False,
    )
    vectors = np.full((n_ids, 2), 5, "f4")
    for sweep in range(40):
        old = vectors
        vectors = draw_block(
            inputs._replace(counters=[0, 0, 2 * n_ids * sweep]),
            block,
            old,
            noise_precision=np.ones(n_ids, "f4"),
            standard_gammas=None,
            exposure_multiples=np.zeros(n_ids, "f4"),
            exposure_gradients=None,
        ).vectors
    x = designs[:, :2]
    covariance = np.linalg.inv(np.eye(2) + x.T @ x)
    assert vectors.mean(0) == pytest.approx(covariance @ x.T @ labels, abs=0.02)
    assert np.cov(vectors.T) == pytest.approx(covariance, abs=0.02)
    assert np.corrcoef(old[:, 0], vectors[:, 0])[0, 1] < -0.5


@on_both
def test_random_numbers_are_even_independent_and_exactly_normal(backend, device):
    like = to_device(np.zeros(200_000), device)
    uniforms, normals = (
        to_numpy(draw(2**32 - 500, like)) for draw in (backend.uniforms, backend.normals)
    )
    assert stats.kstest(uniforms, "uniform").pvalue > 0.01
    assert max(abs(np.corrcoef(uniforms[:-lag], uniforms[lag:])[0, 1]) for lag in (1, 2, 31)) < 0.01
    assert np.allclose(normals, ndtri(uniforms.astype(float)), atol=1e-5)


@on_both
@pytest.mark.parametrize(
    "bounds", [(-1e6, -9), (-1e6, 1), (-1, 0.5), (2, 2.1), (11, 1e6), (40, 1e6)]
)
def test_truncated_quantiles(backend, device, bounds):
    table = to_device(np.column_stack([(0, 1), np.divide(bounds, 2) + 0.25]), device)
    cells = to_device(np.ones(1500, np.uint8), device)
    means, precisions = (to_device(np.full(1500, value), device) for value in (0.25, 4.0))
    expected = stats.truncnorm.ppf(to_numpy(backend.uniforms(7, means)).astype(float), *bounds)
    drawn = 2 * to_numpy(backend.truncated_normals(7, table, cells, means, precisions))
    assert np.allclose(drawn, expected, atol=1e-3 if bounds[0] < 12 else 0.3)


@on_both
def test_sums_over_rows(rng, backend, device):
    counts = np.array([0, 3, 2500, 0, 17])
    owners = np.arange(5).repeat(counts)
    starts = np.append(0, counts.cumsum())
    others = rng.integers(9, size=len(owners), dtype="i4")
    rows = PaddedBatches(starts, others, device) if device else compiled.GroupedRows(starts, others)
    row_precision = rng.uniform(0.5, 2, 9)
    old, gammas, origins = rng.uniform(0.5, 2, (3, 5))
    values, y = rng.normal(size=(2, len(owners)))
    cells = rng.integers(4, size=len(owners), dtype="u1")

    def placed(*arrays):
        return [to_device(array, device) for array in arrays]

    weights = backend.row_weights(rows, *placed(row_precision, old))
    new = backend.redraw_noise_precision(rows, weights, *placed(values, old, gammas), 3.0)
    expected = gammas / (3 + np.bincount(owners, row_precision[others] * values**2) / 2)
    assert np.allclose(to_numpy(new), expected, rtol=1e-4)
    expected_weights = row_precision[others] * expected[owners]
    assert np.allclose(to_numpy(weights), expected_weights, rtol=1e-4)

    sums = backend.moments(*placed(cells, origins), weights, *placed(values, y))
    x = values - origins[cells]
    by_cell = [np.bincount(cells, expected_weights * term, 5) for term in (1, x, x * x, y, x * y)]
    assert np.allclose(to_numpy(sums), np.column_stack(by_cell), atol=1e-4)


def test_cutpoints_follow_their_posterior(rng):
    scores = rng.normal(size=30).astype("f4")
    deviation = rng.uniform(0.5, 1.5, 30).astype("f4")
    grades = np.searchsorted([-0.5, 0.7], scores + deviation * rng.normal(size=30)).astype("u1")
    likelihood = Ordinal(np.bincount(grades), 30)
    weights = deviation**-2
    start = likelihood.cutpoints
    drawn = []
    for sweep in range(2500):
        bounds = likelihood.grade_table.astype("f4")
        latents = (
            scores + draw_residuals({"cell": grades}, bounds, scores, weights, [30 * sweep])[0]
        )
        positions = (latents - bounds[2, grades]) / bounds[3, grades]
        likelihood.draw(
            compiled.moments(grades, np.zeros(3, "f4"), weights, positions, scores), rng
        )
        drawn.append(likelihood.cutpoints)

    grid = np.stack(np.meshgrid(*[np.linspace(-3, 3, 120)] * 2), -1).reshape(-1, 2)
    grid = grid[grid[:, 0] < grid[:, 1]]
    bounds = np.pad(grid, ((0, 0), (1, 1)), constant_values=((0, 0), (-np.inf, np.inf)))
    below, upto = (ndtr((bounds[:, grades + end] - scores) / deviation) for end in (0, 1))
    density = (upto - below).prod(1) * stats.norm.pdf(grid, start, 2).prod(1) * np.diff(grid)[:, 0]
    mean = np.average(grid, 0, density)
    assert np.mean(drawn, 0) == pytest.approx(mean, abs=0.04)
    assert np.var(drawn, 0) == pytest.approx(np.average((grid - mean) ** 2, 0, density), rel=0.2)


def test_a_prior_learns_its_coefficients_and_its_covariance(rng):
    covariates = rng.normal(size=(3000, 22))
    groups = np.repeat([0, 1], [2, 20])
    weights = np.array([[1, -2], [0.5, 0]])
    covariance = np.array([[0.5, 0.3], [0.3, 1]])
    vectors = covariates[:, :2] @ weights + rng.multivariate_normal([0, 0], covariance, 3000)
    prior = RegressionPrior(covariates.T @ covariates, groups, 2, 0.1, correlated=True)
    for _ in range(20):
        deviations = vectors - covariates @ prior.coefficients
        prior.draw(3000, covariates.T @ deviations, deviations.T @ deviations, rng)
        assert np.abs(np.linalg.inv(prior.precision) - covariance).max() < 0.12
    assert np.abs(prior.coefficients[:2] - weights).max() < 0.12
    assert np.square(prior.coefficients[2:]).mean() < 1e-3


def test_noise_precision_finds_the_noisy_ids_and_how_much_they_differ(rng):
    truth = rng.gamma(4, 1 / 4, 600)
    noise_precision = NoisePrecision(np.full(600, 40))
    squared_errors = rng.chisquare(40, 600) / truth
    for _ in range(30):
        noise_precision.update(
            noise_precision.standard_gammas(rng) / (noise_precision.shape + squared_errors / 2), rng
        )
    assert 3 < noise_precision.shape < 5.5
    assert np.corrcoef(noise_precision.values, truth)[0, 1] > 0.75


@pytest.mark.parametrize("rule", [None, ">=0.3", "<0.3"])
def test_a_thinned_tally_gives_the_scale_of_all_labels(rng, rule):
    labels = rng.normal(size=30_000)
    rule = rule and Threshold.parse(rule)
    tallies = Tally(labels, np.ones(len(labels))), Tally.of(labels, rule)
    exact, thinned = (ResponseScale.of(tally, rule, "ordinal") for tally in tallies)
    assert len(tallies[1].labels) < 5000
    assert np.allclose(thinned.edges, exact.edges, atol=0.01)
    if rule:
        assert (np.take(thinned.values, thinned.encode(labels, rule)) == rule(labels)).all()


def test_the_running_sum_survives_factors_that_turn(rng):
    left = rng.normal(size=(50, 3))
    right = rng.normal(size=(40, 3))
    total = LowRankSum(4)
    for turn in stats.ortho_group.rvs(3, 10, rng):
        total.add((left @ turn).astype(np.float32), (right @ turn).astype(np.float32))
    users, items = total.total()
    assert np.allclose(users @ items.T, 10 * left @ right.T, atol=1e-2)


def test_folding_in_has_the_slope_and_curvature_of_a_grade():
    grades = np.array([0, 1, 2, 2])
    scores = np.array([0.4, -1, 0.2, -6])
    step = 1e-3
    bounds = np.array([-np.inf, -0.5, 0.7, np.inf])
    before, at, after = (
        np.log(np.subtract(*(ndtr((scores + h - bounds[grades + e]) / 1.5) for e in (0, 1))))
        for h in (-step, 0, step)
    )
    weights, residuals = _gaussian_approximation(grades, scores, bounds[1:-1], 1.5**2)
    assert weights == pytest.approx((2 * at - before - after) / step**2, rel=1e-3)
    assert weights * residuals == pytest.approx((after - before) / (2 * step), rel=1e-3)


def test_the_diagnostics_tell_a_settled_chain_from_a_drifting_one(rng):
    settled = lfilter([1], [1, -0.5], rng.normal(size=(1500, 40)), axis=0)
    assert np.median(convergence.effective_sample_size(settled)) == pytest.approx(500, rel=0.15)
    assert convergence.split_r_hat(settled).max() < 1.05
    assert convergence.split_r_hat(settled + np.linspace(0, 3, 1500)[:, None]).min() > 1.1
