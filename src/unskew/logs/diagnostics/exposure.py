"""How likely each logged row of a split was to be logged."""

from dataclasses import dataclass

import numpy as np

from unskew.core.design import Design
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.profile import LogProfile
from unskew.logs.data.splits import LogSplit
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary
from unskew.logs.diagnostics.propensities import Health
from unskew.logs.methods.debiasing.nominal import nominal_propensities
from unskew.logs.methods.debiasing.propensities import resolve
from unskew.logs.methods.debiasing.settings import RecipeSettings
from unskew.logs.methods.problem import LogProblem
from unskew.stats.off_policy import IpsRisk
from unskew.training.hardware import resolve_device


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The logged rows that no model has seen."""

    part: str
    share: float
    """Of the whole log."""
    known: np.ndarray
    """Which of them have ids that training saw. Only those are in `logged`."""
    logged: IpsRisk


class Exposure:
    """By the propensities of the featured method or, failing that, of the first recipe."""

    def __init__(self, design: Design, split: LogSplit, featured: str | None) -> None:
        candidates = sorted(design.candidates, key=lambda candidate: candidate.label != featured)
        recipes = (
            candidate.settings
            for candidate in candidates
            if isinstance(candidate.settings, RecipeSettings)
        )
        self._settings, training = next(recipes, RecipeSettings()), split.training
        rows = training.log, training.random, None, LogProfile.of(training.log)
        device = resolve_device(design.device)
        self.problem = LogProblem(*rows, design.seeds[0], device, training.context)
        self.source = resolve(self._settings.propensity, self.problem)
        self._in_training = nominal_propensities(self.problem, self._settings)
        self._part = "logged_test" if split.tested_on == "random" else "test"
        self._held_out = split.parts().get(self._part)
        self._logged_rows = len(training.with_validation_rows().log) + len(self._held_out or ())

    def per_row(self, rows: Interactions) -> np.ndarray:
        """Repeats divide their pair's weight, unless each came with its own propensity."""
        _, pair, repeats = np.unique(rows.pair_keys(), return_inverse=True, return_counts=True)
        return self._chances(rows) * (1 if self.source == "logged" else repeats[pair])

    def held_out(self) -> HeldOut | None:
        problem, rows = self.problem, self._held_out
        if rows is None:
            return None
        users, items = problem.users.encode(rows.users), problem.items.encode(rows.items)
        known, share = (users != UNKNOWN) & (items != UNKNOWN), len(rows) / self._logged_rows
        chances = share * self.per_row(rows)[known]
        logged = IpsRisk(users[known], items[known], problem.shape, chances, problem.exposable)
        return HeldOut(self._part, share, known, logged) if known.any() else None

    def health(self, random: Interactions | None) -> Health:
        problem, chances = self.problem, self._chances(self.problem.log)
        scale = np.median(chances) / np.median(self._in_training(problem.log))
        floor = scale * problem.density / self._settings.max_weight
        shown = [rows.items for rows in (problem.log, problem.context.unclicked) if rows]
        features = problem.context.item_features
        others = ([random.items] if random else []) + ([features.ids] if features else [])
        never_shown = len(Vocabulary.of(*shown, *others)) - len(Vocabulary.of(*shown))
        return Health.of(self.source, chances, floor, never_shown)

    def _chances(self, rows: Interactions) -> np.ndarray:
        """Of being in the whole log, of which training saw a part."""
        if self.source == "logged":
            return rows.extras["propensity"]
        return (self._in_training(rows) * self._logged_rows / len(self.problem.log)).clip(max=1)
