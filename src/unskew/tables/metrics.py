"""How a table's scores are measured, for each kind of label.

Among three or more classes, a case is scored as one row for each class, in order, whose target
says whether it is the true one. So whatever handles a column of scores handles classes too.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from unskew.stats import weighted
from unskew.stats.bootstrap import Resampled
from unskew.stats.metrics import FOR_OUTCOMES, NLL, RMSE, Metric, auc, log_losses
from unskew.stats.scored import Scored
from unskew.tables.data.panel import Panel


def rows_to_score(panel: Panel) -> pd.DataFrame:
    """In the order of a predictor's scores, flattened."""
    if not (classes := len(panel.layout.classes or ())):
        return panel.rows
    is_true = panel.targets[:, None] == np.arange(classes)
    rows = panel.rows.iloc[np.arange(len(panel)).repeat(classes)]
    return rows.assign(target=is_true.ravel().astype(float))


def scored(panel: Panel, scores: np.ndarray) -> Scored:
    rows = rows_to_score(panel)
    units, distinct = pd.factorize(rows["group"])
    return Scored(units, len(distinct), rows["target"].to_numpy(float), scores.ravel())


def metrics_for(panel: Panel) -> list[Metric]:
    if panel.task == "density":
        return [NLL]
    return list(FOR_CLASSES if panel.layout.classes else FOR_OUTCOMES if panel.binary else [RMSE])


def case_losses(panel: Panel, scores: np.ndarray) -> np.ndarray:
    """Log loss, or for a numeric label the squared error."""
    if panel.task == "density":
        return -scores
    if panel.layout.classes:
        return log_losses(np.ones(len(panel)), chance_of_truth(panel, scores))
    return log_losses(panel.targets, scores) if panel.binary else (scores - panel.targets) ** 2


def chance_of_truth(panel: Panel, scores: np.ndarray) -> np.ndarray:
    return scores[np.arange(len(panel)), panel.targets.astype(int)]


def _by_case(rows: Scored) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each case's unit, and its row of targets and of scores."""
    shape = int(rows.targets.sum()), -1
    return rows.users.reshape(shape)[:, 0], rows.targets.reshape(shape), rows.scores.reshape(shape)


def _mean(rows: Scored, units: np.ndarray, values: np.ndarray, draws: np.ndarray) -> Resampled:
    totals = np.bincount(units, values, rows.n_users)
    return Resampled(weighted.ratio(totals, rows.positives, draws), rows.counts > 0)


def macro_auc(rows: Scored, draws: np.ndarray) -> Resampled:
    """The mean AUROC of each class against the rest, over the classes that a resample has."""
    units, targets, scores = _by_case(rows)
    each = [
        auc(replace(rows, users=units, targets=is_true, scores=own), draws).values
        for is_true, own in zip(targets.T, scores.T, strict=True)
    ]
    means = np.ma.masked_invalid(each).mean(0).filled(np.nan)
    return Resampled(means, rows.counts > 0)


def accuracy(rows: Scored, draws: np.ndarray) -> Resampled:
    units, targets, scores = _by_case(rows)
    return _mean(rows, units, targets[np.arange(len(units)), scores.argmax(1)], draws)


def log_loss(rows: Scored, draws: np.ndarray) -> Resampled:
    return _mean(rows, rows.users, rows.targets * log_losses(rows.targets, rows.scores), draws)


def brier(rows: Scored, draws: np.ndarray) -> Resampled:
    return _mean(rows, rows.users, (rows.scores - rows.targets) ** 2, draws)


FOR_CLASSES = (
    Metric("auc", "Mean AUROC", macro_auc, True),
    Metric("accuracy", "Accuracy", accuracy, True),
    Metric("log_loss", "Log loss", log_loss, False, needs_probabilities=True),
    Metric("brier", "Brier score", brier, False, needs_probabilities=True),
)
