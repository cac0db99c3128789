"""What may be asked of a fitted model, in Python, in commands and in a server's requests."""

import json
import re
from functools import cache
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import unskew
from support.paths import ROOT
from support.shops import IDS, aisle, fitted, products, visits
from unskew.io import cells
from unskew.logs.serving import lists as lists_module
from unskew.logs.serving.item_table import ItemTable

STARS = IDS | {"label": "stars", "positive": ">=4"}


@cache
def of_stars(goal=None, positive=">=4"):
    options = {"method": "bayes", "settings": {"sweeps": 20, "rank": 6}, "goal": goal}
    return unskew.fit(visits(), **STARS | {"positive": positive}, **options)


def logged(user):
    return visits().query("user == @user")["item"].tolist()


def test_an_anonymous_session_gets_what_a_user_with_those_rows_gets():
    rows = visits().query("user == 'u3'")
    anew = fitted().recommend(history=rows.assign(user="someone"))
    assert anew["item"].tolist() == fitted().recommend(["u3"])["item"].tolist()
    session = fitted().recommend(history=["c04", "c05", "c06"], k=3)
    assert session["item"][0] == "c07"
    assert set(session["user"]) == {"session"}
    assert not session["fallback"].any()


@pytest.mark.parametrize("model", [of_stars, lambda: of_stars("picked")])
def test_a_history_needs_no_user_or_label_unless_a_column_might_be_meant_for_it(model, tmp_path):
    rows = pd.DataFrame({"user": "session", "item": ["c04", "c06"], "stars": 4})
    for columns in ["item"], ["stars", "item"], ["user", "item"]:
        rows[columns].to_csv(tmp_path / "visitor.csv", index=False)
        found = model().recommend(history=tmp_path / "visitor.csv")
        assert_frame_equal(found, model().recommend(history=rows))
    for name in "user", "stars":
        with pytest.raises(unskew.DataError, match=f"no column '{name}'"):
            model().recommend(history=rows.rename(columns={name: "other"}))


def test_todays_rows_follow_a_known_users_log():
    today = pd.DataFrame({"user": "u0", "item": ["d01", "d02"]})
    lists = fitted().recommend(["u1", "u0"], k=200, history=today)
    own = lists.query("user == 'u0'")["item"]
    assert own.iloc[0] == "d03"
    assert set(own).isdisjoint([*logged("u0"), "d01", "d02"])
    assert_frame_equal(lists.query("user == 'u1'"), fitted().recommend(["u1"], k=200))


@pytest.mark.parametrize("model", [fitted, of_stars])
def test_seen_items_may_stay_and_each_reason_is_one_of_them(model):
    assert len(model().recommend(["u0"], k=500, keep_seen=True)) == len(products())
    lists = model().recommend(["u0", "nobody"], k=3, explain=True)
    assert set(lists["because"][:3]) <= set(logged("u0"))
    assert lists["because"][3:].isna().all()
    assert set(model().recommend(history=["c04"], k=3, explain=True)["because"]) <= {"c04", None}


def test_a_user_with_nothing_left_is_counted(caplog):
    lists = fitted().recommend(["u0", "u1"], items=logged("u0"))
    assert set(lists["user"]) == {"u1"}
    assert "get no list: 1." in caplog.text


def test_the_reason_is_the_row_that_led_there():
    lists = fitted("ease").recommend(history=["a03", "b10"], k=6, explain=True)
    assert set(lists["because"]) == {"a03", "b10"}
    assert (aisle(lists["because"]) == aisle(lists["item"])).all()


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ({"where": {"TAGS": "aisle B", "price": 4.0}}, {"b04"}),
        ({"where": {"tags": ["Aisle b", "Aisle c"], "price": [">17", "<19"]}}, {"b18", "c18"}),
        ({"items": ["b01", "b02", "c03"], "exclude": ["b02", "gone"]}, {"b01", "c03"}),
        (
            {
                "where": {"stock": "yes"},
                "item_features": pd.DataFrame({"id": ["b01", "b02"], "stock": ["yes", "no"]}),
            },
            {"b01"},
        ),
    ],
)
def test_conditions_narrow_the_candidates(conditions, expected):
    assert set(fitted().recommend(["u0"], **conditions)["item"]) == expected


def test_a_feature_that_the_items_lack_is_named():
    with pytest.raises(unskew.ConfigError, match="no feature 'colour'"):
        fitted().recommend(where={"colour": "red"})


