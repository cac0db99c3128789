"""A validation's answer, and that its commands do what it says."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import unskew
from support.generated import EVENTS, patients, stays
from support.pages import printed_commands, words_of
from support.paths import ROOT
from support.sites import hospital

ROLES = {"id": "visit", "label": "died"}
STORED = ROOT / "tests/stored/v1"


@pytest.fixture(scope="module")
def model():
    return unskew.fit(hospital(0, 3000), method="logistic", **ROLES)


@pytest.fixture
def validate(command, model, monkeypatch):
    """Validates `model` on a site, runs the page's commands, and returns the JSON."""
    monkeypatch.setattr("unskew.tables.ensemble._FOLDS", 2)

    def run(site, flags="", saved=model):
        saved.save("model")
        site.to_csv("site.csv", index=False)
        found = json.loads(
            command(f"evaluate model site.csv {flags} --report v.html --json").stdout
        )
        words = words_of("v.html")
        sentences = [*found["answer"], *(s for part in found["findings"].values() for s in part)]
        assert all(sentence in words for sentence in sentences)
        assert [f"unskew {line}" for line in printed_commands("v.html")] == found["next"]
        for line in printed_commands("v.html"):
            found["printed"] = command(line).stdout
        return found

    return run


def scores():
    return pd.read_csv("scores.csv")["score"]


def test_a_like_site_uses_the_model_as_it_is(validate, command):
    site = hospital(1)
    found = validate(site)
    assert found["outcome"] == "use"
    said = re.search(r"at ([\d.]+)%, where ([\d.]+)% is observed", found["answer"][1]).groups()
    actual = 100 * scores().mean(), 100 * site["died"].mean()
    assert tuple(map(float, said)) == pytest.approx(actual, abs=0.5)
    assert command("evaluate model site.csv").stdout.startswith(" ".join(found["answer"]))
    assert not re.search(r"p1-\d", Path("v.html").read_text() + json.dumps(found))


@pytest.mark.parametrize("change", [{"level": 1}, {"level": -1}, {"slope": 0.5}, {"slope": 1.6}])
def test_another_level_or_slope_is_recalibrated(validate, change):
    site = hospital(1, **change)
    assert validate(site)["outcome"] == "recalibrate"
    assert scores().mean() == pytest.approx(site["died"].mean(), abs=0.005)

    later = unskew.evaluate("model-recalibrated", hospital(2, 3000, **change))
    assert later.outcome == "use"
    with pytest.raises(unskew.DataError, match="learnt from about 100%"):
        unskew.evaluate("model-recalibrated", site)


def test_other_effects_are_refitted_without_the_sites_further_columns(validate):
    site = hospital(1, slope=0.5, of_urea=0.8)
    found = validate(site.assign(autopsy=site["died"]))
    assert found["outcome"] == "refit"
    later = hospital(2, slope=0.5, of_urea=0.8)
    risks = unskew.load("model-refitted").predict(later)["score"]
    promised = found["metrics"]["refitted"]["auc"]["value"]
    assert roc_auc_score(later["died"], risks) == pytest.approx(promised, abs=0.03)


@pytest.mark.parametrize(
    ("site", "outcome"),
    [(hospital(1, slope=0), "do not use"), (hospital(1, 70, level=2), "cannot tell")],
)
def test_without_signal_or_cases_nothing_is_advised(validate, site, outcome):
    found = validate(site)
    assert (found["outcome"], found["next"]) == (outcome, [])


@pytest.mark.parametrize(("event", "none"), [(1, 2), (0, 1), ("ja", "nein")])
def test_a_refit_keeps_the_sites_coding_of_the_outcome(validate, event, none):
    site = hospital(1, slope=0.5, of_urea=0.8)
    coded = site.assign(died=site["died"].map({1: event, 0: none}))
    assert validate(coded, f"--positive {event}")["outcome"] == "refit"
    assert roc_auc_score(site["died"], scores()) > 0.7


def with_sex(site):
    return site.assign(female=np.arange(len(site)) % 2)


@pytest.mark.parametrize(
    ("column", "change"),
    [
        ("female", lambda female: female + 1),
        ("female", lambda female: 2 - female),
        ("age", lambda age: age / 2.54),
        ("urea", lambda urea: urea.fillna(0)),
        ("urea", lambda urea: urea.fillna(999)),
    ],
)
def test_recoded_columns_get_no_verdict_until_they_are_mended(column, change):
    model = unskew.fit(with_sex(hospital(0)), method="logistic", **ROLES)
    site = with_sex(hospital(1))
    assert unskew.evaluate(model, site).outcome != "convert"
    site[column] = change(site[column])
    found = unskew.evaluate(model, site)
    assert (found.outcome, list(found.gaps.other_units)) == ("convert", [column])
    if column == "female":
        with pytest.raises(unskew.DataError, match="only ever 0 or 1"):
            model.predict(site)


