"""What a debiasing comparison rests on: diagnostics of its first split.

They choose nothing and change no figure, so they may read the whole random sample.
"""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from unskew.audit.propensities import Health, PropensityTest
from unskew.audit.random_sample import SampleCheck
from unskew.data.interactions import Interactions
from unskew.data.observations import Kind
from unskew.data.overlap import lack_of_overlap
from unskew.data.splits import Split
from unskew.stats.bootstrap import resample
from unskew.stats.estimate import Table, intervals
from unskew.stats.metrics import log_losses
from unskew.stats.off_policy import flipping_gamma
from unskew.stats.verdict import Verdict
from unskew.tasks.evidence import Evidence
from unskew.tasks.pairs.exposure import Exposure
from unskew.tasks.pairs.protocol import Protocol
from unskew.tasks.task import score_column

if TYPE_CHECKING:
    from unskew.tasks.comparison import Comparison
    from unskew.tasks.experiment import Experiment

BIASED = (
    "There is no random sample, so these figures come from logged rows and share their bias. "
    "They cannot show whether debiasing works."
)
_CLICKS_ARE_NOT_RANDOM = (
    "Random exposure does not randomise who clicks, so the random sample's conversions are "
    "still those of people who chose to click."
)


@dataclass(frozen=True)
class Sensitivity:
    better: str
    worse: str
    gamma: float | None
    sentence: str

    @classmethod
    def of(cls, better: str, worse: str, gamma: float | None) -> Self:
        threat = "No hidden confounding"
        if gamma:
            threat = f"Confounding that moves the odds of exposure by a factor of Γ = {gamma:.2f}"
        claim = f"By the weighted log alone, {better} has a lower log loss than {worse}."
        return cls(better, worse, gamma, f"{claim} {threat} could reverse that.")


@dataclass(frozen=True)
class ExposureEvidence(Evidence):
    protocol: Protocol
    random_sample: SampleCheck | None = None
    propensities: Health | None = None
    propensity_test: PropensityTest | None = None
    risks: Table = field(default_factory=dict)
    """Each method's log loss over all pairs, by estimator, from held-out logged rows."""
    sensitivity: Sensitivity | None = None

    @property
    def sentences(self) -> list[str]:
        return [self.protocol.sentence]

    def json(self, comparison: "Comparison") -> dict[str, Any]:
        return super().json(comparison) | {"risks": intervals(self.risks)}


def gather(
    experiment: "Experiment", split: Split, predictions: pd.DataFrame, comparison: "Comparison"
) -> ExposureEvidence:
    log, random, kind = split.training.log, split.random_rows, split.training.context.kind
    exposure = Exposure(experiment, split, comparison.verdict.method)
    apart = lack_of_overlap(log, random) if random else None
    warnings = [apart] if apart else [] if random else [BIASED]
    if random and kind is Kind.CONVERSIONS:
        warnings.append(_CLICKS_ARE_NOT_RANDOM)
    evidence = ExposureEvidence(
        Protocol.of(experiment, split),
        SampleCheck.of(log, random) if random and kind is not Kind.CONVERSIONS else None,
        exposure.health(random),
        _propensity_test(exposure, random, kind, overlaps=not apart),
        warnings=warnings,
    )
    first_split = predictions[predictions["seed"] == experiment.seeds[0]]
    labels = [arm.label for arm in experiment.arms if not arm.ranks_only(kind)]
    return _with_risks(evidence, exposure, first_split, labels, comparison.verdict)


def _propensity_test(
    exposure: Exposure, random: Interactions | None, kind: Kind, overlaps: bool
) -> PropensityTest:
    if random is None:
        return PropensityTest.skipped("there is no random sample to compare the log with")
    if not overlaps:
        return PropensityTest.skipped("the log and the random sample do not overlap")
    if kind is Kind.POSITIVES:
        return PropensityTest.skipped("a log of positives has no share of positives to compare")
    if kind is Kind.CONVERSIONS:
        return PropensityTest.skipped("the random sample's clicks are not random")
    if exposure.source == "naive-bayes":
        return PropensityTest.skipped("naive Bayes matches the sample by construction")
    return PropensityTest.of(exposure.problem.log, exposure.per_row(exposure.problem.log), random)


def _with_risks(
    evidence: ExposureEvidence,
    exposure: Exposure,
    rows: pd.DataFrame,
    labels: list[str],
    verdict: Verdict,
) -> ExposureEvidence:
    held_out = exposure.held_out() if labels else None
    if held_out is None:
        return evidence
    logged, draws = held_out.logged, resample(held_out.logged.shape[0])
    rows = rows[rows["part"] == held_out.part][held_out.known]
    losses = {
        label: log_losses(rows["target"].to_numpy(), rows[score_column(label)].to_numpy())
        for label in labels
    }
    risks = {
        label: {name: risk.estimate() for name, risk in logged.risks(loss, draws).items()}
        for label, loss in losses.items()
    }
    sensitivity, pair = None, [m for m in labels if m in (verdict.method, verdict.baseline)]
    if len(pair) == 2:
        better, worse = sorted(pair, key=lambda label: risks[label]["snips"].value)
        gamma = flipping_gamma(losses[worse] - losses[better], held_out.share * logged.weights)
        sensitivity = Sensitivity.of(better, worse, gamma)
    warnings = [*evidence.warnings, logged.warning] if logged.warning else evidence.warnings
    return replace(evidence, warnings=warnings, risks=risks, sensitivity=sensitivity)
