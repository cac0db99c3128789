"""Results for a terminal."""

from collections.abc import Sequence

from unskew.stats.metrics import METRICS
from unskew.tasks.comparison import Comparison

BIASED = (
    "There is no random sample, so these figures come from logged rows and share their bias. "
    "They cannot show whether debiasing works."
)


def summary(comparison: Comparison) -> str:
    names = list(next(iter(comparison.metrics.values())))
    rows = [["Method", *(METRICS[name].title for name in names)]]
    for method, row in comparison.metrics.items():
        rows.append([method, *(f"{row[name].value:.4f}" for name in names)])
    sentences = [verdict.sentence for verdict in comparison.normalisation]
    sentences += [BIASED] * comparison.biased + [f"Verdict: {comparison.verdict.sentence}"]
    return "\n".join([*_aligned(rows), "", *sentences])


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]
