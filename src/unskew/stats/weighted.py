"""Compiled sums over rows, for all bootstrap resamples in one pass."""

from typing import Any

import numpy as np

from unskew.jit import kernel


def ratio(numerators: np.ndarray, denominators: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Return, in each resample, the total of one per-user quantity over that of another."""
    numerator, denominator = np.zeros((2, draws.shape[1]))
    _add_totals(numerators, draws, numerator)
    _add_totals(denominators, draws, denominator)
    with np.errstate(divide="ignore", invalid="ignore"):
        return numerator / denominator


@kernel()
def _add_totals(values: Any, draws: Any, totals: Any) -> None:
    for user in range(len(draws)):
        for resample in range(len(totals)):
            totals[resample] += values[user] * draws[user, resample]


def auc(
    users: np.ndarray,
    positive: np.ndarray,
    scores: np.ndarray,
    row_weights: np.ndarray,
    draws: np.ndarray,
) -> np.ndarray:
    """Return, in each resample, the probability that a positive outscores a negative.

    A tie counts half. The rows must be sorted by score, lowest first.
    """
    wins, positives, negatives, *tied = np.zeros((5, draws.shape[1]))
    _count_wins(users, positive, scores, row_weights, draws, wins, positives, negatives, *tied)
    with np.errstate(divide="ignore", invalid="ignore"):
        return wins / (positives * negatives)


@kernel()
def _count_wins(
    users: Any,
    positive: Any,
    scores: Any,
    row_weights: Any,
    draws: Any,
    wins: Any,
    positives: Any,
    negatives: Any,
    tied_positives: Any,
    tied_negatives: Any,
) -> None:
    for row in range(len(users)):
        # Rows of equal score are gathered, and counted together at the last of them.
        tied = tied_positives if positive[row] else tied_negatives
        weights = draws[users[row]]
        for resample in range(len(weights)):
            tied[resample] += weights[resample] * row_weights[row]
        if row + 1 < len(users) and scores[row + 1] == scores[row]:
            continue
        for resample in range(len(weights)):
            beaten = negatives[resample] + 0.5 * tied_negatives[resample]
            wins[resample] += tied_positives[resample] * beaten
            positives[resample] += tied_positives[resample]
            negatives[resample] += tied_negatives[resample]
            tied_positives[resample] = 0
            tied_negatives[resample] = 0


@kernel(error_model="numpy")
def average_precision(users: Any, positive: Any, scores: Any, row_weights: Any, draws: Any) -> Any:
    """Return, in each resample, the mean over positives of the precision at their score.

    The rows must be sorted by score, highest first.
    """
    total, positives, rows, tied_positives = np.zeros((4, draws.shape[1]))
    for row in range(len(users)):
        weights = draws[users[row]]
        for resample in range(len(weights)):
            rows[resample] += weights[resample] * row_weights[row]
            tied_positives[resample] += weights[resample] * row_weights[row] * positive[row]
        if row + 1 < len(users) and scores[row + 1] == scores[row]:
            continue
        for resample in range(len(weights)):
            positives[resample] += tied_positives[resample]
            total[resample] += (
                tied_positives[resample] * positives[resample] / max(rows[resample], 1e-300)
            )
            tied_positives[resample] = 0
    return total / positives
