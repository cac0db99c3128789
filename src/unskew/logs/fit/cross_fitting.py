"""Cross-fitting: a score for every non-test random row, from a model that did not train on it.

A comparison's model keeps those scores and its calibration, so that a verdict can choose on all
those rows, and can tell a gain in level from a gain in order.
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
from unskew.logs.serving.parts import RecommenderParts
from unskew.stats.calibration import logits_of, platt

CROSS_FITTED = "cross_fitted"
"""The key of a model's extra that has a score for each random training row."""
CALIBRATION = "calibration"
"""The key of the extra that has Platt's slope and intercept."""
_MOST_FURTHER_FOLDS = 2


class Fold(NamedTuple):
    """A training part in which some random training rows validate."""

    training: LogTraining
    indices: np.ndarray
    """Of those rows, among all random training rows."""


class HeldOutFold(NamedTuple):
    """A predictor, and random training rows that it has not seen."""

    predictor: IndexedScorer
    rows: Interactions
    indices: np.ndarray


def further_folds(training: LogTraining) -> list[Fold]:
    """Let parts of the random training rows trade places with the validation rows.

    Each part is about as large as the validation part, so that every fold trains on as much.
    """
    random = training.random
    if not random:
        return []
    n_folds = min(round(len(random) / len(training.validation)), _MOST_FURTHER_FOLDS)
    _, pair_index = np.unique(random.pair_keys(), return_inverse=True)  # repeats stay together
    folds = []
    for number in range(n_folds):
        held_out = pair_index % n_folds == number
        if held_out.any():
            swapped = replace(
                training,
                random=random[~held_out] + training.validation,
                validation=random[held_out],
            )
            folds.append(Fold(swapped, np.flatnonzero(held_out)))
    return folds


def cross_fitted_extras(
    folds: Sequence[HeldOutFold],
    adjust: Callable[[IndexedScorer], IndexedScorer] = lambda predictor: predictor,
) -> dict[str, np.ndarray]:
    """Collect the folds' held-out scores, as extras for a model."""
    if not folds:
        return {}
    scores = np.empty(sum(len(fold.rows) for fold in folds))
    for fold in folds:
        scores[fold.indices] = adjust(fold.predictor).scores(fold.rows)
    return {CROSS_FITTED: scores}


def out_of_fold(
    scores: np.ndarray, parts: RecommenderParts, split: LogSplit, held_out: pd.DataFrame
) -> np.ndarray:
    """Replace the scores of random training rows by cross-fitted ones, or by NaN if none exist."""
    scores = scores.astype(np.float64)
    in_training = (held_out["part"] == "random_train").to_numpy()
    scores[in_training] = np.nan
    if parts.record.data_digest == split.training.digest and CROSS_FITTED in parts.extras:
        scores[in_training] = parts.extras[CROSS_FITTED]
    return scores


def calibration_variants(
    scores: np.ndarray,
    parts: RecommenderParts,
    split: LogSplit,
    held_out: pd.DataFrame,
    design: Design,
) -> dict[str, np.ndarray]:
    """Undo a calibrated model's calibration, or calibrate a model that had it switched off."""
    method = design.candidate(parts.record.label).method
    training = split.training
    are_probabilities = not method.ranks_only and training.context.kind is not Feedback.POSITIVES
    if not (are_probabilities and training.validated_on == "random"):
        return {}
    logits = logits_of(scores)
    if CALIBRATION in parts.extras:
        slope, intercept = parts.extras[CALIBRATION]
        return {"uncalibrated": expit((logits - intercept) / slope)}
    if parts.record.settings.get("calibrate") is not False:
        return {}
    usable = held_out["part"].isin(("validation", "random_train")).to_numpy() & ~np.isnan(scores)
    slope, intercept = platt(logits[usable], held_out["target"].to_numpy()[usable], are_logits=True)
    return {"recalibrated": expit(slope * logits + intercept)}
