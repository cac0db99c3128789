"""Refuse lists that hold a matrix's row or column numbers in place of ids."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from unskew.errors import DataError

_SURELY = 4
"""In standard errors."""
_STRANGERS = 0.2
"""A share of unknown ids that new users or items seldom explain."""


@dataclass(frozen=True, eq=False)
class ListIds:
    """Each frame has the columns `user` and `item`, as categories."""

    origin: str
    listed: pd.DataFrame
    positives: pd.DataFrame
    test: pd.DataFrame
    logged: pd.DataFrame | None

    def check(self) -> None:
        for role in "user", "item":
            listed, known = _distinct(self.listed[role]), self._known(role)
            if not listed.isin(known).any():
                raise DataError(
                    f"{self.origin} shares no {role} with the test rows: it has {listed[0]!r}, and "
                    f"they have {known[-1]!r}. Use the same ids in both, and map any matrix "
                    "positions back to ids."
                )
            if not _are_serial(listed):
                continue
            if reason := self._out_of_place(role) or self._better_reading(role):
                raise DataError(
                    f"{self.origin}: the {role}s look like matrix positions, not ids: {reason}. "
                    f"Map them back to the {role} ids of the test rows."
                )

    def _known(self, role: str) -> pd.Index:
        """In order of appearance."""
        if self.logged is None:
            return _distinct(self.test[role])
        return _distinct(self.logged[role]).append(_distinct(self.test[role])).unique()

    def _out_of_place(self, role: str) -> str | None:
        listed, known = _distinct(self.listed[role]), self._known(role)
        if listed.isin(known).all():
            return None
        numbers = listed.astype(np.int64)
        first, last = numbers.min(), numbers.max()
        span = f"they run from {first} to {last}"
        strangers = 1 - self.listed[role].isin(known).mean()
        if self.logged is not None and strangers > _STRANGERS and last < len(known):
            return f"{span}, and {strangers:.0%} of them are in neither the test rows nor the log"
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

    def _better_reading(self, role: str) -> str | None:
        """Positions may all be valid ids too. Then only the hits tell."""
        listed = self.listed[role].cat.remove_unused_categories()
        ids, codes = listed.cat.categories, listed.cat.codes.to_numpy()
        other = "item" if role == "user" else "user"
        places = self._places(other, self.listed[other].cat.categories)
        fixed = {other: places[self.listed[other].cat.codes]}

        def hits(reading: pd.Index) -> np.ndarray:
            """For each id."""
            found = self._are_hits(**fixed, **{role: self._places(role, reading)[codes]})
            return np.bincount(codes, found, len(ids))

        as_given, rng = hits(ids), np.random.default_rng(0)
        for how, reading in self._readings(role, ids.astype(np.int64).to_numpy()):
            found = hits(reading)
            if not _surely_more(found, as_given):
                continue
            # Lists that are worse than chance gain from any other reading.
            if _surely_more(found, hits(reading[rng.permutation(len(ids))])):
                return f"the lists have {as_given.sum():,.0f} hits, but {found.sum():,.0f} {how}"
        return None

    def _readings(self, role: str, numbers: np.ndarray) -> Iterator[tuple[str, pd.Index]]:
        """The ids that these numbers would stand for, under each usual way to number them."""
        yield "with 1 added to each", pd.Index(numbers + 1).astype(str)
        yield "with 1 taken from each", pd.Index(numbers - 1).astype(str)
        sources = [self._known(role)]
        if self.logged is not None:
            sources.append(_distinct(self.logged[role]))
        for ids in sources:
            if numbers.max() > len(ids):
                continue
            orders = {"of appearance": ids, "as text": ids.sort_values()}
            if _are_serial(ids):
                orders["of size"] = ids[ids.astype(np.int64).argsort()]
            for name, order in orders.items():
                for start in 0, 1:
                    reading = pd.Series(order).reindex(numbers - start, fill_value="")
                    yield f"as positions among the ids in order {name}", pd.Index(reading)

    def _places(self, role: str, ids: pd.Index) -> np.ndarray:
        return np.asarray(self.positives[role].cat.categories.get_indexer(ids))

    def _are_hits(self, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        return np.asarray(pd.Index(_pair_keys(user, item)).isin(self._positive_keys))

    @cached_property
    def _positive_keys(self) -> np.ndarray:
        return _pair_keys(*(self.positives[role].cat.codes.to_numpy() for role in ("user", "item")))


def _surely_more(hits: np.ndarray, others: np.ndarray) -> bool:
    """By a quarter or more. One id's hits are not independent, so the test is over ids."""
    gains = hits - others
    return bool(gains.sum() > max(others.sum() / 4, _SURELY * float(np.linalg.norm(gains))))


def _pair_keys(users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """No pair with a place of −1 has the key of a pair without."""
    return (users.astype(np.int64) << 32) + items


def _distinct(ids: pd.Series) -> pd.Index:
    return pd.Index(np.asarray(ids.unique()), dtype=object)


def _are_serial(ids: pd.Index) -> bool:
    return bool(ids.str.fullmatch(r"0|[1-9][0-9]{0,17}").all())
