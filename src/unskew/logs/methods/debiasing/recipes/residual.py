"""Res-IPS and Res-DR: remove hidden confounding with a small random sample.

Propensities and imputed labels that are fitted on the log alone miss hidden confounders. Two
residual networks, which start at zero, correct them:

    p̃ = σ(logit p̂ + Δp)        m̃ = σ(logit m̂ + Δm)        ẽ = ℓ(m̃, r̂)

The loss is a weighted sum of these terms, each of which trains only the heads beside it:

    exposure       L_CTR    = mean_D ℓ(o, p̂)                p̂, before all others
    imputation     L_IMP    = mean_B (e − ê)² / p̂           m̂
    ips            L_B      = mean_D o·e / p̃                r̂
    dr             L_B      = mean_D [ẽ + o·(e − ẽ) / p̃]    r̂
    joint          L_CTCVR  = mean_D ℓ(o·r, p̃·r̂)            r̂, Δp
    uniform        L_U      = mean_U e                      r̂
    consistency    d        = (L_B − L_U)²                  Δp, Δm

The settings that matter most are `weights.uniform`, `weights.consistency`, `max_weight`, which
clips 1 / p̃, and `nuisance_rank`, the rank of p̂, m̂ and the residuals.

Li et al., "Removing Hidden Confounding in Recommendation: A Unified Multi-Task Learning
Approach", NeurIPS 2023.
"""

import torch
from torch import Tensor

from unskew.core.method import Access
from unskew.logs.methods.debiasing.batch import Batch, Head
from unskew.logs.methods.debiasing.recipe import Phase, Recipe
from unskew.logs.methods.debiasing.recipes.baselines import uniform
from unskew.logs.methods.debiasing.recipes.doubly_robust import dr, imputation
from unskew.logs.methods.debiasing.recipes.ips import FIT_PROPENSITIES, ips
from unskew.logs.methods.debiasing.recipes.multi_task import joint
from unskew.logs.methods.debiasing.term import Term

_CONSISTENCY_WEIGHT = 0.01

# The paper weighs L_U like L_B, so that a few hundred rows count as much as the whole log.
# That helps calibration and harms ranking, by amounts that only validation rows can tell.
# So the weight is searched, starting from this one.
_UNIFORM_WEIGHT = 0.1


def consistency(risk: Term, *heads: Head) -> Term:
    """Return the term d = (L_B − L_U)², in which L_B is `risk`, for training `heads`.

    If the corrections are right, the log and the random sample estimate the same risk.
    """

    def both_risks(batch: Batch) -> Tensor:
        random_risk = batch.witness.mean(batch.witness.error)
        return torch.cat([risk.sums(batch).reshape(-1), random_risk[None]])

    def squared_gap(sums: Tensor) -> Tensor:
        log_risk = risk.of_total(sums[:-1].squeeze(0))
        random_risk = sums[-1]
        return (log_risk - random_risk).square()

    return Term("consistency", sums=both_risks, trains=frozenset(heads), of_total=squared_gap)


_RES_IPS_TERMS = {
    ips: 1,
    joint: 1,
    consistency(ips, Head.PROPENSITY_RESIDUAL): _CONSISTENCY_WEIGHT,
    uniform: _UNIFORM_WEIGHT,
}

RES_IPS = Recipe(
    "res-ips",
    phases=[Phase(_RES_IPS_TERMS)],
    warm_up=[FIT_PROPENSITIES],
    access=Access.LOG_AND_RANDOM,
    defaults={"weights.uniform": "auto"},
)

_RES_DR_TERMS = {
    dr: 1,
    imputation: 1,
    joint: 1,
    consistency(dr, Head.PROPENSITY_RESIDUAL, Head.IMPUTATION_RESIDUAL): _CONSISTENCY_WEIGHT,
    uniform: _UNIFORM_WEIGHT,
}

RES_DR = Recipe(
    "res-dr",
    phases=[Phase(_RES_DR_TERMS)],
    warm_up=[FIT_PROPENSITIES],
    access=Access.LOG_AND_RANDOM,
    defaults={"weights.uniform": "auto"},
)
