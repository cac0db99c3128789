"""A scorer with its ids and with who logged what: all that it takes to list items."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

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
from unskew.logs.scorers.base import FromHistories, Ordering, Scorer
from unskew.logs.scorers.blend import BlendedScorer


@dataclass(frozen=True, eq=False)
class Ranking:
    users: Vocabulary
    items: Vocabulary
    scorer: Scorer
    seen: sparse.csr_array
    """With an empty last row for unknown users."""
    trained: tuple[int, int]
    """How many users and items have rows. They come first."""
    of_training: "Ranking | None" = None
    """If this one is only of users with new rows: the one that they were added to."""

    def lacks_rows(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        unknown = (users == UNKNOWN) | (items == UNKNOWN)
        return unknown | (users >= self.trained[0]) | (items >= self.trained[1])

    def best(
        self,
        users: np.ndarray,
        k: int,
        candidates: np.ndarray | None,
        barred: sparse.csr_array | None,
        rows: np.ndarray,
        device: str = "cpu",
        allowed: Callable[[slice], np.ndarray] | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Users × their best items, with −1 where they run out, and the numbers that rank them.

        `rows` gives each user's row of `barred`. `allowed` gives some users × all items, true
        where an item may be listed, and keeps the work on the CPU.
        """
        from unskew.logs.scorers.kernels import bar, by_blocks, top  # pairs need no Numba

        items = np.arange(len(self.items)) if candidates is None else candidates
        if device != "cpu" and allowed is None:  # only then is torch imported
            from unskew.kernels import arrays
            from unskew.logs.serving import batched
            from unskew.training.hardware import resolve_device

            there = arrays.as_tensors(resolve_device(device))
            if there and (found := batched.best(self.scorer, users, k, items, barred, rows, there)):
                return found
        if barred is not None and candidates is not None:
            barred, rows = barred[rows][:, candidates], np.arange(len(rows))
        order = self.ordering(items)

        def some(block: slice) -> tuple[np.ndarray, np.ndarray]:
            numbers = order(users[block])
            if barred is not None:
                bar(numbers, barred.indptr, barred.indices, rows[block])
            if allowed is not None:
                numbers[~allowed(block)[:, items]] = -np.inf
            best = top(numbers, k)
            theirs = numbers[np.arange(len(best))[:, None], best]
            return np.where(best >= 0, items[best], -1), theirs

        over_all_items = isinstance(self.scorer, FromHistories) or allowed is not None
        width = len(self.items if over_all_items else items)
        best, numbers = zip(*by_blocks(some, len(users), width), strict=True)
        return np.concatenate(best), np.concatenate(numbers)

    def ordering(self, items: np.ndarray) -> Ordering:
        scorer = self.scorer.mean if isinstance(self.scorer, Posterior) else self.scorer
        return scorer.ordering(items)

    def posterior(self, lacking: str) -> Posterior:
        if isinstance(posterior := self.scorer.leading, Posterior):
            return posterior
        raise ConfigError(f"{lacking}. Fit one with bayes or auto.")

    def adding(self, rows: Interactions, method: str, users: Vocabulary | None = None) -> Self:
        """The ranking of these rows' users alone, or of `users`. Its items must all be known.

        A user's rows follow those that they had in training.
        """
        if users is None:
            users = Vocabulary.of(rows.users)
        earlier = self.users.encode(as_ids(users.ids))
        pairs = users.encode(rows.users), self.items.encode(rows.items)
        logged = self.seen[np.append(earlier, UNKNOWN)]
        if isinstance(self.scorer, FromHistories):
            scorer: Scorer = self.scorer.adding(earlier, *pairs, rows)
        else:
            posterior = self.posterior(f"A model of {method} cannot add users from a history")
            from unskew.logs.methods.bayes.fold_in import folded

            scorer = after = folded(posterior, earlier, *pairs, rows, logged[:-1])
            trained = np.where(earlier < self.trained[0], earlier, UNKNOWN)
            if isinstance(self.scorer, BlendedScorer) and (trained != UNKNOWN).any():
                probabilities = rows.positive is not None
                scorer = UpdatedBlend(self.scorer, posterior, after, trained, probabilities)
        shape = len(users) + 1, len(self.items)
        seen = sparse.coo_array((np.ones(len(rows), np.bool_), pairs), shape).tocsr()
        counts = len(users), self.trained[1]
        return type(self)(users, self.items, scorer, seen + logged, counts, of_training=self)

    def stored(self) -> Stored:
        metadata, arrays = self.scorer.stored()
        return metadata, {
            **storage.grouped("scorer", arrays),
            "ids.users": storage.pack_ids(self.users.ids.tolist()),
            "ids.items": storage.pack_ids(self.items.ids.tolist()),
            "seen.starts": self.seen.indptr,
            "seen.items": self.seen.indices,
        }

    @classmethod
    def restored(
        cls, metadata: dict[str, Any], arrays: dict[str, np.ndarray], described: tuple[int, int]
    ) -> Self:
        users = Vocabulary(storage.unpack_ids(arrays["ids.users"]))
        items = Vocabulary(storage.unpack_ids(arrays["ids.items"]))
        entries = np.ones(len(arrays["seen.items"]), np.bool_)
        seen = sparse.csr_array(
            (entries, arrays["seen.items"], arrays["seen.starts"]), (len(users) + 1, len(items))
        )
        scorer = scorers.restored(metadata, storage.under("scorer", arrays))
        trained = len(users) - described[0], len(items) - described[1]
        return cls(users, items, scorer, seen, trained)

    @property
    def described(self) -> tuple[int, int]:
        """How many of the last users, and of the last items, are known by their features alone."""
        return len(self.users) - self.trained[0], len(self.items) - self.trained[1]
