"""`unskew.evaluate` for scores or lists that any model made."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from unskew.core.scores import Measured, paired, score_roles
from unskew.errors import ConfigError
from unskew.io import Column, Conventions, Source, Table, read_table
from unskew.io.columns import check_named_columns
from unskew.io.file import with_options
from unskew.io.non_cases import only_cases
from unskew.kinds import readers


def evaluate_scores(
    scores: Source,
    *,
    label: Column | None = None,
    score: Column | Sequence[Column] = "score",
    user: Column | None = None,
    item: Column | None = None,
    id: Column | None = None,
    group: Column | None = None,
    weight: Column | None = None,
    positive: str | None = None,
    propensity: Column | None = None,
    cutoffs: Sequence[int] | None = None,
    without_positives: Literal["skip", "zero", "one"] = "skip",
    lists: Source | Sequence[Source] | Mapping[str, Source] | None = None,
    metric: str | None = None,
    log: Source | None = None,
    missing: str | Sequence[str] | Mapping[str, Any] | None = None,
    decimal: Literal["point", "comma"] | None = None,
    encoding: str | None = None,
) -> Any:
    """Measure one or several columns of scores, or files of lists. `evaluate` has the keywords."""
    valid_cutoffs = cutoffs is None or min(cutoffs, default=0) >= 1
    if not valid_cutoffs or without_positives not in ("skip", "zero", "one"):
        raise ConfigError("Give cutoffs of 1 or more, and without_positives as skip, zero or one.")
    conventions = Conventions.parse({"missing": missing or {}, "decimal": decimal}, "Column roles")
    log = with_options(log, encoding)

    if weight is not None and user is not None:
        raise ConfigError(
            "evaluate takes --weight for a table's rows. For a log, use --propensity."
        )

    named_lists = _several_lists(lists)
    if metric is not None and named_lists is None and isinstance(score, str | int):
        raise ConfigError("--metric decides between several. Repeat --score or --lists.")

    if lists is not None:
        if user is None or item is None or (id, group, propensity) != (None, None, None):
            raise ConfigError("--lists takes --user, --item and any --label, and no other column.")
        columns = {"user": user, "item": item}
        if label is not None:
            columns["label"] = label
        test = _read_rows(scores, columns | readers.quantity_column(scores, columns), conventions)

        def measure_lists(source: Any) -> Measured:
            source = with_options(source, encoding)
            return readers.evaluate_lists(test, source, log, columns, positive, cutoffs)

        if named_lists is None:
            return measure_lists(lists).estimates()
        return paired({name: measure_lists(file) for name, file in named_lists.items()}, metric)

    if label is None or log is not None:
        raise ConfigError(
            "Give --label COLUMN to measure scores, or --lists FILE to measure lists."
        )
    if propensity is not None and item is None:
        raise ConfigError("Estimates over all pairs need the items. Give --item COLUMN.")
    if item is not None and user is None:
        raise ConfigError("Items are ranked for users. Give --user COLUMN too.")

    ids = {"user": user, "item": item, "id": id, "group": group, "weight": weight}
    _, columns = readers.reader_for(ids | {"label": label, "propensity": propensity})

    def measure_scores(table: Table) -> Measured:
        if user is None:
            return readers.evaluate_cases(table, positive)
        return readers.evaluate_pairs(table, positive, cutoffs or (5,), without_positives)

    if isinstance(score, str | int):
        table = _read_rows(scores, columns | {"score": score}, conventions)
        return measure_scores(table).estimates()

    by_role = score_roles(list(score))
    if not by_role:
        raise ConfigError("Give at least one --score COLUMN.")
    table = _read_rows(scores, columns | by_role, conventions)
    measured = {
        str(column): measure_scores(table.with_copy(role, "score"))
        for role, column in by_role.items()
    }
    return paired(measured, metric)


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


def _read_rows(source: Source, columns: Mapping[str, Column], conventions: Conventions) -> Table:
    """Read these columns, and drop rows of totals and rows that lack an id or a label."""
    check_named_columns({"--missing": conventions.missing}, columns, source)
    table = read_table(source, columns, conventions=conventions)
    return only_cases(table).complete_in("user", "item", "label")
