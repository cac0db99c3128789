"""Planned sizes against hand-computed ones, and against how often they detect."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import unskew
from unskew.stats import power

ROLES = {"user": "user", "item": "item", "label": "click"}


def clicks(rows, rate, seed=0):
    rng = np.random.default_rng(seed)
    ids = {"user": rng.integers(300, size=rows), "item": rng.integers(80, size=rows)}
    return pd.DataFrame(ids | {"click": (np.arange(rows) < rate * rows).astype(int)})


def scored(rows, seed):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, rows))
    frame = clicks(rows, 0, seed).assign(old=expit(0.6 * a - 1), new=expit(0.75 * b - 1))
    return frame.assign(click=rng.binomial(1, expit(0.7 * a + 0.85 * b - 1.1)))


def test_the_sizes_are_those_of_the_textbook():
    assert power.rows_for_mean(0.05, 0.25 * 0.75, 0) == pytest.approx(
        2.8**2 * 0.25 * 0.75 / 0.05**2
    )
    error = np.sqrt(0.25 * 0.75 / power.rows_for_mean(0.05, 0.25 * 0.75, 1e-4))
    assert 1.96 * np.hypot(error, 0.01) + 0.84 * error == pytest.approx(0.05)
    assert [power.rounded_up(n) for n in (0.2, 99.1, 1201, 1200)] == [1, 100, 1300, 1200]


def test_a_plan_prices_its_rows_by_any_random_sample(command):
    clicks(20_000, 0.3).to_csv("log.csv", index=False)
    line = "plan log.csv --user user --item item --label click --detect 0.05 --json"
    bias = json.loads(command(line).stdout)["sizes"]["bias"]
    assert (bias["rows"], bias["cost"]) == (610, 183)
    assert "at most 183" in bias["sentence"]

    planned = unskew.plan("log.csv", random=clicks(400, 0.2, 1), detect=0.05, **ROLES)
    assert (planned.sizes["bias"].cost, planned.sizes["log_loss"].rows) == (61, 370)
    assert "the 210 beyond your 400" in str(planned)


def test_what_no_sample_could_show_has_no_size():
    assert unskew.plan(clicks(1000, 0.3), detect=0.01, **ROLES).sizes["bias"].rows is None
    assert unskew.plan(clicks(9000, 0.01), detect=0.1, **ROLES).sizes["log_loss"].rows is None


def test_a_log_of_positives_has_no_rate_and_so_no_bias_or_cost():
    planned = unskew.plan(clicks(5000, 1), user="user", item="item")
    assert list(planned.sizes) == ["log_loss"]
    assert planned.sizes["log_loss"].cost is None


def test_two_scores_are_planned_for_by_their_noise_in_a_file_or_in_flagged_rows():
    log, pilot = clicks(5000, 0.4), scored(2000, 1)
    keywords = ROLES | {"score": ["old", "new"], "detect": 0.03}
    sizes = unskew.plan(log, random=pilot, **keywords).sizes
    both = pd.concat([log.assign(drawn=0), pilot.assign(drawn=1)])
    assert unskew.plan(both, random_flag="drawn", **keywords).sizes["auc"] == sizes["auc"]

    def gain(rows):
        losses = np.log(np.where(rows[["click"]], rows[["old", "new"]], 1 - rows[["old", "new"]]))
        return np.diff(losses.mean(0))

    spread = np.std([gain(scored(sizes["log_loss"].rows, seed)) for seed in range(200)])
    assert 0.03 / spread == pytest.approx(2.8, rel=0.15)
    paired = unskew.evaluate(pilot, score=["old", "new"], **ROLES).verdicts["new"]
    assert sizes["auc"].rows == pytest.approx(2000 * (paired.detectable_gain / 0.03) ** 2, 0.2)


def test_more_rows_do_not_make_up_for_few_users_whom_the_models_suit_unequally():
    pilot = scored(4000, 0).assign(user=np.arange(4000) % 40)
    pilot["click"] = (pilot["user"] % 2 == 0).astype(int)
    keywords = ROLES | {"random": pilot.assign(new=0.2), "score": ["old", "new"], "detect": 0.03}
    assert unskew.plan(clicks(5000, 0.4), **keywords).sizes["log_loss"].rows is None


@pytest.mark.parametrize(
    ("log", "keywords", "cause"),
    [
        (clicks(500, 0.3), {"detect": 5}, "between 0 and 1"),
        (clicks(500, 0.3).assign(click=np.arange(500) % 5), {}, "positive="),
        (clicks(500, 0.3).assign(user=np.arange(500) % 5), {}, "5 users"),
        (scored(500, 0), {"score": "old", "random": scored(500, 1)}, "twice"),
        (scored(500, 0), {"score": ["old", "new"]}, "random rows so far"),
    ],
)
def test_a_plan_that_has_no_meaning_is_refused(log, keywords, cause):
    with pytest.raises(unskew.UnskewError, match=cause):
        unskew.plan(log, **ROLES, **keywords)


def test_a_value_that_cannot_tell_says_what_would():
    log = clicks(2000, 0.3).sample(frac=1, random_state=0)
    log = log.assign(item=np.arange(2000) % 4, propensity=0.25)

    def value(item, rows=log):
        policy = pd.DataFrame({"item": [item], "probability": 1})
        return unskew.value(rows, policy=policy, propensity="propensity", **ROLES)

    unsure = value(0)
    assert unsure.outcome == "cannot tell"
    assert f"{unsure.more_rows:,} more rows" in unsure.sentence
    growth = 1 + unsure.more_rows / 2000
    error = (unsure.lift.high - unsure.lift.low) / 3.92 / np.sqrt(growth)
    assert max(unsure.lift.value, 0.0015 - unsure.lift.value) / error == pytest.approx(2.8, 0.1)
    assert value("never shown").more_rows is None
    assert "--explore" in value("never shown").sentence
