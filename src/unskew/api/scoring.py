"""`unskew.evaluate` for scores or lists that any model made."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from unskew.core.scores import Measured, paired, score_roles
from unskew.errors import ConfigError
from unskew.io import Column, Conventions, Source, Table, read_table
from unskew.io.columns import check_named_columns
from unskew.io.file import with_options
from unskew.io.non_cases import only_cases
from unskew.kinds import readers

_ONE_CANDIDATE = "--metric decides between several. Repeat --score or --lists."


@dataclass(frozen=True)
class Scoring:
    """The test rows, and how to measure on them. `columns` maps each role given to its column."""

    rows: Source
    columns: Mapping[str, Column]
    conventions: Conventions
    positive: str | None
    cutoffs: Sequence[int] | None
    without_positives: Literal["skip", "zero", "one"]
    metric: str | None
    log: Source | None

    def __post_init__(self) -> None:
        valid_cutoffs = self.cutoffs is None or min(self.cutoffs, default=0) >= 1
        if not valid_cutoffs or self.without_positives not in ("skip", "zero", "one"):
            raise ConfigError(
                "Give cutoffs of 1 or more, and without_positives as skip, zero or one."
            )
        if self.columns.keys() >= {"weight", "user"}:
            raise ConfigError(
                "evaluate takes --weight for a table's rows. For a log, use --propensity."
            )

    def of_scores(self, score: Column | Sequence[Column]) -> Any:
        """Measure a column of scores, or set several against the first."""
        if self.metric is not None and isinstance(score, str | int):
            raise ConfigError(_ONE_CANDIDATE)
        if self.log is not None:
            raise ConfigError("--log goes with --lists. Omit it to measure scores.")
        if "label" not in self.columns:
            raise ConfigError(
                "Give --label COLUMN to measure scores, or --lists FILE to measure lists."
            )
        if "propensity" in self.columns and "item" not in self.columns:
            raise ConfigError("Estimates over all pairs need the items. Give --item COLUMN.")
        if "item" in self.columns and "user" not in self.columns:
            raise ConfigError("Items are ranked for users. Give --user COLUMN too.")
        if "user" not in self.columns and (self.cutoffs or self.without_positives != "skip"):
            raise ConfigError("Cutoffs and NDCG rank each user's rows. Give --user too.")
        readers.reader_for(self.columns)  # refuses a table's roles beside a log's

        if isinstance(score, str | int):
            return self._measure(self._read({"score": score})).estimates()

        by_role = score_roles(list(score))
        if not by_role:
            raise ConfigError("Give at least one --score COLUMN.")
        table = self._read(by_role)
        measured = {
            str(column): self._measure(table.with_copy(role, "score"))
            for role, column in by_role.items()
        }
        return paired(measured, self.metric)

    def of_lists(self, lists: Any, encoding: str | None) -> Any:
        """Measure a file of lists, or set several against the first."""
        if not self.columns.keys() >= {"user", "item"}:
            raise ConfigError("With --lists, name the test rows' --user and --item.")
        if self.columns.keys() - {"user", "item", "label"}:
            raise ConfigError("--lists takes --user, --item and any --label, and no other column.")
        named = _several_lists(lists)
        if self.metric is not None and named is None:
            raise ConfigError(_ONE_CANDIDATE)
        test = self._read(readers.quantity_column(self.rows, self.columns))

        def measure(source: Any) -> Measured:
            source = with_options(source, encoding)
            return readers.evaluate_lists(
                test, source, self.log, self.columns, self.positive, self.cutoffs
            )

        if named is None:
            return measure(lists).estimates()
        return paired({name: measure(file) for name, file in named.items()}, self.metric)

    def _measure(self, table: Table) -> Measured:
        if "user" not in self.columns:
            return readers.evaluate_cases(table, self.positive)
        cutoffs = self.cutoffs or (5,)
        return readers.evaluate_pairs(table, self.positive, cutoffs, self.without_positives)

    def _read(self, more_columns: Mapping[str, Column]) -> Table:
        """Read the columns, and drop rows of totals and rows that lack an id or a label."""
        columns = {**self.columns, **more_columns}
        check_named_columns({"--missing": self.conventions.missing}, columns, self.rows)
        table = read_table(self.rows, columns, conventions=self.conventions)
        return only_cases(table).complete_in("user", "item", "label")


def _several_lists(lists: Any) -> dict[str, Source] | None:
    """Name each of several files or tables of lists. Return None for one."""
    if isinstance(lists, list | tuple):
        names = [f"lists {number}" for number in range(1, len(lists) + 1)]
        if all(isinstance(source, str | os.PathLike) for source in lists):
            names = list(map(os.fspath, lists))
        if len(set(names)) < len(names):
            raise ConfigError("--lists names a file twice. Name each one once.")
        lists = dict(zip(names, lists, strict=True))
    if not isinstance(lists, Mapping):
        return None
    if not lists:
        raise ConfigError("Give at least one --lists FILE.")
    return {str(name): source for name, source in lists.items()}
