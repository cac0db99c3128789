"""The losses that recipes combine, named as in Li et al. (NeurIPS 2023).

A mean over D of f(o) is computed as the mean of f(0) over sampled pairs, plus what the logged
pairs add to it, f(1) − f(0). That is unbiased, and needs no test of whether a pair is logged.
"""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from unskew.models.debiasing.batch import Batch, Head, Pairs
from unskew.models.debiasing.recipe import Term, trains

_TINY = 1e-6


@trains(Head.OUTCOME)
def naive(batch: Batch) -> Tensor:
    """mean_B e"""
    return batch.log.mean(batch.log.error)


@trains(Head.OUTCOME)
def uniform(batch: Batch) -> Tensor:
    """L_U = mean_U e"""
    return batch.random.mean(batch.random.error)


@trains(Head.OUTCOME)
def pooled(batch: Batch) -> Tensor:
    """The mean of e over B and U together."""
    return (batch.log.error.sum() + batch.random.error.sum()) / (batch.log.size + batch.random.size)


@trains(Head.OUTCOME)
def ips(batch: Batch) -> Tensor:
    """L_B = mean_D o·e / p̃"""
    log = batch.log
    return log.over_all_pairs(log.error * log.inverse(log.propensity))


@trains(Head.OUTCOME)
def dr(batch: Batch) -> Tensor:
    """L_B = mean_D [ẽ + o·(e − ẽ) / p̃]"""
    log, anywhere = batch.log, batch.anywhere
    imputed = anywhere.over_all_pairs(anywhere.error_if(anywhere.imputed))
    return imputed + log.over_all_pairs(log.error_beyond(log.imputed) * log.inverse(log.propensity))


@trains(Head.PROPENSITY)
def exposure(batch: Batch) -> Tensor:
    """L_CTR = mean_D ℓ(o, p̂)"""
    log, anywhere = batch.log, batch.anywhere
    unlogged = anywhere.over_all_pairs(softplus(anywhere.logit(Head.PROPENSITY)))
    return unlogged - log.over_all_pairs(log.logit(Head.PROPENSITY))


@trains(Head.IMPUTATION)
def imputation(batch: Batch) -> Tensor:
    """L_IMP = mean_B (e − ê)² / p̂, with the nominal ê and p̂."""
    log = batch.log
    missed = log.error_beyond(log.logit(Head.IMPUTATION).sigmoid())
    return log.mean(missed.square() * log.inverse(log.logit(Head.PROPENSITY).sigmoid()))


@trains(Head.OUTCOME, Head.PROPENSITY_RESIDUAL)
def joint(batch: Batch) -> Tensor:
    """L_CTCVR = mean_D ℓ(o·r, p̃·r̂)"""

    def logged_and_positive(pairs: Pairs) -> Tensor:
        return (pairs.propensity * pairs.prediction).clamp(_TINY**3, 1 - _TINY)

    log, anywhere = batch.log, batch.anywhere
    otherwise = anywhere.over_all_pairs(torch.log1p(-logged_and_positive(anywhere)))
    return -otherwise - log.over_all_pairs(log.labels * logged_and_positive(log).logit())


def consistency(risk: Term, *residuals: Head) -> Term:
    """d = (L_B − L_U)²: the corrected log and the random sample should tell the same risk."""

    def gap(batch: Batch) -> Tensor:
        return risk.loss(batch) - uniform.loss(batch)

    return Term("consistency", gap, frozenset(residuals), of_total=torch.square)
