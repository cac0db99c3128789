"""Decide whether a model can be used at a site: as it is, recalibrated, refitted or not."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from unskew.results.validation import Level, ValidationOutcome
from unskew.stats.estimate import FEWEST_USERS, Estimate
from unskew.tables.data.panel import Panel

Finding: TypeAlias = Literal["off", "right", "unclear"]

_LEVEL_IN_LOG_ODDS = 0.2
_LEVEL_IN_SD = 0.1
_LOG_SLOPE = 0.2
"""Smaller errors of calibration do not matter: about a fifth of a small risk, or of the slope."""
_GAIN_IN_AUC = 0.02
_GAIN_IN_RMSE = 0.03
"""The gains for which a refit is worth it. That in RMSE is a share of the recalibrated model's."""
_USELESS_AUC = 0.6
_USELESS_CORRELATION = 0.2
_FEWEST_EVENTS = 30


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """What the verdict rests on."""

    rows: Panel
    ranking: Estimate
    """AUROC or, for a number, the correlation of prediction and outcome."""
    levels: list[Level]
    slope: Estimate | None
    refit_gain: Estimate | None
    """Over the recalibrated model: in AUROC, or as a share of its RMSE."""
    loss: float | None
    """How much worse it is than on its own validation rows, in the same terms, if that is known."""

    @property
    def is_share(self) -> bool:
        return self.levels[0].ratio is not None

    @property
    def chance(self) -> float:
        """The `ranking` of a model that knows nothing."""
        return 0.5 if self.is_share else 0.0

    @property
    def level(self) -> Level:
        """Of several classes, the one whose level is most clearly off."""
        severity = ["right", "unclear", "off"]
        return max(
            self.levels,
            key=lambda level: (
                severity.index(self._judge_level(level)),
                abs(level.observed.value - level.predicted),
            ),
        )

    @property
    def level_finding(self) -> Finding:
        return self._judge_level(self.level)

    @property
    def slope_finding(self) -> Finding:
        if self.slope is None:
            return "unclear"
        value, low, high = (
            math.log(max(end, 1e-9)) for end in (self.slope.value, self.slope.low, self.slope.high)
        )
        return _judge(value, low, high, _LOG_SLOPE)

    @property
    def refit_is_better(self) -> bool:
        gain = self.refit_gain
        return gain is not None and gain.low > 0 and gain.value >= self._worthwhile

    @property
    def holds_up(self) -> bool:
        """Whether it is known to tell cases apart about as well here as it did at home."""
        return self.loss is not None and self.loss < self._worthwhile and not self.is_useless

    @property
    def _worthwhile(self) -> float:
        return _GAIN_IN_AUC if self.is_share else _GAIN_IN_RMSE

    @property
    def is_useless(self) -> bool:
        return self.ranking.high < (_USELESS_AUC if self.is_share else _USELESS_CORRELATION)

    def _judge_level(self, level: Level) -> Finding:
        tolerance = _LEVEL_IN_LOG_ODDS if self.is_share else _LEVEL_IN_SD
        return _judge(level.shift.value, level.shift.low, level.shift.high, tolerance)


def shortage(rows: Panel) -> str | None:
    """Say what there is too little of for any verdict, if anything."""
    groups = rows.rows["group"]
    if groups.nunique() < FEWEST_USERS:
        return f"only {groups.nunique()} independent cases"
    if rows.binary or rows.layout.classes:
        rarer = np.sort(groups.groupby(rows.targets).nunique())[-2]
        if rarer < _FEWEST_EVENTS:
            return f"only {rarer} cases of the rarer outcome"
    return None


def decide(evidence: Evidence) -> ValidationOutcome:
    """Choose the smallest change that the rows show to be needed."""
    if shortage(evidence.rows):
        return "cannot tell"
    if evidence.refit_is_better and not evidence.holds_up:
        return "refit"
    if evidence.is_useless:
        return "do not use"
    if evidence.ranking.low <= evidence.chance:
        return "cannot tell"
    findings = {evidence.level_finding, evidence.slope_finding}
    if "off" in findings:
        return "recalibrate"
    if "unclear" in findings:
        return "cannot tell"
    return "use"


def _judge(value: float, low: float, high: float, tolerance: float) -> Finding:
    """Judge an error whose ideal is zero.

    Excluding zero is not enough to be off: the level or the slope would, at one sound site in ten.
    """
    if abs(value) > tolerance and (low > tolerance / 2 or high < -tolerance / 2):
        return "off"
    if max(-low, high) <= 2 * tolerance:
        return "right"
    return "unclear"
