"""How strongly columns go with one another, and with one another's gaps."""

from collections.abc import Collection

import numpy as np

from unskew.tables.data.study import Study

_MOST_LEVELS, _MOST_ROWS = 8, 20_000


def auxiliaries(study: Study, wanted: Collection[int], most: int) -> list[int]:
    """The other columns that best predict the values of the `wanted` ones, or their gaps."""
    others = [column for column in range(len(study.names)) if column not in wanted]
    if len(others) <= most:
        return others
    gappy = [column for column in wanted if study.gaps[column].any()]
    study = sampled(study)
    values, owners, _ = as_numbers(study)
    targets = np.r_[values[np.isin(owners, gappy)], study.gaps[gappy]]
    strength = np.zeros(len(study.names))
    by_row = np.abs(_unit_length(values) @ _unit_length(targets).T).max(1, initial=0)
    np.maximum.at(strength, owners, by_row)
    return sorted(others, key=lambda column: -strength[column])[:most]


def as_numbers(study: Study) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """A row for each number and each common category, with the column and name of each."""
    rows, owners, names = list[np.ndarray](), list[int](), list[str]()
    for column, (name, own) in enumerate(zip(study.names, study.values, strict=True)):
        parts = {name: own}
        if study.levels[column] is not None:
            codes, counts = np.unique(own[~np.isnan(own)], return_counts=True)
            commonest = codes[np.argsort(-counts, kind="stable")][:_MOST_LEVELS]
            parts = {
                f"{name}={study.spelt(column, code)}": np.where(np.isnan(own), np.nan, own == code)
                for code in commonest[len(codes) == 2 :]
            }
        rows += parts.values()
        names += parts
        owners += [column] * len(parts)
    return np.reshape(rows, (len(rows), len(study))), np.array(owners, int), names


def sampled(study: Study) -> Study:
    """Enough of the rows to rank associations by."""
    if len(study) <= _MOST_ROWS:
        return study
    return study[np.random.default_rng(0).choice(len(study), _MOST_ROWS, replace=False)]


def centred(rows: np.ndarray) -> np.ndarray:
    """Each row less its mean, with zeros at its gaps."""
    known = ~np.isnan(rows)
    means = np.nansum(rows, 1, keepdims=True) / known.sum(1, keepdims=True).clip(1)
    return np.where(known, rows - means, 0)


def _unit_length(rows: np.ndarray) -> np.ndarray:
    rows = centred(rows)
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-300)
