import numpy as np
import pandas as pd
import pytest

import unskew
from support.impressions import world
from unskew.errors import DataError
from unskew.logs.policy.propensity_check import refute_propensities
from unskew.logs.readers.log_file import read_own
from unskew.logs.readers.roles import LogRoles

SKEWED = np.array([0.7, 0.15, 0.1, 0.05])
EVEN = pd.DataFrame({"item": range(4), "probability": 0.25})
ROLES = {"item": "item", "label": "click", "propensity": "propensity"}


def drawn(rng, chances, **columns):
    """A row for each row of `chances`, with its true propensity."""
    rows = len(chances)
    items = (chances.cumsum(1) < rng.random((rows, 1))).sum(1).clip(max=chances.shape[1] - 1)
    log = {"item": items, "propensity": chances[np.arange(rows), items]}
    return pd.DataFrame(log | columns).assign(click=rng.integers(2, size=rows))


def by_group(rng, name, groups, rows=4000):
    """Each group has its own favourite, and all items are shown equally often overall."""
    group = rng.integers(groups, size=rows)
    return drawn(rng, SKEWED[(np.arange(4) - group[:, None]) % 4], **{name: group})


def skewed(rng, rows=2000, users=50):
    return drawn(rng, np.tile(SKEWED, (rows, 1)), user=rng.integers(users, size=rows))


def drifting(rng):
    chances = rng.dirichlet(np.full(12, 0.3), 20).repeat(200, 0)
    return drawn(rng, chances, time=np.arange(4000), user=rng.integers(30, size=4000))


def changing_candidates(rng):
    stocked = rng.random((8, 30)) < 0.4
    stocked[:, 0] = True
    day = np.arange(8).repeat(500)
    return drawn(rng, (stocked / stocked.sum(1, keepdims=True))[day], time=day)


def rounded(rng):
    log = drawn(rng, np.tile(rng.dirichlet(np.full(70, 30)), (20_000, 1)))
    return log.assign(propensity=log["propensity"].round(2))


def huge_catalogue(rng):
    log = {"user": rng.integers(300, size=3000), "item": rng.integers(10**7, size=3000)}
    log = pd.DataFrame(log).assign(propensity=1e-7, click=rng.integers(2, size=3000))
    return pd.concat([log, log.sample(frac=0.03, random_state=rng)]).sort_index()  # reloads


def assigned_by_user(rng):
    log = drawn(rng, np.full((40, 4), 0.25), user=np.arange(40))
    return log.sample(4000, replace=True, weights=rng.lognormal(size=40), random_state=rng)


def assigned_by_session(rng):
    log = drawn(rng, np.full((300, 4), 0.25), user=rng.integers(60, size=300))
    return log.loc[log.index.repeat(rng.geometric(0.1, 300))]


def repeating_the_first_item(rng):
    first = drawn(rng, np.full((500, 20), 0.05), user=np.arange(500))
    later = 0.025 + 0.5 * np.eye(20)[first["item"]]
    log = pd.concat([first, *(drawn(rng, later, user=np.arange(500)) for _ in range(3))])
    return log.sample(frac=1, random_state=rng)


def simulated(rng, **changes):
    seed = int(rng.integers(1000))
    click_world = world(personal=0.5, context=1, seed=seed, **changes)
    return click_world.impressions(1500, seed).drop(columns="truth")


def slots_swapped(rng):
    log = by_group(rng, "position", 4)
    return log.assign(propensity=SKEWED[log["item"]])


def too_small(rng):
    log = simulated(rng)
    return log.assign(propensity=log["propensity"] / 2)


def misaligned(rng):
    log = skewed(rng)
    return log.assign(propensity=rng.permutation(log["propensity"]))


def found_in(log):
    roles = {role: role for role in ("user", "position", "time") if role in log}
    context = [header for header in ("device", "hour", "price") if header in log]
    data, _ = read_own(log, LogRoles(**ROLES, **roles, context=context))
    return refute_propensities(data.log, data.context)


