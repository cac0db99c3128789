"""GAIN (Yoon et al., 2018): a generator imputes, and a discriminator tries to tell where.

With mask m, the discriminator D minimises the cross-entropy of m, and the generator G minimises

    -mean((1 - m) log D(imputed row, hint)) + α mean over observed cells of (G(x, m) - x)²
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from unskew.tables.fillers import Filler
from unskew.training.adam import Adam, ParameterGroup

_MAX_STEPS = 1500
_BATCH_SIZE = 128
_LEARNING_RATE = 0.002
_HINT_RATE = 0.9
"""The share of the mask that the discriminator is shown."""
_ALPHA = 10
"""The weight of the reconstruction loss."""
_MAX_NOISE = 0.01


@dataclass(frozen=True, eq=False)
class GainFiller(Filler):
    """The generator's three layers, each with its bias as the last column."""

    first: np.ndarray
    second: np.ndarray
    third: np.ndarray

    @classmethod
    def fit(cls, columns: np.ndarray, seed: int) -> Self:
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            generator = _train_generator(columns)
        return cls(
            first=_weights_and_bias(generator[0]),
            second=_weights_and_bias(generator[2]),
            third=_weights_and_bias(generator[4]),
        )

    def predict(self, columns: np.ndarray) -> np.ndarray:
        # The noise is replaced by its mean, so that predictions repeat.
        values = np.nan_to_num(columns, nan=_MAX_NOISE / 2)
        activations = np.hstack([values, ~np.isnan(columns)], dtype=float)
        for layer in (self.first, self.second):
            activations = (activations @ layer[:, :-1].T + layer[:, -1]).clip(0)
        return activations @ self.third[:, :-1].T + self.third[:, -1]


def _train_generator(columns: np.ndarray) -> nn.Sequential:
    values = torch.from_numpy(np.nan_to_num(columns))
    masks = torch.from_numpy(~np.isnan(columns)).float()
    generator = _build_network(columns.shape[1])
    discriminator = _build_network(columns.shape[1])
    generator_optimiser = _build_optimiser(generator)
    discriminator_optimiser = _build_optimiser(discriminator)

    for _ in range(min(_MAX_STEPS, 2 * len(values))):
        rows = torch.randint(len(values), (_BATCH_SIZE,))
        x = values[rows]
        mask = masks[rows]
        noise = _MAX_NOISE * torch.rand_like(x)
        generated = generator(torch.cat([x + (1 - mask) * noise, mask], 1))
        hint = torch.where(torch.rand_like(mask) < _HINT_RATE, mask, 0.5)
        imputed_with_hint = torch.cat([x + (1 - mask) * generated, hint], 1)

        logits = discriminator(imputed_with_hint.detach())
        discriminator_loss = functional.binary_cross_entropy_with_logits(logits, mask)
        discriminator_optimiser.descend(discriminator_loss, _LEARNING_RATE)

        logits = discriminator(imputed_with_hint)
        adversarial_loss = ((1 - mask) * functional.softplus(-logits)).mean()
        reconstruction_loss = (mask * (generated - x)).square().sum() / mask.sum().clamp(min=1)
        generator_optimiser.descend(adversarial_loss + _ALPHA * reconstruction_loss, _LEARNING_RATE)
    return generator


def _build_network(n_columns: int) -> nn.Sequential:
    hidden = min(max(n_columns, 16), 256)
    return nn.Sequential(
        nn.Linear(2 * n_columns, hidden),
        nn.ReLU(),
        nn.Linear(hidden, hidden),
        nn.ReLU(),
        nn.Linear(hidden, n_columns),
    )


def _build_optimiser(network: nn.Module) -> Adam:
    return Adam([ParameterGroup(list(network.parameters()))], betas=(0.9, 0.999))


def _weights_and_bias(layer: Any) -> np.ndarray:
    return torch.cat([layer.weight, layer.bias[:, None]], 1).detach().numpy()
