"""The metrics. Each takes scored rows and bootstrap draws, and gives its value in every draw."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from unskew.stats import weighted
from unskew.stats.bootstrap import Resampled
from unskew.stats.dcg import discount, ideal_dcg
from unskew.stats.scored import Scored

WithoutPositives: TypeAlias = Literal["skip", "zero", "one"]
"""The NDCG of a user who has no positive. Under "zero" and "one" their recall is 0."""

_EPSILON = 1e-7
"""Log loss clips probabilities this far from 0 and 1, about the precision of a 32-bit score."""


def auc(rows: Scored, draws: np.ndarray) -> Resampled:
    order = np.argsort(rows.scores)
    return Resampled(weighted.auc(*_in_order(rows, order), draws), rows.counts > 0)


def auprc(rows: Scored, draws: np.ndarray) -> Resampled:
    order = np.argsort(-rows.scores)
    return Resampled(weighted.average_precision(*_in_order(rows, order), draws), rows.counts > 0)


def _in_order(
    rows: Scored, order: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    return rows.users[order], rows.targets[order] > 0, rows.scores[order], rows.row_weights[order]


def user_auc(rows: Scored, draws: np.ndarray) -> Resampled:
    """The mean over users of the AUC within each user's rows, by the Mann-Whitney rank sum."""
    pairs = rows.positives * (rows.counts - rows.positives)
    lost = rows.sum_rank_gains(lambda rank: rank) - rows.positives * (rows.positives + 1) / 2
    return _mean_over_users(pairs - lost, pairs, draws)


def ndcg(rows: Scored, draws: np.ndarray, k: int, otherwise: float | None) -> Resampled:
    gains = rows.sum_rank_gains(partial(discount, k=k))
    return _mean_over_users(gains, ideal_dcg(rows.positives, k), draws, rows.counts > 0, otherwise)


def recall(rows: Scored, draws: np.ndarray, k: int, otherwise: float | None) -> Resampled:
    hits = rows.sum_rank_gains(lambda rank: rank <= k)
    return _mean_over_users(hits, rows.positives, draws, rows.counts > 0, otherwise)


def log_losses(targets: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return -np.log(np.where(targets > 0, scores, 1 - scores).clip(_EPSILON, 1))


def log_loss(rows: Scored, draws: np.ndarray) -> Resampled:
    return _mean_over_rows(rows, log_losses(rows.targets, rows.scores), draws)


def squared_error(rows: Scored, draws: np.ndarray) -> Resampled:
    return _mean_over_rows(rows, (rows.scores - rows.targets) ** 2, draws)


def rmse(rows: Scored, draws: np.ndarray) -> Resampled:
    mean = squared_error(rows, draws)
    return replace(mean, values=np.sqrt(mean.values))


def mean_error(rows: Scored, draws: np.ndarray) -> Resampled:
    return _mean_over_rows(rows, rows.scores - rows.targets, draws)


def nll(rows: Scored, draws: np.ndarray) -> Resampled:
    """The mean negative log likelihood, where the scores are log probabilities."""
    return _mean_over_rows(rows, -rows.scores, draws)


def true_mse(rows: Scored, draws: np.ndarray) -> Resampled:
    """The mean squared error against a simulator's true probabilities."""
    truth = np.nan if rows.truth is None else rows.truth
    return _mean_over_rows(rows, (rows.scores - truth) ** 2, draws)


def _mean_over_rows(rows: Scored, losses: np.ndarray, draws: np.ndarray) -> Resampled:
    return Resampled(weighted.ratio(rows.per_user(losses), rows.counts, draws), rows.counts > 0)


def _mean_over_users(
    got: np.ndarray,
    possible: np.ndarray,
    draws: np.ndarray,
    present: np.ndarray | bool = False,
    otherwise: float | None = None,
) -> Resampled:
    """A present user for whom nothing is possible scores `otherwise`, or is left out."""
    counted = (possible > 0) | (present & (otherwise is not None))
    shares = np.divide(got, possible, out=counted * float(otherwise or 0), where=possible > 0)
    return Resampled(weighted.ratio(shares, counted.astype(float), draws), counted)


@dataclass(frozen=True)
class Metric:
    """A metric's function, with its name in outputs and its title in reports."""

    name: str
    title: str
    measure: Callable[[Scored, np.ndarray], Resampled]
    higher_is_better: bool
    needs_probabilities: bool = False


RMSE = Metric("rmse", "RMSE", rmse, False)
NLL = Metric("nll", "NLL", nll, False)
MEAN_ERROR = Metric("mean_error", "Mean error", mean_error, False)
LOG_LOSS = Metric("log_loss", "Log loss", log_loss, False, needs_probabilities=True)
_LOSSES = (
    LOG_LOSS,
    Metric("brier", "Brier score", squared_error, False, needs_probabilities=True),
)
FOR_OUTCOMES = Metric("auc", "AUROC", auc, True), Metric("auprc", "AUPRC", auprc, True), *_LOSSES
"""For rows that each have a two-valued outcome, and no user to rank them for."""


def metrics_of(
    task: str, cutoffs: Sequence[int] = (5,), without_positives: WithoutPositives = "skip"
) -> dict[str, Metric]:
    if task == "rating":
        return {"rmse": RMSE}
    conventions = {"skip": (None, None), "zero": (0, 0), "one": (1, 0)}
    empty_ndcg, empty_recall = conventions[without_positives]
    metrics = [Metric("auc", "AUC", auc, True), Metric("user_auc", "User AUC", user_auc, True)]
    for k in cutoffs:
        metrics += [
            Metric(f"ndcg_{k}", f"NDCG@{k}", partial(ndcg, k=k, otherwise=empty_ndcg), True),
            Metric(
                f"recall_{k}", f"Recall@{k}", partial(recall, k=k, otherwise=empty_recall), True
            ),
        ]
    metrics += [
        *_LOSSES,
        Metric("true_mse", "MSE to truth", true_mse, False, needs_probabilities=True),
    ]
    return {metric.name: metric for metric in metrics}


def measure(
    rows: Scored, metrics: Iterable[Metric], draws: np.ndarray, probabilities: bool
) -> dict[str, Resampled]:
    """Compute each metric that applies to these scores. A result may still be undefined (NaN)."""
    return {
        metric.name: metric.measure(rows, draws)
        for metric in metrics
        if probabilities or not metric.needs_probabilities
    }
