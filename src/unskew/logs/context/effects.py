"""What a request's context adds to each item's logit, or to its rating."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import logit

from unskew.core.model import Stored
from unskew.logs.context.basis import Basis
from unskew.stats.glmm import Term, TraitTerm, fit_terms

_ROWS_PER_BLOCK = 1 << 16
_SPARSE_PARTS = "data", "indices", "indptr"
_ARRAYS = "offsets", "main", "slopes", "traits"


def on_their_scale(scores: np.ndarray, binary: bool) -> np.ndarray:
    """Scores on the scale that effects are added on."""
    return logit(scores.astype(np.float64).clip(1e-9, 1 - 1e-9)) if binary else scores


def at_most(wanted: int, rows: int, rng: np.random.Generator) -> np.ndarray:
    """The places of a sample, in order."""
    return np.flatnonzero(rng.random(rows) * rows < wanted)


@dataclass(frozen=True, eq=False)
class Rows:
    """What effects are learnt from."""

    columns: Mapping[str, np.ndarray]
    items: np.ndarray
    targets: np.ndarray
    binary: bool
    offsets: np.ndarray
    """What is known of each row already, on the scale of the effects."""
    examination: np.ndarray | float = 1


@dataclass(frozen=True, eq=False)
class Effects:
    """effect = offsets[item] + x · (main + by_item[:, item] + slopes · traits[item])

    x is the request's row of the basis. The last item stands for unknown ones.
    """

    basis: Basis
    offsets: np.ndarray
    main: np.ndarray
    by_item: sparse.csr_array
    slopes: np.ndarray
    traits: np.ndarray

    @classmethod
    def fitted(cls, basis: Basis, rows: Rows, traits: np.ndarray) -> Self:
        """`traits` has a row for each item, and may have no columns."""
        count, traits = len(traits) + 1, np.pad(traits, ((0, 1), (0, 0)))
        own, mains, shared, cells, places = Term(rows.items, count), [], [], [], []
        start = 0
        for size, levels, values in basis.features(rows.columns):
            keys, pairs = pd.factorize(levels.astype(np.int64) * count + rows.items)
            level, item = np.divmod(pairs, count)
            mains.append(Term(levels, size, values))
            cells.append(Term(keys.astype(np.int32), len(pairs), values))
            shared.append(TraitTerm(cells[-1], level, size, traits[item]))
            places.append((start + level, item))
            start += size
        terms = [own, *mains, *(shared if traits.size else ()), *cells]
        level, _ = fit_terms(terms, rows.targets, rows.offsets, rows.binary, rows.examination)

        def joined(parts: list[Any]) -> np.ndarray:
            return np.concatenate([np.zeros(0, np.int64), *parts])

        effects = joined([term.effects * term.alive for term in cells]).astype(np.float32)
        at = joined([p[0] for p in places]), joined([p[1] for p in places])
        by_item = sparse.csr_array((effects, at), (start, count))
        by_item.eliminate_zeros()
        slopes = np.zeros((start, traits.shape[1]))
        for trait in range(traits.shape[1]):
            slopes[:, trait] = joined([term.slopes[trait].effects for term in shared])
        main = joined([term.effects for term in mains])
        return cls(basis, level + own.effects, main, by_item, slopes, traits)

    @classmethod
    def of_context(cls, basis: Basis, rows: Rows, traits: np.ndarray) -> Self:
        """Only what the context adds. Whatever else the offsets miss was left there on purpose:
        a debiased model is not meant to fit the log.
        """
        full, bare = (cls.fitted(one, rows, traits) for one in (basis, Basis({})))
        return replace(full, offsets=full.offsets - bare.offsets)

    def __call__(self, columns: Mapping[str, np.ndarray], items: np.ndarray) -> np.ndarray:
        """For each request and its item."""
        effects, items = self.offsets[items], items % len(self.offsets)
        for start in range(0, len(items) if self.basis.columns else 0, _ROWS_PER_BLOCK):
            at = slice(start, start + _ROWS_PER_BLOCK)
            design = self._design(columns, at, len(items[at]))
            width = design.indptr[1]
            own = self._cells(design.indices, items[at].repeat(width)) * design.data
            effects[at] += design @ self.main + own.reshape(-1, width).sum(1)
            effects[at] += np.einsum("ij,ij->i", design @ self.slopes, self.traits[items[at]])
        return effects

    def grid(
        self, columns: Mapping[str, np.ndarray], requests: np.ndarray, items: np.ndarray
    ) -> np.ndarray:
        """Requests × items."""
        design = self._design(columns, requests, len(requests))
        effects = (design @ self.by_item).toarray()[:, items] + (design @ self.main)[:, None]
        return effects + self.offsets[items] + design @ self.slopes @ self.traits[items].T

    def _cells(self, levels: np.ndarray, items: np.ndarray) -> np.ndarray:
        """`by_item[levels, items]`, for which SciPy would scan a row of items for each cell."""
        keys, effects = self._by_key
        return effects[keys.get_indexer(levels.astype(np.int64) * len(self.offsets) + items)]

    @cached_property
    def _by_key(self) -> tuple[pd.Index, np.ndarray]:
        cells = self.by_item.tocoo()
        keys = cells.row.astype(np.int64) * len(self.offsets) + cells.col
        return pd.Index(keys), np.append(cells.data, 0)

    def _design(self, columns: Mapping[str, np.ndarray], at: Any, rows: int) -> sparse.csr_array:
        return self.basis.design({role: columns[role][at] for role in self.basis.columns}, rows)

    def stored(self) -> Stored:
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        arrays |= {part: getattr(self.by_item, part) for part in _SPARSE_PARTS}
        return {"basis": list(self.basis.columns.items())}, arrays

    @classmethod
    def restored(cls, metadata: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        shape = len(arrays["main"]), len(arrays["offsets"])
        by_item = sparse.csr_array(tuple(arrays[part] for part in _SPARSE_PARTS), shape)
        return cls(
            Basis(dict(metadata["basis"])), by_item=by_item, **{n: arrays[n] for n in _ARRAYS}
        )
