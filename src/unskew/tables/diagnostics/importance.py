"""Permutation importance (Breiman, 2001), split between a variable's values and its missingness."""

from dataclasses import dataclass

import numpy as np

from unskew.stats.curves import BootstrapMeans
from unskew.stats.estimate import Estimate
from unskew.tables.data.panel import Panel
from unskew.tables.diagnostics.sparsity_audit import sample_cases
from unskew.tables.metrics import case_losses
from unskew.tables.model import PanelModel, scores_of

_MAX_CELLS = 400_000_000
"""The most cells to score in all. Each variable has every row scored twice."""
_MIN_ROWS = 100


@dataclass(frozen=True)
class Importance:
    """How much a model relies on one variable."""

    variable: str
    observed: float
    """The share of rows that have a value."""
    of_values: Estimate
    """The rise in loss when its values are shuffled, and every gap stays where it is."""
    of_gaps: Estimate | None
    """The further rise when the gaps are shuffled too. None if all rows have the same gaps."""


def permutation_importances(model: PanelModel, test: Panel, seed: int = 0) -> list[Importance]:
    """Rank the variables, the most important first. A table that is too wide gets no ranking."""
    n_variables = test.values.shape[2]
    max_rows = _MAX_CELLS // (2 * test.values[0].size * n_variables)
    if max_rows < _MIN_ROWS:
        return []
    rows = sample_cases(test, seed)
    rows = rows[np.arange(min(len(rows), max_rows))]

    rng = np.random.default_rng(seed)
    means = BootstrapMeans(rows.rows["group"].to_numpy(str), rows.weights)
    all_rows = np.ones(len(rows), bool)
    values = rows.values.copy()
    baseline_losses = case_losses(rows, scores_of(model, rows))

    def mean_increase(losses: np.ndarray, reference: np.ndarray) -> Estimate:
        return means.of(losses - reference, all_rows).estimate("cases")

    def losses_with(index: int, replacement: np.ndarray) -> np.ndarray:
        values[..., index] = replacement
        losses = case_losses(rows, scores_of(model, rows.with_values(values)))
        values[..., index] = rows.values[..., index]
        return losses

    importances = []
    for index, variable in enumerate(rows.layout.variables):
        shuffled = rows.values[..., index].copy()
        observed = ~np.isnan(shuffled)
        if not observed.any():
            continue
        shuffled[observed] = rng.permutation(shuffled[observed])
        shuffled_losses = losses_with(index, shuffled)

        of_gaps = None
        if (observed != observed[0]).any():
            # Permuting whole rows moves the gaps too.
            of_gaps = mean_increase(losses_with(index, rng.permutation(shuffled)), shuffled_losses)
        importances.append(
            Importance(
                variable=variable.name,
                observed=float(observed.any(1).mean()),
                of_values=mean_increase(shuffled_losses, baseline_losses),
                of_gaps=of_gaps,
            )
        )
    return sorted(importances, key=_total_increase, reverse=True)


def _total_increase(importance: Importance) -> float:
    if importance.of_gaps is None:
        return importance.of_values.value
    return importance.of_values.value + importance.of_gaps.value
