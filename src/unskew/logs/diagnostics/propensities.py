"""Summarise a log's propensities, and test them against a random sample."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from unskew.logs.data.interactions import Interactions
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary
from unskew.stats import weighted
from unskew.stats.bootstrap import Resampled, max_t_statistics, resample
from unskew.stats.estimate import FEWEST_USERS, Estimate
from unskew.stats.ips_risk import IpsRisk, effective_sample_size, sensitivity_gamma

_SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True)
class PropensitySummary:
    """The range of the propensities, how many are clipped, and the effective sample size."""

    source: str
    minimum: float
    median: float
    maximum: float
    share_clipped: float
    rows: int
    effective_rows: float
    items_never_shown: int
    sentence: str

    @classmethod
    def of(
        cls, source: str, propensities: np.ndarray, floor: float, items_never_shown: int
    ) -> Self:
        """Summarise propensities that training clips at `floor`."""
        low, median, high = np.quantile(propensities, [0, 0.5, 1]).tolist()
        rows = len(propensities)
        clipped = float(np.mean(propensities < floor))
        effective = effective_sample_size(1 / propensities.clip(min=floor))
        sentence = (
            f"The {source} propensities run from {low:.2g} to {high:.2g} (median {median:.2g}). "
            f"Training clips {clipped:.1%} of them, and the {rows:,} weighted rows are worth "
            f"{effective:,.0f} unweighted ones. Items never shown: {items_never_shown:,}."
        )
        return cls(
            source=source,
            minimum=low,
            median=median,
            maximum=high,
            share_clipped=clipped,
            rows=rows,
            effective_rows=effective,
            items_never_shown=items_never_shown,
            sentence=sentence,
        )


@dataclass(frozen=True)
class PropensityTest:
    """A balance test: weighted by inverse propensity, the log should match the random sample."""

    sentence: str
    fails: bool | None = None
    """None if the test was skipped."""
    p_value: float | None = None
    gap: Estimate | None = None
    """The weighted log's share of positives, less the random sample's."""
    gamma: float | None = None
    """How far hidden confounding must move the odds of exposure to account for the gap."""

    @classmethod
    def skipped(cls, reason: str) -> Self:
        return cls(f"The propensities are not tested: {reason}.")

    @classmethod
    def of(cls, log: Interactions, propensities: np.ndarray, random: Interactions) -> Self:
        """Compare the shares of positives: overall, and among popular and other items.

        Only the sample's users are compared, since many samples are drawn for some users only.
        """
        in_sample = Vocabulary.of(random.users).encode(log.users) != UNKNOWN
        if len(Vocabulary.of(log.users[in_sample])) < FEWEST_USERS:
            return cls.skipped(f"the log and the sample share fewer than {FEWEST_USERS} users")
        users = Vocabulary.of(log.users, random.users)
        items = Vocabulary.of(log.items)
        counts = np.bincount(items.encode(log.items))
        is_popular = np.append(counts > np.median(counts), False)  # the last is for UNKNOWN

        log = log[in_sample]
        logged = IpsRisk(
            users=users.encode(log.users),
            items=items.encode(log.items),
            shape=(len(users), len(items)),
            propensities=propensities[in_sample],
        )
        random_users = users.encode(random.users)
        random_items = items.encode(random.items)
        draws = resample(len(users))

        gaps = []
        for stratum in np.ones_like(is_popular), is_popular, ~is_popular:
            log_weights = logged.weights * stratum[logged.items]
            random_weights = stratum[random_items].astype(float)
            log_rate = _positive_rate(logged.users, log_weights, log.targets, draws)
            random_rate = _positive_rate(random_users, random_weights, random.targets, draws)
            gaps.append(log_rate.gain_over(random_rate, higher_is_better=True))
        overall_gap = gaps[0].estimate()
        p_value = _max_t_p_value([gap for gap in gaps if np.isfinite(gap.value)])

        fails = p_value < _SIGNIFICANCE_LEVEL
        rate = random.targets.mean()
        gamma = sensitivity_gamma(log.targets - rate, logged.weights)
        sentence = (
            f"The weighted log is {rate + overall_gap.value:.1%} positive and the random sample "
            f"{rate:.1%} (p = {p_value:.3f}, also comparing popular and other items). "
            f"{_conclusion(fails, gamma)}"
        )
        return cls(sentence, fails=fails, p_value=p_value, gap=overall_gap, gamma=gamma)


def _positive_rate(
    users: np.ndarray, weights: np.ndarray, targets: np.ndarray, draws: np.ndarray
) -> Resampled:
    positives = np.bincount(users, weights * targets, len(draws))
    totals = np.bincount(users, weights, len(draws))
    return Resampled(weighted.ratio(positives, totals, draws), totals > 0)


def _max_t_p_value(gaps: list[Resampled]) -> float:
    """Return the bootstrap p-value of the hypothesis that every gap is zero."""
    statistic = max(abs(gap.value) / (gap.standard_error or 1) for gap in gaps)
    null_statistics = max_t_statistics(gaps)
    return float((1 + np.sum(null_statistics >= statistic)) / (1 + len(null_statistics)))


def _conclusion(fails: bool, gamma: float | None) -> str:
    if not fails:
        return "Nothing shows that the propensities fail to explain the log."
    conclusion = (
        "The propensities do not explain the log: there is hidden confounding, or the propensity "
        "model is poor."
    )
    if gamma:
        conclusion += f" Confounding of Γ = {gamma:.2f} would account for the overall gap."
    return conclusion
