"""Measure lists that were made elsewhere, in the layout of `recommend`."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from unskew.core.scores import Measured
from unskew.errors import ConfigError, DataError
from unskew.io import Column, Source, Table, read_table, read_whole
from unskew.io.threshold import Threshold, labels_under, positive_rule
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary
from unskew.logs.evaluation.list_ids import ListIds
from unskew.logs.evaluation.list_order import Order, order_of
from unskew.logs.evaluation.repeats import scored_by_frequency
from unskew.logs.methods.topn import metrics
from unskew.logs.readers.shop import quantity_column, without_returns
from unskew.stats.bootstrap import Resampled, resample
from unskew.stats.scored import Scored

logger = logging.getLogger(__name__)

_TIES_THAT_MATTER = 0.02
"""The share of the lists' DCG that may hang on how equal scores are ordered."""
_REPEATS_THAT_MATTER = 0.02
"""From this share of the test positives on, repeats and new items are also measured apart."""


def evaluate_lists(
    table: Table,
    lists: Source,
    training: Source | None,
    columns: Mapping[str, Column],
    positive: str | None,
    cutoffs: Sequence[int] | None,
) -> Measured:
    """Measure lists against the test rows in `table`. A user who has no list scores 0.

    The training log, if it is given, tells how popular each item is.
    """
    table = without_returns(table)
    table.require_rows()
    is_positive = _positives(table, positive)
    test = _pairs(table)
    positives = test[is_positive]

    id_columns = {role: columns[role] for role in ("user", "item")}
    list_table = _read_lists(lists, id_columns).spelt_as(table, *id_columns)
    order = order_of(list_table)
    listed = _pairs(list_table).iloc[order.rows]
    listed["place"] = listed.groupby("user", observed=True).cumcount()

    logged = None
    if training is not None:
        log_columns = {**columns, **quantity_column(training, columns)}
        log = read_table(training, log_columns, ["label"], table.conventions)
        log = without_returns(log.complete_in(*id_columns))
        logged = _pairs(log.spelt_as(list_table, *id_columns).spelt_as(table, *id_columns))
        had = logged[_had(log, positive)]

    k = max(cutoffs or metrics.CUTOFFS)
    ListIds(list_table.origin, listed[listed["place"] < k], positives, test, logged).check()
    _refuse_ties_that_matter(list_table, order, listed, positives, k)

    users = Vocabulary.of(positives["user"].array)
    item_columns = [positives["item"].array, list_table.ids("item")]
    if logged is not None:
        item_columns.append(logged["item"].array)
    items = Vocabulary.of(*item_columns)
    ranked = _ranked(list_table.origin, listed, users, items, k)
    cutoffs = _choose_cutoffs(cutoffs, ranked)

    chosen_metrics = metrics.catalogue_metrics(cutoffs)
    popularity: np.ndarray = np.ones(len(items))
    if logged is not None:
        popularity = np.bincount(items.encode(logged["item"].array), minlength=len(items))
        chosen_metrics = chosen_metrics + metrics.popularity_bias_metrics(min(cutoffs))

    user_codes = users.encode(positives["user"].array)
    item_codes = items.encode(positives["item"].array)
    details = metrics.row_details(ranked, user_codes, item_codes, popularity, min(cutoffs))
    details["pair"] = user_codes.astype(np.int64) * len(items) + item_codes
    ones = np.ones(len(positives))
    scored = Scored(user_codes, len(users), targets=ones, scores=ones, details=details)
    draws = resample(len(users))
    measured = {metric.name: metric.measure(scored, draws) for metric in chosen_metrics}
    if logged is not None:
        earlier = users.encode(had["user"].array), items.encode(had["item"].array)
        shape = len(users), len(items)
        baseline = scored_by_frequency(earlier, (user_codes, item_codes), shape, min(cutoffs))
        measured |= _measure_repeats(scored, baseline, draws, min(cutoffs))
    chosen_metrics += metrics.repeat_metrics(min(cutoffs))
    return Measured.of(measured, chosen_metrics, table, "users")


def _had(log: Table, positive: str | None) -> np.ndarray:
    """Mark the training rows whose item the user has: all, unless labels name kinds of event."""
    if "label" in log.columns and positive and Threshold.parse(positive).names:
        return labels_under(log, positive) == 1
    return np.ones(len(log.frame), np.bool_)


