"""Lists that explore: their propensities against frequencies, and their way into `value`."""

import asyncio
import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import unskew
from support.generated import TABLE, patients, ratings
from unskew.logs.serving.exploration import Eligible, Exploration
from unskew.ops import protocol
from unskew.ops.batching import RequestBatcher
from unskew.ops.champion import model_source

LOG = ratings()
IDS = {"user": "user", "item": "item"}


@pytest.fixture(scope="module")
def model():
    return unskew.fit(LOG, **IDS, label="label", method="offsets")


@pytest.mark.parametrize(
    ("share", "k", "n_items"), [(0.3, 3, 7), (0.6, 4, 4), (1, 3, 5), (0.2, 1, 3), (0, 2, 4)]
)
def test_a_propensity_is_how_often_its_slot_gets_its_item(share, k, n_items):
    n = 60_000
    nothing = sparse.csr_array((n, n_items), dtype=bool)
    eligible = Eligible.of(np.arange(n_items), nothing, nothing, np.zeros(n, bool))
    best = np.tile(np.arange(n_items)[::-1][:k], (n, 1))
    items, random, propensities = Exploration(share, 0).mix(best, eligible, [])

    assert (np.diff(np.sort(items), axis=1) > 0).all()
    for slot in range(k):
        by_item = pd.Series(propensities[:, slot]).groupby(items[:, slot])
        assert (by_item.nunique() == 1).all()
        assert by_item.first().sum() == pytest.approx(1)
        np.testing.assert_allclose(by_item.size() / n, by_item.first(), atol=0.007)
        drawn = np.bincount(items[random[:, slot], slot], minlength=n_items)
        np.testing.assert_allclose(drawn / n, share / n_items, atol=0.007)


@pytest.mark.parametrize("keep_seen", [False, True])
def test_random_items_are_drawn_evenly_from_just_those_that_a_list_may_hold(model, keep_seen):
    own = pd.DataFrame({"user": ["u1"] * 9 + ["u2"] * 2, "item": sorted(set(LOG["item"]))[:11]})
    barred = pd.DataFrame({"user": ["u1", "u3", "new"], "item": ["003", "020", "021"]})
    users = ["u1", "u2", "u3", "new"]
    for filters in {"items": own, "exclude": barred}, {"exclude": ["001", "040"]}, {"items": []}:
        filters |= {"keep_seen": keep_seen}
        every = model.recommend(users, 50, **filters)
        shuffled = model.recommend(users, 50, explore=1, seed=0, **filters)
        columns = ["user", "item", "score"]
        assert sorted(shuffled[columns].to_numpy().tolist()) == sorted(
            every[columns].to_numpy().tolist()
        )
        lengths = shuffled.groupby("user")["item"].transform("size")
        np.testing.assert_allclose(shuffled["propensity"].astype(float) * lengths, 1)


@pytest.mark.parametrize("method", ["ease", "offsets"])
def test_a_moved_item_keeps_its_own_score(method):
    roles = {"ease": IDS, "offsets": IDS | {"label": "label"}}[method]
    fitted = unskew.fit(LOG, **roles, method=method)
    shown = fitted.recommend(k=5, explore=0.5, seed=0)
    np.testing.assert_allclose(shown["score"], fitted.predict(shown)["score"], atol=1e-5)


def test_draws_repeat_only_with_a_seed_and_the_same_users(model):
    def items(user, **keywords):
        return model.recommend([user], explore=1, **keywords)["item"].tolist()

    assert items("a", seed=1) == items("a", seed=1) != items("a", seed=2)
    assert items("a", seed=1) != items("b", seed=1)
    assert items("a") != items("a")


@pytest.mark.parametrize("share", [-0.1, 5, float("nan"), True, "0.1"])
def test_a_share_that_is_none_is_refused(model, share):
    with pytest.raises(unskew.ConfigError, match="from 0 to 1"):
        model.recommend(explore=share)


def test_requests_with_a_context_or_a_history_explore_too():
    shown = unskew.example("impressions")["week1"][:3000]
    fitted = unskew.fit(shown, **IDS, label="click", context="device", method="bayes")
    requests = shown[["user", "device"]].drop_duplicates()
    history = pd.DataFrame({"user": [94], "item": [3], "click": [1]})
    lists = fitted.recommend(requests, 3, history=history, keep_seen=True, explore=0.3, seed=0)
    assert lists["random"].mean() == pytest.approx(0.3, abs=0.05)
    assert lists["propensity"].min() == pytest.approx(0.3 / 20)


def test_the_commands_output_with_its_clicks_is_input_for_value_and_fit(model, command):
    model.save("model")
    rng = np.random.default_rng(0)
    pd.DataFrame({"user": range(3000)}).to_csv("users.csv", index=False)
    line = "recommend model --users users.csv -k 3 --explore 0.4 --seed 1 --out shown.csv --json"
    assert json.loads(command(line).stdout)["random_rows"] == pytest.approx(3600, rel=0.05)
    shown = pd.read_csv("shown.csv", dtype={"item": str})
    rates = 0.1 + 0.5 * (shown["item"] < "010")
    shown.assign(click=rng.binomial(1, rates)).to_csv("clicks.csv", index=False)
    policy = pd.DataFrame({"item": [f"{n:03}" for n in range(10)], "probability": 0.1})
    policy.to_csv("policy.csv", index=False)

    roles = "clicks.csv --user user --item item --label click --position rank"
    roles += " --propensity propensity --random-flag random"
    found = json.loads(command(f"value {roles} --policy policy.csv --json").stdout)
    assert found["outcome"] == "gain"
    assert found["value"]["value"] == pytest.approx(0.6, abs=0.06)  # three standard errors
    assert found["support"]["rows"] == 9000
    command(f"fit {roles} --method popular --out next")


def test_a_server_explores_on_every_route_unless_a_request_says_otherwise(model, tmp_path):
    model.save(tmp_path / "model")
    current = model_source(str(tmp_path / "model"), tmp_path, explore=1)

    def ask(**request):
        return protocol.answer_json(current().model, json.dumps(request).encode())

    user = {"inputs": {"user": "u1"}}
    assert ask(**user)["random"].all()
    assert protocol.answer_csv(current().model, b"user\nu1\n")["random"].all()
    assert ask(**user, explore=0)["item"].tolist() == model.recommend("u1")["item"].tolist()
    assert ask(**user, explore=0.5, seed=3).equals(model.recommend("u1", explore=0.5, seed=3))
    assert "random" not in ask(inputs={"user": "u1", "item": "001"})

    async def twice():
        batches = RequestBatcher(current)
        return await asyncio.gather(*(batches.list_for("user", "u1", 3) for _ in range(2)))

    first, second = asyncio.run(twice())
    assert all(record["random"] for record in first.records)
    assert second is None  # it is then answered alone, by a draw of its own


def test_a_server_refuses_to_start_where_it_cannot_explore(model, command):
    model.save("model")
    assert "from 0 to 1" in command("serve model --explore 5 --port 0", code=2).stderr
    unskew.fit(patients(), **TABLE, method="logistic").save("table")
    assert "no lists" in command("serve table --explore 0.1 --port 0", code=2).stderr
