"""A policy's value and lift, the checks of support, and the outcome."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from unskew.errors import DataError
from unskew.logs.data.context_columns import Levels
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Observations
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary
from unskew.logs.policy.reward_model import predicted_rewards
from unskew.logs.policy.target_policy import Policy
from unskew.logs.position.slots import in_slots_of_log
from unskew.results.valuation import Support, Valuation
from unskew.stats.estimate import FEWEST_USERS, Estimate
from unskew.stats.off_policy import effective_rows, flipping_gamma
from unskew.stats.policy_value import OffPolicyEstimator, PointEstimate
from unskew.stats.verdict import outcome_of

PolicyOn: TypeAlias = Callable[[Interactions, Vocabulary, np.ndarray | None], Policy]
"""Takes rows, their items, and the log's slots in order."""

_FEWEST_EFFECTIVE = 50
_MOST_UNTRIED = 0.05
_MOST_EXCESS = 0.1
_SURELY = 3.5
"""Standard errors. The mean of heavy weights is skewed, so two would cry wolf."""
_MARGIN = 0.005
"""An untried share of the policy below this is too small to matter."""
_ROUNDING = 1e-5
"""A lift below this share of the logged mean may come from how the propensities were written."""
_BY_SLOT = (
    "The figures are for one slot, on average. Each slot is weighted by its own propensity, which "
    "assumes that a click does not depend on the rest of the list."
)


@dataclass(frozen=True, eq=False)
class PolicyReplay:
    """A policy, replayed on logged rows."""

    weighted: OffPolicyEstimator
    support: Support

    @classmethod
    def of(
        cls,
        rows: Interactions,
        policy_on: PolicyOn,
        slots: np.ndarray | None,
        levels: Levels,
        seed: int,
    ) -> "PolicyReplay":
        if len(rows) < FEWEST_USERS:
            raise DataError(f"An interval needs {FEWEST_USERS} rows, and there are {len(rows)}.")
        items = Vocabulary.of(rows.items)
        policy, shown = policy_on(rows, items, slots), items.encode(rows.items)
        weights = np.where(policy.covered, policy.chance_of(shown) / rows.extras["propensity"], 1)
        units = pd.factorize(rows.users.codes)[0]
        predictions = predicted_rewards(rows, shown, units, levels, policy, seed)
        weighted = OffPolicyEstimator(rows.targets, weights, *predictions, units)
        mean, error = weighted.mean_weight()
        support = Support(
            rows=len(rows),
            effective_rows=effective_rows(weights) if weights.any() else 0.0,
            mean_weight=mean,
            largest_weight=float(weights.max()),
            untried=max(float(policy.untried.mean()), (1 - mean) * (1 - mean > _SURELY * error)),
            unspecified=float(np.mean(policy.groups == UNKNOWN)),
        )
        return cls(weighted, support)

    def obstacles(self) -> Iterator[str]:
        """Reasons not to trust any interval."""
        (mean, error), support = self.weighted.mean_weight(), self.support
        if mean - 1 > max(_SURELY * error, _MOST_EXCESS):
            yield (
                f"the weights average {mean:.2f} and not 1, so either a propensity is not the "
                "chance that this slot got this item, or the policy was made from these very rows"
            )
        if support.effective_rows < _FEWEST_EFFECTIVE:
            yield (
                f"the log barely supports this policy: its rows are worth "
                f"{support.effective_rows:.0f} unweighted ones, and {_FEWEST_EFFECTIVE} are needed"
            )

    def bounded(self, estimate: Estimate, less: float = 0) -> Estimate:
        """Widened to let the untried choices earn anything that a logged row did."""
        rewards, share = self.weighted.rewards, self.support.untried
        lowest, highest = rewards.min(), rewards.max()
        # With much untried, the reward model's guesses for it must not count towards the bounds.
        shift = self.weighted.snips() - estimate.value - less if share > _MOST_UNTRIED else 0
        low = (1 - share) * (estimate.low + less + min(0, shift)) + share * lowest
        high = (1 - share) * (estimate.high + less + max(0, shift)) + share * highest
        if less == 0 or share:
            low, high = np.clip((low, high), lowest, highest)
        value = np.clip(np.clip(estimate.value + less, lowest, highest), low, high)
        return replace(
            estimate, value=float(value - less), low=float(low - less), high=float(high - less)
        )


def slots_of(rows: Interactions) -> np.ndarray | None:
    return np.unique(rows.extras["position"]) if "position" in rows.extras else None


def drawn_evenly(rows: Interactions) -> Interactions:
    """Random rows, with the propensities of an even draw from the items that they hold."""
    evenly = np.full(len(rows), 1 / len(Vocabulary.of(rows.items)))
    return replace(rows, extras={**rows.extras, "propensity": evenly})


