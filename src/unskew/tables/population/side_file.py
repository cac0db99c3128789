"""Read a population or a random sample by the types that the biased table gave its columns."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from unskew.io import Column, Source, Table, read_whole
from unskew.io.cells import level_key
from unskew.io.non_cases import only_cases
from unskew.io.notation import later_decimal
from unskew.io.raw_column import RawColumn
from unskew.io.schema import UNKNOWN_LEVEL, Measurements, read_column
from unskew.io.table import OTHER
from unskew.tables.data.panel import Layout
from unskew.tables.data.study import Study
from unskew.tables.imputation import read_study
from unskew.tables.readers.roles import TableRoles


@dataclass(frozen=True, eq=False)
class SideFile:
    """A further file, whose columns go by the biased table's names."""

    table: Table

    @classmethod
    def read(
        cls, source: Source, roles: TableRoles, columns: Mapping[str, Column], names: list[str]
    ) -> Self:
        """Read it with those of the `columns` that it has. `names` help to find its header."""
        table = read_whole(
            roles.side_file(source), columns, columns, names, True, roles.conventions
        )
        table = read_study.sampled_rows(only_cases(table))
        table.require_rows()
        return cls(table)

    @cached_property
    def _roles(self) -> dict[str, str]:
        """By the key of each header, where the table has that column."""
        return {level_key(str(header)): role for role, header in self.table.columns.items()}

    def has(self, name: str) -> bool:
        return level_key(name) in self._roles

    def gap_share(self, name: str) -> float:
        return float(self.table.gaps(self._roles[level_key(name)]).mean())

    def unshared(self, names: Collection[str]) -> list[str]:
        """Return the roles of the columns that have no role, and none of these names."""
        keys = set(map(level_key, names))
        others = self._roles.items()
        return [role for key, role in others if role.startswith(OTHER) and key not in keys]

    def study(self, like: Study, layout: Layout, columns: Collection[int]) -> Study:
        """Read these columns into the positions that they have in `like`. All others are empty.

        Categories that `like` lacks come after its own.
        """
        variables = {variable.name: variable for variable in layout.variables}
        raw = {
            column: self.table.raw(self._roles[level_key(name)], name)
            for column, name in enumerate(like.names)
            if column in columns and self.has(name) and name in variables
        }
        numeric = [cells for column, cells in raw.items() if like.levels[column] is None]
        decimal = later_decimal(numeric, self.table.form, self.table.origin, layout.decimal)

        values = np.full((len(like.names), len(self.table.frame)), np.nan)
        levels = list(like.levels)
        limits = {}
        for column, cells in raw.items():
            # --bounds may have put the levels in another order.
            variable = variables[cells.name].model_copy(update={"levels": like.levels[column]})
            read = read_column(cells, variable, layout.sentinels(cells.name), decimal)
            values[column], levels[column] = _with_new_levels(read, cells)
            if read.bounds is not None:
                values[column], limits[column] = read_study.censored(values[column], read.bounds)

        present = set(raw)
        derivations = {}
        for column, derivation in like.derivations.items():
            if derivation.sources <= present:
                derivations[column] = derivation
                present.add(column)
        skips = tuple(skip for skip in like.skips if {skip.gate, skip.column} <= present)
        study = replace(
            like,
            values=values,
            levels=levels,
            limits=limits,
            censoring={},
            skips=skips,
            derivations=derivations,
        )
        study.with_derived(study.with_skips_applied(values))
        return read_study.with_design_of(self.table, study)


def _with_new_levels(read: Measurements, cells: RawColumn) -> tuple[np.ndarray, list[str] | None]:
    if read.levels is None:
        return read.values, None
    is_new = read.values == UNKNOWN_LEVEL
    codes, names = pd.factorize(cells.values[is_new].astype(str))
    values = read.values.copy()
    values[is_new] = len(read.levels) + codes
    return values, [*read.levels, *names]
