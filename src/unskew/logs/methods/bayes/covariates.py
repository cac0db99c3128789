"""The covariates of the priors: what is known of a user or an item before any label is read."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property, partial
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from scipy import sparse

from unskew.logs.data.features import Features
from unskew.logs.data.shards import Shard, Shards
from unskew.logs.data.vocabulary import Vocabulary
from unskew.logs.methods.bayes.exposure_sets import MEMBERSHIP, ExposureSets, sum_over_sets

MAX_FEATURE_COMPONENTS = 64
_POWER_ITERATIONS = 3
_IDS_PER_BLOCK = 1 << 12

_LinearMap: TypeAlias = Callable[[np.ndarray], np.ndarray]


class CovariateGroup(IntEnum):
    """The kinds of covariate, in the order of their columns. Each is shrunk by its own factor."""

    INTERCEPT = 0
    COUNT = 1
    """The logarithm of the size of the id's exposure set."""
    EXPOSURE = 2
    """The leading singular components of that set."""
    EXPOSURE_FEATURES = 3
    """The features of that set's members."""
    FEATURES = 4
    """The id's own features."""


@dataclass(frozen=True, eq=False)
class CovariateEncoder:
    """Turns exposure sets and features into covariates. Each group has a mean squared norm of 1."""

    projection: np.ndarray
    """The components and the features of the other side's ids."""
    centre: np.ndarray
    scale: np.ndarray
    counts: np.ndarray
    """The smallest and the largest size of a set in training. The count is clipped to them."""

    def __call__(self, sets: sparse.csr_array, features: np.ndarray) -> np.ndarray:
        sizes = np.diff(sets.indptr)
        counts = sizes.clip(*self.counts).astype(np.float32)[:, None]
        projected = sum_over_sets(sets, self.projection)
        projected /= np.sqrt(sizes.clip(1), dtype=np.float32)[:, None]

        columns = np.ones_like(counts), np.log1p(counts), projected, features
        covariates = np.hstack(columns, dtype=np.float32)
        covariates -= self.centre
        covariates /= self.scale
        return covariates


class EncodedShard(NamedTuple):
    """A shard with the covariates of its ids."""

    shard: Shard
    covariates: np.ndarray


@dataclass(frozen=True, eq=False)
class Covariates:
    """A summary of one side's covariates. Their values stay with the shards."""

    groups: np.ndarray
    """The `CovariateGroup` of each column."""
    gram: np.ndarray
    encoder: CovariateEncoder

    @classmethod
    def of(
        cls,
        sets: ExposureSets,
        other_components: np.ndarray,
        features: np.ndarray,
        other_features: np.ndarray,
    ) -> tuple[Self, Shards]:
        """Encode and standardise a side's covariates. Also returns them, as `EncodedShard`s."""
        widths = 1, 1, other_components.shape[1], other_features.shape[1], features.shape[1]
        groups = np.repeat(np.arange(len(CovariateGroup)), widths)
        projection = other_components
        if other_features.size:
            projection = np.hstack([other_components, other_features])
        unscaled_encoder = CovariateEncoder(
            projection, centre=np.zeros(1), scale=np.ones(1), counts=np.quantile(sets.sizes, (0, 1))
        )
        unscaled = sets.shards.transform(partial(_encode, unscaled_encoder), features)

        means, mean_squares = sum(unscaled.map(_sums_and_squares)) / len(features)  # type: ignore[misc]
        centre = (means * (groups != CovariateGroup.INTERCEPT)).astype(np.float32)
        variances = np.bincount(groups, mean_squares - centre * (2 * means - centre))
        scale = np.sqrt(np.where(variances > 1e-8, variances, 1), dtype=np.float32)[groups]

        shards = unscaled.transform(partial(_standardise, centre, scale))
        gram = np.sum(shards.map(_shard_gram), 0)
        return cls(groups, gram, replace(unscaled_encoder, centre=centre, scale=scale)), shards

    def columns(self, *groups: CovariateGroup) -> np.ndarray:
        """Return the indices of these groups' covariates."""
        return np.flatnonzero(np.isin(self.groups, groups))

    @cached_property
    def from_features(self) -> np.ndarray:
        """Ridge weights from the intercept and features to all covariates, for ids without rows."""
        observed = self.columns(CovariateGroup.INTERCEPT, CovariateGroup.FEATURES)
        penalised_gram = self.gram[np.ix_(observed, observed)] + np.eye(len(observed))
        weights = np.linalg.solve(penalised_gram, self.gram[observed])
        weights[:, observed] = np.eye(len(observed))
        return weights.astype(np.float32)


