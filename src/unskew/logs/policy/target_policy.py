"""A policy, as the chance of each item in each row of a log."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from unskew.errors import DataError
from unskew.io import Source, Table, read_table, read_whole
from unskew.logs.data import context_columns
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Context
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary
from unskew.logs.position.slots import named
from unskew.logs.readers.log_file import read_slots

_ROUNDING = 0.005
_ENTRIES_PER_BLOCK = 1 << 20


@dataclass(frozen=True, eq=False)
class Policy:
    groups: np.ndarray
    """For each row of the log, its row of `chances`. UNKNOWN where the policy says nothing."""
    chances: sparse.csr_array
    """Groups × the log's items, and a last column for all others."""

    @classmethod
    def of(
        cls,
        of_rows: np.ndarray,
        groups: np.ndarray,
        items: np.ndarray,
        chances: np.ndarray,
        count: int,
    ) -> "Policy":
        """From entries. An item is a place among the log's `count`, or UNKNOWN."""
        size = max(of_rows.max(), groups.max(initial=0)) + 1
        table = sparse.csr_array((chances, (groups, items % (count + 1))), (size + 1, count + 1))
        table.eliminate_zeros()
        return cls(np.where(np.diff(table.indptr)[of_rows] > 0, of_rows, UNKNOWN), table)

    @property
    def covered(self) -> np.ndarray:
        return self.groups != UNKNOWN

    def chance_of(self, items: np.ndarray) -> np.ndarray:
        """Of one item in each row."""
        return self.chances[self.groups, items]

    @property
    def untried(self) -> np.ndarray:
        """Each row's chance of an item that the log never showed."""
        return self.chances[:, [-1]].toarray().ravel()[self.groups]

    def choices(
        self, rows: np.ndarray, most: int, rng: np.random.Generator
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """In blocks: rows, the places of their entries in `chances`, and weights that sum to 1.

        A row with more than `most` items gets that many systematic draws instead. They keep a
        mean over the policy unbiased, at a cost that does not grow with the catalogue.
        """
        starts, size = self.chances.indptr, max(1, _ENTRIES_PER_BLOCK // most)
        for first in range(0, len(rows), size):
            some = rows[first : first + size]
            groups = self.groups[some]
            counts = starts[groups + 1] - starts[groups]
            taken = counts.clip(max=most)
            own = np.arange(len(some)).repeat(taken)
            place = np.arange(len(own)) - (taken.cumsum() - taken)[own]
            entries, drawn = starts[groups][own] + place, (counts > most)[own]
            if drawn.any():
                low, high = (self._cumulative[starts[groups + end]][own] for end in (0, 1))
                targets = low + (high - low) * (place + rng.random(len(some))[own]) / most
                found = np.searchsorted(self._cumulative, targets[drawn], "right") - 1
                entries[drawn] = found.clip(max=starts[groups + 1][own][drawn] - 1)
            yield some[own], entries, np.where(drawn, 1 / most, self.chances.data[entries])

    @cached_property
    def _cumulative(self) -> np.ndarray:
        return np.append(0, self.chances.data.cumsum())


def ranks_of(rows: Interactions, slots: np.ndarray | None) -> np.ndarray:
    """The place in a list, from 1, that each row's slot stands for. `slots` are the log's."""
    if slots is None or "position" not in rows.extras:
        return np.ones(len(rows), np.int64)
    return np.searchsorted(slots, rows.extras["position"]) + 1


def joint_codes(columns: list[np.ndarray], rows: int) -> np.ndarray:
    """The same number for rows that agree in every column, in order of first appearance."""
    codes = np.zeros(rows, np.int64)
    for column in columns:
        own, distinct = pd.factorize(column, use_na_sentinel=False)
        codes = pd.factorize(codes * len(distinct) + own)[0]
    return codes


class PolicyFile:
    """Each item's `probability`, or its `rank` in a list: by user, context and slot, or by none."""

    def __init__(self, source: Source, context: Context) -> None:
        self._table = table = _read(source, context)
        self.has_lists = "probability" not in table.columns
        table.require_rows()
        for role in table.columns.keys() & {"user", "item"}:
            table.refuse(role, table.gaps(role), "an id")
        self._keys = _context_of(table, context.levels)
        if self.has_lists:
            self._keys["rank"] = ranks = table.numbers("rank")
            table.refuse("rank", (ranks < 1) | (ranks % 1 != 0), "a whole number from 1")
        elif "position" in table.columns:
            self._keys["position"] = read_slots(table)
        if "user" in table.columns:
            self._keys["user"] = table.ids("user").codes
        groups = joint_codes(list(self._keys.values()), len(table.frame))
        self._chances = self._listed(groups) if self.has_lists else self._normalised(groups)

    def _listed(self, groups: np.ndarray) -> np.ndarray:
        """Two like requests have the same list twice."""
        items = self._table.ids("item").codes
        again = pd.Series(groups).duplicated().to_numpy()
        self._table.refuse("item", items != items[~again][groups], f"one item for each {self._by}")
        return (~again).astype(float)

    def _normalised(self, groups: np.ndarray) -> np.ndarray:
        table = self._table
        chances = table.numbers("probability")
        table.refuse("probability", (chances < 0) | (chances > 1), "a probability from 0 to 1")
        totals = np.bincount(groups, chances)[groups]
        if (wrong := np.abs(totals - 1) > _ROUNDING).any():
            whose = f" for each {self._by}" if self._keys else ""
            expected = (
                f"probabilities that sum to 1{whose}, and these sum to {totals[wrong][0]:.4g}"
            )
            table.refuse("probability", wrong, expected)
        return chances / totals

    @property
    def _by(self) -> str:
        return " and ".join(str(self._table.columns[role]) for role in reversed(self._keys))

    def _require_slots_among(self, slots: np.ndarray) -> None:
        own = np.unique(self._keys["position"])
        absent = np.setdiff1d(own, slots)
        if len(absent):
            raise DataError(
                f"The log has no {named(absent)}: it has {named(slots)}, and {self._table.origin} "
                f"has {named(own)}. Number the policy's slots as the log does, and leave out any "
                "that the log never filled."
            )

    def on(self, rows: Interactions, items: Vocabulary, slots: np.ndarray | None) -> Policy:
        if slots is not None and "position" in self._keys:
            self._require_slots_among(slots)
        table, theirs = self._table, dict(rows.extras)
        theirs["rank"] = ranks_of(rows, slots)
        theirs.setdefault("position", np.full(len(rows), np.nan if slots is None else slots[0]))
        if "user" in self._keys:
            theirs["user"] = Vocabulary(table.ids("user").categories).encode(rows.users)
        columns = [np.concatenate([ours, theirs[role]]) for role, ours in self._keys.items()]
        groups, of_rows = np.split(
            joint_codes(columns, len(rows) + len(table.frame)), [len(table.frame)]
        )
        of_rows = np.where(of_rows > groups.max(), UNKNOWN, of_rows)
        policy = Policy.of(
            of_rows, groups, items.encode(table.ids("item")), self._chances, len(items)
        )
        if not policy.covered.any():
            raise DataError(
                f"{table.origin} matches no row of the log by {self._by}. Check that both use the "
                "same ids and values."
            )
        return policy


def _context_of(table: Table, levels: context_columns.Levels) -> dict[str, np.ndarray]:
    """Words that the log lacks are numbered below zero, to keep them apart and match no row."""
    keys = {}
    for role, known in context_columns.read_context(table, levels).items():
        if role in table.columns:
            strangers = np.isnan(known) & ~table.gaps(role)
            keys[role] = np.where(strangers, -1 - pd.factorize(table.frame[role])[0], known)
    return keys


def _read(source: Source, context: Context) -> Table:
    """By the log's own headers, or else by the names of the roles."""
    own = {role: str(column).casefold() for role, column in (context.columns or {}).items()}
    headers = read_whole(source, {}, header=True, expected=["item", own["item"]]).others()
    present = {header.casefold().strip() for header in headers}
    wanted: dict[str, str] = {}
    for role in "user", "item", "position", "probability", "rank":
        names = [name for name in (own.get(role), role) if name in present]
        wanted |= {role: names[0]} if names else {}
    wanted |= {
        r: h for r, h in context_columns.roles_of(context.levels).items() if h.casefold() in present
    }
    if "probability" not in wanted and wanted.get("rank") == wanted.get("position"):
        wanted.pop("position", None)
    elif "probability" in wanted:
        wanted.pop("rank", None)
    if "item" not in wanted or not wanted.keys() & {"probability", "rank"}:
        raise DataError(
            "A policy needs the columns user, item and probability, or user, rank and item as "
            f"`unskew recommend` writes them. This one has {', '.join(map(repr, headers))}."
        )
    if "user" in wanted and context.anonymous:
        raise DataError("The policy is by user, so give the log's --user COLUMN.")
    if "position" in wanted and "probability" in wanted and "position" not in own:
        raise DataError("The policy is by position, so give the log's --position COLUMN.")
    return read_table(source, wanted)
