"""What training a recommender leaves, and the learner that all its networks share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self, TypeAlias

import numpy as np
from torch import Tensor, nn

from unskew.core.learner import Trained
from unskew.core.method import Candidate
from unskew.kernels import Entries
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Feedback
from unskew.logs.data.vocabulary import Vocabulary
from unskew.logs.methods.problem import LogProblem
from unskew.logs.scorers.base import Adjustable, Scorer
from unskew.progress import Progress
from unskew.training.loop import Schedule, Step, train


@dataclass(frozen=True, eq=False)
class IndexedScorer:
    """A scorer, and the ids that its positions stand for."""

    scorer: Scorer
    users: Vocabulary
    items: Vocabulary
    """Each has the problem's ids, and then any others that the scorer knows."""
    extras: dict[str, np.ndarray] = field(default_factory=dict)
    """Weights to store although scoring does not read them."""

    @classmethod
    def of(cls, problem: LogProblem, scorer: Scorer) -> Self:
        return cls(scorer, problem.users, problem.items)

    @property
    def adjustable(self) -> Adjustable:
        assert isinstance(self.scorer, Adjustable)
        return self.scorer

    def scores(self, rows: Interactions) -> np.ndarray:
        return self.scorer(self.users.encode(rows.users), self.items.encode(rows.items))

    def logits(self, rows: Interactions) -> np.ndarray:
        return self.adjustable.logits(self.users.encode(rows.users), self.items.encode(rows.items))

    def calibrated(self, slope: float, intercept: float) -> Self:
        return replace(self, scorer=self.adjustable.calibrated(slope, intercept))

    def keeping(self, extras: dict[str, np.ndarray]) -> Self:
        return replace(self, extras=self.extras | extras)


LogCandidate: TypeAlias = Candidate[LogProblem, IndexedScorer]


def ranks_only(candidate: LogCandidate, kind: Feedback) -> bool:
    """Whether its scores are no estimates of the label."""
    return kind is Feedback.POSITIVES or (candidate.method.ranks_only and not candidate.calibrated)


@dataclass(frozen=True)
class TrainingSetup:
    """A fresh network, and how to train, watch and export it."""

    network: nn.Module
    steps: Sequence[Step]
    watched_loss: Callable[[Entries], Tensor]
    scorer: Callable[[], Scorer]
    extras: Callable[[], dict[str, np.ndarray]] = dict


class NetworkLearner(ABC):
    """A learner that descends a loss, and so only has to say how to start."""

    _problem: LogProblem
    validation: Entries | None
    """The rows for `Untrained.watched_loss`."""

    @abstractmethod
    def start(self, settings: Any) -> TrainingSetup: ...

    def train(
        self, settings: Schedule, progress: Progress, stop_at: int | None = None
    ) -> Trained[IndexedScorer]:
        fresh = self.start(settings)
        validate = partial(fresh.watched_loss, self.validation) if self.validation else None
        history = train(fresh.network, fresh.steps, settings, validate, stop_at, progress)
        scoring = replace(IndexedScorer.of(self._problem, fresh.scorer()), extras=fresh.extras())
        return Trained(scoring, history.curves, history.kept)
