"""Rows × time steps × variables, with gaps. A table has one step."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field

from unskew.config import Config
from unskew.io.stored import Tables

SUBGROUP = "subgroup."
"""Starts the name of each column of `Panel.rows` by which results are broken down."""


def _unless_used(default: Any) -> Any:
    """A field that is not written while it is empty, so that stored splits keep their digests."""
    return Field(default, exclude_if=operator.not_)


class Variable(Config):
    name: str
    levels: list[str] | None = None
    """The categories that its values are positions in. None for a number."""


class TimeGrid(Config):
    """How events become steps. The last reading in a step wins."""

    columns: dict[str, str | int]
    """Those of the time, the variable and the value."""
    from_first_event: bool
    """Whether times count from each id's first event, as dates do, or from zero."""
    dates: Literal["day-first", "month-first"] | None
    span: float
    """What the steps cover. Later events join the last one."""
    until: float | None
    """Events after this are left out."""
    steps: int
    start: str | None = _unless_used(None)
    """The variable or column that gives the time at which each id's series begins."""
    from_first_reading: bool = _unless_used(False)
    """Whether only an event that has a value can be the first."""
    dated: bool = _unless_used(False)
    """Whether the times were dates, so that later numbers are a spreadsheet's dates."""
    counted: list[str] = _unless_used([])
    """Variables whose events have no value. Each step holds their count so far."""
    static: list[str] = _unless_used([])
    """Variables whose events have no time. They lie in the first step."""
    to_prediction_time: bool = _unless_used(False)
    """Whether the outcomes gave the time at which each series ends."""


class Layout(Config):
    """All that it takes to read more rows in the same way."""

    variables: list[Variable]
    id: str | int | None = None
    group: str | int | None = None
    label: str | int | None = None
    positive: str | None = None
    """For a two-valued label: a rule such as "==1", or the positive class."""
    classes: list[str] | None = _unless_used(None)
    """For a label of three or more classes. A target is then a position among them."""
    missing: dict[str, list[str]] = Field({})
    """By variable, the values that stand for a gap."""
    decimal: Literal["point", "comma"] | None = None
    """A decimal mark that a few later rows might not show."""
    grid: TimeGrid | None = None
    tags: dict[str, str] = _unless_used({})
    """Columns with several values in a cell, and their separators. Each is a flag, COLUMN=TAG."""
    width: int | None = _unless_used(None)
    """For rows that had no header, how many columns they had."""

    def source_of(self, variable: Variable) -> str:
        """The column that a variable is read from."""
        return next((c for c in self.tags if variable.name.startswith(f"{c}=")), variable.name)

    def columns(self, labelled: bool) -> dict[str, str | int]:
        roles = {"id": self.id} | ({"label": self.label, "group": self.group} if labelled else {})
        return {role: column for role, column in roles.items() if column is not None}


@dataclass(frozen=True, eq=False)
class Panel:
    values: np.ndarray
    """NaN marks a gap, and nothing else does: a zero is a measurement."""
    rows: pd.DataFrame
    """`id`, `group`, `key` and `target`; perhaps `time`, `tests` and subgroups."""
    layout: Layout
    accounting: Mapping[str, Any] | None = None
    """For a user's own files: how many rows were read, dropped, merged and kept."""

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(self, values=self.values[rows], rows=self.rows.iloc[rows])

    def __add__(self, other: "Panel") -> Self:
        values, rows = (
            np.concatenate([self.values, other.values]),
            pd.concat([self.rows, other.rows]),
        )
        return replace(self, values=values, rows=rows)

    @property
    def task(self) -> Literal["table", "series", "density"]:
        return "density" if self.layout.label is None else "series" if self.layout.grid else "table"

    @property
    def observed(self) -> np.ndarray:
        return ~np.isnan(self.values)

    @property
    def targets(self) -> np.ndarray:
        """0 or 1 for a two-valued label, or a position among more classes. NaN if unknown."""
        return self.rows["target"].to_numpy(np.float64)

    @property
    def binary(self) -> bool:
        return self.layout.positive is not None

    @property
    def strata(self) -> np.ndarray:
        """Each row's class, as a number that is higher for a rarer one. Zeros if there are none."""
        if not self.layout.classes:
            return self.targets.astype(int) if self.binary else np.zeros(len(self), int)
        _, classes, sizes = np.unique(self.targets, return_inverse=True, return_counts=True)
        return np.argsort(-sizes, kind="stable").argsort()[classes]

    @property
    def subgroups(self) -> list[str]:
        return [name for name in self.rows if name.startswith(SUBGROUP)]

    @cached_property
    def digest(self) -> str:
        content = sha256(np.nan_to_num(self.values, nan=np.inf).tobytes())
        content.update(self.rows["key"].to_numpy().tobytes() + self.targets.tobytes())
        content.update(self.layout.model_dump_json().encode())
        return content.hexdigest()[:32]

    def laid_out_as(self, layout: Layout) -> Self:
        """For a model of an earlier export, whose variables and categories may be others.

        A category that it does not know gets the code −1.
        """
        if layout == self.layout:
            return self
        steps, own = layout.grid.steps if layout.grid else 1, self.layout
        values = np.full((len(self), steps, len(layout.variables)), np.nan, np.float32)
        stretch = (
            own.grid.span / own.grid.steps / layout.grid.span * steps
            if own.grid and layout.grid
            else 0
        )
        places = {variable.name.casefold(): at for at, variable in enumerate(own.variables)}
        for column, wanted in enumerate(layout.variables):
            at = places.get(wanted.name.casefold())
            if at is None or (wanted.levels is None) != (own.variables[at].levels is None):
                continue
            source = self.values[..., at]
            if wanted.levels is not None:
                known, have = (
                    [x.casefold() for x in v.levels or ()] for v in (wanted, own.variables[at])
                )
                codes = np.append(pd.Index(known).get_indexer(have), np.nan)
                source = codes[np.nan_to_num(source, nan=-1).astype(int)]
            for step, cells in enumerate(source.T):
                filled = ~np.isnan(cells)
                values[filled, min(int(step * stretch), steps - 1), column] = cells[filled]
        return replace(self, values=values, layout=layout)

    def census(self) -> dict[str, int]:
        positives = {"positives": int(self.targets.sum())} if self.binary else {}
        return {"rows": len(self), "variables": self.values.shape[2]} | positives

    def stored(self) -> Tables:
        flat = self.values.reshape(-1, self.values.shape[2])
        values = pd.DataFrame(flat, columns=[variable.name for variable in self.layout.variables])
        metadata = {
            "holds": "panel",
            "layout": self.layout.model_dump(),
            "accounting": self.accounting,
        }
        return metadata, {"values": values, "rows": self.rows}

    @classmethod
    def restored(cls, metadata: Mapping[str, Any], tables: dict[str, pd.DataFrame]) -> Self:
        rows, values = tables["rows"], np.ascontiguousarray(tables["values"].to_numpy(np.float32))
        values = values.reshape(len(rows), -1, values.shape[1])
        return cls(values, rows, Layout(**metadata["layout"]), metadata["accounting"])


def rows_of(ids: Any, targets: Any = np.nan, groups: Any = None) -> pd.DataFrame:
    """The required columns of `Panel.rows`. Without groups, rows that share an id are one."""
    rows = pd.DataFrame({"id": np.asarray(ids, object), "target": targets})
    repeat = rows.groupby("id").cumcount()
    keys = pd.util.hash_pandas_object(
        pd.DataFrame({"id": rows["id"], "repeat": repeat}), index=False
    )
    return rows.assign(group=rows["id"] if groups is None else np.asarray(groups, object), key=keys)
