"""The result of `unskew.evaluate` for several scores or lists."""

from dataclasses import dataclass
from typing import Any

from unskew.stats.estimate import Table, intervals
from unskew.stats.verdict import Verdict


@dataclass(frozen=True, repr=False)
class Evaluation:
    """Several scores or lists on the same rows, each set against the first.

    Examples:
        >>> scored = log.assign(mine=log["stars"], flat=3)
        >>> found = unskew.evaluate(scored, user="user", label="stars", score=["flat", "mine"])
        >>> found.verdicts["mine"].outcome
        'gain'
    """

    baseline: str
    """The name of the first."""
    metrics: Table
    """Each one's estimates, by name and then by metric."""
    gains: Table
    """The paired gains over the baseline. They are positive where the baseline is worse. For each
    metric, the intervals hold together."""
    verdicts: dict[str, Verdict]
    """For each but the baseline: its `outcome`, its `sentence` and, if it cannot tell,
    `more_rows`."""

    def json(self) -> dict[str, Any]:
        """Return the result as `unskew evaluate --json` prints it."""
        fields = "outcome", "metric", "sentence", "detectable_gain", "more_rows"
        return {
            "baseline": self.baseline,
            "metrics": intervals(self.metrics),
            "gains": intervals(self.gains),
            "verdicts": {
                name: {field: getattr(verdict, field) for field in fields}
                for name, verdict in self.verdicts.items()
            },
        }

    def __repr__(self) -> str:
        metric_names = dict.fromkeys(metric for row in self.metrics.values() for metric in row)
        rows = []
        for metric in metric_names:
            rows.append([metric, "", f"gain over {self.baseline}"])
            for name, estimates in self.metrics.items():
                if metric in estimates:
                    gain = self.gains.get(name, {}).get(metric, "")
                    rows.append([f"  {name}", str(estimates[metric]), str(gain)])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        sentences = [verdict.sentence for verdict in self.verdicts.values()]
        return "\n".join([*lines, "", *sentences]).rstrip()
