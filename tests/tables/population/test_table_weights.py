"""`unskew weights` for a table."""

import numpy as np
import pandas as pd
import pytest

import unskew


def means(rows, weights=None):
    dummies = pd.get_dummies(rows[["age", "region", "sex"]]).astype(float)
    return np.average(dummies, 0, weights)


def test_rows_keep_their_order_and_match_the_population(command, table, frame):
    table.assign(id="00" + table["id"]).to_csv("table.csv", index=False)
    frame.to_csv("frame.csv", index=False)
    command("weights table.csv --id id --population frame.csv --out weighted.csv")

    weighted = pd.read_csv("weighted.csv")
    pd.testing.assert_frame_equal(weighted.drop(columns="weight"), pd.read_csv("table.csv"))
    assert weighted["weight"].mean() == pytest.approx(1)
    assert means(weighted, weighted["weight"]) == pytest.approx(means(frame))
    command("weights table.csv --id id --population frame.csv --out frame.csv", code=2)


def test_they_are_those_of_the_estimate(table, frame):
    weighted = unskew.weights(table, population=frame, id="id")
    found = unskew.estimate(table, formula="y ~ 1", population=frame, id="id")
    mean = np.average(weighted["y"], weights=weighted["weight"])
    assert mean == pytest.approx(found.terms["Intercept"].value)


def test_a_cap_keeps_the_balance(table, frame):
    free = unskew.weights(table, population=frame, id="id")["weight"]
    capped = unskew.weights(table, population=frame, id="id", max_weight=2)["weight"]

    assert free.max() > 2.5
    assert capped.max() == pytest.approx(2)
    assert means(table, capped) == pytest.approx(means(frame))
    with pytest.raises(unskew.DataError, match="max_weight"):
        unskew.weights(table, population=frame, id="id", max_weight=1.05)


def test_a_surveys_own_weights_are_raked_further(table, frame):
    table = table.assign(weight=1 + 2 * table["ill"])
    weighted = unskew.weights(table, population=frame, id="id", weight="weight", adjust="region")

    factors = weighted["weight"] / table["weight"]
    assert factors.groupby(table["region"]).std().max() < 1e-9


@pytest.mark.parametrize("header", ["weight", "Weight"])
def test_a_variable_named_weight_is_kept_and_adjusted_for(table, frame, header, caplog):
    expected = unskew.weights(table, population=frame, id="id")["weight"]
    table, frame = (rows.rename(columns={"age": header}) for rows in (table, frame))
    weighted = unskew.weights(table, population=frame, id="id")

    assert weighted[list(table)].equals(table)
    np.testing.assert_allclose(weighted["sample_weight"], expected)
    assert "'sample_weight'" in caplog.text


@pytest.mark.parametrize("label", ["y", "ill"])
def test_a_random_sample_gives_the_label_its_corrected_mean(skewed, frame, random, label):
    files = {"population": frame, "random": random, "id": "id", "adjust": "age,region,sex"}
    weighted = unskew.weights(skewed, label=label, **files)
    found = unskew.estimate(skewed, formula=f"{label} ~ 1", **files).population

    mean = np.average(weighted[label], weights=weighted["weight"])
    assert mean == pytest.approx(found.mean.corrected.value)
    assert means(weighted, weighted["weight"]) == pytest.approx(means(frame))


def test_flagged_rows_stand_for_the_population_as_they_are(skewed, frame, random):
    both = pd.concat([random.assign(drawn=1), skewed.assign(drawn=0)], ignore_index=True)
    weighted = unskew.weights(both, population=frame, id="id", label="y", random_flag="drawn")

    assert weighted["id"].equals(both["id"])
    assert weighted.query("drawn == 1")["weight"].to_numpy() == pytest.approx(1)


def test_a_row_with_a_gap_gets_a_weight(table, frame):
    ages = table["age"].copy()
    table["age"] = ages.mask(np.arange(len(table)) % 5 == 0)
    weighted = unskew.weights(table, population=frame, id="id")
    assert np.average(ages, weights=weighted["weight"]) == pytest.approx(
        frame["age"].mean(), abs=0.5
    )
