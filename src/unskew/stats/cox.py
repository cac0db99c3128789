"""Cox's (1972) partial likelihood, with Efron's (1977) approximation for tied event times.

With R the risk set at an event time, D its d tied events, and r = exp(eta), that time adds

    sum_D eta - sum_{k=0}^{d-1} log(sum_R r - (k / d) sum_D r)

to the log likelihood. statsmodels' PHReg takes no weights, and loops in Python over the event
times, which is too slow inside a chain of imputations. Here every sum is a cumulative sum over
the rows in order of time.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize


class _RiskSetSums(NamedTuple):
    """The parts of the likelihood at one linear predictor. Rows are in sorted order."""

    x: np.ndarray
    """Rows × terms, centred."""
    eta: np.ndarray
    """The linear predictor, less its maximum."""
    risk: np.ndarray
    """exp(eta)."""
    totals: np.ndarray
    """For each event, the weighted sum of the risks in its risk set."""
    means: np.ndarray
    """Events × terms: the risk-weighted mean of x in each risk set."""


class RiskSets:
    """The risk sets of right-censored, stratified and weighted survival data.

    Methods take and return arrays in the caller's row order. `x` is rows × terms, and `eta` is
    the linear predictor.
    """

    def __init__(
        self, time: np.ndarray, event: np.ndarray, weights: np.ndarray, strata: np.ndarray
    ) -> None:
        self.order = np.lexsort((time, strata))
        self.inverse_order = np.argsort(self.order)
        time = time[self.order]
        strata = strata[self.order]
        self.weights = weights[self.order]
        self.is_event = event[self.order] == 1
        self.event_rows = np.flatnonzero(self.is_event)

        # A tie is a run of rows with the same time and stratum. Ends are exclusive.
        tie = np.cumsum(np.r_[0, (np.diff(time) != 0) | (np.diff(strata) != 0)])
        self.tie_start = np.searchsorted(tie, tie)
        self.tie_end = np.searchsorted(tie, tie, "right")
        self.stratum_start = np.searchsorted(strata, strata)
        self.stratum_end = np.searchsorted(strata, strata, "right")

        event_tie = tie[self.event_rows]
        tied_events = np.bincount(event_tie)[event_tie]
        rank_in_tie = np.arange(len(self.event_rows)) - np.searchsorted(event_tie, event_tie)
        self.efron_fraction = rank_in_tie / tied_events
        """For each event, k / d: the share of the tied events that has left the risk set."""
        tie_weights = np.bincount(event_tie, self.weights[self.event_rows])
        self.event_weights = tie_weights[event_tie] / tied_events
        """For each event, the mean weight of the events in its tie."""

    def fit(self, x: np.ndarray, offset: np.ndarray) -> np.ndarray:
        """Return the coefficients that maximise the partial likelihood."""

        # scipy asks for the Hessian separately, at a point that it has already evaluated.
        @cache
        def derivatives_at(*beta: float) -> tuple[float, np.ndarray, np.ndarray]:
            return self.derivatives(x, x @ beta + offset)

        def loss_and_gradient(beta: np.ndarray) -> tuple[float, np.ndarray]:
            log_likelihood, gradient, _ = derivatives_at(*beta)
            return -log_likelihood, -gradient

        def hessian(beta: np.ndarray) -> np.ndarray:
            _, _, information = derivatives_at(*beta)
            return information

        result = minimize(
            loss_and_gradient,
            np.zeros(x.shape[1]),
            method="trust-exact",
            jac=True,
            hess=hessian,
            options={"gtol": 1e-8, "maxiter": 60},
        )
        return result.x

    def derivatives(self, x: np.ndarray, eta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the log partial likelihood, its gradient, and the information matrix."""
        x, eta, risk, totals, means = self._risk_set_sums(x, eta)
        events = self.event_rows
        expected = self.weights * risk * self._sum_while_at_risk(self.event_weights / totals)

        log_likelihood = self.weights[events] @ eta[events] - self.event_weights @ np.log(totals)
        gradient = (self.weights * self.is_event - expected) @ x
        information = (x.T * expected) @ x - (means.T * self.event_weights) @ means
        return log_likelihood, gradient, information

    def score_residuals(self, x: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """Return each row's weighted part of the gradient, for a sandwich variance."""
        x, _, risk, totals, means = self._risk_set_sums(x, eta)
        hazard = (self.event_weights / totals)[:, None]
        scores = self._sum_while_at_risk(hazard * means) - x * self._sum_while_at_risk(hazard)
        scores *= risk[:, None]

        events = self.event_rows
        tied_events = self._sum_over_ties(self._events_to_rows(np.ones((len(events), 1))))
        tie_means = self._sum_over_ties(self._events_to_rows(means)) / tied_events
        scores[events] += x[events] - tie_means
        return (scores * self.weights[:, None])[self.inverse_order]

    def cumulative_hazard(self, eta: np.ndarray) -> np.ndarray:
        """Return each row's cumulative hazard at the end of its follow-up."""
        sums = self._risk_set_sums(eta[:, None], eta)
        baseline = self._sum_while_at_risk(self.event_weights / sums.totals)
        return (sums.risk * baseline)[self.inverse_order]

    def _risk_set_sums(self, x: np.ndarray, eta: np.ndarray) -> _RiskSetSums:
        # The likelihood ignores a constant in x or in eta. Removing it keeps exp(eta) in range.
        x = (x - x.mean(0))[self.order]
        eta = np.maximum(eta - eta.max(), -300)[self.order]
        risk = np.exp(eta)

        # The column of ones gives the totals in the same pass as the sums of x.
        weighted = (self.weights * risk)[:, None] * np.c_[np.ones(len(x)), x]
        events = self.event_rows
        sums = _range_sums(weighted, self.tie_start[events], self.stratum_end[events])
        tied_sums = self._sum_over_ties(weighted * self.is_event[:, None])
        sums -= self.efron_fraction[:, None] * tied_sums

        totals = np.maximum(sums[:, 0], 1e-200)
        means = sums[:, 1:] / totals[:, None]
        return _RiskSetSums(x=x, eta=eta, risk=risk, totals=totals, means=means)

    def _sum_while_at_risk(self, by_event: np.ndarray) -> np.ndarray:
        """For each row, sum `by_event` over the events at which the row was at risk."""
        cumulative = np.cumsum(self._events_to_rows(by_event), 0)
        cumulative = np.concatenate([np.zeros_like(cumulative[:1]), cumulative])
        total = cumulative[self.tie_end] - cumulative[self.stratum_start]

        # A row with an event is only partly at risk at the events that are tied with it.
        removed = (by_event.T * self.efron_fraction).T
        total[self.event_rows] -= self._sum_over_ties(self._events_to_rows(removed))
        return total

    def _sum_over_ties(self, by_row: np.ndarray) -> np.ndarray:
        """For each event, sum `by_row` over the rows with the same time and stratum."""
        return _range_sums(by_row, self.tie_start[self.event_rows], self.tie_end[self.event_rows])

    def _events_to_rows(self, by_event: np.ndarray) -> np.ndarray:
        """Place each event's value in its row, with zeros in the censored rows."""
        by_row = np.zeros((len(self.order), *by_event.shape[1:]))
        by_row[self.event_rows] = by_event
        return by_row


def _range_sums(values: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return the sum of `values[start:end]` for each start and end."""
    # Accumulating from the last row keeps the small, late risk sets free of cancellation.
    cumulative = np.zeros((len(values) + 1, *values.shape[1:]))
    cumulative[:-1] = np.cumsum(values[::-1], 0)[::-1]
    return cumulative[starts] - cumulative[ends]
