"""Each head's default size, initial value and prior, as functions of the data and the settings."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from scipy.special import logit

from unskew.logs.methods.debiasing.batch import Head

_PROPENSITY_OFFSET_PENALTY = 5
_RESIDUAL_OFFSET_PENALTY = 10


@dataclass(frozen=True)
class Dimensions:
    """The sizes of the data, and the settings, on which a head's specification depends."""

    n_logged: int
    n_random: int
    n_pairs: int
    density: float
    positive_rate: float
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
class HeadSpec:
    """A head's architecture and L2 penalties."""

    n_rows: float
    """The number of rows that the head's mean loss stands for. It divides the penalties."""
    rank: int | None
    """With 0 the head has only user and item offsets, and with None not even those."""
    penalty: float = 0
    offset_penalty: float = _RESIDUAL_OFFSET_PENALTY
    intercept_penalty: float = 0
    """λ on the intercept and on the labels' effects."""
    initial_logit: float = 0
    uses_features: bool = False
    uses_label: bool = False
    uses_covariates: bool = False
    """Whether each label's effect varies with popularity and activity."""
    shares_user_table: bool = False
    """Whether the head uses the outcome's user factors."""


def outcome(dimensions: Dimensions) -> HeadSpec:
    """Specify an outcome model whose loss is a mean over the log."""
    return HeadSpec(
        n_rows=dimensions.n_logged,
        rank=dimensions.rank,
        penalty=dimensions.penalty,
        offset_penalty=dimensions.offset_penalty,
        initial_logit=logit(dimensions.positive_rate),
        uses_features=True,
    )


def outcome_on_random_rows(dimensions: Dimensions) -> HeadSpec:
    """Specify an outcome model whose loss is a mean over the random sample."""
    return replace(outcome(dimensions), n_rows=dimensions.n_random)


def outcome_on_all_pairs(dimensions: Dimensions) -> HeadSpec:
    """Specify an outcome model whose loss is an unweighted mean over all pairs."""
    return replace(outcome(dimensions), n_rows=dimensions.n_pairs)


def propensity(dimensions: Dimensions) -> HeadSpec:
    """Specify p̂, which starts at the log's density."""
    return HeadSpec(
        n_rows=dimensions.n_pairs,
        rank=dimensions.nuisance_rank,
        # Sampling from all pairs about triples the variance of the noise, and 1.7 ≈ √3.
        penalty=1.7 * dimensions.noise_edge,
        offset_penalty=_PROPENSITY_OFFSET_PENALTY,
        initial_logit=logit(dimensions.density),
        uses_features=True,
    )


def imputation(dimensions: Dimensions) -> HeadSpec:
    """Specify m̂: a smaller outcome model, whose loss has weights of about 1 / density."""
    return replace(
        outcome(dimensions),
        n_rows=dimensions.n_logged * dimensions.density,
        rank=dimensions.nuisance_rank,
    )


def propensity_residual(dimensions: Dimensions) -> HeadSpec:
    """Specify Δp, a factorisation that starts at zero."""
    return HeadSpec(
        n_rows=dimensions.n_pairs, rank=dimensions.nuisance_rank, penalty=dimensions.noise_edge
    )


def imputation_residual(dimensions: Dimensions) -> HeadSpec:
    """Specify Δm, a factorisation that starts at zero."""
    return HeadSpec(
        n_rows=dimensions.n_random,
        rank=dimensions.nuisance_rank,
        penalty=dimensions.noise_edge,
        # Only one scalar condition trains this head, so even its intercept needs a prior.
        intercept_penalty=_RESIDUAL_OFFSET_PENALTY,
    )


def label_residual(dimensions: Dimensions) -> HeadSpec:
    """Specify Δr: an effect for each label, linear in popularity and activity."""
    return HeadSpec(
        n_rows=dimensions.n_random,
        rank=None,
        intercept_penalty=0.5,
        uses_label=True,
        uses_covariates=True,
    )


def weight(dimensions: Dimensions) -> HeadSpec:
    """Specify the logarithm of a learnt weight: a sum of user, item and label effects."""
    return HeadSpec(n_rows=dimensions.n_random, rank=0, intercept_penalty=1, uses_label=True)


def teacher(dimensions: Dimensions) -> HeadSpec:
    """Specify a teacher that has only offsets, since a random sample is too small for factors."""
    return replace(outcome_on_random_rows(dimensions), rank=0, offset_penalty=2)


DEFAULTS: dict[Head, Callable[[Dimensions], HeadSpec]] = {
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