def test_a_column_under_an_unlike_name_is_known_by_its_values(model):
    site = hospital(1).rename(columns={"lactate": "LAB_0417"})
    with pytest.raises(unskew.DataError, match="LAB_0417=lactate"):
        unskew.evaluate(model, site)
    unrelated = site.assign(LAB_0417=site["age"] * 3, note="n/a, see chart")
    assert unskew.evaluate(model, unrelated).gaps.absent == ["lactate"]


def test_other_units_are_named_and_then_left_out(validate, command):
    site = hospital(1).assign(urea=lambda t: 60 * t["urea"])
    found = validate(site)
    assert (found["outcome"], list(found["gaps"]["other_units"])) == ("convert", ["urea"])
    assert "no value of urea" in found["printed"]
    assert "no recalibration" in command("evaluate model site.csv --recalibrate --out m", 2).output
    assert validate(site, "--force")["outcome"] != "convert"


def test_a_sites_own_columns_and_codes_give_the_same_model(validate, model):
    usual = hospital(1)
    site = usual.drop(columns=["urea", "visit", "died"]).rename(columns={"lactate": "lac"})
    site = site.assign(status=2 - usual["died"], age=usual["age"].mask(usual.index < 30, -1))
    flags = "--label status --positive 1 --rename lac=lactate --missing age=-1"
    found = validate(site, flags)
    assert (found["outcome"], found["gaps"]["absent"]) == ("use", ["urea"])
    as_usual = usual.assign(urea=np.nan, age=usual["age"].mask(usual.index < 30))
    np.testing.assert_allclose(scores(), model.predict(as_usual)["score"], atol=1e-6)


def test_the_gaps_are_set_against_trainings(model):
    site = hospital(1)
    site.loc[:749, "lactate"] = np.nan
    site.loc[:149, "ward"] = "p-secret"
    site.loc[:99, "age"] = 999
    found = unskew.evaluate(model, site)
    lactate, *others = found.gaps.variables
    assert (lactate.name, lactate.observed_there, lactate.observed_here.value) == (
        "lactate",
        1,
        0.5,
    )
    assert [lactate.has_changed, *(other.has_changed for other in others)] == [True] + [False] * 3
    assert found.gaps.values_here.value == pytest.approx(
        site.iloc[:, :4].notna().sum(axis=1).mean()
    )
    assert "7% of the values of 'age' lie far outside" in str(found)
    assert "10% of cases have a category of ward that training lacked" in str(found)
    assert "p-secret" not in json.dumps(found.json())


def recoded(labels):
    return lambda site: site.assign(died=site["died"].map(dict(enumerate(labels))))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (recoded([1, 2]), "Say what is positive"),
        (recoded(["alive", "dead"]), "Say what is positive"),
        (recoded([1, 0]), "coded the other way round"),
        (lambda site: site.assign(died=site["died"].mask(site.index < 9, 9)), "unknown outcome"),
        (recoded([0, 0]), "same outcome"),
        (lambda site: site.assign(died=(site.index < 3) * 1), "only 3 cases"),
        (lambda site: site[:10], "10 independent cases"),
        (lambda site: site.drop(columns="died"), "needs the outcome"),
        (lambda site: site.rename(columns={"lactate": "lactate_mmol"}), "lactate_mmol=lactate"),
        (lambda site: site[["visit", "died"]], "none of the model's variables"),
        (lambda site: pd.concat([site, hospital(0, 3000)[:600]]), r"learnt from about [23]\d%"),
        (lambda site: hospital(0, 3000), "learnt from about 100%"),
    ],
)
def test_a_file_whose_meaning_is_in_doubt_is_refused(model, change, message):
    with pytest.raises(unskew.UnskewError, match=message):
        unskew.evaluate(model, change(hospital(1, 1200)))


def test_yes_and_no_are_one_and_zero_and_unlabelled_rows_are_counted(model):
    site = hospital(1, 60)
    in_words = recoded(["no", "yes"])(site)
    in_words.loc[:4, "died"] = None
    found = unskew.evaluate(model, in_words)
    assert found.metrics["as_is"] == unskew.evaluate(model, site[5:]).metrics["as_is"]
    assert found.warnings == ["5 rows with no label are left out."]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("model", "give the rows"),
        ("model site.csv --recalibrate", "--out FOLDER"),
        ("model site.csv --out v.html", "--report"),
        ("model site.csv --out model", "is the input"),
        ("model site.csv --user ward", "--user is for a file of scores"),
        ("model site.csv --group ward", "as a variable"),
        ("model site.csv --rename age=years", "reads no 'years'"),
        ("model site.csv --rename years=age", "has no 'years'"),
        ("site.csv --label died --score age --report v.html", "--report is for a saved model"),
        (f"{STORED}/models/ease site.csv", "Only a model of a table or a series"),
    ],
)
def test_options_that_do_not_fit_are_refused(command, model, line, message):
    model.save("model")
    hospital(1, 100).to_csv("site.csv", index=False)
    assert message in command(f"evaluate {line}", 2).output


