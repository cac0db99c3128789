"""What a comparison of methods finds: their metrics, and a verdict."""

from dataclasses import asdict, dataclass
from typing import Any, Literal, TypeAlias

from unskew.stats.curves import Point
from unskew.stats.estimate import Estimate, Table
from unskew.stats.verdict import Verdict

Variant: TypeAlias = Literal["score", "uncalibrated", "recalibrated"]
"""A model's own scores, and what they would be without or with calibration, where that differs."""


def score_column(label: str, variant: Variant = "score") -> str:
    """Where a table of predictions has a method's scores."""
    return f"{variant}.{label}"


@dataclass(frozen=True)
class Gain:
    method: str
    baseline: str
    gain: Estimate
    level: Estimate | None = None
    order: Estimate | None = None
    """As in a verdict."""


@dataclass(frozen=True)
class Comparison:
    metrics: Table
    without_overlap: Table
    """The same without test pairs that are also in the log. Empty if there are none."""
    by_seed: dict[str, dict[int, dict[str, float]]]
    verdict: Verdict
    chosen: str
    """The method to use. Of the verdict's pair, it is the winner or else validation's favourite."""
    gains: list[Gain]
    """Every method against the baseline, in the verdict's metric, corrected for their number."""
    normalisation: list[Verdict]
    """Each `-sn` method against the same method without it."""
    overlap: float
    biased: bool
    """Whether a debiasing task had to be tested on logged rows."""
    featured: list[str]
    """The verdict's methods, or without any, the first."""
    calibration: dict[str, list[Point]]
    """For those, the mean target by bins of the score, in the first split's test rows."""
    remarks: list[str]
    """What the methods' settings imply, where that helps to read the results."""

    def verdict_json(self) -> dict[str, Any]:
        return asdict(self.verdict) | {
            "chosen": self.chosen,
            "biased_test_rows": self.biased,
            "sparsity_normalization": [asdict(verdict) for verdict in self.normalisation],
        }
