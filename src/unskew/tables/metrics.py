"""The metrics and losses of a panel's scores, for each kind of label.

With three or more classes, a case is scored as one row for each class, in order, whose target
says whether it is the true one. So whatever handles a column of scores handles classes too.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from unskew.stats import weighted
from unskew.stats.bootstrap import Resampled
from unskew.stats.metrics import FOR_OUTCOMES, NLL, RMSE, Metric, auc, log_losses
from unskew.stats.scored import Scored
from unskew.tables.data.panel import Panel


class _Cases(NamedTuple):
    """Scored classes, gathered by case."""

    units: np.ndarray
    targets: np.ndarray
    """Cases × classes, one-hot."""
    scores: np.ndarray
    """Cases × classes."""
    weights: np.ndarray


def rows_to_score(panel: Panel) -> pd.DataFrame:
    """Return a row with its target for each of a predictor's scores, in their flattened order."""
    if not panel.layout.classes:
        return panel.rows
    n_classes = len(panel.layout.classes)
    one_hot = panel.targets[:, None] == np.arange(n_classes)
    rows = panel.rows.iloc[np.arange(len(panel)).repeat(n_classes)]
    return rows.assign(target=one_hot.ravel().astype(float))


def to_scored(panel: Panel, scores: np.ndarray) -> Scored:
    """Pair the scores with their targets. The bootstrap resamples the panel's groups."""
    rows = rows_to_score(panel)
    units, unit_names = pd.factorize(rows["group"])
    weights = None
    if "weight" in rows:
        weights = rows["weight"].to_numpy(float)
    targets = rows["target"].to_numpy(float)
    return Scored(units, len(unit_names), targets, scores.ravel(), weights=weights)


def metrics_for(panel: Panel) -> list[Metric]:
    """Return the default metrics for the panel's label, with the main one first."""
    if panel.task == "density":
        return [NLL]
    if panel.layout.classes:
        metrics = list(MULTICLASS_METRICS)
    elif panel.binary:
        metrics = list(FOR_OUTCOMES)
    else:
        return [RMSE]
    if panel.is_random.any():  # selection mostly moves the level, to which AUROC is blind
        metrics.sort(key=lambda metric: metric.name != "log_loss")
    return metrics


def case_losses(panel: Panel, scores: np.ndarray) -> np.ndarray:
    """Return each case's log loss or, for a numeric label, its squared error."""
    if panel.task == "density":
        return -scores
    if panel.layout.classes:
        return log_losses(np.ones(len(panel)), true_class_probability(panel, scores))
    if panel.binary:
        return log_losses(panel.targets, scores)
    return (scores - panel.targets) ** 2


def true_class_probability(panel: Panel, scores: np.ndarray) -> np.ndarray:
    """Pick each case's true class from `scores`, whose first two axes are cases × classes."""
    return scores[np.arange(len(panel)), panel.targets.astype(int)]


def macro_auc(rows: Scored, draws: np.ndarray) -> Resampled:
    """Return the mean one-against-the-rest AUROC, over the classes that each resample has."""
    cases = _gather_cases(rows)
    by_case = replace(rows, users=cases.units, weights=cases.weights)
    by_class = [
        auc(replace(by_case, targets=targets, scores=scores), draws).values
        for targets, scores in zip(cases.targets.T, cases.scores.T, strict=True)
    ]
    means = np.ma.masked_invalid(by_class).mean(0).filled(np.nan)
    return Resampled(means, rows.counts > 0)


def accuracy(rows: Scored, draws: np.ndarray) -> Resampled:
    """Return the share of cases whose likeliest class is the true one."""
    cases = _gather_cases(rows)
    is_likeliest = cases.scores.argmax(1)[:, None] == np.arange(cases.scores.shape[1])
    return _mean_per_case(rows, rows.targets * is_likeliest.ravel(), draws)


def log_loss(rows: Scored, draws: np.ndarray) -> Resampled:
    """Return the mean negative log probability of the true class."""
    losses = rows.targets * log_losses(rows.targets, rows.scores)
    return _mean_per_case(rows, losses, draws)


def brier(rows: Scored, draws: np.ndarray) -> Resampled:
    """Return the multiclass Brier score: the squared errors, summed over each case's classes."""
    return _mean_per_case(rows, (rows.scores - rows.targets) ** 2, draws)


def _gather_cases(rows: Scored) -> _Cases:
    n_cases = int(rows.targets.sum())  # each case has exactly one true class
    return _Cases(
        units=rows.users.reshape(n_cases, -1)[:, 0],
        targets=rows.targets.reshape(n_cases, -1),
        scores=rows.scores.reshape(n_cases, -1),
        weights=rows.row_weights.reshape(n_cases, -1)[:, 0],
    )


def _mean_per_case(rows: Scored, values: np.ndarray, draws: np.ndarray) -> Resampled:
    """Divide the sum of `values` by the number of cases, which is that of the positive rows."""
    totals = rows.per_user(values)
    return Resampled(weighted.ratio(totals, rows.positives, draws), rows.counts > 0)


MULTICLASS_METRICS = (
    Metric("auc", "Mean AUROC", macro_auc, True),
    Metric("accuracy", "Accuracy", accuracy, True),
    Metric("log_loss", "Log loss", log_loss, False, needs_probabilities=True),
    Metric("brier", "Brier score", brier, False, needs_probabilities=True),
)
