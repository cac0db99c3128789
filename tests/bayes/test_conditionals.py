"""Each step of the sampler, against a dense or a numerical computation of the same."""

import numpy as np
import pytest
from scipy import sparse, stats
from scipy.signal import lfilter
from scipy.special import ndtr

from unskew.logs.bayes import convergence, normal
from unskew.logs.bayes.covariates import CovariateGroup, Covariates
from unskew.logs.bayes.folding import _as_normal
from unskew.logs.bayes.likelihoods import Ordinal
from unskew.logs.bayes.priors import Regression, Steadiness
from unskew.logs.bayes.scale import ResponseScale
from unskew.logs.bayes.summary import LowRankSum
from unskew.logs.bayes.vectors import Grouping, draw_vectors


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(("size", "rows"), [(1, 0), (3, 5), (16, 64), (37, 150)])
def test_a_vector_is_drawn_from_its_conditional(rng, size, rows):
    copies = 3000
    table, weights, labels = rng.normal(size=(rows, size)), rng.random(rows), rng.normal(size=rows)
    old, centre = rng.normal(size=(2, size))
    prior = np.cov(rng.normal(size=(size, 3 * size + 3))).reshape(size, size)
    precision = prior + table.T * weights @ table
    mean = np.linalg.solve(precision, prior @ centre + table.T @ (weights * labels))

    ids, designs = np.tile(np.arange(copies), rows), np.arange(rows).repeat(copies)
    residuals = (labels - table @ old)[designs].astype(np.float32)
    drawn, means = draw_vectors(
        Grouping.of(ids, designs, copies),
        table,
        weights[designs].astype(np.float32),
        residuals,
        *(np.tile(vector, (copies, 1)) for vector in (old, centre)),
        prior,
        rng.integers(2**63, size=copies),
    )
    assert np.abs(means - mean).max() < 1e-4
    whitened = (drawn - mean) @ np.linalg.cholesky(precision)
    assert np.abs(whitened.T @ whitened / copies - np.eye(size)).max() < 0.1
    assert np.allclose(residuals, (labels[:, None] - table @ drawn.T).ravel(), atol=1e-4)


@pytest.mark.parametrize("bounds", [(-np.inf, -9), (-np.inf, 1), (-1, 0.5), (2, 2.1), (12, np.inf)])
@pytest.mark.parametrize("share", [0.001, 0.4, 0.99])
def test_truncated_quantiles(bounds, share):
    expected = stats.truncnorm.ppf(share, *bounds)
    assert normal.truncated(*map(float, bounds), share) == pytest.approx(expected, abs=1e-6)


def test_cutpoints_follow_their_posterior(rng):
    appeal, deviation = rng.normal(size=30), rng.uniform(0.5, 1.5, 30)
    grades = np.searchsorted([-0.5, 0.7], appeal + deviation * rng.normal(size=30))
    likelihood = Ordinal(ResponseScale(1, [1, 2], [0, 1, 2]), grades.astype(np.uint8))
    start, residuals, drawn = likelihood.cutpoints, -appeal.astype(np.float32), []
    for _ in range(2500):
        likelihood.draw(residuals, (deviation**-2).astype(np.float32), rng)
        drawn.append(likelihood.cutpoints)
    assert np.allclose(likelihood.latents - residuals, appeal, atol=1e-3)

    grid = np.stack(np.meshgrid(*[np.linspace(-3, 3, 120)] * 2), -1).reshape(-1, 2)
    grid = grid[grid[:, 0] < grid[:, 1]]
    bounds = np.pad(grid, ((0, 0), (1, 1)), constant_values=((0, 0), (-np.inf, np.inf)))
    below, upto = (ndtr((bounds[:, grades + end] - appeal) / deviation) for end in (0, 1))
    density = (upto - below).prod(1) * stats.norm.pdf(grid, start, 2).prod(1) * np.diff(grid)[:, 0]
    mean = np.average(grid, 0, density)
    assert np.mean(drawn, 0) == pytest.approx(mean, abs=0.04)
    assert np.var(drawn, 0) == pytest.approx(np.average((grid - mean) ** 2, 0, density), rel=0.2)


def test_a_prior_learns_its_map_and_ignores_idle_facts(rng):
    sets, features = (
        sparse.random_array((3000, 20), density=0.3, rng=rng),
        rng.normal(size=(3000, 2)),
    )
    facts = Covariates.of(sets.tocsr(), np.eye(20), features, np.zeros((20, 0)))
    used, idle = facts.columns(CovariateGroup.FEATURES), facts.columns(CovariateGroup.EXPOSURE)
    weights, covariance = np.array([[1, -2], [0.5, 0]]), np.array([[0.5, 0.3], [0.3, 1]])
    vectors = facts.known[:, used] @ weights + rng.multivariate_normal([0, 0], covariance, 3000)
    prior = Regression(facts, 2, 0.1, correlated=True)
    for _ in range(20):
        prior.draw(vectors.astype(np.float32), rng)
    assert np.abs(prior.map[used] - weights).max() < 0.12
    assert np.abs(np.linalg.inv(prior.precision) - covariance).max() < 0.1
    assert np.square(prior.map[idle]).mean() < 0.05


def test_steadiness_finds_the_noisy_ids_and_how_much_they_differ(rng):
    truth, ids = rng.gamma(4, 1 / 4, 600), np.arange(600, dtype=np.int32).repeat(40)
    residuals = rng.normal(0, truth[ids] ** -0.5).astype(np.float32)
    steadiness, weights = Steadiness(ids, 600), np.ones(len(ids), np.float32)
    for _ in range(80):
        steadiness.draw(residuals, weights, rng)
    assert 3 < steadiness.shape < 5.5
    assert np.corrcoef(steadiness.values, truth)[0, 1] > 0.75
    assert np.allclose(weights, steadiness.values[ids], rtol=1e-3)


def test_the_running_sum_survives_factors_that_turn(rng):
    left, right, total = rng.normal(size=(50, 3)), rng.normal(size=(40, 3)), LowRankSum(4)
    for turn in stats.ortho_group.rvs(3, 10, rng):
        total.add((left @ turn).astype(np.float32), (right @ turn).astype(np.float32))
    users, items = total.total()
    assert np.allclose(users @ items.T, 10 * left @ right.T, atol=1e-2)


def test_folding_in_has_the_slope_and_curvature_of_a_grade():
    grades, appeal, step = np.array([0, 1, 2, 2]), np.array([0.4, -1, 0.2, -6]), 1e-3
    bounds = np.array([-np.inf, -0.5, 0.7, np.inf])
    before, at, after = (
        np.log(np.subtract(*(ndtr((appeal + h - bounds[grades + e]) / 1.5) for e in (0, 1))))
        for h in (-step, 0, step)
    )
    weights, residuals = _as_normal(grades, appeal, bounds[1:-1], 1.5**2)
    assert weights == pytest.approx((2 * at - before - after) / step**2, rel=1e-3)
    assert weights * residuals == pytest.approx((after - before) / (2 * step), rel=1e-3)


def test_the_diagnostics_tell_a_settled_chain_from_a_drifting_one(rng):
    settled = lfilter([1], [1, -0.5], rng.normal(size=(1500, 40)), axis=0)
    assert np.median(convergence.effective_draws(settled)) == pytest.approx(500, rel=0.15)
    assert convergence.split_r_hat(settled).max() < 1.05
    assert convergence.split_r_hat(settled + np.linspace(0, 3, 1500)[:, None]).min() > 1.1
