"""CF-NADE and CF-UIcA, autoregressive models of ratings, with or without Sparsity Normalization.

    h = tanh(b + α Σ_{i∈C} Σ_{k≤r_i} W[k, i]),    s_k = Σ_{t≤k} (c[t, j] + V[t, j] · h)
    loss = Σ_observed ordinal cost + λ/2 (‖W‖² + ‖V‖²),    r̂ = the mean level under softmax(s)

The context C is a subset of a row's ratings, j is a column outside it, and s holds the logits of
j's levels. α is K / |C| under Sparsity Normalization, and otherwise 1. Each step predicts some of
the ratings from others, in a fresh random order. CF-UIcA adds the logits of two such networks,
one on the items' rows and one on the users'.

`ordinal.py` has the cost, and `nade_scorer.py` the saved model, which predicts without torch.

Zheng et al., "A Neural Autoregressive Approach to Collaborative Filtering", ICML 2016.
Du et al., "Collaborative Filtering with User-Item Co-Autoregressive Models", AAAI 2018.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from unskew.core.method import CountOrMean, Method, network_device_bytes, to_numpy
from unskew.kernels import Entries, Pattern, sampled_product, sampled_sum, sparse_product
from unskew.logs.methods.learner import IndexedScorer, NetworkLearner, TrainingSetup
from unskew.logs.methods.problem import LogProblem
from unskew.logs.methods.rating.nade_scorer import LevelLogits, NadeScorer
from unskew.logs.methods.rating.ordinal import (
    cumsum_levels,
    level_values,
    nearest_level,
    ordinal_cost,
)
from unskew.logs.methods.rating.settings import (
    RowSettings,
    RowSide,
    row_matrix_shape,
    sparsity_norm_of,
)
from unskew.nn.sparsity_norm import SparsityNorm
from unskew.training.adam import Adam, ParameterGroup
from unskew.training.coordinate_search import Guess

SIDES: dict[str, tuple[RowSide, ...]] = {
    "cf-nade-item": ("item",),
    "cf-nade-user": ("user",),
    "cf-uica": ("item", "user"),
}
"""For each method, the rows that each of its networks reads."""

# A later cutoff would leave a few targets with huge weights.
_MAX_CUTOFF = 0.95


class NadeSettings(RowSettings):
    """The settings of CF-NADE and CF-UIcA."""

    learning_rate: float = Field(0.01, gt=0)
    """Level for half the epochs, and then falling to zero."""
    levels: int = Field(11, ge=2, le=101)
    """The most levels of a rating. Time and memory grow with their number."""

    default_units = 128


class NormalisedNadeSettings(NadeSettings):
    """The settings of CF-NADE and CF-UIcA with Sparsity Normalization."""

    k: CountOrMean = None
    """Sparsity Normalization's K. `mean` is the mean count of an encoder's training rows."""


class Nade(nn.Module):
    """One network. `encoder` is W and `decoder` is V, both of shape (levels, columns, hidden)."""

    def __init__(
        self,
        n_levels: int,
        n_columns: int,
        hidden: int,
        generator: torch.Generator,
        norm: SparsityNorm | None = None,
    ) -> None:
        super().__init__()

        def initial_weights(fan_in: int) -> nn.Parameter:
            bound = 0.1 * math.sqrt(3 / fan_in)  # a tenth of LeCun's uniform initialisation
            weights = torch.empty(n_levels, n_columns, hidden)
            return nn.Parameter(weights.uniform_(-bound, bound, generator=generator))

        self.encoder = initial_weights(fan_in=n_levels * n_columns)
        self.decoder = initial_weights(fan_in=hidden)
        self.encoder_bias = nn.Parameter(torch.zeros(hidden))
        self.decoder_bias = nn.Parameter(torch.zeros(n_levels, n_columns))
        self.norm = norm

    def encode(self, context: Entries) -> Tensor:
        """Return h, of shape (rows, hidden). The context's values are the ratings' levels."""
        pattern = context.pattern
        n_rows, n_columns = pattern.shape

        # Each rating selects one row of W's cumulative sums, by its level and its column.
        table = cumsum_levels(self.encoder).flatten(0, 1)
        table_rows = context.values * n_columns + pattern.cols
        one_hot = Pattern((n_rows, len(table)), pattern.starts, table_rows)

        alpha = table.new_ones(len(pattern))
        if self.norm:
            alpha = self.norm(alpha, pattern)
        return torch.tanh(sparse_product(one_hot, alpha, table) + self.encoder_bias)

    def decode(self, targets: Pattern, codes: Tensor) -> Tensor:
        """Return the logits s, of shape (levels, entries of `targets`)."""
        no_row_offsets = codes.new_zeros(len(codes))
        increments = [
            sampled_product(targets, codes, weights) + sampled_sum(targets, no_row_offsets, biases)
            for weights, biases in zip(self.decoder, self.decoder_bias, strict=True)
        ]
        return cumsum_levels(torch.stack(increments))


class AutoregressiveModel(nn.Module):
    """CF-NADE is one `Nade`, on the log's rows. CF-UIcA adds the logits of one on its columns."""

    def __init__(self, log: Entries, nades: Sequence[Nade]) -> None:
        super().__init__()
        self._log = log
        self.nades = list(nades)
        self._registered = nn.ModuleList(nades)  # the plain list keeps their type

        # The log as each network reads it, and the position in the log of each of those entries.
        self._views = [(log.pattern, torch.arange(len(log.pattern), device=log.pattern.device))]
        if len(nades) > 1:
            self._views.append(log.pattern.transposed)

    def codes(self) -> list[Tensor]:
        """Return each network's h, with every logged rating as context."""
        return [
            nade.encode(Entries(pattern, self._log.values[order]))
            for nade, (pattern, order) in zip(self.nades, self._views, strict=True)
        ]

    def logits(self, targets: Pattern, codes: Sequence[Tensor]) -> Tensor:
        """Return the sum of the networks' logits, of shape (levels, entries of `targets`)."""
        logits = self.nades[0].decode(targets, codes[0])
        if len(self.nades) > 1:
            transposed, order = targets.transposed
            logits = logits.index_add(1, order.long(), self.nades[1].decode(transposed, codes[1]))
        return logits

    def sample_ordering(self, generator: torch.Generator) -> tuple[Tensor, list[Tensor]]:
        """Draw a time in [0, 1) for each rating, and a cutoff for each row of each network."""
        device = self._log.pattern.device
        times = torch.rand(len(self._log.pattern), generator=generator).to(device)
        cutoffs = [
            _MAX_CUTOFF * torch.rand(pattern.shape[0], generator=generator).to(device)
            for pattern, _ in self._views
        ]
        return times, cutoffs

    def loss(self, times: Tensor, cutoffs: Sequence[Tensor]) -> Tensor:
        """Estimate the mean cost of a logged rating, from one sampled ordering.

        A row's context is its ratings before its cutoff. The targets are the ratings in no
        context, and each is weighted by the inverse of its probability of being one.
        """
        log = self._log
        codes = []
        latest_cutoff = torch.zeros_like(times)
        for nade, view, row_cutoffs in zip(self.nades, self._views, cutoffs, strict=True):
            pattern, order = view
            cutoff = row_cutoffs[pattern.rows]
            (context,) = torch.where(times[order] < cutoff)
            codes.append(nade.encode(Entries(pattern.subset(context), log.values[order[context]])))
            latest_cutoff[order] = latest_cutoff[order].maximum(cutoff)

        (targets,) = torch.where(times >= latest_cutoff)
        costs = ordinal_cost(self.logits(log.pattern.subset(targets), codes), log.values[targets])
        return (costs / (1 - latest_cutoff[targets])).sum() / len(times)


