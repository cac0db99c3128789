"""A low-dimensional embedding of the cells, with optional batch correction."""

import numpy as np
from scipy.special import softmax

from unskew.counts.components import principal_components
from unskew.counts.data.matrix import Counts
from unskew.counts.data.scale import CountScale, variable_genes

_GENES = 2000
_DIMENSIONS = 50
_LARGEST_TOTAL = 10_000
"""On a larger scale, a read count's jump from zero would outweigh every other difference."""
_CELLS_PER_CLUSTER = 40
_MOST_CLUSTERS = 30
_ROUNDS = 12
_PRIOR_CELLS = 20
"""A batch's effect in one cluster is drawn toward its effect in all, as if by this many cells."""
_MOST_CELLS = 20_000
"""The clusters are fitted on a sample of this many cells."""


def latent_space(counts: Counts, batches: np.ndarray | None) -> np.ndarray:
    """Return principal components of the variable genes, less the effects of any batches.

    Weak components fade out. Each cell has length 1, since a shallow one lies nearer the centre.
    """
    library = min(CountScale.of(counts).library, _LARGEST_TOTAL)
    scale = CountScale(kind=counts.kind, library=library)
    cells = scale.transform(counts, variable_genes(counts, _GENES))
    centre = cells.values.mean(0, dtype=np.float64).astype(np.float32)
    components = principal_components(cells.values, centre, cells.precisions, _DIMENSIONS, seed=0)
    axes = components.axes * components.signal_shares(components.variances[-1]) ** 0.5
    embedding = cells.values @ axes - centre @ axes
    if batches is not None:
        embedding = _remove_batch_effects(embedding, batches)
    lengths = np.linalg.norm(embedding, axis=1, keepdims=True)
    return (embedding / lengths.clip(1e-12)).astype(np.float32)


def _remove_batch_effects(embedding: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """Fit soft clusters and batch effects in turn, much as Harmony does (Korsunsky et al., 2019).

    Centring each batch would do if all held the same mix of types. Measured within clusters, an
    effect does not take a batch's own mix for an artefact. `batches` are numbered from 0.
    """
    from sklearn.cluster import KMeans

    masks = [batches == batch for batch in range(batches.max() + 1)]
    batch_means = np.array([embedding[mask].mean(0) for mask in masks])
    effects = batch_means[batches] - embedding.mean(0)
    most_clusters = int(np.clip(len(embedding) // _CELLS_PER_CLUSTER, 1, _MOST_CLUSTERS))
    sample = np.random.default_rng(0).permutation(len(embedding))[:_MOST_CELLS]

    for round_number in range(1, _ROUNDS + 1):
        # Coarse clusters come first: fine ones would follow whatever effect is still left.
        n_clusters = 1 + (most_clusters - 1) * round_number // _ROUNDS
        corrected = embedding - effects
        kmeans = KMeans(n_clusters, n_init=2, random_state=0).fit(corrected[sample])
        variance = kmeans.inertia_ / len(sample) or 1.0
        memberships = softmax(-2 * kmeans.transform(corrected) ** 2 / variance, axis=1)
        effects = _batch_effects(embedding, memberships, masks)
    return embedding - effects


def _batch_effects(
    embedding: np.ndarray, memberships: np.ndarray, masks: list[np.ndarray]
) -> np.ndarray:
    """Return each cell's batch effect, from a two-way least-squares fit of clusters and batches."""
    sizes = np.array([memberships[mask].sum(0) for mask in masks])  # (batches, clusters)
    sums = np.array([memberships[mask].T @ embedding[mask] for mask in masks])
    cluster_sizes = sizes.sum(0).clip(1e-9)
    batch_shares = sizes / cluster_sizes

    # The clusters' centres are solved out. The ridge leaves batches that share no cluster alone.
    normal_matrix = np.diag(sizes.sum(1) + 1e-2) - batch_shares @ sizes.T
    main_effects = np.linalg.solve(normal_matrix, sums.sum(1) - batch_shares @ sums.sum(0))
    centres = (sums.sum(0) - sizes.T @ main_effects) / cluster_sizes[:, None]
    residuals = sums - sizes[..., None] * (centres + main_effects[:, None])
    interactions = residuals / (sizes[..., None] + _PRIOR_CELLS)

    effects = np.empty_like(embedding)
    for batch, mask in enumerate(masks):
        effects[mask] = main_effects[batch] + memberships[mask] @ interactions[batch]
    return effects
