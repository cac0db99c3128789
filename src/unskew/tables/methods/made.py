"""MADE (Germain et al., 2015): a masked autoencoder with p(x) = ∏ p(x_d | the bits before d).

`made-sn` applies Sparsity Normalization (Yi et al., 2020) to the connection masks, and never to
the input. Scaling an image by its number of lit pixels would tell each pixel about those that
follow it, and the result would be no likelihood.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from unskew.core.learner import Trained
from unskew.core.method import Searched
from unskew.core.model import Stored
from unskew.errors import DataError
from unskew.nn.sparsity_norm import SparsityNorm
from unskew.progress import Progress
from unskew.tables.data.profile import PanelProfile
from unskew.tables.methods import networks
from unskew.tables.predictor import Predictor
from unskew.tables.problem import PanelProblem
from unskew.training.coordinate_search import Guess


class MadeSettings(networks.NetworkSettings):
    """The settings of `made` and `made-sn`."""

    epochs: int = Field(12, ge=1)
    learning_rate: float = Field(0.005, gt=0)
    penalty: Searched = 0
    batch: int | None = Field(250, ge=2)
    hidden: int = Field(500, ge=1)
    """The hidden layer's units."""
    masks: int = Field(1, ge=1)
    """How many orderings of the columns to average."""


class MadeNetwork(nn.Module):
    """One hidden layer, whose weights several orderings of the columns share."""

    orders: Tensor
    """Orderings × columns: each column's position in the ordering."""
    degrees: Tensor
    """Orderings × hidden units: the last position that each unit may read."""

    def __init__(self, width: int, hidden: int, masks: int, normalised: bool) -> None:
        super().__init__()
        self.normalised = normalised
        self.encoder = nn.Linear(width, hidden)
        self.decoder = nn.Linear(hidden, width)
        self.register_buffer("orders", torch.rand(masks, width).argsort(1))
        self.register_buffer("degrees", torch.randint(max(1, width - 1), (masks, hidden)))
        self._training_ordering = 0
        self._mask_cache: dict[tuple[int, torch.device], tuple[Tensor, Tensor]] = {}

    def forward(self, bits: Tensor) -> Tensor:
        """Return each row's log probability. Training takes the orderings in turn."""
        n_orderings = len(self.orders)
        if self.training:
            self._training_ordering = (self._training_ordering + 1) % n_orderings
            return self._log_probability(self._training_ordering, bits)
        # Averaging whole rows' probabilities gives a distribution. Averaging each bit's does not.
        by_ordering = [self._log_probability(ordering, bits) for ordering in range(n_orderings)]
        return torch.stack(by_ordering).logsumexp(0) - math.log(n_orderings)

    def _log_probability(self, ordering: int, bits: Tensor) -> Tensor:
        key = (ordering, bits.device)
        if key not in self._mask_cache:
            connected = self.orders[ordering] <= self.degrees[ordering][:, None]
            self._mask_cache[key] = (self._to_mask(connected), self._to_mask(~connected.T))
        encoder_mask, decoder_mask = self._mask_cache[key]

        hidden = functional.linear(bits, self.encoder.weight * encoder_mask, self.encoder.bias)
        hidden = hidden.relu()
        logits = functional.linear(hidden, self.decoder.weight * decoder_mask, self.decoder.bias)
        return -functional.binary_cross_entropy_with_logits(logits, bits, reduction="none").sum(1)

    def _to_mask(self, connected: Tensor) -> Tensor:
        """Turn connections into multipliers. Under SN, each unit's sum to the mean fan-in."""
        mask = connected.float().contiguous()
        if not self.normalised:
            return mask
        mean_fan_in = float(mask.sum(1).clamp(min=1).mean())
        return SparsityNorm(mean_fan_in)(mask, mask)


@dataclass(frozen=True, eq=False)
class MadePredictor(Predictor):
    """A trained MADE. Its scores are log probabilities."""

    network: nn.Module
    shape: Mapping[str, Any]
    """The arguments that rebuild the network."""

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return networks.forward_in_blocks(self.network, values, lambda block: [_to_bits(block)])

    def stored(self) -> Stored:
        return {"kind": "made", "shape": self.shape}, networks.export_weights(self.network)


def restored(
    metadata: Mapping[str, Any], arrays: dict[str, np.ndarray], profile: PanelProfile
) -> MadePredictor:
    """Load what `MadePredictor.stored` returned."""
    shape = metadata["shape"]
    return MadePredictor(networks.load_network(lambda: MadeNetwork(**shape), arrays), shape)


class MadeLearner:
    """Trains a MADE by maximum likelihood."""

    def __init__(self, problem: PanelProblem, settings: MadeSettings, normalised: bool) -> None:
        self._problem = problem
        self._normalised = normalised
        self._bits = torch.from_numpy(_to_bits(problem.rows.values)).to(problem.device)
        self._validation = None
        if problem.validation:
            bits = torch.from_numpy(_to_bits(problem.validation.values))
            self._validation = [bits.to(problem.device)]

    def guesses(self) -> dict[str, Guess]:
        return {"penalty": Guess(1, 4)}

    def train(
        self, settings: MadeSettings, progress: Progress, stop_at: int | None = None
    ) -> Trained[Predictor]:
        shape: dict[str, Any] = {
            "hidden": settings.hidden,
            "masks": settings.masks,
            "width": self._bits.shape[1],
            "normalised": self._normalised,
        }
        with networks.seeded(self._problem):
            network = MadeNetwork(**shape).to(self._problem.device)
            # Training starts from independent bits at their observed rates.
            network.decoder.bias.data = self._bits.mean(0).logit(1e-3)
            history = networks.train_network(
                network,
                _negative_log_likelihood,
                [self._bits],
                self._validation,
                settings,
                progress,
                stop_at,
            )
        return Trained(MadePredictor(network.cpu(), shape), history.curves, history.final_epoch)


def _to_bits(values: np.ndarray) -> np.ndarray:
    if not ((values == 0) | (values == 1)).all():
        raise DataError(
            "MADE needs a 0 or a 1 in every cell. Binarise the table, and fill its gaps."
        )
    return values[:, 0]


def _negative_log_likelihood(network: nn.Module, bits: Tensor) -> Tensor:
    return -network(bits).mean()
