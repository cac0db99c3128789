"""Columns that give the label away, for `check` to warn of."""

import logging

import numpy as np
import pandas as pd

from unskew.tables.data.panel import Panel

logger = logging.getLogger(__name__)

_FEWEST_ROWS = 30
_MOST_ROWS = 20_000
_BINS = 32
_OF_A_NUMBER = 0.95
_OF_CLASSES = 0.9
"""The share of the label's variance that only a leak explains."""


def warn_of_leaks(panel: Panel) -> None:
    if len(panel) < _FEWEST_ROWS or panel.layout.label is None:
        return
    sample = slice(None, None, 1 + len(panel) // _MOST_ROWS)
    targets = panel.targets[sample]
    numeric = not (panel.binary or panel.layout.classes)
    outcomes = targets[:, None] if numeric else pd.get_dummies(targets).to_numpy(float)
    for at, variable in enumerate(panel.layout.variables):
        course = panel.values[sample, :, at]
        latest = course[np.arange(len(course)), -1 - np.isfinite(course[:, ::-1]).argmax(1)]
        is_a_number = variable.levels is None
        if _gives_away(latest, outcomes, is_a_number, numeric):
            logger.warning(
                "%r predicts the label almost perfectly. If it is known only afterwards, it "
                "leaks the label, so --drop it.",
                panel.layout.source_of(variable),
            )


def _gives_away(values: np.ndarray, outcomes: np.ndarray, is_a_number: bool, numeric: bool) -> bool:
    """By its value, or by whether it has one: a date of death is a gap for all who lived."""
    known = np.isfinite(values)
    if is_a_number and known.sum() >= _FEWEST_ROWS and np.ptp(values[known]):
        if _explained_by_order(values[known], outcomes[known], numeric):
            return True
        if len(np.unique(values[known])) > _BINS:
            ranks = pd.Series(values).rank(pct=True).to_numpy()
            values = np.ceil(ranks * min(_BINS, known.sum() // 10))
    explained = _explained_by_groups(pd.factorize(values)[0] + 1, outcomes)
    return explained > (_OF_A_NUMBER if numeric else _OF_CLASSES)


def _explained_by_order(values: np.ndarray, outcomes: np.ndarray, numeric: bool) -> bool:
    ranks = pd.Series(values).rank()
    if numeric:
        targets = pd.Series(outcomes[:, 0])
        return bool(np.ptp(targets) and abs(ranks.corr(targets.rank())) > 0.99)
    positives = outcomes[:, -1].sum()
    negatives = np.sum(outcomes[:, -1] == 0)
    if outcomes.shape[1] > 2 or min(positives, negatives) < 5:
        return False
    auc = (ranks @ outcomes[:, -1] / positives - (positives + 1) / 2) / negatives
    return bool(abs(auc - 0.5) > 0.49)


def _explained_by_groups(groups: np.ndarray, outcomes: np.ndarray) -> float:
    """The share of variance that the other rows of each row's group explain."""
    sizes = np.bincount(groups)[groups, None]
    mean = outcomes.mean(0)
    sums = np.column_stack([np.bincount(groups, column) for column in outcomes.T])[groups]
    guesses = np.where(sizes > 1, (sums - outcomes) / np.maximum(sizes - 1, 1), mean)
    return 1 - np.sum((outcomes - guesses) ** 2) / (np.sum((outcomes - mean) ** 2) or np.nan)
