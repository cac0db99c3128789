"""A validation's figures, against other libraries and against known truth."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit
from sklearn.metrics import average_precision_score, brier_score_loss, roc_auc_score

import unskew
from support.sites import hospital
from unskew.stats.decision_curve import decision_curve, helpful_ranges, thresholds_for
from unskew.stats.membership import RowSketch
from unskew.stats.scored import Scored

ROLES = {"id": "visit", "label": "died"}


@pytest.fixture(scope="module")
def model():
    return unskew.fit(hospital(0, 3000), method="logistic", **ROLES)


def assert_agrees(found, risks, died, weights):
    ours = {name: estimate.value for name, estimate in found.metrics["as_is"].items()}
    references = {
        "auc": roc_auc_score,
        "auprc": average_precision_score,
        "brier": brier_score_loss,
    }
    for name, reference in references.items():
        assert ours[name] == pytest.approx(reference(died, risks, sample_weight=weights), abs=1e-5)

    assert found.levels[0].ratio.value == pytest.approx(weights @ died / (weights @ risks), 1e-5)
    design = sm.add_constant(logit(risks))
    fit = sm.GLM(died, design, sm.families.Binomial(), var_weights=weights).fit()
    assert found.slope.value == pytest.approx(fit.params[1], abs=1e-3)

    for point in found.decision_curves["as_is"][::10]:
        treated = risks >= point.threshold
        hits = weights[treated & (died == 1)].sum()
        false_alarms = weights[treated & (died == 0)].sum()
        benefit = hits - false_alarms * point.threshold / (1 - point.threshold)
        assert point.model.value == pytest.approx(benefit / weights.sum(), abs=1e-6)


def test_weighted_figures_are_those_of_other_libraries(model):
    site = hospital(1, level=0.5, slope=0.7).assign(w=lambda t: np.exp(t["age"] / 30))
    found = unskew.evaluate(model, site, weight="w")
    risks = model.predict(site)["score"].to_numpy(float)
    assert_agrees(found, risks, site["died"].to_numpy(), site["w"].to_numpy())


def test_so_are_those_of_a_model_of_women_among_men(mirror):
    adults = pd.read_csv(mirror / "nhanes" / "nhanes_2017_2020.csv")
    adults = adults.dropna(subset="label_cardiovascular")
    columns = ["seqn", "age", "bmi", "hdl", "creatinine", "ever_smoked", "label_cardiovascular"]
    women, men = (adults.loc[adults["female"] == sex, columns] for sex in (1, 0))
    model = unskew.fit(women, id="seqn", label="label_cardiovascular", method="logistic")
    found = unskew.evaluate(model, men)
    risks = model.predict(men)["score"].to_numpy(float)
    assert_agrees(found, risks, men["label_cardiovascular"].to_numpy(), np.ones(len(men)))


def test_repeating_a_patients_rows_does_not_narrow_any_interval(model):
    site = hospital(2, 400).assign(patient=lambda t: t["visit"])
    repeated = pd.concat([site.assign(visit=site["visit"] + suffix) for suffix in "abcd"])

    def widths(found):
        estimates = [
            found.metrics["as_is"]["auc"],
            found.levels[0].ratio,
            found.slope,
            found.decision_curves["as_is"][20].model,
            found.gaps.values_here,
        ]
        return [estimate.high - estimate.low for estimate in estimates]

    once = widths(unskew.evaluate(model, site))
    assert widths(unskew.evaluate(model, repeated, group="patient")) == pytest.approx(once, 0.15)


@pytest.mark.parametrize("method", ["logistic", "boosting", "auto"])
def test_a_model_stores_an_honest_figure_of_its_own(method, monkeypatch, tmp_path):
    monkeypatch.setattr("unskew.tables.ensemble._FOLDS", 2)
    unskew.fit(hospital(0), method=method, **ROLES).save(tmp_path / "model")
    found = unskew.evaluate(tmp_path / "model", hospital(1))
    assert found.at_home["auc"] == pytest.approx(found.metrics["as_is"]["auc"].value, abs=0.07)


@pytest.mark.parametrize("prevalence", [0.003, 0.3])
def test_true_risks_help_around_the_prevalence_and_noise_does_not(prevalence):
    rng = np.random.default_rng(0)
    risks = expit(logit(prevalence) + rng.normal(size=50_000))
    died = (rng.random(len(risks)) < risks).astype(float)

    def ranges(scores):
        rows = Scored(np.arange(len(died)), len(died), died, scores)
        return helpful_ranges(decision_curve(rows, thresholds_for(rows)))

    assert any(low < died.mean() < high for low, high in ranges(risks))
    assert ranges(rng.permutation(risks)) == []


@pytest.mark.parametrize("share", [0, 0.25, 1])
def test_a_sketch_gives_the_share_of_known_rows(share):
    for seed in range(20):
        known, others = np.random.default_rng(seed).normal(size=(2, 2000, 5))
        known[:, 0] = np.nan
        n_known = int(share * 2000)
        found = RowSketch.of(known).overlap(np.r_[known[:n_known], others[n_known:]])
        assert found == pytest.approx(share, abs=0.07 if 0 < share < 1 else 0)


def test_rows_that_repeat_by_chance_get_no_sketch():
    assert RowSketch.of(np.random.default_rng(0).integers(3, size=(2000, 5)).astype(float)) is None
