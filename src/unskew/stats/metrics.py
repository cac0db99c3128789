"""The metrics. Each takes scored rows and bootstrap draws, and gives its value in every draw."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from unskew.stats import weighted
from unskew.stats.bootstrap import Resampled
from unskew.stats.scored import Scored

_SUREST = 1e-7
"""Log loss clips probabilities this far from 0 and 1, about the precision of a 32-bit score."""


def auc(rows: Scored, draws: np.ndarray) -> Resampled:
    order = np.argsort(rows.scores)
    values = weighted.auc(rows.users[order], rows.targets[order] > 0, rows.scores[order], draws)
    return Resampled(values, rows.counts > 0)


def user_auc(rows: Scored, draws: np.ndarray) -> Resampled:
    pairs = rows.positives * (rows.counts - rows.positives)
    lost = rows.credit(lambda rank: rank) - rows.positives * (rows.positives + 1) / 2
    return _mean_over_users(pairs - lost, pairs, draws)


def ndcg(rows: Scored, draws: np.ndarray, k: int) -> Resampled:
    def discount(rank: np.ndarray) -> np.ndarray:
        return (rank <= k) / np.log2(rank + 1)

    ideal = np.append(0, discount(np.arange(1, k + 1)).cumsum())
    hits = np.minimum(rows.positives, k).astype(int)
    return _mean_over_users(rows.credit(discount), ideal[hits], draws)


def recall(rows: Scored, draws: np.ndarray, k: int) -> Resampled:
    return _mean_over_users(rows.credit(lambda rank: rank <= k), rows.positives, draws)


def log_losses(targets: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return -np.log(np.where(targets > 0, scores, 1 - scores).clip(_SUREST, 1))


def log_loss(rows: Scored, draws: np.ndarray) -> Resampled:
    return _mean_over_rows(rows, log_losses(rows.targets, rows.scores), draws)


def squared_error(rows: Scored, draws: np.ndarray) -> Resampled:
    return _mean_over_rows(rows, (rows.scores - rows.targets) ** 2, draws)


def rmse(rows: Scored, draws: np.ndarray) -> Resampled:
    mean = squared_error(rows, draws)
    return replace(mean, values=np.sqrt(mean.values))


def true_mse(rows: Scored, draws: np.ndarray) -> Resampled:
    truth = np.nan if rows.truth is None else rows.truth
    return _mean_over_rows(rows, (rows.scores - truth) ** 2, draws)


def _mean_over_rows(rows: Scored, losses: np.ndarray, draws: np.ndarray) -> Resampled:
    return Resampled(weighted.ratio(rows.per_user(losses), rows.counts, draws), rows.counts > 0)


def _mean_over_users(got: np.ndarray, possible: np.ndarray, draws: np.ndarray) -> Resampled:
    """Users for whom nothing is possible, such as those without a positive, are left out."""
    counted = possible > 0
    shares = np.divide(got, possible, out=np.zeros(len(got)), where=counted)
    return Resampled(weighted.ratio(shares, counted.astype(float), draws), counted)


@dataclass(frozen=True)
class Metric:
    title: str
    measure: Callable[[Scored, np.ndarray], Resampled]
    higher_is_better: bool
    tasks: tuple[str, ...] = ("debiasing",)
    needs_probabilities: bool = False


METRICS = {
    "auc": Metric("AUC", auc, True),
    "user_auc": Metric("User AUC", user_auc, True),
    "ndcg_5": Metric("NDCG@5", partial(ndcg, k=5), True),
    "recall_5": Metric("Recall@5", partial(recall, k=5), True),
    "log_loss": Metric("Log loss", log_loss, False, needs_probabilities=True),
    "brier": Metric("Brier score", squared_error, False, needs_probabilities=True),
    "true_mse": Metric("MSE to truth", true_mse, False, needs_probabilities=True),
    "rmse": Metric("RMSE", rmse, False, ("rating",)),
}


def measure(rows: Scored, task: str, draws: np.ndarray) -> dict[str, Resampled]:
    """Every metric of the task that these scores can have. It may still be undefined (NaN)."""
    probabilities = bool(((rows.scores >= 0) & (rows.scores <= 1)).all())
    return {
        name: metric.measure(rows, draws)
        for name, metric in METRICS.items()
        if task in metric.tasks and (probabilities or not metric.needs_probabilities)
    }
