"""The multilayer perceptron for tables of Yi et al. (2020), with each treatment of missing values.

Missing inputs are zeros, or are imputed by a `Filler`. Sparsity Normalization replaces the input
x by K x / (observed count), so that the output does not grow with the number of observed values.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field, PositiveInt
from torch import Tensor, nn

from unskew.config import Config
from unskew.core import storage
from unskew.core.learner import Trained
from unskew.core.method import CountOrMean
from unskew.core.model import Stored
from unskew.nn.sparsity_norm import SparsityDropout, SparsityNorm, dropout_severity
from unskew.progress import Progress
from unskew.tables.data.profile import PanelProfile
from unskew.tables.fillers import Filler, filler_class
from unskew.tables.methods import networks
from unskew.tables.predictor import Predictor
from unskew.tables.problem import PanelProblem
from unskew.training.coordinate_search import Guess


def _parse_layer_sizes(sizes: Any) -> Any:
    """Accept `50,30` and a bare `50`, as well as a list."""
    if isinstance(sizes, str):
        return sizes.replace(",", " ").split()
    if isinstance(sizes, int):
        return [sizes]
    return sizes


class PerceptronSettings(networks.SupervisedSettings):
    """The settings that all perceptrons have."""

    hidden: Annotated[list[PositiveInt], BeforeValidator(_parse_layer_sizes)] = Field([50, 30])
    """Units in each layer, such as `50,30`."""
    scaling: Literal["range", "standard"] = "range"
    """`range` is from 0 to 1. Under `standard`, a gap's zero is the mean."""


class NormalisedPerceptronSettings(PerceptronSettings):
    """The settings of a perceptron with Sparsity Normalization of its input."""

    k: CountOrMean = None
    """SN's K. By default, the mean number of observed values."""


class DropoutSettings(PerceptronSettings):
    """The settings of `dropout` and `dropout-sn`."""

    drop_rate: float = Field(0.5, ge=0, lt=1)
    """The share of units that are dropped."""

    @property
    def remark(self) -> str:
        """A note on how much variable sparsity this dropout causes."""
        units = min(self.hidden, default=1)
        return (
            f"At a drop rate p of {self.drop_rate:g} in n = {units} units, the severity "
            f"√(p / (n (1 − p))) is {dropout_severity(self.drop_rate, units):.1%}: the number of "
            "kept units varies that much between rows."
        )


class Architecture(Config):
    """The fixed choices that distinguish one perceptron method from another."""

    filler: str | None = None
    """The imputation method. None leaves zeros."""
    indicators: bool = False
    """Whether each variable's missingness indicator is an input too."""
    normalised: bool = False
    """Whether the input gets Sparsity Normalization."""
    between: Literal["batchnorm", "layernorm", "dropout", "dropout-sn"] | None = None
    """The extra layer that follows each hidden one."""


class PerceptronNetwork(nn.Module):
    """Linear layers with ReLUs, and whatever the architecture adds to them."""

    def __init__(
        self, architecture: Architecture, settings: Mapping[str, Any], profile: PanelProfile
    ) -> None:
        super().__init__()
        self.norm = None
        if architecture.normalised:
            self.norm = SparsityNorm(settings.get("k") or profile.k)
        n_inputs = profile.n_columns
        if architecture.indicators:
            n_inputs += len(profile.scales)

        sizes = [n_inputs, *settings["hidden"]]
        self.layers = nn.Sequential()
        for fan_in, fan_out in pairwise(sizes):
            self.layers.append(nn.Linear(fan_in, fan_out))
            if architecture.between == "batchnorm":
                self.layers.append(nn.BatchNorm1d(fan_out))
            elif architecture.between == "layernorm":
                self.layers.append(nn.LayerNorm(fan_out))
            self.layers.append(nn.ReLU())
            if architecture.between == "dropout":
                self.layers.append(nn.Dropout(settings["drop_rate"]))
            elif architecture.between == "dropout-sn":
                self.layers.append(SparsityDropout(settings["drop_rate"]))
        self.layers.append(nn.Linear(sizes[-1], profile.n_outputs))

    def forward(self, features: Tensor, mask: Tensor) -> Tensor:
        if self.norm is not None:
            features = self.norm(features, mask)
        return self.layers(features).squeeze(-1)


