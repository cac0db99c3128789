"""A recipe as something that can be fitted."""

from collections.abc import Iterator
from functools import partial

from unskew.core.method import Access, Method
from unskew.logs.data.observations import Feedback
from unskew.logs.methods.debiasing.batch import Head
from unskew.logs.methods.debiasing.blocks import ROWS_PER_BLOCK
from unskew.logs.methods.debiasing.learner import RecipeLearner
from unskew.logs.methods.debiasing.recipe import Recipe
from unskew.logs.methods.debiasing.settings import RecipeSettings, settings_of
from unskew.logs.methods.learner import IndexedScorer
from unskew.logs.methods.problem import LogProblem


def methods_of(recipe: Recipe) -> Iterator[Method[LogProblem, IndexedScorer]]:
    """The recipe as a method, without Sparsity Normalization and with it."""

    def access(settings: RecipeSettings) -> Access:
        by_label = settings.propensity == "naive-bayes" and Head.PROPENSITY in recipe.heads
        return Access.LOG_AND_RANDOM if by_label else recipe.access

    def bytes_needed(problem: LogProblem, settings: RecipeSettings) -> float:
        width = settings.rank + (len(recipe.heads) - 1) * (settings.nuisance_rank + 1)
        width += 2 * settings.hidden * (settings.backbone == "neural")
        rows = len(problem.log) * (
            1 + settings.negatives * (problem.context.kind is Feedback.POSITIVES)
        )
        pairs = rows * (1 + settings.sample_ratio) + len(problem.context.unclicked or ())
        tables = 24 * (width + 1) * sum(problem.shape) * (1 + recipe.cross_fitted)
        in_a_block = min(pairs, 2 * ROWS_PER_BLOCK[problem.device.type])
        return tables + 50 * pairs + 20 * len(recipe.weights) * in_a_block

    for normalised in (False, True):
        yield Method(
            recipe.name + "-sn" * normalised,
            settings_of(recipe.weights, normalised),
            partial(RecipeLearner, recipe),
            bytes_needed,
            "rank, nuisance_rank or sample_ratio",
            access,
            simple=recipe.simple and not normalised,
            defaults=recipe.defaults,
        )
