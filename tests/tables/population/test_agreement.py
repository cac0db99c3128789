"""Files that contradict each other are refused, and those that only differ by selection are not."""

import numpy as np
import pandas as pd
import pytest

import unskew


def estimate(table, **keywords):
    return unskew.estimate(table, formula="y ~ 1", **keywords)


def cells_of(frame, columns=("region", "sex")):
    return frame.groupby(list(columns)).size().rename("n").reset_index()


@pytest.mark.parametrize("column", ["age", "y"])
@pytest.mark.parametrize("factor", [0.01, 40])
def test_a_random_sample_in_other_units(table, frame, random, column, factor):
    # With values down to zero the two ranges meet.
    table, frame, random = (rows.assign(age=rows["age"] - 20) for rows in (table, frame, random))
    random[column] *= factor

    with pytest.raises(unskew.DataError, match=rf"'{column}'.*units"):
        estimate(table.drop(columns="id"), population=frame.drop(columns="id"), random=random)
    with pytest.raises(unskew.DataError, match=rf"'{column}'.*units"):
        unskew.fit(table, id="id", label="y", random=random, method="corrected")


def test_a_small_change_of_unit_shows_against_the_population(table, frame, random):
    random["age"] *= 1.4

    with pytest.raises(unskew.DataError, match="differs from the population in 'age'"):
        estimate(table, population=frame, random=random, drop="id")


def test_other_values_for_the_same_ids(table, frame):
    with pytest.raises(unskew.DataError, match=r"same [\d,]+ ids, 'age'"):
        estimate(table, population=frame.assign(age=0.9 * frame["age"]), id="id")


def test_ids_that_two_files_share_by_chance_are_no_contradiction(table, frame):
    renumbered = frame.assign(id=frame["id"].to_numpy()[::-1])

    assert estimate(table, population=renumbered, id="id").population.kind == "sample"


def test_wrong_ids_do_not_fetch_other_cases_columns(table, frame, random):
    random = random[["age", "y"]].assign(id=frame["id"].head(len(random)))

    with pytest.raises(unskew.DataError, match="'age' differs for the same ids"):
        estimate(table, population=frame, random=random, id="id")


def test_a_frame_that_repeats_cases(table, frame):
    with pytest.raises(unskew.DataError, match="repeats an id in 900 rows"):
        estimate(table, population=pd.concat([frame, frame.head(900)]), id="id")


def test_a_survey_whose_weights_have_an_unfamiliar_name(table, frame):
    survey = frame.sample(800, random_state=0).assign(waga=lambda rows: 100 / rows["age"])

    with pytest.raises(unskew.ConfigError, match="'waga'"):
        estimate(table, population=survey, id="id")
    found = estimate(table, population=survey, id="id", population_is="sample")
    assert "no such header: waga" in str(found)


def test_a_model_does_not_ignore_the_random_samples_weights(table, random):
    with pytest.raises(unskew.DataError, match="weight='pw'"):
        unskew.fit(table, id="id", label="y", random=random.assign(pw=np.arange(200) % 3 + 1))


def test_cells_that_lack_some_of_the_tables(table, frame):
    cells = cells_of(frame).query("not (region == 'west' and sex == 'f')")

    with pytest.raises(unskew.DataError, match="lacks, such as region = west, sex = f"):
        estimate(table, population=cells, weight="n", id="id")


def test_cells_with_subtotals(table, frame):
    cells = pd.concat([cells_of(frame), cells_of(frame, ["region"])])

    with pytest.raises(unskew.DataError, match="subtotals"):
        estimate(table, population=cells, weight="n", id="id")


def test_a_follow_up_is_not_taken_for_everyone_where_only_shares_are_known(cases):
    answered = (cases["sex"] == "f") | (cases.index % 4 == 0)
    answered &= cases.index % 7 > 0
    cells = cells_of(cases).assign(n=lambda rows: rows["n"] / len(cases))
    follow_up = cases[~answered].sample(200, random_state=0)

    with pytest.raises(unskew.DataError, match="random_of='non-respondents'"):
        estimate(cases[answered], population=cells, random=follow_up, weight="n", id="id")
