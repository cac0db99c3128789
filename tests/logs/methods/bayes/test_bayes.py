"""`bayes` as its users meet it."""

from functools import cache

import numba
import numpy as np
import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal
from scipy.special import ndtr

import unskew
from benchmarks.posterior import CUTPOINTS, World, covered
from support.generated import ROLES, confounded, frames, ratings
from unskew.core.model import record_of
from unskew.training import cpu

QUICK = {"method": "bayes", "settings": {"sweeps": 30, "rank": 4}}
TRAINED_USERS = 200
TRAINED_ITEMS = 100


@cache
def fitted(likelihood):
    """A world, and a model that has no rows of its last users and items."""
    world = World.drawn(likelihood, 240, 120, 0.3, seed=0)
    log = world.log.query(f"user < {TRAINED_USERS} and item < {TRAINED_ITEMS}")
    return world, world.fit(log, sweeps=100)


def of_new_users(rows):
    return rows.query(f"user >= {TRAINED_USERS} and item < {TRAINED_ITEMS}")


def of_trained_ids(rows):
    return rows.query(f"user < {TRAINED_USERS} and item < {TRAINED_ITEMS}")


def error(model, rows, **options):
    return np.mean((model.predict(rows, **options)["score"] - rows["truth"]) ** 2)


@pytest.mark.parametrize("likelihood", CUTPOINTS)
def test_intervals_cover_the_truth(likelihood):
    world, model = fitted(likelihood)
    assert f"the {likelihood} likelihood" in record_of(model).notes[0]
    assert 0.86 < covered(model, of_trained_ids(world.pairs)) < 0.94
    assert 0.84 < covered(model, of_new_users(world.pairs), of_new_users(world.log)) < 0.96


@pytest.mark.parametrize("likelihood", CUTPOINTS)
def test_a_folded_user_is_scored_nearly_as_well_as_a_trained_one(likelihood):
    world, model = fitted(likelihood)
    rows = of_new_users(world.pairs)
    history = of_new_users(world.log)
    folded = error(model, rows, history=history)
    assert folded < 1.3 * error(model, of_trained_ids(world.pairs))
    assert folded < 0.7 * error(model, rows)


@pytest.mark.parametrize("likelihood", CUTPOINTS)
def test_a_trained_users_history_follows_their_log(likelihood):
    world, model = fitted(likelihood)
    rows = of_trained_ids(world.pairs)
    log = of_trained_ids(world.log)
    others = rows.drop(log.index).groupby("user")
    assert error(model, rows, history=others.head(1)) < 1.02 * error(model, rows)

    # Given whole, the same rows are folded in with nothing standing in for any of them.
    later = others.head(30)
    followed = error(model, rows, history=later)
    assert followed < 1.1 * error(model, rows, history=pd.concat([log, later]))
    assert followed < 0.92 * error(model, rows)
    assert 0.84 < covered(model, rows, later) < 0.96

    one_user = rows.query("user == 7")
    alone, together = (
        model.predict(one_user, history=h) for h in (later.query("user == 7"), later)
    )
    assert alone["score"].tolist() == pytest.approx(together["score"].tolist(), abs=1e-4)


def test_a_history_touches_only_its_own_users_and_not_the_model(tmp_path):
    world, model = fitted("ordinal")
    history = of_new_users(world.log)
    rows = world.pairs.query("item == 3")
    before = model.predict(rows)
    scored = model.predict(rows, history=history)
    old = rows["user"] < TRAINED_USERS
    assert_frame_equal(scored[old], before[old])
    assert_frame_equal(model.predict(rows), before)
    assert before["fallback"][~old].all()
    assert not scored["fallback"].any()

    model.save(tmp_path / "model")
    alone = history[history["user"] == 239]
    again = unskew.load(tmp_path / "model").predict(rows[-1:], history=alone)
    assert again["score"].item() == pytest.approx(scored["score"].iloc[-1], abs=1e-4)


def test_lists_for_a_history_leave_it_out_and_keep_the_users_order():
    world, model = fitted("ordinal")
    history = of_new_users(world.log).query("user >= 238")
    lists = model.recommend([239, 5, "nobody", 238], k=4, history=history)
    assert lists["user"].unique().tolist() == ["239", "5", "nobody", "238"]
    others = world.pairs.query("user == 239").drop(history.index, errors="ignore")
    best = model.predict(others, history=history).nlargest(4, "score")
    assert lists["item"][:4].tolist() == best["item"].tolist()
    assert set(model.recommend(history=history)["user"]) == {"238", "239"}


@pytest.mark.parametrize("new", [f"user >= {TRAINED_USERS}", f"item >= {TRAINED_ITEMS}"])
def test_ids_without_rows_are_scored_from_their_features(new):
    world, model = fitted("gaussian")
    rows = world.pairs.query(new).query(f"user < {TRAINED_USERS} or item < {TRAINED_ITEMS}")
    nameless = rows.assign(**{new.split()[0]: "unknown"})
    assert error(model, rows) < 0.8 * error(model, nameless)
    assert model.predict(rows)["fallback"].all()
    assert covered(model, rows) > 0.8


