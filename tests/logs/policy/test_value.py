import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import unskew
from support.impressions import CONTEXT, FLAGS, LOGGED, QUICK, ROLES, lists_by, value_of, world
from unskew.errors import ConfigError, DataError
from unskew.logs.policy import model_policy

WORLD = world()
LOG = WORLD.impressions(3000, 0)
BEST = lists_by(WORLD.logits)
EVEN = pd.DataFrame({"item": range(20), "probability": 0.05})
NO_USERS = {role: column for role, column in LOGGED.items() if role != "user"}


def holds(estimate, truth):
    return estimate.low <= truth <= estimate.high


@pytest.mark.parametrize(("sign", "outcome"), [(1, "gain"), (-1, "no gain")])
def test_lists_are_valued_slot_by_slot(sign, outcome):
    lists = lists_by(sign * WORLD.logits)
    found = unskew.value(LOG, policy=lists, **LOGGED)
    truth = value_of(WORLD, lists)
    assert (found.outcome, found.gamma is not None) == (outcome, outcome == "gain")
    assert holds(found.value, truth)
    assert holds(found.lift, truth - LOG["truth"].mean())
    assert "assumes that a click does not depend on the rest" in str(found)


def test_the_logging_policy_has_weights_of_one_and_no_gain():
    users, items = np.indices((100, 20)).reshape(2, -1)
    logging_policy = pd.concat(
        pd.DataFrame({"user": users, "item": items, "position": slot + 1}).assign(
            probability=WORLD.propensities(slot).ravel()
        )
        for slot in range(3)
    )
    found = unskew.value(LOG, policy=logging_policy, **LOGGED)
    assert found.support.effective_rows == pytest.approx(len(LOG))
    assert found.estimators["ips"].value == pytest.approx(LOG["click"].mean())
    assert found.outcome == "no gain"
    assert (found.lift.low, found.lift.high) == pytest.approx((0, 0), abs=1e-9)


def test_a_policy_may_go_by_context_and_the_reward_may_be_any_number():
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"page": rng.choice(["Home", "cart"], 4000), "ad": rng.choice(2, 4000)})
    log = log.assign(p=0.5, spent=rng.normal(5 + 3 * (log["ad"] == (log["page"] == "cart")), 2))
    policy = pd.DataFrame(
        {"page": ["home", "cart", "faq", "blog"], "ad": [0, 1] * 2, "probability": 1}
    )
    found = unskew.value(
        log, policy=policy, item="ad", label="spent", propensity="p", context="page"
    )
    assert found.value.value == pytest.approx(
        log.merge(policy.replace("home", "Home"))["spent"].mean(), abs=0.02
    )
    assert found.value.high - found.value.low < 0.3


def test_at_gamma_the_worst_weights_bring_the_value_down_to_the_logged_mean():
    found = unskew.value(LOG, policy=BEST, **LOGGED)
    rows = LOG.merge(BEST.rename(columns={"rank": "position"}))
    odds = (1 / rows["propensity"] - 1) * found.gamma ** np.where(rows["click"], -1.0, 1)
    assert np.average(rows["click"], weights=1 + odds) == pytest.approx(found.logged.value, rel=0.1)
    assert 1 < found.gamma_low < found.gamma


def test_a_policy_that_the_log_barely_supports_is_not_judged():
    narrow = world(spread=0.02, exploration=0.01, skill=-1)
    found = unskew.value(narrow.impressions(3000, 0), policy=lists_by(narrow.logits), **LOGGED)
    assert found.outcome == "cannot tell"
    assert "barely supports" in found.sentence


@pytest.mark.parametrize("how", ["new items", "a logger that never explores"])
def test_what_was_never_tried_gives_bounds(how, tmp_path):
    if how == "new items":
        log = LOG
        policy = BEST.assign(item=BEST["item"].where(BEST["user"] % 2 == 0, 99))
    else:
        log = LOG.assign(item=LOG["user"] % 4, propensity=1)
        policy = BEST.assign(item=0)
    found = unskew.value(log, policy=policy, out=tmp_path / "page.html", **LOGGED)
    assert found.bounds_only
    assert found.support.untried == pytest.approx(0.5 if how == "new items" else 0.75, abs=0.05)
    assert found.value.high - found.value.low > found.support.untried
    assert "\nValue       between" in str(found)
    assert all(estimate.low is None for estimate in found.estimators.values())
    assert "only bounds" in (tmp_path / "page.html").read_text()


