"""Steps of `unskew.evaluate` that every kind of data shares."""

import logging

import numpy as np

from unskew.errors import DataError
from unskew.io import Table
from unskew.stats.bootstrap import Resampled
from unskew.stats.estimate import Estimate

logger = logging.getLogger(__name__)


def are_probabilities(scores: np.ndarray, expected: bool) -> bool:
    """Whether all scores lie between 0 and 1. It warns if they were `expected` to and do not."""
    in_range = bool(((scores >= 0) & (scores <= 1)).all())
    if expected and not in_range:
        logger.warning("Some scores lie outside 0 to 1, so log_loss and brier are left out.")
    return in_range


def defined_estimates(
    measured: dict[str, Resampled], table: Table, unit: str
) -> dict[str, Estimate]:
    """Return the estimates of the metrics that are defined, and refuse rows on which none is."""
    estimates = {
        name: figure.estimate(unit)
        for name, figure in measured.items()
        if np.isfinite(figure.value)
    }
    if not estimates:
        raise DataError(f"{table.origin}: no metric is defined on these rows. Check the labels.")
    return estimates
