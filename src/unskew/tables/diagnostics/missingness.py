"""Summarise the gaps of a panel, or of the table that it was read from."""

from unskew.io import Table
from unskew.io.published import quietly
from unskew.tables.data.panel import Panel
from unskew.tables.imputation import missingness, read_study
from unskew.tables.imputation.read_study import study_of_panel
from unskew.tables.readers.roles import TableRoles


def describe_panel_missingness(panel: Panel) -> missingness.MissingnessSummary | None:
    """Describe a panel's missing values. Return None for time series, which have no fixed cells."""
    if panel.layout.grid:
        return None
    return missingness.describe(study_of_panel(panel))


def describe_table_missingness(
    table: Table, roles: TableRoles
) -> missingness.MissingnessSummary | None:
    """Describe a table's missing values, including the unlabelled rows that a panel drops."""
    with quietly():  # the first reading has already given its warnings
        variables = read_study.variables_of(table, roles)
        return missingness.describe(read_study.study_of_table(variables))
