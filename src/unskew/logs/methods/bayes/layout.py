"""The columns of the users' and the items' vectors.

    appeal(u, i) = Σ_parts gain(source, part) · user[u, part] · item[i, part]

Each side of a part is either drawn by the sampler or copied from that side's covariates. In the
log a gain is 1 or 0. The random sample's gains are drawn, which is what calibrates its predictions.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from unskew.logs.methods.bayes.covariates import CovariateGroup, Covariates

MOST_SLOPES = 32
_AFFINITIES = 8


@dataclass(frozen=True)
class Drawn:
    variance: float
    """Where each column's variance starts, and the centre of its weak prior."""
    informed: bool = True
    """Whether the prior's mean depends on the covariates."""


Half: TypeAlias = Drawn | np.ndarray
"""Drawn, or these columns of the covariates."""


@dataclass(frozen=True, eq=False)
class Part:
    name: str
    width: int
    users: Half
    items: Half
    logged: bool = True
    """Whether it enters the log's rows too."""

    @property
    def is_drawn(self) -> bool:
        return isinstance(self.users, Drawn) or isinstance(self.items, Drawn)


def parts_of(users: Covariates, items: Covariates, rank: int, with_random: bool) -> list[Part]:
    """The factors come first, and the level last."""
    one, count = (users.columns(group) for group in (CovariateGroup.LEVEL, CovariateGroup.COUNT))
    features, factors = items.columns(CovariateGroup.FEATURES)[:MOST_SLOPES], Drawn(0.5 / rank**0.5)
    parts = [
        Part("factors", rank, factors, factors),
        Part("user offsets", 1, Drawn(0.1), one),
        Part("item offsets", 1, one, Drawn(0.1)),
        Part("slopes", len(features), Drawn(0.1), features),
    ]
    if with_random:
        own, company = (
            Drawn(0.02, informed=False),
            users.columns(CovariateGroup.COMPANY)[: len(features)],
        )
        chosen, choosers = (
            side.columns(CovariateGroup.EXPOSURE)[:_AFFINITIES] for side in (users, items)
        )
        # Before the slopes, since a side's work grows with the place of its last drawn column.
        parts[3:3] = [
            Part("random user offsets", 1, own, one, logged=False),
            Part("random item offsets", 1, one, own, logged=False),
        ]
        parts += [
            # Selection informs the outcome: how much, and how like the user's choices, is logged.
            Part("activity", 1, count, one, logged=False),
            Part("popularity", 1, one, count, logged=False),
            Part("affinity", len(chosen), chosen, choosers, logged=False),
            Part("feature affinity", len(company), company, features, logged=False),
        ]
    return [part for part in parts if part.width] + [Part("level", 1, one, one, logged=False)]


def spans_of(parts: list[Part]) -> list[slice]:
    ends = np.cumsum([part.width for part in parts]).tolist()
    return [slice(end - part.width, end) for part, end in zip(parts, ends, strict=True)]
