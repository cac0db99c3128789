"""Which rows a champion has learnt, and how today's rows differ from those."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from unskew.files import staged
from unskew.stats.shift import Correlation

_COLUMNS = ["part", "key", "unit", "time", "target", "is_new"]
_NEARLY_ALL = 0.99


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A record of the rows that a model learnt. It holds hashes, times and labels, and no ids."""

    rows: pd.DataFrame
    """As `Retrainable.rows` gives them, by time. `is_new` marks those that this version added."""
    key_columns: list[str]
    correlations: dict[str, Correlation] = field(default_factory=dict)
    """By part: how well this method's scores have followed the labels of rows not yet learnt."""

    @classmethod
    def of_earliest(cls, rows: pd.DataFrame, count: int, key_columns: list[str]) -> Self:
        """Guess the snapshot of a champion that has none: the first rows of the main table."""
        rows = sort_by_time(rows)
        in_main_table = rows["part"] == rows["part"].cat.categories[0]
        learnt = ~in_main_table | (in_main_table.cumsum() <= count)
        return cls(rows[learnt].assign(is_new=False), key_columns)

    def save(self, file: Path) -> None:
        table = self.rows[_COLUMNS]
        correlations = {part: asdict(value) for part, value in self.correlations.items()}
        table.attrs = {"key_columns": self.key_columns, "correlations": correlations}
        with staged(file) as draft:
            table.to_parquet(draft, index=False)

    @classmethod
    def load(cls, file: Path) -> Self:
        table = pd.read_parquet(file)
        stored = table.attrs
        table.attrs = {}  # pandas would copy them in every operation
        correlations = {part: Correlation(**c) for part, c in stored["correlations"].items()}
        return cls(table, stored["key_columns"], correlations)


@dataclass(frozen=True, eq=False)
class Changes:
    """One table's rows then and now, each by time or else in the file's order."""

    before: pd.DataFrame
    """With `is_lost`, and `target_now`, which is NaN unless the row's label has changed."""
    now: pd.DataFrame
    """With `is_new`."""

    @classmethod
    def between(cls, before: pd.DataFrame, now: pd.DataFrame) -> Self:
        """Match rows as multisets. Of equal rows, the last count as new and the first as lost."""
        then = row_hashes(before)
        today = row_hashes(now)
        is_new = _surplus(today, then)
        # A copy that still follows the same rows is not the one that was lost.
        has_moved = ~run_hashes(then).isin(run_hashes(today))
        likeliest_kept_first = has_moved[::-1].sort_values(kind="stable").index
        is_lost = _surplus(then[likeliest_kept_first], today)[before.index]
        target_now = pd.Series(np.nan, before.index)
        if _has_unique_keys(before):
            # A label that arrives late, or is corrected, leaves the row the same row.
            relabelled = now[is_new & now["key"].isin(before["key"][is_lost])]
            labels = relabelled.drop_duplicates("key").set_index("key")["target"]
            target_now = before["key"].map(labels).where(is_lost)
            is_new &= ~now.index.isin(relabelled.index)
            is_lost &= target_now.isna()
        return cls(before.assign(is_lost=is_lost, target_now=target_now), now.assign(is_new=is_new))

    @property
    def new(self) -> pd.DataFrame:
        return self.now[self.now["is_new"]]

    @property
    def timed(self) -> bool:
        return bool(self.before["time"].notna().all() and self.now["time"].notna().all())


def changes_by_part(snapshot: Snapshot, rows: pd.DataFrame) -> dict[str, Changes]:
    """Compare today's rows with the snapshot's, table by table."""
    before = snapshot.rows
    now = sort_by_time(rows)
    parts = dict.fromkeys([*before["part"].unique(), *now["part"].unique()])
    return {
        part: Changes.between(before[before["part"] == part], now[now["part"] == part])
        for part in parts
    }


def sort_by_time(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.sort_values("time", kind="stable")


def row_hashes(rows: pd.DataFrame) -> pd.Series:
    """Hash each row with its label."""
    return pd.util.hash_pandas_object(rows[["key", "target"]], index=False)


def run_hashes(hashes: pd.Series) -> pd.Series:
    """Hash the 32 rows that end at each row. Rows recur by chance, but such runs do not."""
    runs = hashes.to_numpy()
    for step in (1, 2, 4, 8, 16):
        runs = pd.util.hash_array(np.roll(runs, step)) + runs
    return pd.Series(runs, hashes.index)


def _has_unique_keys(rows: pd.DataFrame) -> bool:
    """Without times, a log's repeats share a key, so no one row can be followed."""
    return bool(rows["key"].nunique() >= _NEARLY_ALL * len(rows))


def _surplus(values: pd.Series, reference: pd.Series) -> pd.Series:
    """Mark the copies of each value beyond the number that `reference` has."""
    copy_number = values.groupby(values).cumcount()
    return copy_number >= values.map(reference.value_counts()).fillna(0)
