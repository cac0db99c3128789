"""Plan a random sample: how many rows show a bias or a gain, and what they cost in positives."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import entr

from unskew.errors import ConfigError, DataError
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Feedback, Observations
from unskew.logs.policy.pilot import Pilot
from unskew.results.sample_plan import SamplePlan, SampleSize
from unskew.stats import power
from unskew.stats.estimate import FEWEST_USERS

_FEWEST_ROWS = 100
"""Below this, the normal approximation and the bootstrap both fail."""
_DEFAULT_GAP = 0.1
"""A share of the log's rate of positives, or of negatives if they are rarer."""
_DEFAULT_LOSS_GAIN = 0.02
"""A share of a constant's log loss."""
_DEFAULT_GAIN = 0.01
"""For AUC, and for log loss where no rate is known."""
_TESTED_SHARE = 0.6
"""Of a random sample, in `compare`."""
_TITLES = {"log_loss": "log loss", "auc": "AUC"}


@dataclass(frozen=True)
class _Rates:
    """The shares of positives among logged and among random rows, where they are known."""

    logged: float | None
    random: float | None

    @classmethod
    def of(cls, data: Observations) -> Self:
        logged = None
        if data.context.kind is not Feedback.POSITIVES:
            logged = float(data.log.targets.mean())
        random = None
        if data.random and (logged is not None or (data.random.labels != 1).any()):
            random = float(data.random.targets.mean())
        return cls(logged, random)

    @property
    def constant_loss(self) -> float | None:
        """The log loss of the best constant on random rows, as far as it is known."""
        rate = self.random or self.logged
        if rate is None:
            return None
        return float(entr(rate) + entr(1 - rate)) or None

    def size(self, question: str, detect: float, needed: float) -> SampleSize:
        """Round a number of rows, and price it. Each takes the place of an average logged row."""
        rows = power.rounded_up(max(needed, _FEWEST_ROWS))
        sentence = f"{question} takes {rows:,} random rows to show"
        if self.logged is None:
            return SampleSize(detect, rows, None, f"{sentence}.")
        cost = round(rows * max(0, self.logged - (self.random or 0)))
        bound = "about"
        if self.random is None:
            bound = "at most"
        return SampleSize(detect, rows, cost, f"{sentence}, for {bound} {cost:,} lost positives.")


def plan_sample(data: Observations, detect: float | None, pilot: Pilot | None) -> SamplePlan:
    """Size a sample for each question. A gain is that between the `pilot`'s scores, if any."""
    _check(data, detect)
    rates = _Rates.of(data)
    sizes = {}
    notes = ["Each size shows a true difference of that size four times in five."]
    if rates.logged is not None:
        sizes["bias"] = _for_bias(data.log, rates, detect)

    if pilot:
        sizes |= _for_scores(pilot, rates, detect)
    else:
        sizes["log_loss"] = _for_log_loss(rates, detect)
        notes.append(
            "Two unrelated models can take ten times as many. To plan for those, give a first "
            "random sample and their two --score columns."
        )
    notes.append(
        f"A gain's rows are test rows, and `compare` tests on {_TESTED_SHARE:.0%} of a sample."
    )
    n_random = len(data.random or ())
    notes.append(_how_to_collect(data, rates, max(size.rows or 0 for size in sizes.values())))
    return SamplePlan(sizes, rates.logged, rates.random, n_random, notes)


def size_for_bias(data: Observations) -> SampleSize | None:
    """Size a sample for a bias that would matter, unless the log has no rate of positives."""
    rates = _Rates.of(data)
    if data.context.kind is Feedback.CONVERSIONS or not 0 < (rates.logged or 0) < 1:
        return None
    return _for_bias(data.log, rates, None)


def _check(data: Observations, detect: float | None) -> None:
    if detect is not None and not 0 < detect < 1:
        raise ConfigError(f"--detect is {detect}. Give a difference between 0 and 1, such as 0.01.")
    if data.log.positive is None:
        raise ConfigError("A plan counts positives, and these are ratings. Give --positive '>=4'.")
    if data.context.kind is Feedback.CONVERSIONS:
        raise ConfigError("A plan counts rows that are shown, not clicks. Leave out --conversion.")
    n_users = len(np.unique(data.log.users.codes))
    if n_users < FEWEST_USERS:
        raise DataError(
            f"The log has {n_users} users, and an interval needs {FEWEST_USERS}, however many "
            "random rows they get. Give a log of more users."
        )


