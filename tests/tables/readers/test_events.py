"""Events with no value, no time, or a time outside the stay, as MEDS has them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import unskew
from support.generated import EVENTS, stays
from unskew.kinds.readers import read_given
from unskew.tables.readers.panel_file import read_alike

nan, ADMITTED = np.nan, pd.Timestamp("2024-05-01")
MEDS = {"id": "subject_id", "time": "time", "variable": "code", "value": "numeric_value"}
MEDS |= {"label": "boolean_value"}
YEAR = 24 * 365.25
LINES = [
    (1, None, "GENDER//F", None, None),
    (1, -50 * YEAR, "MEDS_BIRTH", None, None),
    (1, -9 * YEAR, "DIAGNOSIS//A", None, None),
    (1, -2, "ADMISSION//URGENT", None, None),
    (1, 0, "PULSE", 70, None),
    (1, 3, "PULSE", 80, None),
    (1, 3, "DIAGNOSIS//A", None, None),
    (1, 3, "DIAGNOSIS//A", None, None),
    (1, 3, "CULTURE", None, "positive"),
    (1, 4, "MEDS_DEATH", None, None),
    (2, 100 - 20 * YEAR, "MEDS_BIRTH", None, None),
    (2, 100, "PULSE", 60, None),
    (2, 104, "PULSE", 65, None),
]
LABELS = pd.DataFrame({"subject_id": [1, 2], "boolean_value": [True, False]})


def at(hours):
    return ADMITTED + pd.to_timedelta(pd.Series(hours, dtype=float), unit="h")


def lines():
    table = pd.DataFrame(
        LINES, columns=["subject_id", "time", "code", "numeric_value", "text_value"]
    )
    return table.assign(time=at(table["time"]))


def courses(panel):
    return {v.name: panel.values[..., at] for at, v in enumerate(panel.layout.variables)}


def read(events, outcomes=LABELS, **roles):
    return read_given(events, MEDS | {"outcomes": outcomes, "steps": 2} | roles)


@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
def test_meds_is_read_as_its_specification_describes(suffix, tmp_path):
    for folder in "data/train", "metadata":
        (tmp_path / folder).mkdir(parents=True)
    getattr(lines(), f"to_{suffix[1:]}")(tmp_path / f"data/train/0{suffix}", index=False)
    splits = pd.DataFrame({"subject_id": [1, 2], "split": ["train", "held_out"]})
    splits.to_parquet(tmp_path / "metadata/subject_splits.parquet")
    reading = read(tmp_path, until=4)
    expected = {
        "CULTURE": [[nan, 0], [nan, nan]],
        "MEDS_BIRTH": [[50, nan], [20, nan]],
        "PULSE": [[70, 80], [60, 65]],
        "ADMISSION//URGENT": [[1, 1], [0, 0]],
        "DIAGNOSIS//A": [[1, 3], [0, 0]],
        "GENDER//F": [[1, nan], [0, nan]],
    }
    np.testing.assert_equal(courses(reading.data), {k: np.float32(v) for k, v in expected.items()})
    assert reading.data.rows["tests"].tolist() == [False, True]
    assert reading.account().summary["rows"]["kept"] == {"readings": len(LINES) - 1, "cases": 2}
    assert_array_equal(read_alike(tmp_path, reading.data.layout).values, reading.data.values)
    assert unskew.check(tmp_path, outcomes=LABELS).summary["proposed_roles"] == MEDS
    assert read(tmp_path, steps=None).data.layout.grid.steps == 3  # hours 0, 3 and 4


def test_each_label_sees_only_the_events_up_to_its_prediction_time(caplog):
    labels = pd.DataFrame({"subject_id": [1, 1, 2], "prediction_time": at([2, 3, 103])})
    panel = read(lines(), labels := labels.assign(boolean_value=[False, True, False])).data
    assert_array_equal(courses(panel)["PULSE"], [[70, nan], [70, 80], [60, nan]])
    assert_array_equal(courses(panel)["DIAGNOSIS//A"][:, -1], [1, 3, 0])
    assert panel.rows["group"].tolist() == ["1", "1", "2"]
    assert_array_equal(read_alike(lines(), panel.layout, True, labels).values, panel.values)
    assert len(read_alike(lines(), panel.layout)) == 2
    assert "leave out any that came later" in caplog.text


@pytest.mark.parametrize("start", ["admission", "admitted"])
def test_the_window_starts_where_the_user_says(start):
    events = lines().assign(admitted=lambda rows: at(rows["subject_id"].map({1: -2})))
    panel = read(events, until=4, start=start).data
    assert_array_equal(courses(panel)["PULSE"], [[nan, 70], [60, 65]])
    assert_array_equal(read_alike(events, panel.layout).values, panel.values)
    with pytest.raises(unskew.DataError, match="no variable or column 'discharge'"):
        read(events, start="discharge")


def test_an_id_with_no_known_event_is_not_taken_to_have_none():
    layout = read(lines()).data.layout
    assert np.isnan(read_alike(lines()[4:5].assign(code="NEW"), layout).values).all()


def test_events_with_no_value_column_predict_by_their_count():
    rng = np.random.default_rng(0)
    died = rng.integers(2, size=80)
    stay = np.repeat(np.arange(80), 1 + 3 * died)
    events = pd.DataFrame({"stay": stay, "hour": 0, "name": "transfusion", "died": died[stay]})
    quick = {"method": "boosting", "settings": {"trees": 30, "penalty": 1}}
    scores = unskew.fit(events, **EVENTS | {"value": None}, **quick).predict(events)["score"]
    assert scores[died == 1].min() > scores[died == 0].max()


@pytest.mark.parametrize("as_text", [slice(0), slice(None, None, 3)])
def test_a_spreadsheets_serial_dates_are_dates(as_text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    events, outcomes = stays(30)
    dates = at(events["hour"] + 100 * events["stay"])
    serials = ((dates - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)).round(6).astype(object)
    serials[as_text] = dates.astype(str)[as_text]
    events.assign(hour=serials).to_csv(Path("events.csv"), index=False)
    roles = EVENTS | {"outcomes": outcomes, "until": 5}
    clean = read_given(events.assign(hour=dates), roles).data
    assert_array_equal(read_given("events.csv", roles).data.values, clean.values)
    assert_array_equal(
        read_alike("events.csv", clean.layout).values,
        read_alike(events.assign(hour=dates), clean.layout).values,
    )
