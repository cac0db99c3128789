"""Items that come and go after a fit, and the rules that reshape a list."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import unskew
from support.baskets import N_ITEMS, ROLES, THEMES, baskets, shop, theme, titles
from support.shops import IDS
from unskew.cli.lists import _parse_caps
from unskew.logs.serving import rules
from unskew.ops.catalogue import following
from unskew.ops.champion import ServedModel

TODAY = titles(N_ITEMS + 12)[3:]
NEW = TODAY["item"][-12:].tolist()


def share_in_own_theme(lists):
    own = [THEMES[int(user[1:]) % len(THEMES)] for user in lists["user"]]
    return np.mean(theme(lists["item"]) == own)


@pytest.mark.parametrize("method", ["auto", "ease"])
def test_new_items_are_ranked_by_their_words_and_absent_ones_are_not_listed(method):
    model = shop(method)
    lists = model.recommend(k=2, items=NEW, item_features=TODAY)
    assert share_in_own_theme(lists) > 0.95
    assert lists["fallback"].all()
    assert set(model.recommend(["u0"], k=200, item_features=TODAY)["item"]) == set(TODAY["item"])
    neighbours = model.similar(NEW, 3, item_features=TODAY)
    assert np.mean(theme(neighbours["item"]) == theme(neighbours["similar"])) > 0.95


def test_a_new_items_score_does_not_depend_on_the_other_new_items():
    alone = shop().recommend(k=1, items=NEW[:1], item_features=TODAY[:-11])
    assert_frame_equal(alone, shop().recommend(k=1, items=NEW[:1], item_features=TODAY))


def test_a_history_may_hold_a_new_item():
    lists = shop().recommend(history=NEW[:1], k=200, item_features=TODAY, drop_seen=True)
    assert NEW[0] not in set(lists["item"])
    assert set(theme(lists["item"][:3])) == set(theme(NEW[:1]))


@pytest.mark.slow
@pytest.mark.parametrize("goal", [None, "picked"])
def test_a_model_of_labels_takes_new_items_too(goal):
    log = baskets().assign(stars=lambda rows: 3 + rows.index % 3)
    options = {"method": "bayes", "settings": {"sweeps": 10, "rank": 4}, "goal": goal}
    model = unskew.fit(log, **IDS, label="stars", item_features=titles(), **options)
    history = pd.DataFrame({"user": ["a", "b", "u0"], "item": [NEW[0], "i07", NEW[1]], "stars": 5})
    lists = model.recommend(history=history, k=200, item_features=TODAY, explain=True)
    assert set(lists.query("user == 'a'")["item"]) == set(TODAY["item"]) - {NEW[0]}
    assert np.isfinite(lists["score"]).all()


@pytest.mark.parametrize("as_lists", [False, True])
def test_embeddings_serve_as_words_do(as_lists):
    ids = titles(N_ITEMS + 12)["item"]
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(len(THEMES), 50))[np.arange(len(ids)) % len(THEMES)]
    table = pd.DataFrame(vectors + rng.normal(0, 0.5, vectors.shape)).add_prefix("e")
    if as_lists:
        table = pd.DataFrame({"vector": [str(row) for row in table.to_numpy().round(3).tolist()]})
    table.insert(0, "item", ids)
    model = unskew.fit(baskets(), **ROLES, item_features=table[:N_ITEMS], method="frequent")
    assert share_in_own_theme(model.recommend(k=2, items=NEW, item_features=table)) > 0.95


def test_an_item_with_a_title_and_no_rows_is_scored_alike_everywhere(tmp_path):
    unskew.fit(baskets(), **ROLES, item_features=TODAY, method="frequent").save(tmp_path / "model")
    model = unskew.load(tmp_path / "model")
    lists = model.recommend(k=2, items=NEW)
    assert share_in_own_theme(lists) > 0.95
    np.testing.assert_allclose(model.predict(lists)["score"], lists["score"], rtol=1e-5)


@pytest.mark.parametrize("method", ["auto", "ease", "frequent"])
@pytest.mark.parametrize("in_training", [True, False])
def test_items_that_nobody_bought_do_not_take_over_the_lists(method, in_training):
    unsold = titles().assign(item=lambda table: "x" + table["item"])
    table = pd.concat([titles(), unsold])
    if in_training:
        model = unskew.fit(baskets(), **ROLES, item_features=table, method=method)
        lists = model.recommend(k=1, drop_seen=True)
    else:
        lists = shop(method).recommend(k=1, drop_seen=True, item_features=table)
    assert lists["item"].isin(unsold["item"]).mean() < 0.1


def test_a_server_takes_up_a_new_table_and_outlives_a_broken_one(tmp_path, caplog):
    def listed():
        return set(current().model._recommend_columns("user", ["u0"], 200)["item"])

    table = tmp_path / "items.csv"
    titles().to_csv(table, index=False)
    current = following(lambda: ServedModel(shop()), table)
    assert listed() == set(titles()["item"])
    TODAY.to_csv(table, index=False)
    assert listed() == set(TODAY["item"])
    table.write_text("item,title\n")
    assert listed() == set(TODAY["item"])
    assert "go on serving" in caplog.text


@pytest.mark.parametrize("pool", [4, 200])
def test_caps_keep_the_best_items_that_break_none(pool, monkeypatch):
    monkeypatch.setattr(rules, "NOVELTY_POOL", pool)
    table = titles().assign(tags=[f"t{n % 5}|s{n % 4}" if n % 9 else "" for n in range(N_ITEMS)])
    options = {"users": ["u0", "u1", "new"], "item_features": table, "drop_seen": True}
    capped = shop().recommend(k=8, max_per={"brand": 2, "tags": 1}, **options)
    for user, ranked in shop().recommend(k=90, show="brand,tags", **options).groupby("user"):
        counts = Counter()
        expected = []
        for item, brand, tags in ranked[["item", "brand", "tags"]].to_numpy():
            tags = list(filter(None, tags.split("|")))
            if counts[brand] < 2 and not any(counts[tag] for tag in tags):
                counts.update([brand, *tags])
                expected.append(item)
        assert capped[capped["user"] == user]["item"].tolist() == expected[:8]


def test_novelty_lowers_popularity_step_by_step():
    buyers = baskets().groupby("item")["user"].nunique()
    means = [buyers[shop().recommend(k=5, novelty=x)["item"]].mean() for x in (0.3, 0.8, 1)]
    assert means == sorted(set(means), reverse=True)
    assert_frame_equal(shop().recommend(novelty=1e-9), shop().recommend())


def test_a_request_takes_the_rules():
    keys = {"max_per": {"brand": 1}, "novelty": 0.5, "drop_seen": True}
    answer = shop()._answer_with_options(pd.DataFrame({"user": ["u0"]}), keys)
    assert_frame_equal(answer, shop().recommend(["u0"], **keys))
    assert _parse_caps(("brand=2",)) == {"brand": 2}


@pytest.mark.parametrize(
    "rule", [{"novelty": 2}, {"novelty": np.nan}, {"max_per": {"brand": 0}}, {"max_per": {"x": 1}}]
)
def test_a_rule_that_makes_no_sense_is_refused(rule):
    with pytest.raises(unskew.ConfigError):
        shop().recommend(**rule)
