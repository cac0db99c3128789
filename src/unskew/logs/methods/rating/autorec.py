"""AutoRec, an autoencoder of rows of ratings, with or without Sparsity Normalization (SN).

    r̂ = V · sigmoid(W · SN(r) + b) + c,    loss = Σ_observed (r − r̂)² + λ/2 (‖W‖² + ‖V‖²)

A row r is one item's ratings, or one user's. Only observed entries are ever computed. Further
sigmoid layers may stand between W and V.

Sedhain et al., "AutoRec: Autoencoders Meet Collaborative Filtering", WWW 2015.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from unskew.core.method import CountOrMean, Method, network_device_bytes, to_numpy
from unskew.kernels import Entries, Pattern, sampled_product, sampled_sum, sparse_product
from unskew.logs.data.profile import LabelScale
from unskew.logs.methods.learner import IndexedScorer, NetworkLearner, TrainingSetup
from unskew.logs.methods.problem import LogProblem
from unskew.logs.methods.rating.settings import (
    RowSettings,
    RowSide,
    row_matrix_shape,
    sparsity_norm_of,
)
from unskew.logs.scorers.product import FactorScorer
from unskew.training.adam import Adam, ParameterGroup
from unskew.training.coordinate_search import Guess

# About the mean and the standard deviation of MovieLens ratings.
_STARS_MEAN = 3.5
_STARS_STD = 1.1


class AutoRecSettings(RowSettings):
    """The settings of AutoRec."""

    learning_rate: float = Field(0.003, gt=0)
    layers: int = Field(1, ge=1)
    """How many hidden layers."""

    default_units = 500


class NormalisedAutoRecSettings(AutoRecSettings):
    """The settings of AutoRec with Sparsity Normalization."""

    k: CountOrMean = 500
    """Sparsity Normalization's K. `mean` is the mean count of the training rows."""


@dataclass(frozen=True)
class StarScale:
    """Maps labels to a five-star scale, for which good K and λ are known.

    label = origin + unit · stars
    """

    origin: float
    unit: float

    @classmethod
    def of(cls, labels: LabelScale) -> Self:
        """Match the labels' mean and standard deviation to those of five-star ratings."""
        unit = labels.deviation / _STARS_STD
        return cls(origin=labels.mean - _STARS_MEAN * unit, unit=unit)

    def __call__(self, labels: Entries) -> Entries:
        return Entries(labels.pattern, (labels.values - self.origin) / self.unit)


class AutoRec(nn.Module):
    """The network. `encoder` is W and `decoder` is V, both of shape (columns, hidden).

    Inputs and codes are centred. That only moves constants into the unpenalised biases, so the
    optimum stays where it is, and training reaches it sooner.
    """

    def __init__(
        self, n_columns: int, hidden: int, generator: torch.Generator, layers: int = 1
    ) -> None:
        super().__init__()

        def initial_weights(fan_in: int) -> nn.Parameter:
            bound = 0.1 * math.sqrt(6 / fan_in)  # a tenth of He's uniform initialisation
            weights = torch.empty(n_columns, hidden)
            return nn.Parameter(weights.uniform_(-bound, bound, generator=generator))

        self.encoder = initial_weights(fan_in=n_columns)
        self.decoder = initial_weights(fan_in=hidden)
        self.encoder_bias = nn.Parameter(torch.zeros(hidden))
        self.decoder_bias = nn.Parameter(torch.full((n_columns,), _STARS_MEAN))
        self.middle = nn.Parameter(torch.zeros(layers - 1, hidden, hidden))
        self.middle_bias = nn.Parameter(torch.zeros(layers - 1, hidden))
        self.mean_input = nn.Buffer(torch.zeros(n_columns))

    @property
    def bias(self) -> Tensor:
        """b, the encoder's bias for inputs that are not centred."""
        return self.encoder_bias - self.mean_input @ self.encoder

    def encode(self, observed: Pattern, inputs: Tensor) -> Tensor:
        """Return the last hidden layer (rows, hidden), given an input for each observed entry."""
        codes = torch.sigmoid(sparse_product(observed, inputs, self.encoder) + self.bias) - 0.5
        for weights, bias in zip(self.middle, self.middle_bias, strict=True):
            # 4 undoes the sigmoid's slope, so a layer without weights passes its input on.
            codes = torch.sigmoid(4 * codes + codes @ weights + bias) - 0.5
        return codes

    def decode(self, targets: Pattern, codes: Tensor) -> Tensor:
        """Return the predicted rating of each entry of `targets`."""
        biases = sampled_sum(targets, codes.new_zeros(len(codes)), self.decoder_bias)
        return sampled_product(targets, codes, self.decoder) + biases


