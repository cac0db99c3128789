"""The sparsity audit of recommenders that read a row of ratings."""

import logging

import numpy as np
import torch

from unskew.core.audit import Audit, audit
from unskew.errors import DataError
from unskew.io import Source, read_table
from unskew.kernels import Entries, Pattern
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.splits import LogSplit
from unskew.logs.data.vocabulary import UNKNOWN
from unskew.logs.diagnostics.row_reader import RowReader, reader_of
from unskew.logs.serving.parts import RecommenderParts
from unskew.stats.estimate import Estimate

logger = logging.getLogger(__name__)

_MOST_ROWS, _LONGEST_ROW = 1000, 1 << 14
"""Beyond these, rows and their ratings are sampled."""
_COLUMNS = 100


def audit_in_training(model: RecommenderParts, split: LogSplit) -> Audit | None:
    """Of a model that reads a row of ratings, on the rows that it was trained on."""
    if reader := reader_of(model):
        try:
            return _audit(reader, split.training.log, seed=0)
        except DataError as error:  # the comparison stands without it
            logger.warning("%s is not audited. %s", model.record.label, error.message)
    return None


def read_ratings(model: RecommenderParts, data: Source) -> Interactions:
    """The audit of a debiasing model reads no labels, so its rows need none."""
    columns = {"label": "label"} | model.record.columns
    roles = ("user", "item", "label") if model.record.task == "rating" else ("user", "item")
    wanted = {role: columns[role] for role in roles}
    table = read_table(data, wanted, conventions=model.record.conventions).complete_in(*roles)
    table.require_rows()
    labels = table.numbers("label") if "label" in roles else np.ones(len(table.frame))
    return Interactions(table.ids("user"), table.ids("item"), labels)


def audit_recommender(model: RecommenderParts, rows: Interactions, seed: int = 0) -> Audit:
    """`rows` are ratings, such as the model's training log. They may be of new users or items."""
    if reader := reader_of(model):
        return _audit(reader, rows, seed)
    zero = Estimate(0.0, 0.0, 0.0, "exact", 0)
    method = model.record.method
    if method in ("auto", "bayes"):
        sentence = (
            f"Cannot tell: {method} uses how many rows an id has on purpose, when it is "
            "fitted. Its stored scores read no row again, so hiding values moves none of them."
        )
        return Audit("cannot tell", zero, None, None, [], [], [], sentence)
    sentence = (
        f"No sparsity bias: {method} scores a pair from weights that it stores for the user "
        "and the item. It reads no row of values, so hiding some moves no prediction."
    )
    return Audit("no sparsity bias", zero, None, None, [], [], [], sentence)


def _audit(reader: RowReader, ratings: Interactions, seed: int) -> Audit:
    """A row's prediction is its mean score for a fixed set of columns, and its target its mean."""
    rng, by_item = np.random.default_rng(seed), reader.side == "item"
    ids, others = (ratings.items, ratings.users) if by_item else (ratings.users, ratings.items)
    columns = reader.columns.encode(others)
    known = np.flatnonzero(columns != UNKNOWN)
    if not len(known):
        kind = "users" if by_item else "items"
        raise DataError(f"The model knows none of these rows' {kind}. Check the ids and columns.")
    # Columns are drawn as often as they are rated, which puts predictions on the targets' scale.
    scored = columns[rng.choice(known, _COLUMNS)]
    chosen, observed = _sample(known, ids.codes, rng)
    counts, labels, columns = observed.sum(1), ratings.labels[chosen], columns[chosen]
    row, firsts = np.arange(len(counts)).repeat(counts), counts.cumsum() - counts
    positions, shape = reader.rows.encode(ids[chosen[firsts]]), (len(counts), len(reader.columns))

    def predict(mask: np.ndarray) -> np.ndarray:
        kept = mask[observed]
        pattern, order = Pattern.of(row[kept], columns[kept], shape, torch.device("cpu"))
        entries = Entries(pattern, torch.tensor(labels[kept][order], dtype=torch.float32))
        return reader.scores(entries, positions, scored).mean(1, np.float64)

    return audit(predict, observed, np.bincount(row, labels) / counts, seed=seed)


def _sample(
    ratings: np.ndarray, row_of: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Some of the ratings, row by row, and a mask that has each row's packed to the left."""
    rows = rng.permutation(np.unique(row_of[ratings]))[:_MOST_ROWS]
    ratings = rng.permutation(ratings[np.isin(row_of[ratings], rows)])
    ratings = ratings[np.argsort(row_of[ratings], kind="stable")]
    _, firsts, counts = np.unique(row_of[ratings], return_index=True, return_counts=True)
    within = np.arange(len(ratings)) - firsts.repeat(counts) < _LONGEST_ROW
    return ratings[within], np.arange(min(counts.max(), _LONGEST_ROW)) < counts[:, None]
