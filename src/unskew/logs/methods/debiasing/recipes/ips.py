"""Inverse propensity scoring (IPS), and its self-normalised form (SNIPS).

Each logged error is divided by the probability that its pair was logged. With the true
propensities, that is an unbiased estimate of the mean error over all pairs.

Schnabel et al., "Recommendations as Treatments: Debiasing Learning and Evaluation", ICML 2016.
"""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from unskew.logs.methods.debiasing.batch import Batch, Head
from unskew.logs.methods.debiasing.recipe import Phase, Recipe
from unskew.logs.methods.debiasing.term import trains


@trains(Head.PROPENSITY)
def exposure(batch: Batch) -> Tensor:
    """The propensity model's cross-entropy: L_CTR = mean_D ℓ(o, p̂)."""
    log = batch.log
    anywhere = batch.anywhere
    # For a logit z, the cross-entropy is softplus(z) − o·z.
    if_unlogged = anywhere.over_all_pairs(softplus(anywhere.logit(Head.PROPENSITY)))
    return if_unlogged - log.over_all_pairs(log.logit(Head.PROPENSITY))


@trains(Head.OUTCOME)
def ips(batch: Batch) -> Tensor:
    """The IPS risk: L_B = mean_D o·e / p̃."""
    return batch.log.over_all_pairs(batch.log.error * batch.log.weight)


@trains(Head.OUTCOME, of_total=lambda sums: sums[0] / sums[1])
def snips(batch: Batch) -> Tensor:
    """The self-normalised IPS risk: Σ_B (e / p̂) / Σ_B (1 / p̂)."""
    weighted_error = ips.sums(batch)
    total_weight = batch.log.over_all_pairs(batch.log.weight)
    return torch.stack([weighted_error, total_weight])


FIT_PROPENSITIES = Phase({exposure: 1})

IPS = Recipe("ips", phases=[Phase({ips: 1})], warm_up=[FIT_PROPENSITIES])

SNIPS = Recipe("snips", phases=[Phase({snips: 1})], warm_up=[FIT_PROPENSITIES])
