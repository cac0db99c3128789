"""Rows × time steps × variables, with gaps. A table has one step."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field

from unskew.config import Config
from unskew.io.cells import level_key
from unskew.io.conventions import EVERY
from unskew.io.schema import Variable, unless_used
from unskew.io.stored import Tables
from unskew.io.times import TimeScale

__all__ = ["CENSORED", "COUNT", "SUBGROUP", "Layout", "Panel", "TimeGrid", "Variable", "rows_of"]

SUBGROUP = "subgroup."
"""Starts the name of each column of `Panel.rows` by which results are broken down."""
CENSORED = "censored."
"""With a variable's name, the column of `Panel.rows` that holds its `Measurements.bounds`."""
COUNT = " (count)"
"""Ends the name of a count of events, where the same events' values are a variable too."""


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
    start: str | None = unless_used(None)
    """The variable or column that gives the time at which each id's series begins."""
    from_first_reading: bool = unless_used(False)
    """Whether only an event that has a value can be the first."""
    dated: bool = unless_used(False)
    """Whether the times were dates, so that later numbers are a spreadsheet's dates."""
    counted: list[str] = unless_used([])
    """Variables whose events have no value. Each step holds their count so far."""
    static: list[str] = unless_used([])
    """Variables whose events have no time. They lie in the first step."""
    to_prediction_time: bool = unless_used(False)
    """Whether the outcomes gave the time at which each series ends."""

    @property
    def scale(self) -> TimeScale:
        return TimeScale(self.dated, self.dates)


class Layout(Config):
    """The schema: all that it takes to read more rows in the same way."""

    variables: list[Variable]
    id: str | int | None = None
    group: str | int | None = None
    label: str | int | None = None
    positive: str | None = None
    """For a two-valued label: a rule such as "==1", or the positive class."""
    classes: list[str] | None = unless_used(None)
    """For a label of three or more classes. A target is then a position among them."""
    missing: dict[str, list[str]] = Field({})
    """By variable, the values that stand for a gap."""
    decimal: Literal["point", "comma"] | None = None
    """A decimal mark that a few later rows might not show."""
    grid: TimeGrid | None = None
    tags: dict[str, str] = unless_used({})
    """Columns with several values in a cell, and their separators. Each is a flag, COLUMN=TAG."""
    width: int | None = unless_used(None)
    """For rows that had no header, how many columns they had."""
    label_codes: dict[str, str] = unless_used({})
    """The value label of each of the label's codes."""
    score: str | int | None = unless_used(None)
    """The column of the user's own scores. A model's layout has it only if the model reads them."""
    absent: list[str] = unless_used([])
    """For a model that was moved to another site: the `sources` that are gaps there."""

    @property
    def sources(self) -> list[str]:
        """The columns, or the names of events, that the variables are read from."""
        return list(dict.fromkeys(map(self.source_of, self.variables)))

    @property
    def role_columns(self) -> list[str | int]:
        """The columns that are no variables."""
        of_events = self.grid.columns.values() if self.grid else ()
        return [*self.columns(labelled=True).values(), *of_events]

    @property
    def event(self) -> str:
        """Name a positive label: as "'died'" if that is 1, and otherwise as "stage = severe"."""
        rule = str(self.positive).removeprefix("==")
        if rule[0] in "<>":
            return f"{self.label} {rule}"
        if rule == "1" and not self.label_codes:
            return repr(self.label)
        return f"{self.label} = {self.label_codes.get(rule, rule)}"

    def prediction(self, of_class: str | None = None) -> str:
        """Name what is predicted on average, as in "risk of 'died'". Classes need one named."""
        if self.classes:
            return f"chance of {of_class!r}"
        if self.positive:
            return f"risk of {self.event}"
        return f"mean of {self.label!r}"

    def lacks(self, source: str) -> bool:
        return level_key(source) in map(level_key, self.absent)

    def sentinels(self, name: str) -> list[str]:
        return [*self.missing.get(EVERY, []), *self.missing.get(name, [])]

    def source_of(self, variable: Variable) -> str:
        """The column, or the name of the events, that a variable is read from."""
        if self.grid and variable.name in self.grid.counted:
            return variable.name.removesuffix(COUNT)
        return next((c for c in self.tags if variable.name.startswith(f"{c}=")), variable.name)

    def columns(self, labelled: bool) -> dict[str, str | int]:
        roles = {"id": self.id, "score": self.score}
        if labelled:
            roles |= {"label": self.label, "group": self.group}
        return {role: column for role, column in roles.items() if column is not None}