SOUND = {
    "skewed": skewed,
    "small": lambda rng: skewed(rng, rows=30),
    "sorted by item": lambda rng: skewed(rng).sort_values("item"),
    "by context": lambda rng: by_group(rng, "device", 4),
    "by a context that is not given": lambda rng: by_group(rng, "hidden", 3),
    "by user": lambda rng: by_group(rng, "user", 400),
    "drifting": drifting,
    "changing candidates": changing_candidates,
    "rounded": rounded,
    "huge catalogue": huge_catalogue,
    "assigned by user": assigned_by_user,
    "assigned by session": assigned_by_session,
    "repeating the first item": repeating_the_first_item,
    "several slots": simulated,
    "heavy weights": lambda rng: simulated(rng, spread=0.02, exploration=0.01),
    "slots that are not given": lambda rng: simulated(rng).drop(columns="position"),
}


def as_even(log):
    return log.assign(propensity=0.25)


def by_price(rng):
    log = by_group(rng, "price", 4)
    return log.assign(price=log["price"] + rng.random(len(log)))


REFUTED = {
    "skewed": (lambda rng: as_even(skewed(rng)), "item '0' fills .*% of the rows, but .* 25%"),
    "small": (lambda rng: as_even(skewed(rng, rows=120)), "item '0'"),
    "three users": (lambda rng: as_even(skewed(rng, users=3)), "item '0'"),
    "sorted by item": (lambda rng: as_even(skewed(rng, users=9)).sort_values("item"), "item '0'"),
    "by context": (lambda rng: as_even(by_group(rng, "device", 4)), "where device is"),
    "by a number": (lambda rng: as_even(by_price(rng)), "where price is in"),
    "by time": (lambda rng: as_even(by_group(rng, "time", 4)), "quarter"),
    "by user": (lambda rng: as_even(by_group(rng, "user", 400)), "two requests of one user"),
    "another slot's": (slots_swapped, "in slot"),
    "too small": (too_small, "in slot"),
    "misaligned": (misaligned, "item '0'"),
}


@pytest.mark.parametrize("kind", SOUND)
def test_true_propensities_pass(kind):
    rng = np.random.default_rng(0)
    assert [found_in(SOUND[kind](rng)) for _ in range(5)] == [None] * 5


@pytest.mark.parametrize("kind", REFUTED)
def test_propensities_that_the_frequencies_refute_are_refused(kind):
    make, cause = REFUTED[kind]
    log = make(np.random.default_rng(0))
    roles = {role: role for role in ("user", "position", "time") if role in log}
    context = [header for header in ("device", "price") if header in log]
    with pytest.raises(DataError, match=f"contradict the log: .*{cause}"):
        unskew.value(log, policy=EVEN, **ROLES, **roles, context=context)


def test_rows_that_are_flagged_as_random_count_among_the_draws():
    rng = np.random.default_rng(0)
    explored = rng.random(4000) < 0.4
    items = np.where(explored, rng.integers(4, size=4000), 0)
    log = pd.DataFrame({"item": items, "explored": explored, "click": rng.integers(2, size=4000)})
    log["propensity"] = np.where(items == 0, 0.7, 0.1)
    flagged = unskew.value(log, policy=EVEN, random_flag="explored", **ROLES)
    assert flagged.value == unskew.value(log, policy=EVEN, **ROLES).value
    assert not flagged.bounds_only

    # With no propensities of their own, or those of an arm of their own, they stay apart.
    for own in np.nan, 0.25:
        apart = log.assign(propensity=log["propensity"].mask(explored, own))
        valuation = unskew.value(apart, policy=EVEN, random_flag="explored", **ROLES)
        assert valuation.support.rows == np.sum(~explored)
        assert valuation.on_random_rows


def test_random_rows_that_are_not_even_are_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(DataError, match=r"not drawn evenly.*item '0'"):
        unskew.value(skewed(rng), policy=EVEN, random=skewed(rng), **ROLES)
