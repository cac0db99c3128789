"""Check whether rows were lost or loaded twice."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from unskew.core.retrainable import Fault
from unskew.retraining.snapshot import Changes, row_hashes, run_hashes
from unskew.stats.shift import SIGNIFICANT_Z, binomial_z, robust_deviation

_FEWEST_ROWS = 20
_FEWEST_UNITS = 5
"""Less than this is one basket, or a few users who asked to be deleted."""
_HOLE_WIDTH = 50
_HOLE_DENSITY = 0.4
"""A hole is a run of `_HOLE_WIDTH` consecutive rows of which this share is gone."""
_MOST_NET_LOSS = 0.03
_MOST_SHRINKING = 0.25
_MOST_COPIES = 0.25
_RARE_COPIES = 0.01
_PERIODS = 28
_FEWEST_PERIODS = 7
_FEWEST_PER_PERIOD = 50
_LEAST_SHORTFALL = 1.4


def loss_faults(changes: Changes, table: str) -> Iterator[Fault]:
    """A window that slides, and a few deletions, are normal. A hole or a net loss is not."""
    before = changes.before
    added = len(changes.new)
    lost = int(before["is_lost"].sum())
    if lost == 0:
        return
    if changes.timed and len(changes.now):
        slid_out = before["time"] <= changes.now["time"].min()
    else:
        slid_out = before["is_lost"].cummin()
    missing = before["is_lost"] & ~slid_out
    unexplained = missing.sum() if added else lost
    shrank = len(changes.now) < (1 - _MOST_SHRINKING) * len(before)
    if shrank or unexplained - added > _MOST_NET_LOSS * len(before) or _has_hole(changes, missing):
        yield Fault(
            "rows_lost",
            f"{lost:,} of the {len(before):,} rows of {table} that the champion learnt are gone.",
            "Restore the missing part.",
        )


def shortfall_faults(changes: Changes, table: str) -> Iterator[Fault]:
    """Compare the rows since the champion's last with earlier periods of the same length.

    A busy period is no fault: it is when a fresh model matters most.
    """
    if not (changes.timed and len(changes.new) and len(changes.before)):
        return
    then = changes.before["time"].to_numpy()
    now = changes.now["time"].to_numpy()
    period = now[-1] - then[-1]
    if period <= 0:
        return
    edges = then[-1] - period * np.arange(_PERIODS, -1, -1)
    counts = np.diff(np.searchsorted(then, edges[edges >= then[0]], side="right"))
    counts = counts[counts > 0]  # a shop may close on Sundays
    if len(counts) < _FEWEST_PERIODS or np.median(counts) < _FEWEST_PER_PERIOD:
        return

    arrived = int(np.sum(now > then[-1]))
    baseline = np.median(counts)
    # Weekends are no outliers, however steady the weekdays are.
    limit = max(
        SIGNIFICANT_Z * robust_deviation(np.log(counts)), 2 * np.log(baseline / counts.min())
    )
    is_outlier = np.log(baseline / arrived) > limit
    if is_outlier and arrived * _LEAST_SHORTFALL < counts.min():
        yield Fault(
            "rows_lost",
            f"Only {arrived:,} rows of {table} are later than the champion's, where earlier "
            f"periods of that length had {counts.min():,} to {counts.max():,}.",
            "Check that every part has arrived.",
        )


def mark_copies(changes: Changes) -> pd.DataFrame:
    """Mark each of today's rows that repeats an earlier one, and each that ends a repeated run."""
    hashes = row_hashes(changes.now)
    return pd.DataFrame({"row": hashes.duplicated(), "run": run_hashes(hashes).duplicated()})


def duplicate_faults(
    changes: Changes, is_copy: pd.DataFrame, batch: pd.DataFrame, subject: str
) -> Iterator[Fault]:
    """Compare the batch's share of copied rows, and of copied runs, with that of recent rows."""
    known = changes.now.index[~changes.now["is_new"]]
    recent = known[-max(len(batch), len(known) // 5) :]
    if not len(recent):
        return
    for level in is_copy.columns:
        baseline = is_copy.loc[recent, level].mean()
        if baseline > _RARE_COPIES and not changes.timed:
            continue  # without times, repeats grow more common as any log grows
        copied = batch[is_copy.loc[batch.index, level]]
        share = len(copied) / len(batch)
        is_large = share > baseline + _MOST_COPIES * (1 - baseline)
        is_significant = binomial_z(share, baseline, len(batch)) > SIGNIFICANT_Z
        if is_large and is_significant and _is_many(copied):
            yield Fault(
                "rows_doubled",
                f"{share:.0%} of {subject} are copies of other rows, against {baseline:.0%} "
                "before.",
                "Remove the part that was loaded twice.",
            )
            return


def _has_hole(changes: Changes, missing: pd.Series) -> bool:
    """Whether missing rows lie together, as those of one file or one day do."""
    density = missing.rolling(_HOLE_WIDTH, center=True, min_periods=1).mean()
    in_a_hole = density >= _HOLE_DENSITY
    stretches = (~in_a_hole).cumsum()[in_a_hole & missing]
    for _, hole in changes.before.loc[stretches.index].groupby(stretches):
        if not _is_many(hole):
            continue
        if changes.timed:
            return True
        # A sliding window leaves a hole at the start or, in a sorted file, small ones everywhere.
        kept_before_it = (~changes.before["is_lost"].loc[: hole.index[0]]).sum()
        if kept_before_it > _HOLE_WIDTH and 2 * len(hole) > missing.sum():
            return True
    return False


def _is_many(rows: pd.DataFrame) -> bool:
    return len(rows) >= _FEWEST_ROWS and rows["unit"].nunique() >= _FEWEST_UNITS
