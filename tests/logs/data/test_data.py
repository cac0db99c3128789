import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.generated import ROLES, confounded, interactions
from unskew import ConfigError, DataError
from unskew.core.split_config import SplitConfig
from unskew.io.ids import as_ids
from unskew.io.threshold import Threshold, positive_rule
from unskew.kinds.readers import read_given
from unskew.logs.data.observations import Observations
from unskew.logs.data.prepare import prepare
from unskew.logs.data.profile import LogProfile
from unskew.logs.data.splits import split

PROTOCOL_A = SplitConfig(validation=0.05, test=0.9)


def test_protocol_a_trains_on_the_whole_log_and_divides_the_random_sample():
    data = confounded()
    sizes = {name: len(rows) for name, rows in split(data, PROTOCOL_A, 0).parts().items()}
    assert sizes == {"log": len(data.log), "random_train": 100, "validation": 100, "test": 1800}


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=1), st.integers(0, 99))
def test_parts_hold_every_row_and_never_share_a_pair(pairs, seed):
    rows = [(*pair, 1) for pair in [*pairs, *pairs, *((10, n) for n in range(9))]]
    parts = split(
        Observations(interactions(rows, ">=1")), SplitConfig(validation=0.2, test=0.3), seed
    )
    keys = [set(part.pair_keys()) for part in parts.parts().values()]
    assert sum(map(len, parts.parts().values())) == len(rows)
    assert sum(map(len, keys)) == len(set.union(*keys))


def test_a_split_follows_the_seed_and_not_the_order_of_rows():
    data = confounded()
    backwards = Observations(data.log, data.random[np.arange(len(data.random))[::-1]])

    def tested(data, seed):
        return set(split(data, PROTOCOL_A, seed).test.pair_keys())

    assert tested(data, 0) == tested(backwards, 0) != tested(data, 1)


def test_too_few_rows_to_split_are_refused():
    with pytest.raises(DataError, match="too few distinct"):
        split(Observations(interactions([("a", "x", 1), ("a", "y", 2)])), PROTOCOL_A, 0)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [(">3", [0, 1, 1]), (">= 4", [0, 1, 1]), (">=3", [1, 1, 1]), ("=4", [0, 1, 0])],
)
def test_positive_rules(rule, expected):
    assert Threshold.parse(str(Threshold.parse(rule)))(np.array([3, 4, 5])).tolist() == expected


@pytest.mark.parametrize("rule", ["4", "=>4", ">=four", ""])
def test_an_unreadable_rule_is_refused(rule):
    with pytest.raises(ConfigError, match="such as '>=4'"):
        positive_rule(rule, np.arange(1, 6))


def test_a_repeated_rating_keeps_the_last_and_is_never_summed(caplog):
    rows = interactions([("u", "a", 2), ("u", "a", 5), ("u", "a", 5), ("u", "b", 3)])
    assert prepare(Observations(rows), None).log.labels.tolist() == [5, 3]
    assert "2 of 4 ratings" in caplog.text


def test_repeated_impressions_are_kept():
    rows = interactions([("u", "a", 0), ("u", "a", 1), ("u", "b", 0)])
    assert len(prepare(Observations(rows), None).log) == 3


def test_a_rule_that_leaves_one_class_is_refused():
    with pytest.raises(DataError, match=r"No logged label is positive.*from 2 to 3"):
        prepare(Observations(interactions([("u", "a", 2), ("u", "b", 3)])), ">=4")


def test_a_random_sample_with_other_ids_is_refused():
    log = interactions([("u", "a", 0), ("u", "b", 1)])
    random = interactions([("a", "u", 1)])
    with pytest.raises(DataError, match="share no user ids"):
        prepare(Observations(log, random), None)


def test_k_is_the_mean_count_of_the_rows_that_train():
    rows = interactions([("u", "a", 0), ("u", "b", 4), ("u", "c", 4), ("v", "a", 2), ("w", "a", 1)])
    assert LogProfile.of(rows[np.arange(4)]).users.mean == 2


def test_the_simulator_knows_its_truth_and_confounding_skews_the_log():
    large = {"users": 943, "items": 1682, "density": 0.05, "random_rows": 40_000}
    plain, skewed = (confounded(**large, confounding=c) for c in (0, 2))
    assert skewed.random.labels.mean() == pytest.approx(
        skewed.random.extras["truth"].mean(), abs=0.01
    )
    assert plain.log.labels.mean() == pytest.approx(plain.log.extras["truth"].mean(), abs=0.01)
    assert skewed.log.labels.mean() > skewed.log.extras["truth"].mean() + 0.1


