"""The rows that the sampler explains. Their sources are the log, and then any random sample.

A row's `cell` tells both its source and its grade. The log's cells come first.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from unskew.io.threshold import Threshold
from unskew.logs.data.shards import Rows, Shard, Shards, isin_sorted
from unskew.logs.data.tally import Tally, tally_of
from unskew.logs.methods.bayes.exposure_sets import MEMBERSHIP, STRENGTH
from unskew.logs.methods.bayes.propensity_residuals import LOG_PROPENSITY_RESIDUAL
from unskew.logs.methods.bayes.response_scale import Likelihood, ResponseScale
from unskew.logs.methods.problem import ShardedProblem


@dataclass(frozen=True, eq=False)
class Sources:
    """Encodes a log's shards, with their sampled negatives and their share of the random sample."""

    scales: list[ResponseScale]
    """One for each source."""
    random: Rows | None
    """The encoded random sample, sorted by user."""
    rule: Threshold | None
    negatives_per_row: int
    negative_pool: np.ndarray
    """The items from which negatives are drawn."""
    seed: int
    drops_overlap: bool
    """Whether a pair that is in both sources counts only as random."""

    @classmethod
    def of(
        cls, problem: ShardedProblem, likelihood: Likelihood, negatives_per_row: int
    ) -> tuple[Self, Shards]:
        """Choose the sources' scales. Also returns all their rows, encoded, in shards of users."""
        scales = _choose_scales(problem, likelihood, negatives_per_row)
        negative_pool = np.zeros(0, np.int32)
        if negatives_per_row:
            negative_pool = np.flatnonzero(problem.log.counts_of_others()).astype(np.int32)
        sources = cls(
            scales=scales,
            random=_encode_random_sample(problem, scales),
            rule=problem.positive,
            negatives_per_row=negatives_per_row,
            negative_pool=negative_pool,
            seed=problem.seed,
            drops_overlap=bool(problem.random) and not problem.context.anonymous,
        )

        rows = problem.log.transform(sources._encode_shard)
        if sources.drops_overlap:
            row_counts, _ = sources.count_by_cell(rows)
            if not row_counts[sources.cells[0]].any():  # the overlap was the whole log
                rows = problem.log.transform(replace(sources, drops_overlap=False)._encode_shard)
        return sources, rows

    @property
    def cells(self) -> list[slice]:
        """The cells of each source."""
        spans = []
        start = 0
        for scale in self.scales:
            spans.append(slice(start, start + scale.n_cells))
            start += scale.n_cells
        return spans

    @property
    def n_cells(self) -> int:
        return sum(scale.n_cells for scale in self.scales)

    def count_by_cell(self, rows: Shards) -> np.ndarray:
        """Count each cell's rows, and its expected examined rows, in an array of 2 × cells."""
        return np.sum(rows.map(partial(_count_by_cell, self.n_cells)), 0)

    def _encode_shard(self, shard: Shard) -> Shard:
        log = shard.rows()
        logged_pairs = np.sort(log.pair_keys())
        parts = [_encode(log, self.scales[0], self.rule, first_cell=0)]
        if self.negatives_per_row:
            parts.append(self._sample_negatives(shard, logged_pairs))
        if self.random:
            start, end = np.searchsorted(self.random.ids, (shard.ids.start, shard.ids.stop))
            random = self.random.take(slice(start, end))
            if self.drops_overlap:  # or a repeated label would look like a good prediction
                parts = [
                    part.take(~isin_sorted(part.pair_keys(), random.pair_keys())) for part in parts
                ]
            parts.append(random)

        if any("examination" in part.columns for part in parts):
            for part in parts:
                part.columns.setdefault("examination", np.ones(len(part.ids), np.float32))
        rows = Rows.concatenate(*parts)
        rows = rows.take(_canonical_order(rows))

        columns = rows.columns | {MEMBERSHIP: _membership(rows, log, logged_pairs)}
        user_bounds = np.arange(shard.ids.start, shard.ids.stop + 1, dtype=np.int32)
        return Shard(shard.first, np.searchsorted(rows.ids, user_bounds), rows.others, columns)

    def _sample_negatives(self, shard: Shard, logged_pairs: np.ndarray) -> Rows:
        """Draw items uniformly for each row's user, and drop those that the user has logged."""
        users = shard.rows().ids.repeat(self.negatives_per_row)
        counts = shard.counts() * self.negatives_per_row
        draw_numbers = np.arange(len(users)) - (counts.cumsum() - counts).repeat(counts)
        # A hash of the user and the draw's number makes the draws independent of the sharding.
        keys = Rows(users, draw_numbers, {}).pair_keys()
        hashes = pd.util.hash_array(pd.util.hash_array(keys) + self.seed)
        items = self.negative_pool[hashes % len(self.negative_pool)]

        pairs = np.sort(Rows(users, items, {}).pair_keys())
        pairs = pairs[~isin_sorted(pairs, logged_pairs)]
        negatives = Rows(
            ids=(pairs >> 32).astype(np.int32),
            others=pairs.astype(np.int32),  # the low 32 bits
            columns={"label": np.zeros(len(pairs))},
        )
        return _encode(negatives, self.scales[0], self.rule, first_cell=0)


