"""The baseline for ratings: the mean, plus a shrunken offset for each user and item.

    r̂ = μ + a[user] + b[item],    loss = Σ_observed (r − r̂)² + λ/2 (‖a‖² + ‖b‖²)

These are the baseline estimates of Koren, "Factorization Meets the Neighborhood", KDD 2008. With a
random sample, a line is then fitted from r̂ to its labels, so that no method wins by level alone.
"""

from dataclasses import replace

import numpy as np
from torch import Tensor

from unskew.core.method import Access, Method, Searched, network_device_bytes, to_numpy
from unskew.kernels import Entries
from unskew.logs.methods.learner import NetworkLearner, TrainingSetup
from unskew.logs.methods.problem import LogProblem
from unskew.logs.scorers.product import FactorScorer
from unskew.nn.embedding import Embedding
from unskew.nn.factorisation import Factorisation
from unskew.training.adam import Adam, ParameterGroup
from unskew.training.coordinate_search import Guess
from unskew.training.loop import Schedule

_PRIOR_ROWS = 50
"""A slope of 1 counts as this many random rows."""
_LEAST_SPREAD = 1e-3
"""Scores that vary less than this share of the labels' deviation have no slope to learn."""


class OffsetsSettings(Schedule):
    """The settings of the offsets baseline."""

    penalty: Searched = None
    """On the squared offsets."""


class OffsetsLearner(NetworkLearner):
    """Fits a factorisation of rank 0 to the standardised ratings."""

    def __init__(self, problem: LogProblem, settings: OffsetsSettings) -> None:
        self._problem = problem
        self._log = problem.log_entries()
        self.validation = problem.entries(problem.validation)

    def guesses(self) -> dict[str, Guess]:
        """Return the starting point of the search for λ."""
        return {"penalty": Guess(8, 2)}

    def set_up(self, settings: OffsetsSettings) -> TrainingSetup:
        """Make a fresh model and its training step. Losses are RMSEs in the labels' units."""
        problem = self._problem
        scale = problem.profile.targets
        n_users, n_items = problem.shape
        users = Embedding(n_users, rank=0, generator=problem.generator())
        items = Embedding(n_items, rank=0, generator=problem.generator())
        network = Factorisation(users, items).to(problem.device)

        offsets = ParameterGroup(
            [users.offsets, items.offsets], settings.penalty or 0, len(problem.log)
        )
        optimiser = Adam([offsets, ParameterGroup([network.intercept])], betas=(0.7, 0.9))

        def mean_squared_error(entries: Entries) -> Tensor:
            standardised = (entries.values - scale.mean) / scale.deviation
            return (network().at(entries.pattern) - standardised).square().mean()

        def step(rate: float) -> dict[str, Tensor]:
            loss = mean_squared_error(self._log)
            optimiser.descend(loss, rate)
            return {"training": scale.deviation * loss.sqrt()}

        def rmse(entries: Entries) -> Tensor:
            return scale.deviation * mean_squared_error(entries).sqrt()

        def scorer() -> FactorScorer:
            standardised = FactorScorer.of_known_ids(*to_numpy(*network()), link="identity")
            in_label_units = standardised.rescaled(scale.deviation, scale.mean)
            if problem.random:
                in_label_units = _recalibrated(in_label_units, problem)
            return replace(in_label_units, bounds=(scale.minimum, scale.maximum))

        return TrainingSetup(network, [step], rmse, scorer)


def _recalibrated(scorer: FactorScorer, problem: LogProblem) -> FactorScorer:
    """Regress the random rows' labels on the scores, with the slope shrunk towards 1."""
    random = problem.random
    assert random
    scores = scorer(problem.users.encode(random.users), problem.items.encode(random.items))
    slope = 1.0
    if scores.std() > _LEAST_SPREAD * problem.profile.targets.deviation:
        fitted = np.polyfit(scores, random.labels, 1)[0]
        slope = (len(random) * max(fitted, 0) + _PRIOR_ROWS) / (len(random) + _PRIOR_ROWS)
    return scorer.rescaled(slope, random.labels.mean() - slope * scores.mean())


def _bytes_needed(problem: LogProblem, settings: OffsetsSettings) -> float:
    return 64 * len(problem.log)


OFFSETS = Method(
    name="offsets",
    settings=OffsetsSettings,
    learner=OffsetsLearner,
    bytes_needed=_bytes_needed,
    device_bytes=network_device_bytes(_bytes_needed),
    access=lambda settings: Access.LOG_AND_ANY_RANDOM,
    is_baseline=True,
)
