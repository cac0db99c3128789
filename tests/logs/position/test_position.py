from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import unskew
from support.impressions import CONTEXT, LOGGED, QUICK, ROLES, every_pair, world
from unskew.errors import ConfigError


def position_in(log, **roles):
    return unskew.check(log, **ROLES | {"position": "position"} | roles).summary["position"]


def holds(found, truth):
    ends = pd.DataFrame(found["examination"]).T
    return ((ends["low"] <= truth) & (truth <= ends["high"])).to_numpy()


def test_intervals_cover_each_slots_examination():
    click_world = world(personal=0.5, skill=0.8)
    held = [
        holds(position_in(click_world.impressions(2000, s)), click_world.examination)
        for s in range(60)
    ]
    assert 0.88 <= np.mean(held, 0)[1:].mean() < 1


def sparse_clicks(rng, users, rate, examination, spread=0):
    """`spread` is how much the curve differs between users."""
    user, item, slot = rng.integers([users, 20, len(examination)], size=(3000, 3)).T
    user_factors = rng.lognormal(-(spread**2) / 2, spread, (users, len(examination)))
    clicks = rng.random(3000) < rate * np.array(examination)[slot] * user_factors[user, slot]
    rows = {"user": user, "item": item, "position": slot + 1, "click": clicks.astype(int)}
    return pd.DataFrame(rows)


@pytest.mark.parametrize(("users", "slots"), [(1, 3), (3, 3), (500, 3), (500, 8)])
def test_slots_that_are_alike_seldom_show_an_effect(users, slots):
    rng = np.random.default_rng(0)
    logs = [sparse_clicks(rng, users, 0.025, [1] * slots) for _ in range(40)]
    assert np.mean([holds(position_in(log), 1).all() for log in logs]) >= 0.9


@pytest.mark.parametrize(("users", "rate", "spread"), [(3, 0.3, 0.3), (1000, 0.025, 0)])
def test_intervals_cover_with_few_users_or_few_clicks(users, rate, spread):
    rng = np.random.default_rng(0)
    truth = [1, 0.7, 0.55]
    logs = [sparse_clicks(rng, users, rate, truth, spread) for _ in range(50)]
    assert np.mean([holds(position_in(log), truth)[1:] for log in logs]) >= 0.9


def test_the_busiest_slot_is_not_taken_for_the_best():
    rows = pd.DataFrame({"position": [1] * 1000 + [2] * 1010, "item": "a", "click": 0})
    rows.loc[[*range(30), *range(1000, 1018)], "click"] = 1
    second = position_in(rows, user=None)["examination"]["2"]
    assert (second["value"], second["high"]) == pytest.approx((0.6, 1), abs=0.03)


@pytest.mark.parametrize(
    ("header", "values", "slots", "expected"),
    [
        ("user_feature_0", 3, True, {}),
        ("user_feature_1", 40, True, {}),
        ("user_tier", 3, False, {"context": "user_tier"}),
        ("device", 3, False, {"context": "device"}),
        ("user_uuid", 20, True, {"user": "user_uuid"}),
        ("user_id", 3, True, {"user": "user_id"}),
    ],
)
def test_a_trait_is_not_proposed_as_the_user(header, values, slots, expected):
    log = world(users=values).impressions(500, 0).sort_values("user", kind="stable")
    log = log[["user", "item", "click", "position"] if slots else ["user", "item", "click"]]
    proposed = unskew.check(log.rename(columns={"user": header})).summary["proposed_roles"]
    assert {role: proposed[role] for role in proposed.keys() & {"user", "context"}} == expected


def test_the_users_id_is_proposed_though_a_trait_comes_first():
    log = world().impressions(300, 0).rename(columns={"user": "visitor_id"})
    log.insert(0, "user_region", np.arange(len(log)) % 15)
    assert unskew.check(log).summary["proposed_roles"]["user"] == "visitor_id"


