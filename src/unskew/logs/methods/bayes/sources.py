"""The rows that the sampler explains. The sources are the log, and then any random sample."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from unskew.io.threshold import Threshold
from unskew.logs.data.shards import Rows, Shard, Shards, among
from unskew.logs.data.tally import Tally, tally_of
from unskew.logs.methods.bayes.exposure_sets import MEMBER
from unskew.logs.methods.bayes.response_scale import Likelihood, ResponseScale
from unskew.logs.methods.problem import ShardedProblem


@dataclass(frozen=True, eq=False)
class Sources:
    """A row's `cell` tells its source and its grade: the log's grades come first."""

    scales: list[ResponseScale]
    random: Rows | None
    """As the sampler reads them, by user."""
    _rule: Threshold | None
    _negatives: int
    _logged_items: np.ndarray
    _seed: int
    _once: bool
    """Whether a pair that is in both sources counts only as random."""

    @classmethod
    def of(
        cls, problem: ShardedProblem, likelihood: Likelihood, negatives: int
    ) -> tuple[Self, Shards]:
        """And all their rows, by user."""
        rule, sample, random = problem.positive, problem.random, None
        tallies = [tally_of(problem.log, "label", rule)]
        tallies += [Tally(np.zeros(1), np.array([negatives * problem.rows]))] * bool(negatives)
        if sample and not negatives:
            tallies.append(Tally.of(sample.labels, rule))
        scales = [ResponseScale.of(Tally.joined(*tallies), rule, likelihood)]
        if sample:
            own = Tally.of(sample.labels, sample.positive), sample.positive, likelihood
            scales.append(ResponseScale.of(*own) if negatives else scales[0])
            ids = problem.users.encode(sample.users), problem.items.encode(sample.items)
            random = Rows(*ids, {**sample.extras, "label": sample.labels})
            random = _read(random, scales[1], sample.positive, scales[0].cells)
            random = random.at(_in_order(random))
        items = np.flatnonzero(problem.log.counts_of_others()) if negatives else np.zeros(0, int)
        once = bool(sample) and not problem.context.anonymous
        sources = cls(scales, random, rule, negatives, items.astype(np.int32), problem.seed, once)
        rows = problem.log.changed(sources._rows_of)
        if once and not sources.counts(rows)[0][: scales[0].cells].any():
            rows = problem.log.changed(replace(sources, _once=False)._rows_of)
        return sources, rows

    @property
    def cells(self) -> list[slice]:
        first = self.scales[0].cells
        return [slice(0, first), slice(first, first + self.scales[-1].cells)][: len(self.scales)]

    def counts(self, rows: Shards) -> np.ndarray:
        """For each cell: its rows, and how many of them are expected to have been looked at."""
        return np.sum(rows.map(partial(_counts, self.cells[-1].stop)), 0)

    def _rows_of(self, shard: Shard) -> Shard:
        log = shard.rows()
        logged, parts = np.sort(log.pairs()), [_read(log, self.scales[0], self._rule, 0)]
        if self._negatives:
            parts.append(self._negatives_of(shard, logged))
        if self.random:
            ends = np.searchsorted(self.random.ids, (shard.ids.start, shard.ids.stop))
            random = self.random.at(slice(*ends))
            if self._once:  # or a label that repeats itself would look like foresight
                parts = [part.at(~among(part.pairs(), random.pairs())) for part in parts]
            parts.append(random)
        if any(
            "examination" in own for own in (parts[0][2], self.random[2] if self.random else ())
        ):
            for ids, _, columns in parts:
                columns.setdefault("examination", np.ones(len(ids), np.float32))
        rows = Rows.joined(*parts)
        rows = rows.at(_in_order(rows))
        if "strength" in log.columns:
            places = np.searchsorted(rows.pairs(), log.pairs())
            member = np.bincount(places, log.columns["strength"], len(rows.ids)).astype(np.float32)
        else:
            member = np.zeros(len(rows.ids), np.bool_)
            member[np.searchsorted(rows.pairs(), logged)] = True
        starts = np.searchsorted(
            rows.ids, np.arange(shard.ids.start, shard.ids.stop + 1, dtype="i4")
        )
        return Shard(shard.first, starts, rows.others, rows.columns | {MEMBER: member})

    def _negatives_of(self, shard: Shard, logged: np.ndarray) -> Rows:
        """Items drawn evenly, for each row's user. A draw that hits a logged pair is dropped."""
        users, counts = shard.rows().ids.repeat(self._negatives), shard.counts() * self._negatives
        turns = np.arange(len(users)) - (counts.cumsum() - counts).repeat(counts)
        lots = pd.util.hash_array(pd.util.hash_array(Rows(users, turns, {}).pairs()) + self._seed)
        items = self._logged_items[lots % len(self._logged_items)]
        pairs = np.sort(Rows(users, items, {}).pairs())
        pairs = pairs[~among(pairs, logged)]
        drawn = Rows(
            (pairs >> 32).astype("i4"), pairs.astype("i4"), {"label": np.zeros(len(pairs))}
        )
        return _read(drawn, self.scales[0], self._rule, 0)


def _read(rows: Rows, scale: ResponseScale, rule: Threshold | None, first_cell: int) -> Rows:
    read = scale.read(rows.columns["label"], rule)
    columns = {"cell": read + np.uint8(first_cell)}
    if scale.gaussian:
        columns = {"cell": np.full(len(read), first_cell, np.uint8), "label": read}
    if "examination" in rows.columns and scale.name == "binary":  # a clicked row was looked at
        columns["examination"] = np.maximum(rows.columns["examination"], read).astype(np.float32)
    if "favour" in rows.columns and not first_cell:
        columns["favour"] = rows.columns["favour"]
    return rows._replace(columns=columns)


def _in_order(rows: Rows) -> np.ndarray:
    """By pair and cell, so that the order of a file's rows changes no draw."""
    users = (rows.ids - rows.ids.min(initial=2**31 - 1)).astype(np.int64)
    return np.argsort((users << 31 | rows.others) << 5 | rows.columns["cell"])


def _counts(cells: int, shard: Shard) -> np.ndarray:
    weights = None, shard.columns.get("examination")
    return np.stack([np.bincount(shard.columns["cell"], own, cells) for own in weights])
