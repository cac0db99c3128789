"""`unskew.weights`: a weight for each row, for a trainer of the user's own."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Unpack

import pandas as pd

from unskew.api.keywords import without_unset
from unskew.core.reader import WeightRequest
from unskew.errors import ConfigError
from unskew.files import check_writable
from unskew.io import Column, Source
from unskew.io.writing import check_format, write_table
from unskew.kinds import analyses, readers
from unskew.roles import Roles, with_role_signature


@with_role_signature
def weights(
    data: Source,
    *,
    population: Source | None = None,
    adjust: str | Sequence[Column] | None = None,
    random_of: Literal["population", "non-respondents"] | None = None,
    max_weight: float | None = None,
    out: str | os.PathLike[str] | None = None,
    guard: bool = True,
    seed: int = 0,
    **roles: Unpack[Roles],
) -> pd.DataFrame:
    """Weight a log's rows by inverse propensities, or a table's to its population.

    Any random sample corrects the weights for what the columns do not explain.

    Args:
        data: A path, or a pandas, Polars or Arrow table.
        population: For a table: a frame, a reference sample, or a table of cells or margins.
        adjust: For a table: the columns to balance. By default, all that both files have.
        random_of: For a table: whom the random cases were drawn from, as for `estimate`.
        max_weight: The highest weight, as a multiple of the average. For a log the default is 5,
            or 50 with its own propensities. A table has none.
        out: A .csv, .tsv, .parquet or .jsonl file to write the rows to.
        guard: In `out`, put an apostrophe before text that a spreadsheet would run.
        seed: Decides where the fit of the propensities starts, and how a table's gaps are imputed.
        **roles: What its columns are.

    Returns:
        The rows that have their ids and label, in order, with all their columns and `weight`.
        The weights average 1. If the rows have a variable of that name, they are `sample_weight`.

    Examples:
        >>> weighted = unskew.weights(log, user="user", item="item")
        >>> float(weighted["weight"].mean().round(6))
        1.0
    """
    if max_weight is not None and not max_weight >= 1:
        raise ConfigError(f"--max-weight is {max_weight}. Give a multiple of the average, from 1.")
    if seed < 0:
        raise ConfigError(f"The seed is {seed}. Give a whole number from 0.")
    if out is not None:
        check_format(Path(out))
        check_writable(Path(out), inputs=[data, population, *readers.files_among(roles)])
    table_options = without_unset(population=population, adjust=adjust, random_of=random_of)
    request = WeightRequest(max_weight=max_weight, table_options=table_options, seed=seed)
    rows = analyses.weights(data, roles, request)
    if out is not None:
        write_table(rows, Path(out), guard)
    return rows
