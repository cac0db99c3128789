"""The sparsity audit: test whether a model's output depends on how many values a row has.

It turns Figure 1 of Yi et al. (2020), "Why Not to Use Zero Imputation? Correcting Sparsity Bias in
Training Neural Networks", into a test. Hiding values at random changes no one's outcome, so any
drift in a model's mean prediction comes from the count of values itself.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from unskew.errors import DataError
from unskew.stats import power
from unskew.stats.bootstrap import Resampled
from unskew.stats.curves import BootstrapMeans, Point
from unskew.stats.estimate import FEWEST_USERS, Estimate
from unskew.stats.wording import change_in_words

Predict: TypeAlias = Callable[[np.ndarray], np.ndarray]
"""Takes a mask of the values to keep, shaped like `observed`, and returns a number for each row."""
AuditOutcome: TypeAlias = Literal["sparsity bias", "no sparsity bias", "cannot tell"]
Cause: TypeAlias = Literal["artefact", "information", "both"]

QUARTER = 0.25
"""The share of a row's values at which the drift is measured."""
_ANY_PREDICTION = "the mean prediction"
_SHARES = 0.1, QUARTER, 0.5, 0.75
_REPEATS_AT_QUARTER = 4
"""Random thinnings that are averaged for the drift. Its interval covers their remaining noise."""

# The drift that matters, as a share of the predictions' standard deviation, of the targets', and
# of the predictions' mean size. See `_threshold`.
_SHARE_OF_PREDICTION_SD = 0.1
_SHARE_OF_TARGET_SD = 0.02
_SHARE_OF_LEVEL = 0.005

ONLY_EVENLY = "Passing covers only values hidden evenly, and not one variable that goes missing."

_CAUSE_SENTENCES = {
    None: "",
    "artefact": " Rows that really have fewer values show no such change, so it is an artefact.",
    "information": " Rows that really have fewer values differ as much, so the count carries"
    " information here. It will mislead wherever values go missing for other reasons.",
    "both": " Rows that really have fewer values differ too, but by less, so part of it is an"
    " artefact.",
}


@dataclass(frozen=True)
class Audit:
    """The result of the sparsity audit."""

    outcome: AuditOutcome
    drift: Estimate
    """The mean prediction for rows thinned to a quarter, less that for the full rows."""
    count_effect: Estimate | None
    """How the target differs in rows that really have a quarter as many values."""
    cause: Cause | None
    """Whether `count_effect` accounts for the drift."""
    target_by_count: list[Point]
    prediction_by_count: list[Point]
    prediction_by_share: list[Point]
    """The mean prediction for the same rows, by the share of their values that is kept."""
    sentence: str
    threshold: float = 0
    """A drift of this size or less is too small to matter."""
    subject: str = _ANY_PREDICTION
    """What was predicted, such as "the predicted risk of 'died'"."""
    is_share: bool = False
    """Whether that is a probability."""

    @property
    def flagged(self) -> bool:
        return self.outcome == "sparsity bias"

    @property
    def passes(self) -> bool:
        return self.outcome == "no sparsity bias"

    def effect_in_words(self, subject: str, as_share: bool) -> str:
        """Say what hiding three quarters of the values does to the mean prediction.

        With the subject "the predicted risk": "the predicted risk falls from 31% to 15%".
        """
        means = {point.at: point.mean.value for point in self.prediction_by_share}
        if not means:  # the method reads no row of values, so nothing was measured
            return f"{subject} does not move"
        return change_in_words(subject, means[1.0], means[QUARTER], as_share)


