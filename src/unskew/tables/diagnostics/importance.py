"""How much a model leans on each variable's values, and on whether it was recorded at all."""

from dataclasses import dataclass

import numpy as np

from unskew.stats.curves import Means
from unskew.stats.estimate import Estimate
from unskew.tables.data.panel import Panel
from unskew.tables.diagnostics.drift import sampled
from unskew.tables.metrics import case_losses
from unskew.tables.model import PanelModel, scores_of

_MOST_CELLS = 400_000_000
"""To score in all. Each variable has every row scored twice."""
_FEWEST_ROWS = 100


@dataclass(frozen=True)
class Importance:
    variable: str
    observed: float
    """The share of rows that have a value."""
    of_values: Estimate
    """The rise in loss when its values are shuffled, and every gap stays where it is."""
    of_gaps: Estimate | None
    """The further rise when the gaps are shuffled too. None if all rows have the same gaps."""


def importances(model: PanelModel, test: Panel, seed: int = 0) -> list[Importance]:
    """The most important first. Empty for a table too wide to shuffle column by column."""
    affordable = _MOST_CELLS // (2 * test.values[0].size * test.values.shape[2])
    if affordable < _FEWEST_ROWS:
        return []
    rows, rng = sampled(test, seed), np.random.default_rng(seed)
    rows = rows[np.arange(min(len(rows), affordable))]
    means, everyone = Means(rows.rows["group"].to_numpy(str)), np.ones(len(rows), bool)
    values = rows.values.copy()
    usual = case_losses(rows, scores_of(model, values))

    def rise(after: np.ndarray, before: np.ndarray) -> Estimate:
        return means.of(after - before, everyone).estimate("cases")

    def losses_with(at: int, column: np.ndarray) -> np.ndarray:
        values[..., at] = column
        losses = case_losses(rows, scores_of(model, values))
        values[..., at] = rows.values[..., at]
        return losses

    found = []
    for at, variable in enumerate(rows.layout.variables):
        column = rows.values[..., at].copy()
        if not (known := ~np.isnan(column)).any():
            continue
        column[known] = rng.permutation(column[known])
        shuffled, of_gaps = losses_with(at, column), None
        if (known != known[0]).any():
            of_gaps = rise(losses_with(at, rng.permutation(column)), shuffled)
        observed = float(known.any(1).mean())
        found.append(Importance(variable.name, observed, rise(shuffled, usual), of_gaps))
    return sorted(found, key=lambda v: -v.of_values.value - (v.of_gaps.value if v.of_gaps else 0))
