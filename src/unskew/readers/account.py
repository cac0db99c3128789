"""How a user's files were read, and what became of every row."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from unskew.data.observations import Kind, Observations
from unskew.data.panel import Panel
from unskew.data.vocabulary import Vocabulary
from unskew.readers import counts
from unskew.readers.tables import Table

Account: TypeAlias = tuple[dict[str, Any], list[str]]
"""As JSON, and as lines of text. Rows read = dropped + merged + those in `kept`."""

_MOST_LISTED = 60


def account(data: Any, tables: Sequence[Table]) -> Account:
    if isinstance(data, Observations):
        facts, lines = _of_interactions(data, tables)
    elif isinstance(data, Panel):
        facts, lines = _of_a_panel(data, tables)
    else:
        facts = counts.account(data)
        return facts, counts.account_lines(facts)
    files = [{"file": t.origin, "format": t.form, "columns": t.columns} for t in tables]
    reading = [f"{table.origin} is read as {table.form}." for table in tables]
    return {"files": files, "task": data.task} | facts, reading + lines


def _of_interactions(data: Observations, tables: Sequence[Table]) -> Account:
    parts = data.parts()
    kept = {name: len(rows) for name, rows in parts.items()}
    if data.context.kind is Kind.CONVERSIONS:
        kept["without_a_click"] = sum(len(table.frame) for table in tables) - sum(kept.values())
    facts: dict[str, Any] = {
        "kind": data.context.kind,
        "rows": _rows(tables, kept),
        "users": len(Vocabulary.of(*(rows.users for rows in parts.values()))),
        "items": len(Vocabulary.of(*(rows.items for rows in parts.values()))),
        "mean_target": {name: float(rows.targets.mean()) for name, rows in parts.items()},
    }
    task = f"The task is {data.task}: {facts['users']:,} users, {facts['items']:,} items."
    merging = "the pair has another row"
    return facts, [task, *_rows_in_words(facts, data.task == "debiasing", merging)]


def _of_a_panel(data: Panel, tables: Sequence[Table]) -> Account:
    layout, observed, kept = data.layout, data.observed, {"cases": len(data)}
    if layout.grid:
        kept = {"readings": int(observed.sum())} | (kept if len(tables) > 1 else {})
    shares = observed.any(1).mean(0)
    facts: dict[str, Any] = {
        "rows": _rows(tables, kept),
        "cases": len(data),
        "groups": data.rows["group"].nunique(),
        "empty_cases": int((~observed.any((1, 2))).sum()),
        "positive": layout.positive,
        "mean_target": {"cases": float(data.targets.mean())},
        "grid": layout.grid and layout.grid.model_dump(),
        "variables": {
            variable.name: {
                "categories": variable.levels and len(variable.levels),
                "observed": share,
            }
            for variable, share in zip(layout.variables, shares.tolist(), strict=True)
        },
    }
    label = f"positive means {layout.positive}" if data.binary else "a number"
    lines = [
        f"The task is {data.task}: {len(data):,} cases in {facts['groups']:,} groups, "
        f"{len(shares):,} variables. The label is {layout.label!r} ({label}).",
        *_rows_in_words(facts, data.binary, "no value, or a later one in the same step"),
    ]
    if grid := layout.grid:
        origin = "each id's first event" if grid.from_first_event else "zero"
        lines.append(f"{grid.steps} steps cover {grid.span:g} units of time, from {origin}.")
    if facts["empty_cases"]:
        lines.append(f"{facts['empty_cases']:,} cases have no value, and will be fallbacks.")
    for name, variable in list(facts["variables"].items())[:_MOST_LISTED]:
        kind = f"{variable['categories']} categories" if variable["categories"] else "a number"
        lines.append(f"{variable['observed']:>12.1%} observed: {name}, {kind}")
    return facts, lines + ["--json lists the other variables."] * (len(shares) > _MOST_LISTED)


def _rows(tables: Sequence[Table], kept: dict[str, int]) -> dict[str, Any]:
    usable = sum(len(table.frame) for table in tables)
    dropped = sum((Counter(table.dropped) for table in tables), Counter[str]())
    read, merged = usable + sum(dropped.values()), usable - sum(kept.values())
    return {"read": read, "dropped": dropped, "merged": merged, "kept": kept}


def _rows_in_words(facts: dict[str, Any], binary: bool, merging: str) -> Iterator[str]:
    rows, means = facts["rows"], facts["mean_target"]
    yield f"{rows['read']:>12,} rows read"
    for reason, count in rows["dropped"].items():
        yield f"{count:>12,} dropped: {reason}"
    if rows["merged"]:
        yield f"{rows['merged']:>12,} merged: {merging}"
    for part, count in rows["kept"].items():
        level = " ({:.1%} positive)" if binary else " (mean {:.3g})"
        level = level.format(means[part]) if part in means else ""
        yield f"{count:>12,} kept: {part.replace('_', ' ')}{level}"
