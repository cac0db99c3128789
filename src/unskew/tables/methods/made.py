"""MADE (Germain et al., 2015), with Sparsity Normalization on its connection masks or without.

SN here rescales the masks and never the input. Scaling an image by its number of lit pixels would
tell each pixel about those that follow it, and the result would be no likelihood.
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
    epochs: int = Field(12, ge=1)
    learning_rate: float = Field(0.005, gt=0)
    penalty: Searched = 0
    batch: int | None = Field(250, ge=2)
    hidden: int = Field(500, ge=1)
    """The hidden layer's units."""
    masks: int = Field(1, ge=1)
    """How many orderings of the columns to average."""


class MadeNetwork(nn.Module):
    orders: Tensor
    degrees: Tensor

    def __init__(self, width: int, hidden: int, masks: int, normalised: bool) -> None:
        super().__init__()
        self.normalised, self._turn = normalised, 0
        self.encoder, self.decoder = nn.Linear(width, hidden), nn.Linear(hidden, width)
        self.register_buffer("orders", torch.rand(masks, width).argsort(1))
        self.register_buffer("degrees", torch.randint(max(1, width - 1), (masks, hidden)))
        self._masks: dict[tuple[int, torch.device], tuple[Tensor, Tensor]] = {}

    def forward(self, bits: Tensor) -> Tensor:
        """Each row's log probability. Training takes the masks in turn."""
        if self.training:
            self._turn = (self._turn + 1) % len(self.orders)
            return self._under(self._turn, bits)
        # Averaging whole rows' probabilities gives a distribution. Averaging each bit's does not.
        each = torch.stack([self._under(mask, bits) for mask in range(len(self.orders))])
        return each.logsumexp(0) - math.log(len(self.orders))

    def _under(self, mask: int, bits: Tensor) -> Tensor:
        if (mask, bits.device) not in self._masks:
            inward = self.orders[mask] <= self.degrees[mask][:, None]
            self._masks[mask, bits.device] = self._scaled(inward), self._scaled(~inward.T)
        inward, outward = self._masks[mask, bits.device]
        hidden = functional.linear(bits, self.encoder.weight * inward, self.encoder.bias).relu()
        logits = functional.linear(hidden, self.decoder.weight * outward, self.decoder.bias)
        return -functional.binary_cross_entropy_with_logits(logits, bits, reduction="none").sum(1)

    def _scaled(self, connected: Tensor) -> Tensor:
        mask = connected.float().contiguous()
        if not self.normalised:
            return mask
        return SparsityNorm(float(mask.sum(1).clamp(min=1).mean()))(mask, mask)


def _bits(values: np.ndarray) -> list[np.ndarray]:
    if not ((values == 0) | (values == 1)).all():
        raise DataError(
            "MADE needs a 0 or a 1 in every cell. Binarise the table, and fill its gaps."
        )
    return [values[:, 0]]


@dataclass(frozen=True, eq=False)
class Made(Predictor):
    network: nn.Module
    shape: Mapping[str, Any]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return networks.outputs_of(self.network, values, _bits)

    def stored(self) -> Stored:
        return {"kind": "made", "shape": self.shape}, networks.weights_of(self.network)


def restored(
    metadata: Mapping[str, Any], arrays: dict[str, np.ndarray], profile: PanelProfile
) -> Made:
    return Made(
        networks.with_weights(lambda: MadeNetwork(**metadata["shape"]), arrays), metadata["shape"]
    )


class MadeLearner:
    def __init__(self, problem: PanelProblem, settings: MadeSettings, normalised: bool) -> None:
        self._problem, self._normalised = problem, normalised
        self._rows, self._validation = (
            [torch.from_numpy(*_bits(part.values)).to(problem.device)] if part else []
            for part in (problem.rows, problem.validation)
        )

    def guesses(self) -> dict[str, Guess]:
        return {"penalty": Guess(1, 4)}

    def train(
        self, settings: MadeSettings, progress: Progress, stop_at: int | None = None
    ) -> Trained[Predictor]:
        shape: dict[str, Any] = settings.model_dump(include={"hidden", "masks"})
        shape |= {"width": self._rows[0].shape[1], "normalised": self._normalised}
        with networks.seeded(self._problem):
            network = MadeNetwork(**shape).to(self._problem.device)
            network.decoder.bias.data = self._rows[0].mean(0).logit(1e-3)
            history = networks.descend(
                network, _surprise, self._rows, self._validation, settings, progress, stop_at
            )
        return Trained(Made(network.cpu(), shape), history.curves, history.kept)


def _surprise(network: nn.Module, bits: Tensor) -> Tensor:
    return -network(bits).mean()
