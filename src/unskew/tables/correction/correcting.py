"""Learn a model's correction from random rows. `methods/corrected.py` has its equation.

Selection on the outcome alone shifts the log odds by a constant (Prentice and Pyke, 1979), so the
level is the likeliest term. The slope and the columns' terms need more evidence. Half of the
prior says that there is no bias, so a sample that shows no bias changes next to nothing.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit, logsumexp

from unskew.stats.score_curve import ScoreCurve
from unskew.stats.shift import effective_size, intraclass_correlation
from unskew.stats.shrinkage import Block, shrunken_regression
from unskew.tables.data.panel import Panel
from unskew.tables.data.profile import PanelProfile
from unskew.tables.methods.corrected import Correction, no_correction, to_links
from unskew.tables.methods.logistic import linear_features

# The chance of each standard deviation of a term. Those of the level and of all columns together
# are in log odds, or in half a numeric label's residual deviation, which rows reveal as well.
_LEVEL = {0.0: 0.1, 0.3: 0.35, 1.0: 0.4, 4.0: 0.15}
_SLOPE = {0.0: 0.5, 0.15: 0.3, 0.5: 0.2}
_COLUMNS = {0.0: 0.6, 0.2: 0.2, 0.5: 0.13, 1.2: 0.07}
_NO_BIAS = 0.5
"""The chance that all three are zero together."""
_SHARE_OF_GIVEN = {0.5: 1.0}
"""Around one half: the user's model and the table's start as equals."""
_NONE = {0.0: 1.0}
_MAX_COMPONENTS = 48
_MAX_ROWS_FOR_COMPONENTS = 5000
_SWEEPS_OVER_CLASSES = 3


def principal_axes(features: np.ndarray) -> np.ndarray:
    """Return a projection on the leading principal components, whose variances add up to 1."""
    some = features[:: 1 + len(features) // _MAX_ROWS_FOR_COMPONENTS].astype(np.float64)
    _, singular_values, axes = np.linalg.svd(some - some.mean(0), full_matrices=False)
    total = np.linalg.norm(singular_values[:_MAX_COMPONENTS]) / np.sqrt(len(some))
    return axes[:_MAX_COMPONENTS].T / (total or 1)


def calibrate_given(sample: Panel) -> ScoreCurve:
    """Fit a rising curve from the user's score to the label's link scale."""
    scores = sample.rows["score"].to_numpy(np.float64)
    weights = sample.weights
    if sample.binary:
        return ScoreCurve.fit(scores, sample.targets, weights)
    # So wide a scale is a straight line.
    line = ScoreCurve([float(scores.mean())], [1000 * float(scores.std() or 1)])
    positions = line(scores)
    centred = positions - np.mean(weights * positions)
    slope = (weights * centred) @ sample.targets / ((weights * centred) @ centred or 1)
    slope = max(float(slope), 1e-3 * float(sample.targets.std()))
    intercept = float(np.mean(weights * (sample.targets - slope * positions)))
    return replace(line, slope=slope, intercept=intercept)


def only_given(sample: Panel, profile: PanelProfile) -> Correction:
    """Return the correction that puts the user's calibrated score in place of any other."""
    correction = replace(no_correction(profile), curve=calibrate_given(sample))
    correction.coefficients[0, 1:3] = -1, 1
    return correction


def learn_correction(
    sample: Panel, scores: np.ndarray, profile: PanelProfile, by_columns: bool
) -> Correction:
    """Correct a model whose `scores` of the sample are those of unseen cases."""
    correction = no_correction(profile)
    links = to_links(scores, profile)
    given = np.zeros(len(sample))
    if sample.layout.score is not None:
        curve = calibrate_given(sample)
        correction = replace(correction, curve=curve)
        given = curve(sample.rows["score"].to_numpy(np.float64))
    terms = _Terms(sample, profile, given, by_columns)

    if not profile.class_shares:
        correction.coefficients[0], _ = terms.fit(sample.targets, links[:, 0], links[:, 0])
        return correction

    # Given the other classes' logits, one class's likelihood is a binary one with an offset.
    before = np.log(scores.clip(1e-9))
    logits = before.copy()
    for _ in range(_SWEEPS_OVER_CLASSES):
        for index in range(profile.n_outputs):
            offsets = before[:, index] - logsumexp(np.delete(logits, index, 1), axis=1)
            targets = (sample.targets == index).astype(float)
            correction.coefficients[index], change = terms.fit(targets, links[:, index], offsets)
            logits[:, index] = before[:, index] + change
    return correction


class _Terms:
    """The regression of one output's correction on the random rows."""

    def __init__(
        self, sample: Panel, profile: PanelProfile, given: np.ndarray, by_columns: bool
    ) -> None:
        self._sample = sample
        self._binary = not profile.is_regression
        self._given = given
        self._features = linear_features(profile, sample.values).astype(np.float64)
        self._axes = np.zeros((self._features.shape[1], 0))
        if by_columns:
            self._axes = principal_axes(self._features)
        self._priors = [_LEVEL, _SLOPE, _NONE, _NONE]
        self._prior_share = 0.0
        if sample.layout.score is not None:
            self._priors[2] = _SHARE_OF_GIVEN
            self._prior_share = 0.5
        if by_columns:
            self._priors[3] = _COLUMNS

    def fit(
        self, targets: np.ndarray, links: np.ndarray, offsets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a row of `Correction.coefficients`, and what it adds to each random row."""
        raw = np.column_stack([links, self._given, self._features])
        means = self._sample.weights @ raw / len(raw)
        centred = raw - means
        disagreement = centred[:, 1] - centred[:, 0]
        weights = self._information(targets, offsets)
        unit = 1.0
        if not self._binary:
            deviation = _residual_deviation(centred[:, :2], targets, self._sample.weights)
            weights = weights / deviation**2
            unit = deviation / 2

        columns = [
            np.full((len(raw), 1), unit),
            centred[:, :1],
            disagreement[:, None],
            unit * centred[:, 2:] @ self._axes,
        ]
        blocks = [Block(*block) for block in zip(columns, self._priors, strict=True)]
        offsets = offsets + self._prior_share * disagreement
        (level,), (slope,), (share,), of_axes = shrunken_regression(
            blocks, targets, offsets, weights, self._binary, _NO_BIAS
        )
        share += self._prior_share
        slopes = np.array([slope - share, share, *(unit * self._axes @ of_axes)])
        intercept = unit * level - means @ slopes
        return np.append(intercept, slopes), intercept + raw @ slopes

    def _information(self, targets: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Scale the weights to Kish's effective size, so that weights and clusters count right."""
        weights = self._sample.weights
        groups = pd.factorize(self._sample.rows["group"])[0]
        expected = offsets
        if self._binary:
            expected = expit(offsets)
        size = effective_size(groups, intraclass_correlation(targets - expected, groups))
        return weights * size / np.sum(weights**2)


def _residual_deviation(columns: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> float:
    roots = np.sqrt(weights)
    design = roots[:, None] * np.column_stack([np.ones(len(targets)), columns])
    coefficients, _, rank, _ = np.linalg.lstsq(design, roots * targets, rcond=None)
    residuals = roots * targets - design @ coefficients
    deviation = np.sqrt(residuals @ residuals / max(len(targets) - rank, 1))
    return float(max(deviation, 1e-4 * targets.std(), 1e-9))
