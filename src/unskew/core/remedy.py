"""Whether Sparsity Normalization removed a method's sparsity bias."""

from dataclasses import dataclass
from typing import Literal

from unskew.core.audit import Audit


@dataclass(frozen=True)
class Remedy:
    plain: str
    normalised: str
    before: Audit
    after: Audit

    @property
    def outcome(self) -> Literal["removed", "reduced", "not reduced", "added", "not needed"]:
        """Only a method that passes the audit counts as cured."""
        if not self.before.flagged:
            return "added" if self.after.flagged else "not needed"
        if self.after.outcome == "no sparsity bias":
            return "removed"
        largest = max(-self.after.drift.low, self.after.drift.high)
        return "reduced" if largest < abs(self.before.drift.value) else "not reduced"

    @property
    def sentence(self) -> str:
        finding = {
            "removed": f"removes the bias of {self.plain}",
            "reduced": f"reduces the bias of {self.plain}, but {self.normalised} "
            + ("still has some" if self.after.flagged else "may still have some"),
            "not reduced": f"does not clearly reduce the bias of {self.plain}",
            "added": f"adds a bias that was not found in {self.plain}",
            "not needed": f"has no clear bias to remove in {self.plain}",
        }[self.outcome]
        return (
            f"Sparsity Normalization {finding}: the drift goes from "
            f"{self.before.drift.value:+.2g} to {self.after.drift.value:+.2g}, against a "
            f"threshold of {self.after.threshold:.2g}."
        )