def test_a_policy_made_from_the_logs_own_rows_is_noticed():
    log = world(users=2000).impressions(1000, 0)
    copied = log.drop_duplicates(["user", "position"])[["user", "position", "item"]]
    found = unskew.value(log, policy=copied.assign(probability=1), **LOGGED)
    assert found.outcome == "cannot tell"
    assert "weights average" in found.sentence


@pytest.mark.parametrize("users", [2, 3, 25])
def test_few_users_widen_the_interval(users):
    log = world(users=users, personal=0.5).impressions(1000, 0)
    found = unskew.value(log, policy=EVEN, **LOGGED)
    by_rows = unskew.value(log, policy=EVEN, **NO_USERS)
    assert found.value.n == users
    assert found.value.high - found.value.low > by_rows.value.high - by_rows.value.low
    assert 0 <= found.logged.low < found.logged.high <= 1
    assert f"only {users} users" in str(found)


def test_one_user_gives_no_interval():
    with pytest.raises(DataError, match="Every row is of user '7'"):
        unskew.value(LOG[LOG["user"] == 7], policy=EVEN, **LOGGED)


def test_an_estimator_has_its_own_interval_or_none():
    estimators = unskew.value(LOG, policy=BEST, **LOGGED).json()["estimators"]
    ends = {name: (e["low"], e["high"]) for name, e in estimators.items() if e["low"] is not None}
    assert list(ends) == ["ips", "snips", "dr", "sndr"]
    assert len(set(ends.values())) == 4


@pytest.mark.parametrize(
    ("slots", "cause"),
    [([0, 1, 2], "no slot 0: it has slots 1, 2, 3"), ([1, 2, 3, 4, 5], "no slots 4, 5")],
)
def test_a_policy_for_slots_that_the_log_lacks_is_refused(slots, cause):
    policy = pd.concat(EVEN.assign(position=slot) for slot in slots)
    with pytest.raises(DataError, match=cause):
        unskew.value(LOG, policy=policy, **LOGGED)


def test_random_rows_must_count_slots_as_the_log_does():
    random = WORLD.impressions(300, 0, at_random=True)
    random["position"] -= 1
    with pytest.raises(DataError, match="random rows have slots 0, 1, 2"):
        unskew.value(LOG, policy=BEST, random=random, **LOGGED)
    with pytest.raises(DataError, match="random rows have slots 0, 1, 2"):
        unskew.check(LOG, random=random, **LOGGED)


@pytest.mark.parametrize("agree", [True, False])
def test_random_rows_test_the_estimate(agree):
    random = (WORLD if agree else world(seed=5)).impressions(3000, 0, at_random=True)
    found = unskew.value(LOG, policy=BEST, random=random, **LOGGED)
    assert found.outcome == ("gain" if agree else "cannot tell")
    assert ("contradicts" in found.sentence) != agree


def test_rows_that_the_policy_leaves_out_keep_what_was_shown():
    found = unskew.value(LOG, policy=BEST[BEST["user"] < 50], **LOGGED)
    assert found.support.unspecified == pytest.approx(np.mean(LOG["user"] >= 50))
    assert found.support.mean_weight == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("kind", ["personal_model", "anonymous_model"])
def test_a_model_is_worth_what_its_lists_are(kind, request, weeks, monkeypatch):
    monkeypatch.setattr(model_policy, "_REQUESTS_PER_BLOCK", 50)
    model = request.getfixturevalue(kind)
    log = weeks[1]
    roles = LOGGED if kind == "personal_model" else NO_USERS
    lists = model.recommend(log, 3, keep_seen=True)
    direct = unskew.value(log, model=model, **roles)
    assert direct.outcome == "gain"
    assert direct.value == unskew.value(log, policy=lists, context=CONTEXT, **roles).value


