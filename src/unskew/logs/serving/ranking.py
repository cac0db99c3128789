"""A scorer with its ids and its users' logged items, which is all that it takes to list items."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse

from unskew.core import storage
from unskew.core.model import Stored
from unskew.errors import ConfigError
from unskew.io.ids import as_ids
from unskew.logs import scorers
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary
from unskew.logs.methods.bayes.posterior import Posterior
from unskew.logs.methods.bayes.updated_blend import UpdatedBlend
from unskew.logs.scorers.base import HistoryScorer, Ordering, Scorer
from unskew.logs.scorers.blend import BlendedScorer
from unskew.logs.serving.stand_ins import StandIns

if TYPE_CHECKING:
    from unskew.logs.scorers.top_k import TopK
    from unskew.logs.serving.rules import Rules

_SCORES_PER_BLOCK = 1 << 22
_PAIR_MATRICES = "seen", "owned", "liked", "sampled"


@dataclass(frozen=True, eq=False)
class Ranking:
    """Ranks items for users. Its methods take and return positions in its vocabularies."""

    users: Vocabulary
    items: Vocabulary
    scorer: Scorer
    seen: sparse.csr_array
    """The logged pairs, as users × items with an empty last row for unknown users."""
    trained: tuple[int, int]
    """The numbers of users and of items that have rows. They come first."""
    parent: "Ranking | None" = None
    """The ranking that `with_new_rows` made this one from."""
    owned: sparse.csr_array | None = None
    """In a log of views and purchases, the pairs of `seen` that were bought."""
    liked: sparse.csr_array | None = None
    """The pairs of `seen` that were positive, where some were not."""
    sampled: sparse.csr_array | None = None
    """Random rows that lists leave out. No user chose them, so `seen` has none."""
    stand_ins: StandIns | None = None
    """Scores the items that have no rows, in place of the scorer. They come last."""

    @property
    def n_scored(self) -> int:
        """How many items the scorer has positions for."""
        if self.stand_ins:
            return self.stand_ins.n_scored
        return len(self.items)

    @cached_property
    def popularity(self) -> np.ndarray:
        """The number of users who have a row for each item."""
        return np.bincount((self.parent or self).seen.indices, minlength=len(self.items))

    def for_scorer(self, items: np.ndarray) -> np.ndarray:
        """Replace each item that came after the fit by the trained one that is most like it."""
        if self.stand_ins:
            return self.stand_ins.nearest(items)
        return items

    def score(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Score pairs. A top-N model gives each the score that it has in a list."""
        scores = self.scorer(users, self.for_scorer(items))
        if self.stand_ins and isinstance(self.scorer, HistoryScorer):
            from unskew.logs.scorers.kernels import spans

            rows = np.flatnonzero(np.isin(items, self.stand_ins.items))
            order = self._ordering(np.arange(len(self.items)))
            for block in spans(len(rows), max(1, _SCORES_PER_BLOCK // len(self.items))):
                distinct, index = np.unique(users[rows[block]], return_inverse=True)
                values = order(distinct)[index, items[rows[block]]]
                scores[rows[block]] = self.scorer.apply_link(values.astype(np.float64))
        return scores

    def _ordering(self, items: np.ndarray) -> Ordering:
        stand_ins = self.stand_ins
        if stand_ins is None:
            return self.scorer.ordering(items)
        order = self.scorer.ordering(np.arange(stand_ins.n_scored))
        return lambda users: stand_ins.extend(order(users), self.had[users]).take(items, 1)

    @property
    def had(self) -> sparse.csr_array:
        """The items that each user has, by the log."""
        if self.owned is None:
            return self.seen
        return self.owned

    @cached_property
    def hidden(self) -> sparse.csr_array:
        """The pairs that a list without repeats leaves out."""
        if self.sampled is None:
            return self.had
        return self.had + self.sampled

    @property
    def pair_matrices(self) -> dict[str, sparse.csr_array]:
        """Those of the users × items fields that are set."""
        matrices = {name: getattr(self, name) for name in _PAIR_MATRICES}
        return {name: matrix for name, matrix in matrices.items() if matrix is not None}

    def owning(self, rows: Interactions) -> Self:
        """Return a copy in which users have the items of these positive rows, and no others."""
        return replace(self, owned=self.pairs_of(rows[rows.targets == 1]))

    def pairs_of(self, rows: Interactions) -> sparse.csr_array:
        """Mark the rows in a matrix like `seen`. Those with an unknown id are left out."""
        users = self.users.encode(rows.users)
        items = self.items.encode(rows.items)
        is_known = (users != UNKNOWN) & (items != UNKNOWN)
        entries = np.ones(is_known.sum(), np.bool_), (users[is_known], items[is_known])
        return sparse.coo_array(entries, self.seen.shape).tocsr()

    @property
    def described(self) -> tuple[int, int]:
        """The numbers of users and of items that are known only by their features."""
        return len(self.users) - self.trained[0], len(self.items) - self.trained[1]

    def lacks_rows(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Tell for each pair whether its user or its item has no rows."""
        is_unknown = (users == UNKNOWN) | (items == UNKNOWN)
        return is_unknown | (users >= self.trained[0]) | (items >= self.trained[1])

    def top_k(
        self,
        users: np.ndarray,
        k: int,
        candidates: np.ndarray | None,
        excluded: sparse.csr_array | None,
        excluded_rows: np.ndarray,
        device: str = "cpu",
        allowed: Callable[[slice], np.ndarray] | None = None,
        rules: "Rules | None" = None,
    ) -> "TopK":
        """List each user's `k` best items among `candidates`, with the values that rank them.

        `excluded_rows` has each user's row of `excluded`. `allowed` maps a block of `users` to a
        mask of shape block × all items, and keeps the work on the CPU.
        """
        if allowed is not None or rules or self.stand_ins:
            return self._top_k_of_all(users, k, candidates, excluded, excluded_rows, allowed, rules)
        if device != "cpu":
            from unskew.logs.serving.batched import top_k_on_gpu  # imports torch

            items = self._or_all(candidates)
            lists = top_k_on_gpu(self.scorer, users, k, items, excluded, excluded_rows, device)
            if lists is not None:
                return lists

        lists = None
        if isinstance(self.scorer, HistoryScorer) and self._hides_seen(
            users, excluded, excluded_rows
        ):
            from unskew.logs.serving.shortlisted import from_shortlists

            is_plain = excluded is self.seen
            lists = from_shortlists(
                self.scorer, users, k, candidates, None if is_plain else excluded, excluded_rows
            )
        if lists is None:
            return self._top_k_of_all(users, k, candidates, excluded, excluded_rows)
        short = np.flatnonzero(lists.indices[:, -1] < 0)
        if len(short):
            rest = self._top_k_of_all(users[short], k, candidates, excluded, excluded_rows[short])
            lists.indices[short], lists.values[short] = rest
        return lists

    def _hides_seen(
        self, users: np.ndarray, excluded: sparse.csr_array | None, excluded_rows: np.ndarray
    ) -> bool:
        if excluded is None:
            return False
        if excluded is self.seen and np.array_equal(users, excluded_rows):
            return True
        return not (self.seen[users] > excluded[excluded_rows]).nnz

    def _or_all(self, candidates: np.ndarray | None) -> np.ndarray:
        if candidates is None:
            return np.arange(len(self.items))
        return candidates

    def _top_k_of_all(
        self,
        users: np.ndarray,
        k: int,
        candidates: np.ndarray | None,
        excluded: sparse.csr_array | None,
        excluded_rows: np.ndarray,
        allowed: Callable[[slice], np.ndarray] | None = None,
        rules: "Rules | None" = None,
    ) -> "TopK":
        """Score every candidate."""
        # Scoring pairs needs no Numba, which is slow to import.
        from unskew.logs.scorers.kernels import by_blocks
        from unskew.logs.scorers.top_k import Exclusions, TopK, top_k

        items = self._or_all(candidates)
        if excluded is not None and candidates is not None:
            excluded = excluded[excluded_rows][:, candidates]
            excluded_rows = np.arange(len(excluded_rows))
        order = self._ordering(items)

        def rank_block(block: slice) -> TopK:
            values = order(users[block])
            if allowed is not None:
                values[~allowed(block)[:, items]] = -np.inf
            exclusions = None
            if excluded is not None:
                exclusions = Exclusions(excluded.indptr, excluded.indices, excluded_rows[block])
            if rules:
                columns, top_values = rules.top_k(values, items, k, exclusions)
            else:
                columns, top_values = top_k(values, k, exclusions)
            return TopK(np.where(columns >= 0, items[columns], -1), top_values)

        # The size of a block depends on how many columns it holds in memory.
        n_columns = len(items)
        if isinstance(self.scorer, HistoryScorer) or allowed is not None or self.stand_ins:
            n_columns = len(self.items)
        return TopK.concatenate(by_blocks(rank_block, len(users), n_columns))

    def require_posterior(self, refusal: str) -> Posterior:
        """Return the scorer's posterior. If it has none, raise an error that starts `refusal`."""
        posterior = self.scorer.leading
        if not isinstance(posterior, Posterior):
            raise ConfigError(f"{refusal}. Fit one with bayes or auto.")
        return posterior

    def with_new_rows(
        self, rows: Interactions, method: str, users: Vocabulary | None = None
    ) -> Self:
        """Return a ranking of `users` alone, who default to those of the rows.

        A user's new rows follow those that they had in training. All items must be known.
        """
        if users is None:
            users = Vocabulary.of(rows.users)
        old_positions = self.users.encode(as_ids(users.ids))
        row_users = users.encode(rows.users)
        row_items = self.items.encode(rows.items)
        scored_items = self.for_scorer(row_items)

        scorer: Scorer
        if isinstance(self.scorer, HistoryScorer):
            scorer = self.scorer.with_new_rows(old_positions, row_users, scored_items, rows)
        else:
            before = self.require_posterior(f"A model of {method} cannot add users from a history")
            from unskew.logs.methods.bayes.fold_in import fold_in  # imports Numba

            seen = self.seen[old_positions][:, : self.n_scored]
            after = fold_in(before, old_positions, row_users, scored_items, rows, seen)
            scorer = self._follow_posterior(before, after, old_positions, rows)

        matrices: dict[str, Any] = {
            name: matrix[np.append(old_positions, UNKNOWN)]
            for name, matrix in self.pair_matrices.items()
        }
        ranking = replace(
            self,
            users=users,
            scorer=scorer,
            trained=(len(users), self.trained[1]),
            parent=self,
            **matrices,
        )
        matrices["seen"] = matrices["seen"] + ranking.pairs_of(rows)
        for name in matrices.keys() & {"owned", "liked"}:
            matrices[name] = matrices[name] + ranking.pairs_of(rows[rows.targets == 1])
        return replace(ranking, **matrices)

    def _follow_posterior(
        self, before: Posterior, after: Posterior, old_positions: np.ndarray, rows: Interactions
    ) -> Scorer:
        """Move a blend's scores with its posterior's, for the users that it was trained on."""
        trained_positions = np.where(old_positions < self.trained[0], old_positions, UNKNOWN)
        if not isinstance(self.scorer, BlendedScorer) or (trained_positions == UNKNOWN).all():
            return after
        return UpdatedBlend(
            blend=self.scorer,
            before=before,
            after=after,
            old_positions=trained_positions,
            probabilities=rows.positive is not None,
        )

    def stored(self) -> Stored:
        metadata, arrays = self.scorer.stored()
        arrays = storage.prefix_group("scorer", arrays)
        for name, matrix in self.pair_matrices.items():
            arrays |= {f"{name}.starts": matrix.indptr, f"{name}.items": matrix.indices}
        if self.stand_ins:
            arrays |= storage.prefix_group("stand_ins", self.stand_ins.stored())
        arrays["ids.users"] = storage.pack_ids(self.users.ids.tolist())
        arrays["ids.items"] = storage.pack_ids(self.items.ids.tolist())
        return metadata, arrays

    @classmethod
    def restored(
        cls, metadata: dict[str, Any], arrays: dict[str, np.ndarray], described: tuple[int, int]
    ) -> Self:
        users = Vocabulary(storage.unpack_ids(arrays["ids.users"]))
        items = Vocabulary(storage.unpack_ids(arrays["ids.items"]))

        def pattern(name: str) -> sparse.csr_array:
            columns = arrays[f"{name}.items"]
            csr_arrays = np.ones(len(columns), np.bool_), columns, arrays[f"{name}.starts"]
            return sparse.csr_array(csr_arrays, (len(users) + 1, len(items)))

        matrices: dict[str, Any] = {
            name: pattern(name) for name in _PAIR_MATRICES if f"{name}.items" in arrays
        }
        stand_ins = None
        if stand_in_arrays := storage.select_group("stand_ins", arrays):
            stand_ins = StandIns.restored(stand_in_arrays, len(items) - described[1], len(items))
        return cls(
            users=users,
            items=items,
            scorer=scorers.restored(metadata, storage.select_group("scorer", arrays)),
            stand_ins=stand_ins,
            trained=(len(users) - described[0], len(items) - described[1]),
            **matrices,
        )
