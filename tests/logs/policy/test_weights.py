import numpy as np
import pandas as pd
import pytest

import unskew
from support.generated import patients
from unskew.logs.policy.weights import _clipped

IDS = {"user": "user", "item": "item"}
SHOP = unskew.example("shop")
STARS = IDS | {"label": "stars"}


def test_logged_propensities_are_inverted_and_every_cell_stays_as_written(command):
    text = "zip,user,item,at,p,click\n01234,007,a,9,0.5,1\nx,7,b,3,0.25,0\n2,,b,2,0.5,0\n"
    with open("log.csv", "w") as file:  # noqa: PTH123
        file.write(text + "3,007,a,1,0.125,0\n")
    command(
        "weights log.csv --user user --item item --label click --time at --propensity p --out w.csv"
    )
    written = pd.read_csv("w.csv", dtype=str)
    expected = pd.read_csv("log.csv", dtype=str).dropna().reset_index(drop=True)
    assert written.drop(columns="weight").equals(expected)
    np.testing.assert_allclose(written["weight"].astype(float), np.array([2, 4, 8]) * 3 / 14)
    command("weights w.csv --user user --item item --out x.csv")
    again = pd.read_csv("x.csv")
    assert list(again) == [*written, "sample_weight"]
    np.testing.assert_allclose(again["weight"], written["weight"].astype(float))
    assert "already" in command("weights x.csv --user user --item item --out y.csv", code=2).stderr
    command("weights log.csv --user user --item item --out log.csv", code=2)


@pytest.mark.parametrize("most", [1, 1.5, 5, 50])
def test_no_weight_exceeds_its_multiple_of_the_mean(most):
    weights = np.append(np.random.default_rng(0).lognormal(0, 2, 500).round(1) + 0.1, [1e9, 1e9])
    clipped = _clipped(weights, most)
    assert clipped.max() == pytest.approx(most * clipped.mean())
    assert (clipped == np.minimum(weights, clipped.max())).all()
    assert (_clipped(weights, np.inf) == weights).all()


@pytest.mark.parametrize("positive", [">=4", None])
def test_a_random_sample_mends_the_bias_that_propensities_leave(positive):
    def mean(rows, weights=None):
        labels = rows["stars"]
        if positive:
            labels = labels >= 4
        return np.average(labels, weights=weights)

    plain = unskew.weights(SHOP["log"], positive=positive, **STARS)
    corrected = unskew.weights(SHOP["log"], positive=positive, random=SHOP["random"], **STARS)
    truth = mean(SHOP["random"])
    assert mean(plain, plain["weight"]) > truth + 0.1
    assert mean(corrected, corrected["weight"]) == pytest.approx(truth, abs=0.005)

    def unevenness(weights):
        totals = weights.groupby(plain["item"]).sum()
        return totals.std() / totals.mean()

    assert unevenness(plain["weight"]) < 0.6 * unevenness(0 * plain["weight"] + 1)


def test_a_pairs_repeats_share_its_weight_and_flagged_rows_keep_their_place():
    log = SHOP["log"].assign(drawn=0)
    rows = pd.concat([SHOP["random"].assign(drawn=1), log, log[:1], log[:1]], ignore_index=True)
    rows = rows.sample(frac=1, random_state=0)
    weighted = unskew.weights(rows, random_flag="drawn", positive=">=4", **STARS)
    assert weighted.drop(columns="weight").equals(rows)
    assert (weighted.query("drawn == 1")["weight"] == 1).all()

    positives = unskew.weights(rows.query("drawn == 0"), **IDS).sort_index()
    of_item = positives[positives["item"] == log["item"][0]]
    np.testing.assert_allclose(of_item.groupby("user")["weight"].sum(), of_item["weight"].max())


def test_a_log_of_positives_is_raked_to_the_random_positives():
    log = SHOP["log"].query("stars >= 4")[["user", "item"]]
    weighted = unskew.weights(log, random=SHOP["random"], positive=">=4", **STARS)
    popularity = np.log(log["item"].value_counts())
    target = SHOP["random"].query("stars >= 4")["item"].map(popularity).mean()
    logged = log["item"].map(popularity)
    assert logged.mean() > target + 0.1
    assert np.average(logged, weights=weighted["weight"]) == pytest.approx(target, abs=0.02)


def test_explored_lists_are_weighted_as_one_log():
    model = unskew.fit(SHOP["log"], **IDS, method="popular")
    shown = model.recommend(k=3, explore=0.2, seed=0)
    weighted = unskew.weights(shown, **IDS, propensity="propensity", random_flag="random")
    assert np.ptp(weighted["weight"] * weighted["propensity"]) < 1e-9


def test_what_cannot_be_weighted_is_refused():
    with pytest.raises(unskew.ConfigError, match="need `population=FILE`"):
        unskew.weights(patients(), label="died")
    with pytest.raises(unskew.ConfigError, match="repeats"):
        unskew.weights(SHOP["log"], repeats="last", **STARS)
    with pytest.raises(unskew.DataError, match="needs 30"):
        unskew.weights(SHOP["log"], random=SHOP["random"][::400], **STARS)