def test_items_without_rows_are_recommended_but_such_users_only_on_request():
    _, model = fitted("gaussian")
    lists = model.recommend(k=20)
    assert lists["user"].nunique() == TRAINED_USERS
    assert lists["fallback"].any()
    assert (lists["fallback"] == (lists["item"].astype(int) >= TRAINED_ITEMS)).all()


def test_the_random_sample_calibrates_the_scores():
    data = confounded()
    log, random = frames(data)
    truth = data.random.extras["truth"][1::2].mean()
    biased, calibrated = (
        unskew.fit(log, **ROLES, random=sample, **QUICK).predict(random[1::2])["score"].mean()
        for sample in (None, random[::2])
    )
    assert biased - truth > 0.12
    assert calibrated == pytest.approx(truth, abs=0.03)


@pytest.mark.parametrize("rule", [">=4", "<3", "==3"])
@pytest.mark.parametrize("likelihood", ["auto", "binary", "gaussian"])
def test_any_rule_gets_its_probability(rule, likelihood):
    log = ratings()
    settings = QUICK["settings"] | {"likelihood": likelihood}
    model = unskew.fit(log, **ROLES, positive=rule, method="bayes", settings=settings)
    scores = model.predict(log)["score"]
    positive = log.eval(f"label {rule}")
    assert scores.mean() == pytest.approx(positive.mean(), abs=0.06)
    assert np.corrcoef(scores, positive)[0, 1] > 0.25


def test_grades_say_more_than_the_rule_alone():
    world = World.drawn("gaussian", 150, 80, 0.25, seed=1)
    truth = ndtr(world.pairs["truth"] - 1)
    errors = []
    for likelihood in "auto", "binary":
        settings = {"sweeps": 40, "rank": 4, "likelihood": likelihood}
        model = unskew.fit(world.log, **ROLES, positive=">1", method="bayes", settings=settings)
        errors.append(np.mean((model.predict(world.pairs)["score"] - truth) ** 2))
    assert errors[0] < 0.85 * errors[1]


@pytest.mark.parametrize("kind", ["positives", "conversions", "repeats"])
def test_each_kind_of_log_learns_and_folds_in(kind):
    world = World.drawn("binary", 150, 80, 0.6, seed=2)
    log = world.log
    roles = ROLES
    if kind == "positives":
        log = log[log["label"] == 1].drop(columns="label")
        roles = {"user": "user", "item": "item"}
    elif kind == "conversions":
        clicked = np.arange(len(log)) % 4 > 0
        log = log.assign(conversion=log["label"].where(clicked), label=clicked.astype(int))
        roles = ROLES | {"conversion": "conversion"}
    else:
        log = pd.concat([log, log[::3]])
    settings = {"sweeps": 100, "rank": 4}
    model = unskew.fit(log[log["user"] < 130], **roles, method="bayes", settings=settings)
    rows = world.pairs.assign(
        score=model.predict(world.pairs, history=log[log["user"] >= 130])["score"]
    )
    for users in rows[rows["user"] < 130], rows[rows["user"] >= 130]:
        assert users.groupby("user")[["score", "truth"]].corr().iloc[::2, 1].mean() > 0.6


def test_the_number_of_threads_changes_nothing(monkeypatch):
    if numba.config.NUMBA_NUM_THREADS == 1:
        pytest.skip("Numba has one thread")
    log = ratings()
    monkeypatch.setattr(cpu, "_MIN_BYTES_FOR_THREADS", -1)
    scores = []
    for threads in 1, 2:
        with cpu.tuned_cpu():  # which puts the count back
            torch.set_num_threads(threads)
            scores.append(unskew.fit(log, **ROLES, **QUICK).predict(log, interval=True))
    assert_frame_equal(*scores, check_exact=True)


def test_it_reports_whether_it_converged():
    hasty = record_of(unskew.fit(ratings(), **ROLES, method="bayes", settings={"sweeps": 10}))
    assert "has not converged in 10 sweeps" in hasty.notes[-1]
    assert len(hasty.curves["sampler/appeal spread"]) == 10
    settings = {"sweeps": 200, "rank": 1, "components": 0, "likelihood": "gaussian"}
    patient = unskew.fit(ratings(), **ROLES, method="bayes", settings=settings)
    assert "The sampler converged" in record_of(patient).notes[-1]


def test_what_cannot_be_done_is_refused():
    log = ratings()
    plain = unskew.fit(log, **ROLES, method="offsets", settings={"penalty": 3, "epochs": 2})
    with pytest.raises(unskew.ConfigError, match="gives no intervals"):
        plain.predict(log, interval=True)
    with pytest.raises(unskew.ConfigError, match="cannot add users"):
        plain.recommend(history=log)
    with pytest.raises(unskew.ConfigError, match="needs a positive rule"):
        unskew.fit(log, **ROLES, method="bayes", settings={"likelihood": "binary"})
    world, model = fitted("binary")
    with pytest.raises(unskew.DataError, match="labels of 0 and 1"):
        model.predict(world.log, history=world.log.assign(label=4))
