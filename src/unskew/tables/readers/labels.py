"""A table's label: two-valued, however it is spelt, or a number."""

import logging
import re

import numpy as np

from unskew.errors import ConfigError, DataError, suggest
from unskew.io import Table, cells
from unskew.io.measurements import level_key, measurements
from unskew.io.threshold import Threshold

log = logging.getLogger(__name__)


def read_labels(table: Table, positive: str | None) -> tuple[np.ndarray, str | None]:
    """Each row's target, and for a two-valued label what counts as positive."""
    table.require_rows()
    where = f"{table.origin}, column {table.columns['label']!r}"
    codes, distinct = cells.distinct(table.frame["label"])
    numbers = cells.parse(distinct)[0][codes]
    if 2 * np.isnan(numbers).sum() > len(numbers) or _names_a_class(positive, numbers):
        targets, positive = _by_class(table, where, positive)
    else:
        targets = table.numbers("label")
        values = np.unique(targets)
        if positive is None and len(values) == 2:
            positive = str(Threshold("==", float(values[1])))
            if values.tolist() != [0, 1]:
                log.info("%s has two values. A score is the chance of %g.", where, values[1])
        if positive is not None:
            positive = _as_rule(positive)
            targets = Threshold.parse(positive)(targets).astype(float)
    return targets, positive


def require_variety(targets: np.ndarray, table: Table) -> None:
    if targets.min() == targets.max():
        raise DataError(
            f"{table.origin}: every row has the same outcome in column {table.columns['label']!r}. "
            "Add rows with another, or change --positive."
        )


def _as_rule(positive: str) -> str:
    number = cells.parse([positive])[0][0]
    return str(Threshold("==", float(number)) if np.isfinite(number) else Threshold.parse(positive))


def _names_a_class(positive: str | None, numbers: np.ndarray) -> bool:
    is_a_rule = positive is None or re.match(r"\s*[<>=]+\s*[-.\d]", positive)
    return not is_a_rule and bool(np.isnan(numbers).any())


def _by_class(table: Table, where: str, positive: str | None) -> tuple[np.ndarray, str]:
    read = measurements(table.frame["label"], where, (), "point", "categories")
    classes = read.levels or []
    if positive is None and len(classes) > 2:
        raise ConfigError(
            f"{where} has {len(classes):,} different words, such as {classes[0]!r} and "
            f"{classes[1]!r}. Name the one to predict, as in --positive {classes[0]!r}."
        )
    if positive is None:
        positive = classes[int(np.bincount(read.values.astype(int)).argmin())]
        log.warning(
            "A score is the chance of %r, the rarer label. --positive changes that.", positive
        )
    keys, wanted = list(map(level_key, classes)), level_key(positive.lstrip("= "))
    if wanted not in keys:
        raise ConfigError(f"{where} has no label {positive!r}. {suggest(positive, classes)}")
    return (read.values == keys.index(wanted)).astype(float), classes[keys.index(wanted)]
