"""Score a site's rows as a recalibrated model would, and as a refitted one, by cross-validation."""

from dataclasses import replace

import numpy as np

from unskew.core.fitting import fit
from unskew.core.search import Job
from unskew.tables.data.panel import Panel
from unskew.tables.data.profile import PanelProfile
from unskew.tables.data.splits import assign_folds, hold_out
from unskew.tables.data.summaries import summarise_panel
from unskew.tables.fitter import PanelFitter
from unskew.tables.methods.listed import quick_members
from unskew.tables.methods.recalibrated import fit_recalibration

_MOST_ROWS = 20_000
"""The most that one trial of a refit learns from, so that a large site takes little longer."""


def recalibrated_scores(rows: Panel, scores: np.ndarray, seed: int) -> np.ndarray:
    """Recalibrate each fold's scores by the other folds."""
    fold_of_row = assign_folds(rows, seed)
    held_out = np.empty(scores.shape)
    for fold in np.unique(fold_of_row):
        inside = fold_of_row == fold
        held_out[inside] = fit_recalibration(rows[~inside], scores[~inside])(scores[inside])
    return held_out


def refitted_scores(rows: Panel, job: Job) -> np.ndarray:
    """Score each fold by the mean of boosting and a linear model, fitted on the other folds."""
    if rows.layout.grid:
        rows = summarise_panel(rows, PanelProfile.of(rows).scales)
    fold_of_row = assign_folds(rows, job.seed)
    rng = np.random.default_rng(job.seed)
    scores = []
    for fold in np.unique(fold_of_row):
        others = rng.permutation(np.flatnonzero(fold_of_row != fold))[:_MOST_ROWS]
        training = hold_out(rows[others], job.seed)
        fitter = PanelFitter(training, PanelProfile.of(training.rows))
        step = job.for_step(f"trying a refit, fold {fold + 1}")
        fits = [
            fit(member.candidate, fitter, replace(step, trust_guesses=not member.searched))
            for member in quick_members(fitter.profile)
        ]
        values = rows.values[fold_of_row == fold]
        scores.append(np.mean([fitted.predictor(values) for fitted in fits], axis=0))

    by_fold = np.concatenate(scores)
    held_out = np.empty(by_fold.shape)
    held_out[np.argsort(fold_of_row, kind="stable")] = by_fold
    return held_out
