"""A random sample's verdict on the weighting, and the corrected estimate."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import unskew
from benchmarks import population_designs
from unskew.results.analysis import Analysis
from unskew.tables.diagnostics.analysis import run_analysis
from unskew.tables.reader import TableReader


def estimate(table, formula="y ~ 1", **keywords):
    return unskew.estimate(table, formula=formula, id="id", **keywords)


def is_near(estimate, truth):
    return abs(estimate.value - truth) < 3 * estimate.standard_error


def test_the_corrected_mean_is_the_regression_estimator(skewed, frame, random, cases):
    found = estimate(skewed, population=frame, random=random).population

    model = smf.ols("y ~ age + region + sex", skewed).fit()
    recalibrated = smf.ols("y ~ m", random.assign(m=model.predict(random))).fit()
    expected = recalibrated.predict({"m": model.predict(frame)}).mean()
    assert found.mean.corrected.value == pytest.approx(expected, abs=0.002)
    error = np.sqrt(recalibrated.scale / len(random))
    assert found.mean.corrected.standard_error == pytest.approx(error, rel=0.03)

    assert is_near(found.mean.corrected, cases["y"].mean())
    assert not is_near(found.mean.weighted, cases["y"].mean())
    assert found.has_hidden_bias
    assert found.mean.explained.value + found.mean.hidden.value == pytest.approx(
        skewed["y"].mean() - found.mean.corrected.value
    )


def test_selection_by_the_columns_shows_no_hidden_bias(table, frame, random):
    found = estimate(table, "y ~ sex", population=frame, random=random).population
    assert not found.has_hidden_bias
    assert "no hidden bias" in found.findings[1]


def test_without_a_population_the_random_sample_is_one(skewed, random):
    mean = estimate(skewed, random=random).population.mean

    assert mean.corrected.value == pytest.approx(random["y"].mean())
    # The sample's luck in the columns is in both estimates, and so cancels in the hidden bias.
    assert mean.hidden.standard_error < 0.7 * mean.corrected.standard_error


def test_a_flag_gives_what_a_file_does(skewed, frame, random):
    both = pd.concat([skewed.assign(drawn="no"), random.assign(drawn="yes")])
    flagged = estimate(both, population=frame, random_flag="drawn")
    assert flagged.terms == estimate(skewed, population=frame, random=random).terms


@pytest.fixture
def followed(everyone, cases):
    return cases[~everyone["mnar"]].sample(600, random_state=0)


def test_a_follow_up_stands_only_for_the_non_respondents(skewed, frame, followed, cases):
    found = estimate(skewed, population=frame, random=followed).population
    mistaken = estimate(skewed, population=frame, random=followed, random_of="population")

    rate = len(skewed) / len(frame)
    assert found.response_rate == pytest.approx(rate)
    assert found.mean.random.value == pytest.approx(
        rate * skewed["y"].mean() + (1 - rate) * followed["y"].mean()
    )
    assert is_near(found.mean.corrected, cases["y"].mean())
    assert not is_near(mistaken.population.mean.corrected, cases["y"].mean())


def test_a_follow_up_needs_only_ids_and_outcomes(skewed, frame, followed):
    bare = estimate(skewed, population=frame, random=followed[["id", "y"]])
    assert bare.terms == estimate(skewed, population=frame, random=followed).terms


def test_one_file_may_hold_the_frame_the_table_and_the_follow_up(everyone, cases, frame, followed):
    is_followed = cases.index.isin(followed.index)
    answers = cases["y"].where(everyone["mnar"] | is_followed)
    survey = frame.assign(y=answers, followed=is_followed)

    with pytest.raises(unskew.ConfigError, match="as `population=` too"):
        estimate(survey, random_flag="followed")
    found = estimate(survey, random_flag="followed", population=survey)
    assert found.population.response_rate == pytest.approx(everyone["mnar"].mean())
    assert is_near(found.terms["Intercept"], cases["y"].mean())


def test_flagged_rows_that_could_be_either_are_asked_about(cases, frame):
    table = cases.iloc[:3200].assign(drawn=np.arange(3200) < 200)
    with pytest.raises(unskew.ConfigError, match="random_of='non-respondents'"):
        estimate(table, population=frame, random_flag="drawn")


def test_a_part_out_of_reach_leaves_the_corrected_estimate_valid(skewed, frame, random, cases):
    found = estimate(skewed.query("region != 'west'"), population=frame, random=random)

    assert "region = west" in found.population.cautions[0]
    assert is_near(found.terms["Intercept"], cases["y"].mean())


def test_a_level_that_the_formula_cannot_hold_is_refused(skewed, frame, random):
    with pytest.raises(unskew.DataError, match="random sample has region = west"):
        estimate(skewed.query("region != 'west'"), "y ~ region", population=frame, random=random)


def test_the_random_samples_weights_and_gaps_count(skewed, frame, cases):
    is_old = cases["age"] > 50
    random = pd.concat([cases[is_old].sample(50, random_state=0), cases[~is_old].head(250)])
    random["w"] = np.where(random["age"] > 50, is_old.sum() / 50, (~is_old).sum() / 250)
    random["y"] = random["y"].mask(np.arange(300) % 7 == 0)
    found = estimate(skewed, population=frame, random=random, weight="w", draws=5)

    assert found.draws == 5
    assert is_near(found.population.mean.random, cases["y"].mean())


def test_the_page_and_its_command_give_the_terminals_answer(
    command, skewed, frame, random, tmp_path
):
    for name, rows in {"table": skewed, "frame": frame, "random": random}.items():
        rows.replace({"west": "<b>west"}).to_csv(f"{name}.csv", index=False)
    files = "table.csv --population frame.csv --random random.csv"
    line = f"estimate {files} --formula 'ill ~ sex' --id id"
    found = json.loads(command(f"{line} --json --report page.html").stdout)

    page = (tmp_path / "page.html").read_text()
    assert "weighting is not enough" in page
    assert "region = &lt;b&gt;west" in page
    printed = page.split("<pre>")[1].split("</pre>")[0].replace("<span>", "").replace("</span>", "")
    command(shlex.split(printed.replace("&#39;", "'"))[1:])
    terms = pd.read_csv("terms.csv", index_col="term")["value"]
    assert terms["sex[T.m]"] == pytest.approx(found["terms"]["sex[T.m]"]["value"])
    assert found["terms"]["sex[T.m]"] == found["population"]["terms"]["sex[T.m]"]["corrected"]
    command(f"{line} --out frame.csv", code=2)


@pytest.mark.slow
@pytest.mark.parametrize("design", ["cells", "hidden_logistic", "follow_up"])
def test_intervals_cover(design):
    errors = []
    for seed in range(40):
        case = getattr(population_designs, design)(np.random.default_rng(seed))
        mean = unskew.estimate(case.table, **case.keywords).population.mean.best
        errors.append((mean.value - case.truth["mean"]) / mean.standard_error)
    assert abs(np.mean(errors)) < 0.5
    assert 0.7 < np.std(errors) < 1.3


def test_an_experiments_analysis_is_corrected_by_its_random_rows(skewed, random):
    roles = {"label": "y", "id": "id", "drop": "ill", "random": random}
    panel = TableReader().read(skewed, roles).data
    found = run_analysis(panel, Analysis(formula="y ~ 1")).population.mean

    expected = estimate(skewed, random=random, drop="ill").population.mean
    assert found.hidden.interval() == pytest.approx(expected.hidden.interval(), rel=1e-4)
