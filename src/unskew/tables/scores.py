"""Measure a table's scores that were made elsewhere."""

import pandas as pd

from unskew.core.scores import are_probabilities, defined
from unskew.io import Table
from unskew.stats.bootstrap import resample
from unskew.stats.estimate import Estimate
from unskew.stats.metrics import (
    FOR_OUTCOMES,
    RMSE,
    measure,
)
from unskew.stats.scored import Scored
from unskew.tables.readers.labels import read_labels
from unskew.tables.readers.wide import units_of


def evaluate_cases(table: Table, positive: str | None) -> dict[str, Estimate]:
    """For a table's rows, which no user ranks."""
    (targets, positive), scores = read_labels(table, positive), table.numbers("score")
    units, distinct = pd.factorize(units_of(table))
    probabilities = are_probabilities(scores, expected=bool(positive))
    rows, metrics = (
        Scored(units, len(distinct), targets, scores),
        FOR_OUTCOMES if positive else [RMSE],
    )
    return defined(measure(rows, metrics, resample(len(distinct)), probabilities), table, "cases")
