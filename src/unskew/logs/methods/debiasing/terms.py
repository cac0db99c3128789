"""The losses that recipes combine, named as in Li et al. (NeurIPS 2023).

A mean over D of f(o) is computed as the mean of f(0) over sampled pairs, plus what the logged
pairs add to it, f(1) − f(0). That is unbiased, and needs no test of whether a pair is logged.
"""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from unskew.logs.methods.debiasing.batch import Batch, Head, Pairs, Supposed
from unskew.logs.methods.debiasing.term import Term, trains

_TINY = 1e-6

# Risks


@trains(Head.OUTCOME)
def naive(batch: Batch) -> Tensor:
    """mean_B e"""
    return batch.log.mean(batch.log.error)


@trains(Head.OUTCOME)
def uniform(batch: Batch) -> Tensor:
    """L_U = mean_U e"""
    return batch.random.mean(batch.random.error)


@trains(Head.OUTCOME)
def random_rows(batch: Batch) -> Tensor:
    """Σ_U e / |B|. At weight 1 a random row counts like a logged one, however few there are."""
    return batch.random.error.sum() / batch.log.size


@trains(Head.OUTCOME)
def pooled(batch: Batch) -> Tensor:
    """The mean of e over B and U together."""
    return (batch.log.error.sum() + batch.random.error.sum()) / (batch.log.size + batch.random.size)


@trains(Head.OUTCOME)
def eib(batch: Batch) -> Tensor:
    """mean_D [o·e + (1 − o)·ê]"""
    return _doubly_robust(batch, 1.0)


@trains(Head.OUTCOME)
def ips(batch: Batch) -> Tensor:
    """L_B = mean_D o·e / p̃"""
    return batch.log.over_all_pairs(batch.log.error * batch.log.weight)


@trains(Head.OUTCOME, of_total=lambda sums: sums[0] / sums[1])
def snips(batch: Batch) -> Tensor:
    """Σ_B (e / p̂) / Σ_B (1 / p̂)"""
    return torch.stack([ips.sums(batch), batch.log.over_all_pairs(batch.log.weight)])


@trains(Head.OUTCOME)
def dr(batch: Batch) -> Tensor:
    """L_B = mean_D [ẽ + o·(e − ẽ) / p̃]"""
    return _doubly_robust(batch, batch.log.weight)


@trains(Head.OUTCOME)
def tempered_ips(batch: Batch) -> Tensor:
    """mean_D g·o·e / p̃, where g is the pair's emphasis.

    Undoing the label's effect on exposure removes bias. Undoing popularity only adds variance, as
    long as the model can fit popular and rare items alike, and g takes that part back.
    """
    log = batch.log
    return log.over_all_pairs(log.emphasis * log.error * log.weight)


@trains(Head.OUTCOME)
def tempered_dr(batch: Batch) -> Tensor:
    """mean_D g·[ẽ + o·(e − ẽ) / p̃]"""
    log = batch.log
    return _doubly_robust(batch, log.emphasis * log.weight, batch.anywhere.emphasis)


@trains(Head.OUTCOME)
def robust_ips(batch: Batch) -> Tensor:
    """mean_D o·w·e, with w within a factor Γ of the nominal odds."""
    return batch.log.over_all_pairs(batch.log.error * batch.log.bounded_weight)


@trains(Head.OUTCOME)
def robust_dr(batch: Batch) -> Tensor:
    """mean_D [ê + o·w·(e − ê)], with the same w."""
    return _doubly_robust(batch, batch.log.bounded_weight)


def _doubly_robust(batch: Batch, weight: Tensor | float, emphasis: Tensor | None = None) -> Tensor:
    log, anywhere = batch.log, batch.anywhere
    errors = anywhere.error_if(anywhere.imputed)
    imputed = anywhere.over_all_pairs(errors if emphasis is None else emphasis * errors)
    return imputed + log.over_all_pairs(log.error_beyond(log.imputed) * weight)


# Exposure and imputation


@trains(Head.PROPENSITY)
def exposure(batch: Batch) -> Tensor:
    """L_CTR = mean_D ℓ(o, p̂)"""
    log, anywhere = batch.log, batch.anywhere
    unlogged = anywhere.over_all_pairs(softplus(anywhere.logit(Head.PROPENSITY)))
    return unlogged - log.over_all_pairs(log.logit(Head.PROPENSITY))


