"""The result of training on a log, and the base class of the learners that train a network."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self, TypeAlias

import numpy as np
from torch import Tensor, nn

from unskew.core.learner import Trained
from unskew.core.method import Calibratable, Candidate
from unskew.kernels import Entries
from unskew.logs.data.interactions import GIVEN, Interactions
from unskew.logs.data.observations import Feedback, Observations
from unskew.logs.data.splits import LogTraining
from unskew.logs.data.vocabulary import Vocabulary
from unskew.logs.methods.problem import LogProblem
from unskew.logs.scorers.base import CalibratableScorer, Scorer
from unskew.progress import Progress
from unskew.training.loop import Schedule, Step, train


@dataclass(frozen=True, eq=False)
class IndexedScorer:
    """A scorer with the ids that its positions stand for.

    Each vocabulary has the problem's ids, followed by any others that the scorer knows.
    """

    scorer: Scorer
    users: Vocabulary
    items: Vocabulary
    extras: dict[str, np.ndarray] = field(default_factory=dict)
    """Arrays to store with the model, although scoring does not read them."""

    @classmethod
    def of(cls, problem: LogProblem, scorer: Scorer) -> Self:
        """Index a scorer that knows exactly the problem's ids."""
        return cls(scorer, problem.users, problem.items)

    @property
    def adjustable(self) -> CalibratableScorer:
        """The scorer, which must be one that can be calibrated and blended."""
        assert isinstance(self.scorer, CalibratableScorer)
        return self.scorer

    def scores(self, rows: Interactions) -> np.ndarray:
        scorer = self.scorer.with_given(rows.extras.get(GIVEN))
        return scorer(self.users.encode(rows.users), self.items.encode(rows.items))

    def logits(self, rows: Interactions) -> np.ndarray:
        scorer = self.adjustable.with_given(rows.extras.get(GIVEN))
        return scorer.logits(self.users.encode(rows.users), self.items.encode(rows.items))

    def calibrated(self, slope: float, intercept: float) -> Self:
        return replace(self, scorer=self.adjustable.calibrated(slope, intercept))

    def with_extras(self, extras: dict[str, np.ndarray]) -> Self:
        return replace(self, extras=self.extras | extras)


LogCandidate: TypeAlias = Candidate[LogProblem, IndexedScorer]


def ranks_only(candidate: LogCandidate, data: Observations | LogTraining) -> bool:
    """Tell whether a candidate's scores only rank items, and do not estimate the label."""
    if data.only_ranks:
        return True
    if data.context.kind is not Feedback.POSITIVES:
        return candidate.method.ranks_only and not candidate.calibrated
    # Random labels calibrate every method of such a log, unless that is switched off.
    settings = candidate.settings
    is_switched_off = isinstance(settings, Calibratable) and settings.calibrate is False
    return is_switched_off and not candidate.method.calibrates_itself


@dataclass(frozen=True)
class TrainingSetup:
    """An untrained network, and the functions that train, validate and export it."""

    network: nn.Module
    steps: Sequence[Step]
    validation_loss: Callable[[Entries], Tensor]
    """The validation loss, for early stopping."""
    scorer: Callable[[], Scorer]
    """Exports the network's present weights."""
    extras: Callable[[], dict[str, np.ndarray]] = dict


class NetworkLearner(ABC):
    """A learner that trains a network by gradient descent. A subclass only sets the network up."""

    _problem: LogProblem
    validation: Entries | None
    """The rows for `TrainingSetup.validation_loss`."""

    @abstractmethod
    def set_up(self, settings: Any) -> TrainingSetup:
        """Initialise a network for these settings."""

    def train(
        self, settings: Schedule, progress: Progress, stop_at: int | None = None
    ) -> Trained[IndexedScorer]:
        setup = self.set_up(settings)
        validate = None
        if self.validation:
            validate = partial(setup.validation_loss, self.validation)
        history = train(setup.network, setup.steps, settings, validate, stop_at, progress)
        predictor = IndexedScorer.of(self._problem, setup.scorer()).with_extras(setup.extras())
        return Trained(predictor, history.curves, history.final_epoch)
