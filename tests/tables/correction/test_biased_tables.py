"""A random sample shows and corrects a table's selection bias, and leaves a sound model alone."""

import json
import shlex
from functools import cache

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.special import expit, logit

import unskew
from support.generated import population
from unskew.cli.main import main
from unskew.core.search import Job
from unskew.core.split_config import SplitConfig
from unskew.kinds.readers import read_given
from unskew.kinds.tasks import TASKS
from unskew.ops import protocol
from unskew.tables.correction.correcting import learn_correction
from unskew.tables.correction.fitting import cross_fitted_scores
from unskew.tables.correction.propensities import inverse_propensities
from unskew.tables.data.profile import PanelProfile
from unskew.tables.data.splits import split

ROLES = {"label": "y", "id": "id"}
SHARES = SplitConfig(validation=0.2, test=0.6)


@pytest.fixture(autouse=True)
def few_folds(monkeypatch):
    monkeypatch.setattr("unskew.tables.ensemble._FOLDS", 2)


def is_high(rows):
    if rows["y"].dtype == object:
        return rows["y"] == "top"
    return rows["y"] > rows["y"].mean()


def volunteers(kind="binary", rows=2000):
    table = population(rows, 1, kind).drop(columns="own")
    return table[np.random.default_rng(0).random(rows) < np.where(is_high(table), 0.9, 0.15)]


@cache
def fitted(kind, method, score=None):
    sample = population(100, 2, kind)
    return unskew.fit(volunteers(kind), **ROLES, random=sample, method=method, score=score)


def bias_and_loss(model, kind):
    rows = population(3000, 3, kind)
    predicted = model.predict(rows)
    if kind == "classes":
        errors = predicted["score_top"] - is_high(rows)
    else:
        errors = predicted["score"] - rows["y"]
    return abs(errors.mean()), np.mean(errors**2)


@pytest.mark.parametrize("kind", ["binary", "number", "classes"])
def test_a_hundred_random_rows_undo_selection_on_the_outcome(kind, tmp_path):
    naive_bias, naive_loss = bias_and_loss(fitted(kind, "naive"), kind)
    fitted(kind, "corrected").save(tmp_path)
    bias, loss = bias_and_loss(unskew.load(tmp_path), kind)
    assert bias < 0.4 * naive_bias
    assert loss < 0.85 * naive_loss


def test_any_other_method_has_its_level_corrected():
    alone = unskew.fit(volunteers(), **ROLES, method="logistic")
    corrected = fitted("binary", "logistic")
    assert bias_and_loss(corrected, "binary")[0] < 0.4 * bias_and_loss(alone, "binary")[0]


def test_without_bias_the_correction_is_smaller_than_a_shift_to_the_samples_mean():
    rng = np.random.default_rng(0)
    sample = read_given(population(100).drop(columns="own"), ROLES).data
    profile = PanelProfile.of(sample)
    chances = expit(sample.values[:, 0, 0].astype(float))
    changes = []
    shifts = []
    for _ in range(60):
        sample.rows["target"] = 1.0 * (rng.random(100) < chances)
        corrected = learn_correction(sample, chances, profile, True)(chances, sample.values)
        changes.append(np.mean((logit(corrected) - logit(chances)) ** 2))
        shifts.append((np.sum(sample.targets - chances) / np.sum(chances * (1 - chances))) ** 2)
    assert np.median(changes) < 0.15 * np.median(shifts)
    assert np.mean(changes) < 0.4 * np.mean(shifts)


def test_a_bias_that_differs_by_a_column_is_corrected_by_that_column():
    rows = population(1500, kind="number").drop(columns="own")
    sample = read_given(rows, ROLES).data
    expected = (150 + 10 * (rows["a"] + 0.5 * rows["b"] + (rows["site"] == "east"))).to_numpy()
    biased = expected + 8 * (rows["site"] == "south").to_numpy()
    correction = learn_correction(sample, biased, PanelProfile.of(sample), True)
    assert np.abs(correction(biased, sample.values) - expected).mean() < 1


