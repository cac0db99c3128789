"""An LSTM over the steps of a series, with Sparsity Normalization at each step or without."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from unskew.core.learner import Trained
from unskew.core.method import CountOrMean
from unskew.core.model import Stored
from unskew.nn.sparsity_norm import SparsityNorm
from unskew.progress import Progress
from unskew.tables.data.profile import PanelProfile
from unskew.tables.methods import networks
from unskew.tables.predictor import Predictor
from unskew.tables.problem import PanelProblem
from unskew.training.coordinate_search import Guess


class LstmSettings(networks.SupervisedSettings):
    epochs: int = Field(30, ge=1)
    learning_rate: float = Field(0.005, gt=0)
    patience: int | None = Field(5, ge=1)
    hidden: int = Field(50, ge=1)
    """The LSTM's units."""

    def batch_size(self, rows: int) -> int:
        return self.batch or min(max(rows // 16, 16), 128)


class NormalisedLstmSettings(LstmSettings):
    k: CountOrMean = None
    """SN's K. By default, the mean number of observed values."""


class LstmNetwork(nn.Module):
    """A linear head reads the last state, and the variables that never change, such as age."""

    def __init__(self, hidden: int, k: float | None, profile: PanelProfile) -> None:
        super().__init__()
        static = int(_static(profile).sum())
        self.norm = SparsityNorm(k) if k else None
        self.lstm = nn.LSTM(len(profile.owners) - static, hidden, batch_first=True)
        self.head = nn.Linear(hidden + static, profile.outputs)
        # With the forget gate open, a reading from hours ago can reach the head from the start.
        nn.init.constant_(self.lstm.get_parameter("bias_hh_l0")[hidden : 2 * hidden], 2)

    def forward(self, steps: Tensor, counted: Tensor, static: Tensor) -> Tensor:
        _, (state, _) = self.lstm(self.norm(steps, counted) if self.norm else steps)
        return self.head(torch.cat([state[0], static], 1)).squeeze(-1)


def _static(profile: PanelProfile) -> np.ndarray:
    static = np.array([scale.static for scale in profile.scales])[profile.owners]
    return static & ~static.all()  # the LSTM needs something to read


def _inputs(profile: PanelProfile, values: np.ndarray) -> list[np.ndarray]:
    columns, static = profile.standardised(values), _static(profile)
    counted = profile.counted(columns)
    np.nan_to_num(columns, copy=False)
    parts = columns[..., ~static], counted[..., ~static], columns[:, 0, static]
    return [np.ascontiguousarray(part) for part in parts]


@dataclass(frozen=True, eq=False)
class Lstm(Predictor):
    network: nn.Module
    shape: Mapping[str, Any]
    profile: PanelProfile

    def __call__(self, values: np.ndarray) -> np.ndarray:
        outputs = networks.outputs_of(self.network, values, partial(_inputs, self.profile))
        return networks.scores_of(outputs, self.profile)

    def stored(self) -> Stored:
        return {"kind": "lstm", "shape": self.shape}, networks.weights_of(self.network)


def restored(
    metadata: Mapping[str, Any], arrays: dict[str, np.ndarray], profile: PanelProfile
) -> Lstm:
    network = networks.with_weights(
        lambda: LstmNetwork(**metadata["shape"], profile=profile), arrays
    )
    return Lstm(network, metadata["shape"], profile)


class LstmLearner:
    def __init__(self, problem: PanelProblem, settings: LstmSettings) -> None:
        self._problem = problem
        parts = (part for part in (problem.rows, problem.validation) if part)
        self._arrays = [_inputs(problem.profile, part.values) for part in parts]

    def guesses(self) -> dict[str, Guess]:
        return {"penalty": Guess(6, 3)}

    def train(
        self, settings: LstmSettings, progress: Progress, stop_at: int | None = None
    ) -> Trained[Predictor]:
        problem, profile = self._problem, self._problem.profile
        k = (settings.k or profile.k) if isinstance(settings, NormalisedLstmSettings) else None
        with networks.seeded(problem):
            network = LstmNetwork(settings.hidden, k, profile)
            history = networks.supervise(
                network, self._arrays, problem, settings, progress, stop_at
            )
        shape = {"hidden": settings.hidden, "k": k}
        return Trained(Lstm(network, shape, profile), history.curves, history.kept)
