"""`corrected`, `given` and --score, and probabilities from a log of positives."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import unskew
from support.generated import PENALTIES, ROLES, confounded, frames
from unskew.core.model import record_of
from unskew.logs.methods.bayes import settings as bayes_settings


@pytest.fixture(autouse=True)
def few_sweeps(monkeypatch):
    monkeypatch.setattr(bayes_settings, "_MOST_SWEEPS", 20)


@cache
def world():
    """A log, a random sample and further random rows. `mine` is blind to each item's true level."""
    data = confounded(random_rows=6000, repeat_labels=False, confounding_by_item=1.0)
    log, random = frames(data)
    rng = np.random.default_rng(0)
    random = random.assign(truth=data.random.extras["truth"]).sample(frac=1, random_state=0)
    error = rng.normal(0, 1, 80)[random["item"].astype(int)]
    random["mine"] = np.exp(logit(random["truth"]) + error + rng.normal(0, 0.3, len(random)))
    return log, random[:2000].drop(columns="truth"), random[2000:]


@cache
def fitted(method, score="mine"):
    log, sample, _ = world()
    return unskew.fit(log, **ROLES, random=sample, score=score, method=method)


def scores(model):
    return model.predict(world()[2])["score"]


def error(model):
    return np.mean((scores(model) - world()[2]["truth"]) ** 2)


def test_given_keeps_the_order_and_corrected_improves_on_it_and_on_the_log():
    test = world()[2]
    given = fitted("given")
    assert scores(given).rank().equals(test["mine"].rank())
    assert scores(given).mean() == pytest.approx(test["truth"].mean(), abs=0.02)
    assert error(fitted("corrected")) < 0.6 * error(given)
    assert error(fitted("corrected")) < 0.6 * error(fitted("corrected", None))
    assert error(fitted("auto")) < 0.7 * error(given)


def test_corrected_has_the_level_of_the_sample_and_gains_by_the_log():
    log, sample, test = world()
    model = fitted("corrected", None)
    assert log["label"].mean() > test["truth"].mean() + 0.1
    assert scores(model).mean() == pytest.approx(test["truth"].mean(), abs=0.02)
    assert np.polyfit(scores(model), test["truth"], 1)[0] == pytest.approx(1, abs=0.2)
    shuffled = log.assign(label=np.random.default_rng(0).permutation(log["label"]))
    blind = unskew.fit(shuffled, **ROLES, random=sample, method="corrected")
    assert error(model) < 0.95 * error(blind)


@pytest.mark.parametrize("wrong", [lambda mine: -mine, lambda mine: np.sin(1e4 * mine)])
def test_a_reversed_or_useless_score_does_corrected_no_harm(wrong):
    log, sample, test = world()
    sample, test = (rows.assign(mine=wrong(rows["mine"])) for rows in (sample, test))
    model = unskew.fit(log, **ROLES, random=sample, score="mine", method="corrected")
    found = np.mean((model.predict(test)["score"] - test["truth"]) ** 2)
    assert found < 1.05 * error(fitted("corrected", None))


@pytest.mark.parametrize("method", ["given", "corrected", "auto"])
def test_a_stored_model_reads_the_score_of_each_row_and_request(method, tmp_path):
    fitted(method).save(tmp_path / "model")
    model = unskew.load(tmp_path / "model")
    assert scores(model).equals(scores(fitted(method)))

    rows = pd.DataFrame({"user": ["3", "3", "new", "new"], "item": "5", "mine": [0.1, 9, 0.1, 9]})
    predicted = model.predict(rows)
    assert (predicted["score"][1::2].to_numpy() > predicted["score"][::2]).all()
    assert predicted["fallback"].tolist() == [False, False, True, True]
    assert model.predict(rows[3:])["score"].item() == pytest.approx(predicted["score"][3])
    assert model._answer(rows.astype(str))["score"].tolist() == predicted["score"].tolist()
    assert "mine" in [field.name for field in model._signature()[0]]

    with pytest.raises(unskew.DataError, match="mine"):
        model.predict(rows[["user", "item"]].assign(score=0.5))
    with pytest.raises(unskew.DataError, match="'mine', data row 2"):
        model.predict(rows.assign(mine=[1, None, 2, 3]))
    with pytest.raises(unskew.ConfigError, match="history="):
        model.predict(rows, history=world()[0][:3])
    for use in model.recommend, model.similar, lambda: model._answer(rows[["user"]]):
        with pytest.raises(unskew.ConfigError, match="fitted with `score=`"):
            use()


