"""Res-IPS+ and Res-DR+, unskew's extension of the methods in `residual.py`.

A hidden confounder acts through the outcome, so a residual that cannot see the label can hardly
undo it. These methods differ from the published ones in four ways:

1. A second residual Δr depends on the label: p̃ = σ(logit p̂ + Δp + Δr).
2. Six moment conditions train it, in place of the one consistency condition.
3. The random sample is cross-fitted: the moments use rows that r̂ does not train on.
4. Each pair's loss is multiplied by g = (σ(logit p̂ + Δp) / density)^tempering. Undoing the
   label's effect on exposure removes bias. Undoing popularity only adds variance, as long as the
   model can fit popular and rare items alike, and g takes that part back.
"""

from dataclasses import replace

import torch
from torch import Tensor

from unskew.core.method import Access
from unskew.logs.methods.debiasing import head_specs
from unskew.logs.methods.debiasing.batch import Batch, Head
from unskew.logs.methods.debiasing.head_specs import Dimensions, HeadSpec
from unskew.logs.methods.debiasing.recipe import Phase, Recipe
from unskew.logs.methods.debiasing.recipes.doubly_robust import dr_risk, squared_imputation_error
from unskew.logs.methods.debiasing.recipes.ips import FIT_PROPENSITIES
from unskew.logs.methods.debiasing.recipes.multi_task import joint
from unskew.logs.methods.debiasing.term import trains

# A sample with no positives would otherwise divide the moments by zero.
_MIN_LABEL_VARIANCE = 0.01


@trains(Head.OUTCOME)
def tempered_ips(batch: Batch) -> Tensor:
    """The tempered IPS risk: mean_D g·o·e / p̃."""
    log = batch.log
    return log.over_all_pairs(log.emphasis * log.error * log.weight)


@trains(Head.OUTCOME)
def tempered_dr(batch: Batch) -> Tensor:
    """The tempered DR risk: mean_D g·[ẽ + o·(e − ẽ) / p̃]."""
    log = batch.log
    return dr_risk(batch, log.emphasis * log.weight, batch.anywhere.emphasis)


@trains(Head.IMPUTATION)
def corrected_imputation(batch: Batch) -> Tensor:
    """L_IMP with tempered and corrected weights: mean_B g·(e − ê)² / p̃."""
    log = batch.log
    return log.mean(squared_imputation_error(log) * log.emphasis * log.weight)


@trains(Head.OUTCOME)
def random_rows(batch: Batch) -> Tensor:
    """Σ_U e / |B|. At weight 1 a random row counts like a logged one, however few there are."""
    return batch.random.error.sum() / batch.log.size


def _standardised_moment_gaps(means: Tensor) -> Tensor:
    covariates, label_blind_covariates, log_residuals, random_residuals, random_labels = means
    gaps = torch.cat([covariates - label_blind_covariates, log_residuals - random_residuals])
    squared_gaps = gaps.square().sum()

    # The first covariate is the constant 1, so its mean product with the label is the rate.
    label_variance = random_labels[0] * (1 - random_labels[0])
    return squared_gaps / (2 * label_variance.clamp(min=_MIN_LABEL_VARIANCE))


@trains(Head.LABEL_RESIDUAL, of_total=_standardised_moment_gaps)
def moments(batch: Batch) -> Tensor:
    """Six moment conditions on the weighted log, two for each of φ = 1, popularity and activity.

    Weighting by label should leave the log's mean of φ as it is, and bring its mean of (r − r̂)·φ
    to that of random rows which r̂ has not seen. The loss is a Gaussian log-likelihood per random
    row, so the head's prior shrinks the correction when those are few.
    """
    log = batch.log
    held_out = batch.witness
    weighted_covariates = log.covariates * (log.emphasis * log.weight)
    return torch.stack(
        [
            log.over_all_pairs(weighted_covariates),
            log.over_all_pairs(log.covariates * (log.emphasis * log.label_blind_weight)),
            log.over_all_pairs(weighted_covariates * (log.labels - log.prediction)),
            held_out.mean(held_out.covariates * (held_out.labels - held_out.prediction)),
            held_out.mean(held_out.covariates * held_out.labels),
        ]
    )


def _dr_outcome_spec(dimensions: Dimensions) -> HeadSpec:
    """Strengthen the prior, since each label also reaches the outcome through the imputation."""
    # The factor is from simulations.
    return replace(head_specs.outcome(dimensions), n_rows=dimensions.n_logged / 1.2)


_COMMON_TERMS = {moments: 1, joint: 1, random_rows: 2}

RES_IPS_PLUS = Recipe(
    "res-ips-plus",
    phases=[Phase({tempered_ips: 1, **_COMMON_TERMS})],
    warm_up=[FIT_PROPENSITIES],
    access=Access.LOG_AND_RANDOM,
    cross_fitted=True,
    # On shared tables, what a user was shown informs their taste.
    defaults={"max_weight": 50, "shared": True},
)

RES_DR_PLUS = Recipe(
    "res-dr-plus",
    phases=[Phase({tempered_dr: 1, corrected_imputation: 2, **_COMMON_TERMS})],
    warm_up=[FIT_PROPENSITIES],
    access=Access.LOG_AND_RANDOM,
    forms={Head.OUTCOME: _dr_outcome_spec},
    cross_fitted=True,
    # In simulations, shared tables stop helping once an imputation head shares them too.
    defaults={"max_weight": 50, "shared": False},
)
