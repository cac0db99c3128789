"""Measure a model under missingness shift: values that are recorded less often, or always."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from unskew.errors import ConfigError, DataError, suggest
from unskew.io.cells import level_key
from unskew.progress import silent
from unskew.results.analysis import ImputationOptions
from unskew.stats.bootstrap import Resampled, resample
from unskew.stats.estimate import Estimate
from unskew.stats.metrics import MEAN_ERROR
from unskew.stats.wording import change_in_words
from unskew.tables.data.panel import Panel
from unskew.tables.diagnostics.calibration import calibration_slope
from unskew.tables.imputation.design import Design
from unskew.tables.imputation.imputer import Imputer
from unskew.tables.imputation.methods_paragraph import describe_assumption
from unskew.tables.imputation.read_study import study_of_panel
from unskew.tables.metrics import metrics_for, to_scored
from unskew.tables.model import PanelModel, scores_of

_REPLICATES = 5
"""The random versions of the rows that each scenario is averaged over."""
_AS_RECORDED = "As recorded"


@dataclass(frozen=True)
class Scenario:
    """A model's performance under one pattern of missingness."""

    name: str
    metrics: dict[str, Estimate]
    """The label's main metric, and the mean error, by title."""
    calibration_slope: float | None
    gain: Estimate | None
    """In the main metric, over the rows as recorded. Below zero is worse."""
    movement: float
    """How far the mean prediction moves from theirs. Of several classes, the most that any does."""
    effect: str
    """The same in words, as in "the predicted risk of 'died' falls from 31% to 23%"."""

    @property
    def sentence(self) -> str:
        return f"{self.name}, {self.effect}."

    def __str__(self) -> str:
        figures = [f"{title} {estimate}" for title, estimate in self.metrics.items()]
        if self.calibration_slope is not None:
            figures.append(f"calibration slope {self.calibration_slope:.2f}")
        if self.name == _AS_RECORDED:
            return f"{self.name}: {', '.join(figures)}."
        return f"{self.name}, {self.effect}: {', '.join(figures)}."


def evaluate_scenarios(
    model: PanelModel,
    rows: Panel,
    halved: Sequence[str],
    shifts: Sequence[tuple[str, float]],
    seed: int = 0,
) -> list[Scenario]:
    """Measure the rows as recorded, with each of `halved` half as often, and under the shifts."""
    rows = rows[np.isfinite(rows.targets)]
    if len(np.unique(rows.targets)) < 2:
        raise DataError("--halve and --shift measure the model, so give rows that have labels.")
    recorded = scores_of(model, rows)

    def evaluate(name: str, replicates: list[np.ndarray]) -> Scenario:
        scores = [scores_of(model, rows.with_values(values)) for values in replicates]
        return _measure(name, rows, scores, recorded)

    scenarios = [_measure(_AS_RECORDED, rows, [recorded], recorded)]

    rng = np.random.default_rng(seed)
    for name in halved:
        index = _variable_index(rows, name)
        replicates = [rows.values.copy() for _ in range(_REPLICATES)]
        for values in replicates:
            values[rng.random(values.shape[:2]) < 0.5, index] = np.nan
        title = f"If {rows.layout.variables[index].name} were measured half as often"
        scenarios.append(evaluate(title, replicates))

    if shifts:
        for title, replicates in _impute_shifted_variables(rows, shifts, seed):
            scenarios.append(evaluate(title, replicates))
    return scenarios


def _impute_shifted_variables(
    rows: Panel, deltas: Sequence[tuple[str, float]], seed: int
) -> Iterator[tuple[str, list[np.ndarray]]]:
    """Yield a title and completed values: first under MAR, and then under the deltas.

    A model never sees a missing value, so a delta matters only if those values get measured. The
    label is among the predictors, since the true values would agree with it.
    """
    if rows.layout.grid:
        raise ConfigError("--shift needs a table with a row for each case, and not events.")
    study = study_of_panel(rows)
    imputer = Imputer.for_all_columns(
        Design(study), ImputationOptions(draws=_REPLICATES, seed=seed, shift=list(deltas))
    )
    columns = sorted({shift.column for shift in imputer.shifts})
    names = " and ".join(study.names[column] for column in columns)

    at_random = [replace(shift, delta=0) for shift in imputer.shifts]
    stated = " and ".join(describe_assumption(shift, study) for shift in imputer.shifts)
    for assumption, shifts in [("now missing at random", at_random), (stated, imputer.shifts)]:
        imputations = imputer.impute(shifts, silent)
        replicates = [rows.values.copy() for _ in range(_REPLICATES)]
        for column in columns:
            for values, completed in zip(
                replicates, imputations.completed_column(column), strict=True
            ):
                values[:, 0, column] = completed
        yield f"If {names} were always measured, and {assumption}", replicates


def _variable_index(rows: Panel, name: str) -> int:
    names = [variable.name for variable in rows.layout.variables]
    keys = [level_key(variable_name) for variable_name in names]
    if level_key(name) not in keys:
        raise ConfigError(f"The model has no variable {name!r} to halve. {suggest(name, names)}")
    return keys.index(level_key(name))


def _measure(
    name: str, rows: Panel, replicates: list[np.ndarray], recorded: np.ndarray
) -> Scenario:
    """Average over the scores of several versions of the rows, and set them against `recorded`."""
    scored_replicates = [to_scored(rows, scores) for scores in replicates]
    classes = rows.layout.classes
    is_share = rows.binary or bool(classes)
    main = metrics_for(rows)[0]
    resamples = resample(scored_replicates[0].n_users)

    estimates = {}
    gain = None
    for metric in [main] if classes else [main, MEAN_ERROR]:
        mean = Resampled.mean([metric.measure(scored, resamples) for scored in scored_replicates])
        if not np.isfinite(mean.value):
            continue
        estimates[metric.title] = mean.estimate("cases")
        if metric is main:
            baseline = metric.measure(to_scored(rows, recorded), resamples)
            gain = mean.gain_over(baseline, metric.higher_is_better).estimate("cases")

    slopes = [calibration_slope(scored, is_share) for scored in scored_replicates]
    values = [slope.value for slope in slopes if slope is not None]

    before, after = (
        np.atleast_1d(np.average(scores, 0, rows.weights))
        for scores in (recorded, np.mean(replicates, axis=0))
    )
    output = int(np.abs(after - before).argmax())
    subject = f"the predicted {rows.layout.prediction(classes[output] if classes else None)}"
    return Scenario(
        name=name,
        metrics=estimates,
        calibration_slope=float(np.mean(values)) if values else None,
        gain=gain,
        movement=float(after[output] - before[output]),
        effect=change_in_words(subject, before[output], after[output], is_share),
    )
