"""Work out what the further files stand for, since that decides the variance and the estimate.

A frame or a table of cells is exact, and a reference sample has an error of its own. A random
sample is drawn from everyone, and a follow-up only from those whom the table lacks.
"""

import numpy as np
import pandas as pd

from unskew.errors import ConfigError
from unskew.results.analysis import PopulationOptions
from unskew.results.population import PopulationKind
from unskew.tables.population.samples import Sample, Samples

_NEARLY_ALL = 0.9
_SPARSEST_GRID = 1 / 3
"""A sample's rows cannot fill this share of a cross-classification without a repeat."""
_FEWEST_EXPECTED = 5
"""If chance would put fewer random cases in the table, the two readings hardly differ."""
_STRONG = np.log(20)
_DECISIVE = np.log(100)
"""Log likelihood ratios."""


def kind_of_population(samples: Samples, options: PopulationOptions) -> PopulationKind:
    """In doubt it is a sample, which only widens the intervals."""
    population = samples.population
    study = population.study
    if population is samples.random:
        return "random sample"
    if study.weights is not None and study.gaps[samples.columns].any(0).all():
        return "margins"
    if options.population_is is not None:
        return options.population_is
    if study.weights is not None and _are_cells(samples):
        return "cells"
    if study.weights is None and lists_the_table(samples):
        return "frame"
    if samples.possible_weights:
        raise ConfigError(
            "The population does not list the table's cases, so it may be a survey whose weights "
            f"are in {' or '.join(map(repr, samples.possible_weights[:5]))}. Name them in "
            "--weight. If its rows count alike, give --population-is 'sample' or 'frame'."
        )
    return "sample"


def _are_cells(samples: Samples) -> bool:
    study = samples.population.study
    cells = pd.DataFrame(study.values[samples.columns].T)
    further: list[pd.Series] = []
    if samples.further_cells is not None:
        further = [column for _, column in samples.further_cells.items()]
    for column in further:
        if cells.duplicated().any() and column.nunique() <= len(cells) / 2:
            cells[len(cells.columns)] = column.to_numpy()
    if cells.duplicated().any():
        return False
    n_levels = cells.nunique().to_numpy(float)
    if len(cells) >= _SPARSEST_GRID * n_levels.prod():
        return True
    # Nested columns, such as state and region, leave most of their grid empty.
    table = samples.table.study.values[samples.columns]
    is_found = _hashes(table).isin(_hashes(study.values[samples.columns]))
    return bool(n_levels.max() <= len(cells) / 2 and is_found.mean() >= _NEARLY_ALL)


def lists_the_table(samples: Samples) -> bool:
    """Whether the table's own cases can be found among the population's rows."""
    table, population = _keys(samples.table, samples.population, samples.columns)
    has_ids = samples.table.ids is not None and samples.population.ids is not None
    if not has_ids and table.duplicated().mean() > 1 - _NEARLY_ALL:
        return False  # rows that look alike prove nothing
    return bool(table.isin(population).mean() >= _NEARLY_ALL)


def response_rate(samples: Samples) -> float | None:
    """Return the share of the population that is in the table, if the totals allow one."""
    rate = _total(samples.table) / _total(samples.population)
    if samples.population is samples.random or not rate < 1:
        return None
    return rate


def is_follow_up(samples: Samples, options: PopulationOptions, tilts: np.ndarray) -> bool:
    """Decide whether the random sample was drawn only from those whom the table lacks.

    `tilts` has the factor by which raking would multiply the weight of each random row.
    """
    random = samples.random
    assert random is not None
    rate = response_rate(samples)
    if options.random_of == "non-respondents" and rate is None:
        raise ConfigError(
            "A follow-up needs the share of the population that responded. Give --population FILE "
            "with a row for each case, or with weights that add up to their number."
        )
    if options.random_of is not None:
        return options.random_of == "non-respondents"
    if rate is None or rate * len(random.study) < _FEWEST_EXPECTED:
        return False

    # Non-respondents are rarer where the chance of responding is high.
    chances = np.minimum(rate / tilts, 0.95)
    evidence = np.log((1 - chances) / (1 - rate)).sum()
    if not lists_the_table(samples):
        return bool(evidence > _DECISIVE)
    table, drawn = _keys(samples.table, random, samples.columns)
    if drawn.isin(table).mean() > rate / 5 or evidence < -_STRONG:
        return False
    if samples.is_flagged and evidence < _STRONG:  # one file has each case once, either way
        raise ConfigError(
            f"The table holds {rate:.0%} of the population, so it matters whom the flagged rows "
            "were drawn from. Give --random-of 'population' or --random-of 'non-respondents'."
        )
    return True


def _total(sample: Sample) -> float:
    if sample.study.weights is None:
        return len(sample.study)
    return float(sample.study.weights.sum())


def _keys(first: Sample, second: Sample, columns: list[int]) -> tuple[pd.Series, pd.Series]:
    """Identify cases by their values and any ids. Two files may number different cases alike."""
    complete = [c for c in columns if not (first.study.gaps[c].any() or second.study.gaps[c].any())]
    keys = []
    for sample in first, second:
        ids = None
        if first.ids is not None and second.ids is not None and sample.ids is not None:
            ids = sample.ids
        # Visits that were missed have rows, but no ids.
        n_rows = len(sample.study if ids is None else ids)
        keys.append(_hashes(sample.study.values[complete, :n_rows], ids))
    return keys[0], keys[1]


def _hashes(values: np.ndarray, ids: np.ndarray | None = None) -> pd.Series:
    # Single precision forgives a file that was saved with fewer digits.
    cells = pd.DataFrame(values.T.astype(np.float32)).assign(id=0 if ids is None else ids)
    return pd.util.hash_pandas_object(cells, index=False)
