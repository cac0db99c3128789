"""AutoRec (Sedhain et al., 2015), with or without Sparsity Normalization.

    r̂ = V · sigmoid(W · SN(r) + b) + c,    loss = Σ_observed (r − r̂)² + λ/2 (‖W‖² + ‖V‖²)

A row is one item's ratings, or one user's. Only observed entries are ever computed. Further
sigmoid layers may stand between W and V.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from unskew.core.method import CountOrMean, Method, to_numpy
from unskew.kernels import Entries, Pattern, sampled_product, sampled_sum, sparse_product
from unskew.logs.data.profile import LabelScale
from unskew.logs.methods.learner import IndexedScorer, NetworkLearner, TrainingSetup
from unskew.logs.methods.problem import LogProblem
from unskew.logs.methods.rating.settings import Rows, RowSettings, norm_of
from unskew.logs.scorers.product import Product
from unskew.training.adam import Adam, Group
from unskew.training.coordinate_search import Guess

_STARS_MEAN, _STARS_DEVIATION = 3.5, 1.1


@dataclass(frozen=True)
class Stars:
    """The five-star scale, for which K and λ are known: label = origin + unit · stars."""

    origin: float
    unit: float

    @classmethod
    def of(cls, labels: LabelScale) -> Self:
        unit = labels.deviation / _STARS_DEVIATION
        return cls(labels.mean - _STARS_MEAN * unit, unit)

    def __call__(self, labels: Entries) -> Entries:
        return Entries(labels.pattern, (labels.values - self.origin) / self.unit)


class AutoRecSettings(RowSettings):
    learning_rate: float = Field(0.003, gt=0)
    layers: int = Field(1, ge=1)
    """How many hidden layers."""

    usual_units = 500


class NormalisedAutoRecSettings(AutoRecSettings):
    k: CountOrMean = 500
    """Sparsity Normalization's K. `mean` is the mean count of the training rows."""


class AutoRec(nn.Module):
    def __init__(
        self, width: int, hidden: int, generator: torch.Generator, layers: int = 1
    ) -> None:
        super().__init__()

        def small(fan_in: int) -> nn.Parameter:
            bound = 0.1 * math.sqrt(6 / fan_in)
            return nn.Parameter(
                torch.empty(width, hidden).uniform_(-bound, bound, generator=generator)
            )

        self.encoder, self.decoder = small(width), small(hidden)
        self.encoder_bias = nn.Parameter(torch.zeros(hidden))
        self.decoder_bias = nn.Parameter(torch.full((width,), _STARS_MEAN))
        self.middle = nn.Parameter(torch.zeros(layers - 1, hidden, hidden))
        self.middle_bias = nn.Parameter(torch.zeros(layers - 1, hidden))
        self.typical_input = nn.Buffer(torch.zeros(width))

    @property
    def bias(self) -> Tensor:
        """b. Centring inputs and codes only moves constants into the unpenalised biases, so the
        optimum stays where it is, and training reaches it sooner.
        """
        return self.encoder_bias - self.typical_input @ self.encoder

    def encode(self, observed: Pattern, inputs: Tensor) -> Tensor:
        codes = torch.sigmoid(sparse_product(observed, inputs, self.encoder) + self.bias) - 0.5
        for weights, bias in zip(self.middle, self.middle_bias, strict=True):
            # 4 undoes the sigmoid's slope, so a layer without weights passes its input on.
            codes = torch.sigmoid(4 * codes + codes @ weights + bias) - 0.5
        return codes

    def decode(self, wanted: Pattern, codes: Tensor) -> Tensor:
        biases = sampled_sum(wanted, codes.new_zeros(len(codes)), self.decoder_bias)
        return sampled_product(wanted, codes, self.decoder) + biases


class AutoRecLearner(NetworkLearner):
    def __init__(self, problem: LogProblem, settings: AutoRecSettings, rows: Rows) -> None:
        self._problem, self._by_item = problem, rows == "item"
        self._stars = Stars.of(problem.profile.targets)
        self._log = log = self._stars(problem.logged(self._by_item))
        validation = problem.entries(problem.validation, self._by_item)
        self.validation = self._stars(validation) if validation else None
        self._norm = norm_of(dict(settings), problem.profile, rows)
        self._inputs = self._norm(log.values, log.pattern) if self._norm else log.values
        by_column, order = log.pattern.transposed
        shares = log.pattern.counts[:, None] / len(log.pattern)
        self._typical_input = sparse_product(by_column, self._inputs[order], shares)[:, 0]

    def guesses(self) -> dict[str, Guess]:
        return {"penalty": Guess(600 if self._norm else 300, 1.5)}

    def start(self, settings: AutoRecSettings) -> TrainingSetup:
        problem, log, unit = self._problem, self._log, self._stars.unit
        shape = log.pattern.shape[1], settings.units(problem)
        network = AutoRec(*shape, problem.generator(), settings.layers).to(problem.device)
        network.typical_input.copy_(self._typical_input)
        matrices = network.encoder, network.middle, network.decoder
        vectors = network.encoder_bias, network.middle_bias, network.decoder_bias
        weights = Group([m for m in matrices if len(m)], settings.penalty or 0, len(log.pattern))
        biases = Group([v for v in vectors if len(v)], 0, len(log.pattern), pace=10)
        optimiser = Adam([weights, biases], betas=(0.9, 0.99))

        def error(entries: Entries) -> Tensor:
            codes = network.encode(log.pattern, self._inputs)
            return (network.decode(entries.pattern, codes) - entries.values).square().mean()

        def step(rate: float) -> dict[str, Tensor]:
            loss = error(log)
            optimiser.descend(loss, rate)
            return {"training": unit * loss.sqrt()}

        def extras() -> dict[str, np.ndarray]:
            kept = {"encoder": network.encoder, "encoder_bias": network.bias}
            if settings.layers > 1:
                kept |= {"middle": network.middle, "middle_bias": network.middle_bias}
            return dict(zip(kept, to_numpy(*kept.values()), strict=True))

        def rmse(entries: Entries) -> Tensor:
            return unit * error(entries).sqrt()

        return TrainingSetup(network, [step], rmse, partial(self._scorer, network), extras)

    @torch.no_grad()
    def _scorer(self, network: AutoRec) -> Product:
        codes = network.encode(self._log.pattern, self._inputs)
        rows = codes, codes.new_zeros(len(codes))
        origin, unit = self._stars.origin, self._stars.unit
        columns = unit * network.decoder, unit * network.decoder_bias + origin
        users, items = (columns, rows) if self._by_item else (rows, columns)
        scale = self._problem.profile.targets
        arrays = to_numpy(users[0], items[0], users[1], items[1])
        return Product.of_known_ids(*arrays, link="identity", bounds=(scale.minimum, scale.maximum))


def autorec(side: Rows, normalised: bool) -> Method[LogProblem, IndexedScorer]:
    def bytes_needed(problem: LogProblem, settings: AutoRecSettings) -> float:
        rows, width = problem.shape[::-1] if side == "item" else problem.shape
        units, layers = settings.units(problem), settings.layers
        # Each matrix has a gradient, two moments and the best trial's copy.
        floats = units * (12 * width + 6 * rows * layers + 6 * units * (layers - 1))
        return 4 * floats + 64 * len(problem.log)

    return Method(
        f"autorec-{side}" + "-sn" * normalised,
        NormalisedAutoRecSettings if normalised else AutoRecSettings,
        partial(AutoRecLearner, rows=side),
        bytes_needed,
        shrink_with="hidden",
    )
