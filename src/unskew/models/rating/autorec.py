"""AutoRec (Sedhain et al., 2015), with or without Sparsity Normalization.

    r̂ = V · sigmoid(W · SN(r) + b) + c,    loss = Σ_observed (r − r̂)² + λ/2 (‖W‖² + ‖V‖²)

A row is one item's ratings, or one user's. Only observed entries are ever computed.
"""

import math
from functools import partial

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from unskew.kernels import Entries, Pattern, sampled_product, sampled_sum, sparse_product
from unskew.models.method import CountOrMean, Method, Searched, to_numpy
from unskew.models.pairs.learner import Attempt
from unskew.models.pairs.problem import Problem
from unskew.models.scorers.product import Product
from unskew.nn.sparsity_norm import SparsityNorm
from unskew.training.adam import Adam, Group
from unskew.training.loop import Schedule
from unskew.training.search import Guess

_STARS_MEAN, _STARS_DEVIATION = 3.5, 1.1
"""Labels are mapped to the scale of five-star ratings, for which K and λ are known."""


class AutoRecSettings(Schedule):
    epochs: int = Field(100, ge=1)
    learning_rate: float = Field(0.003, gt=0)
    hidden: int | None = Field(None, ge=1)
    penalty: Searched = None

    def units(self, problem: Problem) -> int:
        """By default the paper's 500, or fewer where ids have too few ratings to fill them."""
        return self.hidden or min(500, math.ceil(50 * len(problem.log) / sum(problem.shape)))


class NormalisedSettings(AutoRecSettings):
    k: CountOrMean = 500


class AutoRec(nn.Module):
    def __init__(self, width: int, hidden: int, generator: torch.Generator) -> None:
        super().__init__()

        def small(fan_in: int) -> nn.Parameter:
            bound = 0.1 * math.sqrt(6 / fan_in)
            return nn.Parameter(
                torch.empty(width, hidden).uniform_(-bound, bound, generator=generator)
            )

        self.encoder, self.decoder = small(width), small(hidden)
        self.encoder_bias = nn.Parameter(torch.zeros(hidden))
        self.decoder_bias = nn.Parameter(torch.full((width,), _STARS_MEAN))

    def encode(self, observed: Pattern, inputs: Tensor) -> Tensor:
        # Centring only moves a constant into the unpenalised c, and it speeds convergence.
        return (
            torch.sigmoid(sparse_product(observed, inputs, self.encoder) + self.encoder_bias) - 0.5
        )

    def decode(self, wanted: Pattern, codes: Tensor) -> Tensor:
        biases = sampled_sum(wanted, codes.new_zeros(len(codes)), self.decoder_bias)
        return sampled_product(wanted, codes, self.decoder) + biases


class AutoRecLearner:
    def __init__(self, problem: Problem, settings: AutoRecSettings, by_item: bool) -> None:
        self._problem, self._by_item = problem, by_item
        self._unit = problem.profile.targets.deviation / _STARS_DEVIATION
        self._origin = problem.profile.targets.mean - _STARS_MEAN * self._unit
        self._log = self._in_stars(problem.logged(by_item))
        validation = problem.entries(problem.validation, by_item)
        self.validation = self._in_stars(validation) if validation else None
        self._inputs = self._log.values
        self._normalised = isinstance(settings, NormalisedSettings)
        if isinstance(settings, NormalisedSettings):
            counts = problem.profile.items if by_item else problem.profile.users
            self._inputs = SparsityNorm(settings.k or counts.mean)(self._inputs, self._log.pattern)

    def guesses(self) -> dict[str, Guess]:
        return {"penalty": Guess(600 if self._normalised else 300, 1.5)}

    def attempt(self, settings: AutoRecSettings) -> Attempt:
        log = self._log
        network = AutoRec(
            log.pattern.shape[1], settings.units(self._problem), self._problem.generator()
        )
        network.to(self._problem.device)
        weights = Group([network.encoder, network.decoder], settings.penalty or 0, len(log.pattern))
        biases = Group([network.encoder_bias, network.decoder_bias], 0, len(log.pattern), pace=10)
        optimiser = Adam([weights, biases], betas=(0.9, 0.99))

        def error(entries: Entries) -> Tensor:
            codes = network.encode(log.pattern, self._inputs)
            return (network.decode(entries.pattern, codes) - entries.values).square().mean()

        def step(rate: float) -> dict[str, Tensor]:
            loss = error(log)
            optimiser.descend(loss, rate)
            return {"training": self._unit * loss.sqrt()}

        def extras() -> dict[str, np.ndarray]:
            encoder, bias = to_numpy(network.encoder, network.encoder_bias)
            return {"encoder": encoder, "encoder_bias": bias}

        def rmse(entries: Entries) -> Tensor:
            return self._unit * error(entries).sqrt()

        return Attempt(network, [step], rmse, partial(self._scorer, network), extras)

    def _in_stars(self, entries: Entries) -> Entries:
        return Entries(entries.pattern, (entries.values - self._origin) / self._unit)

    @torch.no_grad()
    def _scorer(self, network: AutoRec) -> Product:
        codes = network.encode(self._log.pattern, self._inputs)
        rows = codes, codes.new_zeros(len(codes))
        columns = self._unit * network.decoder, self._unit * network.decoder_bias + self._origin
        users, items = (columns, rows) if self._by_item else (rows, columns)
        scale = self._problem.profile.targets
        arrays = to_numpy(users[0], items[0], users[1], items[1])
        return Product.of_known_ids(*arrays, link="identity", bounds=(scale.minimum, scale.maximum))


def autorec(side: str, normalised: bool) -> Method:
    def bytes_needed(problem: Problem, settings: AutoRecSettings) -> float:
        rows, width = problem.shape[::-1] if side == "item" else problem.shape
        # Two matrices, each with a gradient, two moments and the best trial's copy.
        return 4 * settings.units(problem) * (11 * width + 6 * rows) + 64 * len(problem.log)

    return Method(
        f"autorec-{side}" + "-sn" * normalised,
        NormalisedSettings if normalised else AutoRecSettings,
        partial(AutoRecLearner, by_item=side == "item"),
        bytes_needed,
        shrink_with="hidden",
    )