def _encode(encoder: CovariateEncoder, shard: Shard, features: np.ndarray) -> EncodedShard:
    sets = shard.matrix(MEMBERSHIP, len(encoder.projection))
    return EncodedShard(shard, encoder(sets, features))


def _sums_and_squares(encoded: EncodedShard) -> np.ndarray:
    values = encoded.covariates
    return np.stack([values.sum(0, float), np.einsum("ij,ij->j", values, values, dtype=float)])


def _standardise(centre: np.ndarray, scale: np.ndarray, encoded: EncodedShard) -> EncodedShard:
    return EncodedShard(encoded.shard, (encoded.covariates - centre) / scale)


def _shard_gram(encoded: EncodedShard) -> np.ndarray:
    return _gram(encoded.covariates)


def exposure_components(
    user_sets: ExposureSets, item_sets: ExposureSets, n_components: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the items' and the users' singular vectors of the matrix of logged pairs."""
    user_weights = _degree_weights(user_sets)
    item_weights = _degree_weights(item_sets)

    def multiply(item_basis: np.ndarray) -> np.ndarray:
        image = user_sets.times(item_weights * item_basis)
        image *= user_weights
        return image

    def multiply_transposed(image: np.ndarray) -> np.ndarray:
        image *= user_weights  # in place, since it is large and not used again
        return item_weights * item_sets.times(image)

    shape = len(user_weights), len(item_weights)
    item_components = _singular_vectors(multiply, multiply_transposed, shape, n_components, rng)
    user_components = multiply(item_components)
    user_components /= np.sqrt(np.einsum("ij,ij->j", user_components, user_components, dtype=float))
    return item_components, user_components


def _degree_weights(sets: ExposureSets) -> np.ndarray:
    # Halfway to symmetric normalisation, so that the busiest ids do not take all the components.
    degrees = sets.times(np.ones((sets.shards.width, 1)))
    return degrees.clip(1) ** -0.25


def feature_components(
    features: Features | None, ids: Vocabulary, n_trained: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the leading principal components of the ids' features, of shape ids × components.

    They are fitted, centred and scaled on the first `n_trained` ids.
    """
    if not features:
        return np.zeros((len(ids), 0), np.float32)
    matrix = features.matrix(ids).astype(np.float32)
    trained = matrix[:n_trained]
    basis = _singular_vectors(
        trained.dot, trained.T.dot, trained.shape, MAX_FEATURE_COMPONENTS, rng
    )
    projected = matrix @ basis

    uncentred_squares = np.square(projected[:n_trained]).sum(dtype=np.float64)
    projected -= projected[:n_trained].mean(0, np.float64)
    squares, axes = _principal_axes(projected[:n_trained], uncentred_squares)
    root_mean_square = np.sqrt(squares.sum() / n_trained)
    return projected @ axes / np.float32(root_mean_square or 1)


def _singular_vectors(
    multiply: _LinearMap,
    multiply_transposed: _LinearMap,
    shape: tuple[int, int],
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Find up to `count` leading right singular vectors of a matrix, by subspace iteration."""
    basis = rng.standard_normal((shape[1], min(count, *shape)), np.float32)
    for _ in range(_POWER_ITERATIONS):
        basis = multiply_transposed(multiply(basis))
        squares, axes = _principal_axes(basis)
        basis = basis @ (axes / np.sqrt(squares, dtype=np.float32))
    return basis @ _principal_axes(multiply(basis))[1]


def _principal_axes(points: np.ndarray, reference: float = 0) -> tuple[np.ndarray, np.ndarray]:
    """Return the sums of squares along the principal axes, largest first, and those axes.

    Axes that hold only rounding noise, relative to the largest or to `reference`, are dropped.
    """
    squares, axes = np.linalg.eigh(_gram(points))
    noise_floor = 1e-11 * max(reference, squares.max(initial=0))
    leading = np.flatnonzero(squares > noise_floor)[::-1]
    return squares[leading], axes[:, leading].astype(np.float32)


def _gram(points: np.ndarray) -> np.ndarray:
    """Compute pointsᵀ · points in double precision, without a whole copy in it."""
    gram = np.zeros((points.shape[1], points.shape[1]))
    for start in range(0, len(points), _IDS_PER_BLOCK):
        block = points[start : start + _IDS_PER_BLOCK].astype(np.float64)
        gram += block.T @ block
    return gram
