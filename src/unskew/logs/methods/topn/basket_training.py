"""Train the next-basket re-ranker by the listwise softmax loss of ListNet (Cao et al., 2007).

    loss(shortlist) = −Σ_items gain · log softmax(logits) / √max(1, Σ gain)

The root keeps the few very large baskets from outweighing the rest.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import silu

from unskew.errors import TrainingError
from unskew.logs.methods.topn.basket_network import FEATURE_LIMIT, BasketNetwork
from unskew.logs.methods.topn.reranker_training import Shortlists
from unskew.progress import Progress
from unskew.training.adam import Adam, ParameterGroup
from unskew.training.cpu import tuned_cpu

_MIN_SHORTLISTS = 50
"""With fewer shortlists that have a hit, there is only noise to learn."""
_MAX_SCALING_SHORTLISTS = 2000
_NETWORKS = 3
_WIDTHS = 64, 32
_EPOCHS = 8
_MIN_STEPS = 60
_BATCH = 32
_LEARNING_RATE = 0.008
_WARM_UP_SHARE = 0.2
_WEIGHT_DECAY = 0.05


def train_network(shortlists: Shortlists, seed: int, progress: Progress) -> BasketNetwork | None:
    """Train the re-ranker, or return None if there are too few shortlists."""
    if len(shortlists) < _MIN_SHORTLISTS:
        return None
    if not np.isfinite(shortlists.features).all():  # one NaN would spoil every weight, unseen
        raise TrainingError("The features of baskets are not all finite. Try --method ease.")
    rng = np.random.default_rng(seed)
    sample = shortlists[rng.permutation(len(shortlists))[:_MAX_SCALING_SHORTLISTS]]
    filled = sample.features[sample.is_filled]
    means = filled.mean(0, np.float64).astype(np.float32)
    deviations = filled.std(0, np.float64).astype(np.float32)
    deviations[deviations <= 1e-5 * np.abs(means) + 1e-12] = np.inf  # a constant is not read

    members = []
    # Batches are too small to gain from threads, and on one the result is the same everywhere.
    with tuned_cpu(job_bytes=0), torch.enable_grad():
        for member in range(_NETWORKS):
            progress("network", member + 1, _NETWORKS)
            members.append(_train_one(shortlists, means, deviations, rng))
    return BasketNetwork(means, deviations, *map(np.stack, zip(*members, strict=True)))


def _train_one(
    shortlists: Shortlists, means: np.ndarray, deviations: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    def uniform(n_inputs: int, *shape: int) -> Tensor:
        values = rng.uniform(-1, 1, shape) / math.sqrt(n_inputs)
        return torch.tensor(values, dtype=torch.float32, requires_grad=True)

    n_features = len(means)
    wide, narrow = _WIDTHS
    parameters = [
        uniform(n_features, n_features, wide),
        uniform(n_features, wide),
        uniform(wide, wide, narrow),
        uniform(wide, narrow),
        uniform(narrow, narrow),
    ]
    first, first_offsets, second, second_offsets, last = parameters
    adam = Adam([ParameterGroup(parameters)], (0.9, 0.999))

    n_epochs = max(_EPOCHS, math.ceil(_MIN_STEPS * _BATCH / len(shortlists)))
    order = np.concatenate([rng.permutation(len(shortlists)) for _ in range(n_epochs)])
    batches = np.array_split(order, len(order) // _BATCH)
    for step, users in enumerate(batches):
        batch = shortlists[users]
        inputs = ((batch.features - means) / deviations).clip(-FEATURE_LIMIT, FEATURE_LIMIT)
        hidden = silu(torch.from_numpy(inputs) @ first + first_offsets)
        logits = silu(hidden @ second + second_offsets) @ last
        logits = logits.masked_fill(torch.from_numpy(~batch.is_filled), -50)
        gains = batch.gains / np.sqrt(batch.gains.sum(1, keepdims=True).clip(1))
        loss = -(torch.from_numpy(gains) * logits.log_softmax(1)).sum() / len(users)

        done = (step + 1) / (len(batches) + 1)
        rate = _LEARNING_RATE * min(done / _WARM_UP_SHARE, (1 - done) / (1 - _WARM_UP_SHARE))
        adam.descend(loss, rate)
        with torch.no_grad():
            for parameter in parameters:
                parameter *= 1 - rate * _WEIGHT_DECAY
    return [parameter.detach().numpy() for parameter in parameters]
