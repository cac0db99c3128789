"""The position-based click model: P(click) = examination[slot] · relevance."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from unskew.logs.data.interactions import Interactions
from unskew.stats.estimate import FEWEST_USERS, Estimate

if TYPE_CHECKING:
    from unskew.stats.curves import Point

Evidence: TypeAlias = Literal["random rows", "repeats", "propensities", "items", "none"]

_MOST_SLOTS_SHOWN = 5
_EVIDENCE_SENTENCES: dict[Evidence, str] = {
    "random rows": "That is measured on the randomly exposed rows.",
    "repeats": "That is measured where one user saw one item in different slots.",
    "propensities": "That is measured on items seen in different slots, weighted by propensity.",
    "items": "That is measured on items seen in different slots. If the ranker moves an item up "
    "for those who like it, this overstates the effect; random rows or propensities would tell.",
}


@dataclass(frozen=True)
class Examination:
    """The estimated probability that a user looks at each slot, and the evidence for it."""

    slots: list[int]
    estimates: list[Estimate]
    """Relative to the best slot."""
    evidence: Evidence
    unlinked: list[int]
    """Slots that the log cannot compare with the best one."""

    def __call__(self, rows: Interactions | pd.DataFrame) -> np.ndarray:
        """Return each row's examination probability. A row without a slot counts as in the best."""
        columns = rows.extras if isinstance(rows, Interactions) else rows
        if "position" not in columns:
            return np.ones(len(rows))
        probabilities = np.interp(
            columns["position"], self.slots, [e.value for e in self.estimates]
        )
        return np.nan_to_num(probabilities, nan=1)

    @property
    def separable(self) -> bool:
        return self.evidence != "none"

    @property
    def sentences(self) -> list[str]:
        """The findings, in words for a user."""
        if len(self.slots) == 1:
            return ["Every row has the same position, so there is no effect of it to remove."]
        if not self.separable:
            return [
                "This log cannot separate position from relevance: too few clicked items appear in "
                "more than one slot. Nothing is corrected. Shuffle a small share of the lists."
            ]

        estimates = self.by_slot
        linked = [slot for slot in self.slots if slot not in self.unlinked]
        shown = linked
        if len(linked) > _MOST_SLOTS_SHOWN:
            shown = [*linked[: _MOST_SLOTS_SHOWN - 1], linked[-1]]
        curve = ", ".join(_describe_slot(slot, estimates[slot]) for slot in shown)

        sentences = [f"How often each position is looked at, against the best: {curve}."]
        if all(estimates[slot].high == 1 for slot in linked):
            sentences.append("No slot is clearly looked at less than another.")
        sentences.append(_EVIDENCE_SENTENCES[self.evidence])
        users = self.estimates[0].n
        if users < FEWEST_USERS:
            sentences.append(
                f"Few users or requests bear on it ({users}), which widens the intervals. If "
                "--user names segments and not people, give that column as --context."
            )
        if self.unlinked:
            names = ", ".join(map(str, self.unlinked[:10]))
            if len(self.unlinked) > 10:
                names += ", ..."
            sentences.append(
                f"The log cannot separate position from relevance in slot {names}, which share no "
                "clicked item with the best. Each takes the figure of the nearest slots that do."
            )
        return sentences

    @property
    def by_slot(self) -> dict[int, Estimate]:
        return dict(zip(self.slots, self.estimates, strict=True))

    @property
    def points(self) -> list["Point"]:
        from unskew.stats.curves import Point  # predicting does without Numba

        return [Point(slot, estimate) for slot, estimate in self.by_slot.items()]

    def json(self) -> dict[str, Any]:
        return {
            "examination": {str(slot): e.interval() for slot, e in self.by_slot.items()},
            "separable": self.separable,
            "evidence": self.evidence,
            "unlinked": self.unlinked,
        }

    def stored(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> "Examination":
        estimates = [Estimate(**e) for e in stored["estimates"]]
        return cls(stored["slots"], estimates, stored["evidence"], stored["unlinked"])


def _describe_slot(slot: int, estimate: Estimate) -> str:
    text = f"slot {slot} {estimate.value:.0%}"
    if estimate.low < 1:
        text += f" ({estimate.low:.0%} to {estimate.high:.0%})"
    return text
