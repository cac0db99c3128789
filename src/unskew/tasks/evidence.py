"""What a comparison rests on, besides its metrics. Each task adds diagnostics of its own."""

from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from unskew.audit.sparsity import Audit
from unskew.stats.estimate import intervals

if TYPE_CHECKING:
    from unskew.tasks.comparison import Comparison


@dataclass(frozen=True, kw_only=True)
class Evidence:
    warnings: list[str] = field(default_factory=list)
    audits: dict[str, Audit] = field(default_factory=dict)
    """By method, for those that read rows with gaps."""

    @property
    def sentences(self) -> list[str]:
        """What stands beside the figures in a terminal."""
        if not self.audits:
            return []
        flagged = [m for m, audit in self.audits.items() if audit.outcome == "sparsity bias"]
        return [
            "Drift is the change in mean prediction when three quarters of a row's values are "
            f"hidden. Sparsity bias: {', '.join(flagged) or 'none found'}."
        ]

    def json(self, comparison: "Comparison") -> dict[str, Any]:
        return asdict(self) | {
            "detectable_gain": comparison.verdict.detectable_gain,
            "gains": [asdict(gain) for gain in comparison.gains],
            "overlap": comparison.overlap,
            "without_overlap": intervals(comparison.without_overlap),
            "calibration": {m: list(map(asdict, c)) for m, c in comparison.calibration.items()},
            "by_seed": comparison.by_seed,
        }