def audit(
    predict: Predict,
    observed: np.ndarray,
    targets: np.ndarray | None = None,
    units: np.ndarray | None = None,
    seed: int = 0,
    spread: float | None = None,
    subject: str = _ANY_PREDICTION,
    is_share: bool = False,
) -> Audit:
    """Measure how the mean prediction drifts as each row's values are hidden.

    Args:
        predict: The model.
        observed: A mask of shape (rows, ...). A row with fewer than four values cannot be thinned
            to a quarter, and has no part in the drift.
        targets: Shape (rows,). They tell an artefact from a count that carries information.
        units: Shape (rows,). Rows of one unit are resampled together.
        seed: Decides which values are hidden.
        spread: The standard deviation of what is predicted, where the targets are only its means.
        subject: What the sentence calls the mean prediction.
        is_share: Whether it gives that as a percentage.
    """
    counts = observed.reshape(len(observed), -1).sum(1)
    thinnable = counts >= 1 / QUARTER
    if not thinnable.any():
        raise DataError("No row has four observed values, so none can be thinned to a quarter.")
    means = BootstrapMeans(np.arange(len(counts)) if units is None else units)

    by_share = _predictions_by_share(predict, observed, seed)
    full = by_share[1.0]
    drift = means.of(by_share[QUARTER] - full, thinnable)
    drift_estimate = drift.estimate("rows")
    threshold = _threshold(full[thinnable], spread or _standard_deviation(targets))
    outcome = _outcome(drift_estimate, threshold)

    count_effect = None
    cause = None
    target_by_count = []
    if targets is not None:
        count_effect = _count_effect(means, targets, counts)
        target_by_count = means.curve(targets, counts)
        if outcome == "sparsity bias":
            cause = _cause(drift, count_effect)

    result = Audit(
        outcome=outcome,
        drift=drift_estimate,
        count_effect=count_effect.estimate("rows") if count_effect else None,
        cause=cause,
        target_by_count=target_by_count,
        prediction_by_count=means.curve(full, counts),
        prediction_by_share=[
            Point(share, means.of(predictions, thinnable).estimate("rows"))
            for share, predictions in by_share.items()
        ],
        sentence="",
        threshold=threshold,
        subject=subject,
        is_share=is_share,
    )
    return replace(result, sentence=_sentence(result))