def valuation_of(data: Observations, policy_on: PolicyOn, notes: list[str], seed: int) -> Valuation:
    log, slots = data.log, slots_of(data.log)
    if np.ptp(log.targets) == 0:
        raise DataError(
            f"Every row's reward is {log.targets[0]:g}, so no policy can differ. Give --label "
            "COLUMN, and a log that holds all impressions, clicked or not."
        )
    trial = PolicyReplay.of(log, policy_on, slots, data.context.levels, seed)
    users = len(np.unique(trial.weighted.units))
    if users == 1 and not data.context.anonymous:
        raise DataError(
            f"Every row is of user {log.users[0]!r}, and an interval over users needs two or more. "
            "Check --user, or leave it out if the rows are independent requests."
        )
    weighted, support, obstacles = trial.weighted, trial.support, list(trial.obstacles())
    logged = weighted.logged()
    value, lift = trial.bounded(weighted.value()), trial.bounded(weighted.lift(), logged.value)
    if np.isin(log.targets, (0, 1)).all():
        logged, lift = _within(logged, 0, 1), _within(lift, -1, 1)
    check = _on_random_rows(data, policy_on, slots, seed)
    if check and (check.low > value.high or check.high < value.low):
        obstacles.append(
            f"the random rows give {check}, which contradicts the log's estimate. The propensities "
            "may be wrong, or the two samples may come from different traffic"
        )
    problems = [f"{reason[0].upper()}{reason[1:]}." for reason in obstacles] + _gaps(support)
    if users < FEWEST_USERS and not data.context.anonymous:
        problems.append(
            f"The log has only {users} users, which widens the intervals. If --user names segments "
            "and not people, give that column as --context."
        )
    bounds_only = support.untried > _MOST_UNTRIED
    outcome, sentence = _judged(lift, logged, obstacles, support.untried if bounds_only else 0)
    gammas = [
        _gamma(log, weighted, size) if outcome == "gain" else None
        for size in (lift.value, lift.low)
    ]
    return Valuation(
        outcome=outcome,
        value=value,
        logged=logged,
        lift=lift,
        estimators=_estimators(trial),
        support=support,
        bounds_only=bounds_only,
        gamma=gammas[0],
        gamma_low=gammas[1],
        on_random_rows=check,
        sentence=sentence,
        confounding=_in_words(*gammas) if outcome == "gain" else "",
        problems=problems,
        notes=[*notes, *[_BY_SLOT] * (slots is not None and len(slots) > 1)],
    )


def _within(estimate: Estimate, lowest: float, highest: float) -> Estimate:
    """Without the impossible part of its interval."""
    low = min(max(estimate.low, lowest), estimate.value)
    high = max(min(estimate.high, highest), estimate.value)
    return replace(estimate, low=float(low), high=float(high))


def _estimators(trial: PolicyReplay) -> dict[str, Estimate | PointEstimate]:
    estimators = trial.weighted.estimators()
    if trial.support.untried > _MARGIN:  # which biases them all
        return {name: PointEstimate(estimate.value) for name, estimate in estimators.items()}
    return estimators


def _on_random_rows(
    data: Observations, policy_on: PolicyOn, slots: np.ndarray | None, seed: int
) -> Estimate | None:
    random = data.random
    if random and slots is not None and "position" in random.extras:
        random = in_slots_of_log(random, slots)
    if not random or len(random) < FEWEST_USERS:
        return None
    trial = PolicyReplay.of(drawn_evenly(random), policy_on, slots, data.context.levels, seed)
    return trial.bounded(trial.weighted.value())


def _gaps(support: Support) -> list[str]:
    gaps = []
    if support.untried > _MARGIN:
        gaps.append(
            f"The log never tried {support.untried:.1%} of the policy's choices, or its "
            "propensities are too high. The intervals let those choices earn anything. Keep the "
            "policy to items that were shown, or let the logging policy explore more."
        )
    if support.unspecified:
        gaps.append(
            f"The policy says nothing about {support.unspecified:.1%} of the rows, such as other "
            "users or later slots. They keep what the log showed."
        )
    return gaps


def _judged(
    lift: Estimate, logged: Estimate, obstacles: list[str], untried: float
) -> tuple[Literal["gain", "no gain", "cannot tell"], str]:
    size = f"its lift is {lift.value:+.4f} (95% interval {lift.low:+.4f} to {lift.high:+.4f})"
    if untried:
        size = (
            f"with {untried:.0%} of it never tried, its lift lies between {lift.low:+.4f} and "
            f"{lift.high:+.4f}"
        )
    outcome = outcome_of(lift, logged.value, _ROUNDING)
    if not obstacles and outcome == "gain":
        return "gain", f"The policy beats the logging policy: {size}."
    if not obstacles and outcome == "no gain":
        return "no gain", f"The policy brings no gain over the logging policy: {size}."
    reason = obstacles[0] if obstacles else size
    return "cannot tell", f"Cannot tell whether the policy beats the logging policy: {reason}."


def _gamma(rows: Interactions, weighted: OffPolicyEstimator, lift: float) -> float | None:
    """Under the marginal sensitivity model (Kallus and Zhou, 2018), for a lift of this size."""
    chances = rows.extras["propensity"]
    excess = weighted.weights * chances * (weighted.rewards - weighted.snips() + lift)
    return flipping_gamma(excess, 1 / chances)


def _in_words(gamma: float | None, gamma_low: float | None) -> str:
    if gamma is None:
        return "No hidden confounding of any strength would undo that gain."
    doubt = f", and Γ = {gamma_low:.2f} would put it in doubt" if gamma_low else ""
    return (
        "Something unlogged that moves an item's odds of being shown by a factor of "
        f"Γ = {gamma:.2f} would undo the gain{doubt}."
    )
