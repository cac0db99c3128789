"""The two simple methods: each gene's mean, and a low-rank model around it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydantic import Field

from unskew.core.learner import Learner, Trained
from unskew.core.method import Method, Searched
from unskew.counts.coders import Coder, Constant, Factors, outer
from unskew.counts.data.splits import sample
from unskew.counts.problem import CountsProblem, CountsSettings
from unskew.progress import Progress
from unskew.training.coordinate_search import Guess

_MOST_VALUES = 20_000_000
"""Loadings are learned from this many, which is thousands of cells for each."""
_PRIOR_CELLS = 20
"""A gene's noise is drawn toward the mean noise with the weight of this many cells."""
_LEAST_NOISE = 1e-3


@dataclass(frozen=True)
class GeneMean(Learner[Coder]):
    problem: CountsProblem
    settings: CountsSettings

    def train(
        self, settings: CountsSettings, progress: Progress, stop_at: int | None = None
    ) -> Trained[Coder]:
        means = self.problem.gene_means
        return Trained(Constant(np.zeros((len(means), 0), np.float32), means))


class LowRankSettings(CountsSettings):
    rank: int = Field(32, ge=1)
    """How many factors."""
    iterations: int = Field(10, ge=1)
    """Rounds of EM."""
    penalty: Searched = None
    """λ on the factors."""


class LowRank:
    """Factor analysis by EM, with a ridge penalty on the loadings."""

    def __init__(self, problem: CountsProblem, settings: LowRankSettings) -> None:
        self._problem, (cells, genes) = problem, problem.shape
        some = sample(cells, max(1, _MOST_VALUES // genes), problem.seed)
        self._values = problem.cells.values[some].toarray()
        self._rank = min(settings.rank, *self._values.shape)

    def guesses(self) -> dict[str, Guess]:
        return {"penalty": Guess(250, 2) if self._problem.zeros == "missing" else Guess(50, 4)}

    def train(
        self, settings: LowRankSettings, progress: Progress, stop_at: int | None = None
    ) -> Trained[Coder]:
        factors = self._start
        for iteration in range(settings.iterations):
            factors = self._improved(factors, settings.penalty or 0)
            progress("iteration", iteration + 1, settings.iterations)
        return Trained(factors)

    @cached_property
    def _start(self) -> Factors:
        """Principal components, by a few rounds of subspace iteration."""
        values, means = self._values, self._problem.gene_means
        skips_zeros = np.array(self._problem.zeros == "missing")
        mask = values > 0 if skips_zeros else np.ones_like(values, bool)
        centred, rng = mask * (values - means), np.random.default_rng(self._problem.seed)
        cells = rng.standard_normal((len(values), self._rank), np.float32)
        for _ in range(4):
            cells = np.linalg.qr(centred @ (centred.T @ cells))[0]
        noise = np.full_like(means, max(np.square(centred).sum() / mask.sum(), _LEAST_NOISE))
        return Factors(centred.T @ cells / len(values) ** 0.5, means, noise, skips_zeros)

    def _improved(self, factors: Factors, penalty: float) -> Factors:
        values, rank, mask = self._values, self._rank, factors.mask(self._values)
        codes, covariance = factors.posterior(values)
        codes = np.hstack([codes, np.ones((len(codes), 1), np.float32)])  # for the bias
        spread = np.pad(covariance, [(0, 0), (0, 1), (0, 1)]).reshape(len(covariance), -1)
        if factors.skips_zeros:
            moments = mask.T @ (outer(codes) + spread)
        else:
            moments = (codes.T @ codes).reshape(1, -1) + len(codes) * spread
        moments = moments.reshape(-1, rank + 1, rank + 1).astype(np.float64)
        centred = mask * (values - self._problem.gene_means)
        pull, ridge = centred.T @ codes, np.diag([penalty + 1e-3] * rank + [1])
        if factors.skips_zeros:
            solved = np.linalg.solve(moments + ridge, pull[:, :, None])[:, :, 0]
        else:
            solved = pull @ np.linalg.inv(moments[0] + ridge)
        misfit = np.square(centred).sum(0) - (solved * (pull + solved @ ridge)).sum(1)
        seen = moments[:, -1, -1] * np.ones(len(misfit))
        noise = (misfit + _PRIOR_CELLS * misfit.sum() / seen.sum()) / (seen + _PRIOR_CELLS)
        parts = solved[:, :-1], self._problem.gene_means + solved[:, -1], noise.clip(_LEAST_NOISE)
        decoder, bias, noise = (part.astype(np.float32) for part in parts)
        return Factors(decoder, bias, noise, factors.skips_zeros)


def _low_rank_bytes(problem: CountsProblem, settings: LowRankSettings) -> float:
    cells, genes = problem.shape
    cells, rank = min(cells, _MOST_VALUES // genes), min(settings.rank, cells, genes)
    return 20 * cells * genes + 32 * (cells + genes) * rank**2


GENE_MEAN = Method("gene-mean", CountsSettings, GeneMean, simple=True)
LOW_RANK = Method("low-rank", LowRankSettings, LowRank, _low_rank_bytes, "rank", simple=True)
