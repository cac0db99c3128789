"""The paper's network for tables, behind each way of dealing with gaps."""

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
from unskew.tables import fillers
from unskew.tables.data.profile import PanelProfile
from unskew.tables.fillers import Filler
from unskew.tables.methods import networks
from unskew.tables.predictor import Predictor
from unskew.tables.problem import PanelProblem
from unskew.training.coordinate_search import Guess


def _as_list(units: Any) -> Any:
    if isinstance(units, str):
        return units.replace(",", " ").split()
    return [units] if isinstance(units, int) else units


class PerceptronSettings(networks.SupervisedSettings):
    hidden: Annotated[list[PositiveInt], BeforeValidator(_as_list)] = Field([50, 30])
    """Units in each layer, such as `50,30`."""
    scaling: Literal["range", "standard"] = "range"
    """`range` is from 0 to 1. Under `standard`, a gap's zero is the mean."""


class NormalisedPerceptronSettings(PerceptronSettings):
    k: CountOrMean = None
    """SN's K. By default, the mean number of observed values."""


class DropoutSettings(PerceptronSettings):
    drop_rate: float = Field(0.5, ge=0, lt=1)
    """The share of units that are dropped."""

    @property
    def remark(self) -> str:
        units = min(self.hidden, default=1)
        return (
            f"At a drop rate p of {self.drop_rate:g} in n = {units} units, the severity "
            f"√(p / (n (1 − p))) is {dropout_severity(self.drop_rate, units):.1%}: the number of "
            "kept units varies that much between rows."
        )


class Architecture(Config):
    """What tells one method's network from another's."""

    filler: str | None = None
    """None leaves zeros."""
    indicators: bool = False
    normalised: bool = False
    between: Literal["batchnorm", "layernorm", "dropout", "dropout-sn"] | None = None


class PerceptronNetwork(nn.Module):
    def __init__(
        self, form: Architecture, settings: Mapping[str, Any], profile: PanelProfile
    ) -> None:
        super().__init__()
        self.norm = SparsityNorm(settings.get("k") or profile.k) if form.normalised else None
        sizes = [len(profile.owners) + form.indicators * len(profile.scales), *settings["hidden"]]
        self.layers = nn.Sequential()
        for before, after in pairwise(sizes):
            self.layers.append(nn.Linear(before, after))
            if form.between in ("batchnorm", "layernorm"):
                norm = nn.BatchNorm1d if form.between == "batchnorm" else nn.LayerNorm
                self.layers.append(norm(after))
            self.layers.append(nn.ReLU())
            if form.between in ("dropout", "dropout-sn"):
                dropout = nn.Dropout if form.between == "dropout" else SparsityDropout
                self.layers.append(dropout(settings["drop_rate"]))
        self.layers.append(nn.Linear(sizes[-1], profile.outputs))

    def forward(self, columns: Tensor, counted: Tensor) -> Tensor:
        return self.layers(self.norm(columns, counted) if self.norm else columns).squeeze(-1)


@dataclass(frozen=True, eq=False)
class Inputs:
    form: Architecture
    scaling: str
    profile: PanelProfile
    filler: Filler | None

    def __call__(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        columns = self.profile.standardised(values[:, 0])
        counted, gaps = self.profile.counted(columns), np.isnan(columns[:, self.profile.starts])
        columns = self.filler(columns) if self.filler else columns
        columns = np.nan_to_num(
            self.profile.ranged(columns) if self.scaling == "range" else columns
        )
        parts = [columns, gaps] if self.form.indicators else [columns]
        return np.hstack(parts, dtype=np.float32), counted


@dataclass(frozen=True, eq=False)
class Perceptron(Predictor):
    network: nn.Module
    inputs: Inputs
    settings: Mapping[str, Any]

    @property
    def holds_rows(self) -> bool:  # type: ignore[override]
        return self.inputs.form.filler == "knn"

    def __call__(self, values: np.ndarray) -> np.ndarray:
        outputs = networks.outputs_of(self.network, values, self.inputs)
        return networks.scores_of(outputs, self.inputs.profile)

    def stored(self) -> Stored:
        metadata = {"kind": "perceptron", "form": self.inputs.form.model_dump()}
        filler = storage.grouped("filler", vars(self.inputs.filler)) if self.inputs.filler else {}
        return metadata | {"settings": self.settings}, networks.weights_of(self.network) | filler


def restored(
    metadata: Mapping[str, Any], arrays: dict[str, np.ndarray], profile: PanelProfile
) -> Perceptron:
    form, settings = Architecture(**metadata["form"]), metadata["settings"]
    filler = fillers.named(form.filler)(**storage.under("filler", arrays)) if form.filler else None
    network = networks.with_weights(lambda: PerceptronNetwork(form, settings, profile), arrays)
    return Perceptron(network, Inputs(form, settings["scaling"], profile, filler), settings)


class PerceptronLearner:
    def __init__(
        self, problem: PanelProblem, settings: PerceptronSettings, form: Architecture
    ) -> None:
        self._problem, filler = problem, None
        if form.filler:
            columns = problem.profile.standardised(problem.rows.values[:, 0])
            filler = fillers.named(form.filler).fit(columns, problem.seed)
        self._inputs = Inputs(form, settings.scaling, problem.profile, filler)
        self._arrays = [self._inputs(p.values) for p in (problem.rows, problem.validation) if p]

    def guesses(self) -> dict[str, Guess]:
        standard = max(8, len(self._problem.profile.owners) / 8)
        return {"penalty": Guess(3 if self._inputs.scaling == "range" else standard, 3)}

    def train(
        self, settings: PerceptronSettings, progress: Progress, stop_at: int | None = None
    ) -> Trained[Predictor]:
        problem, shape = (
            self._problem,
            settings.model_dump(include={"hidden", "scaling", "k", "drop_rate"}),
        )
        with networks.seeded(problem):
            network = PerceptronNetwork(self._inputs.form, shape, problem.profile)
            history = networks.supervise(
                network, self._arrays, problem, settings, progress, stop_at
            )
        return Trained(Perceptron(network, self._inputs, shape), history.curves, history.kept)
