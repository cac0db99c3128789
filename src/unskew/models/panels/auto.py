"""`auto` for tables and series: a blend of unlike members, each bagged over folds.

Each fold's members stop on the rows that the fold leaves out, and score them. Those scores set
the weights and the calibration.
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field
from scipy.special import expit, logit

from unskew.config import Config
from unskew.data.panel_profile import PanelProfile
from unskew.data.panel_splits import deal
from unskew.models import storage
from unskew.models.model import Stored
from unskew.models.panels import predictor
from unskew.models.panels.predictor import Fitted, Predictor, Problem
from unskew.progress import Progress, prefixed
from unskew.stats.blending import blend_weights
from unskew.stats.calibration import platt

if TYPE_CHECKING:
    from unskew.models.method import Arm
    from unskew.training.search import Guess

_FOLDS = 5
_LEAST_WEIGHT = 0.02
"""A member with less is not worth storing and running."""


class AutoSettings(Config):
    budget: float = Field(300, gt=0)


@dataclass(frozen=True, eq=False)
class Blend(Predictor):
    members: Sequence[Predictor]
    weights: Sequence[float]
    calibration: Sequence[float] | None
    """The slope and intercept of a probability's logit."""

    def __call__(self, values: np.ndarray) -> np.ndarray:
        blend = sum(
            w * member(values) for w, member in zip(self.weights, self.members, strict=True)
        )
        if self.calibration is None:
            return np.asarray(blend)
        return expit(self.calibration[0] * _logits(blend) + self.calibration[1])

    def stored(self) -> Stored:
        members, arrays = [], dict[str, np.ndarray]()
        for at, member in enumerate(self.members):
            facts, own = member.stored()
            members.append(facts)
            arrays |= storage.grouped(str(at), own)
        facts = {"members": members, "weights": self.weights, "calibration": self.calibration}
        return {"kind": "auto"} | facts, arrays


def restored(
    facts: Mapping[str, Any], arrays: dict[str, np.ndarray], profile: PanelProfile
) -> Blend:
    members = [
        predictor.restored(str(at), m, arrays, profile) for at, m in enumerate(facts["members"])
    ]
    return Blend(members, facts["weights"], facts["calibration"])


class AutoLearner:
    def __init__(self, problem: Problem, settings: AutoSettings, members: Sequence["Arm"]) -> None:
        self._problem, self._members = problem, members

    def guesses(self) -> "dict[str, Guess]":
        return {}

    def attempt(
        self, settings: AutoSettings, progress: Progress, stop_at: int | None = None
    ) -> Fitted:
        bags, scores, targets = self._cross_fit(settings.budget, progress)
        binary = self._problem.profile.binary
        weights = blend_weights(scores, targets, probabilities=binary)
        weights[weights < _LEAST_WEIGHT] = 0
        weights /= weights.sum()
        kept = [
            (member, float(weight / len(bag)))
            for bag, weight in zip(bags.values(), weights, strict=True)
            for member in bag
            if weight
        ]
        calibration = platt(_logits(scores @ weights), targets) if binary else None
        shares = ", ".join(f"{name} {w:.0%}" for name, w in zip(bags, weights, strict=True))
        folds = len(next(iter(bags.values())))
        notes = [f"It blends {shares}, each the mean of {folds} fit{'s' * (folds > 1)}."]
        if len(bags) < len(self._members) or len(targets) < len(self._problem.rows):
            notes.append(f"Its budget of {settings.budget:g} seconds cut it short.")
        return Fitted(Blend([m for m, _ in kept], [w for _, w in kept], calibration), notes=notes)

    def _cross_fit(
        self, budget: float, progress: Progress
    ) -> tuple[dict[str, list[Predictor]], np.ndarray, np.ndarray]:
        """The first member's first fit always runs. Anything else starts only if it should fit."""
        problem, started = self._problem, time.monotonic()
        folds = min(_FOLDS, problem.rows.rows["group"].nunique())
        share = (problem.rows.rows["group"].nunique() // folds) / problem.rows.rows[
            "group"
        ].nunique()
        part = deal(problem.rows, [share] * (folds - 1), problem.seed)
        members, bags, scores, targets = list(self._members), dict[str, list[Predictor]](), [], []
        for fold in range(folds):
            if fold and (time.monotonic() - started) * (fold + 1) / fold > budget:
                break
            rows, held = problem.rows[part != fold], problem.rows[part == fold]
            one = replace(problem, rows=rows, validation=held, seed=problem.seed + fold)
            for at, arm in enumerate(members):
                if at and not fold and (time.monotonic() - started) * (at + 2) / at > budget:
                    del members[at:]
                    break
                watch = prefixed(progress, f"fold {fold + 1} of {folds}, {arm.label}")
                bags.setdefault(arm.label, []).append(_fit(arm, one, watch))
            scores.append(np.column_stack([bag[-1](held.values) for bag in bags.values()]))
            targets.append(held.targets)
        return bags, np.concatenate(scores), np.concatenate(targets)


def _fit(arm: "Arm", problem: Problem, progress: Progress) -> Predictor:
    """Early stopping and averaging do a search's work here, so a penalty stays at its guess."""
    learner = arm.method.learner(problem, arm.settings)
    guesses = {name: g.start for name, g in learner.guesses().items() if name not in arm.fixed}
    return learner.attempt(arm.settings.updated(guesses), progress).predictor


def _logits(probabilities: Any) -> np.ndarray:
    return logit(np.clip(probabilities, 1e-6, 1 - 1e-6))
