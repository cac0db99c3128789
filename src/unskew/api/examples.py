"""`unskew.example`: simulated data for the tutorials."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from unskew.errors import ConfigError, suggest
from unskew.files import staged
from unskew.kinds.readers import READERS


def example(name: str, out: str | os.PathLike[str] | None = None) -> dict[str, Any]:
    """Make the simulated data that the tutorials use.

    Args:
        name: `shop` is a log of ratings with a random sample, `impressions` a ranker's log,
            `site` a log with its users' chances of a click, `visits` two hospitals' tables,
            `screening` a biased table with its population and a random sample, and
            `cells` a count matrix.
        out: A new folder to write the files in.

    Returns:
        Each table by name: a pandas frame or, for `cells`, an AnnData.

    Examples:
        >>> list(unskew.example("shop"))
        ['log', 'random', 'items']
    """
    simulators = {simulate.__name__: simulate for reader in READERS for simulate in reader.examples}
    if name not in simulators:
        raise ConfigError(f"There is no example {name!r}. {suggest(name, simulators)}")
    tables = simulators[name]()
    if out is not None:
        _write_tables(tables, Path(out))
    return tables


def _write_tables(tables: dict[str, Any], out: Path) -> None:
    if out.exists():
        raise ConfigError(f"{out} exists already. Give --out a new folder.")
    with staged(out, over_a_folder=False) as draft:
        draft.mkdir()
        for name, table in tables.items():
            if isinstance(table, pd.DataFrame):
                table.to_csv(draft / f"{name}.csv", index=False, float_format="%.6g")
            else:
                table.write_h5ad(draft / f"{name}.h5ad")
