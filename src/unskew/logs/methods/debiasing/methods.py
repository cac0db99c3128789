"""Turn a recipe into methods that can be fitted."""

from collections.abc import Iterator
from functools import partial

from unskew.core.method import Access, Method, network_device_bytes
from unskew.logs.data.observations import Feedback
from unskew.logs.methods.debiasing.batch import Head
from unskew.logs.methods.debiasing.blocks import ROWS_PER_BLOCK
from unskew.logs.methods.debiasing.learner import RecipeLearner
from unskew.logs.methods.debiasing.recipe import Recipe
from unskew.logs.methods.debiasing.settings import RecipeSettings, settings_class
from unskew.logs.methods.learner import IndexedScorer
from unskew.logs.methods.problem import LogProblem

_BYTES_PER_PARAMETER = 24
_BYTES_PER_PAIR = 50
_BYTES_PER_TERM_AND_PAIR = 20


def methods_of(recipe: Recipe) -> Iterator[Method[LogProblem, IndexedScorer]]:
    """Yield the recipe as a method, first without Sparsity Normalization and then with it."""
    for name, normalised in (recipe.name, False), (f"{recipe.name}-sn", True):
        yield Method(
            name=name,
            settings=settings_class(recipe.weights, normalised),
            learner=partial(RecipeLearner, recipe),
            bytes_needed=partial(_bytes_needed, recipe),
            device_bytes=network_device_bytes(partial(_bytes_needed, recipe)),
            memory_settings="rank, nuisance_rank or sample_ratio",
            access=partial(_access, recipe),
            is_baseline=recipe.simple and not normalised,
            defaults=recipe.defaults,
        )


def _access(recipe: Recipe, settings: RecipeSettings) -> Access:
    # Naive Bayes takes the overall share of positives from the random sample.
    if settings.propensity == "naive-bayes" and Head.PROPENSITY in recipe.heads:
        return Access.LOG_AND_RANDOM
    return recipe.access


def _bytes_needed(recipe: Recipe, problem: LogProblem, settings: RecipeSettings) -> float:
    """Estimate the peak memory of a fit: the tables, the pairs, and one block's temporaries."""
    parameters_per_id = settings.rank + 1 + (len(recipe.heads) - 1) * (settings.nuisance_rank + 1)
    if settings.backbone == "neural":
        parameters_per_id += 2 * settings.hidden
    n_parameters = parameters_per_id * sum(problem.shape)
    if recipe.cross_fitted:
        n_parameters *= 2

    n_rows = len(problem.log)
    if problem.context.kind is Feedback.POSITIVES:
        n_rows *= 1 + settings.negatives
    n_pairs = n_rows * (1 + settings.sample_ratio) + len(problem.context.unclicked or ())
    n_block_pairs = min(n_pairs, 2 * ROWS_PER_BLOCK[problem.device.type])

    return (
        _BYTES_PER_PARAMETER * n_parameters
        + _BYTES_PER_PAIR * n_pairs
        + _BYTES_PER_TERM_AND_PAIR * len(recipe.weights) * n_block_pairs
    )
