"""A survey's strata."""

import numpy as np
import pandas as pd
import pytest

import unskew


@pytest.fixture
def survey():
    """Three strata of four clusters, which are numbered afresh in each."""
    rng = np.random.default_rng(0)
    stratum = np.repeat([0, 1, 2], 40)
    psu = np.tile(np.repeat([1, 2, 3, 4], 10), 3)
    y = 3 * stratum + rng.normal(size=12).repeat(10) + rng.normal(size=120)
    return pd.DataFrame({"stratum": stratum, "psu": psu, "w": 1.0 + stratum, "y": y})


def test_a_means_error_is_the_stratified_one(survey):
    design = {"weight": "w", "strata": "stratum", "group": "psu"}
    found = unskew.estimate(survey, formula="y ~ 1", **design).terms["Intercept"]

    mean = np.average(survey["y"], weights=survey["w"])
    scores = survey["w"] * (survey["y"] - mean) / survey["w"].sum()
    totals = scores.groupby([survey["stratum"], survey["psu"]]).sum()
    assert found.value == pytest.approx(mean)
    assert found.standard_error == pytest.approx(np.sqrt(4 * totals.groupby("stratum").var().sum()))
    assert found.df == 12 - 3


def test_strata_inform_the_imputation(survey):
    complete = survey["y"].mean()
    survey["y"] = survey["y"].mask((survey["stratum"] == 2) & (survey.index % 4 > 0))
    found = unskew.estimate(survey[["stratum", "y"]], formula="y ~ 1", strata="stratum", draws=5)
    assert found.terms["Intercept"].value == pytest.approx(complete, abs=0.25)


def test_a_stratum_with_one_cluster_is_named(survey):
    survey.loc[survey["stratum"] == 2, "psu"] = 1
    with pytest.raises(unskew.DataError, match="stratum '2' has a single cluster"):
        unskew.estimate(survey, formula="y ~ 1", strata="stratum", group="psu")


def test_apistrat_has_the_errors_of_r(mirror):
    schools = mirror / "api-schools" / "apistrat.csv"
    found = unskew.estimate(schools, formula="api00 ~ 1", weight="pw", strata="stype")
    assert found.terms["Intercept"].value == pytest.approx(662.2874, abs=1e-4)
    assert found.terms["Intercept"].standard_error == pytest.approx(9.5361, abs=1e-4)
