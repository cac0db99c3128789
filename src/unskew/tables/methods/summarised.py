"""Apply a method for tables to time series, through each variable's summary statistics."""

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
from unskew.tables.data.summaries import summarise_panel, summarise_values
from unskew.tables.predictor import Predictor
from unskew.tables.problem import PanelProblem
from unskew.training.coordinate_search import Guess


@dataclass(frozen=True, eq=False)
class SummarisedPredictor(Predictor):
    """Summarises each series, and scores the statistics with a predictor for tables."""

    inner: Predictor
    profile: PanelProfile

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return self.inner(summarise_values(values, self.profile.scales))

    def stored(self) -> Stored:
        metadata, arrays = self.inner.stored()
        return {"kind": "summarised", "inner": metadata}, storage.prefix_group("inner", arrays)


def restored(
    metadata: Mapping[str, Any], arrays: dict[str, np.ndarray], profile: PanelProfile
) -> SummarisedPredictor:
    """Load what `SummarisedPredictor.stored` returned."""
    assert profile.summary
    inner = predictor.restored("inner", metadata["inner"], arrays, profile.summary)
    return SummarisedPredictor(inner, profile)


class SummarisedLearner:
    """Runs a learner for tables on the summary statistics of a problem's series."""

    def __init__(
        self,
        problem: PanelProblem,
        settings: Any,
        table_learner: Callable[[PanelProblem, Any], Learner[Predictor]],
    ) -> None:
        profile = problem.profile
        assert profile.summary
        rows = summarise_panel(problem.rows, profile.scales)
        validation = None
        if problem.validation:
            validation = summarise_panel(problem.validation, profile.scales)
        table_problem = replace(problem, rows=rows, validation=validation, profile=profile.summary)
        self._profile = profile
        self._inner = table_learner(table_problem, settings)

    def guesses(self) -> dict[str, Guess]:
        return self._inner.guesses()

    def train(
        self, settings: Any, progress: Progress, stop_at: int | None = None
    ) -> Trained[Predictor]:
        trained = self._inner.train(settings, progress, stop_at)
        return replace(trained, predictor=SummarisedPredictor(trained.predictor, self._profile))
