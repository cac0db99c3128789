"""`auto` for tables and series: a calibrated blend of methods, each bagged over folds.

Each fold's members stop early on the rows that the fold leaves out, and score them. Those
out-of-fold scores set the weights and the calibration.
"""

import operator
from collections.abc import Sequence
from functools import reduce
from typing import Self

import numpy as np
from scipy.optimize import minimize_scalar

from unskew.core.auto import AutoSettings, BlendWeights, Ensemble, Member
from unskew.core.fitting import Fit
from unskew.core.search import Job
from unskew.stats.blending import blend_weights
from unskew.stats.calibration import platt
from unskew.tables.data.panel import Panel
from unskew.tables.data.profile import PanelProfile
from unskew.tables.data.splits import PanelTraining, assign_folds
from unskew.tables.fitter import HeldOut, PanelFitter
from unskew.tables.methods.blend import (
    BlendedPredictor,
    calibrate,
    clipped_logit,
    temperature_scale,
)
from unskew.tables.methods.listed import auto_members
from unskew.tables.metrics import case_losses, true_class_probability
from unskew.tables.predictor import Predictor
from unskew.tables.problem import PanelProblem

_FOLDS = 5
_MIN_WEIGHT = 0.02
"""A member with less is not worth storing and running."""

_Bags = Sequence[Sequence[Fit[PanelProblem, Predictor]]]
"""For each member, its fit on each fold."""


class PanelEnsemble(Ensemble[PanelProblem, Predictor]):
    """Splits a panel into folds, and weighs the members by their out-of-fold scores."""

    bagged = True

    def __init__(self, rows: Panel, profile: PanelProfile, seed: int) -> None:
        self._profile = profile
        self._n_steps = rows.values.shape[1]

        self.held_out: HeldOut | None = None
        """The blend's out-of-fold scores, once its weights are fitted."""

        fold_of_row = assign_folds(rows, seed, _FOLDS)
        self.folds = [
            PanelFitter(
                PanelTraining(rows[fold_of_row != fold], rows[fold_of_row == fold]), self._profile
            )
            for fold in np.unique(fold_of_row)
        ]

    @classmethod
    def of(cls, fitter: PanelFitter, job: Job) -> Self:
        """Fold the training rows and, in a final fit, the validation rows with them."""
        if job.refit:
            rows = fitter.training.with_validation_rows()
            return cls(rows, PanelProfile.of(rows), job.seed)
        return cls(fitter.training.rows, fitter.profile, job.seed)

    def members(
        self, settings: AutoSettings, job: Job
    ) -> tuple[Sequence[Member[PanelProblem, Predictor]], list[str]]:
        return auto_members(self._profile, self._n_steps), []

    def fit_weights(self, bags: _Bags) -> BlendWeights[PanelProblem, Predictor]:
        held_out = [fit.problem.validation for fit in bags[0] if fit.problem.validation]
        rows = reduce(operator.add, held_out)
        scores = np.stack([_out_of_fold_scores(bag, held_out) for bag in bags], axis=-1)

        if rows.layout.classes:
            # The multiclass log loss is the binary one of the true class's probability.
            probabilities = true_class_probability(rows, scores)
            weights = blend_weights(probabilities, np.ones(len(rows)), True, rows.weights)
        else:
            weights = blend_weights(scores, rows.targets, rows.binary, rows.weights)
        weights[weights < _MIN_WEIGHT] = 0
        weights /= weights.sum()
        calibration = _fit_calibration(rows, scores @ weights)
        self.held_out = HeldOut(rows, calibrate(scores @ weights, calibration))

        def blend(weighted_bags: _Bags) -> Predictor:
            n_folds = len(weighted_bags[0])
            return BlendedPredictor(
                members=[fit.predictor for bag in weighted_bags for fit in bag],
                weights=np.repeat(weights[weights > 0] / n_folds, n_folds).tolist(),
                calibration=calibration,
            )

        return BlendWeights(weights, blend, len(rows))


def _out_of_fold_scores(
    bag: Sequence[Fit[PanelProblem, Predictor]], held_out: Sequence[Panel]
) -> np.ndarray:
    scores = [fit.predictor(rows.values) for fit, rows in zip(bag, held_out, strict=True)]
    return np.concatenate(scores)


def _fit_calibration(rows: Panel, scores: np.ndarray) -> tuple[float, ...] | None:
    """Fit temperature scaling for classes, and Platt scaling for a binary label."""
    if rows.layout.classes:
        return (_fit_temperature_slope(rows, scores),)
    if rows.binary:
        return platt(clipped_logit(scores), rows.targets, row_weights=rows.weights)
    return None


def _fit_temperature_slope(rows: Panel, scores: np.ndarray) -> float:
    def negative_log_posterior(slope: float) -> float:
        # The log-normal prior keeps the slope near 1 on a few rows.
        losses = case_losses(rows, temperature_scale(scores, slope))
        return (rows.weights * losses).sum() + 2 * np.log(slope) ** 2

    return float(minimize_scalar(negative_log_posterior, bounds=(0.1, 10)).x)
