"""The propensities of a split's logged rows, for its diagnostics."""

from dataclasses import dataclass

import numpy as np

from unskew.core.design import Design
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.profile import LogProfile
from unskew.logs.data.splits import LogSplit
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary
from unskew.logs.diagnostics.propensities import PropensitySummary
from unskew.logs.methods.debiasing.nominal import nominal_propensities
from unskew.logs.methods.debiasing.propensities import resolve_source
from unskew.logs.methods.debiasing.settings import RecipeSettings
from unskew.logs.methods.problem import LogProblem
from unskew.stats.ips_risk import IpsRisk
from unskew.training.hardware import choose_device


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The logged rows that no model has seen."""

    part: str
    """Their name among the split's parts."""
    share: float
    """Their share of the full log."""
    known: np.ndarray
    """A mask of those whose ids training saw. Only these are in `logged`."""
    estimator: IpsRisk


class Exposure:
    """Propensities as the featured method estimates them or, failing that, the first recipe."""

    def __init__(self, design: Design, split: LogSplit, featured: str | None) -> None:
        training = split.training
        self._settings = _recipe_settings(design, featured)
        self.problem = LogProblem(
            training.log,
            training.random,
            None,
            LogProfile.of(training.log),
            design.seeds[0],
            choose_device(design.local_device, len(training.log)),
            training.context,
        )
        self.source = resolve_source(self._settings.propensity, self.problem)
        self._training_propensities = nominal_propensities(self.problem, self._settings)
        self._part = "logged_test" if split.tested_on == "random" else "test"
        self._held_out = split.parts().get(self._part)
        self._logged_rows = len(training.with_validation_rows().log) + len(self._held_out or ())

    def per_row(self, rows: Interactions) -> np.ndarray:
        """Return each row's propensity. Repeats share their pair's weight, unless it was logged."""
        propensities = self._pair_propensities(rows)
        if self.source == "logged":
            return propensities
        _, pair, repeats = np.unique(rows.pair_keys(), return_inverse=True, return_counts=True)
        return propensities * repeats[pair]

    def held_out(self) -> HeldOut | None:
        """Return the held-out logged rows, or None if none has a known user and item."""
        rows = self._held_out
        if rows is None:
            return None
        problem = self.problem
        users = problem.users.encode(rows.users)
        items = problem.items.encode(rows.items)
        known = (users != UNKNOWN) & (items != UNKNOWN)
        if not known.any():
            return None

        # To be among these rows, a pair had to be logged and then held out.
        share = len(rows) / self._logged_rows
        propensities = share * self.per_row(rows)[known]
        risk = IpsRisk(users[known], items[known], problem.shape, propensities, problem.exposable)
        return HeldOut(self._part, share, known, risk)

    def health(self, random: Interactions | None) -> PropensitySummary:
        """Summarise the training rows' propensities, and count the items never shown."""
        problem = self.problem
        context = problem.context
        propensities = self._pair_propensities(problem.log)
        # Training clips on its own scale, so its floor is converted to this one.
        scale = np.median(propensities) / np.median(self._training_propensities(problem.log))
        floor = scale * problem.density / self._settings.max_weight

        shown = [rows.items for rows in (problem.log, context.unclicked) if rows]
        catalogue = list(shown)
        if random:
            catalogue.append(random.items)
        if context.item_features:
            catalogue.append(context.item_features.ids)
        never_shown = len(Vocabulary.of(*catalogue)) - len(Vocabulary.of(*shown))
        return PropensitySummary.of(self.source, propensities, floor, never_shown)

    def _pair_propensities(self, rows: Interactions) -> np.ndarray:
        """Return each pair's probability of being in the full log, of which training saw a part."""
        if self.source == "logged":
            return rows.extras["propensity"]
        in_training = self._training_propensities(rows)
        return (in_training * self._logged_rows / len(self.problem.log)).clip(max=1)


def _recipe_settings(design: Design, featured: str | None) -> RecipeSettings:
    featured_first = sorted(design.candidates, key=lambda candidate: candidate.label != featured)
    for candidate in featured_first:
        if isinstance(candidate.settings, RecipeSettings):
            return candidate.settings
    return RecipeSettings()
