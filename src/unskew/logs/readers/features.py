"""A table of features: ids in the first column, and a feature in each of the others."""

import logging
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from unskew.errors import DataError
from unskew.io import Column, Conventions, Source, Table, cells, read_every_column, tags
from unskew.io.cells import level_key
from unskew.io.dates import DateOrder
from unskew.io.declared import declared_in
from unskew.io.header import plain
from unskew.io.ids import respelt
from unskew.io.inference import infer_columns
from unskew.io.non_cases import only_cases
from unskew.io.schema import Measurements
from unskew.logs.data.features import Features
from unskew.logs.data.vocabulary import Vocabulary
from unskew.logs.data.words import is_free_text

logger = logging.getLogger(__name__)


class _Parsed(NamedTuple):
    """One column of the table, read."""

    type: str
    """In words, for `unskew check`."""
    values: dict[str, np.ndarray]
    """By name. A column of vectors gives several."""


@dataclass(frozen=True, eq=False)
class Descriptions:
    """A table with a row for each user or each item."""

    table: Table
    side: str
    key: str
    """The role of its ids."""
    ids: pd.Categorical
    """As the log spells them."""

    @classmethod
    def read(
        cls,
        source: Source,
        side: str,
        logged: Vocabulary,
        column: Column | None = None,
        conventions: Conventions | None = None,
        in_training: bool = True,
    ) -> Self:
        """`column` is the one that holds these ids in the log."""
        table = read_every_column(source, logged.ids, conventions or Conventions())
        table.require_rows()
        table = only_cases(table)
        key = _column_of_ids(table, side, logged, column)
        ids = respelt(table.ids(key), logged.ids)
        _check_ids(ids, table.origin, side, logged, in_training)
        return cls(table, side, key, ids)

    @property
    def _roles(self) -> list[str]:
        return [r for r in self.table.columns if r != self.key and not self.table.is_index(r)]

    def as_written(self) -> pd.DataFrame:
        """As text under the user's own headers, ids first, to show beside lists and filter them."""
        texts = [np.asarray(self.ids, object), *(_as_text(self.table, r) for r in self._roles)]
        headers = [self.table.columns[self.key] or self.side]
        headers += [self.table.columns[role] for role in self._roles]
        frame = pd.DataFrame(dict(enumerate(texts))).set_axis(list(map(str, headers)), axis=1)
        return frame.loc[:, ~frame.columns.duplicated()]

    def features(
        self, drop: Collection[Column] = (), dates: DateOrder | None = None
    ) -> Features | None:
        """None for items that have no feature to learn from, which lists can still show."""
        table = self.table
        dropped = {plain(str(column)) for column in drop}
        roles = [role for role in self._roles if plain(str(table.columns[role])) not in dropped]
        parsed = _parse_columns(table, roles, dates)
        columns = {name: values for each in parsed.values() for name, values in each.values.items()}
        texts = [name for name, values in columns.items() if self._is_text(values)]
        features = None
        if columns:
            features = Features.encode(self.ids, pd.DataFrame(columns), texts)
        if not features and not (self.side == "item" and self._roles):
            raise DataError(
                f"{table.origin} has no feature that varies and that two {self.side}s share. "
                "Add such a column, or leave the file out."
            )
        used = {name.partition(":")[0] for name in features.names.categories} if features else ()
        if idle := [table.columns[role] for role in roles if role.partition(":")[0] not in used]:
            why = "they do not vary, or no two rows share a value"
            logger.warning("%s: the columns %s are no features: %s.", table.origin, idle[:20], why)
        if not features:
            return None
        types = {}
        for role, column in parsed.items():
            types[str(table.columns[role])] = "free text" if role in texts else column.type
        return replace(features, column_types=types)

    def _is_text(self, values: np.ndarray) -> bool:
        """Items have titles and descriptions. A user's name says nothing of their taste."""
        if self.side != "item" or not all(isinstance(value, str | None) for value in values):
            return False
        return is_free_text(pd.Series([value or "" for value in values]))


