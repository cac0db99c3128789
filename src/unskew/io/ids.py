"""Ids are text, from reading to output."""

import numpy as np
import pandas as pd


def as_ids(column: pd.Series | np.ndarray) -> pd.Categorical:
    """A column as string ids, less the spaces around them. A gap becomes the empty id."""
    codes, names = _factorised(column)
    if names.dtype.kind == "f" and (names == np.floor(names)).all():
        names = names.astype(np.int64)  # pandas turns 7 into 7.0 after a join or a gap
    texts = [str(name).strip() for name in names.tolist()] + [""] * bool((codes < 0).any())
    distinct = pd.Index(texts, dtype=object)
    if distinct.is_unique:
        return pd.Categorical.from_codes(np.where(codes < 0, len(names), codes), distinct)
    merged, distinct = pd.factorize(distinct)
    return pd.Categorical.from_codes(merged.astype(np.int32)[codes], distinct)


def _factorised(column: pd.Series | np.ndarray) -> tuple[np.ndarray, np.ndarray | pd.Index]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return pd.Categorical(column).codes, column.dtype.categories
    whole = len(column) > 0 and column.dtype in (np.int32, np.int64)
    if whole and column.min() >= 0 and column.max() < len(column):
        # Serial numbers index a table, which is many times faster than hashing them.
        numbers, present = np.asarray(column), np.zeros(column.max() + 1, np.bool_)
        present[numbers] = True
        return (present.cumsum(dtype=np.int32) - 1)[numbers], np.flatnonzero(present)
    return pd.factorize(column, sort=True)
