import json

import numpy as np
import pandas as pd
import pytest

import unskew
from support.impressions import CONTEXT, QUICK, ROLES, relevance
from unskew.errors import ConfigError, DataError
from unskew.ops import protocol

REQUESTS = pd.DataFrame(
    {"user": ["3", "3", "new"], "device": ["phone", "tablet", "phone"], "hour": [2, 14, 20]}
)


@pytest.fixture(params=["personal_model", "anonymous_model"])
def model(request):
    return request.getfixturevalue(request.param)


def requests_for(model):
    return REQUESTS.drop(columns="user") if "no user ids" in repr(model) else REQUESTS


def test_context_brings_scores_nearer_the_truth(model, click_world, weeks):
    rows = weeks[1]
    truth = relevance(click_world, weeks[1])
    without_context = click_world.relevance[rows["user"], rows["item"]]
    error = np.mean((model.predict(rows)["score"] - truth) ** 2)
    assert error < np.mean((without_context - truth) ** 2)


def test_each_request_gets_the_items_that_score_best_in_its_context(model):
    asked = requests_for(model)
    lists = model.recommend(asked, 4, keep_seen=True)
    assert len(lists) == 12
    for number in range(3):
        scored = model.predict(asked.iloc[[number] * 20].assign(item=range(20)))
        best = scored.nlargest(4, "score")
        listed = lists[4 * number : 4 * number + 4]
        assert list(listed["item"]) == list(best["item"])
        assert list(listed["score"]) == pytest.approx(list(best["score"]), rel=1e-5)


def test_a_requests_list_leaves_out_what_was_seen_or_excluded():
    log = pd.DataFrame({"user": np.arange(600) // 3, "item": np.arange(600) % 11})
    log = log.assign(click=np.arange(600) % 4 == 0, device=["phone", "tablet"] * 300)
    model = unskew.fit(log, **ROLES, context="device", **QUICK)
    lists = model.recommend({"user": 0, "device": "phone"}, 20, exclude=[5])
    assert set(lists["item"].astype(int)) == {3, 4, 6, 7, 8, 9, 10}


def test_items_with_a_user_column_hold_for_each_of_that_users_requests(personal_model, command):
    everything = personal_model.recommend(REQUESTS, 20, keep_seen=True)
    pairs = pd.DataFrame({"user": "3", "item": ["1", "2", "5"]})
    named = everything["item"].isin(pairs["item"])
    is_user = everything["user"] == "3"
    personal_model.save("model")
    REQUESTS.to_csv("requests.csv", index=False)
    pairs.to_csv("pairs.csv", index=False)
    for key, kept in ("exclude", ~(named & is_user)), ("items", named | ~is_user):
        command(
            f"recommend model --users requests.csv --{key} pairs.csv -k 20 --keep-seen --out l.csv"
        )
        options = {"k": 20, "keep_seen": True}
        for found in (
            personal_model.recommend("requests.csv", **options, **{key: pairs}),
            personal_model._answer_with_options(
                REQUESTS, options | {key: pairs.to_dict("records")}
            ),
            pd.read_csv("l.csv", dtype=str),
        ):
            assert found["item"].tolist() == everything["item"][kept].tolist()
    for users in pairs, "pairs.csv", "3":  # with no context
        found = personal_model.recommend(users, 20, items=pairs, keep_seen=True)
        assert sorted(found["item"]) == ["1", "2", "5"]


def test_a_request_may_have_no_item_left_or_no_use_for_its_history(personal_model):
    assert personal_model.recommend(REQUESTS, items=[]).empty
    history = pd.DataFrame({"user": ["3"], "item": ["gone"]})
    usual = personal_model.recommend(REQUESTS, 2, keep_seen=True)
    found = personal_model.recommend(REQUESTS, 2, keep_seen=True, history=history)
    assert found.equals(usual.assign(fallback=True))
    with pytest.raises(DataError, match="1,001 characters"):
        personal_model._answer(REQUESTS.assign(device="x" * 1001))


def test_a_saved_model_gives_the_same_answers_to_the_commands(model, command):
    asked = requests_for(model)
    model.save("model")
    asked.assign(item=7).to_csv("rows.csv", index=False)
    asked.to_csv("requests.csv", index=False)
    command("predict model rows.csv --out scores.csv")
    command("recommend model --users requests.csv -k 2 --keep-seen --out lists.csv")
    expected = model.predict("rows.csv"), model.recommend(asked, 2, keep_seen=True)
    for file, frame in zip(("scores.csv", "lists.csv"), expected, strict=True):
        assert list(pd.read_csv(file)["score"]) == pytest.approx(list(frame["score"]))


def test_the_server_reads_context(model):
    def served(rows, **options):
        body = json.dumps({"dataframe_records": rows.to_dict("records"), **options})
        return list(protocol.answer_json(model, body.encode())["score"])

    asked = requests_for(model)
    assert served(asked.assign(item=7)) == list(model.predict(asked.assign(item=7))["score"])
    assert served(asked.assign(k=2)) == list(model.recommend(asked, 2)["score"])
    kept = model.recommend(asked, 2, keep_seen=True)
    assert served(asked, k=2, keep_seen=True) == list(kept["score"])
    with pytest.raises(DataError, match="'hour'"):
        served(asked.drop(columns="hour"))
    with pytest.raises(DataError, match="'itme'"):
        served(asked.assign(itme=7))


def test_context_as_people_write_it(anonymous_model):
    def scores(devices, hours):
        return anonymous_model.predict(pd.DataFrame({"item": 7, "device": devices, "hour": hours}))[
            "score"
        ]

    assert scores(["phone", " Phone", "PHONE"], ["2", "2.0", "02"]).nunique() == 1
    assert scores(["watch", None], [2, 2]).nunique() == 1
    assert scores(["phone"] * 2, [None, 1e9]).between(0, 1).all()
    with pytest.raises(DataError, match=r"hour.*noon|noon.*hour"):
        scores(["phone"], ["noon"])


def test_context_moves_ratings_within_their_scale():
    rng = np.random.default_rng(0)
    log = pd.DataFrame(rng.integers((50, 10, 2), size=(3000, 3)), columns=["user", "item", "late"])
    log["stars"] = 2 + 2 * (log["late"] == log["item"] % 2) + rng.integers(2, size=3000)
    model = unskew.fit(
        log, user="user", item="item", label="stars", context="late", method="offsets"
    )
    assert np.sqrt(np.mean((model.predict(log)["score"] - log["stars"]) ** 2)) < 0.55


def test_a_method_that_only_counts_clicks_ignores_context(weeks):
    model = unskew.fit(weeks[0], **ROLES, context=CONTEXT, method="popular")
    assert len(model.recommend(["new"], 3)) == 3
    with pytest.raises(ConfigError, match="no user ids"):
        unskew.fit(weeks[0], item="item", label="click", context=CONTEXT, method="popular")


def test_a_model_with_no_users_asks_for_requests(anonymous_model):
    with pytest.raises(ConfigError, match="table of requests"):
        anonymous_model.recommend(["u1"])
    with pytest.raises(ConfigError, match="Remove their user column"):
        anonymous_model.recommend(exclude=pd.DataFrame({"user": ["u1"], "item": [3]}))
