"""The nominal propensities that a recipe would train with, for diagnostics."""

from collections.abc import Callable

import numpy as np

from unskew.logs.data.interactions import Interactions
from unskew.logs.methods.debiasing import propensities, terms
from unskew.logs.methods.debiasing.batch import Head
from unskew.logs.methods.debiasing.learner import RecipeLearner, scorer_of
from unskew.logs.methods.debiasing.recipe import Phase, Recipe
from unskew.logs.methods.debiasing.recipes import PROPENSITIES
from unskew.logs.methods.debiasing.settings import RecipeSettings, settings_of
from unskew.logs.methods.problem import LogProblem
from unskew.training.cpu import tuned_cpu

_RECIPE = Recipe("propensities", [Phase({terms.ips: 1})], [PROPENSITIES])
_RELEVANT = {"propensity", "nuisance_rank", "feature_scale", "sample_ratio", "backbone", "hidden"}


def nominal_propensities(
    problem: LogProblem, like: RecipeSettings
) -> Callable[[Interactions], np.ndarray]:
    """Each row's chance of being in the problem's log, before clipping."""
    if formula := propensities.GIVEN.get(propensities.resolve(like.propensity, problem)):
        return lambda rows: formula(problem, rows)
    settings = settings_of(_RECIPE.weights, normalised=False)(**like.model_dump(include=_RELEVANT))
    with tuned_cpu():
        network = RecipeLearner(_RECIPE, problem, settings).warmed_up[Head.PROPENSITY].ids
    assert network
    scorer = scorer_of([network()])
    return lambda rows: scorer(problem.users.encode(rows.users), problem.items.encode(rows.items))
