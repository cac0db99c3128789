"""GAIN (Yoon et al., 2018): a generator fills the gaps, and a critic tries to spot them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from unskew.tables.fillers import Filler
from unskew.training.adam import Adam, Group

_STEPS, _BATCH, _RATE = 1500, 128, 0.002
_HINT, _FIDELITY, _NOISE = 0.9, 10, 0.01
"""The share of the mask that the critic is told, the weight of observed cells, and the noise."""


@dataclass(frozen=True, eq=False)
class GainFiller(Filler):
    """The generator's three layers, each with its bias as the last column."""

    first: np.ndarray
    second: np.ndarray
    third: np.ndarray

    @classmethod
    def fit(cls, columns: np.ndarray, seed: int) -> Self:
        values = torch.from_numpy(np.nan_to_num(columns))
        masks = torch.from_numpy(~np.isnan(columns)).float()
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            generator, critic = _network(columns.shape[1]), _network(columns.shape[1])
            for_generator, for_critic = (
                Adam([Group(list(network.parameters()))], betas=(0.9, 0.999))
                for network in (generator, critic)
            )
            for _ in range(min(_STEPS, 2 * len(values))):
                rows = torch.randint(len(values), (_BATCH,))
                known, mask = values[rows], masks[rows]
                noise = _NOISE * torch.rand_like(known)
                guess = generator(torch.cat([known + (1 - mask) * noise, mask], 1))
                hint = torch.where(torch.rand_like(mask) < _HINT, mask, 0.5)
                shown = torch.cat([known + (1 - mask) * guess, hint], 1)
                spotted = functional.binary_cross_entropy_with_logits(critic(shown.detach()), mask)
                for_critic.descend(spotted, _RATE)
                caught = ((1 - mask) * functional.softplus(-critic(shown))).mean()
                infidelity = (mask * (guess - known)).square().sum() / mask.sum().clamp(min=1)
                for_generator.descend(caught + _FIDELITY * infidelity, _RATE)
        return cls(*(_with_bias(layer).numpy() for layer in list(generator)[::2]))

    def guess(self, columns: np.ndarray) -> np.ndarray:
        units = np.hstack([np.nan_to_num(columns, nan=_NOISE / 2), ~np.isnan(columns)], dtype=float)
        for layer in self.first, self.second:
            units = (units @ layer[:, :-1].T + layer[:, -1]).clip(0)
        return units @ self.third[:, :-1].T + self.third[:, -1]


def _network(width: int) -> nn.Sequential:
    hidden = min(max(width, 16), 256)
    sizes = (2 * width, hidden), (hidden, hidden), (hidden, width)
    first, second, third = (nn.Linear(*size) for size in sizes)
    return nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), third)


def _with_bias(layer: Any) -> Tensor:
    return torch.cat([layer.weight, layer.bias[:, None]], 1).detach()
