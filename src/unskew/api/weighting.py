"""`unskew.weights`: a weight for each row, for a trainer of the user's own."""

import os
from pathlib import Path
from typing import Unpack

import pandas as pd

from unskew.core.reader import WeightRequest
from unskew.errors import ConfigError
from unskew.files import check_writable
from unskew.io import Source
from unskew.io.writing import check_format, write_table
from unskew.kinds import analyses, readers
from unskew.roles import Roles, with_role_signature


@with_role_signature
def weights(
    data: Source,
    *,
    max_weight: float | None = None,
    out: str | os.PathLike[str] | None = None,
    guard: bool = True,
    seed: int = 0,
    **roles: Unpack[Roles],
) -> pd.DataFrame:
    """Weight a log's rows by inverse propensities, which any random sample corrects.

    Args:
        data: A path, or a pandas, Polars or Arrow table.
        max_weight: Where inverse propensities are clipped, as a multiple of their average. By
            default 5 for fitted ones, and 50 for the log's own.
        out: A .csv, .tsv, .parquet or .jsonl file to write the rows to.
        guard: In `out`, put an apostrophe before text that a spreadsheet would run.
        seed: Decides where the fit of the propensities starts.
        **roles: What its columns are.

    Returns:
        The rows that have their ids and label, in order, with all their columns and `weight`.
        The weights average 1.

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
        check_writable(Path(out), inputs=[data, *readers.files_among(roles)])
    rows = analyses.weights(data, roles, WeightRequest(max_weight=max_weight, seed=seed))
    if out is not None:
        write_table(rows, Path(out), guard)
    return rows
