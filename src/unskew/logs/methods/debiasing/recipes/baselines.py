"""Baselines that correct nothing: train on the log, on the random sample, or on both."""

from torch import Tensor

from unskew.core.method import Access
from unskew.logs.methods.debiasing import head_specs
from unskew.logs.methods.debiasing.batch import Batch, Head
from unskew.logs.methods.debiasing.recipe import Phase, Recipe
from unskew.logs.methods.debiasing.term import trains


@trains(Head.OUTCOME)
def naive(batch: Batch) -> Tensor:
    """The mean error on the log: mean_B e."""
    return batch.log.mean(batch.log.error)


@trains(Head.OUTCOME)
def uniform(batch: Batch) -> Tensor:
    """The mean error on the random sample: L_U = mean_U e."""
    return batch.random.mean(batch.random.error)


@trains(Head.OUTCOME)
def pooled(batch: Batch) -> Tensor:
    """The mean error on B and U together."""
    total_error = batch.log.error.sum() + batch.random.error.sum()
    return total_error / (batch.log.size + batch.random.size)


NAIVE = Recipe("naive", phases=[Phase({naive: 1})], simple=True)

UNIFORM = Recipe(
    "uniform",
    phases=[Phase({uniform: 1})],
    access=Access.RANDOM,
    forms={Head.OUTCOME: head_specs.outcome_on_random_rows},
    simple=True,
)

POOLED = Recipe("pooled", phases=[Phase({pooled: 1})], access=Access.LOG_AND_RANDOM, simple=True)
