"""No model sees the future, whatever the repeats, ties and clusters."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unskew
from unskew.core.chronology import partition_by_time
from unskew.core.split_config import SplitConfig
from unskew.kinds.readers import read_given
from unskew.kinds.tasks import TASKS
from unskew.logs.fit.topn_rows import hold_out_for_lists

BY_TIME = {"by": "time", "validation": 0.1, "test": 0.2}
SEEDS, DISTINCT_TIMES = st.integers(0, 10**6), st.sampled_from([2, 5, 40, 10**6])
CLICKS = {"user": "user", "item": "item", "time": "time", "label": "click"}
LOGS = {
    "clicks": CLICKS,
    "positives": CLICKS | {"label": None},
    "no users": CLICKS | {"user": None, "position": "slot"},
    "conversions": CLICKS | {"conversion": "bought"},
    "random sample": CLICKS | {"random_flag": "random"},
    "picks beside a random sample": CLICKS | {"random_flag": "random", "goal": "picked"},
}


def clicks(seed, distinct_times, rows=600):
    """Most pairs repeat, users keep arriving, and the file is in no order."""
    rng = np.random.default_rng(seed)
    age = rng.random(rows)
    log = {
        "user": (rng.random(rows) * (8 + 20 * age)).astype(int),
        "item": rng.geometric(0.2, rows),
        "time": (age * distinct_times).astype(int),
        "slot": rng.integers(1, 4, rows),
        "click": rng.integers(2, size=rows),
        "random": rng.random(rows) < 0.3,
    }
    return pd.DataFrame(log).assign(bought=log["click"] * rng.integers(2, size=rows))


def split(table, roles, shares):
    data = read_given(table, {role: name for role, name in roles.items() if name}).data
    return data, TASKS[data.task].split(data, SplitConfig(**shares), 0)


def times_of(rows):
    times = rows.extras["time"]
    return times[~np.isnan(times)]  # a sampled negative has none


@given(SEEDS, DISTINCT_TIMES, st.sampled_from(list(LOGS)), st.booleans())
def test_no_training_row_of_a_log_is_later_than_a_test_row(seed, distinct_times, kind, dated):
    shares = BY_TIME | ({"test_from": distinct_times // 2} if dated else {})
    data, parts = split(clicks(seed, distinct_times), LOGS[kind], shares)
    training = parts.training
    learnt = [training.log, training.random, training.validation, training.context.unclicked]
    assert max(times_of(rows).max() for rows in learnt if rows) <= times_of(parts.test).min()
    if not data.random:
        assert times_of(training.log).max() <= times_of(training.validation).min()
        assert sum(len(times_of(rows)) for rows in parts.parts().values()) == len(data.log)


def test_protocol_b_cuts_the_log_where_its_random_sample_begins():
    log = clicks(0, 100)
    log["random"] &= log["time"] >= 60
    _, parts = split(log, LOGS["random sample"], {"by": "time", "protocol": "B", "validation": 0.1})
    assert times_of(parts.training.validation).max() == times_of(parts.test).min()


@given(SEEDS, DISTINCT_TIMES.filter(lambda count: count > 2))  # it takes three baskets
def test_no_user_trains_on_rows_after_their_held_out_ones(seed, distinct_times):
    data, parts = split(clicks(seed, distinct_times), CLICKS, {"by": "last"})
    within_a_fit = hold_out_for_lists(data, seed)
    for earlier, later in [
        (parts.training.log, parts.training.validation),
        (parts.training.with_validation_rows().log, parts.test),
        (within_a_fit.log, within_a_fit.validation),
    ]:
        last = earlier.to_frame().groupby("user", observed=True)["time"].max()
        first = later.to_frame().groupby("user", observed=True)["time"].min()
        assert (last[first.index].to_numpy() <= first.to_numpy()).all()


def test_a_log_without_users_has_no_last_rows():
    with pytest.raises(unskew.ConfigError, match="needs user ids"):
        split(clicks(0, 100), LOGS["no users"], {"by": "last"})


@given(SEEDS, DISTINCT_TIMES)
def test_no_patient_trains_on_visits_from_the_test_period(seed, distinct_times):
    visits = clicks(seed, distinct_times)[["user", "time", "item", "click"]]
    _, parts = split(visits, {"group": "user", "time": "time", "label": "click"}, BY_TIME)
    learnt, test = parts.training.with_validation_rows().rows, parts.test.rows
    assert learnt["time"].max() <= test["time"].min()
    assert set(learnt["group"]).isdisjoint(test["group"])


def test_a_basket_stays_whole_unless_it_is_most_of_the_log():
    baskets = np.arange(100) // 7
    parts = partition_by_time(baskets, [10, 20])
    assert np.bincount(parts).tolist() == [70, 7, 23]
    assert np.bincount(partition_by_time(np.zeros(100), [10, 20])).tolist() == [70, 10, 20]
