"""The nominal propensities that a recipe would train with, for diagnostics."""

from collections.abc import Callable
from functools import partial

import numpy as np

from unskew.logs.data.interactions import Interactions
from unskew.logs.methods.debiasing import propensities
from unskew.logs.methods.debiasing.batch import Head
from unskew.logs.methods.debiasing.learner import RecipeLearner, mean_scorer
from unskew.logs.methods.debiasing.recipes.ips import IPS
from unskew.logs.methods.debiasing.settings import RecipeSettings, settings_class
from unskew.logs.methods.problem import LogProblem
from unskew.training.cpu import tuned_cpu

_PROPENSITY_SETTINGS = {
    "propensity",
    "nuisance_rank",
    "feature_scale",
    "sample_ratio",
    "backbone",
    "hidden",
}


def nominal_propensities(
    problem: LogProblem, settings: RecipeSettings
) -> Callable[[Interactions], np.ndarray]:
    """Return a function that gives each row's probability of being logged, before clipping."""
    formula = propensities.FORMULAS.get(propensities.resolve_source(settings.propensity, problem))
    if formula:
        return partial(formula, problem)

    # Making the learner of IPS runs its warm-up, which fits the propensity head and nothing else.
    relevant_settings = settings.model_dump(include=_PROPENSITY_SETTINGS)
    ips_settings = settings_class(IPS.weights, normalised=False)(**relevant_settings)
    with tuned_cpu():
        learner = RecipeLearner(IPS, problem, ips_settings)
    factorisation = learner.frozen_networks[Head.PROPENSITY].factorisation
    assert factorisation
    scorer = mean_scorer([factorisation()])
    return lambda rows: scorer(problem.users.encode(rows.users), problem.items.encode(rows.items))
