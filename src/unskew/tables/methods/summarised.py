"""Any table method for a series, by way of each variable's summaries."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unskew.core import storage
from unskew.core.learner import Learner, Trained
from unskew.core.model import Stored
from unskew.progress import Progress
from unskew.tables import predictor
from unskew.tables.data.profile import PanelProfile
from unskew.tables.data.summaries import summaries, summarised
from unskew.tables.predictor import Predictor
from unskew.tables.problem import PanelProblem
from unskew.training.coordinate_search import Guess


@dataclass(frozen=True, eq=False)
class Summarised(Predictor):
    inner: Predictor
    profile: PanelProfile

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return self.inner(summaries(values, self.profile.scales))

    def stored(self) -> Stored:
        metadata, arrays = self.inner.stored()
        return {"kind": "summarised", "inner": metadata}, storage.grouped("inner", arrays)


def restored(
    metadata: Mapping[str, Any], arrays: dict[str, np.ndarray], profile: PanelProfile
) -> Summarised:
    assert profile.summary
    return Summarised(
        predictor.restored("inner", metadata["inner"], arrays, profile.summary), profile
    )


class SummarisedLearner:
    def __init__(
        self,
        problem: PanelProblem,
        settings: Any,
        inner: Callable[[PanelProblem, Any], Learner[Predictor]],
    ) -> None:
        self._profile, scales = problem.profile, problem.profile.scales
        assert problem.profile.summary
        table = replace(
            problem,
            rows=summarised(problem.rows, scales),
            validation=summarised(problem.validation, scales) if problem.validation else None,
            profile=problem.profile.summary,
        )
        self._inner = inner(table, settings)

    def guesses(self) -> dict[str, Guess]:
        return self._inner.guesses()

    def train(
        self, settings: Any, progress: Progress, stop_at: int | None = None
    ) -> Trained[Predictor]:
        trained = self._inner.train(settings, progress, stop_at)
        return replace(trained, predictor=Summarised(trained.predictor, self._profile))
