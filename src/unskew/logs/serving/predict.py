"""Score pairs of user and item."""

from dataclasses import replace

import numpy as np
import pandas as pd

from unskew.io import Source, Table
from unskew.io.times import read_times
from unskew.logs.data.vocabulary import UNKNOWN
from unskew.logs.readers.history import History
from unskew.logs.scorers.base import HistoryScorer
from unskew.logs.serving import inputs
from unskew.logs.serving.parts import RecommenderParts
from unskew.logs.serving.ranking import Ranking

_Columns = dict[str, np.ndarray]


def predict(
    parts: RecommenderParts, rows: Source, interval: bool = False, history: History | None = None
) -> pd.DataFrame:
    """Return the ids, `score` and `fallback` of each row, in order."""
    inputs.check_history(parts, history)
    table, id_columns = inputs.read_rows(parts, rows, with_items=True)
    ids = {"user": inputs.user_ids(parts, table), "item": table.ids("item")}

    ranking = parts.scores
    if parts.reads_given:
        ranking = replace(ranking, scorer=ranking.scorer.with_given(table.numbers("score")))
    result = _score(parts, ranking, ids["user"], ids["item"], interval)
    if history is not None:
        _rescore_with_history(parts, result, ids["user"], ids["item"], history, interval)
    users, items = parts.encode(ids["user"], ids["item"])
    _adjust_to_rows(parts, result, table, users, parts.scores.for_scorer(items))

    frame = pd.DataFrame()
    if isinstance(rows, pd.DataFrame):
        frame = pd.DataFrame(index=rows.index)
    for role, column in id_columns.items():
        if parts.reads_requests:
            column = parts.record.columns[role]
        if not isinstance(column, str) or column in result:
            column = role
        frame[column] = np.asarray(ids[role], dtype=object)
    return frame.assign(**result)


def _score(
    parts: RecommenderParts,
    ranking: Ranking,
    user_ids: pd.Categorical,
    item_ids: pd.Categorical,
    interval: bool,
) -> _Columns:
    users = ranking.users.encode(user_ids)
    items = ranking.items.encode(item_ids)
    result = {"score": ranking.score(users, items), "fallback": ranking.lacks_rows(users, items)}
    if interval:
        source = ranking.scorer
        if not (isinstance(source, HistoryScorer) and source.is_a_blend):
            source = ranking.require_posterior(
                f"A model of {parts.record.method} gives no intervals"
            )
        result["low"], result["high"] = source.interval(
            users, ranking.for_scorer(items), around=result["score"]
        )
    return result


def _rescore_with_history(
    parts: RecommenderParts,
    result: _Columns,
    user_ids: pd.Categorical,
    item_ids: pd.Categorical,
    history: History,
    interval: bool,
) -> None:
    """Overwrite the results of the users who have new rows."""
    new = inputs.read_new_rows(parts, history, user_ids.unique().tolist())
    if new.rows:
        folded_in = parts.scores.with_new_rows(new.rows, parts.record.method)
        has_history = folded_in.users.encode(user_ids) != UNKNOWN
        rescored = _score(parts, folded_in, user_ids[has_history], item_ids[has_history], interval)
        for name, values in rescored.items():
            result[name][has_history] = values
    result["fallback"] |= user_ids.isin(new.unheeded)


def _adjust_to_rows(
    parts: RecommenderParts, result: _Columns, table: Table, users: np.ndarray, items: np.ndarray
) -> None:
    """Move each score and its interval to the row's time or context, in place."""
    score_columns = result.keys() - {"fallback"}
    if parts.time_effects and "time" in table.columns:
        times = read_times(table, parts.record.time_scale, optional=True)
        for name in score_columns:
            result[name] = parts.at_times(result[name], users, items, times)
    if parts.context:
        context = parts.context.read(table)
        for name in score_columns:
            result[name] = parts.context.adjust(result[name], context, items)
