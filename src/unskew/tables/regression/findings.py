"""What `check` and an experiment report about a table's gaps."""

import re
from dataclasses import replace

import numpy as np

from unskew.errors import ConfigError
from unskew.io import Table
from unskew.io.published import quietly
from unskew.progress import silent
from unskew.results.analysis import Analysis
from unskew.results.regression import Regression
from unskew.tables.data.panel import Panel
from unskew.tables.imputation import missingness, read_study
from unskew.tables.imputation.read_study import study_of_panel
from unskew.tables.readers.roles import TableRoles

_TRACKED = {
    "term": "value",
    "term_low": "low",
    "term_high": "high",
    "missing_information": "missing_information",
}


def gaps_of(panel: Panel) -> missingness.Gaps | None:
    """None for events, where a reading that was not taken is no gap in a row."""
    return None if panel.layout.grid else missingness.describe(study_of_panel(panel))


def gaps_in_table(table: Table, roles: TableRoles) -> missingness.Gaps | None:
    """With the rows that have no label, which a panel lacks."""
    with quietly():  # its cells have been read before
        found = read_study.variables_of(table, roles)
        return missingness.describe(read_study.study_of_table(found))


def regression_of(panel: Panel, asked: Analysis | None) -> Regression | None:
    """An experiment gives it all rows, since it predicts nothing and no model learns from it."""
    if asked is None:
        return None
    from unskew.tables.regression.estimate import estimate  # statsmodels is slow to import

    if panel.layout.grid:
        raise ConfigError("An analysis needs a table with a row for each case, and not events.")
    # In an order that owes nothing to the split, so that every seed draws the same values.
    study = study_of_panel(panel[np.argsort(panel.rows["key"].to_numpy())])
    if asked.weight is not None:
        weights = study.values[study.place(asked.weight, "analysis.weight")]
        study = replace(study, weights=weights)[weights > 0]
    return estimate(study, asked, silent)


def figures_of(regression: Regression | None) -> dict[str, float]:
    """Its terms and any tipping point, under names that a tracking store accepts."""
    if regression is None:
        return {}
    figures = {
        f"{key}/{_plain(name)}": getattr(term, field)
        for name, term in regression.terms.items()
        for key, field in _TRACKED.items()
    }
    if (tipping := regression.tipping) and tipping.shifts:
        shifts = zip(tipping.columns, tipping.shifts, strict=True)
        figures |= {f"tipping_point/{_plain(name)}": shift for name, shift in shifts}
    return figures


def _plain(name: str) -> str:
    return re.sub(r"\W+", "_", name).strip("_")