def test_less_random_training_data_leaves_the_other_parts_as_they_are():
    whole, less = (
        split(confounded(), SplitConfig(validation=0.1, test=0.5, random_train=share), 0)
        for share in (None, 0.01)
    )
    assert (len(whole.training.random), len(less.training.random)) == (800, 20)
    assert set(less.training.random.pair_keys()) < set(whole.training.random.pair_keys())
    assert less.test.digest == whole.test.digest


def test_protocol_b_tests_on_every_random_row_and_validates_on_the_log():
    data = confounded()
    parts = split(data, SplitConfig(protocol="B", validation=0.1), 0).parts()
    sizes = {name: len(rows) for name, rows in parts.items()}
    assert sizes == {"log": 2160, "validation": 240, "test": len(data.random)}


def test_sampled_negatives_are_never_logged_pairs():
    log = confounded().log
    data = prepare(Observations(log[log.targets == 1]), None)
    parts = split(data, SplitConfig(validation=0.1, test=0.2), 0)
    assert parts.training.log.targets.all()
    for part in parts.test, parts.training.validation:
        assert 0.08 < part.targets.mean() < 0.2
        assert (np.isin(part.pair_keys(), data.log.pair_keys()) == part.targets).all()


def test_a_log_that_avoids_the_random_samples_block_is_noticed(caplog):
    data = confounded()

    def in_block(rows):
        return (np.asarray(rows.users, int) < 40) & (np.asarray(rows.items, int) < 40)

    block = data.random[in_block(data.random)]
    prepare(Observations(data.log, block), None)
    assert not caplog.text
    prepare(Observations(data.log[~in_block(data.log)], block), None)
    assert "support no claim about debiasing" in caplog.text


def test_confounding_can_grow_with_popularity():
    log = confounded(users=2000, confounding=0, confounding_slope=2).log.to_frame()
    items = log.assign(excess=log["label"] - log["truth"]).groupby("item", observed=True)["excess"]
    assert items.mean()[items.size().nlargest(10).index].mean() > 0.1 > 0 > items.mean().min()


def timed(rows=100):
    days = np.random.default_rng(0).permutation(rows)
    frame = pd.DataFrame({"user": days % 10, "item": days, "label": days % 5, "day": days})
    return read_given(frame, {**ROLES, "time": "day"}).data


def test_by_time_a_log_trains_on_the_past_and_tests_on_the_latest_rows():
    parts = split(timed(), SplitConfig(by="time", validation=0.1, test=0.2), 0).parts().values()
    times = [part.extras["time"].tolist() for part in parts]
    assert times == [[*range(70)], [*range(70, 80)], [*range(80, 100)]]


def test_by_group_no_user_is_in_two_parts():
    parts = split(timed(), SplitConfig(by="group", validation=0.1, test=0.2), 0).parts().values()
    assert [len(set(part.users)) for part in parts] == [7, 1, 2]


def test_of_repeated_ratings_the_latest_is_kept_whatever_the_files_order():
    frame = pd.DataFrame(
        {"user": 1, "item": 1, "label": [5, 2], "day": ["2 May 2024", "2024-04-30"]}
    )
    assert read_given(frame, {**ROLES, "time": "day"}).data.log.labels.tolist() == [5]


@pytest.mark.parametrize(("rule", "label"), [(None, 5), ("last", 5), ("first", 2), ("mean", 4)])
def test_repeated_ratings_are_merged_by_the_chosen_rule_and_never_summed(rule, label):
    frame = pd.DataFrame({"user": 1, "item": [1, 1, 1, 2], "label": [2, 5, 5, 3]})
    assert read_given(frame, {**ROLES, "repeats": rule}).data.log.labels.tolist() == [label, 3]


@given(st.lists(st.integers(-1, 12), max_size=30), st.sampled_from(["int32", "int64", "Int64"]))
def test_whole_numbers_become_the_same_ids_whatever_their_range_and_type(numbers, dtype):
    ids = as_ids(pd.Series(numbers, dtype=dtype))
    assert list(ids) == list(map(str, numbers))
    assert list(ids.categories) == list(map(str, sorted(set(numbers))))


def test_reading_a_frame_shares_no_memory_with_it():
    frame = pd.DataFrame({"user": [0, 1, 1], "item": [0, 0, 1], "label": [0.0, 1.0, 1.0]})
    data = read_given(frame, ROLES).data
    frame.loc[:, "label"] = 7.0
    assert data.log.labels.tolist() == [0, 1, 1]
