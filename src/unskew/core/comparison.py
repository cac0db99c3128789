"""The result of comparing methods: their metrics, and a verdict."""

from dataclasses import asdict, dataclass
from typing import Any, Literal, TypeAlias

from unskew.stats.curves import Point
from unskew.stats.estimate import Estimate, Table
from unskew.stats.verdict import Verdict

Variant: TypeAlias = Literal["score", "uncalibrated", "recalibrated"]
"""A model's own scores, and what they would be without or with calibration, where that differs."""


def score_column(label: str, variant: Variant = "score") -> str:
    """Name the column of a table of predictions that holds a method's scores."""
    return f"{variant}.{label}"


@dataclass(frozen=True)
class Gain:
    """One method's gain over the baseline. `level` and `order` are as in a Verdict."""

    method: str
    baseline: str
    gain: Estimate
    level: Estimate | None = None
    order: Estimate | None = None


@dataclass(frozen=True)
class Comparison:
    """All that an experiment measured on its test rows."""

    metrics: Table
    """Estimates by method and then by metric, averaged over the seeds."""
    without_overlap: Table
    """The metrics without the test pairs that are also in the log. Empty if there are none."""
    by_seed: dict[str, dict[int, dict[str, float]]]
    """Values by method, then by seed, then by metric."""
    verdict: Verdict
    chosen: str
    """The method to use: the verdict's winner or, without one, the better on validation rows."""
    gains: list[Gain]
    """Every method against the baseline, in the verdict's metric. The verdict's method was named
    beforehand and keeps the verdict's interval. The others' are corrected for their number."""
    normalisation: list[Verdict]
    """Each `-sn` method against the same method without it."""
    overlap: float
    """The share of the test pairs that are also in the log."""
    biased: bool
    """Whether a debiasing task had to be tested on logged rows."""
    featured: list[str]
    """The methods that the verdict names or, if it names none, the experiment's first."""
    calibration: dict[str, list[Point]]
    """For the featured methods, the mean target by bins of the score, in the first split."""
    recalibrated: list[str]
    """The methods whose scores were rescaled to a random sample after training."""
    remarks: list[str]
    """What the methods' settings imply, where that helps to read the results."""

    def verdict_json(self) -> dict[str, Any]:
        """Return the content of `verdict.json`."""
        return asdict(self.verdict) | {
            "chosen": self.chosen,
            "biased_test_rows": self.biased,
            "sparsity_normalization": [asdict(verdict) for verdict in self.normalisation],
        }
