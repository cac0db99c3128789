"""A data set whose log is in shards of users."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from unskew.io.threshold import Threshold
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Observations
from unskew.logs.data.profile import LabelScale, LogProfile, RowCounts
from unskew.logs.data.shards import Result, Rows, Shard, Shards, isin_sorted
from unskew.logs.data.tally import Tally, tally_of
from unskew.logs.data.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False)
class ShardedLog:
    """The counterpart of `Observations` for a log whose rows stay in shards of users."""

    shards: Shards
    """The rows by user, with the column `label` and any `time` and `weight`."""
    users: Vocabulary
    items: Vocabulary
    unsharded: Observations
    """The rule, the random sample and the context. Its log has no rows."""

    @property
    def task(self) -> str:
        return self.unsharded.task

    @cached_property
    def digest(self) -> str:
        tables = [self.unsharded.random, *self.unsharded.context.tables().values()]
        return self.shards.digest(
            self.users.ids.tolist(),
            self.items.ids.tolist(),
            self.unsharded.log.positive,
            *(table.digest for table in tables if table),
        )

    @cached_property
    def profile(self) -> LogProfile:
        rule = self.unsharded.log.positive
        targets, counts = tally_of(self.shards, "label", rule)
        if rule is not None:
            targets = rule(targets).astype(float)
        mean, deviation = Tally(targets, counts).mean_and_deviation()
        scale = LabelScale(
            mean=mean, deviation=deviation or 1, minimum=targets.min(), maximum=targets.max()
        )
        return LogProfile(
            rows=counts.sum(),
            users=RowCounts.of_counts(self.shards.counts()),
            items=RowCounts.of_counts(self.shards.counts_of_others()),
            targets=scale,
        )

    def seen(self) -> sparse.csr_array:
        """Return the (users + 1, items) mask of logged pairs. The last row is for unknown users."""
        starts, items, marks = self.shards.transform(_distinct_pairs).spool_to_disk("mark")
        starts = np.append(starts, starts[-1])
        if starts[-1] < 2**31:  # with 64-bit offsets, SciPy would copy the items to 64 bits too
            starts = starts.astype(np.int32)
        return sparse.csr_array((marks, items, starts), (len(self.users) + 1, len(self.items)))

    def map(self, work: Callable[[Interactions], Result]) -> list[Result]:
        """Call `work` on each shard's rows, and return the results."""
        on_shard = partial(_call_on_rows, work, self.items.ids, self.unsharded.log.positive)
        return self.shards.map(on_shard, self.users.ids.to_numpy())

    def collect_users(self, chosen: np.ndarray) -> Interactions:
        """Bring to this process the rows of the users that the mask `chosen` selects."""
        rows = Rows.concatenate(*self.shards.map(_select_users, chosen))
        shard = Shard.of(rows, slice(0, len(self.users)))
        return interactions_of(shard, self.users.ids, self.items.ids, self.unsharded.log.positive)

    def without(self, rows: Interactions) -> Self:
        """Drop these rows, which are their pairs' latest, and the items that have no others."""
        held_out = Rows(self.users.encode(rows.users), self.items.encode(rows.items), {})
        shards = self.shards.transform(partial(_drop_latest, np.sort(held_out.pair_keys())))

        has_rows = shards.counts_of_others() > 0
        new_positions = has_rows.cumsum(dtype=np.int32) - 1
        shards = shards.transform(partial(_renumber_items, new_positions))
        shards = replace(shards, width=int(has_rows.sum()))
        return replace(self, shards=shards, items=Vocabulary(self.items.ids[has_rows]))


def interactions_of(
    shard: Shard, users: object, items: object, rule: Threshold | None
) -> Interactions:
    """Convert a shard, given the ids of its own users and of all items."""
    user_codes, item_codes, columns = shard.rows()
    return Interactions(
        users=pd.Categorical.from_codes(user_codes - shard.first, users, validate=False),
        items=pd.Categorical.from_codes(item_codes, items, validate=False),
        labels=columns["label"],
        positive=rule,
        extras={name: column for name, column in columns.items() if name != "label"},
    )


def _call_on_rows(
    work: Any, items: pd.Index, rule: Threshold | None, shard: Shard, users: np.ndarray
) -> Any:
    return work(interactions_of(shard, users, items, rule))


def _select_users(shard: Shard, chosen: np.ndarray) -> Rows:
    return shard.rows().take(chosen.repeat(shard.counts()))


def _drop_latest(held_pairs: np.ndarray, shard: Shard) -> Shard:
    """Drop as many of a pair's latest rows as it has entries in `held_pairs`, which is sorted."""
    rows = shard.rows()
    pairs = rows.pair_keys()
    affected = np.flatnonzero(isin_sorted(pairs, held_pairs))
    if "time" in rows.columns:
        affected = affected[np.argsort(rows.columns["time"][affected], kind="stable")]

    pairs = pairs[affected]
    held_counts = held_pairs.searchsorted(pairs, "right") - held_pairs.searchsorted(pairs)
    later_repeats = pd.Series(pairs).groupby(pairs).cumcount(ascending=False).to_numpy()
    stays = np.ones(len(rows.ids), np.bool_)
    stays[affected] = later_repeats >= held_counts
    return Shard.of(rows.take(stays), shard.ids)


def _renumber_items(new_positions: np.ndarray, shard: Shard) -> Shard:
    return shard._replace(others=new_positions[shard.others])


def _distinct_pairs(shard: Shard) -> Shard:
    pairs = np.sort(shard.rows().pair_keys())
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    # A pair's key has the user in its high 32 bits and the item in its low ones.
    starts = np.searchsorted(pairs, np.arange(shard.ids.start, shard.ids.stop + 1) << 32)
    items = pairs.astype(np.int32)
    return Shard(shard.first, starts, items, {"mark": np.ones(len(pairs), np.bool_)})
