"""An LSTM (Hochreiter and Schmidhuber, 1997) over the steps of a series, with zeros for gaps.

`lstm-sn` applies Sparsity Normalization (Yi et al., 2020) at each step: K x / (observed count).
"""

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
    """The settings of `lstm`."""

    epochs: int = Field(30, ge=1)
    learning_rate: float = Field(0.005, gt=0)
    patience: int | None = Field(5, ge=1)
    hidden: int = Field(50, ge=1)
    """The LSTM's units."""

    def batch_size(self, n_rows: int) -> int:
        return self.batch or min(max(n_rows // 16, 16), 128)


class NormalisedLstmSettings(LstmSettings):
    """The settings of `lstm-sn`."""

    k: CountOrMean = None
    """SN's K. By default, the mean number of observed values."""


class LstmNetwork(nn.Module):
    """An LSTM, with a linear head on its last state and on the static variables, such as age."""

    def __init__(self, hidden: int, k: float | None, profile: PanelProfile) -> None:
        super().__init__()
        n_static = int(_static_columns(profile).sum())
        self.norm = None
        if k:
            self.norm = SparsityNorm(k)
        self.lstm = nn.LSTM(profile.n_columns - n_static, hidden, batch_first=True)
        self.head = nn.Linear(hidden + n_static, profile.n_outputs)
        # With the forget gate open, a reading from hours ago can reach the head from the start.
        nn.init.constant_(self.lstm.get_parameter("bias_hh_l0")[hidden : 2 * hidden], 2)

    def forward(self, steps: Tensor, mask: Tensor, static: Tensor) -> Tensor:
        """Take `steps` and `mask` as rows × steps × columns, and `static` as rows × columns."""
        if self.norm is not None:
            steps = self.norm(steps, mask)
        _, (last_state, _) = self.lstm(steps)
        return self.head(torch.cat([last_state[0], static], 1)).squeeze(-1)


@dataclass(frozen=True, eq=False)
class LstmPredictor(Predictor):
    """A trained LSTM."""

    network: nn.Module
    shape: Mapping[str, Any]
    """The arguments that rebuild the network."""
    profile: PanelProfile

    def __call__(self, values: np.ndarray) -> np.ndarray:
        outputs = networks.forward_in_blocks(self.network, values, partial(_encode, self.profile))
        return networks.outputs_to_scores(outputs, self.profile)

    def stored(self) -> Stored:
        return {"kind": "lstm", "shape": self.shape}, networks.export_weights(self.network)


def restored(
    metadata: Mapping[str, Any], arrays: dict[str, np.ndarray], profile: PanelProfile
) -> LstmPredictor:
    """Load what `LstmPredictor.stored` returned."""
    shape = metadata["shape"]
    network = networks.load_network(lambda: LstmNetwork(**shape, profile=profile), arrays)
    return LstmPredictor(network, shape, profile)


class LstmLearner:
    """Encodes the series once, and trains an LSTM for any settings."""

    def __init__(self, problem: PanelProblem, settings: LstmSettings) -> None:
        self._problem = problem
        self._inputs = [_encode(problem.profile, part.values) for part in problem.parts]

    def guesses(self) -> dict[str, Guess]:
        return {"penalty": Guess(6, 3)}

    def train(
        self, settings: LstmSettings, progress: Progress, stop_at: int | None = None
    ) -> Trained[Predictor]:
        problem = self._problem
        k = None
        if isinstance(settings, NormalisedLstmSettings):
            k = settings.k or problem.profile.k

        with networks.seeded(problem):
            network = LstmNetwork(settings.hidden, k, problem.profile)
            history = networks.train_supervised(
                network, self._inputs, problem, settings, progress, stop_at
            )
        predictor = LstmPredictor(network, {"hidden": settings.hidden, "k": k}, problem.profile)
        return Trained(predictor, history.curves, history.final_epoch)


def _static_columns(profile: PanelProfile) -> np.ndarray:
    """Return which encoded columns bypass the LSTM."""
    is_static = np.array([scale.static for scale in profile.scales])[profile.variable_of_column]
    if is_static.all():  # the LSTM needs something to read
        return np.zeros_like(is_static)
    return is_static


def _encode(profile: PanelProfile, values: np.ndarray) -> list[np.ndarray]:
    """Return the arguments of `LstmNetwork.forward`."""
    columns = profile.encode(values)
    mask = profile.observation_mask(columns)
    np.nan_to_num(columns, copy=False)
    is_static = _static_columns(profile)
    return [
        np.ascontiguousarray(columns[..., ~is_static]),
        np.ascontiguousarray(mask[..., ~is_static]),
        np.ascontiguousarray(columns[:, 0, is_static]),
    ]
