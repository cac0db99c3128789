"""Whether new labels are like the old. A fault must be both large and beyond chance."""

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
_RECENT_SHARE, _RECENT_BATCHES = 0.2, 5
"""The usual rate is that of the latest rows: this share, or this many times the batch."""
_FEWEST_FOR_A_NEW_LEVEL = 100
_FEWEST_BACKTESTS, _MOST_BACKTESTS = 8, 100
_RELATION_Z = 3.5
"""Lower than for other tests, since a sound model's correlation starts well above the limit."""
_MOST_RELABELLED, _MOST_POSITIVES_UNDONE, _FEWEST_RELABELLED = 0.2, 0.02, 10
_REMEDY = "Check how the label was exported."


def rate_faults(
    changes: Changes, batch: pd.DataFrame, subject: str, label_type: LabelType
) -> Iterator[Fault]:
    """Compare the batch's mean label, or each class's share, with that of recent rows."""
    usual = changes.before
    if changes.timed:
        usual = usual.tail(max(int(_RECENT_SHARE * len(usual)), _RECENT_BATCHES * len(batch)))
    last_accepted = changes.before[changes.before["is_new"]]
    for name, read in _summaries(usual, label_type).items():
        is_share = label_type != "number"
        then, now = read(usual), read(batch)
        if not _is_large_shift(then, now, is_share):
            continue
        if _is_within_backtest(read(changes.before), now, is_share):
            continue
        # A shift that the user has accepted with --force is the new level.
        is_new_level = len(last_accepted) >= _FEWEST_FOR_A_NEW_LEVEL
        if is_new_level and not _is_large_shift(read(last_accepted), now, is_share):
            continue
        size = _effective_size(then, usual, batch)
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
    found: Correlation | None, usual: Correlation | None, subject: str, label_type: LabelType
) -> Iterator[Fault]:
    """The champion's scores should follow new labels about as well as they did earlier ones."""
    if found is None:
        return
    highest = found.value + _RELATION_Z * found.standard_error
    figure = f"rank correlation {found.value:+.2f}"
    if highest < 0 and label_type != "none" and (usual is None or usual.value > 0):
        yield Fault(
            "label_relation",
            f"The labels of {subject} run against the champion's scores ({figure}), as flipped "
            "labels do.",
            _REMEDY,
        )
    elif usual is not None:
        least_usual = usual.value - 2 * usual.standard_error
        if least_usual > 0 and found.value < usual.value / 4 and highest < 0.75 * least_usual:
            yield Fault(
                "label_relation",
                f"The champion's scores no longer fit {subject} ({figure}, against "
                f"{usual.value:+.2f} before).",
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


def _summaries(usual: pd.DataFrame, label_type: LabelType) -> dict[str, Summary]:
    """By the words for its mean, each way to read a batch's labels as numbers."""
    if label_type == "none":
        return {}
    if label_type == "classes":
        return {
            f"The share of class {code + 1:.0f}": partial(_is_class, code)
            for code in np.unique(usual["target"])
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
    totals = np.append(history[-count * len(now) :].reshape(count, -1).sum(1), now.sum())
    levels = logit((totals + 0.5) / (len(now) + 1)) if is_share else totals
    earlier, today = levels[:-1], levels[-1]
    return bool(abs(today - np.median(earlier)) < SIGNIFICANT_Z * robust_deviation(earlier))


def _effective_size(values: np.ndarray, usual: pd.DataFrame, batch: pd.DataFrame) -> float:
    """For a difference of means. Labels may cluster by user, and more tightly by basket."""
    sizes = []
    for columns in (["unit"], ["unit", "time"]):
        clusters = [
            pd.util.hash_pandas_object(rows[columns], index=False).to_numpy()
            for rows in (usual, batch)
        ]
        correlation = intraclass_correlation(values, clusters[0])
        sizes.append(1 / sum(1 / effective_size(each, correlation) for each in clusters))
    return min(sizes)
