"""Top-N lists in batched PyTorch, for a GPU."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from unskew.errors import ConfigError
from unskew.kernels import arrays
from unskew.kernels.arrays import to_device, to_numpy
from unskew.kernels.portable import multiplier
from unskew.logs.methods.bayes.posterior import Posterior
from unskew.logs.methods.topn.histories import Histories
from unskew.logs.methods.topn.scorer import ListScorer
from unskew.logs.methods.topn.signals import Signal
from unskew.logs.scorers.base import Scorer
from unskew.logs.scorers.product import FactorScorer
from unskew.logs.scorers.top_k import TopK
from unskew.training.hardware import resolve_device
from unskew.training.precision import full_precision

_DeviceOrdering: TypeAlias = Callable[[np.ndarray], Tensor]
"""Maps users to the values that rank all items, of shape users × items."""

_SCORES_PER_BATCH = 1 << 27


def top_k_on_gpu(
    scorer: Scorer,
    users: np.ndarray,
    k: int,
    items: np.ndarray,
    excluded: sparse.csr_array | None,
    excluded_rows: np.ndarray,
    device_name: str,
) -> TopK | None:
    """Do the work of `Ranking.best` on a GPU, or return None to leave it to the CPU.

    The CPU gets a model with a re-ranker, a blend of probabilities, and any model without a GPU.
    """
    device = arrays.tensor_device(resolve_device(device_name))
    if not device or not len(users):
        return None
    try:
        order = _ordering(scorer, device)
        if order is None:
            return None
        with full_precision():
            return _top_k_in_batches(order, users, k, items, excluded, excluded_rows, device)
    except torch.OutOfMemoryError as error:
        raise ConfigError(
            "The model does not fit in the GPU's free memory. Give --device cpu."
        ) from error


def _top_k_in_batches(
    order: _DeviceOrdering,
    users: np.ndarray,
    k: int,
    items: np.ndarray,
    excluded: sparse.csr_array | None,
    excluded_rows: np.ndarray,
    device: torch.device,
) -> TopK:
    """Rank batches of users, and halve their size whenever memory runs out."""
    candidates = to_device(items, device)

    def rank_batch(batch: slice) -> TopK:
        scores = order(users[batch])
        if excluded is not None:
            rows, columns = excluded[excluded_rows[batch]].nonzero()
            scores[_as_index(rows, device), _as_index(columns, device)] = -torch.inf
        top = scores[:, candidates].topk(min(k, len(items)))
        values = to_numpy(top.values)
        return TopK(np.where(values > -np.inf, items[to_numpy(top.indices)], -1), values)

    batches = []
    start = 0
    batch_size = max(1, _SCORES_PER_BATCH // (items[-1] + 1))
    while start < len(users):
        try:
            batches.append(rank_batch(slice(start, start + batch_size)))
            start += batch_size
        except torch.OutOfMemoryError:
            batch_size = min(batch_size, len(users)) // 2
            if batch_size == 0:
                raise
    return TopK.concatenate(batches)


def _ordering(scorer: Scorer, device: torch.device) -> _DeviceOrdering | None:
    """Copy a scorer's weights to the device, if it is of a kind that can run there."""
    if isinstance(scorer, Posterior):
        scorer = scorer.mean
    if isinstance(scorer, FactorScorer) and not sparse.issparse(scorer.users):
        return _product_ordering(scorer, device)
    if type(scorer) is ListScorer and scorer.blend.reranker is None and scorer.blend.layout is None:
        return _blend_ordering(scorer, device)
    return None


def _product_ordering(scorer: FactorScorer, device: torch.device) -> _DeviceOrdering:
    # The last row stands for unknown items, which are never listed.
    item_vectors = to_device(scorer.items[:-1], device)
    item_offsets = to_device(scorer.item_offsets[:-1], device)

    def order(users: np.ndarray) -> Tensor:
        return torch.addmm(item_offsets, to_device(scorer.users[users], device), item_vectors.T)

    return order


def _blend_ordering(scorer: ListScorer, device: torch.device) -> _DeviceOrdering:
    """Do what `Blend.first_stage` does."""
    blend = scorer.blend
    tie_breaks = to_device(blend.catalogue.tie_breaks, device)
    signals = {name: _signal_scorer(signal, device) for name, signal in blend.signals.items()}

    def order(users: np.ndarray) -> Tensor:
        histories = scorer.histories[users]
        total = tie_breaks.repeat(len(users), 1)
        for name, score in signals.items():
            scores = score(histories)
            if blend.normalised:
                scores /= scores.norm(dim=1, keepdim=True).clamp(min=1e-15)
            total.add_(scores, alpha=float(blend.weights[name]))
        return total

    return order


def _signal_scorer(signal: Signal, device: torch.device) -> Callable[[Histories], Tensor]:
    """Do what `Signal.scores` does. The users' vectors are still found on the CPU."""
    scale = to_device(signal.scale, device)
    item_vectors = None
    if signal.right is not None:
        item_vectors = to_device(signal.right, device)
    multiply_links = None
    if signal.links is not None:
        multiply_links = multiplier(signal.links.T.tocsr(), device)

    def score(histories: Histories) -> Tensor:
        scores = scale.new_zeros(len(histories), len(scale))
        if multiply_links is not None:
            weighted = scale.new_zeros(len(scale), len(histories))
            entries = _as_index(histories.items, device), _as_index(histories.users, device)
            weighted[entries] = to_device(signal.weighting(histories), device)
            scores += multiply_links(weighted).T
        if item_vectors is not None:
            scores.addmm_(to_device(signal.user_vectors(histories), device), item_vectors.T)
        return scores.mul_(scale)

    return score


def _as_index(positions: np.ndarray, device: torch.device) -> Tensor:
    return to_device(positions.astype(int), device)