@pytest.mark.parametrize("model", [fitted, of_stars])
@pytest.mark.parametrize(
    "conditions",
    [
        {"where": {"tags": "Aisle z"}},
        {"where": {"tags": "<3"}},
        {"where": {"tags": []}},
        {"where": {"price": ">99"}},
        {"where": {"price": 77}},
        {"items": []},
        {"items": ["gone"]},
        {"items": ["a01"], "exclude": ["a01"], "history": ["b01"]},
    ],
)
def test_conditions_that_no_item_meets_give_an_empty_list(model, conditions, caplog):
    options = {"explain": True, "show": "title", "item_features": products()}
    found = model().recommend(["u0"], **conditions, **options)
    assert found.empty
    assert list(found) == list(model().recommend(["u0"], **options))
    assert "meets all the conditions" in caplog.text


def test_a_filter_parses_its_column_once(monkeypatch):
    table, parse = ItemTable(products().astype(str)), Mock(wraps=cells.parse)
    monkeypatch.setattr(cells, "parse", parse)
    for _ in range(2):
        found = table.matching(
            {"price": [*np.arange(17.0, 300), *(f"<{n}" for n in range(19, 99))]}
        )
        assert {name[1:] for name in found} == {"17", "18"}
    assert [len(call.args[0]) for call in parse.call_args_list] == [len(products()), 283, 283]


@pytest.mark.parametrize("model", [fitted, of_stars, lambda: of_stars("picked")])
def test_a_history_of_unknown_items_gives_the_usual_list_flagged(model):
    users = ["u0", "new", "u1", "u2"]
    history = pd.DataFrame({"user": users[:3], "item": ["gone", "gone", "c04"]})
    usual = model().recommend(users, k=3)
    for rows in history, history[:2]:
        found = model().recommend(users, k=3, history=rows)
        assert_frame_equal(found[:6], usual[:6].assign(fallback=True))
        assert not found["fallback"][6:].any()
        assert set(model().recommend(history=rows)["user"]) == set(rows["user"])
        scored = model().predict(usual, history=rows)
        assert scored["score"][:6].tolist() == pytest.approx(usual["score"][:6].tolist())
        assert scored["fallback"].tolist() == found["fallback"].tolist()
    assert model()._answer_with_options(None, {"history": ["gone"], "k": 2})[
        "fallback"
    ].tolist() == [1, 1]


@pytest.mark.parametrize("model", [fitted, of_stars])
def test_a_history_that_names_no_user_is_of_the_one_who_is_asked_for(model):
    named = pd.DataFrame({"user": "u0", "item": ["d01", "d02"]})
    found = model().recommend(["u0"], history=["d01", "d02"])
    assert_frame_equal(found, model().recommend(history=named))
    with pytest.raises(unskew.DataError, match="names no user"):
        model().recommend(["u0", "u1"], history=["d01"])


def test_a_history_follows_a_log_of_positives_in_a_factor_model():
    model = unskew.fit(visits(), **IDS, method="bayes", settings={"sweeps": 40, "rank": 6})
    users = [f"u{n}" for n in range(0, 300, 6)]
    found = model.recommend(k=3, history=pd.DataFrame({"user": users, "item": "d01"}))
    assert (aisle(found["item"]) == "a").mean() > 0.8


def test_lists_that_would_not_fit_in_memory_are_refused_at_once(monkeypatch):
    monkeypatch.setattr(lists_module, "_ENTRIES_THAT_ALWAYS_FIT", 0)
    monkeypatch.setattr("unskew.training.memory.free_host_bytes", lambda: 1e6)
    for ask, words in (fitted().recommend, "300 lists of 120"), (fitted().similar, "120 lists"):
        with pytest.raises(unskew.ConfigError, match=f"{words}.*Lower k"):
            ask(k=10**20)
    assert len(fitted().recommend(["u0"], k=10**20, keep_seen=True)) == 120
    assert len(fitted().recommend(k=10**20, items=visits(), keep_seen=True)) == len(visits())


@pytest.mark.parametrize("method", ["auto", "ease", "als", "graph"])
def test_similar_items_share_an_aisle_and_vectors_rank_as_the_model_does(method, tmp_path):
    model = fitted(method)
    alike = model.similar(k=2)
    assert (aisle(alike["item"]) == aisle(alike["similar"])).mean() > 0.95
    assert (alike["item"] != alike["similar"]).all()
    model.export(tmp_path / "out")
    users, items = (pd.read_parquet(tmp_path / "out" / f"{side}s.parquet") for side in IDS)
    products = np.stack(items["vector"]) @ users.set_index("user")["vector"]["u0"]
    scores = model.predict(items.assign(user="u0"))["score"]
    assert np.corrcoef(products, scores)[0, 1] > 0.9


