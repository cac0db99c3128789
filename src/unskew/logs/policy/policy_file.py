"""Read a target policy from a user's file, and match its rows to those of a log."""

import numpy as np
import pandas as pd

from unskew.errors import DataError
from unskew.io import Source, Table, read_table, read_whole
from unskew.logs.data import context_columns
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import LogMetadata
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary
from unskew.logs.policy.target_policy import Policy, joint_codes, ranks_of
from unskew.logs.position.slots import describe_slots
from unskew.logs.readers.log_file import read_slots

_SUM_TOLERANCE = 0.005
"""How far from 1 rounded probabilities may sum."""


class PolicyFile:
    """A table of each item's `probability`, or of its `rank` in a list.

    Any columns for the user, the context and the slot are keys, which say to which logged rows a
    line applies.
    """

    def __init__(self, source: Source, context: LogMetadata) -> None:
        table = _read(source, context)
        self._table = table
        self.has_lists = "probability" not in table.columns
        table.require_rows()
        for role in table.columns.keys() & {"user", "item"}:
            table.refuse(role, table.gaps(role), "an id")

        self._keys = _context_keys(table, context.levels)
        if self.has_lists:
            ranks = table.numbers("rank")
            table.refuse("rank", (ranks < 1) | (ranks % 1 != 0), "a whole number from 1")
            self._keys["rank"] = ranks
        elif "position" in table.columns:
            self._keys["position"] = read_slots(table)
        if "user" in table.columns:
            self._keys["user"] = table.ids("user").codes

        groups = joint_codes(list(self._keys.values()), len(table.frame))
        if self.has_lists:
            self._probabilities = self._list_probabilities(groups)
        else:
            self._probabilities = self._normalised_probabilities(groups)

    def match_log(self, rows: Interactions, items: Vocabulary, slots: np.ndarray | None) -> Policy:
        """Lay the policy over logged rows, by matching their keys with the file's."""
        if slots is not None and "position" in self._keys:
            self._require_slots_among(slots)
        table = self._table

        # The file's lines are numbered first, so a larger number is a key that it lacks.
        log_keys = self._keys_of_log(rows, slots)
        columns = [np.concatenate([keys, log_keys[role]]) for role, keys in self._keys.items()]
        codes = joint_codes(columns, len(table.frame) + len(rows))
        groups, row_groups = np.split(codes, [len(table.frame)])
        row_groups = np.where(row_groups > groups.max(), UNKNOWN, row_groups)

        file_items = items.encode(table.ids("item"))
        policy = Policy.of(row_groups, groups, file_items, self._probabilities, len(items))
        if not policy.covered.any():
            raise DataError(
                f"{table.origin} matches no row of the log by {self._key_names}. Check that both "
                "use the same ids and values."
            )
        return policy

    def _keys_of_log(self, rows: Interactions, slots: np.ndarray | None) -> dict[str, np.ndarray]:
        keys = dict(rows.extras)
        keys["rank"] = ranks_of(rows, slots)
        if "position" not in keys:  # such as random rows, which then count as in the first slot
            first_slot = np.nan if slots is None else slots[0]
            keys["position"] = np.full(len(rows), first_slot)
        if "user" in self._keys:
            keys["user"] = Vocabulary(self._table.ids("user").categories).encode(rows.users)
        return keys

    def _list_probabilities(self, groups: np.ndarray) -> np.ndarray:
        """Return 1 for each key's first line, and 0 for its repeats, which must agree with it."""
        items = self._table.ids("item").codes
        is_first = ~pd.Series(groups).duplicated().to_numpy()
        disagrees = items != items[is_first][groups]
        self._table.refuse("item", disagrees, f"one item for each {self._key_names}")
        return is_first.astype(float)

    def _normalised_probabilities(self, groups: np.ndarray) -> np.ndarray:
        table = self._table
        probabilities = table.numbers("probability")
        out_of_range = (probabilities < 0) | (probabilities > 1)
        table.refuse("probability", out_of_range, "a probability from 0 to 1")

        totals = np.bincount(groups, probabilities)[groups]
        wrong = np.abs(totals - 1) > _SUM_TOLERANCE
        if wrong.any():
            expected = "probabilities that sum to 1"
            if self._keys:
                expected += f" for each {self._key_names}"
            expected += f", and these sum to {totals[wrong][0]:.4g}"
            table.refuse("probability", wrong, expected)
        return probabilities / totals

    @property
    def _key_names(self) -> str:
        return " and ".join(str(self._table.columns[role]) for role in reversed(self._keys))

    def _require_slots_among(self, slots: np.ndarray) -> None:
        file_slots = np.unique(self._keys["position"])
        absent = np.setdiff1d(file_slots, slots)
        if len(absent):
            raise DataError(
                f"The log has no {describe_slots(absent)}: it has {describe_slots(slots)}, and "
                f"{self._table.origin} has {describe_slots(file_slots)}. "
                "Number the policy's slots as the log does, and leave "
                "out any that the log never filled."
            )


def _context_keys(table: Table, levels: context_columns.Levels) -> dict[str, np.ndarray]:
    """Encode the file's context columns. Unknown words get negative codes, which match no row."""
    keys = {}
    for role, codes in context_columns.read_context(table, levels).items():
        if role in table.columns:
            is_unknown = np.isnan(codes) & ~table.gaps(role)
            keys[role] = np.where(is_unknown, -1 - pd.factorize(table.frame[role])[0], codes)
    return keys


def _read(source: Source, context: LogMetadata) -> Table:
    """Read the file. Each column is found by the log's header for its role, or by the role."""
    log_headers = {role: str(name).casefold() for role, name in (context.columns or {}).items()}
    headers = read_whole(source, {}, header=True, expected=["item", log_headers["item"]]).others()
    present = {header.casefold().strip() for header in headers}

    columns: dict[str, str] = {}
    for role in "user", "item", "position", "probability", "rank":
        if log_headers.get(role) in present:
            columns[role] = log_headers[role]
        elif role in present:
            columns[role] = role
    for role, header in context_columns.roles_of(context.levels).items():
        if header.casefold() in present:
            columns[role] = header

    if "probability" in columns:
        columns.pop("rank", None)
    elif columns.get("rank") == columns.get("position"):  # the log calls its slots "rank"
        columns.pop("position", None)

    if "item" not in columns or not columns.keys() & {"probability", "rank"}:
        raise DataError(
            "A policy needs the columns user, item and probability, or user, rank and item as "
            f"`unskew recommend` writes them. This one has {', '.join(map(repr, headers))}."
        )
    if "user" in columns and context.anonymous:
        raise DataError("The policy is by user, so give the log's --user COLUMN.")
    if "position" in columns and "probability" in columns and "position" not in log_headers:
        raise DataError("The policy is by position, so give the log's --position COLUMN.")
    return read_table(source, columns)
