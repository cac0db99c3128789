"""SoftImpute (Mazumder et al., 2010): matrix completion by soft-thresholded SVD.

It minimises ½ ‖observed(X − Z)‖² + λ ‖Z‖*, by filling X from Z, and setting Z = U (D − λ)₊ V'.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from unskew.tables.fillers import Filler, column_means, sample_rows

_RELATIVE_SHRINKAGES = (0.5, 0.25, 0.12, 0.06)
"""The candidates for λ, as shares of the largest singular value."""
_HELD_OUT_SHARE = 0.1
_ITERATIONS = 30
_MAX_RANK = 64
_MAX_ROWS = 20_000
_ROWS_PER_BLOCK = 256


@dataclass(frozen=True, eq=False)
class SoftImputeFiller(Filler):
    """The column factors of a completed matrix, from which new rows are folded in."""

    means: np.ndarray
    factors: np.ndarray
    """V √(D / λ). At the fixed point, each row is a ridge regression on these, with penalty 1."""

    @classmethod
    def fit(cls, columns: np.ndarray, seed: int) -> Self:
        columns = sample_rows(columns, _MAX_ROWS, seed)
        means = column_means(columns)
        centred = (columns - means).astype(float)
        _, factors = _soft_impute(centred, _choose_shrinkage(centred, seed))
        return cls(means=means, factors=factors)

    def predict(self, columns: np.ndarray) -> np.ndarray:
        factors = self.factors
        predictions = np.empty(columns.shape)
        for start in range(0, len(columns), _ROWS_PER_BLOCK):
            block = slice(start, start + _ROWS_PER_BLOCK)
            centred = columns[block] - self.means
            # Each row is regressed on the factors of its observed columns.
            grams = (factors.T * ~np.isnan(centred)[:, None]) @ factors + np.eye(factors.shape[1])
            projections = np.nan_to_num(centred) @ factors
            row_factors = np.linalg.solve(grams, projections[..., None])[..., 0]
            predictions[block] = row_factors @ factors.T + self.means
        return predictions


def _choose_shrinkage(centred: np.ndarray, seed: int) -> float:
    """Return the λ that best restores a random sample of held-out cells."""
    held_out = np.random.default_rng(seed).random(centred.shape) < _HELD_OUT_SHARE
    training = np.where(held_out, np.nan, centred)
    largest_singular_value = float(np.linalg.norm(np.nan_to_num(centred), 2))
    if largest_singular_value == 0:
        largest_singular_value = 1

    def held_out_error(shrinkage: float) -> float:
        completed, _ = _soft_impute(training, shrinkage)
        return float(np.nansum((completed - centred)[held_out] ** 2))

    candidates = [share * largest_singular_value for share in _RELATIVE_SHRINKAGES]
    return min(candidates, key=held_out_error)


def _soft_impute(centred: np.ndarray, shrinkage: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the low-rank estimate Z, and its column factors."""
    is_missing = np.isnan(centred)
    estimate = np.zeros_like(centred)
    for _ in range(_ITERATIONS):
        filled = np.where(is_missing, estimate, centred)
        # For a tall matrix, the eigenvectors of X'X give V faster than an SVD does.
        eigenvalues, eigenvectors = np.linalg.eigh(filled.T @ filled)
        singular_values = np.sqrt(eigenvalues.clip(1e-12))[-_MAX_RANK:]
        v = eigenvectors[:, -_MAX_RANK:]
        thresholded = (singular_values - shrinkage).clip(0)
        estimate = (filled @ v * (thresholded / singular_values)) @ v.T
    return estimate, v * np.sqrt(thresholded / shrinkage)
