"""Evaluate scores that another program gave to a table's rows."""

from collections.abc import Sequence

import pandas as pd

from unskew.core.scores import Measured, are_probabilities
from unskew.io import Table
from unskew.stats.bootstrap import resample
from unskew.stats.metrics import FOR_OUTCOMES, RMSE, Metric, measure
from unskew.stats.scored import Scored
from unskew.tables.readers.labels import read_labels
from unskew.tables.readers.sampling import usable_rows, weights_of
from unskew.tables.readers.wide import units_of


def evaluate_cases(table: Table, positive: str | None) -> Measured:
    """Measure the `score` column against the label, with bootstrap intervals over cases."""
    table = usable_rows(table)
    targets, positive = read_labels(table, positive)
    scores = table.numbers("score")
    units, unit_names = pd.factorize(units_of(table))
    n_units = len(unit_names)

    metrics: Sequence[Metric] = [RMSE]
    if positive:
        metrics = FOR_OUTCOMES
    probabilities = are_probabilities(scores, expected=bool(positive))
    rows = Scored(units, n_units, targets, scores, weights=weights_of(table))
    figures = measure(rows, metrics, resample(n_units), probabilities)
    return Measured.of(figures, metrics, table, "cases")
