"""What the Medical Event Data Standard adds to a table of events."""

import numpy as np
import pandas as pd

from unskew.io import Column, Source, read_table
from unskew.io.folders import meds_root
from unskew.io.ids import places_in

BIRTH = "meds_birth"
DEATH = "meds_death"
"""The keys of its two special codes."""
PREDICTION_TIME: dict[str, Column] = {"prediction time": "prediction_time"}
"""In a file of labels: events up to and including this time may be used."""
HOURS_A_YEAR = 24 * 365.25


def text_column(value: Column | None) -> dict[str, Column]:
    """A value that is no number lies in a column of its own."""
    return {"text": "text_value"} if value == "numeric_value" else {}


def held_out(source: Source, ids: pd.Series) -> np.ndarray | None:
    """Which of these subjects the data set keeps for the final test, if it says."""
    root = meds_root(source)
    if root is None or not (path := root / "metadata/subject_splits.parquet").is_file():
        return None
    splits = read_table(path, {"id": "subject_id", "group": "split"})
    subjects = pd.Index(np.asarray(splits.ids("id"))[splits.ids("group") == "held_out"]).unique()
    tests = places_in(subjects, pd.Index(ids)) >= 0
    return tests if 0 < tests.sum() < len(tests) else None
