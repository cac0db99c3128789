"""What a clinical reviewer asks of a prediction model."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit

import unskew
from unskew.kinds.readers import read_given
from unskew.stats.scored import Scored
from unskew.tables.diagnostics.calibration import calibration_slope
from unskew.tables.diagnostics.importance import permutation_importances


def selectively_measured(seed):
    """The outcome follows one variable's value, and whether another was measured."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(2000, 3)), columns=["value", "ordered", "noise"])
    table = table.mask(rng.random(table.shape) < 0.4)
    risk = 2 * table["value"].fillna(0) + 2 * table["ordered"].notna() - 1
    return table.assign(
        age=rng.normal(size=2000), died=(rng.random(2000) < expit(risk)).astype(int)
    )


@pytest.mark.parametrize("probabilities", [True, False])
def test_the_calibration_slope_and_its_interval_are_statsmodels(probabilities):
    rng = np.random.default_rng(0)
    units = rng.integers(300, size=900)
    logits = rng.normal(size=900)
    targets = (rng.random(900) < expit(0.5 * logits)).astype(float)
    family = sm.families.Binomial() if probabilities else sm.families.Gaussian()
    expected = sm.GLM(targets, sm.add_constant(logits), family).fit(
        cov_type="cluster", cov_kwds={"groups": units, "use_correction": False}
    )
    scores = expit(logits) if probabilities else logits
    slope = calibration_slope(Scored(units, 300, targets, scores), probabilities)
    assert [slope.low, slope.high] == pytest.approx(expected.conf_int()[1], rel=1e-3)


@pytest.mark.parametrize("scores", [[0.5, 0.5, 0.5, 0.5], [0.1, 0.2, 0.8, 0.9]])
def test_constant_or_perfect_scores_have_no_slope(scores):
    rows = Scored(np.arange(4), 4, np.array([0.0, 0, 1, 1]), np.array(scores))
    assert calibration_slope(rows, probabilities=True) is None


def test_importance_tells_a_value_from_its_being_missing():
    model = unskew.fit(selectively_measured(0), label="died", method="logistic")
    test = read_given(selectively_measured(1), {"label": "died"}).data
    importances = {entry.variable: entry for entry in permutation_importances(model, test)}
    assert list(importances)[:2] == ["value", "ordered"]
    assert importances["value"].of_values.low > 0.1
    assert importances["ordered"].of_gaps.low > 0.1
    nothing = (
        importances["ordered"].of_values,
        importances["noise"].of_values,
        importances["noise"].of_gaps,
    )
    assert max(abs(rise.value) for rise in nothing) < 0.01
    assert importances["value"].of_gaps.low < 0 < importances["value"].of_gaps.high
    assert importances["age"].of_gaps is None


def test_scenarios_move_only_what_they_should():
    model = unskew.fit(selectively_measured(0), label="died", method="logistic")
    audit = unskew.audit_sparsity(
        model, selectively_measured(1), halve="noise, ORDERED", shift={"value": 1}
    )
    recorded, noise, ordered, at_random, shifted = (
        scenario.metrics for scenario in audit.scenarios
    )
    assert noise["AUROC"].value == pytest.approx(recorded["AUROC"].value, abs=0.005)
    assert ordered["Mean error"].high < -0.05 < recorded["Mean error"].low
    assert ordered["AUROC"].high < recorded["AUROC"].value
    assert shifted["Mean error"].low > at_random["Mean error"].high
    assert "lie 1 above" in audit.sentence.splitlines()[-1]


def test_scenarios_need_labels_and_known_variables():
    table = selectively_measured(0)
    model = unskew.fit(table, label="died", method="logistic")
    with pytest.raises(unskew.DataError, match="rows that have labels"):
        unskew.audit_sparsity(model, table.drop(columns="died"), halve="value")
    with pytest.raises(unskew.ConfigError, match="Did you mean 'value'"):
        unskew.audit_sparsity(model, table, halve="valeu")
