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
from unskew.logs.data.shards import Result, Rows, Shard, Shards, among
from unskew.logs.data.tally import Tally, tally_of
from unskew.logs.data.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False)
class ShardedLog:
    shards: Shards
    """With the column `label`, and any `time` and `weight`."""
    users: Vocabulary
    items: Vocabulary
    rest: Observations
    """The rule, the random sample and the context. Its log has no rows."""

    @property
    def task(self) -> str:
        return self.rest.task

    @cached_property
    def digest(self) -> str:
        rest, ids = self.rest, (own.ids.tolist() for own in (self.users, self.items))
        others = rest.random, *rest.context.tables().values()
        return self.shards.digest(*ids, rest.log.positive, *(own.digest for own in others if own))

    @cached_property
    def profile(self) -> LogProfile:
        (labels, counts), rule = (
            tally_of(self.shards, "label", self.rest.log.positive),
            self.rest.log.positive,
        )
        targets = labels if rule is None else rule(labels).astype(float)
        mean, deviation = Tally(targets, counts).mean_and_deviation()
        scale = LabelScale(
            mean=mean, deviation=deviation or 1, minimum=targets.min(), maximum=targets.max()
        )
        users, items = map(
            RowCounts.of_counts, (self.shards.counts(), self.shards.counts_of_others())
        )
        return LogProfile(rows=counts.sum(), users=users, items=items, targets=scale)

    def seen(self) -> sparse.csr_array:
        """Who logged what, with an empty last row for unknown users."""
        starts, items, marks = self.shards.changed(_distinct).spooled("mark")
        starts = np.append(starts, starts[-1]).astype(np.int32 if starts[-1] < 2**31 else np.int64)
        return sparse.csr_array((marks, items, starts), (len(self.users) + 1, len(self.items)))

    def map(self, work: Callable[[Interactions], Result]) -> list[Result]:
        """What `work` makes of each shard's rows."""
        named = partial(_on_rows, work, self.items.ids, self.rest.log.positive)
        return self.shards.map(named, self.users.ids.to_numpy())

    def of_users(self, chosen: np.ndarray) -> Interactions:
        """The rows of the users for whom this is true, brought to this process."""
        rows = Rows.joined(*self.shards.map(_of_users, chosen))
        whole = Shard.of(rows, slice(0, len(self.users)))
        return interactions_of(whole, self.users.ids, self.items.ids, self.rest.log.positive)

    def without(self, rows: Interactions) -> Self:
        """Drop these rows, which are their pairs' latest, and the items that have no others."""
        pairs = np.sort(
            Rows(self.users.encode(rows.users), self.items.encode(rows.items), {}).pairs()
        )
        shards = self.shards.changed(partial(_without, pairs))
        left = shards.counts_of_others() > 0
        shards = replace(
            shards.changed(partial(_renumbered, left.cumsum(dtype=np.int32) - 1)),
            width=int(left.sum()),
        )
        return replace(self, shards=shards, items=Vocabulary(self.items.ids[left]))


def interactions_of(
    shard: Shard, users: object, items: object, rule: Threshold | None
) -> Interactions:
    """`users` names the shard's own."""
    ids, others, columns = shard.rows()
    codes = (ids - shard.first, users), (others, items)
    of_users, of_items = (pd.Categorical.from_codes(*own, validate=False) for own in codes)
    extras = {name: column for name, column in columns.items() if name != "label"}
    return Interactions(of_users, of_items, columns["label"], rule, extras)


def _on_rows(
    work: Any, items: pd.Index, rule: Threshold | None, shard: Shard, users: np.ndarray
) -> Any:
    return work(interactions_of(shard, users, items, rule))


def _of_users(shard: Shard, chosen: np.ndarray) -> Rows:
    return shard.rows().at(chosen.repeat(shard.counts()))


def _without(held_pairs: np.ndarray, shard: Shard) -> Shard:
    """Drop as many of a pair's latest rows as it has entries in `held_pairs`, which is sorted."""
    rows = shard.rows()
    pairs = rows.pairs()
    affected = np.flatnonzero(among(pairs, held_pairs))
    if "time" in rows.columns:
        affected = affected[np.argsort(rows.columns["time"][affected], kind="stable")]

    pairs = pairs[affected]
    held_counts = held_pairs.searchsorted(pairs, "right") - held_pairs.searchsorted(pairs)
    later_repeats = pd.Series(pairs).groupby(pairs).cumcount(ascending=False).to_numpy()
    stays = np.ones(len(rows.ids), np.bool_)
    stays[affected] = later_repeats >= held_counts
    return Shard.of(rows.at(stays), shard.ids)


def _renumbered(places: np.ndarray, shard: Shard) -> Shard:
    return shard._replace(others=places[shard.others])


def _distinct(shard: Shard) -> Shard:
    pairs = np.sort(shard.rows().pairs())
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    starts = np.searchsorted(pairs, np.arange(shard.ids.start, shard.ids.stop + 1) << 32)
    return Shard(
        shard.first, starts, pairs.astype(np.int32), {"mark": np.ones(len(pairs), np.bool_)}
    )