def _measure_repeats(
    scored: Scored, baseline: Scored, draws: np.ndarray, k: int
) -> dict[str, Resampled]:
    """Measure repeats and new items apart, and each user's most frequent items beside the lists."""
    again = baseline.details[metrics.AGAIN]
    if again.mean() < _REPEATS_THAT_MATTER:
        return {}
    scored = replace(scored, details={**scored.details, metrics.AGAIN: again})
    apart = metrics.repeat_metrics(k)
    measured = {metric.name: metric.measure(scored, draws) for metric in apart}
    for metric in metrics.catalogue_metrics([k]) + apart:
        measured[f"frequent_{metric.name}"] = metric.measure(baseline, draws)
    return measured


def _choose_cutoffs(cutoffs: Sequence[int] | None, ranked: np.ndarray) -> Sequence[int]:
    """Default to the standard cutoffs that the lists reach, and warn of any that they do not."""
    longest = int((ranked >= 0).sum(1).max())
    if not cutoffs:
        reached = [k for k in metrics.CUTOFFS if k <= longest]
        return reached or [longest]
    if longest < max(cutoffs):
        logger.warning(
            "No list has more than %d items, so figures beyond that are too low.", longest
        )
    return cutoffs


def _positives(table: Table, positive: str | None) -> np.ndarray:
    """Return a mask of the positive test rows. Without labels, every row is positive."""
    if "label" not in table.columns:
        if positive:
            raise ConfigError("--positive is a rule for labels. Give --label COLUMN too.")
        return np.ones(len(table.frame), np.bool_)
    labels = labels_under(table, positive, strict=True)
    rule = positive_rule(positive, labels)
    if rule is None:
        raise ConfigError("Lists are judged by the rows that are positive. Give --positive '>=4'.")
    if not rule(labels).any():
        raise DataError(f"{table.origin} has no label that is {rule}. Change the positive rule.")
    return rule(labels)


def _read_lists(lists: Source, id_columns: Mapping[str, Column]) -> Table:
    """Read lists whose ids are under `user` and `item`, or else under the test rows' headers."""
    order = {"rank": "rank", "score": "score"}
    try:
        table = read_whole(lists, {"user": "user", "item": "item"} | order, order)
    except DataError:
        if not all(isinstance(name, str) and not name.isdecimal() for name in id_columns.values()):
            raise
        table = read_whole(lists, {**id_columns, **order}, order)
    table.require_rows()
    return table.complete_in("user", "item")


def _pairs(table: Table) -> pd.DataFrame:
    return pd.DataFrame({"user": table.ids("user"), "item": table.ids("item")})


def _refuse_ties_that_matter(
    list_table: Table, order: Order, listed: pd.DataFrame, positives: pd.DataFrame, k: int
) -> None:
    """Refuse lists whose DCG differs much between the best and the worst order of equal scores."""
    if order.tiers is None:
        return
    hits = pd.MultiIndex.from_frame(listed[["user", "item"]]).isin(
        pd.MultiIndex.from_frame(positives)
    )
    places = listed["place"].to_numpy()
    discounts = (places < k) / np.log2(places + 2)
    best = hits[np.lexsort((~hits, order.tiers))] @ discounts
    worst = hits[np.lexsort((hits, order.tiers))] @ discounts
    if best - worst > _TIES_THAT_MATTER * best:
        raise DataError(
            f"{list_table.origin}: equal scores leave the order of the lists open, and "
            f"{1 - worst / best:.0%} of their DCG depends on it. Add a column `rank` that breaks "
            "ties as they would be served."
        )


def _ranked(
    origin: str, listed: pd.DataFrame, users: Vocabulary, items: Vocabulary, k: int
) -> np.ndarray:
    """Return each test user's first k items as a matrix, padded with −1."""
    rows = users.encode(listed["user"].array)
    places = listed["place"].to_numpy()
    counted = (rows != UNKNOWN) & (places < k)
    if not counted.any():
        raise DataError(
            f"{origin} has no list for a test user (such as {users.ids[0]!r}). Check the ids."
        )
    lacking = len(users) - len(np.unique(rows[counted]))
    if lacking:
        logger.warning("%d of the %d test users have no list, and score 0.", lacking, len(users))

    ranked = np.full((len(users), places[counted].max() + 1), -1)
    ranked[rows[counted], places[counted]] = items.encode(listed["item"].array)[counted]
    return ranked
