"""Buying again, kinds of event, and invoices: from reading to the verdict."""

import json

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import unskew
from support.baskets import EVENTS, ROLES, baskets, funnel, last_basket_out, shop, titles
from support.shops import IDS, visits
from unskew.core.split_config import SplitConfig
from unskew.experiments.plan import plan
from unskew.kinds.readers import read_given
from unskew.logs.data import splits
from unskew.logs.evaluation.metric_choice import all_metrics
from unskew.logs.retraining.retrainable import RetrainableLog

QUICK = {"sweeps": 10, "rank": 4}
TRAIN, TEST = last_basket_out(baskets())


def pairs(rows):
    return set(zip(rows["user"], rows["item"], strict=True))


def measured(lists):
    found = unskew.evaluate(TEST, **IDS, lists=lists, log=TRAIN, cutoffs=[5])
    return {name: estimate.value for name, estimate in found.items()}


def test_auto_learns_which_items_are_bought_again_and_beats_frequency():
    found = measured(shop().recommend(k=5))
    assert found["catalogue_ndcg_5"] > found["frequent_catalogue_ndcg_5"] + 0.2
    assert found["new_ndcg_5"] > found["frequent_new_ndcg_5"] + 0.2
    assert found["repeat_recall_5"] > 0.8
    again = pairs(shop().recommend(k=4)) & pairs(TRAIN)
    assert np.mean([item < "i30" for _, item in again]) > 0.95


@pytest.mark.parametrize(("looked", "bought"), [(0, 1), ("view", "purchase")])
def test_users_who_never_buy_leave_the_lists_of_others_as_good(looked, bought):
    lookers = TRAIN.groupby("user").head(2).assign(user=lambda rows: "only " + rows["user"])
    log = pd.concat([TRAIN.assign(event=bought), lookers.assign(event=looked)])
    model = unskew.fit(log, **ROLES, label="event", positive=str(bought), goal="picked")
    lists = model.recommend(k=5)
    found = measured(lists[lists["user"].isin(TRAIN["user"])])
    assert found["catalogue_ndcg_5"] > found["frequent_catalogue_ndcg_5"] + 0.15

    history = lookers[:2].assign(user="new", event=looked)
    assert len(model.recommend(history=history, k=5)) == 5
    assert lists.groupby("user").size().eq(5).all()


def test_frequent_counts_baskets_and_is_the_baseline_that_evaluate_reports():
    top = shop("frequent").recommend(k=1)
    counts = TRAIN.groupby(["user", "item"]).size()
    listed = counts[pd.MultiIndex.from_frame(top[["user", "item"]])].droplevel("item")
    assert listed.to_dict() == counts.groupby("user").max().to_dict()
    found = measured(shop("frequent").recommend(k=5))
    assert found["catalogue_ndcg_5"] == pytest.approx(found["frequent_catalogue_ndcg_5"], abs=0.02)


@pytest.mark.parametrize("method", ["auto", "frequent", "popular"])
def test_every_route_offers_a_users_items_again_unless_told_not_to(method, tmp_path):
    shop(method).save(tmp_path / "model")
    model = unskew.load(tmp_path / "model")
    lists = model.recommend(k=20)
    assert_frame_equal(lists, shop(method).recommend(k=20, keep_seen=True))
    assert pairs(lists) & pairs(TRAIN)
    assert not pairs(model.recommend(k=20, drop_seen=True)) & pairs(TRAIN)
    served = model._recommend_columns("user", ["u0"], 20)
    assert served["item"].tolist() == lists.query("user == 'u0'")["item"].tolist()
    with pytest.raises(unskew.ConfigError, match="contradict"):
        model.recommend(keep_seen=True, drop_seen=True)


def test_a_history_adds_baskets_and_a_repeat_is_its_own_cause():
    rows = TRAIN.query("user == 'u3'")
    known = shop().recommend(["u3"], 5, explain=True, show="title")
    anew = shop().recommend(history=rows.assign(user="someone")[::-1], k=5)
    assert anew["item"].tolist() == known["item"].tolist()
    repeats = known[known["item"].isin(rows["item"])]
    assert len(repeats)
    assert repeats["because_title"].tolist() == repeats["title"].tolist()
    scores = shop().predict(known[["user", "item"]], interval=True)
    np.testing.assert_allclose(scores["score"], known["score"], rtol=1e-5)
    assert (scores["low"] < scores["high"]).all()


def test_the_order_of_rows_inside_a_basket_has_no_say():
    options = ROLES | {"method": "next-item", "settings": {"penalty": 5, "memory": 2}}
    first, second = (
        unskew.fit(TRAIN.sample(frac=1, random_state=seed), **options).recommend(k=3)
        for seed in (0, 1)
    )
    assert_frame_equal(first, second)


def test_only_repeats_at_a_later_time_show_that_users_come_back(caplog):
    def comes_back(log, **roles):
        return unskew.check(log, **IDS, **roles).summary["comes_back"]

    assert comes_back(TRAIN, time="day")
    assert not comes_back(pd.concat([visits()] * 2), time="time")
    dated = visits().assign(time=pd.to_datetime(visits()["time"], unit="D", origin="2024"))
    clicked_twice = pd.concat([dated, dated.assign(time=dated["time"] + pd.Timedelta("2s"))])
    assert not comes_back(clicked_twice, time="time")
    assert not comes_back(TRAIN)
    assert "Give --time" in caplog.text


