"""Each worker reads some of a log's files, and the rows then go to the shards of their users.

Only each part's distinct ids and a tally of the labels come back to this process.
"""

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from unskew.core.search import Job
from unskew.errors import ConfigError, DataError
from unskew.io import read_table
from unskew.io.folders import Parts, parts_of
from unskew.io.ids import unified
from unskew.io.threshold import Threshold
from unskew.io.times import TimeScale, time_scale
from unskew.logs.data.baskets import Habits
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import LogMetadata, Observations
from unskew.logs.data.prepare import lists_hold_picks, prepare, warn_of_superseded
from unskew.logs.data.repeats import Repeats, merge_repeats
from unskew.logs.data.sharded_log import ShardedLog, interactions_of
from unskew.logs.data.shards import Rows, Shard, Shards, balanced_ranges
from unskew.logs.data.tally import tally_of
from unskew.logs.data.vocabulary import Vocabulary
from unskew.logs.readers.log_file import described, read_part, spelt_as
from unskew.logs.readers.roles import LogRoles
from unskew.logs.readers.shard_eligibility import rows_in
from unskew.training.workers import Workers

logger = logging.getLogger(__name__)

_FEWEST_PARTS = 16
_ROWS_IN_A_PART = 8_000_000


_Coding: TypeAlias = tuple[Vocabulary, list[np.ndarray]]
"""The ids, and for each part the places of its names among them."""


class _Part(NamedTuple):
    rows: Rows
    """By places among its own names."""
    names: list[pa.Array]
    context: LogMetadata
    dropped: Mapping[str, int]


def read_in_shards(path: Any, roles: LogRoles, options: Mapping[str, Any], job: Job) -> ShardedLog:
    """`options` has the rule, and any random sample and features, which this process reads."""
    rule = options.get("positive")
    sampled = "random" in options
    workers = job.workers or Workers()
    path = roles.main_file(path)
    features = [roles.side_file(options.get(f"{side}_features")) for side in ("user", "item")]
    roles.require_columns(path, *features)
    job.progress("reading the parts", 0, None)
    groups = _grouped(path, workers.count)
    scale = _time_scale(groups[0], roles)
    parts = workers.map_remote(partial(_read, roles, rule, sampled, scale), groups)
    outlines = workers.map(_outline, parts)
    parts = [part for part, outline in zip(parts, outlines, strict=True) if outline]
    if not parts:
        raise DataError(f"{path} has no complete rows. Export it again.")
    headers, counts = zip(*filter(None, outlines), strict=True)
    context = _shared_context(path, headers, warns=bool(job.workers))
    random = None
    if sampled:
        random = _random(roles.side_file(options["random"]), roles, rule, scale)
    codings = [_vocabulary([header.names[at] for header in headers]) for at in (0, 1)]
    logged = codings[0][0], codings[1][0]
    if random:
        random = spelt_as(random, logged[0].ids, logged[1].ids)
        codings = [_widened(*codings[0], random.users), _widened(*codings[1], random.items)]
    (users, by_user), (items, by_item) = codings
    rows_by_user = np.zeros(len(users), np.int64)
    for places, part_counts in zip(by_user, counts, strict=True):
        np.add.at(rows_by_user, places, part_counts)
    del outlines, headers, counts, codings

    job.progress("sharing out the rows", 0, None)
    parts = workers.map_remote(_encoded, parts, by_user, by_item)
    shards = Shards.of(workers, parts, balanced_ranges(rows_by_user), len(items))
    if roles.repeats:
        shards = shards.transform(partial(_merged, len(items), roles.repeats))
    parsed = Threshold.parse(rule) if rule else None
    labels = np.unique(tally_of(shards, "label", parsed).labels)
    stand_in = _stand_in(*logged, labels)
    context = described(context, roles, (stand_in.users, stand_in.items), *features)
    rest = prepare(Observations(stand_in, random, context), rule)
    if sampled and (not rest.random or (rest.random.labels == 1).all()):
        raise ConfigError(
            "On a cluster, --random needs labels that differ. Give --label, or leave it out."
        )
    extras = {name: np.zeros(0) for name in ("time", "weight") if name in (context.columns or ())}
    if rest.task == "rating":
        shards = shards.transform(partial(_merged, len(items), "last"))
        warn_of_superseded(rows_by_user.sum() * (not roles.repeats), shards.counts().sum())
    elif "time" in extras and lists_hold_picks(rest):
        habits = shards.map(partial(_habits, len(items), rest.log.positive, context.dated))
        comes_back = sum(habits, Habits()).comes_back
        rest = replace(rest, context=replace(rest.context, comes_back=comes_back))
    return ShardedLog(
        shards, users, items, replace(rest, log=replace(rest.log[np.arange(0)], extras=extras))
    )


def _time_scale(files: Parts, roles: LogRoles) -> TimeScale | None:
    """The first files settle the scale for all. A part that does not fit it is refused."""
    if roles.time is None:
        return None
    return time_scale(read_table(files, {"time": roles.time}, (), roles.conventions), roles.dates)


