"""Measure a log's scores that were made elsewhere."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unskew.core.scores import Measured, are_probabilities
from unskew.io import Table
from unskew.io.threshold import labels_under, positive_rule
from unskew.logs.data.vocabulary import Vocabulary
from unskew.stats.bootstrap import Resampled, resample
from unskew.stats.ips_risk import IpsRisk, effective_sample_size
from unskew.stats.metrics import (
    LOG_LOSS,
    Metric,
    WithoutPositives,
    log_losses,
    measure,
    metrics_of,
)
from unskew.stats.scored import Scored

logger = logging.getLogger(__name__)


def evaluate_pairs(
    table: Table, positive: str | None, cutoffs: Sequence[int], without_positives: WithoutPositives
) -> Measured:
    """Measure a table of users, labels and scores. Propensities add off-policy estimates."""
    table.require_rows()
    user_ids = table.ids("user")
    scores = table.numbers("score")
    targets = labels_under(table, positive, strict=True)
    rule = positive_rule(positive, targets)
    task = "rating"
    if rule:
        task = "debiasing"
        targets = rule(targets).astype(float)

    users = Vocabulary.of(user_ids)
    rows = Scored(users.encode(user_ids), len(users), targets, scores)
    draws = resample(len(users))
    probabilities = are_probabilities(scores, expected=bool(rule))
    metrics = metrics_of(task, cutoffs, without_positives)
    measured = measure(rows, metrics.values(), draws, probabilities)

    if rule:
        if targets.min() == targets.max():
            logger.warning("All labels fall on one side of the rule %s, so AUC is undefined.", rule)
        empty = np.sum(rows.positives == 0)
        if empty:
            convention = f"--without-positives {without_positives}"
            logger.info("%d of %d users have no positive (%s).", empty, len(users), convention)

    risks = {}
    if "propensity" in table.columns:
        squared_errors = (scores - targets) ** 2
        if not rule:
            risks = _off_policy(table, rows, {"mse": squared_errors}, draws)
        elif probabilities:
            losses = {"brier": squared_errors, "log_loss": log_losses(targets, scores)}
            risks = _off_policy(table, rows, losses, draws)
    ordered = [*_risk_metrics(risks), *metrics.values()]
    return Measured.of(measured | risks, ordered, table, "users")


def _risk_metrics(risks: dict[str, Resampled]) -> list[Metric]:
    """Describe the off-policy losses. SNIPS comes first, as it needs no scale of propensities."""
    names = sorted(risks, key=lambda name: (not name.endswith("snips"), name.startswith("brier")))
    return [replace(LOG_LOSS, name=name, title=name) for name in names]


def _off_policy(
    table: Table, rows: Scored, losses: dict[str, np.ndarray], draws: np.ndarray
) -> dict[str, Resampled]:
    ids = table.ids("item")
    items = Vocabulary.of(ids)
    propensities = table.probabilities("propensity")
    logged = IpsRisk(rows.users, items.encode(ids), (rows.n_users, len(items)), propensities)
    logger.info(
        "%.2g%% of the propensities are clipped, and the %d rows are worth %.0f unweighted ones.",
        100 * logged.clipped,
        len(ids),
        effective_sample_size(logged.weights),
    )
    if logged.warning:
        logger.warning(logged.warning)
    return {
        f"{name}_{estimator}": risk
        for name, loss in losses.items()
        for estimator, risk in logged.risks(loss, draws).items()
    }