class NadeLearner(NetworkLearner):
    """Trains CF-NADE, given one side, or CF-UIcA, given two."""

    def __init__(
        self, problem: LogProblem, settings: NadeSettings, sides: tuple[RowSide, ...]
    ) -> None:
        self._problem = problem
        self._sides = sides
        self._level_values = level_values(problem.log.targets, settings.levels)

        by_item = sides[0] == "item"
        log = problem.log_entries(by_item, nearest_level(self._level_values, problem.log.targets))
        self._log = Entries(log.pattern, log.values.int())
        self.validation = problem.entries(problem.validation, by_item)

    def guesses(self) -> dict[str, Guess]:
        """Return the starting point of the search for λ."""
        return {"penalty": Guess(30 * len(self._sides), 2)}

    def set_up(self, settings: NadeSettings) -> TrainingSetup:
        """Make fresh networks and their training step."""
        problem = self._problem
        generator = problem.generator()
        nades = [
            Nade(
                n_levels=len(self._level_values),
                n_columns=row_matrix_shape(problem, rows)[1],
                hidden=settings.units(problem),
                generator=generator,
                norm=sparsity_norm_of(dict(settings), problem.profile, rows),
            )
            for rows in self._sides
        ]
        network = AutoregressiveModel(self._log, nades).to(problem.device)
        optimiser = _optimiser(nades, settings.penalty or 0, n_ratings=len(self._log.values))
        values = torch.tensor(self._level_values, dtype=torch.float32, device=problem.device)

        def step(rate: float) -> dict[str, Tensor]:
            times, cutoffs = network.sample_ordering(generator)
            loss = network.loss(times, cutoffs)
            optimiser.descend(loss, rate)
            return {"training": loss}

        def rmse(entries: Entries) -> Tensor:
            predictions = values @ network.logits(entries.pattern, network.codes()).softmax(0)
            return (predictions - entries.values).square().mean().sqrt()

        scorer = partial(self._scorer, network)
        return TrainingSetup(network, [step], rmse, scorer, partial(_encoder_arrays, nades[0]))

    @torch.no_grad()
    def _scorer(self, network: AutoregressiveModel) -> NadeScorer:
        sides: dict[str, LevelLogits] = {}
        for rows, nade, codes in zip(self._sides, network.nades, network.codes(), strict=True):
            decoder = cumsum_levels(nade.decoder).transpose(0, 1)
            offsets = cumsum_levels(nade.decoder_bias).transpose(0, 1)
            sides[rows] = LevelLogits.of_known_ids(*to_numpy(codes, decoder, offsets))
        return NadeScorer(self._level_values, sides)


