import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013
from scipy.special import expit
from sklearn import metrics as reference

import unskew
from unskew.stats.bootstrap import Resampled, resample, simultaneous_intervals
from unskew.stats.metrics import metrics_of
from unskew.stats.scored import Scored

METRICS = metrics_of("debiasing")


def scored(seed, users=25, rows=400, decimals=1):
    rng = np.random.default_rng(seed)
    score = rng.uniform(0.1, 0.9, rows).round(decimals)  # rounding makes ties
    label = (rng.random(rows) < score / 2).astype(float)
    return pd.DataFrame({"user": rng.integers(users, size=rows), "label": label, "score": score})


def evaluate(frame, **options):
    return unskew.evaluate(frame, user="user", label="label", **options)


@given(st.integers(0, 1000))
def test_metrics_equal_scikit_learns(seed):
    frame = scored(seed)
    liked = [rows for _, rows in frame.groupby("user") if rows["label"].any()]
    both = [rows for rows in liked if not rows["label"].all()]
    expected = {
        "auc": reference.roc_auc_score(frame["label"], frame["score"]),
        "user_auc": np.mean([reference.roc_auc_score(r["label"], r["score"]) for r in both]),
        "ndcg_5": np.mean([reference.ndcg_score([r["label"]], [r["score"]], k=5) for r in liked]),
        "log_loss": reference.log_loss(frame["label"], frame["score"]),
        "brier": reference.brier_score_loss(frame["label"], frame["score"]),
    }
    found = evaluate(frame)
    assert {name: found[name].value for name in expected} == approx(expected)


def test_rmse_equals_scikit_learns():
    frame = scored(0).assign(label=lambda rows: rows["label"] * 3 + 1)
    expected = reference.root_mean_squared_error(frame["label"], frame["score"])
    assert evaluate(frame)["rmse"].value == approx(expected)


def test_recall_divides_by_all_of_a_users_positives():
    frame = pd.DataFrame({"user": "a", "label": [1, 0, 1, 1, 1, 1, 1, 1], "score": range(8, 0, -1)})
    assert evaluate(frame)["recall_5"].value == approx(4 / 7)


@pytest.mark.parametrize(
    ("convention", "expected"), [("skip", (1, 1, 1)), ("zero", (0.5, 0.5, 2)), ("one", (1, 0.5, 2))]
)
def test_each_convention_for_a_user_without_positives(convention, expected):
    frame = pd.DataFrame({"user": [*"aaabbb"], "label": [1, 0, 1, 0, 0, 0]})
    found = evaluate(frame.assign(score=[3, 1, 2, 1, 2, 3]), without_positives=convention)
    assert (found["ndcg_5"].value, found["recall_5"].value, found["ndcg_5"].n) == expected


def test_scores_that_are_not_probabilities_get_no_log_loss():
    assert set(evaluate(scored(0).eval("score = score * 5"))) == {
        "auc",
        "user_auc",
        "ndcg_5",
        "recall_5",
    }


@pytest.mark.parametrize("name", ["auc", "user_auc", "ndcg_5", "log_loss"])
def test_a_resample_equals_the_metric_of_the_users_that_it_drew(name):
    frame = scored(1)
    draws = resample(25)
    rows = Scored(
        frame["user"].to_numpy(), 25, frame["label"].to_numpy(), frame["score"].to_numpy()
    )
    drawn = np.repeat(np.arange(25), draws[:, 7])
    copies = pd.concat(frame[frame["user"] == u].assign(user=n) for n, u in enumerate(drawn))
    assert METRICS[name].measure(rows, draws).values[7] == approx(evaluate(copies)[name].value)


@pytest.mark.parametrize("name", ["auc", "log_loss"])
def test_intervals_cover_the_truth_when_a_users_rows_are_alike(name):
    rng = np.random.default_rng(0)

    def sample(users):
        user = np.repeat(np.arange(users), 10)
        signal = rng.normal(size=len(user))
        label = rng.random(len(user)) < expit(signal + rng.normal(0, 1.5, users)[user])
        return Scored(user, users, label.astype(float), expit(signal))

    truth = METRICS[name].measure(sample(100_000), np.ones((100_000, 1), np.uint8)).value
    draws = resample(150)
    estimates = [METRICS[name].measure(sample(150), draws).estimate() for _ in range(400)]
    assert 0.92 <= np.mean([e.low <= truth <= e.high for e in estimates]) <= 0.98


def test_repeating_a_split_does_not_narrow_the_interval():
    one = Resampled(np.random.default_rng(0).normal(size=1001), np.ones(50, bool))
    assert Resampled.mean([one] * 10).estimate().interval() == approx(one.estimate().interval())


def test_seeds_that_disagree_widen_the_interval():
    steady = [Resampled(np.full(1001, value), np.ones(50, bool)) for value in (0.0, 1.0, 2.0)]
    mean = Resampled.mean(steady).estimate()
    assert mean.low < 0.5 < mean.value == 1 < 1.5 < mean.high
    assert "users and 3 seeds" in mean.how


@pytest.mark.parametrize(("independent", "reach"), [(1, 1.96), (10, 2.80)])
def test_simultaneous_intervals_pay_only_for_independent_comparisons(independent, reach):
    noise = np.random.default_rng(0).normal(size=(independent, 20_000))
    noise[:, 0] = 0
    figures = [Resampled(noise[n % independent], np.ones(50, bool)) for n in range(10)]
    assert simultaneous_intervals(figures)[0].high == approx(reach, abs=0.06)
