"""Each head's size, start and prior, as functions of the data and the settings."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from scipy.special import logit

from unskew.logs.methods.debiasing.batch import Head

_PROPENSITY_OFFSET_PENALTY = 5
_RESIDUAL_OFFSET_PENALTY = 10


@dataclass(frozen=True)
class Dimensions:
    logged: int
    random: int
    all_pairs: int
    density: float
    rate: float
    """The share of positives among the rows that the outcome is learnt from."""
    noise_edge: float
    """The top singular value of unit noise on the observed entries.

    A penalty above it keeps factors from fitting noise, so useful ones scale with it.
    """
    rank: int
    nuisance_rank: int
    penalty: float
    offset_penalty: float
    gamma: float


@dataclass(frozen=True)
class HeadForm:
    rows: float
    """How many rows the head's loss is evidence from. Its penalties are divided by this."""
    rank: int | None
    """With None, the head does not see who the user and the item are."""
    penalty: float = 0
    offset_penalty: float = _RESIDUAL_OFFSET_PENALTY
    level_penalty: float = 0
    start: float = 0
    sees_features: bool = False
    sees_label: bool = False
    sees_covariates: bool = False
    """Whether each label's effect varies with popularity and activity."""
    borrows_users: bool = False


def outcome(dimensions: Dimensions) -> HeadForm:
    penalties = dimensions.penalty, dimensions.offset_penalty
    return HeadForm(
        dimensions.logged,
        dimensions.rank,
        *penalties,
        start=logit(dimensions.rate),
        sees_features=True,
    )


def outcome_of_random_rows(dimensions: Dimensions) -> HeadForm:
    return replace(outcome(dimensions), rows=dimensions.random)


def outcome_of_all_pairs(dimensions: Dimensions) -> HeadForm:
    return replace(outcome(dimensions), rows=dimensions.all_pairs)


def outcome_under_largest_weights(dimensions: Dimensions) -> HeadForm:
    """The adversary multiplies the loss by up to Γ, which must not dilute the penalty."""
    return replace(outcome(dimensions), rows=dimensions.logged / dimensions.gamma)


def outcome_that_echoes_its_imputer(dimensions: Dimensions) -> HeadForm:
    """Each label reaches it twice, so it overfits sooner. The factor is from simulations."""
    return replace(outcome(dimensions), rows=dimensions.logged / 1.2)


def propensity(dimensions: Dimensions) -> HeadForm:
    # The sample of all pairs about triples the variance of the noise.
    penalties = 1.7 * dimensions.noise_edge, _PROPENSITY_OFFSET_PENALTY
    start = logit(dimensions.density)
    return HeadForm(
        dimensions.all_pairs, dimensions.nuisance_rank, *penalties, start=start, sees_features=True
    )


def imputation(dimensions: Dimensions) -> HeadForm:
    return replace(
        outcome(dimensions),
        rows=dimensions.logged * dimensions.density,
        rank=dimensions.nuisance_rank,
    )


def imputation_of_logged_rows(dimensions: Dimensions) -> HeadForm:
    return replace(imputation(dimensions), rows=dimensions.logged)


def imputation_under_squared_weights(dimensions: Dimensions) -> HeadForm:
    return replace(imputation(dimensions), rows=dimensions.logged * dimensions.density**2)


def imputation_by_label(dimensions: Dimensions) -> HeadForm:
    return HeadForm(
        dimensions.random, None, level_penalty=1, start=logit(dimensions.rate), sees_label=True
    )


def propensity_residual(dimensions: Dimensions) -> HeadForm:
    return HeadForm(dimensions.all_pairs, dimensions.nuisance_rank, dimensions.noise_edge)


def imputation_residual(dimensions: Dimensions) -> HeadForm:
    # Only one scalar condition speaks to this head, so even its level needs a prior.
    level = _RESIDUAL_OFFSET_PENALTY
    return HeadForm(
        dimensions.random, dimensions.nuisance_rank, dimensions.noise_edge, level_penalty=level
    )


def label_residual(dimensions: Dimensions) -> HeadForm:
    return HeadForm(
        dimensions.random, None, level_penalty=0.5, sees_label=True, sees_covariates=True
    )


def weight(dimensions: Dimensions) -> HeadForm:
    return HeadForm(dimensions.random, 0, level_penalty=1, sees_label=True)


def adversary(dimensions: Dimensions) -> HeadForm:
    return HeadForm(dimensions.logged, 0, offset_penalty=1, level_penalty=1, sees_label=True)


def teacher(dimensions: Dimensions) -> HeadForm:
    return replace(outcome_of_random_rows(dimensions), rank=0, offset_penalty=2)


def twin_for_random_rows(dimensions: Dimensions) -> HeadForm:
    return replace(outcome(dimensions), borrows_users=True)


USUAL: dict[Head, Callable[[Dimensions], HeadForm]] = {
    Head.OUTCOME: outcome,
    Head.PROPENSITY: propensity,
    Head.IMPUTATION: imputation,
    Head.PROPENSITY_RESIDUAL: propensity_residual,
    Head.IMPUTATION_RESIDUAL: imputation_residual,
    Head.LABEL_RESIDUAL: label_residual,
    Head.WEIGHT: weight,
    Head.IMPUTATION_WEIGHT: weight,
    Head.TEACHER: teacher,
}
