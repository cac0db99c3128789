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
        return [f"{label}: {audit.sentence}" for label, audit in self.audits.items()]

    def json(self, comparison: "Comparison") -> dict[str, Any]:
        return asdict(self) | {
            "detectable_gain": comparison.verdict.detectable_gain,
            "gains": [asdict(gain) for gain in comparison.gains],
            "overlap": comparison.overlap,
            "without_overlap": intervals(comparison.without_overlap),
            "by_seed": comparison.by_seed,
        }
