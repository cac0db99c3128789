"""Measure a log's scores that were made elsewhere."""

import logging
from collections.abc import Sequence

import numpy as np

from unskew.core.scores import are_probabilities, defined
from unskew.io import Table
from unskew.io.threshold import labels_under, positive_rule
from unskew.logs.data.vocabulary import Vocabulary
from unskew.stats.bootstrap import Resampled, resample
from unskew.stats.estimate import Estimate
from unskew.stats.metrics import (
    WithoutPositives,
    log_losses,
    measure,
    metrics_of,
)
from unskew.stats.off_policy import IpsRisk, effective_rows
from unskew.stats.scored import Scored

logger = logging.getLogger(__name__)


def evaluate_pairs(
    table: Table, positive: str | None, cutoffs: Sequence[int], without_positives: WithoutPositives
) -> dict[str, Estimate]:
    table.require_rows()
    users, scores = table.ids("user"), table.numbers("score")
    labels = labels_under(table, positive, strict=True)
    rule = positive_rule(positive, labels)
    targets = labels if rule is None else rule(labels).astype(float)
    present = Vocabulary.of(users)
    rows, draws = (
        Scored(present.encode(users), len(present), targets, scores),
        resample(len(present)),
    )
    probabilities = are_probabilities(scores, expected=bool(rule))
    metrics = metrics_of("rating" if rule is None else "debiasing", cutoffs, without_positives)
    measured = measure(rows, metrics.values(), draws, probabilities)

    if rule and targets.min() == targets.max():
        logger.warning("All labels fall on one side of the rule %s, so AUC is undefined.", rule)
    if rule and (empty := np.sum(rows.positives == 0)):
        convention = f"--without-positives {without_positives}"
        logger.info("%d of %d users have no positive (%s).", empty, len(present), convention)
    if "propensity" in table.columns:
        losses = {"brier" if rule else "mse": (scores - targets) ** 2}
        losses |= {"log_loss": log_losses(targets, scores)} if rule else {}
        measured |= _off_policy(table, rows, losses, draws) if probabilities or not rule else {}
    return defined(measured, table, "users")


def _off_policy(
    table: Table, rows: Scored, losses: dict[str, np.ndarray], draws: np.ndarray
) -> dict[str, Resampled]:
    ids = table.ids("item")
    items, propensities = Vocabulary.of(ids), table.probabilities("propensity")
    logged = IpsRisk(rows.users, items.encode(ids), (rows.n_users, len(items)), propensities)
    logger.info(
        "%.2g%% of the propensities are clipped, and the %d rows are worth %.0f unweighted ones.",
        100 * logged.clipped,
        len(ids),
        effective_rows(logged.weights),
    )
    if logged.warning:
        logger.warning(logged.warning)
    return {
        f"{name}_{estimator}": risk
        for name, loss in losses.items()
        for estimator, risk in logged.risks(loss, draws).items()
    }
