"""Split rows of any kind by time. No training row is later than a test row."""

from collections.abc import Sequence

import numpy as np

_MAX_RESIZING = 2
"""A cut moves to keep tied rows together, unless a part would change size by over this factor."""


def partition_by_time(times: np.ndarray, sizes: Sequence[int]) -> np.ndarray:
    """Return each row's part: 0 for the earliest rows, then 1, 2, ... with about these sizes.

    Rows of equal time, such as one basket, stay in one part where the sizes allow it. Otherwise
    they are cut in the order given.
    """
    order = np.argsort(times, kind="stable")
    time_changes = np.flatnonzero(np.diff(times[order])) + 1
    parts = np.zeros(len(times), np.int64)
    end = len(times)
    for part in range(len(sizes), 0, -1):
        # Each earlier part keeps at least one row.
        exact_start = max(end - sizes[part - 1], part)
        start = _nearest_cut(time_changes[time_changes >= part], exact_start, end)
        parts[order[start:end]] = part
        end = start
    return parts


def may_train(times: np.ndarray, test_times: np.ndarray) -> np.ndarray:
    """Whether each row is early enough to train a model that these rows will test.

    This is for rows that were not partitioned with the test rows: a log beside its random
    sample, or the later rows of a group. A test row without a time sets no limit.
    """
    return times <= np.nanmin(test_times)


def _nearest_cut(cuts: np.ndarray, exact_start: int, end: int) -> int:
    """Return the change of time nearest to `exact_start`, if it keeps both parts' sizes similar."""
    size = end - exact_start
    sizes = end - cuts
    similar_size = (sizes * _MAX_RESIZING >= size) & (sizes <= size * _MAX_RESIZING)
    allowed = cuts[similar_size & (cuts * _MAX_RESIZING >= exact_start)]
    if len(allowed) == 0:
        return exact_start
    return int(allowed[np.abs(allowed - exact_start).argmin()])
