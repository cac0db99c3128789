"""A few coordinates for each cell, in which to find neighbours and clusters."""

import numpy as np
from scipy.special import softmax

from unskew.counts.coders import BlendedCoders
from unskew.counts.data.scale import Logs

_DIMENSIONS = 30
_CELLS_PER_CLUSTER, _MOST_CLUSTERS = 40, 30
_ROUNDS = 12
_PRIOR_CELLS = 20
"""A batch's effect in one cluster is drawn toward its effect in all, as if by this many cells."""
_MOST_CELLS = 20_000
"""That clusters are placed by."""


def latent_space(blend: BlendedCoders, cells: Logs, batches: np.ndarray | None) -> np.ndarray:
    """The principal components of the cells' estimates, less what their batches add.

    The estimates are linear in the codes, so the components need no matrix of cells by genes.
    """
    _, sizes, axes = np.linalg.svd(blend.decoder, full_matrices=False)
    places = blend.encode(cells) @ (axes.T * sizes)
    places -= places.mean(0)
    components = np.linalg.eigh(places.T @ places)[1][:, ::-1]
    places = places @ components[:, :_DIMENSIONS]
    return (places if batches is None else without_batches(places, batches)).astype(np.float32)


def without_batches(places: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """Fit clusters and each batch's shift in turn, and take the shifts away.

    Centring each batch would do if all held the same mix of types. Measured within clusters, a
    shift does not take a batch's own mix for an artefact. `batches` are positions from 0.
    """
    from sklearn.cluster import KMeans

    members = [batches == batch for batch in range(batches.max() + 1)]
    shifts = np.array([places[own].mean(0) for own in members])[batches] - places.mean(0)
    clusters = int(np.clip(len(places) // _CELLS_PER_CLUSTER, 1, _MOST_CLUSTERS))
    some = np.random.default_rng(0).permutation(len(places))[:_MOST_CELLS]
    for round_ in range(_ROUNDS):
        # Coarse clusters come first: fine ones would follow whatever shift is still left.
        count = 1 + (clusters - 1) * (round_ + 1) // _ROUNDS
        moved = places - shifts
        found = KMeans(count, n_init=2, random_state=0).fit(moved[some])
        spread = found.inertia_ / len(some) or 1.0
        shares = softmax(-2 * found.transform(moved) ** 2 / spread, axis=1)
        shifts = _shifts(places, shares, members)
    return places - shifts


def _shifts(places: np.ndarray, shares: np.ndarray, members: list[np.ndarray]) -> np.ndarray:
    """Each cell's, from a two-way least-squares fit of clusters and batches."""
    sizes = np.array([shares[own].sum(0) for own in members])
    sums = np.array([shares[own].T @ places[own] for own in members])
    mix = sizes / sizes.sum(0).clip(1e-9)
    # With the clusters' centres solved out. Batches that share no cluster are left as they are.
    normal = np.diag(sizes.sum(1) + 1e-2) - mix @ sizes.T
    overall = np.linalg.solve(normal, sums.sum(1) - mix @ sums.sum(0))
    centres = (sums.sum(0) - sizes.T @ overall) / sizes.sum(0).clip(1e-9)[:, None]
    left = sums - sizes[..., None] * (centres + overall[:, None])
    within = left / (sizes[..., None] + _PRIOR_CELLS)
    shifts = np.empty_like(places)
    for own, whole, parts in zip(members, overall, within, strict=True):
        shifts[own] = whole + shares[own] @ parts
    return shifts
