"""Completed tables that some program has stacked, one imputation under the other."""

import re

import numpy as np

from unskew.io import Table

_OF_A_PROGRAM = re.compile(r"\.imp|_imputation_|imputation_|_mi_m|_mj|_mult_", re.I)
"""mice, SAS, SPSS, Stata's mi and ice, and IVEware."""
_OF_A_PERSON = re.compile(
    r"[\W_]*(imp|imputation|implicate|mi)([\W_]*(n|no|num|number|id))?[\W_]*", re.I
)


def imputation_column(table: Table) -> str | None:
    """Name the column that numbers the imputations, if there is one."""
    for name, role in table.others().items():
        if _OF_A_PROGRAM.fullmatch(name):
            return name
        if _OF_A_PERSON.fullmatch(name):
            numbers, counts = np.unique(table.parsed(role)[0], return_counts=True)
            counts_from_one = (np.diff(numbers) == 1).all() and numbers[0] <= 1 < numbers[-1]
            if counts_from_one and np.ptp(counts) == 0:
                return name
    return None