def _choose_scales(
    problem: ShardedProblem, likelihood: Likelihood, negatives_per_row: int
) -> list[ResponseScale]:
    """Give both sources one scale, unless the log has only positives."""
    rule = problem.positive
    sample = problem.random
    tallies = [tally_of(problem.log, "label", rule)]
    if negatives_per_row:
        tallies.append(Tally(np.zeros(1), np.array([negatives_per_row * problem.rows])))
    elif sample:
        tallies.append(Tally.of(sample.labels, rule))
    log_scale = ResponseScale.of(Tally.concatenate(*tallies), rule, likelihood)

    if not sample:
        return [log_scale]
    if not negatives_per_row:
        return [log_scale, log_scale]
    sample_tally = Tally.of(sample.labels, sample.positive)
    return [log_scale, ResponseScale.of(sample_tally, sample.positive, likelihood)]


def _encode_random_sample(problem: ShardedProblem, scales: list[ResponseScale]) -> Rows | None:
    sample = problem.random
    if not sample:
        return None
    rows = Rows(
        ids=problem.users.encode(sample.users),
        others=problem.items.encode(sample.items),
        columns={**sample.extras, "label": sample.labels},
    )
    rows = _encode(rows, scales[1], sample.positive, first_cell=scales[0].n_cells)
    return rows.take(_canonical_order(rows))


def _encode(rows: Rows, scale: ResponseScale, rule: Threshold | None, first_cell: int) -> Rows:
    """Replace the rows' columns by those that the sampler reads."""
    encoded = scale.encode(rows.columns["label"], rule)
    if scale.gaussian:
        columns = {"cell": np.full(len(encoded), first_cell, np.uint8), "label": encoded}
    else:
        columns = {"cell": encoded + np.uint8(first_cell)}
    if "examination" in rows.columns and scale.name == "binary":  # a clicked row was examined
        columns["examination"] = np.maximum(rows.columns["examination"], encoded).astype(np.float32)
    if LOG_PROPENSITY_RESIDUAL in rows.columns and first_cell == 0:
        columns[LOG_PROPENSITY_RESIDUAL] = rows.columns[LOG_PROPENSITY_RESIDUAL]
    return rows._replace(columns=columns)


def _membership(rows: Rows, log: Rows, logged_pairs: np.ndarray) -> np.ndarray:
    """Mark the first of the sorted `rows` of each logged pair, by its total strength if any."""
    if STRENGTH in log.columns:
        first_rows = np.searchsorted(rows.pair_keys(), log.pair_keys())
        return np.bincount(first_rows, log.columns[STRENGTH], len(rows.ids)).astype(np.float32)
    is_member = np.zeros(len(rows.ids), np.bool_)
    is_member[np.searchsorted(rows.pair_keys(), logged_pairs)] = True
    return is_member


def _canonical_order(rows: Rows) -> np.ndarray:
    """Sort by user, item and cell, so that the order of a file's rows changes no draw."""
    # One key holds all three: 31 bits for the item, 5 for the cell, and the rest for the user.
    users = (rows.ids - rows.ids.min(initial=2**31 - 1)).astype(np.int64)
    return np.argsort((users << 31 | rows.others) << 5 | rows.columns["cell"])


def _count_by_cell(n_cells: int, shard: Shard) -> np.ndarray:
    cells = shard.columns["cell"]
    n_rows = np.bincount(cells, minlength=n_cells)
    n_examined = np.bincount(cells, shard.columns.get("examination"), n_cells)
    return np.stack([n_rows, n_examined])
