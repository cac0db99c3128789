"""CF-NADE and CF-UIcA, with or without Sparsity Normalization.

    loss = Σ_observed ordinal cost + λ/2 (‖W‖² + ‖V‖²),    r̂ = the mean level under softmax(s)

Each step predicts some of the ratings from others, in a fresh random order.
"""

from functools import partial

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from unskew.core.method import CountOrMean, Method, to_numpy
from unskew.kernels import Entries
from unskew.logs.methods.learner import IndexedScorer, NetworkLearner, TrainingSetup
from unskew.logs.methods.problem import LogProblem
from unskew.logs.methods.rating.nade_network import Autoregressive, Nade
from unskew.logs.methods.rating.nade_scorer import LevelLogits, Levels
from unskew.logs.methods.rating.ordinal import accumulated, levels_of, nearest
from unskew.logs.methods.rating.settings import Rows, RowSettings, norm_of
from unskew.training.adam import Adam, Group
from unskew.training.coordinate_search import Guess

SIDES: dict[str, tuple[Rows, ...]] = {
    "cf-nade-item": ("item",),
    "cf-nade-user": ("user",),
    "cf-uica": ("item", "user"),
}


class NadeSettings(RowSettings):
    learning_rate: float = Field(0.01, gt=0)
    """Level for half the epochs, and then falling to zero."""
    levels: int = Field(11, ge=2, le=101)
    """The most levels of a rating. Time and memory grow with their number."""

    usual_units = 128


class NormalisedNadeSettings(NadeSettings):
    k: CountOrMean = None
    """Sparsity Normalization's K. `mean` is the mean count of an encoder's training rows."""


class NadeLearner(NetworkLearner):
    def __init__(
        self, problem: LogProblem, settings: NadeSettings, sides: tuple[Rows, ...]
    ) -> None:
        self._problem, self._sides, by_item = problem, sides, sides[0] == "item"
        self._values = levels_of(problem.log.targets, settings.levels)
        log = problem.logged(by_item, nearest(self._values, problem.log.targets))
        self._log = Entries(log.pattern, log.values.int())
        self.validation = problem.entries(problem.validation, by_item)

    def guesses(self) -> dict[str, Guess]:
        return {"penalty": Guess(30 * len(self._sides), 2)}

    def start(self, settings: NadeSettings) -> TrainingSetup:
        problem, generator, ratings = (
            self._problem,
            self._problem.generator(),
            len(self._log.values),
        )
        nades = [
            Nade(
                len(self._values),
                _width(problem, rows),
                settings.units(problem),
                generator,
                norm_of(dict(settings), problem.profile, rows),
            )
            for rows in self._sides
        ]
        network = Autoregressive(self._log, nades).to(problem.device)
        weights = [w for nade in nades for w in (nade.encoder, nade.decoder)]
        biases = [b for nade in nades for b in (nade.encoder_bias, nade.decoder_bias)]
        groups = Group(weights, settings.penalty or 0, ratings), Group(biases, 0, ratings)
        optimiser = Adam(groups, betas=(0.8, 0.99))
        values = torch.tensor(self._values, dtype=torch.float32, device=problem.device)

        def step(rate: float) -> dict[str, Tensor]:
            loss = network.loss(*network.draw(generator))
            optimiser.descend(loss, rate)
            return {"training": loss}

        def rmse(entries: Entries) -> Tensor:
            predicted = values @ network.logits(entries.pattern, network.codes()).softmax(0)
            return (predicted - entries.values).square().mean().sqrt()

        def extras() -> dict[str, np.ndarray]:
            """The audit thins the first side's rows."""
            encoder, bias = to_numpy(nades[0].encoder, nades[0].encoder_bias)
            return {"encoder": encoder, "encoder_bias": bias}

        return TrainingSetup(network, [step], rmse, partial(self._scorer, network), extras)

    @torch.no_grad()
    def _scorer(self, network: Autoregressive) -> Levels:
        sides: dict[str, LevelLogits] = {}
        for rows, nade, codes in zip(self._sides, network.nades, network.codes(), strict=True):
            by_column = (accumulated(w).transpose(0, 1) for w in (nade.decoder, nade.decoder_bias))
            sides[rows] = LevelLogits.of_known_ids(*to_numpy(codes, *by_column))
        return Levels(self._values, sides)


def _width(problem: LogProblem, rows: Rows) -> int:
    return len(problem.users if rows == "item" else problem.items)


def nade(name: str, normalised: bool) -> Method[LogProblem, IndexedScorer]:
    sides = SIDES[name]

    def bytes_needed(problem: LogProblem, settings: NadeSettings) -> float:
        levels = min(settings.levels, len(np.unique(problem.log.targets)))
        columns = sum(_width(problem, rows) for rows in sides)
        # Two tables, each with its running sums, gradients, two moments and the best trial's copy.
        floats = settings.units(problem) * (16 * levels * columns + 6 * sum(problem.shape))
        return 4 * floats + (32 * levels + 96 * len(sides)) * len(problem.log)

    return Method(
        name + "-sn" * normalised,
        NormalisedNadeSettings if normalised else NadeSettings,
        partial(NadeLearner, sides=sides),
        bytes_needed,
        shrink_with="hidden or levels",
    )