def test_a_number_is_recalibrated_in_its_own_units(validate):
    model = unskew.fit(hospital(0, kind="number"), method="boosting", **ROLES)
    site = hospital(1, level=1, kind="number")
    found = validate(site, saved=model)
    assert (found["outcome"], found["decision_curves"]) == ("recalibrate", {})
    assert f"where {site['died'].mean():.0f}" in found["answer"][1]
    assert scores().mean() == pytest.approx(site["died"].mean(), abs=0.01)


def test_classes_are_recalibrated_each_and_a_new_one_is_refused(validate):
    model = unskew.fit(hospital(0, kind="classes"), method="logistic", **ROLES)
    site = hospital(1, level=1, kind="classes")
    assert validate(site, saved=model)["outcome"] == "recalibrate"
    predicted = pd.read_csv("scores.csv")
    for name, share in site["died"].value_counts(normalize=True).items():
        assert predicted[f"score_{name}"].mean() == pytest.approx(share, abs=0.005)

    assert validate(site[site["died"] != "icu"], saved=model)["outcome"] == "recalibrate"
    with pytest.raises(unskew.DataError, match="the class 'hospice'"):
        unskew.evaluate(model, site.replace("icu", "hospice"))


def test_a_series_is_validated_with_renamed_and_absent_events(validate):
    events, outcomes = stays(400)
    model = unskew.fit(events, outcomes=outcomes, method="logistic", **EVENTS)
    events, outcomes = stays(600, seed=1)
    rarer = outcomes[(outcomes["died"] == 0) | (outcomes.index % 3 == 0)]
    rarer.to_csv("outcomes.csv", index=False)
    events = events[events["stay"].isin(rarer["stay"]) & (events["name"] != "sodium")]
    found = validate(
        events.replace("pulse", "hr"), "--outcomes outcomes.csv --rename hr=pulse", model
    )
    assert (found["outcome"], found["gaps"]["absent"]) == ("recalibrate", ["sodium"])
    assert scores().mean() == pytest.approx(rarer["died"].mean(), abs=0.01)


def test_events_after_the_models_time_of_prediction_never_count():
    events, outcomes = stays(100)
    site, labels = stays(50, seed=1)
    later = site[site["name"] == "pulse"].assign(hour=lambda t: t["hour"] + 20)
    whole_stays = pd.concat([site, later])

    model = unskew.fit(events, outcomes=outcomes, method="logistic", **EVENTS)
    with pytest.raises(unskew.DataError, match="would give the label away"):
        unskew.evaluate(model, whole_stays, outcomes=labels)

    model = unskew.fit(events, outcomes=outcomes, method="logistic", until=8, **EVENTS)
    cut, whole = (unskew.evaluate(model, rows, outcomes=labels) for rows in (site, whole_stays))
    assert whole.metrics == cut.metrics


def test_a_model_that_corrects_a_score_is_recalibrated_with_it(validate):
    def scored(seed, rows, **changes):
        table = hospital(seed, rows, **changes)
        return table.assign(own=table["age"] / 15 + table["lactate"])

    model = unskew.fit(scored(0, 500), random=scored(2, 500), score="own", method="given", **ROLES)
    site = scored(1, 1500, level=1)
    assert validate(site, saved=model)["outcome"] == "recalibrate"
    assert scores().mean() == pytest.approx(site["died"].mean(), abs=0.005)


def test_a_series_is_refitted_by_its_own_roles(validate):
    events, outcomes = stays(300)
    model = unskew.fit(
        events[events["name"] != "pulse"], outcomes=outcomes, method="logistic", **EVENTS
    )
    events, outcomes = stays(300, seed=1)
    events = events.replace({"name": {"pulse": "sodium", "sodium": "urea"}})
    outcomes.to_csv("outcomes.csv", index=False)
    found = validate(events, "--outcomes outcomes.csv --positive 1 --force", model)
    assert found["outcome"] == "refit"
    assert roc_auc_score(outcomes["died"], scores()) > 0.8


@pytest.mark.parametrize("name", ["table/auto", "table/knn", "series/lstm-sn"])
def test_a_model_of_an_earlier_release_is_validated_and_recalibrated(name, tmp_path):
    rows, outcomes = stays(seed=5) if name.startswith("series") else (patients(seed=5), None)
    folder = STORED / "families" / name
    found = unskew.evaluate(folder, rows, outcomes=outcomes, recalibrate=True, out=tmp_path / "m")
    assert "stores no validation figure" in str(found)
    adapted = unskew.load(tmp_path / "m")
    observed = found.levels[0].observed.value
    assert adapted.predict(rows)["score"].mean() == pytest.approx(observed, abs=0.02)
    assert adapted._holds_rows == name.endswith("knn")
