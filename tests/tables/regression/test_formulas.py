"""A formula gives the columns that statsmodels' would, and runs no code."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import unskew


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(120, 3)), columns=["y", "x", "z"])
    return table.assign(
        dose=rng.gamma(2, 1, 120),
        site=rng.choice(["east", "north", "west"], 120),
        stage=rng.integers(1, 4, 120),
        blank=np.nan,
        **{"body mass": rng.normal(25, 3, 120), "class": rng.normal(size=120)},
    )


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x * z + C(site)",
        "y ~ site * x",
        "y ~ x:C(site)",
        "y ~ 0 + C(stage) + x",
        "y ~ C(site) * C(stage)",
        "y ~ (x + z + dose)**2 - x:z",
        "np.log(dose) ~ x + I(x ** 2) + center(z)",
        "y ~ C(site, Treatment('west')) + np.sqrt(dose)",
        "y ~ Q('body mass') + I(x / dose)",
        "y ~ bs(x, df=5)",
    ],
)
def test_terms_have_the_names_and_values_that_statsmodels_gives(table, formula):
    reference = smf.ols(formula, table).fit()
    terms = unskew.estimate(table, formula=formula).table
    assert set(terms.index) == set(reference.params.index)
    terms = terms.loc[reference.params.index]
    np.testing.assert_allclose(terms["value"], reference.params, atol=1e-8)
    np.testing.assert_allclose(terms[["low", "high"]], reference.conf_int(), atol=1e-8)


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("Y ~ X + `Body Mass`", "y ~ x + Q('body mass')"),
        ("y~log(`body mass`)", "y ~ np.log(Q('body mass'))"),
        ("y ~ factor(stage) + I(x^2)", "y ~ C(stage) + I(x * x)"),
        ("y ~ class", "y ~ Q('class')"),
        ("y ~ C(site, ref='West')", "y ~ C(site, Treatment(reference='west'))"),
        ("y ~ I(site == 'north') + I(x > 0)", "y ~ I(1 - (site != 'north')) + C(x > 0)"),
        ("y ~ . - dose - site - stage - blank - class - `body mass`", "y ~ x + z"),
    ],
)
def test_other_spellings_give_the_same_fit(table, typed, plain):
    actual = unskew.estimate(table, formula=typed).table["value"]
    expected = unskew.estimate(table, formula=plain).table["value"]
    np.testing.assert_allclose(actual, expected)


@pytest.mark.parametrize(
    "term",
    [
        "open('made', 'w')",
        "I(open('made', 'w').close())",
        "{open('made', 'w')}",
        "C(site, open('made', 'w'))",
        "bs(x, df=open('made', 'w'))",
        "x.to_csv('made')",
        "np.save('made', x)",
        "I([open('made', 'w') for _ in x])",
    ],
)
def test_a_formula_runs_no_code(table, term, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(unskew.ConfigError, match="A formula cannot hold"):
        unskew.estimate(table, formula=f"y ~ {term}")
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ doze", "'doze'.*Did you mean 'dose'"),
        ("y ~ blank", "'blank', which is empty"),
        ("y ~ x + x**2", r"write I\(x\*\*2\)"),
        ("y ~ (x + z)**99", "power above 4"),
        ("y ~ body mass", "backticks"),
        ("y ~ x +", "Cannot read the formula"),
        ("y = x", "formula"),
        ("x + z", "one outcome"),
        ("", "formula"),
        ("y ~ y + x", "only before the ~"),
        ("y ~ log(x)", r"log\(x\) is undefined in \d+ rows"),
        ("y ~ log(site)", "holds words"),
        ("y ~ x + I(2 * x)", r"I\(2 \* x\) is constant, or follows from"),
        ("y ~ C(site, ref='south')", "never 'south'"),
        ("site ~ x", "must have two values"),
        ("y ~ C(x) + C(z)", "rows are too few"),
        ("Surv(dose, site) ~ x", "which value of 'site' is the event"),
        ("y ~ strata(site) + x", "for Cox"),
        ("y ~ x + (1 | site)", "For clustered errors"),
    ],
)
def test_a_faulty_formula_gets_a_message_that_names_the_fault(table, formula, message):
    with pytest.raises(unskew.UnskewError, match=message):
        unskew.estimate(table, formula=formula)


def test_an_arrays_columns_go_by_their_positions(table):
    named = unskew.estimate(table[["x", "y"]], formula="y ~ x").table["value"]
    numbered = unskew.estimate(table[["x", "y"]].to_numpy(), formula="`2` ~ `1`").table["value"]
    assert numbered.tolist() == pytest.approx(named.tolist())