@pytest.mark.parametrize("rows", ["same", "shuffled", "a tenth", "among new rows"])
def test_a_model_is_not_valued_on_its_training_rows(rows, personal_model, weeks):
    logs = {
        "same": weeks[0],
        "shuffled": weeks[0].sample(frac=1, random_state=0),
        "a tenth": weeks[0][:1200],
        "among new rows": pd.concat(weeks),
    }
    with pytest.raises(DataError, match="trained on rows of this log"):
        unskew.value(logs[rows], model=personal_model, **LOGGED)


def test_nor_is_a_model_that_has_no_users(anonymous_model, weeks):
    with pytest.raises(DataError, match="trained on rows of this log"):
        unskew.value(weeks[0], model=anonymous_model, **NO_USERS)


def test_its_random_rows_are_training_rows_too():
    random = WORLD.impressions(500, 1, at_random=True)
    model = unskew.fit(LOG, random=random, **ROLES, **QUICK)
    with pytest.raises(DataError, match="trained on rows of this log"):
        unskew.value(random, model=model, **LOGGED)
    found = unskew.value(WORLD.impressions(3000, 1), model=model, random=random, **LOGGED)
    assert found.on_random_rows is None
    assert "learnt from the random rows" in str(found)


def test_the_command_prints_json_and_writes_a_page(command):
    LOG.rename(columns={"item": "<b>sku"}).to_csv("log.csv", index=False)
    BEST.to_csv("lists.csv", index=False)
    line = f"value log.csv {FLAGS} --item '<b>sku' --policy lists.csv --out value.html --json"
    found = json.loads(command(line).stdout)
    assert found["outcome"] == "gain"
    for figure in found["value"], found["logged"], found["lift"], found["estimators"]["snips"]:
        assert list(figure) == ["value", "low", "high"]
    page = Path("value.html").read_text()
    assert f"a factor of {found['gamma']:.2f}" in page
    assert "<b>sku" not in page


@pytest.mark.parametrize("verb", ["check", "value --policy lists.csv"])
@pytest.mark.parametrize(
    ("column", "cell"),
    [
        *(("propensity", cell) for cell in ("0", "-0.1", "1.5", "", "often")),
        *(("position", cell) for cell in ("", "1.5", "-1", "top")),
    ],
)
def test_a_bad_cell_is_refused_by_its_row(command, verb, column, cell):
    log = LOG[:40].astype(str)
    log.loc[7, column] = cell
    log.to_csv("log.csv", index=False)
    BEST.to_csv("lists.csv", index=False)
    said = command(f"{verb} log.csv {FLAGS}", 2).output
    assert "row 8" in said
    assert column in said


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("user,item,probability\n0,1,1\n1,1,0.5\n1,2,0.4\n", r"row 2.*sum to 0\.9"),
        ("item,probability\n1,1.5\n2,-0.5\n", "row 1.*from 0 to 1"),
        ("item,probability\n1,1\n2,\n", "row 2"),
        ("user,item,probability\n0,1,1\n,1,1\n", "row 2"),
        ("user,rank,item\n0,1,1\n0,1,2\n", "row 2.*one item for each user and rank"),
        ("user,rank,item\n0,0,1\n", "row 1.*from 1"),
        ("user,item,score\n0,1,1\n", "needs the columns"),
        ("user,item,probability\nnobody,1,1\n", "matches no row"),
    ],
)
def test_a_bad_policy_is_refused_by_its_row(tmp_path, text, cause):
    (tmp_path / "policy.csv").write_text(text)
    with pytest.raises(DataError, match=cause):
        unskew.value(LOG[:300], policy=tmp_path / "policy.csv", **LOGGED)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"policy": None}, "either"),
        ({"propensity": None}, "`propensity=COLUMN`"),
        ({"user": None, "policy": BEST}, "by user"),
        ({"out": "page.txt"}, r"\.html"),
    ],
)
def test_a_call_that_lacks_something_says_what(changes, cause):
    with pytest.raises((ConfigError, DataError), match=cause):
        unskew.value(LOG[:300], **LOGGED | {"policy": EVEN} | changes)