@pytest.mark.parametrize("strength", [0, 1.2])
def test_propensities_undo_selection_on_a_column_and_are_flat_without_it(strength):
    rows = population(4000, 1).drop(columns="own")
    table = rows[np.random.default_rng(0).random(4000) < expit(strength * rows["a"])]
    data = read_given(table, ROLES | {"random": population(300, 2)}).data
    table, sample = data[~data.is_random], data[data.is_random]
    weights = inverse_propensities(table, sample, PanelProfile.of(data))
    assert abs(np.average(table.values[:, 0, 0], weights=weights)) < 0.15
    assert (weights.std() < 0.15) == (strength == 0)


@pytest.mark.parametrize("kind", ["binary", "number"])
def test_the_users_score_is_corrected_and_is_then_needed(kind, tmp_path):
    given, corrected = fitted(kind, "given", "own"), fitted(kind, "corrected", "own")
    others = given, fitted(kind, "corrected")
    assert bias_and_loss(corrected, kind)[1] < min(bias_and_loss(m, kind)[1] for m in others)

    rows = population(300, 4, kind).sort_values("own")
    assert given.predict(rows)["score"].is_monotonic_increasing
    corrected.save(tmp_path)
    request = json.dumps({"dataframe_records": rows.drop(columns="y").to_dict("records")})
    served = protocol.answer_json(unskew.load(tmp_path), request.encode())
    assert served["score"].tolist() == pytest.approx(corrected.predict(rows)["score"].tolist())
    assert unskew.audit_sparsity(corrected, rows).sentence
    with pytest.raises(unskew.DataError, match=r"lacks the column 'own'.*score="):
        corrected.predict(rows.drop(columns="own"))
    with pytest.raises(unskew.DataError, match="data row 1"):
        corrected.predict(rows.assign(own=np.nan))


def test_a_method_that_does_not_read_the_score_does_not_need_it():
    assert len(fitted("binary", "logistic", "own").predict(volunteers())) == len(volunteers())


@pytest.mark.parametrize("known_by", [{"id": "id"}, {"group": "id"}, {"drop": "id"}])
def test_a_test_case_that_is_in_the_table_too_leaves_it(known_by):
    rows = population(600).drop(columns="own")
    data = read_given(rows[:500], {"label": "y", "random": rows[400:], **known_by}).data
    parts = split(data, SHARES, 0)
    learnt = {values.tobytes() for values in parts.training.with_validation_rows().values}
    assert (len(parts.test), len(parts.training.validation)) == (120, 80)
    assert parts.test.is_random.all()
    assert 400 < len(parts.training.rows) < 500
    assert not learnt & {values.tobytes() for values in parts.test.values}


@pytest.mark.parametrize("method", ["naive", "uniform", "pooled", "corrected"])
def test_a_random_row_is_validated_by_a_fit_that_has_not_seen_its_case(method):
    # Each case has many equal rows and a label of pure chance, so only a memory can predict it.
    cases = population(120, kind="number").drop(columns="own")
    cases["y"] = np.random.default_rng(5).normal(size=120)
    table = cases.loc[cases.index.repeat(25)]
    data = read_given(table, ROLES | {"random": table[::5]}).data
    task = TASKS["table"]
    training = task.hold_out(data, 0)
    job = Job(0, Job.final(0, "cpu").device)
    model = task.fit(task.method(method).candidate({}), training, task.profile(training), job)
    assert np.corrcoef(cross_fitted_scores(model), training.validation.targets)[0, 1] < 0.4


