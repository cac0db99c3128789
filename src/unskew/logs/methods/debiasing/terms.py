"""Every built-in loss term, as `unskew.recipes.terms`. Each is defined beside its method."""

from unskew.logs.methods.debiasing.recipes.autodebias import pseudo_labelled, reweighted
from unskew.logs.methods.debiasing.recipes.balancing import (
    balanced_dr,
    balanced_ips,
    evenness,
    imputed_evenness,
)
from unskew.logs.methods.debiasing.recipes.baselines import naive, pooled, uniform
from unskew.logs.methods.debiasing.recipes.distillation import (
    alignment,
    distillation,
    teaching,
    twin,
)
from unskew.logs.methods.debiasing.recipes.doubly_robust import (
    dr,
    eib,
    imputation,
    least_variance,
    stability,
)
from unskew.logs.methods.debiasing.recipes.ips import exposure, ips, snips
from unskew.logs.methods.debiasing.recipes.multi_task import imputation_over_all_pairs, joint
from unskew.logs.methods.debiasing.recipes.residual import consistency
from unskew.logs.methods.debiasing.recipes.residual_plus import (
    corrected_imputation,
    moments,
    random_rows,
    tempered_dr,
    tempered_ips,
)
from unskew.logs.methods.debiasing.recipes.robust import robust_dr, robust_ips

__all__ = [
    "alignment",
    "balanced_dr",
    "balanced_ips",
    "consistency",
    "corrected_imputation",
    "distillation",
    "dr",
    "eib",
    "evenness",
    "exposure",
    "imputation",
    "imputation_over_all_pairs",
    "imputed_evenness",
    "ips",
    "joint",
    "least_variance",
    "moments",
    "naive",
    "pooled",
    "pseudo_labelled",
    "random_rows",
    "reweighted",
    "robust_dr",
    "robust_ips",
    "snips",
    "stability",
    "teaching",
    "tempered_dr",
    "tempered_ips",
    "twin",
    "uniform",
]
