"""Partition one table of interactions: at random, by user, by time, or by leave-last-out."""

import numpy as np

from unskew.core.chronology import partition_by_time
from unskew.core.hash_split import hash_partitions
from unskew.core.split_config import SplitStrategy
from unskew.errors import ConfigError, DataError
from unskew.logs.data import chronology
from unskew.logs.data.interactions import Interactions

_AT_RANDOM = SplitStrategy("random", stable=False)


def partition(
    rows: Interactions,
    name: str,
    shares: list[float],
    seed: int,
    strategy: SplitStrategy = _AT_RANDOM,
    train_share: float | None = None,
) -> list[Interactions]:
    """Return the training rows, then one held-out part for each share. No part is empty.

    The shares are of pairs; by group, of users; and by time, of rows, with the last one latest.
    All other rows train, unless `train_share` limits them. `name` names the table in errors.
    """
    if strategy.by in ("time", "last") and "time" not in rows.extras:
        raise ConfigError(f"A split by {strategy.by} needs the {name}'s times. Give --time COLUMN.")
    if strategy.by == "last":
        return chronology.leave_last_out(rows, name, len(shares))
    if strategy.test_from and len(shares) == 2:
        earlier, test = chronology.split_at_time(rows, name, strategy.test_from)
        validation_share, test_share = shares
        train, validation = _by_time(earlier, name, [validation_share / (1 - test_share)], None)
        return [train, validation, test]
    if strategy.by == "time":
        return _by_time(rows, name, shares, train_share)
    return _at_random(rows, name, shares, train_share, strategy, seed)


def _at_random(
    rows: Interactions,
    name: str,
    shares: list[float],
    train_share: float | None,
    strategy: SplitStrategy,
    seed: int,
) -> list[Interactions]:
    if strategy.by == "group":
        keys = np.asarray(rows.users, str)
        unit = "users"
    else:
        keys = rows.pair_keys()
        unit = "distinct user-item pairs"
    distinct, key_of_row = np.unique(keys, return_inverse=True)

    # The training part comes last, so that limiting it does not move the held-out rows.
    train_share = train_share or 1
    sizes = _held_out_sizes(len(distinct), shares, name, unit)
    ends = np.cumsum([*sizes, max(1, round(train_share * len(distinct)))])
    ranks = np.random.default_rng(seed).permutation(len(distinct))
    part_of_key = np.searchsorted(ends, ranks, side="right")
    if strategy.stable:
        hashed = hash_partitions(distinct, [*shares, train_share], seed)
        # With a handful of rows, hashing may leave a part empty.
        if np.isin(range(len(ends)), hashed).all():
            part_of_key = hashed

    part_of_row = part_of_key[key_of_row]
    *held_out, train = (rows[part_of_row == part] for part in range(len(ends)))
    return [train, *held_out]


def _by_time(
    rows: Interactions, name: str, shares: list[float], train_share: float | None
) -> list[Interactions]:
    sizes = _held_out_sizes(len(rows), shares, name, "rows")
    part_of_row = partition_by_time(rows.extras["time"], sizes)
    train, *held_out = (rows[part_of_row == part] for part in range(len(shares) + 1))
    if train_share:  # keep the latest training rows
        size = max(1, round(train_share * len(rows)))
        train = train[np.argsort(train.extras["time"], kind="stable")[-size:]]
    return [train, *held_out]


def _held_out_sizes(total: int, shares: list[float], name: str, unit: str) -> list[int]:
    sizes = [max(1, round(share * total)) for share in shares]
    if sum(sizes) >= total:
        raise DataError(
            f"The {name} has too few {unit} ({total}) to hold some out "
            "and still train on the rest. Give it more rows."
        )
    return sizes
