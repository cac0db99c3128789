"""The state of all users, or of all items, in the sampler."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from unskew.kernels.arrays import (
    Array,
    concatenate,
    multiply_into,
    to_device_of,
    zeros_on_device_of,
)
from unskew.logs.data.shards import Shards
from unskew.logs.methods.bayes import compiled
from unskew.logs.methods.bayes.covariates import Covariates
from unskew.logs.methods.bayes.joint_exposure import ExposureTerm
from unskew.logs.methods.bayes.layout import PartSide, Sampled
from unskew.logs.methods.bayes.priors import NoisePrecision, RegressionPrior
from unskew.logs.methods.bayes.sweep import Block, SweepInputs, draw_block, prior_statistics

_SETTLING_DRAWS = 8
"""Of the priors' parameters, which then suit a start's vectors."""


class Designs(NamedTuple):
    """One side's ids as the other side's regressors, with a row for each source and id."""

    vectors: Array
    row_precision: Array
    arrange: np.ndarray
    """A 0-1 matrix that puts a vector's columns in the designs' order."""


class _PriorScope(NamedTuple):
    covariates: np.ndarray
    """The indices of the covariates that a prior reads."""
    columns: slice
    """The columns of the vectors that it governs."""
    among_sampled: slice
    """Their place among the sampled columns."""


class Side:
    """One side's vectors, noise precisions and priors."""

    changing = "vectors", "noise_precision", "sums", "_priors"

    def __init__(
        self,
        blocks: Shards,
        row_counts: np.ndarray,
        covariates: Covariates,
        prior_covariates: np.ndarray,
        parts: Sequence[tuple[PartSide, slice]],
    ) -> None:
        """`prior_covariates` are the indices of the covariates that the priors may read."""
        self._blocks = blocks
        self.row_counts = row_counts
        self.covariates = covariates

        _, last_columns = parts[-1]
        self._copying = np.zeros((len(covariates.groups), last_columns.stop), np.float32)
        self._priors: list[RegressionPrior] = []
        self._scopes: list[_PriorScope] = []
        for part, columns in parts:
            if isinstance(part, Sampled):
                self._add_prior(part, prior_covariates, columns)
            else:
                self._copying[part, columns] = np.eye(len(part))
        self.sampled_columns = np.r_[tuple(scope.columns for scope in self._scopes)]

        self.vectors = concatenate(blocks.map(partial(_initial_vectors, self._copying)))
        self.means = self.vectors
        self.noise_precision = NoisePrecision(row_counts)
        self.sums: dict[str, np.ndarray] = {}

    def _add_prior(self, part: Sampled, regressors: np.ndarray, columns: slice) -> None:
        if not part.uses_covariates:
            regressors = regressors[:0]
        prior = RegressionPrior(
            gram=self.covariates.gram[np.ix_(regressors, regressors)],
            groups=self.covariates.groups[regressors],
            width=columns.stop - columns.start,
            variance=part.variance,
            correlated=columns.start == 0,  # only the factors are
        )
        start = sum(len(earlier.precision) for earlier in self._priors)
        among_sampled = slice(start, start + len(prior.precision))
        self._priors.append(prior)
        self._scopes.append(_PriorScope(regressors, columns, among_sampled))

    @property
    def coefficients(self) -> np.ndarray:
        """The map from an id's covariates to the prior mean of its whole vector."""
        coefficients = self._copying.copy()
        for scope, prior in zip(self._scopes, self._priors, strict=True):
            coefficients[scope.covariates, scope.columns] = prior.coefficients
        return coefficients

    @property
    def prior_precision(self) -> np.ndarray:
        """The precision matrix of the sampled columns."""
        precision = np.zeros((len(self.sampled_columns), len(self.sampled_columns)))
        for scope, prior in zip(self._scopes, self._priors, strict=True):
            precision[scope.among_sampled, scope.among_sampled] = prior.precision
        return precision

    def start_at(self, vectors: np.ndarray, rng: np.random.Generator) -> None:
        """Take the sampled columns of these vectors, and draw the priors' parameters given them."""
        sampled = to_device_of(self.vectors, vectors[:, self.sampled_columns])
        self.vectors[:, to_device_of(sampled, self.sampled_columns)] = sampled
        for _ in range(_SETTLING_DRAWS):
            coefficients = to_device_of(sampled, self.coefficients[:, self.sampled_columns])
            self.sums = _total(self._blocks.map(partial(_prior_statistics, coefficients), sampled))
            self._draw_priors(rng)
        self.sums = {}  # they were of the coefficients before the last draw

    def designs(
        self, gains: np.ndarray, source_precisions: list[float], sampled_columns: np.ndarray
    ) -> Designs:
        """Scale the vectors by each source's gains, which have the shape sources × columns.

        The columns that the other side samples come first, so that they fill few registers.
        """
        n_ids, n_columns = self.vectors.shape
        is_only_scored = np.count_nonzero(gains, axis=0) > 0
        is_only_scored[sampled_columns] = False
        order = np.append(sampled_columns, np.flatnonzero(is_only_scored))
        padded_width = len(order) + -len(order) % compiled.PADDING
        arrange = np.zeros((n_columns, padded_width), np.float32)
        arrange[order, np.arange(len(order))] = 1

        designs = zeros_on_device_of(self.vectors, len(gains) * n_ids, padded_width)
        for source, source_gains in enumerate(gains):
            scaling = to_device_of(designs, source_gains[:, None] * arrange)
            multiply_into(designs[source * n_ids : (source + 1) * n_ids], self.vectors, scaling)

        by_source = np.array(source_precisions, np.float32)
        row_precision = np.outer(by_source, self.noise_precision.values).ravel()
        return Designs(designs, to_device_of(designs, row_precision), arrange)

    def draw(
        self,
        designs: Designs,
        grade_table: np.ndarray | None,
        n_cells: int,
        exposure: ExposureTerm | None,
        rng: np.random.Generator,
        *,
        with_noise_precision: bool,
        with_statistics: bool,
    ) -> None:
        """Draw the priors' parameters, and then the vectors.

        With `with_statistics`, `means` are the conditional means and `sums` has sums over rows.
        """
        if self.sums:  # the first sweep has none, and keeps the initial priors
            self._draw_priors(rng)

        to_device = partial(to_device_of, self.vectors)
        scatter = np.eye(self.vectors.shape[1])[self.sampled_columns]
        if grade_table is not None:
            grade_table = to_device(grade_table)
        inputs = SweepInputs(
            designs=designs.vectors,
            row_precision=designs.row_precision,
            grade_table=grade_table,
            n_cells=n_cells,
            arrange=to_device(designs.arrange),
            scatter=to_device(scatter),
            coefficients=to_device(self.coefficients[:, self.sampled_columns]),
            precisions=to_device(self._stack_precisions(exposure)),
            noise_shape=self.noise_precision.shape,
            counters=rng.integers(2**32, size=3).tolist(),
            with_statistics=with_statistics,
        )

        standard_gammas = None
        if with_noise_precision:
            standard_gammas = to_device(self.noise_precision.standard_gammas(rng))
        if exposure:
            exposure_multiples = to_device(exposure.multiples)
            exposure_gradients = to_device(exposure.gradients)
        else:
            exposure_multiples = to_device(np.zeros(len(self.row_counts), np.float32))
            exposure_gradients = None
        draws = self._blocks.map(
            partial(draw_block, inputs),
            self.vectors,
            to_device(self.noise_precision.values),
            standard_gammas,
            exposure_multiples,
            exposure_gradients,
        )

        vectors, means, noise_precisions, block_sums = zip(*draws, strict=True)
        self.vectors = concatenate(vectors)
        self.means = self.vectors
        if with_statistics:
            self.means = concatenate(means)
        self.sums = _total(block_sums)
        if with_noise_precision:
            self.noise_precision.update(np.concatenate(noise_precisions), rng)

    def _draw_priors(self, rng: np.random.Generator) -> None:
        for scope, prior in zip(self._scopes, self._priors, strict=True):
            columns = scope.among_sampled
            cross_products = self.sums["cross_products"][scope.covariates, columns]
            squares = self.sums["squares"][columns, columns]
            prior.draw(len(self.row_counts), cross_products, squares, rng)

    def _stack_precisions(self, exposure: ExposureTerm | None) -> np.ndarray:
        prior_precision = self.prior_precision
        exposure_precision = np.zeros_like(prior_precision)
        if exposure:  # it reads only the factors, which come first
            rank = len(exposure.precision)
            exposure_precision[:rank, :rank] = exposure.precision
        return np.stack([prior_precision, exposure_precision])


def _prior_statistics(coefficients: Array, block: Block, sampled: Array) -> dict[str, np.ndarray]:
    return prior_statistics(block, sampled - block.covariates @ coefficients)


def _total(block_sums: Sequence[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {name: np.sum([sums[name] for sums in block_sums], 0) for name in block_sums[0]}


def _initial_vectors(copying: np.ndarray, block: Block) -> Array:
    """Fill in the copied columns. The sampled ones start at zero."""
    return block.covariates @ to_device_of(block.covariates, copying)
