"""Estimate a policy's value and lift, and check that the log supports them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import pandas as pd

from unskew.errors import DataError
from unskew.logs.data.context_columns import Levels
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Observations
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary
from unskew.logs.policy.reward_model import predicted_rewards
from unskew.logs.policy.target_policy import Policy
from unskew.logs.policy.wording import Reward, describe_outcome, describe_sensitivity
from unskew.logs.position.slots import in_slots_of_log
from unskew.results.valuation import Support, Valuation
from unskew.stats import power
from unskew.stats.estimate import FEWEST_USERS, Estimate
from unskew.stats.ips_risk import effective_sample_size, sensitivity_gamma
from unskew.stats.policy_value import OffPolicyEstimator, PointEstimate
from unskew.stats.verdict import Outcome, growth_to_tell, outcome_of

PolicyOn: TypeAlias = Callable[[Interactions, Vocabulary, np.ndarray | None], Policy]
"""Lays a policy over rows, given the vocabulary of their items and the log's sorted slots."""

_FEWEST_EFFECTIVE_ROWS = 50
_MOST_UNTRIED = 0.05
_MOST_EXCESS_WEIGHT = 0.1
_SIGNIFICANT_Z = 3.5
"""The mean of heavy weights is skewed, so the usual 2 standard errors would raise false alarms."""
_MARGIN = 0.005
"""An untried share of the policy below this is too small to matter."""
_ROUNDING = 1e-5
"""A lift below this share of the logged mean may come from how the propensities were written."""
_PER_SLOT_NOTE = (
    "The figures are for one slot, on average. Each slot is weighted by its own propensity, which "
    "assumes that a click does not depend on the rest of the list."
)


@dataclass(frozen=True, eq=False)
class PolicyReplay:
    """A policy's importance weights and predicted rewards on logged rows, and their support."""

    estimator: OffPolicyEstimator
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
        policy = policy_on(rows, items, slots)
        shown = items.encode(rows.items)
        # Where the policy says nothing, it keeps what the log showed.
        weights = np.where(
            policy.covered, policy.probability_of(shown) / rows.extras["propensity"], 1
        )
        units = pd.factorize(rows.users.codes)[0]
        predicted, expected = predicted_rewards(rows, shown, units, levels, policy, seed)
        estimator = OffPolicyEstimator(rows.targets, weights, predicted, expected, units)

        # A mean weight below 1 reveals choices that the log never tried in those requests.
        mean, error = estimator.mean_weight()
        untried = float(policy.untried.mean())
        if 1 - mean > _SIGNIFICANT_Z * error:
            untried = max(untried, 1 - mean)
        support = Support(
            rows=len(rows),
            effective_rows=effective_sample_size(weights) if weights.any() else 0.0,
            mean_weight=mean,
            largest_weight=float(weights.max()),
            untried=untried,
            unspecified=float(np.mean(policy.groups == UNKNOWN)),
        )
        return cls(estimator, support)

    def obstacles(self) -> Iterator[str]:
        """Yield the reasons not to trust any interval."""
        mean, error = self.estimator.mean_weight()
        support = self.support
        if mean - 1 > max(_SIGNIFICANT_Z * error, _MOST_EXCESS_WEIGHT):
            yield (
                f"the weights average {mean:.2f} and not 1, so either a propensity is not the "
                "chance that this slot got this item, or the policy was made from these very rows"
            )
        if support.effective_rows < _FEWEST_EFFECTIVE_ROWS:
            yield (
                f"the log barely supports this policy: its rows are worth "
                f"{support.effective_rows:.0f} unweighted ones, and {_FEWEST_EFFECTIVE_ROWS} "
                "are needed"
            )

    def bounded(self, estimate: Estimate, baseline: float = 0) -> Estimate:
        """Widen an interval to let untried choices earn any logged reward (Manski bounds).

        `estimate` is of the policy's value less `baseline`.
        """
        lowest = self.estimator.rewards.min()
        highest = self.estimator.rewards.max()
        untried = self.support.untried

        # With much untried, the reward model's guesses for it must not count towards the bounds.
        shift = 0.0
        if untried > _MOST_UNTRIED:
            shift = self.estimator.snips() - estimate.value - baseline
        low = (1 - untried) * (estimate.low + baseline + min(0, shift)) + untried * lowest
        high = (1 - untried) * (estimate.high + baseline + max(0, shift)) + untried * highest
        if baseline == 0 or untried:
            low, high = np.clip((low, high), lowest, highest)

        value = np.clip(np.clip(estimate.value + baseline, lowest, highest), low, high)
        return replace(
            estimate,
            value=float(value - baseline),
            low=float(low - baseline),
            high=float(high - baseline),
        )


def slots_of(rows: Interactions) -> np.ndarray | None:
    """Return the sorted slots that occur, or None if the rows have no positions."""
    if "position" not in rows.extras:
        return None
    return np.unique(rows.extras["position"])


def with_uniform_propensities(rows: Interactions) -> Interactions:
    """Give random rows the propensities of a uniform draw from the items that they hold."""
    uniform = np.full(len(rows), 1 / len(Vocabulary.of(rows.items)))
    return replace(rows, extras={**rows.extras, "propensity": uniform})


