"""Disjoint parts of a panel. A group is never parted, and rare outcomes are spread evenly."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Self

import numpy as np
import pandas as pd

from unskew.core.chronology import may_train, partition_by_time
from unskew.core.split_config import SplitConfig, SplitStrategy
from unskew.errors import ConfigError, DataError
from unskew.io.stored import Tables
from unskew.tables.data.panel import Panel

_PARTS = "training", "validation", "test"
_HELD_OUT = 0.15


@dataclass(frozen=True, eq=False)
class PanelTraining:
    """All that a model may see.

    With a random sample, `validation` is all of it that does not test. Its rows are too few to
    part again, so methods learn from them all, and score them by cross-validation.
    """

    rows: Panel
    validation: Panel

    @property
    def digest(self) -> str:
        return sha256((self.rows.digest + self.validation.digest).encode()).hexdigest()[:32]

    @property
    def has_random(self) -> bool:
        return bool(self.validation.is_random.any())

    def with_validation_rows(self) -> Panel:
        return self.rows + self.validation


@dataclass(frozen=True, eq=False)
class PanelSplit:
    training: PanelTraining
    test: Panel

    def parts(self) -> dict[str, Panel]:
        panels = self.training.rows, self.training.validation, self.test
        return dict(zip(_PARTS, panels, strict=True))

    def stored(self) -> Tables:
        tables: dict[str, pd.DataFrame] = {}
        for part, panel in self.parts().items():
            metadata, part_tables = panel.stored()
            tables |= {f"{part}.{name}": table for name, table in part_tables.items()}
        return metadata | {"holds": "split of a panel"}, tables

    @classmethod
    def restored(cls, metadata: Mapping[str, Any], tables: dict[str, pd.DataFrame]) -> Self:
        rows, validation, test = (
            Panel.restored(
                metadata, {name: tables[f"{part}.{name}"] for name in ("values", "rows")}
            )
            for part in _PARTS
        )
        return cls(PanelTraining(rows, validation), test)


def split(data: Panel, config: SplitConfig, seed: int) -> PanelSplit:
    config.require("random", "group", "time", "published", of="A table")
    has_random = data.is_random.any()
    if config.protocol == "B" or config.logged_test or (config.random_train and not has_random):
        raise ConfigError(
            "Give a table's split only validation, test and, with a random sample, random_train."
        )
    if config.test is None:
        if "tests" not in data.rows:
            raise ConfigError("This data has no published test rows. Give split.test instead.")
        tests = data.rows["tests"].to_numpy()
        return PanelSplit(hold_out(data[~tests], seed, config.validation), data[tests])
    if config.by == "time" and "time" not in data.rows:
        raise ConfigError("A split by time needs each row's time. Give --time COLUMN.")
    if config.by == "group" and data.rows["group"].is_unique:
        raise ConfigError("No two rows share a group. Give --group COLUMN, or split at random.")
    if has_random:
        return _split_random_sample(data, config, seed)
    part = assign_partitions(data, [config.validation, config.test], seed, config.strategy)
    if config.by == "time":
        # A group that began early must not train on its rows from the test period.
        times = data.rows["time"].to_numpy()
        part[(part < 2) & ~may_train(times, times[part == 2])] = -1
    return PanelSplit(PanelTraining(data[part == 0], data[part == 1]), data[part == 2])


def _split_random_sample(data: Panel, config: SplitConfig, seed: int) -> PanelSplit:
    """Test on random cases only, and take those cases out of the table too."""
    assert config.test
    table = data[~data.is_random]
    sample = data[data.is_random]
    kept = config.validation + (config.random_train or 1)
    unused = max(0, 1 - config.test - kept)
    if unused > 1e-9:
        part = assign_partitions(sample, [unused, config.test], seed, config.strategy)
    else:
        part = 2 * assign_partitions(sample, [config.test], seed, config.strategy)
    validation = sample[part == 0]
    test = sample[part == 2]

    table = table[~table.shares_group_with(test)]
    if config.by == "time":
        test_times = test.rows["time"].to_numpy()
        table = table[may_train(table.rows["time"].to_numpy(), test_times)]
        validation = validation[may_train(validation.rows["time"].to_numpy(), test_times)]
    if min(rows.rows["group"].nunique() for rows in (table, validation)) < 2:
        raise DataError(
            "Nothing is left to train on, once the random test cases and any later rows are set "
            "aside. Check --id and --group, or split at random."
        )
    return PanelSplit(PanelTraining(table, validation), test)


def hold_out(data: Panel, seed: int, share: float = _HELD_OUT) -> PanelTraining:
    if data.is_random.any():
        return PanelTraining(data[~data.is_random], data[data.is_random])
    part = assign_partitions(data, [share], seed)
    return PanelTraining(data[part == 0], data[part == 1])


def assign_folds(data: Panel, seed: int, n_folds: int = 5) -> np.ndarray:
    """Each row's fold, for cross-validation. There are fewer folds if there are fewer groups."""
    n_groups = data.rows["group"].nunique()
    n_folds = min(n_folds, n_groups)
    share = (n_groups // n_folds) / n_groups  # whole groups, so that no fold is empty
    return assign_partitions(data, [share] * (n_folds - 1), seed)


def assign_partitions(
    data: Panel, shares: Sequence[float], seed: int, strategy: SplitStrategy | None = None
) -> np.ndarray:
    """Each row's part: 0 for the remainder, then one for each share of the groups.

    By time, groups are in the order of their first rows, and the last share is the latest.
    """
    names, group = np.unique(data.rows["group"].to_numpy(str), return_inverse=True)
    sizes = [max(1, round(share * len(names))) for share in shares]
    if sum(sizes) >= len(names):
        raise DataError(
            f"There are too few rows or groups ({len(names)}) to hold some out and still train "
            "on the rest. Give more."
        )
    chance = np.random.default_rng(seed).permutation(len(names))
    if strategy and strategy.stable and strategy.by != "time":
        # Ordered by a hash of their names, most groups stay in their parts as the table grows.
        chance = pd.util.hash_array(pd.util.hash_array(names.astype(object)) ^ np.uint64(seed))
        chance = chance.argsort().argsort()
    part = np.empty(len(names), np.int64)
    if strategy and strategy.by == "time":
        began = data.rows["time"].groupby(group).min().to_numpy()
        # Ties are shuffled, since a table may be sorted by its label.
        part[chance] = partition_by_time(began[chance], sizes)
        return part[group]
    # Each kind of group is spread evenly from 0 to 1, so every stretch has its share of all.
    kinds = pd.Series(chance).groupby(pd.Series(data.strata).groupby(group).max())
    place = ((kinds.rank() - 0.5) / kinds.transform("size")).to_numpy()
    parts = np.arange(len(sizes) + 1).repeat([len(names) - sum(sizes), *sizes])
    part[np.lexsort((chance, place))] = parts
    return part[group]