class AutoRecLearner(NetworkLearner):
    """Trains AutoRec on the items' rows or on the users'."""

    def __init__(self, problem: LogProblem, settings: AutoRecSettings, rows: RowSide) -> None:
        self._problem = problem
        self._by_item = rows == "item"
        self._stars = StarScale.of(problem.profile.targets)
        self._log = self._stars(problem.log_entries(self._by_item))
        self.validation = problem.entries(problem.validation, self._by_item)
        if self.validation:
            self.validation = self._stars(self.validation)

        pattern = self._log.pattern
        self._norm = sparsity_norm_of(dict(settings), problem.profile, rows)
        self._inputs = self._log.values
        if self._norm:
            self._inputs = self._norm(self._inputs, pattern)

        # The mean input row, in which each row weighs as much as it does in the loss.
        transposed, order = pattern.transposed
        row_weights = pattern.counts[:, None] / len(pattern)
        self._mean_input = sparse_product(transposed, self._inputs[order], row_weights)[:, 0]

    def guesses(self) -> dict[str, Guess]:
        """Return the starting point of the search for λ."""
        if self._norm:
            return {"penalty": Guess(600, 1.5)}
        return {"penalty": Guess(300, 1.5)}

    def set_up(self, settings: AutoRecSettings) -> TrainingSetup:
        """Make a fresh network and its training step. Losses are RMSEs in the labels' units."""
        problem = self._problem
        log = self._log
        n_columns = log.pattern.shape[1]
        network = AutoRec(n_columns, settings.units(problem), problem.generator(), settings.layers)
        network.to(problem.device)
        network.mean_input.copy_(self._mean_input)
        optimiser = _optimiser(network, settings.penalty or 0, n_ratings=len(log.pattern))

        def mean_squared_error(entries: Entries) -> Tensor:
            codes = network.encode(log.pattern, self._inputs)
            return (network.decode(entries.pattern, codes) - entries.values).square().mean()

        def step(rate: float) -> dict[str, Tensor]:
            loss = mean_squared_error(log)
            optimiser.descend(loss, rate)
            return {"training": self._stars.unit * loss.sqrt()}

        def rmse(entries: Entries) -> Tensor:
            return self._stars.unit * mean_squared_error(entries).sqrt()

        scorer = partial(self._scorer, network)
        return TrainingSetup(network, [step], rmse, scorer, partial(_encoder_arrays, network))

    @torch.no_grad()
    def _scorer(self, network: AutoRec) -> FactorScorer:
        """Export the rows' codes and the decoder as a factorisation, in the labels' units."""
        codes = network.encode(self._log.pattern, self._inputs)
        row_offsets = codes.new_zeros(len(codes))
        decoder = self._stars.unit * network.decoder
        column_offsets = self._stars.unit * network.decoder_bias + self._stars.origin

        if self._by_item:
            arrays = to_numpy(decoder, codes, column_offsets, row_offsets)
        else:
            arrays = to_numpy(codes, decoder, row_offsets, column_offsets)
        scale = self._problem.profile.targets
        return FactorScorer.of_known_ids(
            *arrays, link="identity", bounds=(scale.minimum, scale.maximum)
        )


def _optimiser(network: AutoRec, penalty: float, n_ratings: int) -> Adam:
    weights = [network.encoder, network.decoder]
    biases = [network.encoder_bias, network.decoder_bias]
    if len(network.middle):
        weights.append(network.middle)
        biases.append(network.middle_bias)
    groups = [
        ParameterGroup(weights, penalty, n_ratings),
        ParameterGroup(biases, 0, n_ratings, rate_multiple=10),
    ]
    return Adam(groups, betas=(0.9, 0.99))


def _encoder_arrays(network: AutoRec) -> dict[str, np.ndarray]:
    """Return the encoder's weights, which the audit needs to encode rows with fewer ratings."""
    tensors = {"encoder": network.encoder, "encoder_bias": network.bias}
    if len(network.middle):
        tensors |= {"middle": network.middle, "middle_bias": network.middle_bias}
    return dict(zip(tensors, to_numpy(*tensors.values()), strict=True))


def _bytes_needed(problem: LogProblem, settings: AutoRecSettings, rows: RowSide) -> float:
    n_rows, n_columns = row_matrix_shape(problem, rows)
    units = settings.units(problem)
    layers = settings.layers
    # Each matrix has a gradient, two moments and the best trial's copy.
    n_floats = units * (12 * n_columns + 6 * n_rows * layers + 6 * units * (layers - 1))
    return 4 * n_floats + 64 * len(problem.log)


def _method(
    name: str, settings: type[AutoRecSettings], rows: RowSide
) -> Method[LogProblem, IndexedScorer]:
    return Method(
        name=name,
        settings=settings,
        learner=partial(AutoRecLearner, rows=rows),
        bytes_needed=partial(_bytes_needed, rows=rows),
        device_bytes=network_device_bytes(partial(_bytes_needed, rows=rows)),
        memory_settings="hidden",
    )


AUTOREC_METHODS = (
    _method("autorec-item", AutoRecSettings, rows="item"),
    _method("autorec-item-sn", NormalisedAutoRecSettings, rows="item"),
    _method("autorec-user", AutoRecSettings, rows="user"),
    _method("autorec-user-sn", NormalisedAutoRecSettings, rows="user"),
)