def _column_of_ids(table: Table, side: str, logged: Vocabulary, column: Column | None) -> str:
    """The one that is named as in the log, or else the first. A row index comes second to it."""
    named = [role for role, name in table.columns.items() if plain(str(name)) == plain(str(column))]
    if named and not str(column).isdecimal():
        return named[0]
    indexes = [role for role in table.columns if table.is_index(role)]
    first = next((role for role in table.columns if role not in indexes), None)
    if first is None or not indexes:
        return first or indexes[0]
    if re.search(rf"{side}|(\b|_)id$|[a-z]Id$", str(table.columns[first])):
        return first

    def described(role: str) -> int:
        names = pd.Series(cells.distinct(table.frame[role])[1]).astype(str).str.removesuffix(".0")
        distinct = len(names) > 0.9 * len(table.frame)
        return int(names.str.strip().isin(logged.ids).sum()) if distinct else 0

    index = max(indexes, key=described)
    return first if 2 * described(first) >= described(index) else index


def _check_ids(
    ids: pd.Categorical, origin: str, side: str, logged: Vocabulary, in_training: bool
) -> None:
    if (repeated := pd.Series(ids).duplicated().to_numpy() & (ids != "")).any():
        raise DataError(
            f"{origin} lists the {side} {ids[repeated][0]!r} twice. Keep one row for each."
        )
    described = np.sum(ids.categories.isin(logged.ids)[ids.codes])
    if not described:
        raise DataError(
            f"{origin} describes no {side} of the log (such as {logged.ids[0]!r}). "
            f"Put the {side} ids in its first column."
        )
    if in_training and described < len(logged):
        lacking = f"{len(logged) - described:,} of the log's {len(logged):,} {side}s"
        logger.warning("%s has no row for %s. They train without features.", origin, lacking)


def _parse_columns(table: Table, roles: list[str], dates: DateOrder | None) -> dict[str, _Parsed]:
    """Read numbers, categories as text, and tags as tuples. A gap is NaN or None."""
    names = {role: str(table.columns[role]) for role in roles}
    if len(set(names.values())) < len(names):
        names = {role: role for role in roles}
    declared = declared_in(table, names, dates)
    separators = {}
    for role, name in names.items():
        if role.endswith(":token_seq"):  # RecBole's
            separators[role] = " "
        elif name not in declared.categories:
            separators[role] = tags.separator_of(table.frame[role]) or ""
    single = [table.raw(role, name) for role, name in names.items() if not separators.get(role)]
    read = infer_columns(single, declared, table.form).columns

    columns = {}
    for role, name in names.items():
        if name in read:
            columns[role] = _Parsed(read[name].variable.description, {role: _values(read[name])})
        else:
            columns[role] = _several(table, role, separators[role])
    return columns


def _values(read: Measurements) -> np.ndarray:
    if read.levels is None:
        return read.values
    names = [level_key(level) for level in read.levels]
    if len(set(names)) < len(names):  # they differ only in case
        names = read.levels
    return np.array([*names, None], object)[np.nan_to_num(read.values, nan=-1).astype(int)]


def _several(table: Table, role: str, separator: str) -> _Parsed:
    column = table.frame[role]
    gaps = table.gaps(role)
    if separator == tags.LIST and (vectors := tags.vectors_of(column, gaps)) is not None:
        by_name = {f"{role}[{at:04}]": values for at, values in enumerate(vectors.T)}
        return _Parsed(f"a vector of {len(by_name)} numbers", by_name)
    return _Parsed("several tags in a cell", {role: tags.tags_of(column, separator, gaps)})


def _as_text(table: Table, role: str) -> np.ndarray:
    codes, distinct = cells.distinct(table.frame[role])
    texts = [f"{cell:.15g}" if isinstance(cell, float) else str(cell).strip() for cell in distinct]
    return np.array([*texts, ""], object)[codes]