@trains(Head.OUTCOME, Head.PROPENSITY_RESIDUAL)
def joint(batch: Batch) -> Tensor:
    """L_CTCVR = mean_D ℓ(o·r, p̃·r̂)"""

    def logged_and_positive(pairs: Pairs) -> Tensor:
        return (pairs.exposure_if_positive * pairs.prediction).clamp(_TINY**3, 1 - _TINY)

    log, anywhere = batch.log, batch.anywhere
    otherwise = anywhere.over_all_pairs(torch.log1p(-logged_and_positive(anywhere)))
    return -otherwise - log.over_all_pairs(log.labels * logged_and_positive(log).logit())


@trains(Head.IMPUTATION)
def imputation(batch: Batch) -> Tensor:
    """L_IMP = mean_B (e − ê)² / p̂, with the nominal ê and p̂."""
    return batch.log.mean(_missed(batch.log) / batch.log.nominal_propensity)


@trains(Head.IMPUTATION)
def imputation_over_all_pairs(batch: Batch) -> Tensor:
    """mean_D o·(e − ê)² / p̂. On this scale it does not swamp the risk in tables that they share."""
    return batch.log.over_all_pairs(_missed(batch.log) * batch.log.weight)


@trains(Head.IMPUTATION)
def corrected_imputation(batch: Batch) -> Tensor:
    """mean_B g·(e − ê)² / p̃"""
    return batch.log.mean(_missed(batch.log) * batch.log.emphasis * batch.log.weight)


@trains(Head.IMPUTATION)
def least_variance(batch: Batch) -> Tensor:
    """mean_B (e − ê)² (1 − p̂) / p̂², which is DR's variance."""
    propensity = batch.log.nominal_propensity
    return batch.log.mean(_missed(batch.log) * (1 - propensity) / propensity.square())


def _missed(log: Pairs) -> Tensor:
    return log.error_beyond(log.logit(Head.IMPUTATION).sigmoid()).square()


@trains(Head.PROPENSITY, of_total=lambda sums: (sums[1] - sums[0] * sums[2]).square())
def stability(batch: Batch) -> Tensor:
    """[mean_D (1 − o / p̂)(ê − mean_D ê)]²"""
    log, anywhere = batch.log, batch.anywhere
    mean = anywhere.over_all_pairs(anywhere.error_if(anywhere.imputed))
    weighted = log.over_all_pairs(log.error_if(log.imputed) * log.weight)
    return torch.stack([mean, weighted, log.over_all_pairs(log.weight)])


# Learning from the random sample


@trains(Head.TEACHER)
def teaching(batch: Batch) -> Tensor:
    """mean_U ℓ(r, teacher)"""
    return batch.random.mean(_teachers_errors(batch.random))


@trains(Head.TEACHER)
def twin(batch: Batch) -> Tensor:
    """Σ_U ℓ(r, teacher) / |B|"""
    return _teachers_errors(batch.random).sum() / batch.log.size


def _teachers_errors(random: Pairs) -> Tensor:
    return softplus(random.logit(Head.TEACHER)) - random.labels * random.logit(Head.TEACHER)


@trains(Head.OUTCOME)
def distillation(batch: Batch) -> Tensor:
    """mean_B ℓ(teacher, r̂)"""
    return batch.log.mean(batch.log.error_if(batch.log.logit(Head.TEACHER).sigmoid()))


@trains(Head.OUTCOME)
def alignment(batch: Batch) -> Tensor:
    """‖V_B − V_U‖₁ / |B|, between the outcome's item vectors and the teacher's."""
    distance = (batch.item_vectors(Head.OUTCOME) - batch.item_vectors(Head.TEACHER)).abs().sum()
    return distance * (len(batch.log.labels) / batch.log.size**2)


@trains(Head.OUTCOME)
def reweighted(batch: Batch) -> Tensor:
    """mean_B w₁·e"""
    return batch.log.mean(batch.log.logit(Head.WEIGHT).exp() * batch.log.error)