def thin_mask(observed: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Return a mask that keeps a random share of each row's values, and at least one."""
    flat = observed.reshape(len(observed), -1)
    rows, columns = flat.nonzero()
    counts = flat.sum(1)
    # Rounding at random keeps the expected share exact.
    quota = np.maximum(1, np.floor(share * counts + rng.random(len(counts))))

    # Adding noise below 1 to the row numbers shuffles the values within each row.
    order = np.argsort(rows + rng.random(len(rows)))
    row_starts = counts.cumsum() - counts
    rank_in_row = np.arange(len(rows)) - row_starts[rows]
    chosen = order[rank_in_row < quota[rows]]

    mask = np.zeros_like(flat)
    mask[rows[chosen], columns[chosen]] = True
    return mask.reshape(observed.shape)


def _predictions_by_share(
    predict: Predict, observed: np.ndarray, seed: int
) -> dict[float, np.ndarray]:
    """Predict from the rows thinned to each share, and from the full rows under the key 1.0."""
    # The 1 keeps this stream apart from any that simulated the data with the same seed.
    rng = np.random.default_rng([seed, 1])
    full = _checked(predict(observed), len(observed))

    by_share = {}
    for share in _SHARES:
        repeats = _REPEATS_AT_QUARTER if share == QUARTER else 1
        predictions = [
            _checked(predict(thin_mask(observed, share, rng)), len(observed))
            for _ in range(repeats)
        ]
        by_share[share] = np.mean(predictions, axis=0)
    by_share[1.0] = full
    return by_share


def _checked(predictions: np.ndarray, n_rows: int) -> np.ndarray:
    """Return the predictions as one finite number for each row, or refuse them."""
    predictions = np.asarray(predictions, np.float64)
    if predictions.shape == (n_rows, 2) and np.allclose(predictions.sum(1), 1, atol=1e-4):
        predictions = predictions[:, 1]  # as from `predict_proba`
    if predictions.size != n_rows:
        raise DataError(
            f"The model gave an array of shape {predictions.shape} for {n_rows:,} rows. "
            "Make it give one number for each row."
        )
    if not np.isfinite(predictions).all():
        raise DataError("The model gave NaN or infinity for rows with gaps. Make it fill them.")
    return predictions.ravel()


def _count_effect(
    means: BootstrapMeans, targets: np.ndarray, counts: np.ndarray
) -> Resampled | None:
    """Return the least-squares change in the target from the mean count to a quarter of it."""
    labelled = np.isfinite(targets)
    counts = counts.astype(np.float64)
    if len(np.unique(counts[labelled])) < 2:
        return None

    x = means.of(counts, labelled)
    y = means.of(targets, labelled)
    xy = means.of(counts * targets, labelled)
    xx = means.of(counts**2, labelled)
    with np.errstate(divide="ignore", invalid="ignore"):  # a resample may hold one count only
        slope = (xy.values - x.values * y.values) / (xx.values - x.values**2)
    slope[~np.isfinite(slope)] = np.nan
    return replace(x, values=slope * (QUARTER - 1) * x.value)


def _standard_deviation(targets: np.ndarray | None) -> float:
    if targets is None or not np.isfinite(targets).any():
        return 0
    return float(np.nanstd(targets))


def _threshold(predictions: np.ndarray, target_sd: float) -> float:
    """Return the largest drift that does not matter.

    It is a share of the predictions' spread, with a floor for a model that is nearly constant.
    """
    if target_sd:
        floor = _SHARE_OF_TARGET_SD * target_sd
    else:
        floor = _SHARE_OF_LEVEL * np.abs(predictions).mean()
    return float(max(_SHARE_OF_PREDICTION_SD * predictions.std(), floor))


def _outcome(drift: Estimate, threshold: float) -> AuditOutcome:
    if drift.n < FEWEST_USERS:
        return "cannot tell"
    excludes_zero = drift.low * drift.high > 0
    if excludes_zero and abs(drift.value) > threshold:
        return "sparsity bias"
    if max(-drift.low, drift.high) <= 2 * threshold:
        return "no sparsity bias"
    return "cannot tell"


def _cause(drift: Resampled, count_effect: Resampled | None) -> Cause:
    """Decide whether the count's real effect explains none, all or part of the drift."""
    if count_effect is None:
        return "artefact"
    sign = np.sign(drift.value)
    effect_along_drift = replace(count_effect, values=sign * count_effect.values)
    if effect_along_drift.estimate().low <= 0:
        return "artefact"
    unexplained = drift.gain_over(count_effect, higher_is_better=sign > 0)
    if unexplained.estimate().low > 0:
        return "both"
    return "information"


def _sentence(result: Audit) -> str:
    drift = result.drift
    effect = result.effect_in_words(result.subject, result.is_share)
    sentence = (
        f"{result.outcome.capitalize()}: with three quarters of a row's values hidden, {effect}. "
        f"That is a drift of {drift.value:+.3g} (95% interval {drift.low:+.3g} to "
        f"{drift.high:+.3g}), and one of up to {result.threshold:.2g} is too small to matter."
    )
    if result.flagged:
        return sentence + _CAUSE_SENTENCES[result.cause]
    if result.passes:
        return f"{sentence} {ONLY_EVENLY}"
    more = _cases_to_tell(drift, result.threshold)
    return f"{sentence} If the drift is as measured, about {more:,} more cases would tell."


def _cases_to_tell(drift: Estimate, threshold: float) -> int:
    """Return how many more cases would flag the drift or, if it is small, clear it."""
    size = abs(drift.value)
    distance = max(size, 2 * threshold - size)
    growth = 1.0
    if distance > 0:
        growth = power.growth_to_detect(distance, power.standard_error_of(drift.low, drift.high))
    return max(power.more_needed(drift.n, growth), FEWEST_USERS - drift.n)
