"""What is known of users, or of items, before any label is read."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property, partial
from typing import Self, TypeAlias

import numpy as np
from scipy import sparse

from unskew.logs.data.features import Features
from unskew.logs.data.shards import Shard, Shards
from unskew.logs.data.vocabulary import Vocabulary
from unskew.logs.methods.bayes.exposure_sets import MEMBER, Sets, product

MOST_FEATURES = 64
_IDS_PER_BLOCK = 1 << 12
_Product: TypeAlias = Callable[[np.ndarray], np.ndarray]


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
        projected = product(sets, self.projection)
        projected /= np.sqrt(np.diff(sets.indptr).clip(1), dtype=np.float32)[:, None]
        parts = np.ones_like(counts), np.log1p(counts), projected, features
        covariates = np.hstack(parts, dtype=np.float32)
        covariates -= self.centre
        covariates /= self.scale
        return covariates


@dataclass(frozen=True, eq=False)
class Covariates:
    """Of all ids of one side. Each shard keeps its own ids' rows."""

    groups: np.ndarray
    gram: np.ndarray
    describer: Describer

    @classmethod
    def of(
        cls, sets: Sets, components: np.ndarray, own: np.ndarray, others: np.ndarray
    ) -> tuple[Self, Shards]:
        """`own` and `others` are the features of this side and of the other.

        The shards are pairs: each of `sets`, and its ids' covariates.
        """
        sizes = 1, 1, components.shape[1], others.shape[1], own.shape[1]
        groups = np.repeat(np.arange(len(CovariateGroup)), sizes)
        projection = np.hstack([components, others]) if others.size else components
        plain = Describer(projection, np.zeros(1), np.ones(1), np.quantile(sets.sizes, (0, 1)))
        raw = sets.shards.changed(partial(_described, plain), own)
        means, squares = sum(raw.map(_powers)) / len(own)  # type: ignore[misc]
        centre = (means * (groups != CovariateGroup.LEVEL)).astype(np.float32)
        squares = np.bincount(groups, squares - centre * (2 * means - centre))
        scale = np.sqrt(np.where(squares > 1e-8, squares, 1), dtype=np.float32)[groups]
        known = raw.changed(partial(_standardised, centre, scale))
        gram = np.sum(known.map(_gram_of_known), 0)
        return cls(groups, gram, replace(plain, centre=centre, scale=scale)), known

    def columns(self, *groups: CovariateGroup) -> np.ndarray:
        return np.flatnonzero(np.isin(self.groups, groups))

    @cached_property
    def from_features(self) -> np.ndarray:
        """A ridge regression of all covariates on the level and features, for ids without rows."""
        given = self.columns(CovariateGroup.LEVEL, CovariateGroup.FEATURES)
        ridge = self.gram[np.ix_(given, given)] + np.eye(len(given))
        guess = np.linalg.solve(ridge, self.gram[given])
        guess[:, given] = np.eye(len(given))
        return guess.astype(np.float32)


Described: TypeAlias = tuple[Shard, np.ndarray]


def _described(describer: Describer, shard: Shard, features: np.ndarray) -> Described:
    return shard, describer(shard.matrix(MEMBER, len(describer.projection)), features)


def _powers(described: Described) -> np.ndarray:
    known = described[1]
    return np.stack([known.sum(0, float), np.einsum("ij,ij->j", known, known, dtype=float)])


def _standardised(centre: np.ndarray, scale: np.ndarray, described: Described) -> Described:
    return described[0], (described[1] - centre) / scale


def _gram_of_known(described: Described) -> np.ndarray:
    return _gram(described[1])


def exposure_components(
    of_users: Sets, of_items: Sets, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Matching components of items and of users, which project the other side's sets."""
    # Halfway to even weights, so that the busiest ids do not take all the components.
    by_user, by_item = (
        sets.times(np.ones((sets.shards.width, 1))).clip(1) ** -0.25
        for sets in (of_users, of_items)
    )

    def forth(basis: np.ndarray) -> np.ndarray:
        image = of_users.times(by_item * basis)
        return np.multiply(image, by_user, out=image)

    def back(image: np.ndarray) -> np.ndarray:
        return by_item * of_items.times(np.multiply(image, by_user, out=image))

    items = _leading(forth, back, (len(by_user), len(by_item)), count, rng)
    users = forth(items)
    users /= np.sqrt(np.einsum("ij,ij->j", users, users, dtype=float))
    return items, users


def feature_components(
    features: Features | None, ids: Vocabulary, trained: int, rng: np.random.Generator
) -> np.ndarray:
    """At most 64 dense columns, strongest first, centred and scaled on the `trained` first ids."""
    if not features:
        return np.zeros((len(ids), 0), np.float32)
    matrix = features.matrix(ids).astype(np.float32)
    seen = matrix[:trained]
    dense = matrix @ _leading(seen.dot, seen.T.dot, seen.shape, MOST_FEATURES, rng)
    size = np.square(dense[:trained]).sum(dtype=np.float64)
    dense -= dense[:trained].mean(0, np.float64)
    squares, axes = _axes(dense[:trained], size)
    return dense @ axes / np.float32(np.sqrt(squares.sum() / trained) or 1)


def _leading(
    forth: _Product, back: _Product, shape: tuple[int, int], count: int, rng: np.random.Generator
) -> np.ndarray:
    """Up to `count` right singular vectors of a matrix, from its and its transpose's products."""
    basis = rng.standard_normal((shape[1], min(count, *shape)), np.float32)
    for _ in range(3):
        basis = back(forth(basis))
        squares, axes = _axes(basis)
        basis = basis @ (axes / np.sqrt(squares, dtype=np.float32))
    return basis @ _axes(forth(basis))[1]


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
