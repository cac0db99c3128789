"""Factor analysis, which can treat zeros as missing."""

from functools import cached_property

import numpy as np
from pydantic import Field

from unskew.core.learner import Trained
from unskew.core.method import Method, Searched
from unskew.counts.coders import Coder, FactorAnalysis, outer
from unskew.counts.data.splits import sample
from unskew.counts.problem import CountsProblem, CountsSettings
from unskew.progress import Progress
from unskew.training.coordinate_search import Guess

_MOST_VALUES = 20_000_000
"""Loadings are learned from a sample of this many values, which is thousands of cells."""
_PRIOR_CELLS = 20
"""A gene's noise is drawn toward the mean noise with the weight of this many cells."""
_LEAST_NOISE = 1e-3


class LowRankSettings(CountsSettings):
    """The settings of factor analysis."""

    rank: int = Field(32, ge=1)
    """How many factors."""
    iterations: int = Field(10, ge=1)
    """Rounds of EM."""
    penalty: Searched = None
    """λ on the factors."""


class LowRank:
    """Factor analysis by EM (Rubin and Thayer, 1982), with a ridge penalty on the loadings.

    x = W·z + μ + ε, where z ~ N(0, I) and each gene's ε has a variance of its own.
    """

    def __init__(self, problem: CountsProblem, settings: LowRankSettings) -> None:
        n_cells, n_genes = problem.shape
        sampled_cells = sample(n_cells, max(1, _MOST_VALUES // n_genes), problem.seed)
        self._problem = problem
        self._values = problem.cells.values[sampled_cells].toarray()
        self._rank = min(settings.rank, *self._values.shape)

    def guesses(self) -> dict[str, Guess]:
        if self._problem.zeros == "missing":
            return {"penalty": Guess(250, 2)}
        return {"penalty": Guess(50, 4)}

    def train(
        self, settings: LowRankSettings, progress: Progress, stop_at: int | None = None
    ) -> Trained[Coder]:
        factors = self._initial_factors
        for iteration in range(settings.iterations):
            factors = self._em_step(factors, settings.penalty or 0)
            progress("iteration", iteration + 1, settings.iterations)
        return Trained(factors)

    @cached_property
    def _initial_factors(self) -> FactorAnalysis:
        """Principal components, by a few rounds of subspace iteration."""
        values = self._values
        means = self._problem.gene_means
        skips_zeros = np.array(self._problem.zeros == "missing")
        if skips_zeros:
            mask = values > 0
        else:
            mask = np.ones_like(values, bool)
        centred = mask * (values - means)

        rng = np.random.default_rng(self._problem.seed)
        basis = rng.standard_normal((len(values), self._rank), np.float32)
        for _ in range(4):
            basis = np.linalg.qr(centred @ (centred.T @ basis))[0]
        loadings = centred.T @ basis / len(values) ** 0.5
        noise = np.full_like(means, max(np.square(centred).sum() / mask.sum(), _LEAST_NOISE))
        return FactorAnalysis(loadings, means, noise, skips_zeros)

    def _em_step(self, factors: FactorAnalysis, penalty: float) -> FactorAnalysis:
        values = self._values
        rank = self._rank
        mask = factors.mask(values)

        # E step: the sum of E[z·zᵀ] over the cells that have each gene. z ends in a 1 for the bias.
        codes, covariance = factors.posterior(values)
        codes = np.hstack([codes, np.ones((len(codes), 1), np.float32)])
        covariance = np.pad(covariance, [(0, 0), (0, 1), (0, 1)]).reshape(len(covariance), -1)
        if factors.skips_zeros:
            moments = mask.T @ (outer(codes) + covariance)
        else:  # all genes share one matrix
            moments = (codes.T @ codes).reshape(1, -1) + len(codes) * covariance
        moments = moments.reshape(-1, rank + 1, rank + 1).astype(np.float64)

        # M step: a ridge regression of each gene on the factors.
        centred = mask * (values - self._problem.gene_means)
        cross_moments = centred.T @ codes
        ridge = np.diag([penalty + 1e-3] * rank + [1])
        if factors.skips_zeros:
            weights = np.linalg.solve(moments + ridge, cross_moments[:, :, None])[:, :, 0]
        else:
            weights = cross_moments @ np.linalg.inv(moments[0] + ridge)

        explained = (weights * (cross_moments + weights @ ridge)).sum(1)
        squared_errors = np.square(centred).sum(0) - explained
        n_observed = moments[:, -1, -1] * np.ones(len(squared_errors))
        prior_errors = _PRIOR_CELLS * squared_errors.sum() / n_observed.sum()
        noise = (squared_errors + prior_errors) / (n_observed + _PRIOR_CELLS)
        return FactorAnalysis(
            decoder=weights[:, :-1].astype(np.float32),
            bias=(self._problem.gene_means + weights[:, -1]).astype(np.float32),
            noise=noise.clip(_LEAST_NOISE).astype(np.float32),
            skips_zeros=factors.skips_zeros,
        )


def _low_rank_bytes(problem: CountsProblem, settings: LowRankSettings) -> float:
    cells, genes = problem.shape
    rank = min(settings.rank, cells, genes)
    cells = min(cells, _MOST_VALUES // genes)
    return 20 * cells * genes + 32 * (cells + genes) * rank**2


LOW_RANK = Method("low-rank", LowRankSettings, LowRank, _low_rank_bytes, "rank", is_baseline=True)