@pytest.mark.parametrize("evidence", ["propensities", "random rows"])
def test_a_personal_ranker_does_not_pass_for_a_position_effect(evidence):
    click_world = world(users=20_000, personal=1, skill=1, decay=0.5)
    log = click_world.impressions(8000, 0).drop_duplicates(["user", "item"])
    given = {"propensity": "propensity"}
    if evidence == "random rows":
        given = {"random": click_world.impressions(4000, 0, at_random=True)}
    found = position_in(log, **given)
    plain = position_in(log)
    assert (found["evidence"], plain["evidence"]) == (evidence, "items")
    assert found["examination"]["3"]["value"] == pytest.approx(click_world.examination[2], rel=0.15)
    assert plain["examination"]["3"]["high"] < click_world.examination[2]


def test_the_best_slot_need_not_be_the_first():
    log = world().impressions(3000, 0)
    found = position_in(log.assign(position=3 - log["position"]))
    assert found["examination"]["2"] == {"value": 1, "low": 1, "high": 1}
    assert found["examination"]["0"]["value"] == pytest.approx(1 / 3, rel=0.2)


def test_items_that_never_change_slot_cannot_tell_position_from_relevance():
    log = world().impressions(1000, 0)
    log["item"] += 100 * log["position"]
    account = unskew.check(log, **ROLES, position="position")
    assert not account.summary["position"]["separable"]
    assert "cannot separate position from relevance" in str(account)


def test_a_slot_with_items_of_its_own_is_named():
    log = world().impressions(2000, 0)
    log["item"] += 100 * (log["position"] == 3)
    found = position_in(log)
    assert found["unlinked"] == [3]
    assert (found["examination"]["3"]["low"], found["examination"]["3"]["high"]) == (0, 1)


@pytest.mark.parametrize(
    "how",
    [QUICK, {"method": "naive"}, pytest.param({"settings": {"budget": 3}}, marks=pytest.mark.slow)],
    ids=["bayes", "naive", "auto"],
)
def test_scores_are_relevance_in_the_best_slot(how):
    click_world = world(skill=-0.5, decay=1.5, spread=0.1, exploration=0.1)
    log = click_world.impressions(4000, 0)
    model = unskew.fit(log, **ROLES, **how, position="position")
    scores = model.predict(every_pair(click_world))["score"].to_numpy().reshape(100, 20)
    truth = click_world.relevance.mean(0)
    clicked = log.groupby("item")["click"].mean()
    assert np.abs(scores.mean(0) - truth).mean() < 0.4 * np.abs(clicked - truth).mean()


def test_logged_propensities_undo_a_logger_that_knew_each_users_taste():
    click_world = world(users=3000, slots=1, personal=1, skill=1, spread=0.3)
    log = click_world.impressions(9000, 0)
    pairs = every_pair(click_world)
    plain, informed = (
        unskew.fit(log, **ROLES, **QUICK, **given).predict(pairs)["score"].mean()
        for given in ({}, {"propensity": "propensity"})
    )
    truth = click_world.relevance.mean()
    assert abs(informed - truth) < 0.5 * abs(plain - truth)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"label": None}, "positives only"), ({"label": "hour"}, "not 0 and 1")],
)
def test_position_needs_clicks_and_their_absence(changes, cause):
    with pytest.raises(ConfigError, match=cause):
        position_in(world().impressions(100, 0), **changes)


@pytest.mark.slow
@pytest.mark.parametrize("user", ["user", None])
def test_a_comparison_draws_the_curve_and_hands_over_a_model(user, weeks, tmp_path):
    roles = LOGGED | {"user": user, "context": CONTEXT}
    log = weeks[0][:3000]
    found = unskew.compare(
        log, **roles, methods="naive,bayes", settings={"sweeps": 30}, seeds=1, out=tmp_path / "out"
    )
    assert 'alt="Examination by slot"' in Path(tmp_path, "out/report.html").read_text()
    assert found.model.predict(log.drop(columns="position"))["score"].between(0, 1).all()
