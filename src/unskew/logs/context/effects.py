"""The additive effects of a request's context on each item's logit, or on its rating."""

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


def apply_link(scores: np.ndarray, binary: bool) -> np.ndarray:
    """Apply the link function: the logit for probabilities, and the identity for ratings."""
    if binary:
        return logit(scores.astype(np.float64).clip(1e-9, 1 - 1e-9))
    return scores


def subsample(size: int, rows: int, rng: np.random.Generator) -> np.ndarray:
    """Return the sorted indices of a Bernoulli sample of about `size` out of `rows` rows."""
    return np.flatnonzero(rng.random(rows) * rows < size)


@dataclass(frozen=True, eq=False)
class EffectRows:
    """The training rows of the effects."""

    columns: Mapping[str, np.ndarray]
    items: np.ndarray
    targets: np.ndarray
    binary: bool
    offsets: np.ndarray
    """Each row's linear predictor before the effects, as in a GLM's offset."""
    examination: np.ndarray | float = 1


@dataclass(frozen=True, eq=False)
class Effects:
    """A generalised linear mixed model of context, item and their interaction.

        effect = offsets[item] + x · (main + by_item[:, item] + slopes · traits[item])

    x is the request's row of the design matrix, and `traits` are vectors that describe the items.
    The last item stands for unknown ones.
    """

    basis: Basis
    offsets: np.ndarray
    main: np.ndarray
    by_item: sparse.csr_array
    slopes: np.ndarray
    traits: np.ndarray

    @classmethod
    def fit(cls, basis: Basis, rows: EffectRows, traits: np.ndarray) -> Self:
        """Fit the effects. `traits` is (items, dimensions), and may have no columns."""
        traits = np.pad(traits, ((0, 1), (0, 0)))
        n_items, n_traits = traits.shape

        item_term = Term(rows.items, n_items)
        main_terms = []
        trait_terms = []
        cell_terms = []  # a cell is a pair of a level and an item that occurs in the rows
        cell_levels = []
        cell_items = []
        n_levels = 0
        for size, levels, values in basis.features(rows.columns):
            cell_of_row, cells = pd.factorize(levels.astype(np.int64) * n_items + rows.items)
            level_of_cell, item_of_cell = np.divmod(cells, n_items)
            cell_term = Term(cell_of_row.astype(np.int32), len(cells), values)
            main_terms.append(Term(levels, size, values))
            trait_terms.append(TraitTerm(cell_term, level_of_cell, size, traits[item_of_cell]))
            cell_terms.append(cell_term)
            cell_levels.append(n_levels + level_of_cell)
            cell_items.append(item_of_cell)
            n_levels += size

        terms: list[Term | TraitTerm] = [item_term, *main_terms]
        if n_traits:
            terms += trait_terms
        terms += cell_terms
        intercept, _ = fit_terms(terms, rows.targets, rows.offsets, rows.binary, rows.examination)

        cell_effects = _concatenate([term.effects * term.is_active for term in cell_terms])
        coordinates = _concatenate(cell_levels), _concatenate(cell_items)
        by_item = sparse.csr_array(
            (cell_effects.astype(np.float32), coordinates), (n_levels, n_items)
        )
        by_item.eliminate_zeros()
        slopes = np.zeros((n_levels, n_traits))
        for trait in range(n_traits):
            slopes[:, trait] = _concatenate([term.slopes[trait].effects for term in trait_terms])
        return cls(
            basis=basis,
            offsets=intercept + item_term.effects,
            main=_concatenate([term.effects for term in main_terms]),
            by_item=by_item,
            slopes=slopes,
            traits=traits,
        )

    @classmethod
    def fit_context_only(cls, basis: Basis, rows: EffectRows, traits: np.ndarray) -> Self:
        """Fit only what the context adds, by subtracting the item effects of a fit without it.

        A debiased model is not meant to fit the log, so its other residuals must stay unexplained.
        """
        with_context = cls.fit(basis, rows, traits)
        without_context = cls.fit(Basis({}), rows, traits)
        return replace(with_context, offsets=with_context.offsets - without_context.offsets)

    def __call__(self, columns: Mapping[str, np.ndarray], items: np.ndarray) -> np.ndarray:
        """Return the effect for each pair of a request and an item."""
        effects = self.offsets[items]
        if not self.basis.columns:
            return effects

        items = items % len(self.offsets)  # UNKNOWN is -1, and becomes the last item
        for start in range(0, len(items), _ROWS_PER_BLOCK):
            block = slice(start, start + _ROWS_PER_BLOCK)
            block_items = items[block]
            design = self._design(columns, block, len(block_items))
            n_features = design.indptr[1]
            cells = self._cells(design.indices, block_items.repeat(n_features)) * design.data
            effects[block] += design @ self.main + cells.reshape(-1, n_features).sum(1)
            effects[block] += np.einsum("ij,ij->i", design @ self.slopes, self.traits[block_items])
        return effects

    def grid(
        self, columns: Mapping[str, np.ndarray], requests: np.ndarray, items: np.ndarray
    ) -> np.ndarray:
        """Return the (requests, items) matrix of effects."""
        design = self._design(columns, requests, len(requests))
        effects = (design @ self.by_item).toarray()[:, items] + (design @ self.main)[:, None]
        return effects + self.offsets[items] + design @ self.slopes @ self.traits[items].T

    def _cells(self, levels: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Look up `by_item[levels, items]` by hashing. SciPy would scan a row for each cell."""
        keys, effects = self._by_key
        return effects[keys.get_indexer(levels.astype(np.int64) * len(self.offsets) + items)]

    @cached_property
    def _by_key(self) -> tuple[pd.Index, np.ndarray]:
        cells = self.by_item.tocoo()
        keys = cells.row.astype(np.int64) * len(self.offsets) + cells.col
        return pd.Index(keys), np.append(cells.data, 0)  # an absent key gets the index -1

    def _design(
        self, columns: Mapping[str, np.ndarray], requests: np.ndarray | slice, n_requests: int
    ) -> sparse.csr_array:
        selected = {role: columns[role][requests] for role in self.basis.columns}
        return self.basis.design(selected, n_requests)

    def stored(self) -> Stored:
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        arrays |= {part: getattr(self.by_item, part) for part in _SPARSE_PARTS}
        return {"basis": list(self.basis.columns.items())}, arrays

    @classmethod
    def restored(cls, metadata: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        shape = len(arrays["main"]), len(arrays["offsets"])
        by_item = sparse.csr_array(tuple(arrays[part] for part in _SPARSE_PARTS), shape)
        dense = {name: arrays[name] for name in _ARRAYS}
        return cls(basis=Basis(dict(metadata["basis"])), by_item=by_item, **dense)


def _concatenate(arrays: list[np.ndarray]) -> np.ndarray:
    """Like `np.concatenate`, but accept the empty list of a basis that has no columns."""
    return np.concatenate([np.zeros(0, np.int64), *arrays])
