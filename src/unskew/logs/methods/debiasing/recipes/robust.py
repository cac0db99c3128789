"""The robust deconfounder: IPS or DR under the worst weights that hidden confounding allows.

A confounder may move the odds of exposure by a factor of up to Γ, the setting `gamma`. So each
inverse propensity w lies in [1 + (1/p̂ − 1) / Γ, 1 + (1/p̂ − 1)·Γ]. An adversary picks w to raise
the risk, and the outcome model lowers it.

Ding et al., "Addressing Unmeasured Confounder for Recommendation with Sensitivity Analysis",
KDD 2022.
"""

from dataclasses import replace

from torch import Tensor

from unskew.logs.methods.debiasing import head_specs
from unskew.logs.methods.debiasing.batch import Batch, Head
from unskew.logs.methods.debiasing.head_specs import Dimensions, HeadSpec
from unskew.logs.methods.debiasing.recipe import Phase, Recipe
from unskew.logs.methods.debiasing.recipes.doubly_robust import FIT_IMPUTATION, dr_risk
from unskew.logs.methods.debiasing.recipes.ips import FIT_PROPENSITIES
from unskew.logs.methods.debiasing.steps import Ascent
from unskew.logs.methods.debiasing.term import trains


@trains(Head.OUTCOME)
def robust_ips(batch: Batch) -> Tensor:
    """The IPS risk under the adversary's weights: mean_D o·w·e."""
    return batch.log.over_all_pairs(batch.log.error * batch.log.bounded_weight)


@trains(Head.OUTCOME)
def robust_dr(batch: Batch) -> Tensor:
    """The DR risk under the adversary's weights: mean_D [ê + o·w·(e − ê)]."""
    return dr_risk(batch, batch.log.bounded_weight)


def _outcome_spec(dimensions: Dimensions) -> HeadSpec:
    """Scale the prior by Γ, since the adversary multiplies the loss by up to that."""
    return replace(head_specs.outcome(dimensions), n_rows=dimensions.n_logged / dimensions.gamma)


def _adversary_spec(dimensions: Dimensions) -> HeadSpec:
    """Make the adversary a sum of user, item and label effects."""
    return HeadSpec(
        n_rows=dimensions.n_logged, rank=0, offset_penalty=1, intercept_penalty=1, uses_label=True
    )


_SPECS = {Head.OUTCOME: _outcome_spec, Head.WEIGHT: _adversary_spec}

RD_IPS = Recipe(
    "rd-ips",
    phases=[Phase({robust_ips.training(Head.WEIGHT): 1}, rule=Ascent), Phase({robust_ips: 1})],
    warm_up=[FIT_PROPENSITIES],
    forms=_SPECS,
)

RD_DR = Recipe(
    "rd-dr",
    phases=[
        FIT_IMPUTATION,
        Phase({robust_dr.training(Head.WEIGHT): 1}, rule=Ascent),
        Phase({robust_dr: 1}),
    ],
    warm_up=[FIT_PROPENSITIES],
    forms=_SPECS,
)
