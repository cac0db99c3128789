"""SoftImpute (Mazumder et al., 2010): refill the gaps from an SVD with shrunken singular values."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from unskew.tables.fillers import Filler, at_most, column_means

_SHRINKAGES = 0.5, 0.25, 0.12, 0.06
"""As shares of the largest singular value. Cells that are hidden for the purpose choose one."""
_ROUNDS, _MOST_RANK, _MOST_ROWS = 30, 64, 20_000
_ROWS_PER_BLOCK = 256


@dataclass(frozen=True, eq=False)
class SoftImpute(Filler):
    means: np.ndarray
    factors: np.ndarray
    """V √(D / λ). At the fixed point, each row is the unit ridge regression on these."""

    @classmethod
    def fit(cls, columns: np.ndarray, seed: int) -> Self:
        columns = at_most(_MOST_ROWS, columns, seed)
        means = column_means(columns)
        centred = (columns - means).astype(float)
        hidden = np.random.default_rng(seed).random(columns.shape) < 0.1
        thinned, largest = (
            np.where(hidden, np.nan, centred),
            np.linalg.norm(np.nan_to_num(centred), 2),
        )

        def error(shrinkage: float) -> float:
            return float(np.nansum((_complete(thinned, shrinkage)[0] - centred)[hidden] ** 2))

        best = min((share * (largest or 1) for share in _SHRINKAGES), key=error)
        return cls(means, _complete(centred, best)[1])

    def guess(self, columns: np.ndarray) -> np.ndarray:
        guesses, factors = np.empty(columns.shape), self.factors
        for start in range(0, len(columns), _ROWS_PER_BLOCK):
            rows = columns[start : start + _ROWS_PER_BLOCK] - self.means
            grams = (factors.T * ~np.isnan(rows)[:, None]) @ factors + np.eye(factors.shape[1])
            codes = np.linalg.solve(grams, (np.nan_to_num(rows) @ factors)[..., None])[..., 0]
            guesses[start : start + len(rows)] = codes @ factors.T + self.means
        return guesses


def _complete(centred: np.ndarray, shrinkage: float) -> tuple[np.ndarray, np.ndarray]:
    gaps, estimate = np.isnan(centred), np.zeros_like(centred)
    for _ in range(_ROUNDS):
        filled = np.where(gaps, estimate, centred)
        squares, axes = np.linalg.eigh(filled.T @ filled)
        values, axes = np.sqrt(squares.clip(1e-12))[-_MOST_RANK:], axes[:, -_MOST_RANK:]
        shrunken = (values - shrinkage).clip(0)
        estimate = (filled @ axes * (shrunken / values)) @ axes.T
    return estimate, axes * np.sqrt(shrunken / shrinkage)
