"""How a model would fare if values went missing otherwise than in the rows at hand."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from unskew.errors import ConfigError, DataError, suggest
from unskew.io.measurements import level_key
from unskew.progress import silent
from unskew.results.analysis import Imputation
from unskew.stats.bootstrap import Resampled, resample
from unskew.stats.estimate import Estimate
from unskew.stats.metrics import MEAN_ERROR
from unskew.tables.data.panel import Panel
from unskew.tables.diagnostics.calibration import calibration_slope
from unskew.tables.imputation.imputer import Imputer
from unskew.tables.imputation.methods_paragraph import assumption
from unskew.tables.imputation.read_study import study_of_panel
from unskew.tables.metrics import metrics_for, scored
from unskew.tables.model import PanelModel, scores_of

_DRAWS = 5


@dataclass(frozen=True)
class Scenario:
    name: str
    metrics: dict[str, Estimate]
    """The label's first metric, and the mean error, by title."""
    calibration_slope: float | None

    def __str__(self) -> str:
        figures = [f"{title} {estimate}" for title, estimate in self.metrics.items()]
        if self.calibration_slope is not None:
            figures.append(f"calibration slope {self.calibration_slope:.2f}")
        return f"{self.name}: {', '.join(figures)}."


def scenarios(
    model: PanelModel,
    rows: Panel,
    halved: Sequence[str],
    shifts: Sequence[tuple[str, float]],
    seed: int = 0,
) -> list[Scenario]:
    """The rows as they are, with each of `halved` ordered half as often, and under the shifts."""
    rows, rng = rows[np.isfinite(rows.targets)], np.random.default_rng(seed)
    if len(np.unique(rows.targets)) < 2:
        raise DataError("--halve and --shift measure the model, so give rows that have labels.")
    found = [_measured("As recorded", model, rows, [rows.values])]
    for name in halved:
        at, tables = _place(rows, name), [rows.values.copy() for _ in range(_DRAWS)]
        for values in tables:
            values[rng.random(values.shape[:2]) < 0.5, at] = np.nan
        title = f"If {rows.layout.variables[at].name} were measured half as often"
        found.append(_measured(title, model, rows, tables))
    return found + [_measured(name, model, rows, own) for name, own in _filled(rows, shifts, seed)]


def _filled(
    rows: Panel, shifts: Sequence[tuple[str, float]], seed: int
) -> Iterator[tuple[str, list[np.ndarray]]]:
    """A model never sees a missing value, so a shift matters where those values get measured.

    They are drawn given the label too, as the true ones would agree with it.
    """
    if not shifts:
        return
    if rows.layout.grid:
        raise ConfigError("--shift needs a table with a row for each case, and not events.")
    study = study_of_panel(rows)
    imputer = Imputer.of(study, None, Imputation(draws=_DRAWS, seed=seed, shift=list(shifts)))
    columns = sorted({shift.column for shift in imputer.shifts})
    start = f"If {' and '.join(study.names[at] for at in columns)} were always measured, and"
    assumed = " and ".join(assumption(shift, study) for shift in imputer.shifts)
    unshifted = [replace(shift, delta=0) for shift in imputer.shifts]
    for words, own in ("now missing at random", unshifted), (assumed, imputer.shifts):
        draws, tables = imputer.draw(own, silent), [rows.values.copy() for _ in range(_DRAWS)]
        for at in columns:
            for values, drawn in zip(tables, draws.of(at), strict=True):
                values[:, 0, at] = drawn
        yield f"{start} {words}", tables


def _place(rows: Panel, name: str) -> int:
    names = [variable.name for variable in rows.layout.variables]
    if level_key(name) not in (keys := list(map(level_key, names))):
        raise ConfigError(f"The model has no variable {name!r} to halve. {suggest(name, names)}")
    return keys.index(level_key(name))


def _measured(name: str, model: PanelModel, rows: Panel, tables: list[np.ndarray]) -> Scenario:
    each = [scored(rows, scores_of(model, values)) for values in tables]
    draws, classes = resample(each[0].n_users), bool(rows.layout.classes)
    figures = {
        metric.title: Resampled.mean([metric.measure(own, draws) for own in each])
        for metric in [metrics_for(rows)[0], *[MEAN_ERROR] * (not classes)]
    }
    slopes = [s.value for own in each if (s := calibration_slope(own, rows.binary or classes))]
    return Scenario(
        name,
        {title: f.estimate("cases") for title, f in figures.items() if np.isfinite(f.value)},
        float(np.mean(slopes)) if slopes else None,
    )
