"""What a debiasing comparison rests on: diagnostics of its first split. They fit no model's
settings and change no figure, so they may read the whole random sample.
"""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from unskew.audit.propensities import Health, PropensityTest
from unskew.audit.random_sample import SampleCheck
from unskew.data.interactions import Interactions
from unskew.data.observations import Kind
from unskew.data.overlap import lack_of_overlap
from unskew.data.profile import Profile
from unskew.data.splits import Split
from unskew.data.vocabulary import UNKNOWN, Vocabulary
from unskew.models.debiasing.exposure import nominal_propensities
from unskew.models.debiasing.propensities import resolve
from unskew.models.debiasing.settings import RecipeSettings
from unskew.models.problem import Problem
from unskew.stats.bootstrap import resample
from unskew.stats.metrics import log_losses
from unskew.stats.off_policy import Logged, flipping_gamma
from unskew.tasks.comparison import Comparison, Table, intervals
from unskew.tasks.experiment import Experiment
from unskew.tasks.predictions import score_column
from unskew.tasks.protocol import Protocol
from unskew.training.hardware import resolve_device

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


@dataclass(frozen=True)
class Evidence:
    protocol: Protocol | None = None
    warnings: list[str] = field(default_factory=list)
    random_sample: SampleCheck | None = None
    propensities: Health | None = None
    propensity_test: PropensityTest | None = None
    risks: Table = field(default_factory=dict)
    """Each method's log loss over all pairs, by estimator, from held-out logged rows."""
    sensitivity: Sensitivity | None = None

    def json(self, comparison: Comparison) -> dict[str, Any]:
        return asdict(self) | {
            "risks": intervals(self.risks),
            "detectable_gain": comparison.verdict.detectable_gain,
            "gains": [asdict(gain) for gain in comparison.gains],
            "overlap": comparison.overlap,
            "without_overlap": intervals(comparison.without_overlap),
            "by_seed": comparison.by_seed,
        }


def gather(
    experiment: Experiment, split: Split, predictions: pd.DataFrame, comparison: Comparison
) -> Evidence:
    if experiment.task != "debiasing":
        return Evidence()
    training, random, kind = split.training, split.random_rows, split.training.context.kind
    apart = random and lack_of_overlap(training.log, random)
    notes = (
        BIASED * (not random),
        apart,
        random and kind is Kind.CONVERSIONS and _CLICKS_ARE_NOT_RANDOM,
    )
    evidence = Evidence(Protocol.of(experiment, split), [note for note in notes if note])
    if random and kind is not Kind.CONVERSIONS:
        evidence = replace(evidence, random_sample=SampleCheck.of(training.log, random))

    exposure = _Exposure(experiment, split, comparison.verdict.method)
    obstacles = {
        "there is no random sample to compare the log with": not random,
        "the log and the random sample do not overlap": apart,
        "a log of positives has no share of positives to compare": kind is Kind.POSITIVES,
        "the random sample's clicks are not random": kind is Kind.CONVERSIONS,
        "naive-Bayes propensities match the sample by construction": exposure.source
        == "naive-bayes",
    }
    obstacle = next((reason for reason, holds in obstacles.items() if holds), None)
    if random and not obstacle:
        test = PropensityTest.of(training.log, exposure.per_row(training.log), random)
    else:
        test = PropensityTest.skipped(str(obstacle))
    evidence = replace(evidence, propensities=exposure.health(random), propensity_test=test)

    part = "logged_test" if split.tested_on == "random" else "test"
    if kind is Kind.POSITIVES or part not in split.parts():
        return evidence
    scores = predictions[
        (predictions["seed"] == experiment.seeds[0]) & (predictions["part"] == part)
    ]
    labels = [arm.label for arm in experiment.arms if not arm.ranks_only(kind)]
    return _with_risks(evidence, exposure, split.parts()[part], scores, labels, comparison)


class _Exposure:
    """The propensities of the verdict's method or, failing that, of the first recipe."""

    def __init__(self, experiment: Experiment, split: Split, featured: str | None) -> None:
        training, device = split.training, resolve_device(experiment.device)
        arms = sorted(experiment.arms, key=lambda arm: arm.label != featured)
        recipes = (arm.settings for arm in arms if isinstance(arm.settings, RecipeSettings))
        self._settings, log = next(recipes, RecipeSettings()), training.log
        self.problem = Problem(
            log,
            training.random,
            None,
            Profile.of(log),
            experiment.seeds[0],
            device,
            training.context,
        )
        self.source = resolve(self._settings.propensity, self.problem)
        self._in_training = nominal_propensities(self.problem, self._settings)
        held_out = split.logged_test or (split.test if split.tested_on == "log" else ())
        self.logged_rows = len(training.with_validation_rows().log) + len(held_out)

    def of(self, rows: Interactions) -> np.ndarray:
        """The chance of being in the whole log, of which training saw a part."""
        if self.source == "logged":
            return rows.extras["propensity"]
        return (self._in_training(rows) * self.logged_rows / len(self.problem.log)).clip(max=1)

    def per_row(self, rows: Interactions) -> np.ndarray:
        """Repeats divide their pair's weight, unless each came with its own propensity."""
        _, pair, repeats = np.unique(rows.pair_keys(), return_inverse=True, return_counts=True)
        return self.of(rows) * (1 if self.source == "logged" else repeats[pair])

    def health(self, random: Interactions | None) -> Health:
        problem, propensities = self.problem, self.of(self.problem.log)
        relative = np.median(propensities) / np.median(self._in_training(problem.log))
        floor = relative * problem.density / self._settings.max_weight
        shown = [rows.items for rows in (problem.log, problem.context.unclicked) if rows]
        features = problem.context.item_features
        others = [random.items] if random else []
        known = Vocabulary.of(*shown, *others, *([features.ids] if features else []))
        return Health.of(self.source, propensities, floor, len(known) - len(Vocabulary.of(*shown)))


def _with_risks(
    evidence: Evidence,
    exposure: _Exposure,
    rows: Interactions,
    scores: pd.DataFrame,
    labels: list[str],
    comparison: Comparison,
) -> Evidence:
    problem, share = exposure.problem, len(rows) / exposure.logged_rows
    users, items = problem.users.encode(rows.users), problem.items.encode(rows.items)
    known = (users != UNKNOWN) & (items != UNKNOWN)
    if not known.any():
        return evidence
    chances = share * exposure.per_row(rows)[known]
    logged = Logged(users[known], items[known], problem.shape, chances, problem.exposable)
    draws = resample(len(problem.users))
    losses = {
        m: log_losses(rows.targets, scores[score_column(m)].to_numpy())[known] for m in labels
    }
    risks = {
        label: {name: risk.estimate() for name, risk in logged.risks(loss, draws).items()}
        for label, loss in losses.items()
    }
    warnings = evidence.warnings + [note for note in [logged.warning] if note]
    evidence = replace(evidence, risks=risks, warnings=warnings)
    pair = [str(comparison.verdict.method), str(comparison.verdict.baseline)]
    if not set(pair) <= set(losses):
        return evidence
    better, worse = sorted(pair, key=lambda label: risks[label]["snips"].value)
    gamma = flipping_gamma(losses[worse] - losses[better], share * logged.weights)
    sentence = f"By the weighted log alone, {better} has a lower log loss than {worse}. " + (
        f"Hidden confounding that moves the odds of exposure by a factor of Γ = {gamma:.2f} could "
        "reverse that."
        if gamma
        else "No hidden confounding could reverse that."
    )
    return replace(evidence, sensitivity=Sensitivity(better, worse, gamma, sentence))
