"""Estimates for a population, from the columns alone."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import unskew
from benchmarks import population_designs


def estimate(table, population, formula="y ~ 1", **keywords):
    return unskew.estimate(table, formula=formula, population=population, id="id", **keywords)


def is_near(estimate, truth):
    return abs(estimate.value - truth) < 3 * estimate.standard_error


def test_one_category_gives_the_post_stratified_mean_and_its_error(table, frame):
    found = estimate(table, frame, adjust="region").terms["Intercept"]

    shares = frame["region"].value_counts(normalize=True)
    by_region = table.groupby("region")["y"]
    assert found.value == pytest.approx(shares @ by_region.mean())
    variance = shares**2 @ (by_region.var() / by_region.size())
    assert found.standard_error == pytest.approx(np.sqrt(variance), rel=1e-4)


@pytest.mark.parametrize(
    ("formula", "fit"), [("y ~ sex", smf.ols), ("ill ~ sex + region", smf.logit)]
)
def test_terms_are_the_populations(table, frame, cases, formula, fit):
    found = estimate(table, frame, formula)

    truth = fit(formula, cases).fit(disp=False).params
    assert all(is_near(found.terms[name], truth[name]) for name in truth.index)
    assert not is_near(found.population.terms["Intercept"].plain, truth["Intercept"])


@pytest.mark.parametrize("outcome", ["y", "ill"])
def test_errors_match_a_jackknife_of_the_whole_procedure(table, frame, outcome):
    """Both samples have 25 clusters, and each is left out in turn."""
    table = table.assign(part=np.arange(len(table)) % 25)
    sample = frame.sample(500, random_state=0).assign(part=np.arange(500) % 25)

    def slope(table, sample):
        keywords = {"group": "part", "adjust": "age,sex", "population_is": "sample"}
        return estimate(table, sample, f"{outcome} ~ sex", **keywords).terms["sex[T.m]"]

    variance = 0
    for leave_out in (
        lambda part: slope(table[table["part"] != part], sample),
        lambda part: slope(table, sample[sample["part"] != part]),
    ):
        variance += 24 * np.var([leave_out(part).value for part in range(25)])
    assert slope(table, sample).standard_error == pytest.approx(np.sqrt(variance), rel=0.06)


def test_a_frame_its_cells_and_their_shares_agree(table, frame):
    columns = ["region", "sex"]
    cells = frame.groupby(columns).size().reset_index(name="n")
    found = [
        estimate(table, frame, adjust=columns),
        estimate(table, cells, weight="n"),
        estimate(table, cells.assign(n=cells["n"] / len(frame)), weight="n"),
    ]

    assert [each.population.kind for each in found] == ["frame", "cells", "cells"]
    first, *others = (each.terms["Intercept"].interval() for each in found)
    assert others == [pytest.approx(first)] * 2


def test_margins_are_raked_to(table, frame):
    margins = pd.concat(
        [frame.groupby(column).size().reset_index(name="n") for column in ("region", "sex")]
    )
    found = estimate(table, margins, weight="n")

    assert found.population.kind == "margins"
    expected = estimate(table, frame, adjust="region,sex").terms["Intercept"]
    assert found.terms["Intercept"].interval() == pytest.approx(expected.interval(), rel=1e-4)


def test_a_reference_sample_adds_its_own_error(table, frame):
    sample = frame.sample(300, random_state=0)
    found = estimate(table, sample)
    as_exact = estimate(table, sample, population_is="frame")

    assert found.population.kind == "sample"
    predicted = smf.ols("y ~ age + region + sex", table).fit().predict(sample)
    added = found.terms["Intercept"].standard_error ** 2
    added -= as_exact.terms["Intercept"].standard_error ** 2
    assert added == pytest.approx(predicted.var() / 300, rel=0.05)


def test_an_outcome_in_the_population_is_not_read(table, frame, cases):
    wrong = cases.drop(columns="ill").assign(y=0.5)
    assert estimate(table, wrong).terms == estimate(table, frame).terms


def test_another_spelling_of_the_population_changes_nothing(table, frame, tmp_path):
    respelt = frame.assign(region=frame["region"].str.upper()).rename(columns=str.title)
    respelt.iloc[:, ::-1].to_csv(tmp_path / "frame.csv", sep=";", index=False)

    assert estimate(table, tmp_path / "frame.csv").terms == estimate(table, frame).terms


def test_a_curve_in_the_selection_is_balanced_too():
    case = population_designs.curved_selection(np.random.default_rng(0))
    found = unskew.estimate(case.table, **case.keywords)

    assert "age squared" in found.method[0]
    assert is_near(found.population.mean.weighted, case.truth["mean"])


def test_gaps_are_imputed_in_both_files(table, frame, cases):
    rng = np.random.default_rng(0)
    table["age"] = table["age"].mask((table["y"] > 6) & (rng.random(len(table)) < 0.6))
    frame = frame.assign(region=frame["region"].mask(rng.random(len(frame)) < 0.1))
    found = estimate(table, frame, draws=5)

    assert found.draws == 5
    assert [column.name for column in found.drawn] == ["age"]
    assert is_near(found.terms["Intercept"], cases["y"].mean())
    assert not is_near(
        estimate(table.dropna(), frame, draws=2).terms["Intercept"], cases["y"].mean()
    )


def test_marginal_means_are_averaged_over_the_population(table, frame, cases):
    found = estimate(table, frame, "y ~ sex + age", effect="sex")
    assert is_near(found.effects.means["m"], cases.query("sex == 'm'")["y"].mean())


def test_a_shift_moves_the_populations_mean(table, frame):
    table["y"] = table["y"].mask(np.arange(len(table)) % 2 == 0)
    means = [
        estimate(table.drop(columns="ill"), frame, draws=3, shift={"y": delta}).terms["Intercept"]
        for delta in (0, 1)
    ]
    assert means[1].value - means[0].value == pytest.approx(0.5, abs=0.08)


def test_a_cox_model_is_fitted_under_the_weights(table, frame):
    table = table.assign(days=np.exp(-table["y"]), died=1).drop(columns=["y", "ill"])
    weighted = unskew.weights(table, population=frame, id="id")
    formula = "Surv(days, died) ~ sex"

    found = estimate(table, frame, formula)
    expected = unskew.estimate(weighted, formula=formula, id="id", weight="weight")
    assert found.terms["sex[T.m]"].value == pytest.approx(expected.terms["sex[T.m]"].value)
    assert found.population.mean is None


@pytest.mark.parametrize(
    ("kept", "cause"),
    [
        ("region != 'north'", "region = north"),
        ("age < 65", "age above 64"),
        ("age < 40 or age > 60", "age between 39 and 61"),
        ("region != 'west' or sex == 'f'", "region = west and sex = m"),
    ],
)
def test_a_part_that_the_table_never_reaches_is_refused(table, frame, kept, cause):
    with pytest.raises(unskew.DataError, match=cause):
        estimate(table.query(kept), frame)


@pytest.mark.parametrize(
    ("kept", "cause"), [("region != 'north'", "region = north"), ("age < 65", "age above 64")]
)
def test_a_part_that_the_population_lacks_is_refused(table, frame, kept, cause):
    with pytest.raises(unskew.DataError, match=f"of the table has {cause}"):
        estimate(table, frame.query(kept))


def test_two_names_for_one_category_are_both_shown(table, frame):
    with pytest.raises(unskew.DataError, match=r"sex = male.*Only the latter has sex = m:"):
        estimate(table, frame.replace({"sex": {"m": "male"}}))


def test_a_rare_category_gets_a_bound(table, frame):
    frame.loc[frame.index[:6], "region"] = "isles"
    (caution,) = estimate(table, frame).population.cautions

    assert "region = isles" in caution
    assert f"{0.001 * np.ptp(table['y']):.2g}" in caution


def test_weights_that_rest_on_a_few_rows_are_refused(table, frame):
    is_east = table["region"] == "east"
    table = pd.concat([table[~is_east], table[is_east].head(3)])
    with pytest.raises(unskew.DataError, match="rest on a few rows"):
        estimate(table, frame, adjust="region")


def test_counts_that_nobody_named_are_asked_about(table, frame):
    cells = frame.groupby(["region", "sex"]).size().reset_index(name="Freq")
    with pytest.raises(unskew.DataError, match="weight='Freq'"):
        estimate(table, cells)
    with pytest.raises(unskew.DataError, match="None of the files has a column 'count'"):
        estimate(table, cells, weight="count")


def test_polish_vacancies_agree_with_nonprobsvy(mirror):
    folder = mirror / "polish-vacancies"
    found = estimate(folder / "admin.csv", folder / "jvs.csv", "single_shift ~ 1", weight="weight")

    assert found.population.mean.weighted.value == pytest.approx(0.70334, abs=0.01193)
    assert found.population.mean.weighted.standard_error == pytest.approx(0.01193, rel=0.05)
