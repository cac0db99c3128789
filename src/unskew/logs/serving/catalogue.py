"""Bring a fitted model up to date with today's table of items."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from unskew.io import Source
from unskew.io.header import plain
from unskew.logs.data.vocabulary import Vocabulary
from unskew.logs.readers.features import Descriptions
from unskew.logs.scorers.base import HistoryScorer
from unskew.logs.serving.item_table import ItemTable
from unskew.logs.serving.parts import RecommenderParts
from unskew.logs.serving.stand_ins import StandIns

_MOST_STORED = 50_000
"""With more such items, stand-ins would slow every list. The members' own scores then serve."""


def with_catalogue(parts: RecommenderParts, item_features: Source | None) -> RecommenderParts:
    """Return parts that list the items of this table, new ones included, and no others."""
    if item_features is None:
        return parts
    ranking = parts.list_ranking
    read = Descriptions.read(
        item_features, "item", ranking.items, parts.record.columns["item"], in_training=False
    )
    table = ItemTable(read.as_written())
    new_ids = table.ids.difference(ranking.items.ids).difference([""])
    if len(new_ids):
        items = Vocabulary(ranking.items.ids.append(new_ids))
        positions = np.arange(len(ranking.items), len(items))
        stand_ins = _stand_ins(parts, table, items, positions)
        if ranking.stand_ins:
            stand_ins = ranking.stand_ins.joined(stand_ins)
        matrices: dict[str, Any] = {
            name: _widened(matrix, len(items)) for name, matrix in ranking.pair_matrices.items()
        }
        ranking = replace(ranking, items=items, stand_ins=stand_ins, **matrices)
    available = ranking.items.ids.isin(table.ids)
    return replace(parts.with_list_ranking(ranking), item_table=table, available=available)


def with_stand_ins(parts: RecommenderParts) -> RecommenderParts:
    """Score through stand-ins the items that were in the training table, but in no row.

    Only a top-N model needs them. A model of labels has learnt what the features say.
    """
    ranking = parts.list_ranking
    if parts.item_table is None or not isinstance(ranking.scorer, HistoryScorer):
        return parts
    if not 0 < ranking.described[1] <= _MOST_STORED:
        return parts
    positions = np.arange(ranking.trained[1], len(ranking.items))
    stand_ins = _stand_ins(parts, parts.item_table, ranking.items, positions)
    return parts.with_list_ranking(replace(ranking, stand_ins=stand_ins))


def _stand_ins(
    parts: RecommenderParts, table: ItemTable, items: Vocabulary, positions: np.ndarray
) -> StandIns:
    from unskew.logs.serving.item_kernel import ItemKernel  # imports SciPy's optimisers

    ranking = parts.list_ranking
    n_trained = ranking.trained[1]
    cells = _feature_cells(parts, table, items.ids[:n_trained].append(items.ids[positions]))
    users_by_item = ranking.had[:, :n_trained].T.tocsr().astype(np.float32)
    kernel = ItemKernel.of(cells, n_trained, users_by_item)
    return StandIns.of(positions, kernel[n_trained:], kernel[:n_trained], ranking.n_scored)


def _feature_cells(parts: RecommenderParts, table: ItemTable, ids: pd.Index) -> pd.DataFrame:
    """Take each item's cells from today's table or, if it has left, from the training table."""
    dropped = set(map(plain, parts.record.dropped_features))
    cells = table.cells(ids).rename(columns=plain)
    cells = cells.loc[:, ~cells.columns.duplicated() & ~cells.columns.isin(dropped)]
    if parts.item_table is not None:
        stored = parts.item_table.cells(ids).rename(columns=plain)
        stored = stored.loc[:, ~stored.columns.duplicated()]
        if parts.item_table.is_whole:  # a column that training lacked, such as stock, is no feature
            cells = cells.loc[:, cells.columns.isin(stored.columns)]
        cells = cells.where(cells.notna(), stored.reindex(columns=cells.columns))
    return cells.where(cells.notna(), "").reset_index(drop=True)


def _widened(pattern: sparse.csr_array, n_items: int) -> sparse.csr_array:
    arrays = pattern.data, pattern.indices, pattern.indptr
    return sparse.csr_array(arrays, (pattern.shape[0], n_items))
