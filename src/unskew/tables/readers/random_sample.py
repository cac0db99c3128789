"""A table and its random sample, read as one table so that one schema serves both.

This is for models, which take either file's rows as input. An analysis keeps the table's own types,
and reads its further files by `population/side_file.py`.
"""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd

from unskew.core.reader import require_one_random_sample
from unskew.errors import ConfigError, DataError, suggest
from unskew.io import Source, Table
from unskew.io.joining import JoinedColumn
from unskew.tables.data.panel import Panel
from unskew.tables.readers import wide
from unskew.tables.readers.roles import TableRoles
from unskew.tables.readers.stray_weights import require_no_stray_weight
from unskew.tables.readers.units import are_on_other_scales

logger = logging.getLogger(__name__)

_FEWEST_CASES = 10
_MOST_LEVELS = 20
"""Of more categories, such as postcodes, two files may share none by chance."""


def read_with_random(
    source: Source, random: Source | None, roles: TableRoles
) -> tuple[Panel, list[Table]]:
    """Return all rows, with the random ones marked, and the tables behind them."""
    require_one_random_sample(random, roles.random_flag)
    if random is None and roles.random_flag is None:
        raise ConfigError(
            "--score is calibrated and corrected on a random sample. Give --random FILE or "
            "--random-flag COLUMN. To measure your scores on the table, use `unskew evaluate`."
        )
    if random is None:
        panel, tables = wide.panel_of(wide.read_file(source, roles), roles)
    else:
        panel, tables = _read_both(source, random, roles)

    for name, part in ("table", ~panel.is_random), ("random sample", panel.is_random):
        n_cases = panel.rows["group"][part].nunique()
        if n_cases < _FEWEST_CASES:
            raise DataError(
                f"The {name} has {n_cases} usable cases or groups, and needs at least "
                f"{_FEWEST_CASES}. Check the label and any --random-flag, or give more."
            )
    if panel.layout.classes and roles.score is not None:
        raise ConfigError(
            "--score is one column, and this label has three or more classes. Name the class that "
            "it scores with --positive, or leave it out."
        )
    return panel, tables


def _read_both(source: Source, random: Source, roles: TableRoles) -> tuple[Panel, list[Table]]:
    table = wide.read_file(source, roles, optional=["weight", "score"])
    sample = wide.read_cases(roles.side_file(random), roles, optional=["weight"])
    sample = sample.spelt_as(table, "id", "group")
    table.require_rows()
    sample.require_rows()
    if roles.weight is not None:
        unweighted = [part.origin for part in (table, sample) if "weight" not in part.columns]
        if len(unweighted) == 2:
            choices = suggest(str(roles.weight), table.others())
            raise DataError(f"Neither file has the column {roles.weight!r} for --weight. {choices}")
        for origin in unweighted:
            logger.warning("%s has no column %r, so its rows count alike.", origin, roles.weight)

    panel, (both,) = wide.panel_of(_stacked(table, sample), roles)
    role_of = table.others()
    for name in map(panel.layout.source_of, panel.layout.variables):
        if role_of[name] not in sample.columns:
            raise DataError(
                f"{sample.origin} lacks the table's column {name!r}. Add it, or --drop it. "
                f"{suggest(name, sample.others())}"
            )
    _require_overlap(panel, sample.origin)
    extra = {name: role for name, role in sample.others().items() if role not in table.columns}
    require_no_stray_weight(
        sample, [role for name, role in extra.items() if name not in roles.drop]
    )
    if extra:
        logger.info("%s: the table lacks %s, so that is not read.", sample.origin, ", ".join(extra))
    return panel, [
        replace(table, frame=both.frame[~panel.is_random], dropped=both.dropped),
        replace(sample, frame=both.frame[panel.is_random], dropped={}),
    ]


def _require_overlap(panel: Panel, origin: str) -> None:
    """Refuse a column that the two files have in other units or codes."""
    layout = panel.layout
    columns = [(str(layout.label), layout.classes, panel.targets)]
    for variable, values in zip(layout.variables, panel.values[:, 0].T, strict=True):
        columns.append((variable.name, variable.levels, values))

    is_random = panel.is_random
    for name, levels, values in columns:
        ours = values[~is_random & ~np.isnan(values)]
        theirs = values[is_random & ~np.isnan(values)]
        if min(len(ours), len(theirs)) < _FEWEST_CASES:
            continue
        if levels is None:
            are_apart = are_on_other_scales(ours, theirs)
        else:
            are_apart = len(levels) <= _MOST_LEVELS and not np.isin(theirs, ours).any()
        if are_apart:
            raise DataError(
                f"{origin}: the values of {name!r} lie far from the table's. Give both files the "
                "same units and codes, or --drop a variable that only tells the files apart."
            )


def _stacked(table: Table, sample: Table) -> Table:
    """Put the sample's rows under the table's, as if one file had both and a flag for them."""
    from_sample = {role for role in ("weight", "score") if role in sample.columns}
    columns = table.columns | {role: sample.columns[role] for role in from_sample}
    places = {**table.places}
    cells = {}
    for role in columns:
        places.setdefault(role, len(places))
        joined = JoinedColumn()
        for part in table, sample:
            joined.add(_cells(part, role))
        cells[role] = joined.whole()
    cells["random_flag"] = pd.Series(np.repeat([0, 1], [len(table.frame), len(sample.frame)]))

    start = int(table.frame.index.max()) + 1
    index = table.frame.index.append(sample.frame.index + start)
    reasons = table.dropped.keys() | sample.dropped.keys()
    return replace(
        table,
        frame=pd.DataFrame(cells).set_axis(index),
        columns=columns | {"random_flag": "random"},
        places=places | {"random_flag": len(places)},
        files={**table.files, **{start + row: file for row, file in sample.files.items()}},
        dropped={why: table.dropped.get(why, 0) + sample.dropped.get(why, 0) for why in reasons},
        labels=_value_labels(table, sample),
    )


def _cells(table: Table, role: str) -> pd.Series:
    if role in table.columns:
        return table.frame[role]
    if role == "weight":
        return pd.Series(np.ones(len(table.frame)))
    return pd.Series(np.full(len(table.frame), np.nan))


def _value_labels(table: Table, sample: Table) -> dict[str, dict[str, str]]:
    """Merge the two files' value labels, unless a code means another thing in each."""
    merged = {}
    for role in table.columns.keys() & (table.labels.keys() | sample.labels.keys()):
        ours = table.labels.get(role, {})
        theirs = sample.labels.get(role, {})
        for code in ours.keys() & theirs.keys():
            if ours[code].casefold() != theirs[code].casefold():
                raise DataError(
                    f"{table.where(role)}: the code {code} means {ours[code]!r}, and in the random "
                    f"sample {theirs[code]!r}. Code the two files alike."
                )
        merged[role] = {**theirs, **ours}
    return merged
