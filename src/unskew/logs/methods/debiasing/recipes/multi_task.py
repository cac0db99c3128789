"""Multi-task methods, which train the propensity and the outcome at once on shared tables.

- `esmm`, L_CTR + L_CTCVR: Ma et al., "Entire Space Multi-Task Model: An Effective Approach for
  Estimating Post-Click Conversion Rate", SIGIR 2018.
- `multi-ips` and `multi-dr`, L_CTR + IPS or DR: Zhang et al., "Large-scale Causal Approaches to
  Debiasing Post-click Conversion Rate Estimation with Multi-task Learning", WWW 2020.
- `escm2-ips` and `escm2-dr`, ESMM + IPS or DR: Wang et al., "ESCM²: Entire Space Counterfactual
  Multi-Task Model for Post-Click Conversion Rate Estimation", SIGIR 2022.
"""

from dataclasses import replace

import torch
from torch import Tensor

from unskew.logs.methods.debiasing import head_specs
from unskew.logs.methods.debiasing.batch import Batch, Head, Pairs
from unskew.logs.methods.debiasing.head_specs import Dimensions, HeadSpec
from unskew.logs.methods.debiasing.recipe import Phase, Recipe
from unskew.logs.methods.debiasing.recipes.doubly_robust import dr, squared_imputation_error
from unskew.logs.methods.debiasing.recipes.ips import exposure, ips
from unskew.logs.methods.debiasing.term import trains

# Keeps logarithms finite. Floats are much denser near 0 than near 1, so the floor is its cube.
_EPSILON = 1e-6


def _logged_and_positive(pairs: Pairs) -> Tensor:
    """Return P(o = 1, r = 1) = p̃·r̂ for each pair."""
    probability = pairs.exposure_if_positive * pairs.prediction
    return probability.clamp(_EPSILON**3, 1 - _EPSILON)


@trains(Head.OUTCOME, Head.PROPENSITY_RESIDUAL)
def joint(batch: Batch) -> Tensor:
    """The cross-entropy of being both logged and positive: L_CTCVR = mean_D ℓ(o·r, p̃·r̂)."""
    log = batch.log
    anywhere = batch.anywhere
    # For a probability q, the cross-entropy is −log(1 − q) − o·r·logit(q).
    if_unlogged = -anywhere.over_all_pairs(torch.log1p(-_logged_and_positive(anywhere)))
    return if_unlogged - log.over_all_pairs(log.labels * _logged_and_positive(log).logit())


@trains(Head.IMPUTATION)
def imputation_over_all_pairs(batch: Batch) -> Tensor:
    """L_IMP as a mean over D: mean_D o·(e − ê)² / p̂.

    On this scale it does not swamp the risk in the tables that the two share.
    """
    log = batch.log
    return log.over_all_pairs(squared_imputation_error(log) * log.weight)


def _imputation_spec(dimensions: Dimensions) -> HeadSpec:
    """Scale the prior to `imputation_over_all_pairs`, whose weights add up to 1."""
    return replace(head_specs.imputation(dimensions), n_rows=dimensions.n_logged)


_ESMM_TERMS = {joint.training(Head.OUTCOME, Head.PROPENSITY): 1.0, exposure: 1.0}
_DR_TERMS = {dr: 1.0, imputation_over_all_pairs: 1.0}

ESMM = Recipe(
    "esmm",
    phases=[Phase(_ESMM_TERMS)],
    forms={Head.OUTCOME: head_specs.outcome_on_all_pairs},
    defaults={"shared": True},
)

MULTI_IPS = Recipe("multi-ips", phases=[Phase({ips: 1.0, exposure: 1})], defaults={"shared": True})

MULTI_DR = Recipe(
    "multi-dr",
    phases=[Phase(_DR_TERMS | {exposure: 1})],
    forms={Head.IMPUTATION: _imputation_spec},
    defaults={"shared": True},
)

ESCM2_IPS = Recipe("escm2-ips", phases=[Phase({ips: 1.0} | _ESMM_TERMS)], defaults={"shared": True})

ESCM2_DR = Recipe(
    "escm2-dr",
    phases=[Phase(_DR_TERMS | _ESMM_TERMS)],
    forms={Head.IMPUTATION: _imputation_spec},
    defaults={"shared": True},
)
