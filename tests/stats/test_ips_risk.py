import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.validity import rates
from unskew.logs.diagnostics.propensities import PropensitySummary
from unskew.stats.bootstrap import no_resampling
from unskew.stats.ips_risk import IpsRisk, sensitivity_gamma


def test_the_estimators_on_three_rows():
    logged = IpsRisk(np.array([0, 0, 1]), np.array([0, 1, 0]), (2, 3), np.array([0.5, 0.25, 0.5]))
    risks = logged.risks(np.array([1.0, 2.0, 4.0]), no_resampling(2))
    # User 0's imputed loss is user 1's, 4. User 1's is 5/3, shrunk toward 1 and 2 on items 0 and 1.
    first = 5 / 3 - (4 / 3) / (2 + 40 / 3)
    second = 5 / 3 + (4 / 3) / (4 + 40 / 3)
    dr = (3 * 4 + 2 * (1 - 4) + 4 * (2 - 4)) + (first + second + 5 / 3 + 2 * (4 - first))
    expected = {"naive": 7 / 3, "ips": 18 / 6, "snips": 18 / 8, "dr": dr / 6}
    assert {name: risk.value for name, risk in risks.items()} == pytest.approx(expected)


@given(st.integers(0, 1000))
def test_at_the_flipping_gamma_the_worst_weights_cancel_the_mean(seed):
    rng = np.random.default_rng(seed)
    values = np.append(rng.normal(0.3, 1, 20), [-1, 1])
    weights = rng.uniform(1, 30, 22)
    gamma = sensitivity_gamma(values, weights)
    worst = 1 + (weights - 1) * gamma ** -np.sign(values * (weights @ values))
    assert gamma >= 1
    assert worst @ values == pytest.approx(0, abs=1e-8)
    assert sensitivity_gamma(np.abs(values), weights) is None


def test_health_reports_what_clipping_does():
    health = PropensitySummary.of(
        "logged", np.array([1e-12, 0.1, 0.2, 0.2]), 0.1, items_never_shown=3
    )
    assert (health.minimum, health.share_clipped) == (1e-12, 0.25)
    assert health.effective_rows == pytest.approx(30**2 / 250)


def test_someone_elses_scores_get_off_policy_estimates(command):
    rng = np.random.default_rng(0)
    pairs = pd.DataFrame([(u, i) for u in range(400) for i in range(50)], columns=["u", "i"])
    pairs = pairs.assign(y=1 * (rng.random(20_000) < 0.2), score=0.3)
    pairs["p"] = np.where(pairs["y"], 0.8, 0.2)
    pairs[rng.random(20_000) < pairs["p"]].to_csv("scored.csv", index=False)
    line = "evaluate scored.csv --user u --item i --label y --propensity p --json"
    found = json.loads(command(line).stdout)
    truth = ((pairs["y"] - 0.3) ** 2).mean()
    assert found["brier_naive"]["low"] > truth
    for estimator in "ips", "snips", "dr":
        assert found[f"brier_{estimator}"]["low"] < truth < found[f"brier_{estimator}"]["high"]

    pd.read_csv("scored.csv").eval("p = p / 50").to_csv("scored.csv", index=False)
    assert "Trust the SNIPS estimate" in command(line).stderr


@pytest.mark.slow
def test_the_promises_hold_in_a_short_run_of_the_validity_benchmark():
    found = rates(150)
    assert found.pop("The propensity test fires with strong confounding") >= 0.9
    for claim, rate in found.items():
        # Three standard errors around the nominal rate, for so few simulations.
        assert 0.895 <= rate < 1 if claim.endswith("covers") else rate <= 0.105, claim
