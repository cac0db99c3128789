"""The blocked Gibbs sampler. `learner` states its model."""

import numpy as np

from unskew.kernels.arrays import to_device_of, to_numpy
from unskew.logs.data.shards import Rows
from unskew.logs.methods.bayes.joint_exposure import ITEMS, USERS, JointExposure
from unskew.logs.methods.bayes.layout import Part
from unskew.logs.methods.bayes.likelihoods import Gaussian, Ordinal
from unskew.logs.methods.bayes.side import Side
from unskew.logs.methods.bayes.sources import Sources
from unskew.logs.methods.bayes.sweep import draw_residuals

_GAIN_PRIOR_SCALE = 0.07
"""Around a mean of 1 for a sampled part, and around 0 for a standardised product of covariates."""
_RANDOM_SOURCE = 1
_MOST_GAIN_DRAWS = 6
_ROWS_PER_GAIN_DRAW = 10
"""For each random row. The repeated draws then take a small part of a sweep."""


class Chain:
    """The state of the Markov chain. The last source is the one whose labels are predicted."""

    changing = "users", "items", "likelihoods", "_part_gains", "_joint", "_rng"

    def __init__(
        self,
        sources: Sources,
        cell_counts: np.ndarray,
        parts: list[Part],
        users: Side,
        items: Side,
        joint: JointExposure | None,
        rng: np.random.Generator,
    ) -> None:
        """`cell_counts` comes from `Sources.count_by_cell`."""
        self.sources = sources
        self.parts = parts
        self.users = users
        self.items = items
        self._joint = joint
        self._rng = rng

        self._part_of_column = np.arange(len(parts)).repeat([part.width for part in parts])
        self._gain_prior_means = np.array([part.is_sampled for part in parts], np.float32)
        log_gains = np.array([part.in_log for part in parts], np.float32)
        self._part_gains = np.stack([log_gains, self._gain_prior_means])[: len(sources.scales)]

        n_rows, n_examined = cell_counts
        self.likelihoods: list[Gaussian | Ordinal] = []
        for scale, cells in zip(sources.scales, sources.cells, strict=True):
            if scale.gaussian:
                self.likelihoods.append(Gaussian(scale, n_rows[cells]))
            else:
                self.likelihoods.append(Ordinal(n_rows[cells], n_examined[cells].sum()))

    @property
    def gains(self) -> np.ndarray:
        """A copy of the gains, of shape sources × columns."""
        return self._part_gains[:, self._part_of_column]

    @property
    def propensity_moments(self) -> np.ndarray:
        """The last sweep's input to `PropensityResiduals.selection_bias`."""
        return self.users.sums["propensity_moments"]

    @property
    def centre(self) -> float:
        """The latent score at which predictions rise fastest.

        Scores and cutpoints can drift together, so only scores relative to this are identified.
        """
        cutpoints = self.likelihoods[-1].cutpoints
        if not len(cutpoints):
            return 0.0
        return np.average(cutpoints, weights=np.diff(self.sources.scales[-1].values))

    def start_gains_at(self, gains: np.ndarray) -> None:
        """Take a random sample's gains, by column, whose level is relative to the `centre`."""
        if self.sources.random:
            self._part_gains[_RANDOM_SOURCE, self._part_of_column] = gains
            self._part_gains[_RANDOM_SOURCE, -1] += self.centre

    def sweep(self) -> None:
        """Draw every variable once: the gains, the items, the users, and the likelihoods."""
        if self.sources.random:
            self._draw_gains_repeatedly(self.sources.random)
        if self._joint:
            self._joint.draw_gain(
                to_numpy(self.users.vectors), to_numpy(self.items.vectors), self._rng
            )

        self._draw_side(ITEMS, self.items, self.users)
        self._draw_side(USERS, self.users, self.items)

        cell_moments = self.users.sums["cell_moments"]
        for likelihood, cells in zip(self.likelihoods, self.sources.cells, strict=True):
            likelihood.draw(cell_moments[cells], self._rng)

    def _draw_side(self, index: int, side: Side, other_side: Side) -> None:
        exposure = None
        if self._joint:
            exposure = self._joint.term(index, to_numpy(side.vectors), to_numpy(other_side.vectors))
        source_precisions = [likelihood.precision for likelihood in self.likelihoods]
        side.draw(
            other_side.designs(self.gains, source_precisions, side.sampled_columns),
            self._grade_table,
            self.sources.n_cells,
            exposure,
            self._rng,
            # Binary labels cannot tell an id's noise from the length of its vector.
            with_noise_precision=self.sources.scales[0].name != "binary",
            with_statistics=index == USERS,
        )

    @property
    def _grade_table(self) -> np.ndarray | None:
        tables = [
            likelihood.grade_table
            for likelihood in self.likelihoods
            if isinstance(likelihood, Ordinal)
        ]
        if not tables:
            return None
        return np.hstack(tables, dtype=np.float32)

    def _draw_gains_repeatedly(self, random: Rows) -> None:
        """The gains move slowly, and a few random rows let them be drawn often at little cost."""
        design = self._part_scores(random)
        weights = self.users.noise_precision.values[random.ids]
        weights *= self.items.noise_precision.values[random.others]
        weights *= self.likelihoods[_RANDOM_SOURCE].precision
        affordable = self.users.row_counts.sum() // (_ROWS_PER_GAIN_DRAW * len(random.ids))
        for _ in range(min(max(affordable, 1), _MOST_GAIN_DRAWS)):
            self._draw_gains(random, design, weights)

    def _draw_gains(self, random: Rows, design: np.ndarray, weights: np.ndarray) -> None:
        """Regress the random rows' latent values on the parts of their latent scores."""
        old_gains = self._part_gains[_RANDOM_SOURCE].copy()
        counters = self._rng.integers(2**32, size=2).tolist()
        residuals, weights = draw_residuals(
            random.columns, self._grade_table, design @ old_gains, weights, counters
        )

        design = design.astype(np.float64)
        prior_precisions = self._draw_gain_precisions(design, old_gains)
        weighted_design = design.T * weights
        factor = np.linalg.cholesky(weighted_design @ design + np.diag(prior_precisions))
        gradient = weighted_design @ residuals
        gradient += prior_precisions * (self._gain_prior_means - old_gains)
        whitened = np.linalg.solve(factor, gradient) + self._rng.standard_normal(len(old_gains))
        self._part_gains[_RANDOM_SOURCE] += np.linalg.solve(factor.T, whitened)

    def _part_scores(self, rows: Rows) -> np.ndarray:
        """Return each part's term of the rows' latent scores, of shape rows × parts."""
        products = self.users.vectors[to_device_of(self.users.vectors, rows.ids)]
        products *= self.items.vectors[to_device_of(products, rows.others)]
        column_to_part = np.eye(len(self.parts))[self._part_of_column]
        return to_numpy(products @ to_device_of(products, column_to_part))

    def _draw_gain_precisions(self, design: np.ndarray, gains: np.ndarray) -> np.ndarray:
        """Draw the precisions that make each gain's prior a Student's t of two degrees of freedom.

        A few random rows then leave the gains at their prior means, and many can move them far.
        """
        mean_squares = np.where(self._gain_prior_means, 1, np.square(design).mean(0) + 0.01)
        squares = 2 * _GAIN_PRIOR_SCALE**2 + mean_squares * (gains - self._gain_prior_means) ** 2
        precisions = mean_squares * self._rng.gamma(1.5, 2 / squares)
        precisions[-1] = 1  # the level has a wide normal prior
        return precisions
