"""Top-N as batched PyTorch, for a GPU."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from unskew.errors import ConfigError
from unskew.kernels.arrays import to_device, to_numpy
from unskew.kernels.portable import multiplier
from unskew.logs.methods.bayes.posterior import Posterior
from unskew.logs.methods.topn.histories import Histories
from unskew.logs.methods.topn.scorer import ListScorer
from unskew.logs.methods.topn.signals import Signal
from unskew.logs.scorers.base import Scorer
from unskew.logs.scorers.product import Product

_Order: TypeAlias = Callable[[np.ndarray], Tensor]
"""Takes some users, and gives the numbers that rank all items for each."""
_SCORES_PER_BATCH = 1 << 27


def best(
    scorer: Scorer,
    users: np.ndarray,
    k: int,
    items: np.ndarray,
    barred: sparse.csr_array | None,
    rows: np.ndarray,
    device: torch.device,
) -> tuple[np.ndarray, np.ndarray] | None:
    """As `Ranking.best`. None for a model with a re-ranker, or for a blend of probabilities."""
    with _within_memory():
        if not (order := _order_of(scorer, device)) or not len(users):
            return None
        allowed, found, done = to_device(items, device), [], 0
        size = max(1, _SCORES_PER_BATCH // (items[-1] + 1))
        while done < len(users):
            block = slice(done, done + size)
            try:
                numbers = order(users[block])
                if barred is not None:
                    pairs = (
                        to_device(at.astype(int), device) for at in barred[rows[block]].nonzero()
                    )
                    numbers[tuple(pairs)] = -torch.inf
                found.append(tuple(map(to_numpy, numbers[:, allowed].topk(min(k, len(items))))))
                done = block.stop
            except torch.OutOfMemoryError:
                if not (size := min(size, len(users)) // 2):
                    raise
    values, places = map(np.concatenate, zip(*found, strict=True))
    return np.where(values > -np.inf, items[places], -1), values


@contextmanager
def _within_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise ConfigError(
            "The model does not fit in the GPU's free memory. Give --device cpu."
        ) from error


def _order_of(scorer: Scorer, device: torch.device) -> _Order | None:
    model = scorer.mean if isinstance(scorer, Posterior) else scorer
    if isinstance(model, Product) and not sparse.issparse(model.users):
        vectors, offsets = (
            to_device(model.items[:-1], device),
            to_device(model.item_offsets[:-1], device),
        )
        return lambda users: torch.addmm(offsets, to_device(model.users[users], device), vectors.T)
    if not isinstance(model, ListScorer) or model.blend.reranker:
        return None
    blend, ties = model.blend, to_device(model.blend.catalogue.tie_breaks, device)
    signals = {name: _scores_of(signal, device) for name, signal in blend.signals.items()}

    def order(users: np.ndarray) -> Tensor:
        histories, total = model.histories[users], ties.repeat(len(users), 1)
        for name, scores_of in signals.items():
            scores = scores_of(histories)
            if blend.normalised:
                scores /= scores.norm(dim=1, keepdim=True).clamp(min=1e-15)
            total.add_(scores, alpha=float(blend.weights[name]))
        return total

    return order


def _scores_of(signal: Signal, device: torch.device) -> Callable[[Histories], Tensor]:
    scale = to_device(signal.scale, device)
    right = None if signal.right is None else to_device(signal.right, device)
    linked = None if signal.links is None else multiplier(signal.links.T.tocsr(), device)

    def scores(users: Histories) -> Tensor:
        total = scale.new_zeros(len(users), len(scale))
        if linked:
            picked = scale.new_zeros(len(scale), len(users))
            pairs = (to_device(at.astype(int), device) for at in (users.items, users.users))
            picked[tuple(pairs)] = to_device(signal.weighting(users), device)
            total += linked(picked).T
        if right is not None:
            total.addmm_(to_device(signal._vectors(users, signal._history(users)), device), right.T)
        return total.mul_(scale)

    return scores
