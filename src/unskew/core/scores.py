"""Steps of `unskew.evaluate` that every kind of data shares."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from unskew.errors import ConfigError, DataError, suggest
from unskew.io import Column, Table
from unskew.results.evaluation import Evaluation
from unskew.stats.bootstrap import Resampled, simultaneous_intervals
from unskew.stats.estimate import Estimate
from unskew.stats.metrics import Metric
from unskew.stats.verdict import Verdict

logger = logging.getLogger(__name__)


def are_probabilities(scores: np.ndarray, expected: bool) -> bool:
    """Whether all scores lie between 0 and 1. It warns if they were `expected` to and do not."""
    in_range = bool(((scores >= 0) & (scores <= 1)).all())
    if expected and not in_range:
        logger.warning("Some scores lie outside 0 to 1, so log_loss and brier are left out.")
    return in_range


def score_roles(columns: Sequence[Column]) -> dict[str, Column]:
    """Give each of several columns of scores a role to be read under."""
    if len(set(map(str, columns))) < len(columns):
        raise ConfigError("--score names a column twice. Name each one once.")
    return {f"score {number}": column for number, column in enumerate(columns, 1)}


@dataclass(frozen=True, eq=False)
class Measured:
    """The bootstrapped metrics of one column of scores or one file of lists.

    The resamples depend on the test rows alone, so any two that share those rows are paired.
    """

    figures: dict[str, Resampled]
    metrics: dict[str, Metric]
    """By name. The first that all contenders have decides a verdict."""
    unit: str
    rows: int

    @classmethod
    def of(
        cls, figures: dict[str, Resampled], metrics: Sequence[Metric], table: Table, unit: str
    ) -> Self:
        """Keep the figures that are defined, and refuse rows on which none is."""
        defined = {name: figure for name, figure in figures.items() if np.isfinite(figure.value)}
        if not defined:
            raise DataError(
                f"{table.origin}: no metric is defined on these rows. Check the labels."
            )
        by_name = {metric.name: metric for metric in metrics if metric.name in defined}
        return cls(defined, by_name, unit, len(table.frame))

    def estimates(self) -> dict[str, Estimate]:
        return {name: figure.estimate(self.unit) for name, figure in self.figures.items()}


def paired(measured: Mapping[str, Measured], deciding: str | None) -> Evaluation:
    """Set each contender against the first, in every metric that both have."""
    baseline, *challengers = measured
    first = measured[baseline]
    by = _deciding_metric(list(measured.values()), deciding)

    gains: dict[str, dict[str, Estimate]] = {name: {} for name in challengers}
    for metric in first.metrics.values():
        differences = {
            name: figure.gain_over(first.figures[metric.name], metric.higher_is_better)
            for name in challengers
            if (figure := measured[name].figures.get(metric.name))
        }
        for name, gain in zip(differences, _intervals(differences, first.unit), strict=True):
            gains[name][metric.name] = gain

    figures = {name: contender.figures[by.name] for name, contender in measured.items()}
    verdicts = {
        name: Verdict.between(
            name, baseline, by, figures, first.unit, rows=first.rows, gain=gains[name][by.name]
        )
        for name in challengers
    }
    metrics = {name: contender.estimates() for name, contender in measured.items()}
    return Evaluation(baseline, metrics, gains, verdicts)


def _intervals(differences: Mapping[str, Resampled], unit: str) -> list[Estimate]:
    """Among many challengers one would win by luck, unless the intervals hold together."""
    if len(differences) > 1:
        return simultaneous_intervals(list(differences.values()), unit)
    return [difference.estimate(unit) for difference in differences.values()]


def _deciding_metric(measured: Sequence[Measured], name: str | None) -> Metric:
    metrics = measured[0].metrics
    shared = [known for known in metrics if all(known in other.metrics for other in measured)]
    if not shared:
        raise ConfigError("These have no metric in common. For lists, give -k a length of all.")
    if name is None:
        return metrics[shared[0]]
    if name not in shared:
        raise ConfigError(f"Not all of these are measured by {name!r}. {suggest(name, shared)}")
    return metrics[name]
