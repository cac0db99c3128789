"""Diagnostics of a comparison on a log of impressions."""

from dataclasses import dataclass
from typing import Any

from unskew.core.comparison import Comparison
from unskew.core.diagnostics import Run
from unskew.logs.data.splits import LogSplit
from unskew.logs.diagnostics.comparison import BIASED, ExposureDiagnostics
from unskew.logs.diagnostics.protocol import EvaluationProtocol
from unskew.logs.model import Recommender
from unskew.logs.position.estimation import estimate_examination
from unskew.logs.position.examination import Examination

_NOTICEABLE = 0.9
"""Position matters if some slot's examination is surely at most this share of the best one's."""
_NO_USERS = "The log has no user ids, so intervals are over batches of requests."


@dataclass(frozen=True)
class ImpressionDiagnostics(ExposureDiagnostics):
    """The protocol of the comparison, and each slot's examination if the log has positions."""

    position: Examination | None = None

    @property
    def problems(self) -> list[str]:
        return [*_describe_position(self.position), *super().problems]

    @property
    def sentences(self) -> list[str]:
        if self.position is None:
            return super().sentences
        return super().sentences + self.position.sentences

    def json(self, comparison: Comparison) -> dict[str, Any]:
        position = None
        if self.position:
            position = self.position.json()
        return super().json(comparison) | {"position": position}


def _describe_position(position: Examination | None) -> list[str]:
    if position is None or len(position.slots) == 1:
        return []
    if not position.separable:
        return position.sentences
    slot, least = min(position.by_slot.items(), key=lambda pair: pair[1].high)
    if least.high > _NOTICEABLE:
        return ["Position has no clear effect on clicks."]
    return [
        f"Position decides much of what is clicked. Slot {slot} is looked at {least.value:.0%} as "
        "often as the best one, and the methods here learn net of that."
    ]


def lacks_pairs(split: LogSplit) -> bool:
    """Return whether rows are not samples of user-item pairs, as exposure's diagnostics assume."""
    return split.training.context.anonymous or "position" in split.training.log.extras


def impression_diagnostics(run: Run[LogSplit, Recommender]) -> ImpressionDiagnostics:
    training = run.split.training
    warnings = []
    if run.split.tested_on == "log":
        warnings.append(BIASED)
    if training.context.anonymous:
        warnings.append(_NO_USERS)
    protocol = EvaluationProtocol.of(run.design, run.split)
    return ImpressionDiagnostics(
        protocol, position=estimate_examination(training), warnings=warnings
    )
