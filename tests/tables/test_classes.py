"""A label of three or more classes."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import unskew
from support.generated import EVENTS, patients, stays
from unskew.core.split_config import SplitConfig
from unskew.kinds.readers import read_given
from unskew.stats.bootstrap import resample
from unskew.tables.data.splits import split
from unskew.tables.metrics import MULTICLASS_METRICS, to_scored
from unskew.tables.model import scores_of

CLASSES = ["home", "icu", "ward 2"]
ROLES = {"id": "visit", "label": "went"}
SCORES = [f"score_{name}" for name in CLASSES]
QUICK = {"penalty": 1}


def discharges(rows=500, seed=0):
    table = patients(rows, seed).drop(columns="died")
    utilities = np.column_stack(
        [np.ones(rows), 2 * (table["lactate"].fillna(2) - 3), (table["age"].fillna(55) - 60) / 7]
    )
    noise = np.random.default_rng([seed, 1]).gumbel(size=utilities.shape)
    return table.assign(went=np.array(CLASSES)[(utilities + noise).argmax(1)])


def panel(table, **roles):
    return read_given(table, ROLES | roles).data


@cache
def fitted(method):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("unskew.tables.ensemble._FOLDS", 2)
        settings = {} if method == "auto" else QUICK
        return unskew.fit(discharges(), **ROLES, method=method, settings=settings)


@pytest.mark.parametrize("method", ["zero-sn", "logistic", "boosting", "auto"])
def test_each_class_gets_a_chance_and_the_model_is_stored_whole(method, tmp_path):
    new = discharges(seed=1)
    fitted(method).save(tmp_path)
    predicted = unskew.load(tmp_path).predict(new)
    assert predicted.equals(fitted(method).predict(new))
    assert list(predicted) == ["visit", "prediction", *SCORES, "fallback"]
    assert predicted[SCORES].sum(axis=1).tolist() == pytest.approx([1] * len(new))
    assert (predicted[SCORES].idxmax(axis=1) == "score_" + predicted["prediction"]).all()
    assert metrics.roc_auc_score(new["went"], predicted[SCORES], multi_class="ovr") > 0.8
    assert list(fitted(method).predict(new[:0])) == list(predicted)


def test_numbers_are_classes_when_asked_and_stay_numbers():
    table = discharges()
    table["went"] = table["went"].map({"home": 10, "icu": 2, "ward 2": 1})
    predicted = unskew.fit(table, **ROLES, classes=True, method="logistic").predict(table)
    assert list(predicted)[2:5] == ["score_1", "score_2", "score_10"]
    assert (predicted["prediction"] == table["went"]).mean() > 0.65
    with pytest.raises(unskew.ConfigError, match="classes=True"):
        unskew.fit(table, **ROLES, method="logistic")


def test_a_series_may_have_classes():
    events, outcomes = stays()
    outcomes["died"] = np.where(outcomes["died"], "died", np.resize(["home", "ward"], 240))
    settings = {"penalty": 1, "epochs": 10, "learning_rate": 0.03}
    model = unskew.fit(events, **EVENTS, outcomes=outcomes, method="lstm-sn", settings=settings)
    assert (
        metrics.roc_auc_score(outcomes["died"] == "died", model.predict(events)["score_died"]) > 0.7
    )


def test_balanced_classes_stay_calibrated():
    table = discharges(1500).query("went != 'icu' or index % 3 == 0")
    model = unskew.fit(table, **ROLES, method="mean", settings=QUICK | {"balanced": True})
    shares = table["went"].value_counts(normalize=True)[CLASSES].tolist()
    assert model.predict(table)[SCORES].mean().tolist() == pytest.approx(shares, abs=0.04)


def test_the_metrics_are_scikit_learns_in_every_resample():
    rows = panel(discharges(120))
    probabilities = np.random.default_rng(0).dirichlet(np.ones(3), len(rows))
    draws = resample(len(rows))[:, :3].copy()
    y = rows.targets
    scored = to_scored(rows, probabilities)
    measured = {metric.name: metric.measure(scored, draws).values for metric in MULTICLASS_METRICS}
    for index, weights in enumerate(draws.T.astype(float)):
        squares = np.square(probabilities - np.eye(3)[y.astype(int)]).sum(1)
        assert {name: values[index] for name, values in measured.items()} == pytest.approx(
            {
                "auc": metrics.roc_auc_score(
                    y, probabilities, multi_class="ovr", sample_weight=weights
                ),
                "accuracy": metrics.accuracy_score(
                    y, probabilities.argmax(1), sample_weight=weights
                ),
                "log_loss": metrics.log_loss(y, probabilities, sample_weight=weights),
                "brier": np.average(squares, weights=weights),
            }
        )


def test_a_rare_class_reaches_every_part():
    table = discharges(200).assign(went=np.resize(["home", "ward"], 200))
    table.loc[:9, "went"] = "icu"
    for seed in range(4):
        parts = split(panel(table), SplitConfig(validation=0.2, test=0.2), seed).parts().values()
        assert [np.sum(part.targets == 1) for part in parts] == [6, 2, 2]


def test_an_earlier_model_gives_no_chance_to_a_class_that_is_new():
    table = discharges()
    table.loc[:19, "went"] = "abroad"
    probabilities = scores_of(fitted("logistic"), panel(table))
    assert not probabilities[:, 0].any()
    assert (probabilities[:, 1:] == fitted("logistic").predict(table)[SCORES]).all(axis=None)


def test_the_audit_names_the_class_that_drifts_most():
    audit = unskew.audit_sparsity(fitted("logistic"), discharges(seed=1))
    name = next(name for name in CLASSES if repr(name) in audit.sentence)
    mean = fitted("logistic").predict(discharges(seed=1))[f"score_{name}"].mean()
    assert audit.prediction_by_share[-1].mean.value == pytest.approx(mean, abs=0.02)


@pytest.mark.parametrize("classes", [2, 3])
def test_logistic_is_scikit_learns_on_standardised_columns(classes):
    rng = np.random.default_rng(0)
    values = pd.DataFrame(rng.uniform(size=(300, 3)), columns=list("abc"))
    y = (classes * (0.7 * values["a"] + 0.3 * rng.random(300))).astype(int)
    model = unskew.fit(
        values.assign(y=y), label="y", classes=True, method="logistic", settings=QUICK
    )
    standard = (values - values.mean()) / values.std(ddof=0)
    expected = LogisticRegression().fit(standard, y).predict_proba(standard)[:, -1]
    assert model.predict(values).iloc[:, -2].tolist() == pytest.approx(expected.tolist(), abs=1e-3)
