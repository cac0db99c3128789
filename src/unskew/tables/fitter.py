"""What fitting needs to know about a table, a series or a density."""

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
    def __init__(self, training: PanelTraining, profile: PanelProfile) -> None:
        self.training, self.profile, self.digest = training, profile, training.digest

    def problem(
        self, candidate: Candidate[PanelProblem, Predictor], job: Job, final: bool = False
    ) -> PanelProblem:
        if final:
            rows = self.training.with_validation_rows()
            return PanelProblem(rows, None, PanelProfile.of(rows), job.seed, job.device)
        parts = self.training.rows, self.training.validation
        return PanelProblem(*parts, self.profile, job.seed, job.device)

    def losses(self, predictor: Predictor, problem: PanelProblem) -> np.ndarray:
        return case_losses(self.training.validation, predictor(self.training.validation.values))

    def model(self, record: Record, fit: Fit[PanelProblem, Predictor]) -> PanelModel:
        if fit.predictor.holds_rows:
            record.notes.append("It stores training rows, so treat it as you would them.")
        layout, profile = self.training.rows.layout, fit.problem.profile
        return PanelModel(
            PanelRecord(**dict(record), layout=layout, profile=profile), fit.predictor
        )
