"""Mix uniformly drawn items into top-N lists, with the exact propensity of every entry.

Each of a list's k slots is random with the chance ε. The random slots draw without replacement
from all N items that the list may hold, its best ones included, so each draw is uniform. A slot
that loses its item to a draw takes an item that a draw displaced. No list repeats an item.

A slot that is not random loses its item with the chance (k − 1)·ε / N, and by symmetry each other
slot's item is then as likely to replace it. So the chance that a slot holds an item is

    its own item          ε / N + (1 − ε)·(1 − (k − 1)·ε / N)
    another slot's item   ε / N + (1 − ε)·ε / N
    any other item        ε / N
"""

from dataclasses import dataclass
from hashlib import sha256
from numbers import Integral, Real
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from unskew.errors import ConfigError


@dataclass(frozen=True, eq=False)
class Eligible:
    """The items that each list may hold, in a form that is never of size lists × items."""

    candidates: np.ndarray
    """The sorted items that anyone may get."""
    marked: sparse.csr_array
    """Lists × candidates: those that a restricted list may hold, and that another may not."""
    restricted: np.ndarray

    @classmethod
    def of(
        cls,
        candidates: np.ndarray,
        barred: sparse.csr_array,
        allowed: sparse.csr_array,
        restricted: np.ndarray,
    ) -> Self:
        """Combine masks of lists × items. `allowed` has entries only for `restricted` lists."""
        barred_if_free = barred.multiply(~restricted[:, None]).astype(np.bool_)
        marked = sparse.csr_array(barred_if_free + (allowed > barred))[:, candidates]
        marked.eliminate_zeros()
        marked.sort_indices()
        return cls(candidates, marked, restricted)

    @property
    def counts(self) -> np.ndarray:
        """N, for each list."""
        n_marked = np.diff(self.marked.indptr)
        return np.where(self.restricted, n_marked, len(self.candidates) - n_marked)

    def nth(self, lists: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """Return the item that has this number, from 0, among those that its list may hold."""
        starts = self.marked.indptr
        marked_columns = self.marked.indices
        n_columns = len(self.candidates)

        # Skip each barred item that has no more free items before it than the number.
        marked_lists = np.arange(len(self.restricted)).repeat(np.diff(starts))
        free_before = marked_columns - (np.arange(len(marked_columns)) - starts[marked_lists])
        ends = np.searchsorted(
            marked_lists * n_columns + free_before, lists * n_columns + numbers, "right"
        )
        columns = numbers + ends - starts[lists]

        restricted = self.restricted[lists]
        columns[restricted] = marked_columns[(starts[lists] + numbers)[restricted]]
        return self.candidates[columns]


class Explored(NamedTuple):
    """Lists with random items in them. Each array is of shape lists × slots."""

    items: np.ndarray
    random: np.ndarray
    propensities: np.ndarray


@dataclass(frozen=True)
class Exploration:
    """The share ε of slots that are random. Without a seed, each call draws afresh."""

    share: float
    seed: int | None = None

    @classmethod
    def of(cls, share: float | None, seed: int | None = None) -> Self | None:
        """Check a caller's arguments. None stands for lists that do not explore."""
        if seed is not None and not (isinstance(seed, Integral) and seed >= 0):
            raise ConfigError(f"The seed is {seed!r}. Give a whole number from 0.")
        if share is None:
            return None
        if isinstance(share, bool) or not (isinstance(share, Real) and 0 <= share <= 1):
            raise ConfigError(
                f"--explore is {share!r}. Give the share of slots that are random, from 0 to 1."
            )
        return cls(float(share), seed)

    def mix(self, top_items: np.ndarray, eligible: Eligible, owners: list[str]) -> Explored:
        """Explore in lists that are padded with −1. `owners` names whom they are for."""
        rng = self._generator(owners)
        is_filled = top_items >= 0
        is_random = is_filled & (rng.random(top_items.shape) < self.share)
        lists, slots = is_random.nonzero()
        counts = eligible.counts
        drawn = eligible.nth(lists, _distinct_numbers(lists, counts, rng))
        home_slots = _slots_of(drawn, lists, top_items)

        # The slot in which each entry's item stood before, or −1 if it was in none.
        origins = np.where(is_random, -1, np.arange(top_items.shape[1]))
        was_listed = home_slots >= 0
        takers = np.full(top_items.shape, -1)
        takers[lists[was_listed], home_slots[was_listed]] = slots[was_listed]
        _replace_taken(origins, takers)
        items = np.take_along_axis(top_items, origins, axis=1)
        items[lists, slots] = drawn
        origins[lists, slots] = home_slots

        propensities = self._propensities(origins, is_filled.sum(1), counts)
        return Explored(items, is_random, propensities)

    def _generator(self, owners: list[str]) -> np.random.Generator:
        if self.seed is None:
            return np.random.default_rng()
        # With the seed alone, users who are asked for one at a time would all get one draw.
        digest = sha256("\n".join(owners).encode(errors="replace")).digest()
        return np.random.default_rng([self.seed, int.from_bytes(digest)])

    def _propensities(
        self, origins: np.ndarray, lengths: np.ndarray, counts: np.ndarray
    ) -> np.ndarray:
        by_draw = self.share / counts.clip(min=1)[:, None]
        is_own = origins == np.arange(origins.shape[1])
        kept = 1 - (lengths[:, None] - 1) * by_draw
        if_not_random = np.select([is_own, origins >= 0], [kept, by_draw], 0)
        return (by_draw + (1 - self.share) * if_not_random).clip(max=1)


def _distinct_numbers(
    lists: np.ndarray, counts: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """For each entry of the sorted `lists`, draw a number below its count, without replacement."""
    numbers = rng.integers(counts[lists])
    is_repeat = pd.Index(lists * counts.max(initial=0) + numbers).duplicated()
    # Draws that happen to differ are uniform already, so only the other lists need the slow way.
    for repeating in np.unique(lists[is_repeat]):
        start, stop = np.searchsorted(lists, [repeating, repeating + 1])
        numbers[start:stop] = rng.choice(counts[repeating], stop - start, replace=False)
    return numbers


def _slots_of(items: np.ndarray, lists: np.ndarray, top_items: np.ndarray) -> np.ndarray:
    """Return the slot that each item has in its list, or −1."""
    width = 1 + max(items.max(initial=0), top_items.max(initial=0))
    filled_lists, filled_slots = (top_items >= 0).nonzero()
    entries = pd.Index(filled_lists * width + top_items[filled_lists, filled_slots])
    return np.append(filled_slots, -1)[entries.get_indexer(lists * width + items)]


def _replace_taken(origins: np.ndarray, takers: np.ndarray) -> None:
    """Give a slot whose item was drawn its taker's item or, if that was drawn too, the next's."""
    lists, slots = ((origins >= 0) & (takers >= 0)).nonzero()
    while len(lists):
        origins[lists, slots] = takers[lists, origins[lists, slots]]
        is_taken = takers[lists, origins[lists, slots]] >= 0
        lists = lists[is_taken]
        slots = slots[is_taken]