def _for_bias(log: Interactions, rates: _Rates, gap: float | None) -> SampleSize:
    logged = rates.logged
    assert logged is not None
    if gap is None:
        gap = _two_digits(_DEFAULT_GAP * min(logged, 1 - logged))
    question = f"A bias of {gap:g} in the log's rate of positives ({logged:.3g})"

    # Logs are usually too hopeful.
    random = logged - gap
    if random <= 0 or (rates.random or 0) > logged:
        random = logged + gap
    if not 0 < random < 1:
        return SampleSize(gap, None, None, f"{question} is too large to plan for.")

    needed = power.rows_for_mean(gap, random * (1 - random), _variance_within_users(log))
    if needed is None:
        sentence = f"{question} is within that rate's own noise: it takes a longer log."
        return SampleSize(gap, None, None, sentence)
    return rates.size(question, gap, needed)


def _variance_within_users(log: Interactions) -> float:
    """Return the variance of the log's rate, given its users.

    Random rows go to the same users, so what differs between users cancels in the gap.
    """
    _, users, counts = np.unique(log.users.codes, return_inverse=True, return_counts=True)
    targets = log.targets
    if len(counts) > len(log) / 2:  # too few rows of each user to tell their rates
        return float(targets.var() / len(log))
    residuals = targets - (np.bincount(users, targets) / counts)[users]
    return float(residuals @ residuals / (len(log) - len(counts)) / len(log))


def _default_loss_gain(rates: _Rates) -> float:
    if rates.constant_loss is None:
        return _DEFAULT_GAIN
    return _two_digits(_DEFAULT_LOSS_GAIN * rates.constant_loss)


def _for_log_loss(rates: _Rates, gain: float | None) -> SampleSize:
    gain = gain or _default_loss_gain(rates)
    question = f"A gain of {gain:g} in log loss, from adding to a model,"
    constant_loss = rates.constant_loss or math.log(2)
    if gain >= constant_loss:
        sentence = f"{question} is out of reach, as a constant's loss is {constant_loss:.2g}."
        return SampleSize(gain, None, None, sentence)
    return rates.size(question, gain, power.rows_for_log_loss(gain))


def _for_scores(pilot: Pilot, rates: _Rates, detect: float | None) -> dict[str, SampleSize]:
    defaults = {"log_loss": _default_loss_gain(rates), "auc": _DEFAULT_GAIN}
    sizes = {}
    for metric, noise in pilot.noise.items():
        gain = detect or defaults[metric]
        question = (
            f"A difference of {gain:g} in {_TITLES[metric]} between {' and '.join(pilot.names)}"
        )
        needed = power.rows_for_mean(gain, noise.by_row, noise.by_users)
        if needed is None:
            sentence = f"{question} is within what differs between users: it takes more of them."
            sizes[metric] = SampleSize(gain, None, None, sentence)
        else:
            sizes[metric] = rates.size(question, gain, needed)
    return sizes


def _how_to_collect(data: Observations, rates: _Rates, rows: int) -> str:
    n_random = len(data.random or ())
    if not rows:
        return "Give --detect another size."
    if n_random >= rows:
        return f"Your {n_random:,} random rows are enough."

    missing = rows - n_random
    what = f"the {missing:,}"
    if n_random:
        what = f"the {missing:,} beyond your {n_random:,}"
    if rates.logged is None:
        return (
            f"`unskew recommend --explore` collects {what}. Each costs a slot, whose rate of "
            "positives a log of positives does not tell."
        )
    share = missing / len(data.log)
    if share > 1:
        slots = power.rounded_up(10 * missing)
        return f"`unskew recommend --explore 0.1` collects {what} in {slots:,} slots."
    share = power.rounded_up(1e6 * share) / 1e6
    return (
        f"`unskew recommend --explore {share:g}` collects {what} in as many slots as the log has."
    )


def _two_digits(value: float) -> float:
    return float(f"{value:.2g}")
