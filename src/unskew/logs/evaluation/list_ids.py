"""Refuse lists that hold a matrix's row or column numbers in place of ids."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from unskew.errors import DataError

_SIGNIFICANT_Z = 4
_MOST_UNKNOWN = 0.2
"""A share of unknown ids that new users or items seldom explain."""


@dataclass(frozen=True, eq=False)
class ListIds:
    """Checks the ids in lists against those of the test rows and of any training log.

    Each frame has the columns `user` and `item`, as categories.
    """

    origin: str
    listed: pd.DataFrame
    positives: pd.DataFrame
    test: pd.DataFrame
    logged: pd.DataFrame | None

    def check(self) -> None:
        for role in "user", "item":
            listed = _distinct(self.listed[role])
            known = self._known(role)
            if not listed.isin(known).any():
                raise DataError(
                    f"{self.origin} shares no {role} with the test rows: it has {listed[0]!r}, and "
                    f"they have {known[-1]!r}. Use the same ids in both, and map any matrix "
                    "positions back to ids."
                )
            if not _are_integers(listed):
                continue
            reason = self._suspicious_range(role)
            if reason is None:
                reason = self._better_mapping(role)
            if reason:
                raise DataError(
                    f"{self.origin}: the {role}s look like matrix positions, not ids: {reason}. "
                    f"Map them back to the {role} ids of the test rows."
                )

    def _known(self, role: str) -> pd.Index:
        """Return the ids of the log and of the test rows, in order of appearance."""
        if self.logged is None:
            return _distinct(self.test[role])
        return _distinct(self.logged[role]).append(_distinct(self.test[role])).unique()

    def _suspicious_range(self, role: str) -> str | None:
        """Describe it if the listed numbers span a range that suits positions, and not the ids."""
        listed = _distinct(self.listed[role])
        known = self._known(role)
        if listed.isin(known).all():
            return None
        numbers = listed.astype(np.int64)
        first = numbers.min()
        last = numbers.max()
        span = f"they run from {first} to {last}"
        unknown = 1 - self.listed[role].isin(known).mean()
        if self.logged is not None and unknown > _MOST_UNKNOWN and last < len(known):
            return f"{span}, and {unknown:.0%} of them are in neither the test rows nor the log"
        if "0" not in known and first == 0:
            largest = pd.to_numeric(known, errors="coerce").max()
            if largest > 2 * last:
                return f"{span}, but the ids reach {largest:.0f} and have no 0"
        if role == "user" and first <= 1 and last - first + 1 == len(listed):
            for rows in self.positives, self.test, self.logged:
                if rows is None:
                    continue
                users = _distinct(rows[role])
                if len(users) == len(listed) and not users.isin(listed).all():
                    return f"{span}, one for each of {len(users):,} users who have other ids"
        return None

    def _better_mapping(self, role: str) -> str | None:
        """Describe a mapping of the numbers to ids that gives the lists far more hits, if any.

        Positions may all be valid ids too, and then only the hits can tell.
        """
        listed = self.listed[role].cat.remove_unused_categories()
        ids = listed.cat.categories
        codes = listed.cat.codes.to_numpy()
        other_role = "item" if role == "user" else "user"
        other = self.listed[other_role].cat
        other_codes = self._codes(other_role, other.categories)[other.codes]

        def hits_per_id(mapping: pd.Index) -> np.ndarray:
            pairs = {role: self._codes(role, mapping)[codes], other_role: other_codes}
            return np.bincount(codes, self._are_hits(**pairs), len(ids))

        rng = np.random.default_rng(0)
        as_written = hits_per_id(ids)
        for how, mapping in self._mappings(role, ids.astype(np.int64).to_numpy()):
            hits = hits_per_id(mapping)
            if not _significantly_more(hits, as_written):
                continue
            # Lists that are worse than chance gain from any other mapping, even a shuffled one.
            if _significantly_more(hits, hits_per_id(mapping[rng.permutation(len(ids))])):
                return f"the lists have {as_written.sum():,.0f} hits, but {hits.sum():,.0f} {how}"
        return None

    def _mappings(self, role: str, numbers: np.ndarray) -> Iterator[tuple[str, pd.Index]]:
        """Yield each common way to number ids, and the ids that these numbers would stand for."""
        yield "with 1 added to each", pd.Index(numbers + 1).astype(str)
        yield "with 1 taken from each", pd.Index(numbers - 1).astype(str)
        sources = [self._known(role)]
        if self.logged is not None:
            sources.append(_distinct(self.logged[role]))
        for ids in sources:
            if numbers.max() > len(ids):
                continue
            orders = {"of appearance": ids, "as text": ids.sort_values()}
            if _are_integers(ids):
                orders["of size"] = ids[ids.astype(np.int64).argsort()]
            for name, order in orders.items():
                for start in 0, 1:
                    mapping = pd.Series(order).reindex(numbers - start, fill_value="")
                    yield f"as positions among the ids in order {name}", pd.Index(mapping)

    def _codes(self, role: str, ids: pd.Index) -> np.ndarray:
        return np.asarray(self.positives[role].cat.categories.get_indexer(ids))

    def _are_hits(self, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        return np.asarray(pd.Index(_pair_keys(user, item)).isin(self._positive_keys))

    @cached_property
    def _positive_keys(self) -> np.ndarray:
        users = self.positives["user"].cat.codes.to_numpy()
        items = self.positives["item"].cat.codes.to_numpy()
        return _pair_keys(users, items)


def _significantly_more(hits: np.ndarray, others: np.ndarray) -> bool:
    """Test for a quarter more hits. One id's hits are not independent, so the test is over ids."""
    gains = hits - others
    return bool(gains.sum() > max(others.sum() / 4, _SIGNIFICANT_Z * float(np.linalg.norm(gains))))


def _pair_keys(users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Pack pairs into int64 keys. A pair with a code of −1 never collides with a known pair."""
    return (users.astype(np.int64) << 32) + items


def _distinct(ids: pd.Series) -> pd.Index:
    return pd.Index(np.asarray(ids.unique()), dtype=object)


def _are_integers(ids: pd.Index) -> bool:
    return bool(ids.str.fullmatch(r"0|[1-9][0-9]{0,17}").all())
