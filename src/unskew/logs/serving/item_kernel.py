"""How alike two items are, by all the columns of a table of features as it was written.

Each column gives a cosine, and the kernel is their weighted mean. Vocabularies, scales and weights
come from the trained items alone, so a new item's kernel does not depend on the other new ones.
"""

import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import nnls

from unskew.io import cells, tags
from unskew.logs.data.words import is_free_text, word_weigher

_FEWEST_DIMENSIONS = 8
"""So many columns of fractions are one embedding."""
_BINS = 12
_MOST_ALIGNED_ITEMS = 1200
_EQUAL_SHARE = 0.3
"""The share of the weight that all columns get alike, whatever the log says of them."""


@dataclass(frozen=True, eq=False)
class ItemKernel:
    """Items as vectors, with a sparse and a dense part, whose inner products are the kernel."""

    tokens: sparse.csr_array
    embeddings: np.ndarray

    @classmethod
    def of(cls, table: pd.DataFrame, n_trained: int, users_by_item: sparse.csr_array) -> Self:
        """Encode text cells. The first rows are the trained items, as in `users_by_item`."""
        blocks = _blocks(table, n_trained)
        scales = np.sqrt(_aligned_weights(blocks, users_by_item))
        scaled = [block * scale for block, scale in zip(blocks, scales, strict=True)]
        tokens = [sparse.csr_array((len(table), 1)), *filter(sparse.issparse, scaled)]
        dense = [np.zeros((len(table), 0)), *(b for b in scaled if not sparse.issparse(b))]
        return cls(
            sparse.csr_array(sparse.hstack(tokens, "csr", np.float32)),
            np.hstack(dense, dtype=np.float32),
        )

    def __getitem__(self, items: np.ndarray | slice) -> Self:
        return type(self)(self.tokens[items], self.embeddings[items])

    def __len__(self) -> int:
        return len(self.embeddings)

    def between(self, other: Self) -> np.ndarray:
        return (self.tokens @ other.tokens.T).toarray() + self.embeddings @ other.embeddings.T


def _blocks(table: pd.DataFrame, n_trained: int) -> list[Any]:
    """Return unit vectors for each column that varies, and for all columns of an embedding."""
    blocks = []
    numeric = []
    for _, column in table.items():
        known = column[:n_trained]
        if known[known != ""].nunique() < 2:
            continue
        numbers, gaps = cells.parse(pd.Index(column))
        if np.isfinite(numbers[:n_trained]).sum() > 0.9 * np.sum(~gaps[:n_trained]):
            numeric.append(np.where(np.isfinite(numbers), numbers, np.nan))
            continue
        separator = tags.separator_of(known)
        if separator == tags.LIST and (vectors := tags.vectors_of(column, gaps)) is not None:
            blocks.append(_embedding(vectors, n_trained))
        elif not separator and is_free_text(known):
            if weigher := word_weigher(known, pairs=True):
                blocks.append(sparse.csr_array(weigher.transform(column)))
        else:
            blocks.append(_categories(column, n_trained, separator))

    fractions = [values for values in numeric if np.nansum(values[:n_trained] % 1)]
    if len(fractions) >= _FEWEST_DIMENSIONS:
        blocks.append(_embedding(np.column_stack(fractions), n_trained))
        numeric = [values for values in numeric if not np.nansum(values[:n_trained] % 1)]
    return blocks + [_bins(values, n_trained) for values in numeric]


def _embedding(vectors: np.ndarray, n_trained: int) -> np.ndarray:
    centred = np.nan_to_num(vectors - np.nanmean(vectors[:n_trained], axis=0))
    return centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-30)


def _categories(column: pd.Series, n_trained: int, separator: str | None) -> sparse.csr_array:
    from sklearn.feature_extraction.text import TfidfVectorizer  # slow to import

    def levels(text: str) -> tuple[str, ...]:
        if separator:
            return tags.tags_in(text, separator)
        return tuple(re.findall(r".+", cells.level_key(text)))

    weigher = TfidfVectorizer(analyzer=levels).fit([*column[:n_trained], "?"])
    return sparse.csr_array(weigher.transform(column))


def _bins(values: np.ndarray, n_trained: int) -> sparse.csr_array:
    """Put each number in its quantile's bin and, where there are many values, those beside it."""
    known = values[:n_trained][~np.isnan(values[:n_trained])]
    edges = np.unique(known)
    spread = np.ones(1)
    if len(edges) > _BINS:
        edges = np.unique(np.quantile(known, np.arange(1, _BINS) / _BINS))
        spread = np.array([0.5, np.sqrt(0.5), 0.5])
    rows = np.flatnonzero(~np.isnan(values))
    columns = np.searchsorted(edges, values[rows])[:, None] + np.arange(len(spread))
    entries = np.tile(spread, len(rows)), (rows.repeat(len(spread)), columns.ravel())
    return sparse.coo_array(entries, (len(values), len(edges) + len(spread))).tocsr()


def _aligned_weights(blocks: list[Any], users_by_item: sparse.csr_array) -> np.ndarray:
    """Weigh the columns by how well their cosines predict that two items share users.

    This is kernel alignment (Cortes et al., 2012), by non-negative least squares.
    """
    equal = np.ones(len(blocks)) / max(len(blocks), 1)
    if len(blocks) < 2:
        return equal
    counts = users_by_item.sum(1)
    items = np.argsort(-counts, kind="stable")[:_MOST_ALIGNED_ITEMS]

    def centred_cosines(vectors: Any) -> np.ndarray:
        gram = vectors @ vectors.T
        if sparse.issparse(gram):
            gram = gram.toarray()
        gram = gram - gram.mean(0) - gram.mean(1, keepdims=True) + gram.mean()
        return gram[np.triu_indices(len(gram), 1)].astype(np.float32)

    unit_scale = sparse.diags_array(1 / np.sqrt(counts[items] + 1))
    target = centred_cosines(unit_scale @ users_by_item[items])
    design = np.array([centred_cosines(block[items]) for block in blocks])
    gram = (design @ design.T).astype(float)
    root = np.linalg.cholesky(gram + (1e-4 * gram.trace() + 1e-9) * np.eye(len(gram)))
    weights, _ = nnls(root.T, np.linalg.solve(root, design @ target))
    if not weights.any():
        return equal
    return _EQUAL_SHARE * equal + (1 - _EQUAL_SHARE) * weights / weights.sum()
