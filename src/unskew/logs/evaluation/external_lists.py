"""Measure lists that were made elsewhere, in the layout of `recommend`."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from unskew.core.scores import defined
from unskew.errors import ConfigError, DataError
from unskew.io import Column, Source, Table, read_table, read_whole
from unskew.io.threshold import labels_under, positive_rule
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary
from unskew.logs.evaluation.list_ids import ListIds
from unskew.logs.evaluation.list_order import Order, order_of
from unskew.logs.methods.topn import metrics
from unskew.stats.bootstrap import resample
from unskew.stats.estimate import Estimate
from unskew.stats.scored import Scored

logger = logging.getLogger(__name__)

_TIES_THAT_MATTER = 0.02
"""The share of the lists' DCG that may hang on how equal scores are ordered."""


def evaluate_lists(
    table: Table,
    lists: Source,
    training: Source | None,
    columns: Mapping[str, Column],
    positive: str | None,
    cutoffs: Sequence[int] | None,
) -> dict[str, Estimate]:
    """`table` has the test rows. A user who has no list scores 0.

    `training` tells how popular each item is.
    """
    table.require_rows()
    wanted = _positives(table, positive)
    user_ids, item_ids = table.ids("user")[wanted], table.ids("item")[wanted]
    pair = {role: columns[role] for role in ("user", "item")}
    given = _read_lists(lists, pair).spelt_as(table, *pair)
    order = order_of(given)
    earlier, logged = None, None
    if training is not None:
        earlier = read_table(training, pair, conventions=table.conventions).complete_in(*pair)
        earlier = earlier.spelt_as(given, *pair).spelt_as(table, *pair)
        logged = earlier.ids("item")
    k, test = max(cutoffs or metrics.CUTOFFS), _pairs(table)
    listed = _pairs(given).iloc[order.rows]
    listed["place"] = listed.groupby("user", observed=True).cumcount()
    ListIds(
        given.origin, listed[listed["place"] < k], test[wanted], test, earlier and _pairs(earlier)
    ).check()
    _refuse_ties_that_matter(given, order, listed, test[wanted], k)
    users = Vocabulary.of(user_ids)
    items = Vocabulary.of(item_ids, given.ids("item"), *[] if logged is None else [logged])
    ranked = _ranked(given.origin, listed, users, items, k)
    longest = int((ranked >= 0).sum(1).max())
    cutoffs = cutoffs or [k for k in metrics.CUTOFFS if k <= longest] or [longest]
    if longest < max(cutoffs):
        logger.warning(
            "No list has more than %d items, so figures beyond that are too low.", longest
        )

    rows = users.encode(user_ids), items.encode(item_ids)
    popularity = (
        np.ones(len(items))
        if logged is None
        else np.bincount(items.encode(logged), None, len(items))
    )
    details = metrics.details(ranked, *rows, popularity, min(cutoffs))
    details["pair"] = rows[0].astype(np.int64) * len(items) + rows[1]
    ones, draws = np.ones(len(user_ids)), resample(len(users))
    scored = Scored(rows[0], len(users), ones, ones, None, details)
    asked = metrics.catalogue_metrics(cutoffs) + metrics.breakdown(min(cutoffs)) * (
        logged is not None
    )
    return defined({metric.name: metric.measure(scored, draws) for metric in asked}, table, "users")


def _positives(table: Table, positive: str | None) -> np.ndarray:
    if "label" not in table.columns:
        if positive:
            raise ConfigError("--positive is a rule for labels. Give --label COLUMN too.")
        return np.ones(len(table.frame), np.bool_)
    labels = labels_under(table, positive, strict=True)
    if (rule := positive_rule(positive, labels)) is None:
        raise ConfigError("Lists are judged by the rows that are positive. Give --positive '>=4'.")
    if not rule(labels).any():
        raise DataError(f"{table.origin} has no label that is {rule}. Change the positive rule.")
    return rule(labels)


def _read_lists(lists: Source, own: Mapping[str, Column]) -> Table:
    """Its ids are under `user` and `item`, or else under the test rows' headers."""
    order = {"rank": "rank", "score": "score"}
    try:
        table = read_whole(lists, {"user": "user", "item": "item"} | order, order)
    except DataError:
        if not all(isinstance(name, str) and not name.isdecimal() for name in own.values()):
            raise
        table = read_whole(lists, {**own, **order}, order)
    table.require_rows()
    return table.complete_in("user", "item")


def _pairs(table: Table) -> pd.DataFrame:
    return pd.DataFrame({"user": table.ids("user"), "item": table.ids("item")})


def _refuse_ties_that_matter(
    given: Table, order: Order, listed: pd.DataFrame, positives: pd.DataFrame, k: int
) -> None:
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
            f"{given.origin}: equal scores leave the order of the lists open, and "
            f"{1 - worst / best:.0%} of their DCG depends on it. Add a column `rank` that breaks "
            "ties as they would be served."
        )


def _ranked(
    origin: str, listed: pd.DataFrame, users: Vocabulary, items: Vocabulary, k: int
) -> np.ndarray:
    """Users × k items, with −1 in empty places."""
    owners, places = users.encode(listed["user"].array), listed["place"].to_numpy()
    kept = (owners != UNKNOWN) & (places < k)
    if not kept.any():
        raise DataError(
            f"{origin} has no list for a test user (such as {users.ids[0]!r}). Check the ids."
        )
    if lacking := len(users) - len(np.unique(owners[kept])):
        logger.warning("%d of the %d test users have no list, and score 0.", lacking, len(users))
    ranked = np.full((len(users), places[kept].max() + 1), -1)
    ranked[owners[kept], places[kept]] = items.encode(listed["item"].array)[kept]
    return ranked
