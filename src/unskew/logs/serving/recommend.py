"""Top-N lists for users, and for requests that have a context."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from unskew.errors import ConfigError
from unskew.io import Source, Table, first_rows
from unskew.io.threshold import Threshold
from unskew.logs.context.model import ContextColumns, RequestScorer
from unskew.logs.data import context_columns
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary
from unskew.logs.readers.history import History
from unskew.logs.serving import inputs
from unskew.logs.serving.filters import selection_of
from unskew.logs.serving.lists import ListOptions, positions, require_memory, top_lists
from unskew.logs.serving.parts import RecommenderParts
from unskew.logs.serving.ranking import Ranking
from unskew.logs.serving.selection import Ids

logger = logging.getLogger(__name__)


def recommend(
    parts: RecommenderParts, users: Ids | None, history: History | None, options: ListOptions
) -> pd.DataFrame:
    """List the best items for each of `users`, who may be a table of requests."""
    inputs.check_history(parts, history)
    if parts.reads_requests and isinstance(users, Mapping):
        users = _frame_of_requests(users)
    requests = _requests_in(parts, users)
    if parts.context and requests is not None:
        return _for_requests(parts, requests, history, options)

    if parts.context:
        columns = " or ".join(parts.context.levels)
        logger.warning("With no %s, these lists are for the usual context.", columns)
    if parts.anonymous:
        lists = _for_users(parts, None, history, options)
        return lists.assign(user=1).rename(columns={"user": "request"})
    return _for_users(parts, users, history, options)


def _for_users(
    parts: RecommenderParts, users: Ids | None, history: History | None, options: ListOptions
) -> pd.DataFrame:
    order = parts.list_ranking
    ids = np.empty(0, object)
    if users is not None:
        ids = selection_of(parts).users(users)
    new = None
    if history is not None:
        new = inputs.read_new_rows(parts, history, ids.tolist(), for_lists=True)
    if users is None and new:
        ids = new.users.ids.to_numpy()
    elif users is None:
        ids = order.users.ids[: order.trained[0]].to_numpy()
    require_memory(len(ids), options.longest_list(ids, len(order.items)), "--users")

    if new and new.rows:
        lists = _with_new_rows(parts, new.rows, ids, options)
    else:
        columns, _ = top_lists(order, parts.scores, ids, options)
        lists = pd.DataFrame(columns)
    if new:
        lists["fallback"] |= lists["user"].isin(new.unheeded)
    _warn_of_empty_lists(lists, len(ids), options)
    return lists


def _with_new_rows(
    parts: RecommenderParts, rows: Interactions, ids: np.ndarray, options: ListOptions
) -> pd.DataFrame:
    """List items for users of whom some have new rows, and so are folded in."""
    record = parts.record
    users = Vocabulary.of(rows.users)
    scorable = rows[parts.scores.items.encode(rows.items) != UNKNOWN]
    new_scores = parts.scores
    if scorable:
        new_scores = parts.scores.with_new_rows(scorable, record.method, users)
    new_order = new_scores
    if parts.order:
        rows = rows[parts.order.items.encode(rows.items) != UNKNOWN]
        if rows.positive is None and record.picks_positive:
            rows = replace(rows, positive=Threshold.parse(record.picks_positive))
        new_order = parts.order.with_new_rows(rows, record.method, users)

    has_history = positions(users, ids) != UNKNOWN
    frames = []
    for order, scores, in_group in [
        (parts.list_ranking, parts.scores, ~has_history),
        (new_order, new_scores, has_history),
    ]:
        columns, list_index = top_lists(order, scores, ids[in_group], options)
        frames.append(pd.DataFrame(columns, index=np.flatnonzero(in_group)[list_index]))
    return pd.concat(frames).sort_index(kind="stable", ignore_index=True)


def _frame_of_requests(request: Mapping[Any, object]) -> pd.DataFrame:
    """A mapping is one request, or the columns of several."""
    if any(map(is_list_like, request.values())):
        return pd.DataFrame(request)
    return pd.DataFrame([request])


def _requests_in(parts: RecommenderParts, users: Ids | None) -> Source | None:
    """A table of users is one of requests if it has any context column."""
    if users is None or not parts.reads_requests:
        return None
    source = selection_of(parts).as_source(users, "user", "--users")
    if parts.anonymous and source is None:
        raise ConfigError("This model knows no users. Give a table of requests with their context.")
    if parts.anonymous or source is None:
        return source
    headers = {header.strip().casefold() for header in first_rows(source)}
    if headers.isdisjoint(map(str.casefold, parts.context_levels)):
        return None
    return source


def _for_requests(
    parts: RecommenderParts, requests: Source, history: History | None, options: ListOptions
) -> pd.DataFrame:
    """Give each request a list, beside its user or number and its context."""
    if options.explain:
        raise ConfigError("--explain names a logged item, and cannot speak for a context. Omit it.")
    table, _ = inputs.read_rows(parts, requests, with_items=False)
    if not parts.anonymous:
        table.refuse("user", table.gaps("user"), "an id")
        table = replace(table, frame=table.frame.drop_duplicates())
    lists = _lists_by_request(parts, table, history, options)

    if parts.anonymous:
        leading = {"request": lists.index + 1}
    else:
        leading = {"user": np.asarray(table.ids("user"))[lists.index]}
    for role, header in context_columns.roles_of(parts.context_levels).items():
        if header not in leading and header not in lists:
            leading[str(header)] = table.frame[role].to_numpy()[lists.index]
    return pd.DataFrame(leading | {name: lists[name].to_numpy() for name in lists})


def _lists_by_request(
    parts: RecommenderParts, table: Table, history: History | None, options: ListOptions
) -> pd.DataFrame:
    """Return lists whose index is each request's row in the table."""
    assert parts.context
    ids = inputs.user_ids(parts, table)
    context = parts.context.read(table)
    length = options.longest_list(np.asarray(ids), len(parts.scores.items))
    require_memory(len(ids), length, "--users")

    new = None
    if history is not None:
        new = inputs.read_new_rows(parts, history, ids.unique().tolist())
    groups = [(parts.scores, np.ones(len(ids), np.bool_))]
    if new and new.rows:
        folded_in = parts.scores.with_new_rows(new.rows, parts.record.method)
        has_history = folded_in.users.encode(ids) != UNKNOWN
        groups = [(folded_in, has_history), (parts.scores, ~has_history)]

    frames = [
        _rank_requests(parts, ranking, ids, context, np.flatnonzero(in_group), options)
        for ranking, in_group in groups
    ]
    lists = pd.concat(frames).sort_index(kind="stable")
    if new:
        lists["fallback"] |= ids.isin(new.unheeded)[lists.index]
    _warn_of_empty_lists(lists, len(ids), options)
    return lists