@dataclass(frozen=True, eq=False)
class Panel:
    values: np.ndarray
    """NaN marks a gap, and nothing else does: a zero is a measurement."""
    rows: pd.DataFrame
    """`id`, `group`, `key` and `target`; perhaps `time`, `tests`, subgroups and censoring.

    `random` marks the rows of a random sample, `score` has the user's scores of those, and
    `weight` any weights.
    """
    layout: Layout
    accounting: Mapping[str, Any] | None = None
    """For a user's own files: how many rows were read, dropped, merged and kept."""

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(self, values=self.values[rows], rows=self.rows.iloc[rows])

    def __add__(self, other: "Panel") -> Self:
        values = np.concatenate([self.values, other.values])
        return replace(self, values=values, rows=pd.concat([self.rows, other.rows]))

    @property
    def task(self) -> Literal["table", "series", "density"]:
        if self.layout.label is None:
            return "density"
        return "series" if self.layout.grid else "table"

    @property
    def observed(self) -> np.ndarray:
        return ~np.isnan(self.values)

    @property
    def targets(self) -> np.ndarray:
        """0 or 1 for a two-valued label, or a position among more classes. NaN if unknown."""
        return self.rows["target"].to_numpy(np.float64)

    @property
    def weights(self) -> np.ndarray:
        """How much each row counts. Their mean is 1."""
        if "weight" not in self.rows or self.rows.empty:
            return np.ones(len(self))
        weights = self.rows["weight"].to_numpy(np.float64)
        return weights / weights.mean()

    @property
    def is_random(self) -> np.ndarray:
        """Which rows are of a random sample."""
        if "random" not in self.rows:
            return np.zeros(len(self), np.bool_)
        return self.rows["random"].to_numpy(np.bool_)

    def shares_group_with(self, other: "Panel") -> np.ndarray:
        return self.rows["group"].isin(other.rows["group"]).to_numpy()

    def with_values(self, values: np.ndarray) -> Self:
        return replace(self, values=values)

    @property
    def values_and_score(self) -> np.ndarray:
        """The input of a predictor that reads the user's score: that follows the variables."""
        scores = self.rows["score"].to_numpy(np.float64)
        return np.concatenate([self.values, scores[:, None, None]], axis=2)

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
        for column in "random", "weight", "score":
            if column in self.rows:
                content.update(np.nan_to_num(self.rows[column].to_numpy(np.float64)).tobytes())
        content.update(self.layout.model_dump_json().encode())
        return content.hexdigest()[:32]

    def laid_out_as(self, layout: Layout) -> Self:
        """For a model of an earlier export, whose variables and categories may be others.

        A category that it does not know gets the code −1.
        """
        if (layout.variables, layout.grid) == (self.layout.variables, self.layout.grid):
            return replace(self, layout=layout)
        steps = 1
        stretch = 0.0
        if layout.grid and self.layout.grid:
            steps = layout.grid.steps
            stretch = self.layout.grid.span / self.layout.grid.steps / layout.grid.span * steps
        values = np.full((len(self), steps, len(layout.variables)), np.nan, np.float32)
        by_name = {v.name.casefold(): column for column, v in enumerate(self.layout.variables)}
        for column, variable in enumerate(layout.variables):
            position = by_name.get(variable.name.casefold())
            if position is None:
                continue
            levels = self.layout.variables[position].levels
            if (variable.levels is None) != (levels is None):
                continue
            source = self.values[..., position]
            if levels is not None:
                codes = np.append(variable.positions(levels), np.nan)
                source = codes[np.nan_to_num(source, nan=-1).astype(int)]
            for step, cells in enumerate(source.T):
                filled = ~np.isnan(cells)
                values[filled, min(int(step * stretch), steps - 1), column] = cells[filled]
        return replace(self, values=values, layout=layout)

    def sizes(self) -> dict[str, int]:
        census = {"rows": len(self), "variables": self.values.shape[2]}
        if self.binary:
            census["positives"] = int(self.targets.sum())
        return census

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
        rows = tables["rows"]
        values = np.ascontiguousarray(tables["values"].to_numpy(np.float32))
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