def _grouped(path: Any, workers: int) -> list[Parts]:
    """Runs of files of about equal size. Each names its ids anew, so they should be few."""
    # Workers may have another working directory.
    files = [
        replace(part, file=replace(part.file, path=Path(part.file).absolute()))
        for part in parts_of(path)
    ]
    ends = np.cumsum([1 + rows_in(Path(part.file)) for part in files])
    count = max(_FEWEST_PARTS, workers, ends[-1] // _ROWS_IN_A_PART)
    groups = (ends - 1) * count // ends[-1]
    return [Parts(files[at] for at in np.flatnonzero(groups == n)) for n in np.unique(groups)]


def _read(
    roles: LogRoles, rule: str | None, sampled: bool, scale: TimeScale | None, files: Parts
) -> _Part | None:
    optional = ["label"] if sampled else []
    data, dropped = read_part(files, roles, rule, optional, scale)
    if data is None:
        return None
    rows = data.log
    ids = rows.users, rows.items
    names = [pa.array(side.categories.to_numpy(), pa.large_string()) for side in ids]
    columns = {"label": rows.labels, **rows.extras}
    return _Part(Rows(ids[0].codes, ids[1].codes, columns), names, data.context, dropped)


def _outline(part: _Part | None) -> tuple[_Part, np.ndarray] | None:
    """The part without its rows, and how many each of its users has."""
    if part is None:
        return None
    counts = [
        np.bincount(ids, minlength=len(side))
        for ids, side in zip(part.rows[:2], part.names, strict=True)
    ]
    names = [compute.if_else(n > 0, side, None) for n, side in zip(counts, part.names, strict=True)]
    return part._replace(rows=part.rows.take(np.arange(0)), names=names), counts[0].astype(np.int32)


def _shared_context(path: Any, parts: tuple[_Part, ...], warns: bool) -> LogMetadata:
    if len({(part.context.dated, *(part.context.columns or ())) for part in parts}) > 1:
        raise DataError(
            f"The files of {path} differ in their columns or kinds of time. Align them."
        )
    dropped = sum((Counter(part.dropped) for part in parts), Counter[str]())
    if warns:  # the workers' own warnings stay there
        for reason, count in dropped.items():
            logger.warning("Rows with %s are left out: %d.", reason, count)
    return parts[0].context


def _vocabulary(names: list[pa.Array]) -> _Coding:
    """A name that has no rows is null."""
    coded = pa.chunked_array(names).dictionary_encode()
    ids = coded.chunks[-1].dictionary.to_numpy(zero_copy_only=False)
    ids = unified(pd.Categorical.from_codes(np.arange(len(ids)), ids))
    vocabulary = Vocabulary.of(ids)
    places = vocabulary.encode(ids)
    return vocabulary, [places[chunk.indices.fill_null(0).to_numpy()] for chunk in coded.chunks]


def _widened(logged: Vocabulary, places: list[np.ndarray], more: pd.Categorical) -> _Coding:
    """With the ids that only the random sample has."""
    wider = Vocabulary(logged.ids.union(Vocabulary.of(more).ids).sort_values())
    moved = wider.ids.get_indexer(logged.ids).astype(np.int32)
    return wider, [moved[codes] for codes in places]


def _encoded(part: _Part, users: np.ndarray, items: np.ndarray) -> Rows:
    return Rows(users[part.rows.ids], items[part.rows.others], part.rows.columns)


def _merged(items: int, rule: Repeats, shard: Shard) -> Shard:
    """Of repeats, the last is the latest."""
    if not shard.has_repeats():
        return shard
    rows = interactions_of(shard, np.arange(len(shard.starts) - 1), np.arange(items), None)
    if "time" in rows.extras:
        rows = rows[np.argsort(rows.extras["time"], kind="stable")]
    rows = merge_repeats(rows, rule)
    ids, others = (side.codes.astype(np.int32) for side in (rows.users, rows.items))
    return Shard.of(
        Rows(ids + shard.first, others, {"label": rows.labels, **rows.extras}), shard.ids
    )


def _habits(items: int, rule: Threshold | None, dated: bool, shard: Shard) -> Habits:
    if not shard.has_repeats():
        return Habits(later=int(shard.starts[-1] - np.count_nonzero(shard.counts())))
    users = np.arange(len(shard.starts) - 1)
    return Habits.of(interactions_of(shard, users, np.arange(items), rule), dated)


def _random(
    source: Any, roles: LogRoles, rule: str | None, scale: TimeScale | None
) -> Interactions:
    data, _ = read_part(source, roles, rule, ("time", "weight"), scale)
    if data is None:
        raise DataError("The random sample has no complete rows. Export it again.")
    return merge_repeats(data.log, roles.repeats) if roles.repeats else data.log


def _stand_in(users: Vocabulary, items: Vocabulary, labels: np.ndarray) -> Interactions:
    """Distinct pairs with every id and label of the log: all it takes to tell what kind it is."""
    rows = np.arange(max(len(users), len(items), len(labels)))
    shifted = rows + rows // np.lcm(len(users), len(items))
    return Interactions(
        pd.Categorical.from_codes(rows % len(users), users.ids),
        pd.Categorical.from_codes(shifted % len(items), items.ids),
        labels[rows % len(labels)],
    )
