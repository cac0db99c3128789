"""Check positivity: that the table reaches every part of the population, and nothing beyond it."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from unskew.errors import DataError
from unskew.tables.data.study import Study
from unskew.tables.population.samples import Sample, Samples

FEW_VALUES = 12
"""Up to this many, each of a column's numbers may be a code."""
SMALL_SHARE = 0.02
_BY_CHANCE = 6
"""A part that would hold more of a sample's rows is not missed by chance."""
_SMALLEST_HOLE = 0.05
_EDGE_ROWS = 10
_CLIFF = 20
"""In spacings."""
_LARGEST_TAIL = 0.3


class OutOfReach(DataError):
    """No weights make the table stand for the population."""


class Part(NamedTuple):
    """Rows of one file that have no like in the other."""

    description: str
    share: float
    column: int


def require_reach(samples: Samples, categories: Collection[int]) -> list[Part]:
    """Refuse a part that is on one side only. Return those so rare that chance explains them.

    `categories` has the columns whose numbers the formula takes as codes.
    """
    table = samples.table
    population = samples.population
    rare = []
    for column in samples.columns:
        support = population.study.support[column]
        is_discrete = (
            column in categories
            or table.study.levels[column] is not None
            or len(support) <= min(FEW_VALUES, len(population.study) / 4)
            or len(np.union1d(support, table.study.support[column])) <= FEW_VALUES
        )
        lacked = list(_parts_without_a_like(population.study, table.study, column, is_discrete))
        extra = list(_parts_without_a_like(table.study, population.study, column, is_discrete))
        if lacked and not _is_chance(lacked, len(table.study)):
            raise _refusal(lacked, population, table, extra)
        # A few random rows miss much by chance, and cannot show that the table goes beyond them.
        n_rows = len(population.study)
        if extra and not _is_chance(extra, n_rows, may_be_large=population is samples.random):
            raise _refusal(extra, table, population, lacked)
        rare += lacked
    return rare


def _parts_without_a_like(
    study: Study, other: Study, column: int, is_discrete: bool
) -> Iterator[Part]:
    is_known = ~np.isnan(study.values[column])
    values = study.values[column, is_known]
    weights = np.ones(len(values))
    if study.weights is not None:
        weights = study.weights[is_known]
    weights = weights / weights.sum()
    name = study.names[column]
    theirs = other.support[column]

    if is_discrete:
        for value in np.setdiff1d(study.support[column], theirs):
            text = f"{name} = {study.format_value(column, value)}"
            yield Part(text, weights[values == value].sum(), column)
        return
    if column not in other.limits:
        observed = other.values[column, ~np.isnan(other.values[column])]
        for sign, side in (1, f"below {theirs[0]:g}"), (-1, f"above {theirs[-1]:g}"):
            if share := _beyond_a_cliff(sign * values, weights, sign * observed):
                yield Part(f"{name} {side}", share, column)
    # A hole in the middle of the range, such as the ages from 40 to 60.
    is_between = (values > theirs[0]) & (values < theirs[-1]) & ~np.isin(values, theirs)
    holes = np.bincount(np.searchsorted(theirs, values[is_between]), weights[is_between], 1)
    if holes.max() > max(_SMALLEST_HOLE, 4 * _BY_CHANCE / len(other)):
        low, high = theirs[holes.argmax() - 1 : holes.argmax() + 1]
        yield Part(f"{name} between {low:g} and {high:g}", holes.max(), column)


def _beyond_a_cliff(values: np.ndarray, weights: np.ndarray, theirs: np.ndarray) -> float:
    """Return the share of `values` below all of `theirs`, unless `theirs` only thins out there.

    Every sample ends short of its population's extremes, by about the spacing of its last rows.
    """
    lowest = np.sort(theirs)[:_EDGE_ROWS]
    beyond = weights[values < lowest[0]].sum()
    inside = weights[(values >= lowest[0]) & (values <= lowest[-1])].sum()
    spacing = max(inside / np.sum(theirs <= lowest[-1]), 1 / len(theirs))
    if beyond > max(SMALL_SHARE, min(_CLIFF * spacing, _LARGEST_TAIL)):
        return float(beyond)
    return 0


def _is_chance(parts: list[Part], n_rows: int, may_be_large: bool = False) -> bool:
    shares = [part.share for part in parts]
    return max(shares) * n_rows <= _BY_CHANCE and (may_be_large or sum(shares) < SMALL_SHARE)


def _refusal(parts: list[Part], has: Sample, lacks: Sample, reverse: list[Part]) -> OutOfReach:
    name = has.study.names[parts[0].column]
    message = (
        f"{sum(part.share for part in parts):.1%} of {has.name} has {_listed(parts)}, and no row "
        f"of {lacks.name} does, so no weights make one stand for the other."
    )
    if reverse:
        message += (
            f" Only the latter has {_listed(reverse)}: write them alike if they are the same."
        )
    return OutOfReach(
        f"{message} Keep the same kinds of rows in both files, merge rare categories, or give "
        f"--drop {name!r} to assume that it has no bearing on the outcome."
    )


def _listed(parts: list[Part]) -> str:
    largest = sorted(parts, key=lambda part: -part.share)
    text = " or ".join(part.description for part in largest[:3])
    if len(parts) > 3:
        text += f" or one of {len(parts) - 3:,} more"
    return text
