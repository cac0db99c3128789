"""Calibration in the large, and the calibration curve, of a model's scores at a site."""

from dataclasses import replace

import numpy as np

from unskew.results.validation import Level
from unskew.stats.bootstrap import simultaneous_intervals
from unskew.stats.curves import BootstrapMeans
from unskew.tables.data.panel import Panel
from unskew.tables.methods.blend import clipped_logit

_BINS = 10


def measure_levels(rows: Panel, scores: np.ndarray) -> list[Level]:
    """Return the label's level or, of several classes, each one's against the rest."""
    classes = rows.layout.classes
    outcomes = {str(rows.layout.label): (rows.targets, scores)}
    if classes:
        outcomes = {
            name: ((rows.targets == index).astype(float), scores[:, index])
            for index, name in enumerate(classes)
        }
    is_share = rows.binary or bool(classes)
    means = BootstrapMeans(rows.rows["group"].to_numpy(str), rows.weights)
    every_row = np.ones(len(rows), np.bool_)

    levels = []
    shifts = []
    for name, (targets, predictions) in outcomes.items():
        observed = means.of(targets, every_row)
        predicted = means.of(predictions, every_row)
        ratio = None
        if is_share:
            ratios = observed.values / predicted.values.clip(1e-9)
            ratio = replace(observed, values=ratios).estimate("cases")
            differences = clipped_logit(observed.values) - clipped_logit(predicted.values)
        else:
            deviation = np.sqrt(np.cov(targets, aweights=rows.weights))
            differences = (observed.values - predicted.values) / deviation
        shifts.append(replace(observed, values=differences))
        levels.append(
            Level(
                name=name,
                predicted=predicted.value,
                observed=observed.estimate("cases"),
                ratio=ratio,
                shift=shifts[-1].estimate("cases"),
                curve=means.curve(targets, predictions, _BINS),
            )
        )
    if not classes:
        return levels

    # The verdict goes by the worst class, so the intervals must hold together.
    together = simultaneous_intervals(shifts, "cases")
    return [replace(level, shift=shift) for level, shift in zip(levels, together, strict=True)]
