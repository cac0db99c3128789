"""With a random sample, a rating is predicted for a pair that is shown at random."""

import numpy as np
import pandas as pd
import pytest

import unskew
from support.generated import ROLES
from support.pages import figures_in


def world(continuous=False, seed=0):
    """People rate what they like. Returns the log, a random sample, and all other pairs."""
    rng = np.random.default_rng(seed)
    users, items = np.indices((200, 60)).reshape(2, -1)
    taste = rng.normal(0, 0.5, 200)[users] + rng.normal(0, 0.5, 60)[items]
    stars = 2.6 + taste + rng.normal(0, 0.8, len(users))
    if not continuous:
        stars = stars.round().clip(1, 5)
    rows = pd.DataFrame({"user": users, "item": items, "label": stars})
    rows["time"] = rng.integers(1000, size=len(rows))
    is_logged = rng.random(len(rows)) < 0.02 * 2.5 ** stars.clip(1, 5) / 4
    is_random = rng.random(len(rows)) < 0.08
    log = pd.concat([rows[is_logged], rows[is_logged][:50]])  # some are rated twice
    return log, rows[is_random], rows[~is_logged & ~is_random]


@pytest.mark.parametrize(
    ("method", "continuous", "roles"),
    [
        ("offsets", False, {}),
        ("bayes", False, {}),
        ("bayes", True, {}),
        ("auto", False, {"time": "time"}),
    ],
)
def test_scores_have_the_level_of_the_random_sample(method, continuous, roles, tmp_path):
    log, random, others = world(continuous)
    gap = log["label"].mean() - random["label"].mean()
    assert gap > 0.6

    unskew.fit(log, **ROLES, **roles, random=random, method=method).save(tmp_path / "model")
    scores = unskew.load(tmp_path / "model").predict(others)["score"].to_numpy()
    assert scores.mean() == pytest.approx(random["label"].mean(), abs=gap / 5)
    assert np.corrcoef(scores, others["label"])[0, 1] > 0.4


def test_a_network_learns_the_random_rows_as_if_they_were_logged():
    log, random, others = world()
    settings = {"hidden": 8, "epochs": 5, "penalty": 1, "patience": None}
    given = {**ROLES, "method": "autorec-item", "settings": settings}
    apart = unskew.fit(log, random=random, **given).predict(others)
    joined = unskew.fit(pd.concat([log, random]), **given).predict(others)
    np.testing.assert_allclose(apart["score"], joined["score"], atol=0.02)


def test_a_comparison_tests_on_the_random_rows_and_says_that_the_log_misleads():
    log, random, _ = world()
    found = unskew.compare(log, **ROLES, random=random, methods="offsets,bayes", seeds=1)
    means = figures_in(str(found), "The log misleads. In it 'label' averages #, against # for")
    assert means == pytest.approx([log["label"].mean(), random["label"].mean()], abs=0.02)
    assert "<th>random train</th>" in found.report


def test_a_few_random_rows_do_not_clear_the_log():
    log, _, _ = world()
    few = log.sample(25, random_state=0).assign(item=lambda rows: (rows["item"] + 1) % 60)
    found = str(unskew.compare(log, **ROLES, random=few, methods="offsets", seeds=1))
    assert found.startswith("The 25 random rows are too few to tell")
    assert "typically misses" not in found


QUICK = {"method": "bayes", "settings": {"sweeps": 10}}


@pytest.mark.parametrize(
    "given",
    [
        {"method": "offsets"},
        QUICK,
        QUICK | {"positive": ">=4"},
        QUICK | {"positive": ">=4", "goal": "picked"},
        {"method": "corrected", "positive": ">=4"},
        {"method": "ease", "positive": ">=4"},
        {"method": "auto", "positive": ">=4", "goal": "picked", "settings": {"budget": 2}},
    ],
)
def test_lists_leave_out_what_a_user_rated_at_random(given, tmp_path):
    log, random, _ = world()
    unskew.fit(log, **ROLES, random=random, **given).save(tmp_path / "model")
    model = unskew.load(tmp_path / "model")
    rated = random[["user", "item"]].astype(str)
    assert model.recommend(k=10).merge(rated).empty
    assert not model.recommend(k=10, keep_seen=True).merge(rated).empty


def test_a_history_and_a_new_catalogue_keep_those_items_out():
    log, random, others = world()
    items = pd.DataFrame({"item": range(61), "price": np.arange(61) % 7})
    model = unskew.fit(log, **ROLES, random=random, item_features=items[:60], **QUICK)
    history = others.drop_duplicates("user")
    lists = model.recommend(k=10, history=history, item_features=items)
    assert len(lists) == 2000
    assert lists.merge(pd.concat([random, history])[["user", "item"]].astype(str)).empty


def test_beside_a_log_of_positives_only_a_positive_random_row_hides_its_item():
    log, random, _ = world()
    clicks = log.loc[log["label"] >= 4, ["user", "item"]].assign(label=1)
    random = random.assign(label=(random["label"] >= 4).astype(int))
    lists = unskew.fit(clicks, **ROLES, random=random, method="corrected").recommend(k=10)
    assert set(lists.merge(random.astype({"user": str, "item": str}))["label"]) == {0}


def test_shards_take_the_random_sample_too(tmp_path, monkeypatch):
    monkeypatch.setattr("unskew.logs.readers.shard_eligibility.MANY_ROWS", 0)
    log, random, others = world()
    log.to_csv(tmp_path / "log.csv", index=False)
    model = unskew.fit(tmp_path / "log.csv", **ROLES, random=random, method="bayes")
    assert model.predict(others)["score"].mean() == pytest.approx(random["label"].mean(), abs=0.15)
