"""Decide whether a server's request asks for scores, lists or similar items, and answer it."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from unskew.core.model import FALLBACK, SCORE, Field, Model
from unskew.errors import DataError
from unskew.io import read_table
from unskew.logs.readers.history import ANONYMOUS
from unskew.logs.serving import inputs
from unskew.logs.serving.parts import RecommenderParts
from unskew.logs.serving.requests import (
    DEFAULT_K,
    ListRequest,
    read_k,
    read_users_and_k,
    require_servable,
    require_short,
)


def answer(
    model: Model, parts: RecommenderParts, table: pd.DataFrame | None, keys: Mapping[str, Any]
) -> pd.DataFrame:
    """Score the rows of a table that names items. Otherwise list the top k."""
    request = ListRequest.parse(keys, "The request")
    if request.similar is not None:
        request.only("similar", "k", "show", why="beside 'similar'")
        k = request.k or DEFAULT_K
        require_servable(len(request.similar), k, len(parts.scores.items))
        return model.similar(request.similar, k, show=request.show)
    if parts.anonymous or (parts.context and table is not None):
        return _answer_in_context(model, parts, table, request)
    return _answer_for_users(model, parts, table, request)


def signature(parts: RecommenderParts) -> tuple[list[Field], list[Field]]:
    """Return the columns that a request may have, and those of an answer with scores."""
    user, item = _id_headers(parts)
    optional = {user, item, "user", "item"}
    answer_ids = [user, item]
    if parts.time_effects:
        optional.add(inputs.time_column(parts))
    if parts.reads_given:
        optional.add(inputs.header_of(parts, "score"))
    if parts.anonymous:
        optional.discard("user")
        answer_ids = [item]
    request = [Field(name, required=False) for name in sorted(optional, reverse=True)]
    request.append(Field("k", "long", required=False))
    request += [Field(name, required=False) for name in parts.context_levels]
    return request, [*map(Field, answer_ids), SCORE, FALLBACK]


def _id_headers(parts: RecommenderParts) -> tuple[str, str]:
    return inputs.header_of(parts, "user"), inputs.header_of(parts, "item")


def _headers_of(table: pd.DataFrame | None) -> dict[str, object]:
    """Map each header in lower case to its spelling in the request."""
    if table is None:
        return {}
    return {str(name).casefold(): name for name in table}


def _answer_for_users(
    model: Model, parts: RecommenderParts, table: pd.DataFrame | None, request: ListRequest
) -> pd.DataFrame:
    headers = _headers_of(table).keys()
    model_user, model_item = _id_headers(parts)
    user = model_user
    item = model_item
    if user.casefold() not in headers and "user" in headers:
        user = "user"
        item = "item"
    if table is not None and (item.casefold() in headers or headers - {user.casefold(), "k"}):
        return _score_pairs(model, parts, table, request, user, item)

    users: list[str] = []
    k = None
    if table is not None:
        users, k = read_users_and_k(table, user)
    elif request.history is None:
        raise DataError("The request names no users. Give a table of them, or a 'history'.")
    require_short(users)
    history = request.history_rows(model_user, model_item, users)
    k = request.list_length(k)
    n_lists = len(users or request.users_in_history(model_user))
    require_servable(n_lists, k, len(parts.scores.items))
    if not users and history is None:
        users = [ANONYMOUS]
    return model.recommend(users or None, k, history=history, **request.list_keywords())


def _score_pairs(
    model: Model,
    parts: RecommenderParts,
    table: pd.DataFrame,
    request: ListRequest,
    user: str,
    item: str,
) -> pd.DataFrame:
    """Score rows whose ids are under the headers `user` and `item`, and answer under the same."""
    request.only("history", why="where the rows name items to score")
    others = {}
    if parts.time_effects:
        others["time"] = inputs.time_column(parts)
    if parts.reads_given:
        others["score"] = inputs.header_of(parts, "score")
    pairs = read_table(table, {"user": user, "item": item} | others, optional=["time"])
    model_user, model_item = _id_headers(parts)
    history = request.history_rows(model_user, model_item, list(pairs.ids("user").unique()))
    trained_names = {role: str(parts.record.columns[role]) for role in ("user", "item")} | others
    scores = model.predict(pairs.frame.rename(columns=trained_names), history=history)
    return scores.rename(columns={model_user: user, model_item: item})


def _answer_in_context(
    model: Model, parts: RecommenderParts, table: pd.DataFrame | None, request: ListRequest
) -> pd.DataFrame:
    headers = _headers_of(table)
    user, item = _id_headers(parts)
    users = []
    if not parts.anonymous:
        rows, _ = inputs.read_rows(parts, table, with_items=False)
        users = list(rows.ids("user").unique())
    history = request.history_rows(user, item, users)
    if headers.keys() & {item.casefold(), "item"}:
        request.only("history", why="where the rows name items to score")
        return model.predict(table, history=history)

    known = {name.casefold() for name in (user, "user", "k", *parts.context_levels)}
    if unknown := headers.keys() - known:
        raise DataError(
            f"The request has the column {headers[min(unknown)]!r}, which the model does not "
            f"read. Remove it, or name it {item!r}."
        )
    k = None
    if "k" in headers:
        k = read_k(read_table(table, {"k": "k"}))
    k = request.list_length(k)
    n_lists = 1
    if table is not None:
        require_short(table.to_numpy(object).ravel())
        n_lists = len(table)
    require_servable(n_lists, k, len(parts.scores.items))
    if not parts.context:
        table = None
    return model.recommend(table, k, history=history, **request.list_keywords())
