"""Whether a log's propensities are usable, and whether they explain it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from unskew.logs.data.interactions import Interactions
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary
from unskew.stats import weighted
from unskew.stats.bootstrap import Resampled, largest_deviations, resample
from unskew.stats.estimate import FEWEST_USERS, Estimate
from unskew.stats.off_policy import IpsRisk, effective_rows, flipping_gamma

_LEVEL = 0.05


@dataclass(frozen=True)
class Health:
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
        """`floor` is where training clips them."""
        low, median, high = np.quantile(propensities, [0, 0.5, 1]).tolist()
        rows, clipped = len(propensities), float(np.mean(propensities < floor))
        effective = effective_rows(1 / propensities.clip(min=floor))
        sentence = (
            f"The {source} propensities run from {low:.2g} to {high:.2g} (median {median:.2g}). "
            f"Training clips {clipped:.1%} of them, and the {rows:,} weighted rows are worth "
            f"{effective:,.0f} unweighted ones. Items never shown: {items_never_shown:,}."
        )
        return cls(source, low, median, high, clipped, rows, effective, items_never_shown, sentence)


@dataclass(frozen=True)
class PropensityTest:
    sentence: str
    fails: bool | None = None
    """None if it was not run."""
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
        users, items = Vocabulary.of(log.users, random.users), Vocabulary.of(log.items)
        kept = Vocabulary.of(random.users).encode(log.users) != UNKNOWN
        if len(Vocabulary.of(log.users[kept])) < FEWEST_USERS:
            return cls.skipped(f"the log and the sample share fewer than {FEWEST_USERS} users")
        counts = np.bincount(items.encode(log.items))
        popular = np.append(counts > np.median(counts), False)
        log, shape = log[kept], (len(users), len(items))
        logged = IpsRisk(
            users.encode(log.users), items.encode(log.items), shape, propensities[kept]
        )
        sampled_users, draws = users.encode(random.users), resample(len(users))

        def rate(who: np.ndarray, weights: np.ndarray, targets: np.ndarray) -> Resampled:
            above, below = (np.bincount(who, w, len(users)) for w in (weights * targets, weights))
            return Resampled(weighted.ratio(above, below, draws), below > 0)

        def gap(among: np.ndarray) -> Resampled:
            in_log = rate(logged.users, logged.weights * among[logged.items], log.targets)
            in_sample = rate(sampled_users, among[items.encode(random.items)], random.targets)
            return in_log.gain_over(in_sample, higher_is_better=True)

        gaps = [gap(among * 1.0) for among in (popular | True, popular, ~popular)]
        overall, gaps = gaps[0].estimate(), [gap for gap in gaps if np.isfinite(gap.value)]
        largest = max(abs(gap.value) / (gap.standard_error or 1) for gap in gaps)
        chance = largest_deviations(gaps)
        p_value = float((1 + np.sum(chance >= largest)) / (1 + len(chance)))
        gamma = flipping_gamma(log.targets - random.targets.mean(), logged.weights)
        fails, in_sample = p_value < _LEVEL, random.targets.mean()
        sentence = (
            f"The weighted log is {in_sample + overall.value:.1%} positive and the random sample "
            f"{in_sample:.1%} (p = {p_value:.3f}, also comparing popular and other items). "
        )
        return cls(sentence + _reading(fails, gamma), fails, p_value, overall, gamma)


def _reading(fails: bool, gamma: float | None) -> str:
    if not fails:
        return "Nothing shows that the propensities fail to explain the log."
    size = f" Confounding of Γ = {gamma:.2f} would account for the overall gap." if gamma else ""
    return (
        "The propensities do not explain the log: there is hidden confounding, or the propensity "
        f"model is poor.{size}"
    )
