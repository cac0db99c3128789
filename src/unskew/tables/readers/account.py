"""How a table or its events were read, for `unskew check`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from unskew.core.reader import Account
from unskew.io import Table
from unskew.io.account import count_rows, files_of, rows_in_words
from unskew.tables.data.panel import Panel
from unskew.tables.readers.leaks import warn_of_leaks

_MOST_LISTED = 60


def account(data: Panel, tables: Sequence[Table]) -> Account:
    warn_of_leaks(data)
    layout = data.layout
    observed = data.observed
    kept = {}
    if layout.grid:
        kept["readings"] = len(tables[0].frame) - tables[0].merged
    if not layout.grid or len(tables) > 1:
        kept["cases"] = len(data)
    parts = {"cases": data}
    if data.is_random.any():
        parts = {"cases": data[~data.is_random], "random_cases": data[data.is_random]}
        kept = {name: len(part) for name, part in parts.items()}
    means = {name: float(np.mean(part.weights * part.targets)) for name, part in parts.items()}
    shares = observed.any(1).mean(0)
    files, read_as = files_of(tables)
    summary: dict[str, Any] = {
        "files": files,
        "task": data.task,
        "rows": count_rows(tables, kept),
        "cases": len(data),
        "groups": data.rows["group"].nunique(),
        "empty_cases": int((~observed.any((1, 2))).sum()),
        "positive": layout.positive,
        "mean_target": means,
        "grid": layout.grid and layout.grid.model_dump(),
        "variables": {
            variable.name: {
                "categories": variable.levels and len(variable.levels),
                "observed": share,
                "type": variable.description,
                "levels": variable.levels,
                "missing": [*layout.sentinels(variable.name), *variable.gaps],
            }
            for variable, share in zip(layout.variables, shares.tolist(), strict=True)
        },
    }
    label = f"positive means {layout.positive}" if data.binary else "a number"
    label = f"the classes {', '.join(layout.classes)}" if layout.classes else label
    lines = [
        *read_as,
        f"The task is {data.task}: {len(data):,} cases in {summary['groups']:,} groups, "
        f"{len(shares):,} variables. The label is {layout.label!r} ({label}).",
        *rows_in_words(summary, data.binary, "no value, or a later one in the same step"),
    ]
    if "random_cases" in parts:
        shared = int(parts["random_cases"].shares_group_with(parts["cases"]).sum())
        summary["random_cases_in_table"] = shared
        if shared:
            lines.append(
                f"{shared:,} random rows are of cases that the table has too. No model is judged "
                "or corrected on a case that it has learnt."
            )
    if "weight" in data.rows:
        sizes = {name: round(len(part) / np.mean(part.weights**2)) for name, part in parts.items()}
        summary["effective_rows"] = sizes
        worth = " and ".join(f"{size:,} {name.replace('_', ' ')}" for name, size in sizes.items())
        lines.append(f"Means are weighted. The rows are worth {worth} of equal weight.")
    if grid := layout.grid:
        origin = f"each id's {grid.start or 'first reading'}" if grid.from_first_event else "zero"
        unit = "hours" if grid.dated else "units of time"
        lines.append(f"{grid.steps} steps cover {grid.span:g} {unit}, from {origin}.")
    if summary["empty_cases"]:
        lines.append(f"{summary['empty_cases']:,} cases have no value, and will be fallbacks.")
    for name, variable in list(summary["variables"].items())[:_MOST_LISTED]:
        kind = "a count of events" if grid and name in grid.counted else variable["type"]
        if variable["missing"]:
            kind += f", with {' and '.join(variable['missing'])} for a gap"
        share = variable["observed"]
        shown = share if share in (0, 1) else min(max(share, 0.001), 0.999)  # so any gap shows
        lines.append(f"{shown:>12.1%} observed: {name}, {kind}")
    if len(shares) > _MOST_LISTED:
        lines.append("--json lists the other variables.")
    return Account(summary, lines)
