"""Does a model's output follow how many values a row has? The paper's Figure 1, as a test.

A model that is right on average stays so when values are hidden at random, since hiding changes
no one's outcome. So any drift in its mean prediction comes from the count itself.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from unskew.errors import DataError
from unskew.stats.bootstrap import Resampled
from unskew.stats.curves import Means, Point
from unskew.stats.estimate import FEWEST_USERS, Estimate

Predict: TypeAlias = Callable[[np.ndarray], np.ndarray]
"""Given which values to keep (a mask like `observed`), one number for each row."""

QUARTER = 0.25
_SHARES = 0.1, QUARTER, 0.5, 0.75
_HIDINGS = 4
"""At a quarter. The interval covers their noise, which averaging makes small."""
_OF_PREDICTIONS, _OF_TARGETS, _OF_LEVEL = 0.1, 0.02, 0.005
"""The shares that `_threshold` takes."""


@dataclass(frozen=True)
class Audit:
    outcome: Literal["sparsity bias", "no sparsity bias", "cannot tell"]
    drift: Estimate
    """The mean prediction for rows thinned to a quarter, less that for the full rows."""
    count_effect: Estimate | None
    """How the target differs in rows that really have a quarter as many values."""
    cause: Literal["artefact", "information", "both"] | None
    """Whether `count_effect` accounts for the drift."""
    target_by_count: list[Point]
    prediction_by_count: list[Point]
    prediction_by_share: list[Point]
    """The same rows, by the share of their values that is kept."""
    sentence: str
    threshold: float = 0
    """A drift of this size or less is too small to matter."""

    @property
    def flagged(self) -> bool:
        return self.outcome == "sparsity bias"

    @property
    def passes(self) -> bool:
        return self.outcome == "no sparsity bias"


def audit(
    predict: Predict,
    observed: np.ndarray,
    targets: np.ndarray | None = None,
    units: np.ndarray | None = None,
    seed: int = 0,
    spread: float | None = None,
) -> Audit:
    """`observed` has a row for each case, of any shape. Rows of one unit are resampled together.

    A row with fewer than four values cannot be thinned to a quarter, and has no part in the drift.
    `spread` is the standard deviation of what is predicted, where the targets are only its means.
    """
    counts = observed.reshape(len(observed), -1).sum(1)
    thinnable = counts >= 1 / QUARTER
    if not thinnable.any():
        raise DataError("No row has four observed values, so none can be thinned to a quarter.")
    means, rng = Means(np.arange(len(counts)) if units is None else units), _generator(seed)
    full = _checked(predict(observed), len(counts))
    by_share = {
        share: np.mean(
            [
                _checked(predict(thinned(observed, share, rng)), len(counts))
                for _ in range(_HIDINGS if share == QUARTER else 1)
            ],
            axis=0,
        )
        for share in _SHARES
    } | {1.0: full}
    drift = means.of(by_share[QUARTER] - full, thinnable)
    effect = None if targets is None else _count_effect(means, targets, counts)
    threshold = _threshold(full[thinnable], spread or _spread(targets))
    found = Audit(
        _outcome(drift.estimate(), threshold),
        drift.estimate("rows"),
        effect.estimate("rows") if effect else None,
        None,
        [] if targets is None else means.curve(targets, counts),
        means.curve(full, counts),
        [Point(s, means.of(p, thinnable).estimate("rows")) for s, p in by_share.items()],
        "",
        threshold,
    )
    if found.flagged and targets is not None:
        found = replace(found, cause=_cause(drift, effect))
    return replace(found, sentence=_in_words(found))


def thinned(observed: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Each row keeps that share of its values, rounded at random, and at least one."""
    flat = observed.reshape(len(observed), -1)
    rows, columns = flat.nonzero()
    counts = flat.sum(1)
    quota = np.maximum(1, np.floor(share * counts + rng.random(len(counts))))
    order = np.argsort(rows + rng.random(len(rows)))
    keep = order[np.arange(len(rows)) - (counts.cumsum() - counts)[rows] < quota[rows]]
    kept = np.zeros_like(flat)
    kept[rows[keep], columns[keep]] = True
    return kept.reshape(observed.shape)


def _generator(seed: int) -> np.random.Generator:
    return np.random.default_rng([seed, 1])  # apart from whatever made the data with this seed


def _checked(predictions: np.ndarray, rows: int) -> np.ndarray:
    predictions = np.asarray(predictions, np.float64)
    if predictions.shape == (rows, 2) and np.allclose(predictions.sum(1), 1, atol=1e-4):
        predictions = predictions[:, 1]  # as from `predict_proba`
    if predictions.size != rows:
        raise DataError(
            f"The model gave an array of shape {predictions.shape} for {rows:,} rows. "
            "Make it give one number for each row."
        )
    if not np.isfinite(predictions).all():
        raise DataError("The model gave NaN or infinity for rows with gaps. Make it fill them.")
    return predictions.ravel()


def _count_effect(means: Means, targets: np.ndarray, counts: np.ndarray) -> Resampled | None:
    """The least-squares change in the target from the mean count to a quarter of it."""
    known, counts = np.isfinite(targets), counts.astype(np.float64)
    if len(np.unique(counts[known])) < 2:
        return None
    x, y, xy, xx = (means.of(v, known) for v in (counts, targets, counts * targets, counts**2))
    with np.errstate(divide="ignore", invalid="ignore"):  # a resample may hold one count only
        slope = (xy.values - x.values * y.values) / (xx.values - x.values**2)
    slope[~np.isfinite(slope)] = np.nan
    return replace(x, values=slope * (QUARTER - 1) * x.value)


def _spread(targets: np.ndarray | None) -> float:
    return float(np.nanstd(targets)) if targets is not None and np.isfinite(targets).any() else 0


def _threshold(predictions: np.ndarray, spread: float) -> float:
    """A share of the predictions' spread, with a floor for a model that is nearly constant.

    The floor is a share of the targets' spread or, without one, of the predictions' level.
    """
    floor = _OF_TARGETS * spread or _OF_LEVEL * np.abs(predictions).mean()
    return float(max(_OF_PREDICTIONS * predictions.std(), floor))


def _outcome(
    drift: Estimate, threshold: float
) -> Literal["sparsity bias", "no sparsity bias", "cannot tell"]:
    if drift.n < FEWEST_USERS:
        return "cannot tell"
    if drift.low * drift.high > 0 and abs(drift.value) > threshold:
        return "sparsity bias"
    return "no sparsity bias" if max(-drift.low, drift.high) <= 2 * threshold else "cannot tell"


def _cause(
    drift: Resampled, effect: Resampled | None
) -> Literal["artefact", "information", "both"]:
    sign = np.sign(drift.value)
    if effect is None or replace(effect, values=sign * effect.values).estimate().low <= 0:
        return "artefact"
    return "both" if drift.gain_over(effect, sign > 0).estimate().low > 0 else "information"


_CAUSES = {
    None: "",
    "artefact": " Rows that really have fewer values show no such change, so it is an artefact.",
    "information": " Rows that really have fewer values differ as much, so the count carries"
    " information here. It will mislead wherever values go missing for other reasons.",
    "both": " Rows that really have fewer values differ too, but by less, so part of it is an"
    " artefact.",
}


def _in_words(found: Audit) -> str:
    drift = found.drift
    size = (
        f"hiding three quarters of a row's values moves the mean prediction by {drift.value:+.3g} "
        f"(95% interval {drift.low:+.3g} to {drift.high:+.3g}), and a move of up to "
        f"{found.threshold:.2g} is too small to matter."
    )
    return f"{found.outcome.capitalize()}: {size}{_CAUSES[found.cause]}"