@trains(Head.OUTCOME)
def pseudo_labelled(batch: Batch) -> Tensor:
    """mean_D w₂·ℓ(m, r̂), where w₂ and m see the label, or that there is none."""

    def losses(pairs: Pairs, supposed: Supposed) -> Tensor:
        weight = pairs.logit(Head.IMPUTATION_WEIGHT, supposed).exp()
        return weight * pairs.error_if(pairs.logit(Head.IMPUTATION, supposed).sigmoid())

    log, anywhere = batch.log, batch.anywhere
    unlogged = anywhere.over_all_pairs(losses(anywhere, "unlogged"))
    return unlogged + log.over_all_pairs(losses(log, "as_logged") - losses(log, "unlogged"))


# Balancing. Weights are exp(logit) over their mean, so each term also sums that mean.


@trains(Head.OUTCOME, of_total=lambda sums: sums[0] / sums[1])
def balanced_ips(batch: Batch) -> Tensor:
    """mean_D o·w·e / p̂"""
    return _tilted_log(batch.log, batch.log.error)


@trains(Head.OUTCOME, of_total=lambda sums: sums[0] / sums[1] + sums[2] / sums[3])
def balanced_dr(batch: Batch) -> Tensor:
    """mean_D [w₂·ê + o·w₁·(e − ê) / p̂]"""
    log, anywhere = batch.log, batch.anywhere
    tilt = anywhere.logit(Head.IMPUTATION_WEIGHT).exp()
    imputed = anywhere.mean(torch.stack([tilt * anywhere.error_if(anywhere.imputed), tilt]))
    return torch.cat([imputed, _tilted_log(log, log.error_beyond(log.imputed))])


def _tilted_log(log: Pairs, errors: Tensor) -> Tensor:
    tilt = log.logit(Head.WEIGHT).exp()
    return torch.stack([log.over_all_pairs(tilt * errors * log.weight), log.mean(tilt)])


def _divergence(sums: Tensor) -> Tensor:
    return sums[0] / sums[1] - sums[1].log()


def _w_log_w(pairs: Pairs, head: Head) -> Tensor:
    tilt = pairs.logit(head).exp()
    return pairs.mean(torch.stack([tilt * pairs.logit(head), tilt]))


@trains(Head.WEIGHT, of_total=_divergence)
def evenness(batch: Batch) -> Tensor:
    """mean_B w₁ log w₁"""
    return _w_log_w(batch.log, Head.WEIGHT)


@trains(Head.IMPUTATION_WEIGHT, of_total=_divergence)
def imputed_evenness(batch: Batch) -> Tensor:
    """mean_D w₂ log w₂"""
    return _w_log_w(batch.anywhere, Head.IMPUTATION_WEIGHT)


# Consistency


def consistency(risk: Term, *heads: Head) -> Term:
    """d = (L_B − L_U)²: the corrected log and the random sample should tell the same risk."""

    def both(batch: Batch) -> Tensor:
        on_random = batch.witness.mean(batch.witness.error)
        return torch.cat([risk.sums(batch).reshape(-1), on_random[None]])

    def squared_gap(sums: Tensor) -> Tensor:
        return (risk.of_total(sums[:-1].squeeze(0)) - sums[-1]).square()

    return Term("consistency", both, frozenset(heads), squared_gap)


def _standardised_gaps(means: Tensor) -> Tensor:
    weighted, label_blind, missed_in_log, missed_in_sample, positives = means
    gaps = torch.cat([weighted - label_blind, missed_in_log - missed_in_sample])
    return gaps.square().sum() / (2 * (positives[0] * (1 - positives[0])).clamp(min=0.01))


@trains(Head.LABEL_RESIDUAL, of_total=_standardised_gaps)
def moments(batch: Batch) -> Tensor:
    """Six conditions on the weighted log, for φ = 1, popularity and activity.

    Weighting by label should leave its mean of φ as it is, and bring its mean of (r − r̂)·φ to that
    of random rows which r̂ has not seen. This is a log-likelihood per random row, so the head's
    prior shrinks the correction when those are few.
    """
    log, witness = batch.log, batch.witness
    weighted = log.covariates * (log.emphasis * log.weight)
    return torch.stack(
        [
            log.over_all_pairs(weighted),
            log.over_all_pairs(log.covariates * (log.emphasis * log.label_blind_weight)),
            log.over_all_pairs(weighted * (log.labels - log.prediction)),
            witness.mean(witness.covariates * (witness.labels - witness.prediction)),
            witness.mean(witness.covariates * witness.labels),
        ]
    )