@pytest.mark.parametrize("cell", [None, "high", np.inf])
@pytest.mark.parametrize("flagged", [False, True])
def test_a_score_that_is_no_number_is_refused_by_row(cell, flagged):
    log, sample, _ = world()
    sample = sample.astype({"mine": object}).reset_index(drop=True)
    sample.loc[6, "mine"] = cell
    roles = {"random": sample}
    if flagged:  # the logged rows have no score, and need none
        log = pd.concat([sample.assign(flag=1), log.assign(flag=0)], ignore_index=True)
        roles = {"random_flag": "flag"}
    with pytest.raises(unskew.DataError, match=r"'mine', data row 7.*\(1 of 2,000\)"):
        unskew.fit(log, **ROLES, **roles, score="mine", method="given")


def test_a_flag_column_gives_the_same_model_as_a_file():
    log, sample, _ = world()
    both = pd.concat([log.assign(flag=0), sample.assign(flag=1)])
    model = unskew.fit(both, **ROLES, random_flag="flag", score="mine", method="corrected")
    assert scores(model).tolist() == pytest.approx(scores(fitted("corrected")).tolist())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda sample: {"random": sample.assign(mine=2)}, "every random row.* has the score 2"),
        (lambda sample: {"random": sample.drop(columns="mine")}, "mine"),
        (lambda sample: {"random": sample.assign(label=1)}, "both outcomes"),
        (lambda sample: {"random": sample.assign(label=sample["label"] * 5)}, "positive rule"),
        (lambda sample: {"random": None}, "Give `random=FILE`"),
        (lambda sample: {"goal": "picked"}, "Leave out `goal=`"),
        (lambda sample: {"score": None}, "Give `score=COLUMN`"),
    ],
)
def test_what_cannot_calibrate_a_score_is_refused(change, message):
    log, sample, _ = world()
    roles = {"random": sample, "score": "mine"} | change(sample)
    with pytest.raises((unskew.DataError, unskew.ConfigError), match=message):
        unskew.fit(log, **ROLES, **roles, method="given")


def test_given_says_when_a_score_runs_the_wrong_way():
    log, sample, _ = world()
    reversed_sample = sample.assign(mine=-sample["mine"])
    model = unskew.fit(log, **ROLES, random=reversed_sample, score="mine", method="given")
    assert "negate the column" in record_of(model).notes[0]
    assert not record_of(fitted("given")).notes


def test_the_score_is_never_dropped_in_silence():
    log, sample, _ = world()
    assert "does not read --score" in record_of(fitted("popular")).notes[-1]
    model = unskew.fit(log, **ROLES, random=sample, score="mine", settings={"budget": 0.01})
    assert scores(model).equals(scores(fitted("corrected")))


def test_a_score_serves_impressions_with_context_and_no_users():
    log, sample, test = (
        rows.assign(device=np.where(np.arange(len(rows)) % 2, "phone", "tv")) for rows in world()
    )
    roles = {"item": "item", "label": "label", "context": "device", "score": "mine"}
    model = unskew.fit(log, **roles, random=sample, method="corrected")
    assert np.mean((model.predict(test)["score"] - test["truth"]) ** 2) < error(fitted("given"))


@pytest.mark.parametrize("method", ["popular", "ease", "als", "naive", "res-ips", "corrected"])
def test_random_labels_calibrate_a_log_of_positives(method):
    log, sample, test = world()
    settings = PENALTIES | {"epochs": 20} if method in ("naive", "res-ips") else {}
    positives = log[log["label"] == 1]
    model = unskew.fit(positives, **ROLES, random=sample, method=method, settings=settings)
    assert scores(model).between(0, 1, "neither").all()
    assert scores(model).mean() == pytest.approx(test["truth"].mean(), abs=0.025)
    assert error(model) < test["truth"].var()


@pytest.mark.slow
def test_given_joins_a_comparison_as_its_baseline(tmp_path):
    log, sample, test = world()
    random = pd.concat([sample, test.drop(columns="truth")])
    compared = unskew.compare(
        log[log["label"] == 1],
        **ROLES,
        random=random,
        score="mine",
        methods="popular,corrected",
        seeds=1,
        out=tmp_path / "results",
    )
    verdict = compared.verdict
    assert (verdict.method, verdict.baseline, verdict.outcome) == ("corrected", "given", "gain")
    assert verdict.metric == "log_loss"
    assert "YOUR_SCORED_ROWS" in (tmp_path / "results/report.html").read_text()
    assert error(unskew.load(tmp_path / "results/model")) < error(fitted("given"))
