"""The terms of the latent score, as columns of the users' and the items' vectors.

    latent_score(u, i) = Σ_parts gain(source, part) · user[u, part] · item[i, part]

Each side of a part is either sampled or copied from that side's covariates. In the log a gain is 1
or 0. The random sample's gains are sampled, which is what calibrates its predictions.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from unskew.logs.methods.bayes.covariates import CovariateGroup, Covariates

MAX_SLOPES = 32
_MAX_AFFINITY_COMPONENTS = 8


@dataclass(frozen=True)
class Sampled:
    """Columns that the sampler draws."""

    variance: float
    """The initial variance of each column, and the centre of its weak hyperprior."""
    uses_covariates: bool = True
    """Whether the prior's mean depends on the covariates."""


PartSide: TypeAlias = Sampled | np.ndarray
"""One side of a part: sampled, or the indices of the covariates that it copies."""


@dataclass(frozen=True, eq=False)
class Part:
    """One term of the latent score."""

    name: str
    width: int
    users: PartSide
    items: PartSide
    in_log: bool = True
    """Whether the log's rows have this term. The random sample's have all terms."""

    @property
    def is_sampled(self) -> bool:
        return isinstance(self.users, Sampled) or isinstance(self.items, Sampled)


def model_parts(users: Covariates, items: Covariates, rank: int, with_random: bool) -> list[Part]:
    """List the terms. Other code relies on the factors and two offsets first, the level last."""
    # The intercept and the count are at the same indices among both sides' covariates.
    one = users.columns(CovariateGroup.INTERCEPT)
    count = users.columns(CovariateGroup.COUNT)
    item_features = items.columns(CovariateGroup.FEATURES)[:MAX_SLOPES]

    factors = Sampled(0.5 / rank**0.5)
    parts = [
        Part("factors", rank, factors, factors),
        Part("user offsets", 1, Sampled(0.1), one),
        Part("item offsets", 1, one, Sampled(0.1)),
    ]
    if with_random:
        # Before the slopes, since a side's work grows with the index of its last sampled column.
        offset = Sampled(0.02, uses_covariates=False)
        parts += [
            Part("random user offsets", 1, offset, one, in_log=False),
            Part("random item offsets", 1, one, offset, in_log=False),
        ]
    parts.append(Part("slopes", len(item_features), Sampled(0.1), item_features))
    if with_random:
        # Selection informs the outcome: how much is logged, and how like this pair it is.
        user_exposure = users.columns(CovariateGroup.EXPOSURE)[:_MAX_AFFINITY_COMPONENTS]
        item_exposure = items.columns(CovariateGroup.EXPOSURE)[:_MAX_AFFINITY_COMPONENTS]
        set_features = users.columns(CovariateGroup.EXPOSURE_FEATURES)[: len(item_features)]
        parts += [
            Part("activity", 1, count, one, in_log=False),
            Part("popularity", 1, one, count, in_log=False),
            Part("affinity", len(user_exposure), user_exposure, item_exposure, in_log=False),
            Part("feature affinity", len(set_features), set_features, item_features, in_log=False),
        ]
    parts.append(Part("level", 1, one, one, in_log=False))
    return [part for part in parts if part.width]


def column_spans(parts: list[Part]) -> list[slice]:
    """Return the columns that each part takes in a vector."""
    ends = np.cumsum([part.width for part in parts]).tolist()
    return [slice(end - part.width, end) for part, end in zip(parts, ends, strict=True)]