def test_a_split_by_time_trains_on_nothing_later_than_the_random_test_rows():
    rows = population(900).assign(when=np.arange(900) // 4, drawn=np.arange(900) % 3 == 0)
    data = read_given(rows, ROLES | {"time": "when", "random_flag": "drawn"}).data
    parts = split(data, SHARES.updated({"by": "time"}), 0)
    latest = parts.training.with_validation_rows().rows["time"].max()
    assert latest <= parts.test.rows["time"].min()


def test_a_random_file_in_another_spelling_is_read_as_flagged_rows_are(tmp_path):
    table = volunteers("classes").query("y != 'low'")
    sample = population(80, 2, "classes")
    sample.loc[:9, "site"] = "west"
    flagged = pd.concat([table.assign(drawn=0), sample.drop(columns="own").assign(drawn=1)])
    expected = read_given(flagged, ROLES | {"random_flag": "drawn"}).data

    table.assign(line=range(len(table))).to_csv(tmp_path / "table.csv", index=False)
    sample = sample.assign(line=range(80), site=sample["site"].str.upper()).iloc[:, ::-1]
    sample.rename(columns=str.upper).to_parquet(tmp_path / "random.parquet")
    reading = read_given(tmp_path / "table.csv", ROLES | {"random": tmp_path / "random.parquet"})
    np.testing.assert_array_equal(reading.data.values, expected.values)
    assert reading.data.layout.classes == ["low", "mid", "top"]
    assert reading.data.targets.tolist() == expected.targets.tolist()
    assert reading.account().summary["rows"]["kept"] == {"cases": len(table), "random_cases": 80}


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"random": population(50).drop(columns="b")}, "lacks the table's column 'b'"),
        ({"random": population(50).drop(columns="y")}, "'y'"),
        ({"random": population(50).assign(site="N")}, "'site' lie far"),
        ({"random": population(50).eval("a = 500 + 10 * a")}, "'a' lie far"),
        ({"random": population(50).replace({"y": {0: "N0", 1: "N1"}})}, "'y'"),
        ({"random": population(5)}, "random sample has 5 usable"),
        ({"random": population(50), "random_flag": "y"}, "not both"),
        ({"random": population(50), "weight": "w"}, "Neither file"),
        ({"random": population(50).assign(own=1), "score": "own"}, "Every random row"),
        ({"random": population(50), "method": "given"}, "Give `score="),
        ({"score": "a"}, "Give `random="),
        ({"method": "corrected"}, "Give `random="),
        ({"random": population(50), "time": "a", "variable": "site"}, "not for events"),
        ({"weight": "b", "time": "a", "variable": "site"}, "not for events"),
    ],
)
def test_roles_that_cannot_work_are_refused_by_name(roles, message):
    with pytest.raises(unskew.UnskewError, match=message):
        unskew.fit(volunteers(), **ROLES, **roles)


@pytest.mark.parametrize("role", ["weight", "random_flag", "score", "random"])
def test_impute_refuses_the_roles_that_it_would_ignore(role):
    with pytest.raises(unskew.ConfigError, match=f"`{role}=` is not for"):
        unskew.impute(volunteers(), **{role: "a"})


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "more"), [("classes", {}), ("binary", {"score": "own"})])
def test_a_comparison_gives_the_bias_and_one_model_whose_command_runs(kind, more, tmp_path):
    volunteers(kind).to_csv(table := tmp_path / "table.csv", index=False)
    sample = population(300, 2, kind).assign(w=np.arange(300) % 3 + 1)
    sample.to_csv(random := tmp_path / "random.csv", index=False)
    result = unskew.compare(
        table, **ROLES, **more, random=random, weight="w", seeds=1, out=tmp_path / "results"
    )
    assert result.verdict.metric == "log_loss"
    assert (result.verdict.baseline == "given") == bool(more)
    assert result.model.method in ("auto", "corrected", "uniform")
    for text in str(result), result.report:
        assert "The table has selection bias." in text
        assert "points (95% interval +" in text

    command = result.report.partition("<pre>")[2].partition("</pre>")[0]
    words = shlex.split(command.replace("<span>", "").replace("</span>", ""))
    words[-1] = str(tmp_path / words[-1])
    assert CliRunner().invoke(main, words[1:]).exit_code == 0
    assert unskew.load(words[2]).method == result.model.method
