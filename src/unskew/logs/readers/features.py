"""A table of features: ids in the first column, and a feature in each of the others."""

import logging

import numpy as np
import pandas as pd

from unskew.errors import DataError
from unskew.io import Source, read_every_column
from unskew.logs.data.features import Features
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary

log = logging.getLogger(__name__)


def read_features(source: Source, side: str, logged: Vocabulary) -> Features:
    table = read_every_column(source, logged.ids)
    table.require_rows()
    ids = table.ids(table.frame.columns[0])
    if (repeated := pd.Series(ids).duplicated().to_numpy() & (ids != "")).any():
        raise DataError(
            f"{table.origin} lists the {side} {ids[repeated][0]!r} twice. Keep one row for each."
        )
    described = np.sum(logged.encode(ids) != UNKNOWN)
    if not described:
        raise DataError(
            f"{table.origin} describes no {side} of the log (such as {logged.ids[0]!r}). "
            f"Put the {side} ids in its first column."
        )
    if described < len(logged):
        lacking = f"{len(logged) - described:,} of the log's {len(logged):,} {side}s"
        log.warning("%s has no row for %s. They train without features.", table.origin, lacking)
    columns = {role: table.numbers_or_text(role) for role in table.frame.columns[1:]}
    features = Features.encode(ids, pd.DataFrame(columns)) if columns else None
    if not features:
        raise DataError(
            f"{table.origin} has no feature that varies and that two {side}s share. "
            "Add such a column, or leave the file out."
        )
    used = {name.partition(":")[0] for name in features.names.categories}
    if idle := [table.columns[role] for role in columns if role.partition(":")[0] not in used]:
        why = "they do not vary, or no two rows share a value"
        log.warning("%s: the columns %s are left out, since %s.", table.origin, idle[:20], why)
    return features
