"""The outcome's likelihood as a function of one missing value (Bartlett et al., 2015).

If the analysis has `x:z`, or `x**2`, or a hazard, no regression of x on the outcome agrees with
it, and the pooled estimate shrinks. So x is proposed without the outcome, and this weighs it.
"""

from collections.abc import Callable

import numpy as np

from unskew.stats.cox import RiskSets
from unskew.tables.imputation.chains import posteriors
from unskew.tables.imputation.chains.plan import Plan


class OutcomeModel:
    """One chain's copy. It remembers its last fit, which is where the next one starts."""

    def __init__(self, plan: Plan) -> None:
        assert plan.formula is not None
        self.plan, self.formula, self.dispersion = plan, plan.formula, 1.0
        self.modes = np.zeros(len(plan.predictors.needs))

    def log_likelihood(
        self,
        z: np.ndarray,
        values: np.ndarray,
        column: int,
        candidates: np.ndarray,
        random: np.random.Generator,
    ) -> np.ndarray:
        """For each of the column's gaps × its candidates, under freshly drawn coefficients."""
        plan, rows = self.plan, np.flatnonzero(self.plan.study.gaps[column])
        used = plan.of_outcome[plan.of_outcome != plan.predictors.flags.get(column, -1)]
        beta, given_change = self._drawn(z.take(used, 1), used, values, rows, random)
        cells = {other: values[other, rows, None] for other in self.formula.needs}
        cells[column] = candidates
        change = np.zeros(candidates.shape)
        for coefficient, at in zip(beta, used, strict=True):
            if column in plan.predictors.needs[at]:
                change += coefficient * (
                    plan.predictors.standardised(at, cells) - z[rows, at, None]
                )
        return given_change(change.clip(-60, 60))

    def _drawn(
        self,
        x: np.ndarray,
        used: np.ndarray,
        values: np.ndarray,
        rows: np.ndarray,
        random: np.random.Generator,
    ) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        """Coefficients, and the rows' log likelihood given a change in their linear predictor."""
        formula = self.formula
        y = formula.outcome(values)
        y = np.where(np.isfinite(y), y, 0)
        offset = np.nan_to_num(formula.offset(values)) if formula.offset else np.zeros(len(y))
        if formula.family == "linear":
            both = np.c_[x, (y - offset - np.mean(y - offset)) / np.std(y - offset)]
            _, beta, deviation = posteriors.linear(both.T @ both, random)
            residuals = (both[rows, -1] - x[rows] @ beta)[:, None]
            return beta, lambda change: -(((residuals - change) / deviation) ** 2) / 2
        seen = y[rows, None]
        if formula.family == "logistic":
            derivatives = posteriors.logistic(x, y, offset)
            self.modes[used], beta = posteriors.laplace(derivatives, self.modes[used], random)
            eta = (x @ beta + offset)[rows, None]
            return beta, lambda change: seen * change - np.logaddexp(0, eta + change)
        if formula.time is None:
            offset = offset + np.log(y.sum() / np.exp(offset).sum())
            derivatives, spread = posteriors.poisson(x, y, offset), np.sqrt(self.dispersion)
            self.modes[used], beta = posteriors.laplace(
                derivatives, self.modes[used], random, spread
            )
            expected = np.exp(x @ beta + offset)
            # Counts that vary more than Poisson's say that much less about each row.
            self.dispersion = max(1.0, np.sum((y - expected) ** 2) / expected.sum())
        else:
            strata = formula.strata(values) if formula.strata else np.zeros(len(y))
            sets = RiskSets(formula.time(values), y, np.ones(len(y)), strata)
            self.modes[used], beta = posteriors.laplace(
                lambda b: sets.derivatives(x, x @ b + offset), self.modes[used], random
            )
            expected = sets.expected(x @ beta + offset)
        rate = expected[rows, None]
        return beta, lambda change: (seen * change - rate * np.exp(change)) / self.dispersion
