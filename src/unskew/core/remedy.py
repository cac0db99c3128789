"""Judge whether Sparsity Normalization removed a method's sparsity bias."""

from dataclasses import dataclass
from typing import Literal

from unskew.core.audit import Audit


@dataclass(frozen=True)
class Remedy:
    """The audits of a method without and with Sparsity Normalization."""

    plain: str
    normalised: str
    before: Audit
    after: Audit

    @property
    def outcome(self) -> Literal["removed", "reduced", "not reduced", "added", "not needed"]:
        """What happened to the bias. It counts as removed only if the audit is passed."""
        if not self.before.flagged:
            if self.after.flagged:
                return "added"
            return "not needed"
        if self.after.passes:
            return "removed"

        largest_remaining = max(-self.after.drift.low, self.after.drift.high)
        if largest_remaining < abs(self.before.drift.value):
            return "reduced"
        return "not reduced"

    @property
    def sentence(self) -> str:
        remainder = "still has some" if self.after.flagged else "may still have some"
        finding = {
            "removed": f"removes the bias of {self.plain}",
            "reduced": f"reduces the bias of {self.plain}, but {self.normalised} {remainder}",
            "not reduced": f"does not clearly reduce the bias of {self.plain}",
            "added": f"adds a bias that was not found in {self.plain}",
            "not needed": f"has no clear bias to remove in {self.plain}",
        }[self.outcome]
        return (
            f"Sparsity Normalization {finding}: the drift goes from "
            f"{self.before.drift.value:+.2g} to {self.after.drift.value:+.2g}, against a "
            f"threshold of ±{self.after.threshold:.2g}."
        )