@dataclass(frozen=True, eq=False, kw_only=True)
class InputEncoder:
    """Turns a panel's values into a perceptron's features and their observation mask."""

    architecture: Architecture
    scaling: str
    profile: PanelProfile
    filler: Filler | None

    def __call__(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        columns = self.profile.encode(values[:, 0])
        mask = self.profile.observation_mask(columns)
        indicators = np.isnan(columns[:, self.profile.first_columns])

        if self.filler is not None:
            columns = self.filler(columns)
        if self.scaling == "range":
            columns = self.profile.to_unit_range(columns)
        features = [np.nan_to_num(columns)]
        if self.architecture.indicators:
            features.append(indicators)
        return np.hstack(features, dtype=np.float32), mask


@dataclass(frozen=True, eq=False)
class PerceptronPredictor(Predictor):
    """A trained perceptron, with the encoder of its inputs."""

    network: nn.Module
    encoder: InputEncoder
    settings: Mapping[str, Any]
    """Those of the settings that rebuild the network."""

    @property
    def holds_rows(self) -> bool:  # type: ignore[override]
        return self.encoder.architecture.filler == "knn"

    def __call__(self, values: np.ndarray) -> np.ndarray:
        outputs = networks.forward_in_blocks(self.network, values, self.encoder)
        return networks.outputs_to_scores(outputs, self.encoder.profile)

    def stored(self) -> Stored:
        metadata = {
            "kind": "perceptron",
            "form": self.encoder.architecture.model_dump(),
            "settings": self.settings,
        }
        arrays = networks.export_weights(self.network)
        if self.encoder.filler is not None:
            arrays |= storage.prefix_group("filler", vars(self.encoder.filler))
        return metadata, arrays


def restored(
    metadata: Mapping[str, Any], arrays: dict[str, np.ndarray], profile: PanelProfile
) -> PerceptronPredictor:
    """Load what `PerceptronPredictor.stored` returned."""
    architecture = Architecture(**metadata["form"])
    settings = metadata["settings"]
    filler = None
    if architecture.filler:
        filler = filler_class(architecture.filler)(**storage.select_group("filler", arrays))
    encoder = InputEncoder(
        architecture=architecture, scaling=settings["scaling"], profile=profile, filler=filler
    )
    network = networks.load_network(
        lambda: PerceptronNetwork(architecture, settings, profile), arrays
    )
    return PerceptronPredictor(network, encoder, settings)


class PerceptronLearner:
    """Fits any filler and encodes the rows once, and trains a perceptron for any settings."""

    def __init__(
        self, problem: PanelProblem, settings: PerceptronSettings, architecture: Architecture
    ) -> None:
        profile = problem.profile
        filler = None
        if architecture.filler:
            columns = profile.encode(problem.rows.values[:, 0])
            filler = filler_class(architecture.filler).fit(columns, problem.seed)
        self._problem = problem
        self._encoder = InputEncoder(
            architecture=architecture, scaling=settings.scaling, profile=profile, filler=filler
        )
        self._inputs = [self._encoder(part.values) for part in problem.parts]

    def guesses(self) -> dict[str, Guess]:
        if self._encoder.scaling == "range":
            return {"penalty": Guess(3, 3)}
        return {"penalty": Guess(max(8, self._problem.profile.n_columns / 8), 3)}

    def train(
        self, settings: PerceptronSettings, progress: Progress, stop_at: int | None = None
    ) -> Trained[Predictor]:
        problem = self._problem
        shape = settings.model_dump(include={"hidden", "scaling", "k", "drop_rate"})
        with networks.seeded(problem):
            network = PerceptronNetwork(self._encoder.architecture, shape, problem.profile)
            history = networks.train_supervised(
                network, self._inputs, problem, settings, progress, stop_at
            )
        predictor = PerceptronPredictor(network, self._encoder, shape)
        return Trained(predictor, history.curves, history.final_epoch)
