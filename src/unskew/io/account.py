"""The count of a table's rows: those read = those dropped + those merged + those kept."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from unskew.io.table import Table


def files_of(tables: Sequence[Table]) -> tuple[list[dict[str, Any]], list[str]]:
    """How each file was read, as JSON and in words."""
    files = [{"file": t.origin, "format": t.form, "columns": t.columns} for t in tables]
    return files, [f"{table.origin} is read as {table.form}." for table in tables]


def count_rows(tables: Sequence[Table], kept: dict[str, int]) -> dict[str, Any]:
    usable = sum(len(table.frame) for table in tables)
    dropped = sum((Counter(table.dropped) for table in tables), Counter[str]())
    read = usable + sum(dropped.values())
    merged = usable - sum(kept.values())
    return {"read": read, "dropped": dropped, "merged": merged, "kept": kept}


def rows_in_words(summary: dict[str, Any], binary: bool, merging: str) -> Iterator[str]:
    rows = summary["rows"]
    means = summary["mean_target"]
    yield f"{rows['read']:>12,} rows read"
    for reason, count in rows["dropped"].items():
        yield f"{count:>12,} dropped: {reason}"
    if rows["merged"]:
        yield f"{rows['merged']:>12,} merged: {merging}"
    for part, count in rows["kept"].items():
        level = " ({:.1%} positive)" if binary else " (mean {:.3g})"
        level = level.format(means[part]) if part in means else ""
        yield f"{count:>12,} kept: {part.replace('_', ' ')}{level}"
