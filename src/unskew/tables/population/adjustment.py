"""Choose the columns that a biased table is adjusted for."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from unskew.errors import ConfigError, DataError
from unskew.io import Column
from unskew.tables.data.study import Study
from unskew.tables.imputation.skips import detect_skips

_MOST_GAPS = 2 / 3
_MOST_FURTHER_GAPS = 0.2
"""A column that is emptier by more in the population is known only for those who answered."""


class Adjustment(NamedTuple):
    columns: list[int]
    notes: list[str]
    """A sentence about any shared columns that are left out."""


def choose_columns(
    study: Study,
    shared: Mapping[int, float],
    may_be_margins: bool,
    outcome: Collection[int],
    covariates: Collection[int],
    asked: Collection[Column] = (),
) -> Adjustment:
    """Choose among the `shared` columns, each given with its share of gaps in the population."""
    # Part of an outcome, such as the baseline of a change, may be adjusted for. All of it may not.
    sources = set(outcome) - study.derivations.keys()
    usable = list(shared)
    if shared.keys() >= sources:
        usable = [column for column in shared if column not in outcome]
    # A question that does not apply to some rows is carried by the one that gates it.
    is_inapplicable = (np.isnan(study.values) & study.is_skipped).any(1)
    usable = [column for column in usable if not is_inapplicable[column]]

    # Imputation would invent the answers to what looks like a skipped question.
    suspects = {suspect.column for suspect in detect_skips(study)}
    empty = []
    for column in usable:
        own = study.gaps[column].mean()
        theirs = shared[column]
        is_unknown = theirs == 1
        if not may_be_margins:
            is_unknown = theirs > min(_MOST_GAPS, own + _MOST_FURTHER_GAPS)
        is_skipped = study.names[column] in suspects and column not in covariates
        if own > _MOST_GAPS or is_unknown or is_skipped:
            empty.append(column)
    columns = [column for column in usable if column not in empty]

    if asked:
        named = [study.column_index(str(name), "--adjust") for name in asked]
        if absent := [column for column in named if shared.get(column, 1) == 1]:
            raise DataError(f"The population lacks {study.format_columns(absent)}, for --adjust.")
        if outcome and set(named) >= sources:
            raise ConfigError("--adjust names the outcome. Name the columns that explain it.")
        return Adjustment(sorted({*named, *set(columns).intersection(covariates)}), [])
    if not columns:
        raise DataError(
            "The population shares no usable column with the table, which has "
            f"{study.format_columns(range(min(len(study.names), 8)))}. Give the columns that both "
            "files have the same headers."
        )
    if not empty:
        return Adjustment(columns, [])
    note = f"Not adjusted for, as mostly empty or skipped: {study.format_columns(empty)}."
    return Adjustment(columns, [note])
