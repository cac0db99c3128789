"""What measuring anyone's scores has in common, whatever the kind of data."""

import logging

import numpy as np

from unskew.errors import DataError
from unskew.io import Table
from unskew.stats.bootstrap import Resampled
from unskew.stats.estimate import Estimate

logger = logging.getLogger(__name__)


def are_probabilities(scores: np.ndarray, expected: bool) -> bool:
    within = bool(((scores >= 0) & (scores <= 1)).all())
    if expected and not within:
        logger.warning("Some scores lie outside 0 to 1, so log_loss and brier are left out.")
    return within


def defined(measured: dict[str, Resampled], table: Table, unit: str) -> dict[str, Estimate]:
    found = {name: f.estimate(unit) for name, f in measured.items() if np.isfinite(f.value)}
    if not found:
        raise DataError(f"{table.origin}: no metric is defined on these rows. Check the labels.")
    return found
