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

# Beyond these sizes, rows and their ratings are sampled.
_MOST_ROWS = 1000
_LONGEST_ROW = 1 << 14
_SCORED_COLUMNS = 100


def audit_in_training(model: RecommenderParts, split: LogSplit) -> Audit | None:
    """Audit a model on its training rows. Return None if it reads no row of ratings."""
    reader = reader_of(model)
    if reader is None:
        return None
    try:
        return _audit(reader, split.training.log, seed=0)
    except DataError as error:  # the comparison stands without it
        logger.warning("%s is not audited. %s", model.record.label, error.message)
        return None


def read_ratings(model: RecommenderParts, data: Source) -> Interactions:
    """Read the rows to audit on. The audit of a debiasing model needs no labels."""
    columns = {"label": "label"} | model.record.columns
    roles = ["user", "item"]
    if model.record.task == "rating":
        roles.append("label")
    wanted = {role: columns[role] for role in roles}
    table = read_table(data, wanted, conventions=model.record.conventions).complete_in(*roles)
    table.require_rows()
    if "label" in roles:
        labels = table.numbers("label")
    else:
        labels = np.ones(len(table.frame))
    return Interactions(table.ids("user"), table.ids("item"), labels)


def audit_recommender(model: RecommenderParts, rows: Interactions, seed: int = 0) -> Audit:
    """Audit a model on ratings, such as its training log. They may be of new users or items."""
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
    """Audit each row's mean score for a fixed set of columns, against its mean rating."""
    rng = np.random.default_rng(seed)
    if reader.side == "item":
        row_ids = ratings.items
        column_ids = ratings.users
        column_kind = "users"
    else:
        row_ids = ratings.users
        column_ids = ratings.items
        column_kind = "items"
    columns = reader.columns.encode(column_ids)
    known = np.flatnonzero(columns != UNKNOWN)
    if not len(known):
        raise DataError(
            f"The model knows none of these rows' {column_kind}. Check the ids and columns."
        )

    # Columns are drawn as often as they are rated, which puts predictions on the targets' scale.
    scored_columns = columns[rng.choice(known, _SCORED_COLUMNS)]
    sample, observed = _sample_ratings(known, row_ids.codes, rng)
    labels = ratings.labels[sample]
    columns = columns[sample]
    counts = observed.sum(1)
    rows = np.arange(len(counts)).repeat(counts)
    positions = reader.rows.encode(row_ids[sample[counts.cumsum() - counts]])
    shape = len(counts), len(reader.columns)

    def predict(mask: np.ndarray) -> np.ndarray:
        visible = mask[observed]
        pattern, order = Pattern.of(rows[visible], columns[visible], shape, torch.device("cpu"))
        entries = Entries(pattern, torch.tensor(labels[visible][order], dtype=torch.float32))
        return reader.scores(entries, positions, scored_columns).mean(1, np.float64)

    return audit(predict, observed, np.bincount(rows, labels) / counts, seed=seed)


def _sample_ratings(
    ratings: np.ndarray, row_of: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of sampled ratings, row by row, and a left-packed (rows, width) mask."""
    rows = rng.permutation(np.unique(row_of[ratings]))[:_MOST_ROWS]
    ratings = rng.permutation(ratings[np.isin(row_of[ratings], rows)])
    ratings = ratings[np.argsort(row_of[ratings], kind="stable")]
    _, firsts, counts = np.unique(row_of[ratings], return_index=True, return_counts=True)
    within = np.arange(len(ratings)) - firsts.repeat(counts) < _LONGEST_ROW
    return ratings[within], np.arange(min(counts.max(), _LONGEST_ROW)) < counts[:, None]
