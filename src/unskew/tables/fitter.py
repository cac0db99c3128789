"""Connect the methods for tables, series and densities to the core's `fit`."""

import numpy as np

from unskew.core.fitting import Fit, Fitter
from unskew.core.method import Candidate
from unskew.core.model import Record
from unskew.core.search import Job
from unskew.tables.data.profile import PanelProfile
from unskew.tables.data.splits import PanelTraining
from unskew.tables.metrics import case_losses
from unskew.tables.model import PanelModel, PanelRecord
from unskew.tables.predictor import Predictor
from unskew.tables.problem import PanelProblem


class PanelFitter(Fitter[PanelProblem, Predictor]):
    """Poses a panel's training problems, scores predictors on validation, and builds the model."""

    def __init__(self, training: PanelTraining, profile: PanelProfile) -> None:
        self.training = training
        self.profile = profile
        self.digest = training.digest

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

    def model(self, record: Record, fit: Fit[PanelProblem, Predictor]) -> PanelModel:
        """Wrap a fitted predictor with what it needs to read and encode new rows."""
        if fit.predictor.holds_rows:
            record.notes.append("It stores training rows, so treat it as you would them.")
        panel_record = PanelRecord(
            **dict(record), layout=self.training.rows.layout, profile=fit.problem.profile
        )
        return PanelModel(panel_record, fit.predictor)
