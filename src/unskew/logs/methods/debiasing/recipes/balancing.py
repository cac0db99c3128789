"""Balancing: reweight IPS or DR until its risk equals that on the random sample.

Of the weights that achieve this, the most even are chosen, by minimising Σ w log w. A weight is
exp(logit) divided by its mean over all blocks, so each term also returns its part of that mean.

Li et al., "Balancing Unobserved Confounding with a Few Unbiased Ratings in Debiased
Recommendations", WWW 2023.
"""

import torch
from torch import Tensor

from unskew.core.method import Access
from unskew.logs.methods.debiasing.batch import Batch, Head, Pairs
from unskew.logs.methods.debiasing.recipe import Phase, Recipe
from unskew.logs.methods.debiasing.recipes.doubly_robust import FIT_IMPUTATION
from unskew.logs.methods.debiasing.recipes.ips import FIT_PROPENSITIES
from unskew.logs.methods.debiasing.recipes.residual import consistency
from unskew.logs.methods.debiasing.term import trains


def _balanced_ips_sums(log: Pairs, errors: Tensor) -> Tensor:
    """Return the IPS mean of `errors` under unnormalised weights, and the weights' mean."""
    raw_weight = log.logit(Head.WEIGHT).exp()
    weighted_error = log.over_all_pairs(raw_weight * errors * log.weight)
    return torch.stack([weighted_error, log.mean(raw_weight)])


@trains(Head.OUTCOME, of_total=lambda sums: sums[0] / sums[1])
def balanced_ips(batch: Batch) -> Tensor:
    """The IPS risk under balancing weights: mean_D o·w·e / p̂."""
    return _balanced_ips_sums(batch.log, batch.log.error)


@trains(Head.OUTCOME, of_total=lambda sums: sums[0] / sums[1] + sums[2] / sums[3])
def balanced_dr(batch: Batch) -> Tensor:
    """The DR risk under balancing weights: mean_D [w₂·ê + o·w₁·(e − ê) / p̂]."""
    log = batch.log
    anywhere = batch.anywhere

    raw_weight = anywhere.logit(Head.IMPUTATION_WEIGHT).exp()
    imputed_errors = raw_weight * anywhere.error_if(anywhere.imputed)
    imputed_sums = anywhere.mean(torch.stack([imputed_errors, raw_weight]))

    correction_sums = _balanced_ips_sums(log, log.error_beyond(log.imputed))
    return torch.cat([imputed_sums, correction_sums])


def _entropy_sums(pairs: Pairs, head: Head) -> Tensor:
    """Return the means of v·log v and of v, for the unnormalised weights v."""
    raw_weight = pairs.logit(head).exp()
    return pairs.mean(torch.stack([raw_weight * pairs.logit(head), raw_weight]))


def _negative_entropy(sums: Tensor) -> Tensor:
    """Return mean w·log w for w = v / mean v, given `_entropy_sums`."""
    return sums[0] / sums[1] - sums[1].log()


@trains(Head.WEIGHT, of_total=_negative_entropy)
def evenness(batch: Batch) -> Tensor:
    """The negative entropy of the logged pairs' weights: mean_B w₁ log w₁."""
    return _entropy_sums(batch.log, Head.WEIGHT)


@trains(Head.IMPUTATION_WEIGHT, of_total=_negative_entropy)
def imputed_evenness(batch: Batch) -> Tensor:
    """The negative entropy of the imputed errors' weights: mean_D w₂ log w₂."""
    return _entropy_sums(batch.anywhere, Head.IMPUTATION_WEIGHT)


BAL_IPS = Recipe(
    "bal-ips",
    phases=[
        Phase({evenness: 1, consistency(balanced_ips, Head.WEIGHT): 10}),
        Phase({balanced_ips: 1}),
    ],
    warm_up=[FIT_PROPENSITIES],
    access=Access.LOG_AND_RANDOM,
)

BAL_DR = Recipe(
    "bal-dr",
    phases=[
        FIT_IMPUTATION,
        Phase(
            {
                evenness: 1,
                imputed_evenness: 1,
                consistency(balanced_dr, Head.WEIGHT, Head.IMPUTATION_WEIGHT): 10,
            }
        ),
        Phase({balanced_dr: 1}),
    ],
    warm_up=[FIT_PROPENSITIES],
    access=Access.LOG_AND_RANDOM,
)