def test_popularity_knows_no_similar_items():
    with pytest.raises(unskew.ConfigError, match="ranks items alike for everyone"):
        fitted("popular").similar()


@pytest.mark.parametrize("positive", [">=4", None])
def test_the_goal_sets_the_order_and_leaves_the_scores(positive, tmp_path):
    of_stars("picked", positive).save(tmp_path / "model")
    picked, liked = unskew.load(tmp_path / "model"), of_stars(None, positive)
    assert_frame_equal(picked.predict(visits()), liked.predict(visits()))
    lists, others = picked.recommend(k=2), liked.recommend(k=2)
    assert lists["score"].tolist() == picked.predict(lists)["score"].tolist()

    def at_home(lists):
        return np.mean(
            aisle(lists["item"]) == np.array(list("abcdef"))[lists["user"].str[1:].astype(int) % 6]
        )

    assert at_home(lists) > 0.95 > at_home(others)
    assert (lists["item"].str[1:].astype(int) % 2 == 0).mean() > 0.9
    assert [m._summarise_lists(lists)["goal"] for m in (picked, liked)] == ["picked", "liked"]
    assert set(aisle(picked.recommend(history=["e02", "e04"], k=2)["item"])) == {"e"}


def test_a_baseline_that_counts_picks_keeps_its_own_lists():
    model = unskew.fit(visits(), **STARS, method="popular", goal="picked")
    lists = model.recommend(k=1, keep_seen=True)
    assert lists["item"].nunique() == 1
    assert model._summarise_lists(lists)["goal"] == "picked"


def test_positives_alone_cannot_tell_what_is_liked():
    with pytest.raises(unskew.ConfigError, match="cannot say what users would like"):
        unskew.fit(visits(), **IDS, goal="liked")


def test_a_request_takes_the_keywords_of_recommend():
    answer, users = fitted()._answer_with_options, pd.DataFrame({"user": ["u0"]})
    asked = {"k": 2, "where": {"price": "<9"}, "exclude": "c07", "show": "title", "explain": True}
    expected = fitted().recommend(history=["c05", "c06"], **asked)
    assert_frame_equal(answer(None, asked | {"history": ["c05", "c06"]}), expected)
    assert_frame_equal(
        answer(None, asked | {"history": [{"item": "c05"}, {"item": "c06"}]}), expected
    )
    assert answer(users, {"history": ["d01", "d02"], "k": 1}).iloc[0].tolist()[:3] == [
        "u0",
        1,
        "d03",
    ]
    assert answer(None, {"history": [], "k": 1})["fallback"].tolist() == [True]
    assert_frame_equal(answer(None, {"similar": "a01", "k": 3}), fitted().similar(["a01"], 3))
    pairs = pd.DataFrame({"user": "new", "item": ["c07", "a07"]})
    assert answer(pairs, {"history": ["c06"]})["score"].diff().iloc[1] < 0


@pytest.mark.parametrize(
    ("users", "options", "words"),
    [
        (["u0"], {"histroy": ["a01"]}, "'histroy'"),
        (["u0"], {"k": 1.5}, "k is 1.5"),
        (["u0", "u1"], {"history": ["a01"]}, "several users"),
        (list(map(str, range(9000))), {"k": 500}, "1,080,000 list entries"),
        (None, {"k": 3}, "names no users"),
        (None, {"similar": "a01", "explain": True}, "'explain' has no meaning"),
        (["u0"], {"item_features": "other.csv"}, "'item_features'"),
        (["u" * 1001], {}, "1,001 characters"),
        (None, {"history": [{"user": "u" * 1001, "item": "a01"}]}, "1,001 characters"),
        (None, {"history": [{"user": n, "item": "a01"} for n in range(10_001)]}, "10,001 users"),
        (None, {"history": [{f"key{n}": 1} for n in range(2000)]}, "2,000 different keys"),
        (None, {"history": ["a01"] * 100_001}, "100,001 rows"),
        (["u0"], {"where": {"price": [1] * 600, "PRICE": [1] * 600}}, "1,200 values"),
        (["u0"], {"show": ["title"] * 101}, "101 values"),
    ],
)
def test_a_request_that_makes_no_sense_is_refused(users, options, words):
    with pytest.raises(unskew.UnskewError, match=words):
        fitted()._answer_with_options(users and pd.DataFrame({"user": users}), options)