def evaluate_policy(
    data: Observations, policy_on: PolicyOn, notes: list[str], seed: int
) -> Valuation:
    """Evaluate a policy on a log, and check the estimate on any random rows."""
    log = data.log
    if np.ptp(log.targets) == 0:
        raise DataError(
            f"Every row's reward is {log.targets[0]:g}, so no policy can differ. Give --label "
            "COLUMN, and a log that holds all impressions, clicked or not."
        )
    slots = slots_of(log)
    replay = PolicyReplay.of(log, policy_on, slots, data.context.levels, seed)
    estimator = replay.estimator
    user_problems = []
    if not data.context.anonymous:
        user_problems = _check_user_count(log)

    logged = estimator.logged()
    value = replay.bounded(estimator.value())
    lift = replay.bounded(estimator.lift(), logged.value)
    if np.isin(log.targets, (0, 1)).all():
        logged = _clip_interval(logged, 0, 1)
        lift = _clip_interval(lift, -1, 1)

    obstacles = list(replay.obstacles())
    check = _on_random_rows(data, policy_on, slots, seed)
    if check and (check.low > value.high or check.high < value.low):
        obstacles.append(
            f"the random rows give {check}, which contradicts the log's estimate. The propensities "
            "may be wrong, or the two samples may come from different traffic"
        )
    problems = [f"{reason[0].upper()}{reason[1:]}." for reason in obstacles]
    problems += _coverage_problems(replay.support) + user_problems
    bounds_only = replay.support.untried > _MOST_UNTRIED
    outcome: Outcome
    if obstacles:
        outcome = "cannot tell"
        sentence = f"Cannot tell whether to ship it: {obstacles[0]}."
    else:
        outcome = outcome_of(lift, logged.value, _ROUNDING)
        sentence = describe_outcome(outcome, Reward.of(data), value, logged, lift, bounds_only)
    more_rows = None
    if outcome == "cannot tell":
        more_rows, remedy = _what_would_tell(replay, logged, len(obstacles))
        sentence = f"{sentence} {remedy}"

    gamma = None
    gamma_low = None
    confounding = ""
    if outcome == "gain":
        gamma = _sensitivity_gamma(log, estimator, lift.value)
        gamma_low = _sensitivity_gamma(log, estimator, lift.low)
        confounding = describe_sensitivity(gamma, gamma_low)

    notes = list(notes)
    if slots is not None and len(slots) > 1:
        notes.append(_PER_SLOT_NOTE)
    return Valuation(
        outcome=outcome,
        value=value,
        logged=logged,
        lift=lift,
        estimators=_estimators(replay),
        support=replay.support,
        bounds_only=bounds_only,
        gamma=gamma,
        gamma_low=gamma_low,
        on_random_rows=check,
        sentence=sentence,
        confounding=confounding,
        problems=problems,
        notes=notes,
        more_rows=more_rows,
    )


def _check_user_count(log: Interactions) -> list[str]:
    """Refuse a log of one user, and return a warning if it has few."""
    users = len(np.unique(log.users.codes))
    if users == 1:
        raise DataError(
            f"Every row is of user {log.users[0]!r}, and an interval over users needs two or more. "
            "Check --user, or leave it out if the rows are independent requests."
        )
    if users >= FEWEST_USERS:
        return []
    return [
        f"The log has only {users} users, which widens the intervals. If --user names segments "
        "and not people, give that column as --context."
    ]


def _clip_interval(estimate: Estimate, lowest: float, highest: float) -> Estimate:
    """Cut the impossible part from an interval, but never the estimate itself."""
    low = min(max(estimate.low, lowest), estimate.value)
    high = max(min(estimate.high, highest), estimate.value)
    return replace(estimate, low=float(low), high=float(high))


def _estimators(replay: PolicyReplay) -> dict[str, Estimate | PointEstimate]:
    estimators = replay.estimator.estimators()
    if replay.support.untried > _MARGIN:  # which biases them all
        return {name: PointEstimate(estimate.value) for name, estimate in estimators.items()}
    return estimators


def _on_random_rows(
    data: Observations, policy_on: PolicyOn, slots: np.ndarray | None, seed: int
) -> Estimate | None:
    """Estimate the policy's value from the random rows alone, if there are enough."""
    random = data.random
    if random and slots is not None and "position" in random.extras:
        random = in_slots_of_log(random, slots)
    if not random or len(random) < FEWEST_USERS:
        return None
    replay = PolicyReplay.of(
        with_uniform_propensities(random), policy_on, slots, data.context.levels, seed
    )
    return replay.bounded(replay.estimator.value())


def _coverage_problems(support: Support) -> list[str]:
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


def _what_would_tell(
    replay: PolicyReplay, logged: Estimate, n_obstacles: int
) -> tuple[int | None, str]:
    """Return how many more rows would settle the outcome, if any would, and the same in words."""
    support = replay.support
    if n_obstacles > (support.effective_rows < _FEWEST_EFFECTIVE_ROWS):
        return None, "More rows would not tell until that is mended."

    # What was never tried leaves a range of lifts that no number of such rows narrows.
    unbounded = replay.estimator.lift()
    limit = replay.bounded(
        replace(unbounded, low=unbounded.value, high=unbounded.value), logged.value
    )
    is_open = outcome_of(limit, logged.value, _ROUNDING) == "cannot tell"
    if is_open or support.effective_rows == 0:
        return None, (
            "More rows like these would not tell. Log some that try the policy's choices, as "
            "`unskew recommend --explore` does."
        )

    growth = max(
        growth_to_tell(limit, power.standard_error_of(unbounded.low, unbounded.high), logged.value),
        _FEWEST_EFFECTIVE_ROWS / support.effective_rows,
    )
    rows = power.more_needed(support.rows, growth)
    return rows, f"If the lift is as measured, about {rows:,} more rows like these would tell."


def _sensitivity_gamma(
    rows: Interactions, estimator: OffPolicyEstimator, lift: float
) -> float | None:
    """Return the Γ that undoes `lift` in the marginal sensitivity model (Kallus and Zhou, 2018)."""
    propensities = rows.extras["propensity"]
    excess = estimator.weights * propensities * (estimator.rewards - estimator.snips() + lift)
    return sensitivity_gamma(excess, 1 / propensities)
