"""Cox's partial likelihood, with Efron's rule for ties.

statsmodels' PHReg takes no weights, and loops in Python over the event times, which is too slow
inside a chain. This is the same likelihood as running sums over the rows in order of time.
"""

from functools import cache

import numpy as np
from scipy.optimize import minimize


class RiskSets:
    """Who is at risk at each event. Methods take and give arrays in the caller's row order."""

    def __init__(
        self, time: np.ndarray, event: np.ndarray, weights: np.ndarray, strata: np.ndarray
    ) -> None:
        self.order = order = np.lexsort((time, strata))
        self.back = np.argsort(order)
        time, strata, self.weights = time[order], strata[order], weights[order]
        self.happened = event[order] == 1
        self.events = events = np.flatnonzero(self.happened)
        moment = np.cumsum(np.r_[0, (np.diff(time) != 0) | (np.diff(strata) != 0)])
        self.moment = np.searchsorted(moment, moment), np.searchsorted(moment, moment, "right")
        self.stratum = np.searchsorted(strata, strata), np.searchsorted(strata, strata, "right")
        tie = moment[events]
        deaths = np.bincount(tie)[tie]
        self.gone = (np.arange(len(events)) - np.searchsorted(tie, tie)) / deaths
        """For each event, the share of those tied with it that Efron's rule has removed."""
        self.shares = np.bincount(tie, self.weights[events])[tie] / deaths

    def fit(self, x: np.ndarray, offset: np.ndarray) -> np.ndarray:
        """The coefficients of greatest likelihood."""
        at = cache(lambda *beta: self.derivatives(x, x @ beta + offset))
        return minimize(
            lambda beta: (-at(*beta)[0], -at(*beta)[1]),
            np.zeros(x.shape[1]),
            method="trust-exact",
            jac=True,
            hess=lambda beta: at(*beta)[2],
            options={"gtol": 1e-8, "maxiter": 60},
        ).x

    def derivatives(self, x: np.ndarray, eta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The log likelihood, its gradient, and the information matrix."""
        x, eta, risk, totals, means = self._at(x, eta)
        expected = self.weights * risk * self._while_at_risk(self.shares / totals)
        value = self.weights[self.events] @ eta[self.events] - self.shares @ np.log(totals)
        gradient = (self.weights * self.happened - expected) @ x
        return value, gradient, (x.T * expected) @ x - (means.T * self.shares) @ means

    def scores(self, x: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """Each row's weighted part of the gradient, for a sandwich variance."""
        x, eta, risk, totals, means = self._at(x, eta)
        hazard = (self.shares / totals)[:, None]
        scores = self._while_at_risk(hazard * means) - x * self._while_at_risk(hazard)
        scores *= risk[:, None]
        first, last = (edge[self.events] for edge in self.moment)
        deaths = _between(self._spread(np.ones((len(first), 1))), first, last)
        scores[self.events] += x[self.events] - _between(self._spread(means), first, last) / deaths
        return (scores * self.weights[:, None])[self.back]

    def expected(self, eta: np.ndarray) -> np.ndarray:
        """Each row's cumulative hazard at its own time."""
        _, _, risk, totals, _ = self._at(eta[:, None], eta)
        return (risk * self._while_at_risk(self.shares / totals))[self.back]

    def _at(self, x: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, ...]:
        x, eta = (x - x.mean(0))[self.order], np.maximum(eta - eta.max(), -300)[self.order]
        risk = np.exp(eta)
        parts = (self.weights * risk)[:, None] * np.c_[np.ones(len(x)), x]
        first, last = (edge[self.events] for edge in self.moment)
        sums = _between(parts, first, self.stratum[1][self.events])
        sums -= self.gone[:, None] * _between(parts * self.happened[:, None], first, last)
        totals = np.maximum(sums[:, 0], 1e-200)
        return x, eta, risk, totals, sums[:, 1:] / totals[:, None]

    def _while_at_risk(self, by_event: np.ndarray) -> np.ndarray:
        """For each row, the sum over the events at which it was at risk."""
        running = np.cumsum(self._spread(by_event), 0)
        running = np.concatenate([np.zeros_like(running[:1]), running])
        total = running[self.moment[1]] - running[self.stratum[0]]
        first, last = (edge[self.events] for edge in self.moment)
        total[self.events] -= _between(self._spread((by_event.T * self.gone).T), first, last)
        return total

    def _spread(self, by_event: np.ndarray) -> np.ndarray:
        by_row = np.zeros((len(self.order), *by_event.shape[1:]))
        by_row[self.events] = by_event
        return by_row


def _between(values: np.ndarray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Sums of runs of rows. They run from the end, where the risk sets are small."""
    running = np.zeros((len(values) + 1, *values.shape[1:]))
    running[:-1] = np.cumsum(values[::-1], 0)[::-1]
    return running[first] - running[last]