def _optimiser(nades: Sequence[Nade], penalty: float, n_ratings: int) -> Adam:
    weights = []
    biases = []
    for nade in nades:
        weights += [nade.encoder, nade.decoder]
        biases += [nade.encoder_bias, nade.decoder_bias]
    groups = [ParameterGroup(weights, penalty, n_ratings), ParameterGroup(biases, 0, n_ratings)]
    return Adam(groups, betas=(0.8, 0.99))


def _encoder_arrays(nade: Nade) -> dict[str, np.ndarray]:
    """Return the encoder's weights, which the audit needs to encode rows with fewer ratings."""
    encoder, encoder_bias = to_numpy(nade.encoder, nade.encoder_bias)
    return {"encoder": encoder, "encoder_bias": encoder_bias}


def _bytes_needed(problem: LogProblem, settings: NadeSettings, sides: tuple[RowSide, ...]) -> float:
    n_levels = min(settings.levels, len(np.unique(problem.log.targets)))
    n_columns = sum(row_matrix_shape(problem, rows)[1] for rows in sides)
    # Two tables, each with its cumulative sums, gradients, two moments and the best trial's copy.
    n_floats = settings.units(problem) * (16 * n_levels * n_columns + 6 * sum(problem.shape))
    return 4 * n_floats + (32 * n_levels + 96 * len(sides)) * len(problem.log)


def _method(name: str, settings: type[NadeSettings]) -> Method[LogProblem, IndexedScorer]:
    sides = SIDES[name.removesuffix("-sn")]
    return Method(
        name=name,
        settings=settings,
        learner=partial(NadeLearner, sides=sides),
        bytes_needed=partial(_bytes_needed, sides=sides),
        device_bytes=network_device_bytes(partial(_bytes_needed, sides=sides)),
        memory_settings="hidden or levels",
    )


NADE_METHODS = (
    _method("cf-nade-item", NadeSettings),
    _method("cf-nade-item-sn", NormalisedNadeSettings),
    _method("cf-nade-user", NadeSettings),
    _method("cf-nade-user-sn", NormalisedNadeSettings),
    _method("cf-uica", NadeSettings),
    _method("cf-uica-sn", NormalisedNadeSettings),
)
