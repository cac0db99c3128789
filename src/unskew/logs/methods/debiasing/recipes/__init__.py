"""The debiasing methods, one module to a family, each with its loss terms.

The notation follows Li et al. (NeurIPS 2023):

    D    all user-item pairs             o    1 if a pair is logged, else 0
    B    the logged pairs                r    the binary label
    U    the random training rows        r̂    the prediction
    e    the error ℓ(r, r̂)               p̂    the propensity, an estimate of P(o = 1)
    m̂    the imputed label               ê    the imputed error ℓ(m̂, r̂)

p̃, m̃ and ẽ are p̂, m̂ and ê after the corrections of `residual.py`. In a recipe that has no
residual heads they are the same.

A mean over D of f(o) is computed as the mean of f(0) over sampled pairs, plus what the logged
pairs add to it, f(1) − f(0). That is unbiased, and needs no test of whether a pair is logged.

docs/methods.md lists where the methods depart from their papers.
"""

from unskew.logs.methods.debiasing.recipes.autodebias import AUTODEBIAS
from unskew.logs.methods.debiasing.recipes.balancing import BAL_DR, BAL_IPS
from unskew.logs.methods.debiasing.recipes.baselines import NAIVE, POOLED, UNIFORM
from unskew.logs.methods.debiasing.recipes.distillation import CAUSE, KD_LABEL
from unskew.logs.methods.debiasing.recipes.doubly_robust import DR, DR_JL, EIB, MRDR, STABLE_DR
from unskew.logs.methods.debiasing.recipes.ips import IPS, SNIPS
from unskew.logs.methods.debiasing.recipes.multi_task import (
    ESCM2_DR,
    ESCM2_IPS,
    ESMM,
    MULTI_DR,
    MULTI_IPS,
)
from unskew.logs.methods.debiasing.recipes.residual import RES_DR, RES_IPS
from unskew.logs.methods.debiasing.recipes.residual_plus import RES_DR_PLUS, RES_IPS_PLUS
from unskew.logs.methods.debiasing.recipes.robust import RD_DR, RD_IPS

RECIPES = (
    NAIVE,
    UNIFORM,
    POOLED,
    EIB,
    IPS,
    SNIPS,
    DR,
    DR_JL,
    MRDR,
    STABLE_DR,
    RD_IPS,
    RD_DR,
    ESMM,
    MULTI_IPS,
    MULTI_DR,
    ESCM2_IPS,
    ESCM2_DR,
    CAUSE,
    KD_LABEL,
    AUTODEBIAS,
    BAL_IPS,
    BAL_DR,
    RES_IPS,
    RES_DR,
    RES_IPS_PLUS,
    RES_DR_PLUS,
)
