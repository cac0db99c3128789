"""A column with several values in a cell, as a 0/1 variable for each."""

import logging
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from unskew.io import tags
from unskew.io.cells import is_gap, level_key
from unskew.io.raw_column import RawColumn
from unskew.tables.data.scale import MAX_LEVELS

logger = logging.getLogger(__name__)


def flags_of(
    column: RawColumn,
    separator: str,
    sentinels: Collection[str],
    flags: Sequence[str] | None = None,
) -> dict[str, np.ndarray]:
    """Read the `flags` that training had, or else make one for each of the commonest tags."""
    distinct = column.distinct
    gaps = column.is_marked(sentinels)
    gaps |= np.array([is_gap(t) and level_key(t) != "none" for t in distinct.texts], np.bool_)
    tags_by_cell = [tags.tags_in(text, separator) for text in distinct.texts]
    if flags is None:
        uses = Counter[str]()
        for position in np.flatnonzero(~gaps):
            uses.update(dict.fromkeys(tags_by_cell[position], distinct.counts[position]))
        commonest = sorted(uses, key=lambda tag: (-uses[tag], tag))[:MAX_LEVELS]
        flags = sorted(f"{column.name}={tag}" for tag in commonest if uses[tag] > 1)
        logger.info(
            "%r has several values in a cell. The %d commonest are flags.", column.name, len(flags)
        )

    values = {}
    for flag in flags:
        tag = flag.removeprefix(f"{column.name}=")
        has_tag = np.array([tag in cell for cell in tags_by_cell], float)
        values[flag] = distinct.by_row(np.where(gaps, np.nan, has_tag), np.nan)
    return values
