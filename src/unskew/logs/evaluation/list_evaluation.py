"""Find the ranks of a split's held-out rows in a model's lists."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from unskew.core.design import Design
from unskew.io.ids import as_ids
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import LogMetadata
from unskew.logs.data.splits import LogSplit, LogTraining
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary
from unskew.logs.methods.topn import metrics
from unskew.logs.methods.topn.blend import SHORTLIST_LENGTH
from unskew.logs.plan import Question
from unskew.logs.scorers.base import HistoryScorer
from unskew.logs.serving.lists import positions
from unskew.logs.serving.parts import RecommenderParts

DETAIL_COLUMNS = "place", "pair", "band", "rarity", "reach"
"""What the catalogue metrics read of each held-out row."""

# A comparison's model that ends on the validation rows keeps, under these keys of its extras, what
# it made of those rows before it trained on them.
VALIDATION_RANKS = "rehearsed_places"
VALIDATION_LIST_SCORES = "rehearsed_scores"
_VALIDATION_LABEL_SCORES = "validation_scores"


def cutoffs(design: Design) -> list[int]:
    """Return the list lengths to measure: the standard ones, and any that the user named."""
    lengths = set(metrics.CUTOFFS)
    if "cutoffs" in design.model_fields_set:
        lengths.update(design.cutoffs)
    return sorted(lengths)


def applies(split: LogSplit) -> bool:
    """Random rows say nothing of what users pick, and a request's best items are not a user's."""
    return split.tested_on == "log" and not Question.of(split).per_request


def validation_results(parts: RecommenderParts, training: LogTraining) -> dict[str, np.ndarray]:
    """Return a model's validation scores and ranks, as extras for its refit."""
    rows = training.validation
    ranks = np.full(len(rows), np.inf)
    positive = rows.targets > 0
    if positive.any():
        listed = _rank_rows(
            parts, rows[positive].to_frame(), training.log, training.context, SHORTLIST_LENGTH
        )
        ranks[positive] = listed["place"]
    return {_VALIDATION_LABEL_SCORES: parts.base_scores(rows), VALIDATION_RANKS: ranks}


def with_scores_before_refit(
    scores: np.ndarray, parts: RecommenderParts, split: LogSplit, held_out: pd.DataFrame
) -> np.ndarray:
    """Replace the validation rows' scores by those from before the model trained on them."""
    key = _VALIDATION_LABEL_SCORES
    if isinstance(parts.scores.scorer, HistoryScorer):
        key = VALIDATION_LIST_SCORES
    earlier_scores = _before_refit(parts, split, key)
    if earlier_scores is not None:
        scores[(held_out["part"] == "validation").to_numpy()] = earlier_scores
    return scores


def details(
    parts: RecommenderParts, split: LogSplit, held_out: pd.DataFrame, design: Design
) -> dict[str, np.ndarray]:
    """Return the DETAIL_COLUMNS. Lists are made from what was logged before the judged part."""
    training = split.training
    columns = {name: np.zeros(len(held_out)) for name in DETAIL_COLUMNS}
    columns["place"] += np.inf
    keys = pd.util.hash_pandas_object(held_out[["user", "item"]], index=False).to_numpy()
    if training.context.comes_back:
        columns[metrics.AGAIN] = np.zeros(len(held_out))
    positive = (held_out["target"] > 0).to_numpy()
    validation_ranks = _before_refit(parts, split, VALIDATION_RANKS)
    earlier_rows = {"validation": training.log, "test": training.with_validation_rows().log}

    for part, known in earlier_rows.items():
        in_part = (held_out["part"] == part).to_numpy()
        is_repeat = np.isin(keys[in_part], _had(known, training.context).pair_keys())
        if training.context.comes_back:
            columns[metrics.AGAIN][in_part] = is_repeat
            is_repeat[:] = False
        pair_codes, _ = pd.factorize(keys[in_part])
        columns["pair"][in_part] = np.where(is_repeat, metrics.REPEAT, pair_codes)
        to_rank = in_part & positive
        if not to_rank.any():
            continue
        if part == "validation" and validation_ranks is not None:
            columns["place"][in_part] = validation_ranks
            continue
        ranked = _rank_rows(parts, held_out[to_rank], known, training.context, max(cutoffs(design)))
        for name, values in ranked.items():
            columns[name][to_rank] = values
    return columns


def _before_refit(parts: RecommenderParts, split: LogSplit, key: str) -> np.ndarray | None:
    """Return an extra of a model that went on to train on this very split's validation rows."""
    if parts.record.data_digest != split.training.digest:
        return None
    return parts.extras.get(key)


def _had(known: Interactions, context: LogMetadata) -> Interactions:
    """Select the rows whose item the user has. A view that may lead to a purchase is none."""
    if context.funnel:
        return known[known.targets == 1]
    return known


class Listed(NamedTuple):
    """Lists and held-out rows by position, as `metrics.row_details` takes them."""

    lists: np.ndarray
    users: np.ndarray
    items: np.ndarray
    popularity: np.ndarray


def _rank_rows(
    parts: RecommenderParts, rows: pd.DataFrame, known: Interactions, context: LogMetadata, k: int
) -> dict[str, np.ndarray]:
    return metrics.row_details(*lists_for(parts, rows, known, context, k), metrics.CUTOFFS[0])


def lists_for(
    parts: RecommenderParts, rows: pd.DataFrame, known: Interactions, context: LogMetadata, k: int
) -> Listed:
    """Make the rows' users' top-k lists. They hold `known` pairs only where the model's would."""
    order = parts.list_ranking
    user_ids = as_ids(rows["user"])
    users = Vocabulary.of(user_ids)
    hidden = known
    if order.owned is not None:
        hidden = _had(known, context)
    known_users = users.encode(hidden.users)
    known_items = order.items.encode(hidden.items)
    relevant = (known_users != UNKNOWN) & (known_items != UNKNOWN)
    if parts.record.offers_again and context.comes_back:
        relevant[:] = False
    entries = np.ones(relevant.sum(), np.bool_), (known_users[relevant], known_items[relevant])
    barred = sparse.coo_array(entries, (len(users), len(order.items))).tocsr()
    model_users = positions(order.users, users.ids.to_numpy())
    top_items, _ = order.top_k(model_users, k, None, barred, np.arange(len(users)))

    # Items that are known by their features alone follow the logged ones.
    logged_items = Vocabulary.of(known.items).ids
    catalogue = Vocabulary(logged_items.append(order.items.ids.difference(logged_items)))
    popularity = np.bincount(catalogue.encode(known.items), minlength=len(catalogue))
    lists = np.append(positions(catalogue, order.items.ids.to_numpy()), UNKNOWN)[top_items]
    items = catalogue.encode(as_ids(rows["item"]))
    return Listed(lists, users.encode(user_ids), items, popularity)
