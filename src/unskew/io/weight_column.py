"""Add computed weights to a user's rows, without replacing a column of theirs."""

import logging

import numpy as np
import pandas as pd

from unskew.errors import DataError

logger = logging.getLogger(__name__)

_NAME = "weight"
_SECOND_NAME = "sample_weight"


def with_weights(rows: pd.DataFrame, weights: np.ndarray, origin: str) -> pd.DataFrame:
    """Return the rows with the weights as their last column."""
    headers = {str(header).casefold() for header in rows}
    if _NAME not in headers:
        return rows.assign(**{_NAME: weights})
    if _SECOND_NAME in headers:
        raise DataError(
            f"{origin} has the columns {_NAME!r} and {_SECOND_NAME!r} already. Rename one."
        )
    logger.warning(
        "%s has its own column %r, which is not read as weights. The new weights are in %r.",
        origin,
        _NAME,
        _SECOND_NAME,
    )
    return rows.assign(**{_SECOND_NAME: weights})