def test_a_log_in_shards_shows_its_repeats_too(tmp_path, monkeypatch):
    monkeypatch.setattr("unskew.logs.readers.shard_eligibility.MANY_ROWS", 0)
    monkeypatch.setattr("unskew.logs.reader.read_own", None)
    TRAIN.to_csv(tmp_path / "log.csv", index=False)
    model = unskew.fit(tmp_path / "log.csv", **ROLES, method="als", settings={"rank": 8})
    assert pairs(model.recommend()) & pairs(TRAIN)


def test_a_split_by_last_holds_out_whole_baskets():
    split = splits.split(read_given(baskets(), ROLES).data, SplitConfig(by="last"), 0)
    test = split.test[split.test.targets == 1].to_frame()
    assert pairs(test) == pairs(TEST)
    assert len(split.training.with_validation_rows().log) == len(TRAIN)


def test_the_gate_counts_repeats_and_names_the_baseline():
    kind = RetrainableLog()
    data = read_given(baskets(), ROLES).data
    design = plan("shop", {"published": "online-retail"}, data)
    assert "frequent" in design.methods
    split = splits.split(data, design.split, 0)
    metric = all_metrics(design)["catalogue_ndcg_10"]
    scored = [kind.scored(shop(name), split, design, metric) for name in ("auto", "popular")]
    served = unskew.evaluate(TEST, **IDS, lists=shop().recommend(), log=TRAIN)
    draws = np.ones((scored[0].n_users, 1))
    assert metric.measure(scored[0], draws).value == pytest.approx(served[metric.name].value)
    remark = kind.remark(split, metric, *scored)
    assert f"challenger gets {served['repeat_ndcg_10'].value:.4f}" in remark
    assert "most frequent items" in remark


@pytest.mark.slow
def test_compare_judges_the_next_basket_against_frequency(tmp_path):
    out = tmp_path / "results"
    unskew.compare(baskets(), **ROLES, methods=["popular", "frequent", "auto"], out=out)
    figures = json.loads(next(out.rglob("metrics.json")).read_text())
    assert {"repeat_ndcg_10", "new_ndcg_10"} <= figures["frequent"].keys()
    verdict = json.loads(next(out.rglob("verdict.json")).read_text())
    assert "frequent" in json.dumps(verdict)
    page = next(out.rglob("report.html")).read_text()
    assert "last basket tests" in page
    assert "Hits against reach" in page


@pytest.mark.slow
def test_a_cart_counts_for_more_than_a_view_and_only_a_purchase_hides_an_item():
    train, test = last_basket_out(funnel())
    model = unskew.fit(train, **EVENTS, method="bayes", goal="picked", settings=QUICK)
    lists = model.recommend(k=30)
    assert len(pairs(lists[lists["rank"] == 1]) & pairs(test)) > 0.9 * len(test)
    assert not pairs(lists) & pairs(train.query("event == 'purchase'"))
    visit = pd.DataFrame({"item": ["i01", "i02", "i03"], "event": ["view", "CART", "view"]})
    visit = visit.assign(user="new", day=30)
    assert model.recommend(history=visit, k=1)["item"].tolist() == ["i02"]
    bought = visit.assign(event=["view", "purchase", "view"])
    assert {"i01", "i02"} & set(model.recommend(history=bought, k=90)["item"]) == {"i01"}


@pytest.mark.parametrize("time", ["day", None])
def test_a_step_to_a_purchase_is_no_negative(time):
    model = unskew.fit(funnel(), **EVENTS | {"time": time}, method="popular")
    assert model._record.profile.rows == np.sum(funnel()["event"] != "cart")
    bought = funnel().query("event == 'purchase'")
    assert pairs(model.recommend(k=90)) & pairs(funnel()) == pairs(funnel()) - pairs(bought)


def test_a_dislike_that_leads_nowhere_still_hides_its_item():
    log = visits().assign(event=np.where(visits()["stars"] > 3, "like", "dislike"))
    model = unskew.fit(log, **IDS, label="event", positive="like", method="popular")
    assert not pairs(model.recommend(k=200)) & pairs(log)


def test_invoices_are_read_as_they_are(tmp_path):
    lines = TRAIN.merge(titles()).assign(Quantity=2, InvoiceNo=7, Country="UK", UnitPrice=1.5)
    lines["day"] = pd.to_datetime(lines["day"], unit="D", origin="2024")
    lines = pd.concat(
        [lines, lines[:9].assign(user=""), lines[:5].assign(Quantity=-2, item="gone")]
    )
    headers = {"user": "CustomerID", "item": "StockCode", "day": "InvoiceDate"}
    lines.rename(columns=headers).to_csv(tmp_path / "invoices.csv", index=False)
    roles = {"user": "CustomerID", "item": "StockCode", "time": "InvoiceDate"}
    proposed = unskew.check(tmp_path / "invoices.csv").summary
    assert proposed["proposed_roles"] == roles | {"weight": "Quantity"}
    for summary in proposed, unskew.check(tmp_path / "invoices.csv", **roles).summary:
        assert sorted(summary["rows"]["dropped"].values()) == [5, 9]
        assert summary["rows"]["kept"] == {"log": len(TRAIN)}
