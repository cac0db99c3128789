"""`auto` for tables and series: unlike members, each bagged over folds.

Each fold's members stop on the rows that the fold leaves out, and score them. Those scores set
the weights and the calibration.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from scipy.optimize import minimize_scalar

from unskew.core.auto import AutoSettings, BlendWeights, Ensemble, Member
from unskew.core.fitting import Fit
from unskew.core.search import Job
from unskew.stats.blending import blend_weights
from unskew.stats.calibration import platt
from unskew.tables.data.panel import Panel
from unskew.tables.data.profile import PanelProfile
from unskew.tables.data.splits import PanelTraining, assign_partitions
from unskew.tables.fitter import PanelFitter
from unskew.tables.methods.blend import BlendedPredictor, logits, tempered
from unskew.tables.methods.listed import members_for
from unskew.tables.metrics import case_losses, chance_of_truth
from unskew.tables.predictor import Predictor
from unskew.tables.problem import PanelProblem

_FOLDS = 5
_LEAST_WEIGHT = 0.02
"""A member with less is not worth storing and running."""

_Bags = Sequence[Sequence[Fit[PanelProblem, Predictor]]]


class PanelEnsemble(Ensemble[PanelProblem, Predictor]):
    bagged = True

    def __init__(self, fitter: PanelFitter, job: Job) -> None:
        rows = fitter.training.with_validation_rows() if job.refit else fitter.training.rows
        self._rows, self._profile = rows, PanelProfile.of(rows) if job.refit else fitter.profile
        groups = rows.rows["group"].nunique()
        folds = min(_FOLDS, groups)
        part = assign_partitions(rows, [groups // folds / groups] * (folds - 1), job.seed)
        self.folds = [
            PanelFitter(PanelTraining(rows[part != fold], rows[part == fold]), self._profile)
            for fold in range(folds)
        ]

    def members(
        self, settings: AutoSettings, job: Job
    ) -> tuple[Sequence[Member[PanelProblem, Predictor]], list[str]]:
        return members_for(self._profile, steps=self._rows.values.shape[1]), []

    def weigh(self, bags: _Bags) -> BlendWeights[PanelProblem, Predictor]:
        held = [rows for fit in bags[0] if (rows := fit.problem.validation)]
        rows = reduce(Panel.__add__, held)
        each = [
            np.concatenate([f.predictor(r.values) for f, r in zip(bag, held, strict=True)])
            for bag in bags
        ]
        scores = np.stack(each, axis=-1)
        if rows.layout.classes:
            weights = blend_weights(chance_of_truth(rows, scores), np.ones(len(rows)), True)
        else:
            weights = blend_weights(scores, rows.targets, probabilities=rows.binary)
        weights[weights < _LEAST_WEIGHT] = 0
        weights /= weights.sum()
        calibration = _calibration(rows, scores @ weights)

        def blend(kept: _Bags) -> Predictor:
            shares = np.repeat(weights[weights > 0] / len(held), len(held)).tolist()
            predictors = [fit.predictor for bag in kept for fit in bag]
            return BlendedPredictor(predictors, shares, calibration)

        return BlendWeights(weights, blend, len(rows))


def _calibration(rows: Panel, scores: np.ndarray) -> tuple[float, ...] | None:
    if not rows.layout.classes:
        return platt(logits(scores), rows.targets) if rows.binary else None

    def surprise(slope: float) -> float:
        """The prior keeps the slope near 1 on a few rows."""
        return case_losses(rows, tempered(scores, slope)).sum() + 2 * np.log(slope) ** 2

    return (float(minimize_scalar(surprise, bounds=(0.1, 10)).x),)
