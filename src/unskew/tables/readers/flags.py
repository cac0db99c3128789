"""A column with several values in a cell, as a 0/1 variable for each."""

import logging
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from unskew.io import tags
from unskew.io.measurements import measurements
from unskew.tables.data.scale import MOST_LEVELS

logger = logging.getLogger(__name__)


def flags_of(
    column: pd.Series,
    name: str,
    separator: str,
    sentinels: Collection[str],
    known: Sequence[str] | None = None,
) -> dict[str, np.ndarray]:
    """The variables `known` from training, or else one for each of the commonest values."""
    gaps = measurements(column, name, sentinels, "point", "categories").gaps
    cells = tags.tags_of(column, separator, gaps)
    uses = Counter(tag for cell in cells if cell for tag in cell)
    if known is None:
        kept = sorted(uses, key=lambda tag: (-uses[tag], tag))[:MOST_LEVELS]
        known = sorted(f"{name}={tag}" for tag in kept if uses[tag] > 1)
        logger.info(
            "%r has several values in a cell. The %d commonest are flags.", name, len(known)
        )
    wanted = {variable: variable.removeprefix(f"{name}=") for variable in known}
    return {
        variable: np.array([np.nan if cell is None else tag in cell for cell in cells], float)
        for variable, tag in wanted.items()
    }
