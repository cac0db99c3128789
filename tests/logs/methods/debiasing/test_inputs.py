"""Kinds of log, propensities, features and stars."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import unskew
from support.generated import PENALTIES, ROLES, confounded, frames, interactions, ratings
from unskew.logs.data.profile import LogProfile
from unskew.logs.methods.debiasing import propensities
from unskew.logs.methods.problem import LogProblem

IDS = {"user": "user", "item": "item"}


def fit(log, method="naive", settings=None, **options):
    return unskew.fit(log, **ROLES | options, method=method, settings=PENALTIES | (settings or {}))


def problem_of(log, random=None):
    return LogProblem(log, random, None, LogProfile.of(log), 0, torch.device("cpu"))


def test_naive_bayes_takes_its_prior_from_the_random_rows():
    log = interactions([(n, n % 7, n % 10 > 0) for n in range(1000)], "==1")
    random = interactions([(n, n % 7, n % 5 == 0) for n in range(500)], "==1")
    weights = 1 / propensities.naive_bayes(problem_of(log, random), log)
    assert np.average(log.targets, weights=weights) == pytest.approx(0.2, abs=0.005)


def test_popularity_grows_with_the_root_of_the_count():
    log = interactions([*((n, "a", 1) for n in range(4)), (0, "b", 0)], "==1")
    found = propensities.popularity(problem_of(log), log)
    assert (found[0] / found[-1], found[0] + found[-1]) == pytest.approx((2, 2 * 5.5 / 9))


@pytest.mark.parametrize("scale", [1, 0.01])
def test_logged_propensities_undo_selection_by_label_at_any_scale(scale):
    everything = frames(confounded(random_rows=9600))[1]
    everything["p"] = np.where(everything["label"], 0.6, 0.2)
    log = everything[np.random.default_rng(0).random(9600) < everything["p"]]
    log = log.assign(p=np.r_[1e-12, log["p"][1:]] * scale)

    def bias(**options):
        scores = fit(log, "ips", **options).predict(everything)["score"]
        return abs(scores.mean() - everything["label"].mean())

    assert bias(propensity="p") < 0.03 < 0.15 < bias()


@pytest.mark.parametrize("bad", ["0", "1.2", "", "-0.1"])
def test_an_impossible_propensity_is_refused_by_row(bad):
    log = frames(confounded())[0].assign(p="0.1")
    log.loc[4, "p"] = bad
    with pytest.raises(unskew.DataError, match="column 'p', data row 5"):
        fit(log, "ips", propensity="p")


@cache
def scores_of_res_dr(**settings):
    log, random = frames(confounded())
    fixed = {"weights": {"uniform": 0.1}, "epochs": 20, "calibrate": False}
    return fit(log, "res-dr", fixed | settings, random=random).predict(log)["score"]


@pytest.mark.parametrize(
    "settings",
    [
        {"propensity": "logistic"},
        {"propensity": "popularity"},
        {"propensity": "naive-bayes"},
        {"shared": True},
        {"gradient_stops": False},
        {"backbone": "neural"},
        {"loss": "squared"},
    ],
    ids=str,
)
def test_each_option_changes_res_dr_and_still_learns(settings):
    changed = scores_of_res_dr(**settings)
    assert (scores_of_res_dr() - changed).abs().mean() > 1e-4
    assert roc_auc_score(confounded().log.labels, changed) > 0.65


def sparse_world(logit_of):
    """Too few rows for ids to tell much, and features that do. Half the rows are held out."""
    rng = np.random.default_rng(0)
    items = pd.DataFrame(rng.integers(2, size=(3000, 2)), columns=["a", "b"]).reset_index()
    log = pd.DataFrame({"user": rng.integers(30, size=9000), "item": np.arange(9000) % 3000})
    log["label"] = rng.random(9000) < expit(logit_of(items).to_numpy()[log["item"]])

    def auc(features, settings=None):
        model = fit(log[:6000], settings=settings, item_features=features)
        return roc_auc_score(log["label"][6000:], model.predict(log[6000:])["score"])

    return items, auc


def test_features_help_whether_they_are_numbers_or_words():
    items, auc = sparse_world(lambda items: 2 * items["a"] - 1)
    words = items.assign(a=items["a"].map({0: "red", 1: "blue"}))
    assert min(auc(items), auc(words), auc(items.assign(a=900 * items["a"] + 5))) > auc(None) + 0.05


def test_only_the_neural_backbone_learns_how_features_interact():
    items, auc = sparse_world(lambda items: 2 * (items["a"] ^ items["b"]) - 1)
    assert auc(items, {"backbone": "neural"}) > auc(items) + 0.03


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"id": ["x", "y"], "a": [1, 2]}, "describes no user"),
        ({"id": [1, 1], "a": [1, 2]}, "twice"),
        ({"id": [1, 2], "name": ["one", "two"]}, "no feature that varies"),
        ({"id": [1, 2]}, "no feature that varies"),
    ],
)
def test_useless_features_are_refused(table, message):
    with pytest.raises(unskew.DataError, match=message):
        fit(frames(confounded())[0], user_features=pd.DataFrame(table))


def test_the_history_encoder_learns_from_what_users_chose():
    rng = np.random.default_rng(0)
    user = np.arange(2000).repeat(3)
    item = 2 * rng.integers(10, size=6000) + user % 2
    log = pd.DataFrame({"user": user, "item": item, "label": 0})
    shared = pd.DataFrame({"user": np.arange(2000), "item": 99, "label": np.arange(2000) % 2})
    log, asked = pd.concat([log, shared[:1000]]), shared[1000:]
    plain, encoded = (fit(log, name).predict(asked)["score"] for name in ("naive", "naive-sn"))
    odd = asked["label"] == 1
    assert encoded[odd].mean() - encoded[~odd].mean() > 0.3
    assert plain[odd].mean() - plain[~odd].mean() < 0.01


def test_soft_labels_tell_five_stars_from_four():
    log = ratings(share=1).assign(label=lambda f: f["item"].map({"000": 5, "001": 4}).fillna(1))
    asked = pd.DataFrame({"user": "u0", "item": ["000", "001"]})
    hard, soft = (
        fit(log, settings={"softness": softness}, positive=">=4").predict(asked)["score"]
        for softness in (0, 1)
    )
    assert hard[0] == pytest.approx(hard[1], abs=0.01)
    assert soft[0] > soft[1] + 0.02


def two_tastes():
    rng = np.random.default_rng(0)
    pairs = pd.DataFrame([(u, i) for u in range(100) for i in range(60)], columns=list(IDS))
    pairs["label"] = (pairs["user"] + pairs["item"]) % 2
    logged = (pairs["label"] == 1) & (rng.random(6000) < 0.4)
    return pairs[logged][list(IDS)], pairs[~logged]


@pytest.mark.parametrize("method", ["ease", "naive", "ips", "dr", "naive-sn"])
def test_positives_alone_are_enough_to_rank(method, caplog):
    caplog.set_level("INFO")
    log, rest = two_tastes()
    model = unskew.fit(log, **IDS, method=method, settings={} if method == "ease" else PENALTIES)
    assert roc_auc_score(rest["label"], model.predict(rest)["score"]) > 0.9
    assert model.recommend(k=60).merge(log.astype(str)).empty
    assert "positives only" in caplog.text


def test_a_log_without_the_label_is_positives_even_if_the_random_sample_has_it(caplog):
    log, rest = two_tastes()
    stars = rest[::10].assign(label=1 + 4 * rest["label"])
    model = unskew.fit(
        log, **ROLES, random=stars, positive=">=4", method="pooled", settings=PENALTIES
    )
    assert roc_auc_score(rest["label"], model.predict(rest)["score"]) > 0.9
    assert "Only the random sample has the column 'label'" in caplog.text
    with pytest.raises(unskew.ConfigError, match="positive rule"):
        unskew.fit(log, **ROLES, random=stars)
    unskew.fit(log, **IDS, random=stars, method="popular")
    assert "Each random row counts as a positive" in caplog.text


@pytest.mark.parametrize("method", ["naive", "ips", "dr", "esmm", "escm2-dr"])
def test_a_conversion_model_gives_the_chance_after_a_click(method):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"user": rng.integers(200, size=9000), "item": rng.integers(400, size=9000)})
    log["label"] = rng.random(9000) < 0.3
    log["bought"] = pd.Series(1.0 * (rng.random(9000) < 0.6)).where(log["label"])
    scores = unskew.fit(
        log,
        **ROLES,
        conversion="bought",
        method=method,
        settings={"penalty": 20, "offset_penalty": 10, "rank": 4},
    ).predict(log)["score"]
    assert scores.mean() == pytest.approx(0.6, abs=0.06)
    with pytest.raises(unskew.DataError, match="clicks with a blank conversion"):
        fit(log.assign(label=1), method, conversion="bought")


def test_three_positives_in_a_thousand_rows_still_train():
    log = pd.DataFrame({"user": np.arange(1000) % 50, "item": np.arange(1000) // 20, "label": 0})
    log.loc[[5, 500, 900], "label"] = 1
    assert 0 < unskew.fit(log, **ROLES, goal="liked").predict(log)["score"].mean() < 0.02


def test_ease_is_each_items_ridge_regression_on_the_others():
    log = ratings().assign(label=lambda frame: 1 * (frame["label"] >= 4))
    x = log.pivot(index="user", columns="item", values="label").fillna(0)
    model = unskew.fit(log, **ROLES, method="ease", settings={"penalty": 7})
    for item in x.columns[:10]:
        others = x.drop(columns=item).to_numpy()
        ridge = np.linalg.solve(others.T @ others + 7 * np.eye(others.shape[1]), others.T @ x[item])
        found = model.predict(pd.DataFrame({"user": x.index, "item": item}))["score"]
        assert found.to_numpy() == pytest.approx(others @ ridge, abs=1e-4)


@pytest.mark.parametrize("method", ["popular", "ease", "naive"])
def test_calibration_matches_the_random_sample_and_keeps_the_order(method):
    log, random = frames(confounded())
    given = {"popular": {}, "ease": {"penalty": 50}, "naive": PENALTIES}[method]
    raw, calibrated = (
        unskew.fit(log, **ROLES, random=random, method=method, settings=given | {"calibrate": on})
        for on in (False, True)
    )
    scores = calibrated.predict(random)["score"]
    assert scores.mean() == pytest.approx(random["label"].mean(), abs=0.04)
    assert scores.corr(raw.predict(random)["score"], method="spearman") > 0.95