@pytest.mark.parametrize("key", ["history", "items", "exclude", "similar", "show", "where"])
@pytest.mark.parametrize(
    "value",
    [
        [[1]] * 90,
        [None] * 90,
        [{"item": [1]}] * 90,
        [{"item": "a01"}, *["a01"] * 90],
        ["a01", *[{"item": "a01"}] * 90],
        {str(n): [[1]] for n in range(90)},
    ],
)
def test_a_fault_in_every_element_is_named_once(key, value):
    with pytest.raises(unskew.ConfigError, match=key) as raised:
        fitted()._answer_with_options(pd.DataFrame({"user": ["u0"]}), {key: value})
    assert len(raised.value.message) < 150


@pytest.mark.parametrize("model", [fitted, of_stars])
def test_the_servers_quick_lists_are_those_of_recommend(model):
    quick = model()._recommend_columns("user", ["u3", "nobody"], None)
    assert_frame_equal(pd.DataFrame(quick), model().recommend(["u3", "nobody"]))
    assert model()._recommend_columns("item", ["a01"], 3) is None


def test_a_history_takes_the_words_of_the_logs_labels():
    log = visits().assign(did=np.where(visits()["stars"] > 3, "buy", "view"))
    model = unskew.fit(log, **IDS, label="did", positive="buy", method="ease")
    history = pd.DataFrame({"user": "new", "item": ["a02", "b02"], "did": ["view", "buy"]})
    assert set(aisle(model.recommend(history=history, k=2)["item"])) == {"b"}


def test_the_commands(command, tmp_path):
    fitted().save("model")
    (tmp_path / "basket.csv").write_text("item\nc05\nc06\n")
    (tmp_path / "gone.csv").write_text("c07\n")
    said = command(
        "recommend model --history basket.csv --exclude gone.csv --where price<9 "
        "--where 'tags=Aisle c' --show title --explain -k 1 --out top.csv"
    )
    assert "likely to pick" in said.stdout
    assert pd.read_csv("top.csv").loc[0, ["item", "Title"]].tolist() == ["c08", "The c08"]
    command("recommend model --where price<9 --out cheap.csv")
    assert "genre=Horror" in command("recommend model --where price --out top.csv", 2).stderr
    found = json.loads(command("similar model --items gone.csv -k 3 --out s.csv --json").stdout)
    assert (found["items"], len(pd.read_csv("s.csv"))) == (1, 3)
    command("export model --out vectors")
    assert len(pd.read_parquet("vectors/items.parquet")) == len(products())


@pytest.mark.slow
def test_the_manuals_commands_run(command):
    last = ~visits()["user"].duplicated(keep="last")
    basket = visits()[["item"]][:2]
    tables = {"log": visits()[~last], "test": visits()[last], "basket": basket, "sold": basket}
    for name, table in (tables | {"items": products()}).items():
        table.to_csv(f"{name}.csv", index=False)
    page = (ROOT / "docs" / "recommenders.md").read_text()
    said = [command(line).stdout for line in re.findall("^unskew (.*)", page, re.M)]
    assert "tail_recall_10" in said[-1]
    assert "Tail recall" in Path("results/report.html").read_text()


def test_ratings_follow_a_users_mood(tmp_path):
    rng = np.random.default_rng(0)
    user, day = np.arange(60).repeat(40), np.tile(np.arange(40) // 10, 60)
    log = pd.DataFrame({"user": user, "item": rng.random((60, 40)).argsort().ravel()})
    log["stars"] = 3 + rng.normal(size=(60, 4))[user, day] + rng.normal(0, 0.3, len(log))
    log["when"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(
        day * 1440 + rng.random(len(log)) * 9, "min"
    )
    test = rng.random(len(log)) < 0.2
    options = {"label": "stars", "time": "when", "goal": "liked", "settings": {"budget": 0.1}}
    unskew.fit(log[~test], **IDS, **options).save(tmp_path / "model")
    model, rows = unskew.load(tmp_path / "model"), log[test]
    timed, blank, blind = (
        model.predict(given)["score"] for given in (rows, rows.assign(when=None), rows[list(IDS)])
    )
    assert blank.tolist() == blind.tolist()
    assert (timed - rows["stars"]).std() < 0.6 * (blind - rows["stars"]).std()
