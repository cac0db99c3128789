"""Any table method for a series, by way of each variable's summaries."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from unskew.data.panel_profile import PanelProfile
from unskew.data.summaries import summaries, summarised
from unskew.models import storage
from unskew.models.model import Stored
from unskew.models.panels import predictor
from unskew.models.panels.predictor import Fitted, Learner, Predictor, Problem
from unskew.progress import Progress

if TYPE_CHECKING:
    from unskew.training.search import Guess


@dataclass(frozen=True, eq=False)
class Summarised(Predictor):
    inner: Predictor
    profile: PanelProfile

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return self.inner(summaries(values, self.profile.scales))

    def stored(self) -> Stored:
        facts, arrays = self.inner.stored()
        return {"kind": "summarised", "inner": facts}, storage.grouped("inner", arrays)


def restored(
    facts: Mapping[str, Any], arrays: dict[str, np.ndarray], profile: PanelProfile
) -> Summarised:
    assert profile.summary
    return Summarised(predictor.restored("inner", facts["inner"], arrays, profile.summary), profile)


class SummarisedLearner:
    def __init__(
        self, problem: Problem, settings: Any, inner: Callable[[Problem, Any], Learner]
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

    def guesses(self) -> "dict[str, Guess]":
        return self._inner.guesses()

    def attempt(self, settings: Any, progress: Progress, stop_at: int | None = None) -> Fitted:
        fitted = self._inner.attempt(settings, progress, stop_at)
        return replace(fitted, predictor=Summarised(fitted.predictor, self._profile))