def _rank_requests(
    parts: RecommenderParts,
    ranking: Ranking,
    ids: pd.Categorical,
    context: ContextColumns,
    requests: np.ndarray,
    options: ListOptions,
) -> pd.DataFrame:
    """Rank some of the requests, by a ranking that treats each one as a user."""
    assert parts.context
    users = ranking.users.encode(ids[requests])
    request_ids = requests.astype(str).astype(object)
    context = {role: column[requests] for role, column in context.items()}
    by_request = replace(
        ranking,
        users=Vocabulary(request_ids),
        scorer=RequestScorer(ranking.scorer, parts.context, users, context),
        seen=ranking.hidden[np.append(users, UNKNOWN)],
        owned=None,
        liked=None,
        sampled=None,
    )
    user_ids = np.asarray(ids[requests])
    columns, list_index = top_lists(by_request, by_request, request_ids, options, user_ids)
    del columns["user"]
    items = positions(ranking.items, columns["item"])
    columns["fallback"] = ranking.lacks_rows(users[list_index], items)
    return pd.DataFrame(columns, index=requests[list_index])


def _warn_of_empty_lists(lists: pd.DataFrame, n_asked: int, options: ListOptions) -> None:
    n_empty = n_asked - np.sum(lists["rank"].to_numpy() == 1)
    if options.has_no_candidates:
        logger.warning("No item that the model knows meets all the conditions.")
    elif n_empty and options.keep_seen:
        logger.warning("Users with no item left get no list: %d.", n_empty)
    elif n_empty:
        logger.warning(
            "Users with no item left get no list: %d. --keep-seen allows repeats.", n_empty
        )
