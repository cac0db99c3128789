"""Refuse files that contradict each other, since weighting would take that for selection."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from unskew.errors import DataError
from unskew.stats.ips_risk import effective_sample_size
from unskew.tables.population.basis import Rows
from unskew.tables.population.reach import SMALL_SHARE
from unskew.tables.population.samples import Sample, Samples
from unskew.tables.readers.units import are_on_other_scales

_FEWEST_SHARED_CASES = 10
_SAME_MEASURE = 0.95
"""Ids that two files share only by chance give no such correlation."""
_LARGEST_SHIFT = 0.2
"""In standard deviations."""
_LARGEST_RANK_SHIFT = 0.05
_LEAST_RANK_VARIANCE = 0.02
"""Without it, a single case of a rare category would look like proof."""
_BEYOND_CHANCE = 4.5
"""In standard errors."""


def require_same_measures(samples: Samples) -> None:
    """Refuse a column that one file has in other units."""
    table = samples.table
    study = table.study
    numeric = [column for column, levels in enumerate(study.levels) if levels is None]
    adjusted = [column for column in numeric if column in samples.columns]
    _require_equal_cases(table, samples.population, adjusted)

    random = samples.random
    if random is None:
        return
    _require_equal_cases(samples.population, random, adjusted)
    for column in numeric:
        if are_on_other_scales(study.values[column], random.study.values[column]):
            raise DataError(
                f"{study.names[column]!r} is near {np.nanmedian(study.values[column]):.4g} in the "
                f"table, and near {np.nanmedian(random.study.values[column]):.4g} in the random "
                "sample. Give both files the same units and codes."
            )


def _require_equal_cases(first: Sample, second: Sample, columns: Collection[int]) -> None:
    if first.ids is None or second.ids is None:
        return
    _, rows, other_rows = np.intersect1d(first.ids, second.ids, return_indices=True)
    for column in columns:
        pairs = pd.DataFrame(
            {
                "first": first.study.values[column, rows],
                "second": second.study.values[column, other_rows],
            }
        ).dropna()
        if len(pairs) < _FEWEST_SHARED_CASES or not pairs.corr().iloc[0, 1] > _SAME_MEASURE:
            continue
        ours, theirs = pairs.mean()
        if abs(ours - theirs) > _LARGEST_SHIFT * pairs.std().min():
            name = first.study.names[column]
            raise DataError(
                f"For the same {len(pairs):,} ids, {name!r} averages {ours:.4g} in {first.name} "
                f"and {theirs:.4g} in {second.name}. Give both files the same measure, in the "
                f"same units, or --drop {name!r}."
            )


def require_no_subtotals(samples: Samples) -> None:
    """Rows that leave a column blank and add up to all the full rows are totals, and not gaps."""
    study = samples.population.study
    gaps = pd.DataFrame(study.gaps[samples.columns].T)
    is_full = ~gaps.any(axis=1).to_numpy()
    if study.weights is None or is_full.all() or not is_full.any():
        return
    totals = gaps.assign(weight=study.weights)[~is_full].groupby(list(gaps))["weight"].sum()
    if np.isclose(totals, study.weights[is_full].sum(), rtol=0.001).any():
        raise DataError(
            "The population's rows with blank cells add up to its full rows, so they are "
            "subtotals. Remove them."
        )


def require_every_cell(samples: Samples) -> None:
    """A cell that the population leaves out has nobody, so the table cannot have it."""
    study = samples.table.study
    columns = samples.columns
    cells = pd.DataFrame(samples.population.study.values[columns].T)
    rows = pd.DataFrame(study.values[columns].T).dropna()
    if cells.isna().any(axis=None):
        return
    lacked = rows[~pd.MultiIndex.from_frame(rows).isin(pd.MultiIndex.from_frame(cells))]
    if len(lacked) > SMALL_SHARE * len(rows):
        commonest = zip(columns, lacked.value_counts().index[0], strict=True)
        example = ", ".join(f"{study.names[c]} = {study.format_value(c, v)}" for c, v in commonest)
        raise DataError(
            f"{len(lacked) / len(rows):.1%} of the table lies in cells that the population lacks, "
            f"such as {example}. Add those cells, or remove those rows. If the population's rows "
            "are a sample, give --population-is 'sample'."
        )


def require_random_of(samples: Samples, population: Rows, random: Rows, is_exact: bool) -> None:
    """Refuse a sample whose ranks in the population, by some column, are not what chance gives."""
    assert samples.random is not None
    sampling_factor = 1 / _effective_rows(samples.random, random)
    if not is_exact:
        sampling_factor += 1 / _effective_rows(samples.population, population)

    for column in samples.columns:
        by_value = pd.Series(population.weights).groupby(population.values[column]).sum()
        shares = by_value.to_numpy() / by_value.sum()
        ranks = shares.cumsum() - shares / 2
        variance = max(shares @ (ranks - 0.5) ** 2, _LEAST_RANK_VARIANCE)
        drawn = np.interp(random.values[column], by_value.index, ranks)
        shift = abs(np.nansum(random.weights * (drawn - 0.5)))
        if shift > max(_LARGEST_RANK_SHIFT, _BEYOND_CHANCE * np.sqrt(variance * sampling_factor)):
            raise DataError(
                f"The random sample differs from the population in "
                f"{samples.table.study.names[column]!r} by more than chance allows. Check that "
                "column's units, and give any --weight that the sample was drawn with. For a "
                "follow-up, give --random-of 'non-respondents'. To go on as it is, give "
                "--random-of 'population'."
            )


def _effective_rows(sample: Sample, rows: Rows) -> float:
    n_rows = effective_sample_size(rows.weights)
    if sample.study.groups is None:
        return n_rows
    return min(n_rows, float(sample.study.groups.max() + 1))
