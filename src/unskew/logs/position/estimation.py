"""Estimate each slot's examination from a log (intervention harvesting; Agarwal et al., 2019).

Examination can be told from relevance only where like rows were shown in different slots. There
are several ways to group like rows, and this module chooses among their fits.
"""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from unskew.errors import DataError
from unskew.logs.data.observations import Observations
from unskew.logs.data.splits import LogTraining
from unskew.logs.position.examination import Examination
from unskew.logs.position.poisson_fit import ExaminationFit, fit_examination
from unskew.logs.position.slots import in_slots_of_log
from unskew.stats.estimate import Estimate

_MOST_SLOTS = 1_000
_MOST_WEIGHT = 100
"""Inverse propensities are clipped at this multiple of their median."""
_PRECISE_ERROR = 0.1
"""A standard error of log examination that leaves no need for weaker evidence."""
_USELESS_ERROR = 0.7
"""A standard error at which an interval spans a factor of 15."""
_DISAGREEMENT_Z = 2.5
_REQUIRED_ERROR_RATIO = 0.7
"""Weaker evidence replaces sounder evidence only if it cuts the error to this share."""


def estimate_examination(rows: Observations | LogTraining) -> Examination | None:
    """Estimate examination relative to the best slot. Return None if the log has no positions."""
    log = rows.log
    if "position" not in log.extras:
        return None
    slots, counts = np.unique(log.extras["position"], return_counts=True)
    if len(slots) > _MOST_SLOTS:
        raise DataError(
            f"The --position column has {len(slots):,} different values. Give the slot in a list, "
            f"and the same number to all slots past {_MOST_SLOTS:,}."
        )

    fit = None
    if len(slots) > 1:
        fit = _choose_fit(_fits_by_soundness(rows, slots), counts)
    numbers = slots.astype(int).tolist()
    if fit is None:
        unknown = Estimate(1, float(len(slots) == 1), 1, "not identified", 0)
        return Examination(numbers, [unknown] * len(slots), "none", numbers[1:])
    return _relative_to_best(fit, numbers, counts)


def _fits_by_soundness(
    data: Observations | LogTraining, slots: np.ndarray
) -> Iterator[ExaminationFit]:
    """Yield a fit for each kind of evidence that the data has, the least confounded first."""
    if data.random and "position" in data.random.extras:
        random = in_slots_of_log(data.random, slots)
        yield fit_examination(random, np.zeros(len(random), int), slots, "random rows")

    log = data.log
    items = log.items.codes.astype(np.int64)
    if not data.context.anonymous:
        pairs = pd.factorize(items * len(log.users.categories) + log.users.codes)[0]
        yield fit_examination(log, pairs, slots, "repeats")
    if "propensity" in log.extras:
        propensities = log.extras["propensity"]
        weights = 1 / propensities.clip(np.median(propensities) / _MOST_WEIGHT)
        yield fit_examination(log, items, slots, "propensities", weights)
    yield fit_examination(log, items, slots, "items")


def _choose_fit(fits: Iterator[ExaminationFit], counts: np.ndarray) -> ExaminationFit | None:
    """Return the soundest fit that is precise enough, or that the next one contradicts.

    Fits are compared against the busiest slot, on average over the rows of the other slots.
    """
    busiest = int(counts.argmax())
    row_shares = np.where(np.arange(len(counts)) == busiest, 0, counts)
    row_shares = row_shares / row_shares.sum()

    chosen = None
    chosen_error = np.inf
    for fit in fits:
        log_ratios, errors = fit.relative_to(busiest)
        links_no_slots = len(set(fit.components)) == len(counts)
        if links_no_slots or errors[errors > 0].min() > _USELESS_ERROR:
            continue
        if chosen:
            chosen_ratios, chosen_errors = chosen.relative_to(busiest)
            difference = abs(row_shares @ (log_ratios - chosen_ratios))
            if difference > _DISAGREEMENT_Z * row_shares @ np.hypot(chosen_errors, errors):
                break

        linked = fit.components == fit.components[busiest]
        mean_error = float(row_shares @ np.where(linked, errors, _USELESS_ERROR))
        if mean_error < _REQUIRED_ERROR_RATIO * chosen_error:
            chosen = fit
            chosen_error = mean_error
        if chosen_error < _PRECISE_ERROR:
            break
    return chosen


def _relative_to_best(fit: ExaminationFit, slots: list[int], counts: np.ndarray) -> Examination:
    # Only the busiest set of two or more linked slots can be compared.
    component_rows = np.bincount(fit.components, counts) * (np.bincount(fit.components) > 1)
    linked = fit.components == component_rows.argmax()
    log_ratios, errors = fit.relative_to(_best_slot(fit, counts * linked))
    values = np.exp(np.minimum(log_ratios, 0))
    critical = fit.users.critical_value()

    # The best was chosen by its clicks, so a slot is below it only by a test of all pairs.
    n_pairs = math.comb(int(linked.sum()), 2)
    is_below = linked & (log_ratios + fit.users.critical_value(n_pairs) * errors < 0)
    highs = np.exp(np.where(is_below, log_ratios + critical * errors, 0))

    # Another slot may be the true best, so a lower end must hold against each of them.
    pairwise_lows = log_ratios[:, None] - log_ratios - critical * fit.errors
    lows = np.where(linked, np.exp(pairwise_lows[:, linked].min(1).clip(max=0)), 0)

    estimates = [
        Estimate(float(value), float(low), float(high), "jackknife over users", fit.users.count)
        for value, low, high in zip(values, lows, highs, strict=True)
    ]
    return Examination(slots, estimates, fit.evidence, np.array(slots)[~linked].tolist())


def _best_slot(fit: ExaminationFit, counts: np.ndarray) -> int:
    """Pick the highest lower bound against the average row, so that no rare slot wins by luck."""
    shares = counts / counts.sum()
    variances = fit.errors**2
    errors = np.sqrt((variances @ shares - shares @ variances @ shares / 2).clip(0))
    return int(np.where(counts > 0, fit.log_examination - 2 * errors, -np.inf).argmax())
