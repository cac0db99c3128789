"""Diagnostics of a debiasing comparison, computed on its first split.

They choose nothing and change no figure, so they may read all of the random sample.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import pandas as pd

from unskew.core.comparison import Comparison, score_column
from unskew.core.diagnostics import Run
from unskew.logs.data import overlap
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Feedback
from unskew.logs.data.splits import LogSplit
from unskew.logs.diagnostics.answers import LogDiagnostics
from unskew.logs.diagnostics.exposure import Exposure
from unskew.logs.diagnostics.propensities import PropensitySummary, PropensityTest
from unskew.logs.diagnostics.protocol import EvaluationProtocol
from unskew.logs.diagnostics.random_sample import SampleCheck
from unskew.logs.diagnostics.selection import SelectionBias
from unskew.logs.methods.learner import ranks_only
from unskew.logs.model import Recommender
from unskew.logs.policy.sample_size import size_for_bias
from unskew.results.sample_plan import SampleSize
from unskew.stats.bootstrap import resample
from unskew.stats.estimate import Table, intervals
from unskew.stats.ips_risk import sensitivity_gamma
from unskew.stats.metrics import log_losses
from unskew.stats.verdict import Verdict

BIASED = (
    "There is no random sample, so these figures come from logged rows and share their bias. "
    "They cannot show whether debiasing works."
)
_HOW_TO_SAMPLE = "`unskew plan` sizes a sample, and `unskew recommend --explore` collects it."
_CLICKS_ARE_NOT_RANDOM = (
    "Random exposure does not randomise who clicks, so the random sample's conversions are "
    "still those of people who chose to click."
)


@dataclass(frozen=True)
class Sensitivity:
    """The strength Γ of hidden confounding that could reverse the order of two methods."""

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
class ExposureDiagnostics(LogDiagnostics):
    """The protocol, the checks of the propensities and the random sample, and off-policy risks."""

    protocol: EvaluationProtocol
    random_sample: SampleCheck | None = None
    propensities: PropensitySummary | None = None
    propensity_test: PropensityTest | None = None
    risks: Table = field(default_factory=dict)
    """Each method's log loss over all pairs, by estimator, from held-out logged rows."""
    sensitivity: Sensitivity | None = None
    sample_size: SampleSize | None = None
    """Without a random sample: how large one would show a bias."""

    @property
    def problems(self) -> list[str]:
        if self.sample_size is None:
            return super().problems
        return [*super().problems, f"{self.sample_size.sentence} {_HOW_TO_SAMPLE}"]

    @property
    def sentences(self) -> list[str]:
        return [self.protocol.sentence]

    def json(self, comparison: Comparison) -> dict[str, Any]:
        return super().json(comparison) | {"risks": intervals(self.risks)}


def exposure_diagnostics(run: Run[LogSplit, Recommender]) -> ExposureDiagnostics:
    """Run each diagnostic that applies to the run's log and random sample."""
    log = run.split.training.log
    random = run.split.random_rows
    kind = run.split.training.context.kind
    verdict = run.comparison.verdict
    exposure = Exposure(run.design, run.split, verdict.method)

    warnings = []
    overlap_warning = None
    sample_check = None
    sample_size = None
    if not random:
        warnings.append(BIASED)
        sample_size = size_for_bias(run.split.training.with_validation_rows())
    else:
        overlap_warning = overlap.overlap_warning(log, random)
        if overlap_warning:
            warnings.append(overlap_warning)
        if kind is Feedback.CONVERSIONS:
            warnings.append(_CLICKS_ARE_NOT_RANDOM)
        else:
            sample_check = SampleCheck.of(log, random)
    selection = None
    if not overlap_warning:
        selection = SelectionBias.of(log, random, kind)

    diagnostics = ExposureDiagnostics(
        protocol=EvaluationProtocol.of(run.design, run.split),
        random_sample=sample_check,
        propensities=exposure.health(random),
        propensity_test=_propensity_test(exposure, random, kind, overlaps=not overlap_warning),
        selection=selection,
        sample_size=sample_size,
        warnings=warnings,
    )
    # Risks are of logged rows, which have no given scores, and in a log of positives no negatives.
    logged = run.held_out[run.held_out["part"] == "logged_test"]
    labels = [
        candidate.label
        for candidate in run.design.candidates
        if not ranks_only(candidate, run.split.training)
        and logged[score_column(candidate.label)].notna().all()
    ]
    if not labels or kind is Feedback.POSITIVES:
        return diagnostics
    return _with_risks(diagnostics, exposure, run.held_out, labels, verdict)


def _propensity_test(
    exposure: Exposure, random: Interactions | None, kind: Feedback, overlaps: bool
) -> PropensityTest:
    if random is None:
        return PropensityTest.skipped("there is no random sample to compare the log with")
    if not overlaps:
        return PropensityTest.skipped("the log and the random sample do not overlap")
    if kind is Feedback.POSITIVES:
        return PropensityTest.skipped("a log of positives has no share of positives to compare")
    if kind is Feedback.CONVERSIONS:
        return PropensityTest.skipped("the random sample's clicks are not random")
    if exposure.source == "naive-bayes":
        return PropensityTest.skipped("naive Bayes matches the sample by construction")
    return PropensityTest.of(exposure.problem.log, exposure.per_row(exposure.problem.log), random)


def _with_risks(
    diagnostics: ExposureDiagnostics,
    exposure: Exposure,
    rows: pd.DataFrame,
    labels: list[str],
    verdict: Verdict,
) -> ExposureDiagnostics:
    """Add each method's off-policy log loss, and the sensitivity of the verdict's pair."""
    held_out = exposure.held_out()
    if held_out is None:
        return diagnostics
    estimator = held_out.estimator
    draws = resample(estimator.shape[0])
    rows = rows[rows["part"] == held_out.part][held_out.known]
    losses = {
        label: log_losses(rows["target"].to_numpy(), rows[score_column(label)].to_numpy())
        for label in labels
    }
    risks = {
        label: {name: risk.estimate() for name, risk in estimator.risks(loss, draws).items()}
        for label, loss in losses.items()
    }

    sensitivity = None
    pair = [label for label in labels if label in (verdict.method, verdict.baseline)]
    if len(pair) == 2:
        better, worse = sorted(pair, key=lambda label: risks[label]["snips"].value)
        gamma = sensitivity_gamma(
            losses[worse] - losses[better], held_out.share * estimator.weights
        )
        sensitivity = Sensitivity.of(better, worse, gamma)

    warnings = list(diagnostics.warnings)
    if estimator.warning:
        warnings.append(estimator.warning)
    return replace(diagnostics, warnings=warnings, risks=risks, sensitivity=sensitivity)
