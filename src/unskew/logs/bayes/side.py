"""The state of all users, or of all items, in the sampler."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import block_diag

from unskew.logs.bayes.covariates import Covariates
from unskew.logs.bayes.joint import Rows
from unskew.logs.bayes.layout import Drawn, Half
from unskew.logs.bayes.priors import Regression
from unskew.logs.bayes.vectors import Grouping, draw_vectors


class Side:
    def __init__(
        self,
        covariates: Covariates,
        informing: np.ndarray,
        halves: Sequence[tuple[Half, slice]],
        grouping: Grouping,
        rng: np.random.Generator,
    ) -> None:
        """The priors may read the columns `informing` of the covariates."""
        self.covariates, self._grouping, self._rng = covariates, grouping, rng
        self._copied = np.zeros((len(covariates.groups), halves[-1][1].stop), np.float32)
        self._priors: list[tuple[slice, np.ndarray, Regression]] = []
        for half, span in halves:
            if not isinstance(half, Drawn):
                self._copied[half, span] = np.eye(len(half))
                continue
            read = informing if half.informed else informing[:0]
            size = span.stop - span.start
            prior = Regression(
                covariates.only(read), size, half.variance, correlated=span.start == 0
            )
            self._priors.append((span, read, prior))
        self.free = np.r_[tuple(span for span, _, _ in self._priors)]
        self.vectors = self.means = covariates.known @ self._copied
        self._drawn = False

    @property
    def loading(self) -> np.ndarray:
        """Takes an id's covariates to the prior mean of its whole vector."""
        loading = self._copied.copy()
        for span, read, prior in self._priors:
            loading[read, span] = prior.map
        return loading

    @property
    def precision(self) -> np.ndarray:
        """The prior's, for the `free` columns."""
        return block_diag(*(prior.precision for _, _, prior in self._priors))

    def draw(
        self,
        other: "Side",
        gains: np.ndarray,
        weights: np.ndarray,
        residuals: np.ndarray,
        further: Rows | None = None,
    ) -> None:
        """The priors, and then the vectors. `means` are what those were drawn around."""
        for span, _, prior in self._priors if self._drawn else ():
            prior.draw(np.ascontiguousarray(self.vectors[:, span]), self._rng)
        self._drawn, free = True, self.free
        table = (other.vectors.take(free, 1) * gains[:, None, free]).reshape(-1, len(free))
        moved = residuals
        if further:  # they read the factors alone, which come first
            rest = len(free) - len(further.designs)
            table = np.vstack([table, np.pad(further.designs, ((0, 0), (0, rest)))])
            weights = np.concatenate([weights, further.weights], dtype=np.float32)
            moved = np.concatenate([residuals, further.residuals], dtype=np.float32)
        drawn, means = draw_vectors(
            self._grouping,
            table,
            weights,
            moved,
            self.vectors.take(free, 1),
            self.covariates.known @ self.loading[:, free],
            self.precision,
            self._rng.integers(2**63, size=len(self.vectors)),
        )
        if further:
            residuals[:] = moved[: len(residuals)]
        self.means, at = self.vectors.copy(), 0
        for span, _, _ in self._priors:
            columns = slice(at, at := at + span.stop - span.start)
            self.vectors[:, span], self.means[:, span] = drawn[:, columns], means[:, columns]
