"""What is known of users, or of items, before any label is read."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from unskew.logs.data.features import Features
from unskew.logs.data.vocabulary import Vocabulary

MOST_FEATURES = 64
_IDS_PER_BLOCK = 1 << 16


class CovariateGroup(IntEnum):
    LEVEL = 0
    COUNT = 1
    EXPOSURE = 2
    """The leading components of the set of items that a user logged, or the reverse."""
    COMPANY = 3
    """The features of that set."""
    FEATURES = 4


@dataclass(frozen=True, eq=False)
class Describer:
    """Turns exposure sets and features into covariates. A group's rows have a mean square of 1."""

    projection: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    counts: np.ndarray
    """The least and the most in training. No prior knows what lies beyond them."""

    def __call__(self, sets: sparse.csr_array, features: np.ndarray) -> np.ndarray:
        counts = np.diff(sets.indptr).clip(*self.counts).astype(np.float32)[:, None]
        parts = np.ones_like(counts), np.log1p(counts), _weighted(sets) @ self.projection, features
        covariates = np.hstack(parts, dtype=np.float32)
        covariates -= self.centre
        covariates /= self.scale
        return covariates


@dataclass(frozen=True, eq=False)
class Covariates:
    known: np.ndarray
    """A row for each id that has training rows."""
    groups: np.ndarray
    describer: Describer

    @classmethod
    def of(
        cls,
        sets: sparse.csr_array,
        components: np.ndarray,
        own: np.ndarray,
        others: np.ndarray,
    ) -> Self:
        """`own` and `others` are the features of this side and of the other."""
        sizes = 1, 1, components.shape[1], others.shape[1], own.shape[1]
        groups, projection = (
            np.repeat(np.arange(len(CovariateGroup)), sizes),
            np.hstack([components, others]),
        )
        counts = np.quantile(np.diff(sets.indptr), (0, 1))
        known = Describer(projection, np.zeros(1), np.ones(1), counts)(sets, own)
        centre = (known.mean(0, np.float64) * (groups != CovariateGroup.LEVEL)).astype(np.float32)
        known -= centre
        squares = np.bincount(groups, np.einsum("ij,ij->j", known, known)) / len(known)
        scale = np.sqrt(np.where(squares > 1e-8, squares, 1), dtype=np.float32)[groups]
        known /= scale
        return cls(known, groups, Describer(projection, centre, scale, counts))

    @cached_property
    def gram(self) -> np.ndarray:
        return _gram(self.known)

    def columns(self, *groups: CovariateGroup) -> np.ndarray:
        return np.flatnonzero(np.isin(self.groups, groups))

    def only(self, columns: np.ndarray) -> Self:
        if len(columns) == len(self.groups):
            return self
        return replace(self, known=self.known[:, columns], groups=self.groups[columns])

    @cached_property
    def from_features(self) -> np.ndarray:
        """A ridge regression of all covariates on the level and features, for ids without rows."""
        given = self.columns(CovariateGroup.LEVEL, CovariateGroup.FEATURES)
        ridge = self.gram[np.ix_(given, given)] + np.eye(len(given))
        guess = np.linalg.solve(ridge, self.gram[given])
        guess[:, given] = np.eye(len(given))
        return guess.astype(np.float32)


def _weighted(sets: sparse.csr_array) -> sparse.csr_array:
    """Each member of a set weighs its own strength over √count."""
    counts = np.diff(sets.indptr)
    weights = np.repeat(1 / np.sqrt(counts.clip(1), dtype=np.float32), counts)
    return sparse.csr_array((weights * sets.data, sets.indices, sets.indptr), sets.shape)


def exposure_components(
    sets: sparse.csr_array, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Matching components of items and of users, which project the other side's sets."""
    # Halfway to even weights, so that the busiest ids do not take all the components.
    by_user, by_item = (sparse.diags_array(sets.sum(axis).clip(1) ** -0.25) for axis in (1, 0))
    evened = (by_user @ sets @ by_item).astype(np.float32)
    items = _leading(evened, count, rng)
    users = evened @ items
    return items, users / np.linalg.norm(users, axis=0)


def feature_components(
    features: Features | None, ids: Vocabulary, trained: int, rng: np.random.Generator
) -> np.ndarray:
    """At most 64 dense columns, strongest first, centred and scaled on the `trained` first ids."""
    if not features:
        return np.zeros((len(ids), 0), np.float32)
    matrix = features.matrix(ids).astype(np.float32)
    dense = matrix @ _leading(matrix[:trained], MOST_FEATURES, rng)
    size = np.square(dense[:trained]).sum(dtype=np.float64)
    dense -= dense[:trained].mean(0, np.float64)
    squares, axes = _axes(dense[:trained], size)
    return dense @ axes / np.float32(np.sqrt(squares.sum() / trained) or 1)


def _leading(matrix: sparse.csr_array, count: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `count` right singular vectors, by subspace iteration from a random start."""
    basis = rng.standard_normal((matrix.shape[1], min(count, *matrix.shape)), np.float32)
    for _ in range(3):
        basis = matrix.T @ (matrix @ basis)
        squares, axes = _axes(basis)
        basis = basis @ (axes / np.sqrt(squares, dtype=np.float32))
    return basis @ _axes(matrix @ basis)[1]


def _axes(dense: np.ndarray, size: float = 0) -> tuple[np.ndarray, np.ndarray]:
    """Sums of squares along the principal axes, falling, and those axes. Noise is left out."""
    squares, axes = np.linalg.eigh(_gram(dense))
    kept = np.flatnonzero(squares > 1e-11 * max(size, squares.max(initial=0)))[::-1]
    return squares[kept], axes[:, kept].astype(np.float32)


def _gram(dense: np.ndarray) -> np.ndarray:
    gram = np.zeros((dense.shape[1],) * 2)
    for start in range(0, len(dense), _IDS_PER_BLOCK):
        block = dense[start : start + _IDS_PER_BLOCK].astype(np.float64)
        gram += block.T @ block
    return gram
