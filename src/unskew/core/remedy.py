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
        if self.after.passes:
            return "removed"
        largest = max(-self.after.drift.low, self.after.drift.high)
        return "reduced" if largest < abs(self.before.drift.value) else "not reduced"

    @property
    def sentence(self) -> str:
        return self.wording.format(plain=self.plain, normalised=self.normalised)

    @property
    def wording(self) -> str:
        """The sentence, with a field for each method's name."""
        finding = {
            "removed": "removes the bias of {plain}",
            "reduced": "reduces the bias of {plain}, but {normalised} "
            + ("still has some" if self.after.flagged else "may still have some"),
            "not reduced": "does not clearly reduce the bias of {plain}",
            "added": "adds a bias that was not found in {plain}",
            "not needed": "has no clear bias to remove in {plain}",
        }[self.outcome]
        return (
            f"Sparsity Normalization {finding}: the drift goes from "
            f"{self.before.drift.value:+.2g} to {self.after.drift.value:+.2g}, against a "
            f"threshold of ±{self.after.threshold:.2g}."
        )
