"""The covariance, the joint tests and the marginal means."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import unskew


def stacked_tables():
    """Five completed tables of 120 rows, which differ in a third of y and of `ill`."""
    random = np.random.default_rng(0)
    x, noise = random.normal(size=(2, 120))
    site = random.choice(list("abcd"), 120)
    tables = []
    for number in range(1, 6):
        noise[:40] = random.normal(size=40)
        y = 0.5 * x + 0.6 * (site == "b") + noise
        columns = {"x": x, "site": site, "arm": np.arange(120) % 2, "y": y, "ill": (y > 0) * 1}
        tables.append(pd.DataFrame({".imp": number, **columns}))
    return pd.concat(tables, ignore_index=True)


@pytest.fixture(scope="module")
def table():
    return stacked_tables().query("`.imp` == 1").drop(columns=".imp")


@pytest.mark.parametrize(
    ("formula", "term", "expected"),
    [
        ("y ~ x + site", "site", (2.76767206, 3, 54.1190938, 0.0504547043)),
        ("ill ~ x + site", "site", (1.67112436, 3, 38.0248816, 0.189439004)),
        ("y ~ x * site", "x:site", (0.813312483, 3, 70.1607171, 0.490771912)),
    ],
)
def test_joint_tests_agree_with_mice(formula, term, expected):
    """`D1` of mice 3.19.0, against the model without the term."""
    test = unskew.estimate(stacked_tables(), formula=formula).tests[term]
    assert (test.statistic, test.df1, test.df2, test.p) == pytest.approx(expected, rel=1e-6)


def test_the_covariance_is_rubins_total():
    tables = stacked_tables()
    fits = [smf.ols("y ~ site + x", rows).fit() for _, rows in tables.groupby(".imp")]
    total = sum(fit.cov_params() for fit in fits) / 5
    total += 1.2 * pd.DataFrame([fit.params for fit in fits]).cov()
    pd.testing.assert_frame_equal(unskew.estimate(tables, formula="y ~ site + x").covariance, total)


@pytest.mark.parametrize(("outcome", "model"), [("y", smf.ols), ("ill", smf.logit)])
def test_without_gaps_a_joint_test_is_walds(table, outcome, model):
    formula = f"{outcome} ~ site + x"
    expected = model(formula, table).fit(disp=False).wald_test_terms(scalar=True).table
    tests = unskew.estimate(table, formula=formula).tests
    assert list(tests) == ["site"]
    assert tests["site"].p == pytest.approx(expected.loc["site", "pvalue"], rel=1e-5)


def test_a_risk_difference_agrees_with_statsmodels(table):
    fit = smf.logit("ill ~ arm + x", table).fit(disp=False)
    margins = fit.get_margeff(dummy=True)
    effects = unskew.estimate(table, formula="ill ~ arm + x", effect="arm").effects
    difference = effects.differences["1 - 0"]
    assert difference.value == pytest.approx(margins.margeff[0])
    assert difference.standard_error == pytest.approx(margins.margeff_se[0], rel=1e-5)
    assert effects.means["0"].value == pytest.approx(fit.predict(table.assign(arm=0)).mean())


def test_means_are_weighted_and_set_against_the_formulas_reference(table):
    table = table.assign(w=np.exp(table["x"]))
    fit = smf.wls("y ~ site * x", table, weights=table["w"]).fit()
    result = unskew.estimate(table, formula="y ~ C(site, ref='c') * x", weight="w", effect="site")
    assert list(result.effects.differences) == ["a - c", "b - c", "d - c"]
    expected = np.average(fit.predict(table.assign(site="b")), weights=table["w"])
    assert result.effects.means["b"].value == pytest.approx(expected)


def test_the_answer_gives_ratios_by_name_and_the_reference(table):
    result = unskew.estimate(table, formula="ill ~ site + x")
    ratio = {name: term.quoted(ratio=True) for name, term in result.terms.items()}
    headline, others = result.findings
    assert f"The odds ratio of ill is {ratio['site[T.b]']} for site b against a." in headline
    assert f"{ratio['x']} for one more unit of x" in others
    assert result.legend == ["The reference is a for site."]


@pytest.mark.parametrize(
    ("formula", "as_patsy"),
    [
        ("y ~ I((x - 1)^2)", "y ~ I((x - 1) ** 2)"),
        ("y ~ I(-(x + arm)^2 / 2)", "y ~ I(-(x + arm) ** 2 / 2)"),
        ("y ~ I(`week 12` - `week 1`)", "y ~ I(Q('week 12') - Q('week 1'))"),
        ("y ~ x:site + x:C(arm)", None),
        ("y ~ site:C(arm)", None),
        ("y ~ 0 + site:C(arm) + x:site", None),
        ("y ~ bs(x, knots=[-0.5, 1])", None),
    ],
)
def test_a_formula_spans_what_patsys_does(table, formula, as_patsy):
    table = table.assign(**{"week 12": table["x"] ** 2, "week 1": table["x"] + table["arm"]})
    fit = smf.ols(as_patsy or formula, table).fit()
    result = unskew.estimate(table, formula=formula)
    np.testing.assert_allclose(np.sort(result.table["value"]), np.sort(fit.params))
