"""Check that new labels are like the old. A fault must be both large and beyond chance."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy.special import logit

from unskew.core.retrainable import Fault, LabelType
from unskew.retraining.snapshot import Changes
from unskew.stats.shift import (
    SIGNIFICANT_Z,
    Correlation,
    binomial_z,
    effective_size,
    intraclass_correlation,
    robust_deviation,
)

Summary: TypeAlias = Callable[[pd.DataFrame], np.ndarray]

_MOST_ODDS_RATIO = 2.5
_MOST_DEVIATIONS = 0.75
_RECENT_SHARE = 0.2
_RECENT_BATCHES = 5
"""The baseline rate is that of the latest rows: this share, or this many times the batch."""
_FEWEST_FOR_A_NEW_LEVEL = 100
_FEWEST_BACKTESTS = 8
_MOST_BACKTESTS = 100
_RELATION_Z = 3.5
"""Lower than for other tests, since a sound model's correlation starts well above the limit."""
_MOST_RELABELLED = 0.2
_MOST_POSITIVES_UNDONE = 0.02
_FEWEST_RELABELLED = 10
_REMEDY = "Check how the label was exported."


def rate_faults(
    changes: Changes, batch: pd.DataFrame, subject: str, label_type: LabelType
) -> Iterator[Fault]:
    """Compare the batch's mean label, or each class's share, with that of recent rows."""
    baseline = changes.before
    if changes.timed:
        baseline = baseline.tail(
            max(int(_RECENT_SHARE * len(baseline)), _RECENT_BATCHES * len(batch))
        )
    last_accepted = changes.before[changes.before["is_new"]]
    for name, read in _summaries(baseline, label_type).items():
        is_share = label_type != "number"
        then = read(baseline)
        now = read(batch)
        if not _is_large_shift(then, now, is_share):
            continue
        if _is_within_backtest(read(changes.before), now, is_share):
            continue
        # A shift that the user has accepted with --force is the new level.
        is_new_level = len(last_accepted) >= _FEWEST_FOR_A_NEW_LEVEL
        if is_new_level and not _is_large_shift(read(last_accepted), now, is_share):
            continue
        size = _effective_size(then, baseline, batch)
        if is_share:
            z = binomial_z(now.mean(), then.mean(), size)
            figures = f"{now.mean():.1%} in {subject}, against {then.mean():.1%} before"
        else:
            z = abs(now.mean() - then.mean()) / then.std() * np.sqrt(size)
            figures = f"{now.mean():.3g} in {subject}, against {then.mean():.3g} before"
        # As for Student's t, a batch that a few users dominate needs more.
        users = effective_size(batch["unit"].to_numpy(), correlation=1)
        if z > SIGNIFICANT_Z * np.sqrt(1 + 2 / users):
            yield Fault("label_rate", f"{name} is {figures}.", _REMEDY)
            return


def relation_faults(
    correlation: Correlation | None,
    baseline: Correlation | None,
    subject: str,
    label_type: LabelType,
) -> Iterator[Fault]:
    """The champion's scores should follow new labels about as well as they did earlier ones."""
    if correlation is None:
        return
    highest = correlation.value + _RELATION_Z * correlation.standard_error
    figure = f"rank correlation {correlation.value:+.2f}"
    if highest < 0 and label_type != "none" and (baseline is None or baseline.value > 0):
        yield Fault(
            "label_relation",
            f"The labels of {subject} run against the champion's scores ({figure}), as flipped "
            "labels do.",
            _REMEDY,
        )
    elif baseline is not None:
        lowest_baseline = baseline.value - 2 * baseline.standard_error
        if (
            lowest_baseline > 0
            and correlation.value < baseline.value / 4
            and highest < 0.75 * lowest_baseline
        ):
            yield Fault(
                "label_relation",
                f"The champion's scores no longer fit {subject} ({figure}, against "
                f"{baseline.value:+.2f} before).",
                "Check that ids kept their meaning, and that labels were joined to the right rows.",
            )


def relabelling_faults(changes: Changes, table: str, label_type: LabelType) -> Iterator[Fault]:
    """Late positives and a few corrections are normal. Positives that turn negative are not."""
    before = changes.before
    changed = before["target_now"].notna()
    too_many = changed.sum() >= max(_FEWEST_RELABELLED, _MOST_RELABELLED * len(before))
    if label_type == "binary":
        undone = (changed & (before["target"] == 1)).sum()
        limit = max(_FEWEST_RELABELLED, _MOST_POSITIVES_UNDONE * before["target"].sum())
        too_many |= undone >= limit
    if too_many:
        yield Fault(
            "labels_changed",
            f"The label has changed in {changed.sum():,} of the {len(before):,} rows of {table} "
            "that the champion learnt.",
            _REMEDY,
        )


def _summaries(baseline: pd.DataFrame, label_type: LabelType) -> dict[str, Summary]:
    """Return each way to read a batch's labels as numbers, under the words for its mean."""
    if label_type == "none":
        return {}
    if label_type == "classes":
        return {
            f"The share of class {code + 1:.0f}": partial(_is_class, code)
            for code in np.unique(baseline["target"])
        }
    name = "The rate of positive labels" if label_type == "binary" else "The mean label"
    return {name: lambda rows: rows["target"].to_numpy()}


def _is_class(code: float, rows: pd.DataFrame) -> np.ndarray:
    return (rows["target"] == code).to_numpy(float)


def _is_large_shift(then: np.ndarray, now: np.ndarray, is_share: bool) -> bool:
    if is_share:
        log_odds = logit(np.clip([then.mean(), now.mean()], 1e-6, 1 - 1e-6))
        return bool(np.ptp(log_odds) > np.log(_MOST_ODDS_RATIO))
    if then.std() == 0:
        return False
    is_stuck = now.std() == 0 and now[0] != np.median(then)
    return bool(is_stuck or abs(now.mean() - then.mean()) > _MOST_DEVIATIONS * then.std())


def _is_within_backtest(history: np.ndarray, now: np.ndarray, is_share: bool) -> bool:
    """Whether earlier batches of this size varied as much. Real days differ by more than chance."""
    count = min(len(history) // len(now), _MOST_BACKTESTS)
    if count < _FEWEST_BACKTESTS:
        return False
    levels = np.append(history[-count * len(now) :].reshape(count, -1).sum(1), now.sum())
    if is_share:
        levels = logit((levels + 0.5) / (len(now) + 1))
    earlier = levels[:-1]
    today = levels[-1]
    return bool(abs(today - np.median(earlier)) < SIGNIFICANT_Z * robust_deviation(earlier))


def _effective_size(values: np.ndarray, baseline: pd.DataFrame, batch: pd.DataFrame) -> float:
    """Return the effective size for a difference of means, under clustering by user or basket."""
    sizes = []
    for columns in (["unit"], ["unit", "time"]):
        clusters = [
            pd.util.hash_pandas_object(rows[columns], index=False).to_numpy()
            for rows in (baseline, batch)
        ]
        correlation = intraclass_correlation(values, clusters[0])
        sizes.append(1 / sum(1 / effective_size(each, correlation) for each in clusters))
    return min(sizes)
