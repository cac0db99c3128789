"""Connect the methods for tables, series and densities to the core's `fit`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from unskew.core.fitting import Fit, Fitter
from unskew.core.method import Candidate
from unskew.core.model import Record
from unskew.core.search import Job
from unskew.stats.bootstrap import no_resampling
from unskew.stats.metrics import measure
from unskew.tables.data.panel import Panel
from unskew.tables.data.profile import PanelProfile
from unskew.tables.data.splits import PanelTraining
from unskew.tables.metrics import case_losses, metrics_for, to_scored
from unskew.tables.model import PanelModel, PanelRecord, sketches_of
from unskew.tables.predictor import Predictor
from unskew.tables.problem import PanelProblem


class HeldOut(NamedTuple):
    """Rows, with the scores of a fit that did not train on them."""

    rows: Panel
    scores: np.ndarray

    @property
    def figures(self) -> dict[str, float]:
        """The label's metrics, as a model's record keeps them."""
        scored = to_scored(self.rows, self.scores.astype(np.float64))
        measured = measure(scored, metrics_for(self.rows), no_resampling(scored.n_users), True)
        return {name: each.value for name, each in measured.items() if np.isfinite(each.value)}


class PanelFitter(Fitter[PanelProblem, Predictor]):
    """Poses a panel's training problems, scores predictors on validation, and builds the model."""

    def __init__(self, training: PanelTraining, profile: PanelProfile) -> None:
        self.training = training
        self.profile = profile
        self.digest = training.digest
        self._selected: Predictor | None = None

    def problem(
        self, candidate: Candidate[PanelProblem, Predictor], job: Job, final: bool = False
    ) -> PanelProblem:
        if final:
            rows = self.training.with_validation_rows()
            validation = None
            profile = PanelProfile.of(rows)
        else:
            rows = self.training.rows
            validation = self.training.validation
            profile = self.profile
        device = job.device_for(rows.values.size)
        return PanelProblem(
            rows=rows, validation=validation, profile=profile, seed=job.seed, device=device
        )

    def losses(self, predictor: Predictor, problem: PanelProblem) -> np.ndarray:
        validation = self.training.validation
        return validation.weights * case_losses(validation, predictor(validation.values))

    def fit_postprocessor(
        self, selected: Fit[PanelProblem, Predictor], job: Job
    ) -> Callable[[Predictor], Predictor]:
        self._selected = selected.predictor
        return super().fit_postprocessor(selected, job)

    def held_out(self) -> HeldOut | None:
        """Score the validation rows by the fit that was selected on them, if any was."""
        if self._selected is None:
            return None
        validation = self.training.validation
        return HeldOut(validation, self._selected(validation.values))

    def model(
        self, record: Record, fit: Fit[PanelProblem, Predictor], held_out: HeldOut | None
    ) -> PanelModel:
        """Wrap a fitted predictor with what it needs to read and encode new rows."""
        if fit.predictor.holds_rows:
            record.notes.append("It stores training rows, so treat it as you would them.")
        panel_record = PanelRecord(
            **dict(record),
            layout=self.training.rows.layout,
            profile=fit.problem.profile,
            validation=held_out.figures if held_out else {},
        )
        return PanelModel(panel_record, fit.predictor, sketches_of(fit.problem.rows))
