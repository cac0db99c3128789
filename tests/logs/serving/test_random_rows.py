"""What lists make of a random sample and of labels: what they hide, and what they cite."""

import numpy as np
import pandas as pd
import pytest

import unskew
from support.generated import ROLES, self_selected_stars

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
    log, random, _ = self_selected_stars()
    unskew.fit(log, **ROLES, random=random, **given).save(tmp_path / "model")
    model = unskew.load(tmp_path / "model")
    rated = random[["user", "item"]].astype(str)
    assert model.recommend(k=10).merge(rated).empty
    assert not model.recommend(k=10, keep_seen=True).merge(rated).empty


def test_a_history_and_a_new_catalogue_keep_those_items_out():
    log, random, others = self_selected_stars()
    items = pd.DataFrame({"item": range(61), "price": np.arange(61) % 7})
    model = unskew.fit(log, **ROLES, random=random, item_features=items[:60], **QUICK)
    history = others.drop_duplicates("user")
    lists = model.recommend(k=10, history=history, item_features=items)
    assert len(lists) == 2000
    assert lists.merge(pd.concat([random, history])[["user", "item"]].astype(str)).empty


def test_beside_a_log_of_positives_a_negative_random_row_hides_its_item_too():
    log, random, _ = self_selected_stars()
    clicks = log.loc[log["label"] >= 4, ["user", "item"]].assign(label=1)
    random = random.assign(label=(random["label"] >= 4).astype(int))
    lists = unskew.fit(clicks, **ROLES, random=random, method="corrected").recommend(k=10)
    assert lists.merge(random.astype({"user": str, "item": str})).empty


@pytest.mark.parametrize("given", [QUICK, {"method": "corrected"}])
def test_a_reason_is_an_item_that_the_user_liked(given, tmp_path):
    log, random, others = self_selected_stars()
    unskew.fit(log, **ROLES, random=random, positive=">=5", **given).save(tmp_path / "model")
    model = unskew.load(tmp_path / "model")
    histories = [log[:0]]
    if given is QUICK:
        histories.append(others.groupby("user").head(3))
    for history in histories:
        rows = pd.concat([log, history]).query("label >= 5").astype(str)
        lists = model.recommend(k=3, explain=True, history=history if len(history) else None)
        has_reason = lists["because"].notna()
        assert 0 < has_reason.mean() < 1
        assert has_reason.equals(lists["user"].isin(rows["user"]))
        reasons = lists.loc[has_reason, ["user", "because"]].itertuples(index=False)
        assert set(reasons) <= set(zip(rows["user"], rows["item"], strict=True))
