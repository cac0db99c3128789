"""The record of `lists-curve`, whose rows are a log, a method, a run, its seconds and its NDCG."""

from collections import defaultdict

from benchmarks.results.records import Record

Points = list[tuple[float, float]]
"""Seconds and NDCG, in order of time."""


def curves(record: Record) -> dict[tuple[str, str], Points]:
    """The points of each log and method."""
    found = defaultdict(list)
    for log, method, _, seconds, ndcg in record["rows"]:
        found[log, method].append((float(seconds), float(ndcg)))
    return dict(found)


def within(points: Points, limit: float) -> str:
    """The NDCG of the longest run that took no more than `limit` seconds."""
    reached = [ndcg for seconds, ndcg in points if seconds <= limit]
    return f"{reached[-1]:.3f}".removeprefix("0") if reached else "–"
