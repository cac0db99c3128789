"""A comparison's findings besides its metrics. Each task subclasses them with its own."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Generic, TypeVar

import pandas as pd

from unskew.core.audit import Audit
from unskew.core.comparison import Comparison
from unskew.core.data import Split
from unskew.core.design import Design
from unskew.core.model import Model
from unskew.core.remedy import Remedy
from unskew.stats.estimate import intervals

M = TypeVar("M", bound=Model)
S = TypeVar("S", bound=Split)


@dataclass(frozen=True, eq=False)
class Run(Generic[S, M]):
    """The input of a task's diagnostics. `split` and `models` are those of the first seed."""

    design: Design
    split: S
    models: Mapping[str, M]
    predictions: pd.DataFrame
    """The held-out predictions of every seed."""
    comparison: Comparison

    @property
    def held_out(self) -> pd.DataFrame:
        """The first seed's predictions."""
        return self.predictions[self.predictions["seed"] == self.design.seeds[0]]


@dataclass(frozen=True, kw_only=True)
class Diagnostics:
    """The warnings and sparsity audits that every task reports."""

    warnings: list[str] = field(default_factory=list)
    audits: dict[str, Audit] = field(default_factory=dict)
    """The audit of each method that reads rows with gaps."""

    @property
    def problems(self) -> list[str]:
        """Answers to "What is wrong with my data?". The page and the terminal open with them."""
        return []

    @property
    def outcomes(self) -> list[str]:
        """What the chosen model achieves and where it fails, in the user's units."""
        return []

    @property
    def figures(self) -> dict[str, float]:
        """Further numbers to track, by name."""
        return {}

    @property
    def sentences(self) -> list[str]:
        """The findings that a terminal shows below the table of metrics."""
        if not self.audits:
            return []
        return [
            "Drift is the change in mean prediction when three quarters of a row's values are "
            f"hidden. Sparsity bias: {', '.join(self.flagged) or 'none found'}.",
            *(remedy.sentence for remedy in self.remedies if remedy.outcome != "not needed"),
        ]

    @property
    def flagged(self) -> list[str]:
        """The methods that have sparsity bias."""
        return [label for label, audit in self.audits.items() if audit.flagged]

    @property
    def remedies(self) -> list[Remedy]:
        """The effect of Sparsity Normalization on each audited method that also ran with it."""
        return [
            Remedy(label, f"{label}-sn", audit, self.audits[f"{label}-sn"])
            for label, audit in self.audits.items()
            if f"{label}-sn" in self.audits
        ]

    def json(self, comparison: Comparison) -> dict[str, Any]:
        """Return the content of `evidence.json`."""
        return asdict(self) | {
            "detectable_gain": comparison.verdict.detectable_gain,
            "more_rows": comparison.verdict.more_rows,
            "gains": [asdict(gain) for gain in comparison.gains],
            "remedies": {remedy.normalised: remedy.outcome for remedy in self.remedies},
            "overlap": comparison.overlap,
            "without_overlap": intervals(comparison.without_overlap),
            "calibration": {
                label: [asdict(point) for point in curve]
                for label, curve in comparison.calibration.items()
            },
            "by_seed": comparison.by_seed,
        }
