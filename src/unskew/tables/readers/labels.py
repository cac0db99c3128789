"""A table's label: two-valued, one of several classes, or a number, however it is spelt."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from unskew.errors import ConfigError, DataError
from unskew.io import Column, Conventions, Table, cells
from unskew.io.cells import level_key
from unskew.io.gap_codes import suspected_codes
from unskew.io.inference import categories_in
from unskew.io.threshold import Threshold, are_named
from unskew.io.value_labels import labelled_variable
from unskew.tables.data.panel import Layout
from unskew.tables.readers.roles import TableRoles

logger = logging.getLogger(__name__)

_MOST_CLASSES = 50
_FEWEST_ROWS = 5
_LIKE_CLASSES = 10


class Labels(NamedTuple):
    targets: np.ndarray
    """0 or 1, a position in `classes`, or the number itself."""
    positive: str | None = None
    classes: list[str] | None = None


def learn_labels(table: Table, roles: TableRoles) -> Labels:
    """Decide what kind of label it is, and say so where that may surprise."""
    table.require_rows()
    numbers = _numbers(table)
    is_a_number = any(_is_the_label(table, column) for column in roles.numbers)
    is_named = _has_named_codes(table) and not is_a_number
    has_classes = roles.classes or is_named or "label" in table.categories
    positive = roles.positive
    if positive is None and (has_classes or _are_words(numbers)):
        places, names = classes_of(table)
        if len(names) > 2:
            _check_classes(table, places, names)
            return Labels(places.astype(float), classes=names)
        if is_named or ("label" in table.categories and _are_words(numbers)):
            positive = _event_among(names)
            logger.info("%s: a score is the chance of %r.", _where(table), positive)
    labels = Labels(*read_labels(table, positive))
    if labels.targets.min() == labels.targets.max():
        raise DataError(
            f"{table.origin}: every row has the same outcome in column {table.columns['label']!r}. "
            "Add rows with another, or change --positive."
        )
    if labels.positive is None and not is_a_number:
        _explain_a_regression(table, labels.targets)
    return labels


def _is_the_label(table: Table, column: Column) -> bool:
    names = "label", table.columns["label"], table.position("label")
    return level_key(str(column)) in {level_key(str(name)) for name in names}


def _has_named_codes(table: Table) -> bool:
    if "label" not in table.labels:
        return False
    variable = labelled_variable(table.raw("label"), table.sentinels("label"))
    return variable.is_answer or variable.levels is not None


def _event_among(names: Sequence[str]) -> str:
    """Choose yes, or else the class that the format puts last, as a regression does."""
    return next((name for name in names if cells.ANSWERS.get(level_key(name))), names[-1])


def known_targets(table: Table, layout: Layout) -> np.ndarray:
    """As training read them. NaN where there is no label, or one of a class that it did not see."""
    targets = np.full(len(table.frame), np.nan)
    missing = {"label": layout.missing.get(str(layout.label), [])}
    table = replace(table, conventions=Conventions(missing=missing, decimal=layout.decimal))
    if layout.label_codes:
        table = replace(table, labels={"label": layout.label_codes, **table.labels})
    if "label" in table.columns and (known := ~table.gaps("label")).any():
        table = table.complete_in("label")
        if layout.classes:
            places, names = classes_of(table)
            positions = {level_key(name): at for at, name in enumerate(layout.classes)}
            targets[known] = pd.Series(map(level_key, names)).map(positions).to_numpy(float)[places]
        else:
            targets[known] = read_labels(table, layout.positive, strict=False)[0]
    return targets


def read_labels(
    table: Table, positive: str | None, strict: bool = True
) -> tuple[np.ndarray, str | None]:
    """Each row's target, and for a two-valued label what counts as positive.

    With `strict`, a class that `positive` names must occur.
    """
    table.require_rows()
    numbers = _numbers(table)
    is_a_code_name = positive in table.labels.get("label", {}).values()
    if _are_words(numbers) or is_a_code_name or _names_a_class(positive, numbers):
        return _by_class(table, positive, strict)
    targets = table.numbers("label")
    values = np.unique(targets)
    if positive is None and len(values) == 2:
        positive = str(Threshold("==", float(values[1])))
        if values.tolist() != [0, 1]:
            logger.info("%s has two values. A score is the chance of %g.", _where(table), values[1])
    if positive is None:
        return targets, None
    positive = _as_rule(positive)
    return Threshold.parse(positive)(targets).astype(float), positive


def _where(table: Table) -> str:
    return table.where("label")


def _numbers(table: Table) -> np.ndarray:
    return table.parsed("label")[0]


def _are_words(numbers: np.ndarray) -> bool:
    return bool(2 * np.isnan(numbers).sum() > len(numbers))


def classes_of(table: Table) -> tuple[np.ndarray, list[str]]:
    """Each row's position among the classes' names, which are sorted."""
    numbers = _numbers(table)
    if np.isfinite(numbers).all() and "label" not in table.labels:
        values, places = np.unique(numbers, return_inverse=True)
        return places, [f"{value:.15g}" for value in values]
    read = categories_in(table.raw("label"))
    return read.values.astype(int), read.levels or []


def _check_classes(table: Table, places: np.ndarray, names: Sequence[str]) -> None:
    rows = np.bincount(places)
    if len(names) > _MOST_CLASSES or np.median(rows) == 1:
        why = f"over {_MOST_CLASSES}" if len(names) > _MOST_CLASSES else "and most have one row"
        raise DataError(
            f"{_where(table)} has {len(names):,} classes, {why}. Check --label, merge rare "
            f"classes, or name the one to predict, as in --positive {names[int(rows.argmax())]!r}."
        )
    if rare := [name for name, count in zip(names, rows, strict=True) if count < _FEWEST_ROWS]:
        logger.warning(
            "%s: the classes %s have under %d rows each, too few to learn from. Check their "
            "spelling, or merge them.",
            *(_where(table), rare, _FEWEST_ROWS),
        )


def _as_rule(positive: str) -> str:
    number = cells.parse([positive])[0][0]
    return str(Threshold("==", float(number)) if np.isfinite(number) else Threshold.parse(positive))


def _names_a_class(positive: str | None, numbers: np.ndarray) -> bool:
    if positive is None or re.match(r"\s*[<>=]+\s*[-.\d]", positive):
        return False
    return bool(np.isnan(numbers).any() or np.isnan(cells.parse([positive])[0][0]))


def _by_class(table: Table, positive: str | None, strict: bool) -> tuple[np.ndarray, str]:
    places, classes = classes_of(table)
    where = _where(table)
    if positive is None and len(classes) > 2:
        raise ConfigError(
            f"{where} has {len(classes):,} different words, such as {classes[0]!r} and "
            f"{classes[1]!r}. Name the one to predict, as in --positive {classes[0]!r}."
        )
    if positive is None:
        positive = next((name for name in classes if level_key(name) in ("positive", "pos")), None)
    if positive is None:
        positive = classes[int(np.bincount(places).argmin())]
        logger.warning(
            "A score is the chance of %r, the rarer label. --positive changes that.", positive
        )
    spellings = {level_key(name): name for name in classes}
    named = positive.lstrip("= ")
    if level_key(named) not in spellings and strict:
        named = Threshold.parse(positive).names or named
    spelt = spellings.get(level_key(named), named)
    return are_named(table, named, strict).astype(float), spelt


def _explain_a_regression(table: Table, targets: np.ndarray) -> None:
    """Where a numeric label may have been meant as classes."""
    values, rows = np.unique(targets, return_counts=True)
    others = ~np.isin(targets, values[np.argsort(-rows)[:2]])
    odd = suspected_codes(targets)
    if 0 < others.mean() <= 0.05 and not (values % 1).any() and len(values) <= _LIKE_CLASSES:
        odd = odd or list(np.unique(targets[others]))
    if odd:
        name = table.columns["label"]
        raise DataError(
            f"{_where(table)} has {odd[0]:g} in {np.sum(targets == odd[0]):,} rows, apart from its "
            f"usual values. Give --missing '{name}={odd[0]:g}' if that marks a gap, --classes if "
            f"it is a class, or --numbers {name!r} to predict a number."
        )
    if len(values) <= _LIKE_CLASSES and not (values % 1).any():
        logger.warning(
            "%s has only the values %s, and is predicted as a number (regression). If they are "
            "classes, give --classes. To predict one of them, give --positive.",
            *(_where(table), ", ".join(f"{value:g}" for value in values)),
        )
