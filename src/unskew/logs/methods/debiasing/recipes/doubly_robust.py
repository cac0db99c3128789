"""Error imputation (EIB) and the doubly robust (DR) methods.

DR imputes an error for every pair, and adds the IPS estimate of what the imputation missed:

    L_DR = mean_D [ê + o·(e − ê) / p̂]

It is unbiased if either the propensities or the imputed errors are right.

- `eib`: Steck, "Training and Testing of Recommender Systems on Data Missing Not at Random",
  KDD 2010.
- `dr`, `dr-jl`: Wang et al., "Doubly Robust Joint Learning for Recommendation on Data Missing Not
  at Random", ICML 2019.
- `mrdr`: Guo et al., "Enhanced Doubly Robust Learning for Debiasing Post-Click Conversion Rate
  Estimation", SIGIR 2021.
- `stable-dr`: Li et al., "StableDR: Stabilized Doubly Robust Learning for Recommendation on Data
  Missing Not at Random", ICLR 2023.
"""

from dataclasses import replace

import torch
from torch import Tensor

from unskew.core.method import Access
from unskew.logs.methods.debiasing import head_specs
from unskew.logs.methods.debiasing.batch import Batch, Head, Pairs
from unskew.logs.methods.debiasing.head_specs import Dimensions, HeadSpec
from unskew.logs.methods.debiasing.recipe import Phase, Recipe
from unskew.logs.methods.debiasing.recipes.ips import FIT_PROPENSITIES, exposure, snips
from unskew.logs.methods.debiasing.term import trains


def dr_risk(batch: Batch, weight: Tensor | float, emphasis: Tensor | None = None) -> Tensor:
    """Return mean_D [emphasis·ẽ + o·weight·(e − ẽ)].

    `weight` has a value for each logged pair, and `emphasis` one for each pair sampled from D.
    """
    log = batch.log
    anywhere = batch.anywhere

    imputed_errors = anywhere.error_if(anywhere.imputed)
    if emphasis is not None:
        imputed_errors = emphasis * imputed_errors
    imputed_risk = anywhere.over_all_pairs(imputed_errors)

    correction = log.over_all_pairs(log.error_beyond(log.imputed) * weight)
    return imputed_risk + correction


def squared_imputation_error(log: Pairs) -> Tensor:
    """Return (e − ê)² for each logged pair, with ê from the imputation head alone."""
    return log.error_beyond(log.logit(Head.IMPUTATION).sigmoid()).square()


@trains(Head.OUTCOME)
def eib(batch: Batch) -> Tensor:
    """The error-imputation-based risk: mean_D [o·e + (1 − o)·ê]."""
    return dr_risk(batch, weight=1.0)


@trains(Head.OUTCOME)
def dr(batch: Batch) -> Tensor:
    """The doubly robust risk: L_B = mean_D [ẽ + o·(e − ẽ) / p̃]."""
    return dr_risk(batch, batch.log.weight)


@trains(Head.IMPUTATION)
def imputation(batch: Batch) -> Tensor:
    """The imputation model's loss: L_IMP = mean_B (e − ê)² / p̂, with the nominal ê and p̂."""
    log = batch.log
    return log.mean(squared_imputation_error(log) / log.nominal_propensity)


@trains(Head.IMPUTATION)
def least_variance(batch: Batch) -> Tensor:
    """MRDR's imputation loss, which is the variance of DR: mean_B (e − ê)² (1 − p̂) / p̂²."""
    log = batch.log
    propensity = log.nominal_propensity
    return log.mean(squared_imputation_error(log) * (1 - propensity) / propensity.square())


def _squared_constraint(sums: Tensor) -> Tensor:
    mean_imputed_error, weighted_imputed_error, total_weight = sums
    return (weighted_imputed_error - mean_imputed_error * total_weight).square()


@trains(Head.PROPENSITY, of_total=_squared_constraint)
def stability(batch: Batch) -> Tensor:
    """StableDR's constraint on the propensities: [mean_D (1 − o / p̂)(ê − mean_D ê)]²."""
    log = batch.log
    anywhere = batch.anywhere
    mean_imputed_error = anywhere.over_all_pairs(anywhere.error_if(anywhere.imputed))
    weighted_imputed_error = log.over_all_pairs(log.error_if(log.imputed) * log.weight)
    total_weight = log.over_all_pairs(log.weight)
    return torch.stack([mean_imputed_error, weighted_imputed_error, total_weight])


def _mrdr_imputation_spec(dimensions: Dimensions) -> HeadSpec:
    """Scale the prior to a loss whose weights are about 1 / density²."""
    n_rows = dimensions.n_logged * dimensions.density**2
    return replace(head_specs.imputation(dimensions), n_rows=n_rows)


FIT_IMPUTATION = Phase({imputation: 1})

EIB = Recipe(
    "eib",
    phases=[Phase({eib: 1})],
    access=Access.LOG_AND_ANY_RANDOM,
    forms={Head.OUTCOME: head_specs.outcome_on_all_pairs},
)

DR = Recipe(
    "dr",
    phases=[Phase({dr: 1})],
    warm_up=[FIT_PROPENSITIES],
    access=Access.LOG_AND_ANY_RANDOM,
    # With a constant imputed label, cross-entropy makes this loss unbounded below.
    defaults={"loss": "squared"},
)

DR_JL = Recipe("dr-jl", phases=[FIT_IMPUTATION, Phase({dr: 1})], warm_up=[FIT_PROPENSITIES])

MRDR = Recipe(
    "mrdr",
    phases=[Phase({least_variance: 1}), Phase({dr: 1})],
    warm_up=[FIT_PROPENSITIES],
    forms={Head.IMPUTATION: _mrdr_imputation_spec},
)

STABLE_DR = Recipe(
    "stable-dr",
    phases=[FIT_IMPUTATION, Phase({exposure: 1, stability: 1}), Phase({snips: 1})],
)
