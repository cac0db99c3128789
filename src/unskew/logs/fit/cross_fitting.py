"""Cross-fitting: a score for every non-test random row, from a model that did not train on it.

A comparison's model keeps those scores and its calibration, so that a verdict can choose on all
those rows and tell level from order.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from unskew.core.design import Design
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Feedback
from unskew.logs.data.splits import LogSplit, LogTraining
from unskew.logs.methods.learner import IndexedScorer
from unskew.logs.model import Recommender
from unskew.stats.calibration import logits_of, platt

CROSS_FITTED, CALIBRATION = "cross_fitted", "calibration"
"""Among a model's extras: a score for each random training row, and Platt's slope and intercept."""
_MOST_OTHER_FOLDS = 2


class HeldOutFold(NamedTuple):
    """A predictor, and random training rows that it has not seen."""

    predictor: IndexedScorer
    rows: Interactions
    places: np.ndarray
    """Among all the random training rows."""


def other_folds(training: LogTraining) -> list[tuple[np.ndarray, LogTraining]]:
    """Parts of the random training rows, each trading places with the validation rows.

    They are about as large as the validation part, so that every fold trains on as much.
    """
    random, validation = training.random, training.validation
    count = min(round(len(random or ()) / len(validation)), _MOST_OTHER_FOLDS)
    if not (random and count):
        return []
    _, pair = np.unique(random.pair_keys(), return_inverse=True)
    return [
        (
            np.flatnonzero(held),
            replace(training, random=random[~held] + validation, validation=random[held]),
        )
        for held in (pair % count == fold for fold in range(count))
        if held.any()
    ]


def kept_scores(
    crossed: Sequence[HeldOutFold],
    adjusted: Callable[[IndexedScorer], IndexedScorer] = lambda own: own,
) -> dict[str, np.ndarray]:
    """The extras that hold the folds' scores, if there are folds."""
    scores = np.empty(sum(len(fold.rows) for fold in crossed))
    for fold in crossed:
        scores[fold.places] = adjusted(fold.predictor).scores(fold.rows)
    return {CROSS_FITTED: scores} if crossed else {}


def out_of_fold(
    scores: np.ndarray, model: Recommender, split: LogSplit, held_out: pd.DataFrame
) -> np.ndarray:
    """The scores, with those of random training rows cross-fitted, or else NaN."""
    own_split = model._record.data_digest == split.training.digest
    honest = scores.astype(np.float64)
    honest[(held_out["part"] == "random_train").to_numpy()] = (
        model._extras.get(CROSS_FITTED, np.nan) if own_split else np.nan
    )
    return honest


def variants(
    scores: np.ndarray, model: Recommender, split: LogSplit, held_out: pd.DataFrame, design: Design
) -> dict[str, np.ndarray]:
    """A calibrated model's probabilities as they were before, or another's once calibrated."""
    method, training = design.candidate(model._record.label).method, split.training
    are_probabilities = not method.ranks_only and training.context.kind is not Feedback.POSITIVES
    if not (are_probabilities and training.validated_on == "random"):
        return {}
    logits = logits_of(scores)
    if CALIBRATION in model._extras:
        slope, intercept = model._extras[CALIBRATION]
        return {"uncalibrated": expit((logits - intercept) / slope)}
    if model.settings.get("calibrate") is not False:
        return {}
    known = held_out["part"].isin(("validation", "random_train")).to_numpy() & ~np.isnan(scores)
    slope, intercept = platt(logits[known], held_out["target"].to_numpy()[known], are_logits=True)
    return {"recalibrated": expit(slope * logits + intercept)}
