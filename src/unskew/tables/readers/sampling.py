"""The columns that say how a table's rows were sampled: weights, the random flag and scores."""

import logging
from dataclasses import replace

import numpy as np

from unskew.errors import DataError
from unskew.io import Table

logger = logging.getLogger(__name__)

_FEWEST_EFFECTIVE_ROWS = 5
_LOW_EFFICIENCY = 0.1


def usable_rows(table: Table) -> Table:
    """Leave out the rows that lack a label, a time or a weight, and those that weigh nothing."""
    return with_some_weight(table.complete_in("label", "time"))


def with_some_weight(table: Table) -> Table:
    table = table.complete_in("weight")
    if "weight" not in table.columns:
        return table
    weights = table.numbers("weight")
    table.refuse("weight", weights < 0, "a weight of 0 or more")
    return table.without(weights == 0, "a weight of 0", "weight")


def sampling_columns(table: Table) -> dict[str, np.ndarray]:
    """Return those of `random`, `weight` and `score` that the table has, for a panel's rows."""
    columns = {}
    is_random = _is_random(table)
    if "random_flag" in table.columns:
        columns["random"] = is_random
    if (weights := weights_of(table)) is not None:
        columns["weight"] = weights
    if "score" in table.columns:
        columns["score"] = _scores(table, is_random)
    return columns


def weights_of(table: Table) -> np.ndarray | None:
    """The table and the sample each stand for a population, so each has a mean weight of 1."""
    if "weight" not in table.columns:
        return None
    is_random = _is_random(table)
    weights = table.numbers("weight").copy()
    for part in ~is_random, is_random:
        if not part.any():
            continue
        weights[part] /= weights[part].mean()
        efficiency = 1 / np.mean(weights[part] ** 2)
        effective = efficiency * part.sum()
        finding = (
            f"{table.where('weight')}: the weights rest on a few rows, so that {part.sum():,} are "
            f"worth only {effective:.0f} of equal weight. Check the largest, or trim them."
        )
        if effective < _FEWEST_EFFECTIVE_ROWS and efficiency < 0.5:
            raise DataError(finding)
        if efficiency < _LOW_EFFICIENCY:
            logger.warning(finding)
    return weights


def _is_random(table: Table) -> np.ndarray:
    if "random_flag" not in table.columns:
        return np.zeros(len(table.frame), np.bool_)
    return table.flags("random_flag")


def _scores(table: Table, is_random: np.ndarray) -> np.ndarray:
    given = replace(table, frame=table.frame[is_random]).numbers("score")
    if len(given) and given.min() == given.max():
        raise DataError(
            f"Every random row has the score {given[0]:g} in column {table.columns['score']!r}. "
            "Give --score the column of your model's predictions."
        )
    scores = np.full(len(is_random), np.nan)
    scores[is_random] = given
    return scores
