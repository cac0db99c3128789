"""The layout that many published logs share: a user, an item and a label in each row."""

from pathlib import Path

import pandas as pd

from unskew.io.published import plain_or_gzipped
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Observations


def triples(path: Path, **layout: object) -> Interactions:
    """Whole-number user and item ids and a label, in this order."""
    frame = pd.read_csv(plain_or_gzipped(path), **layout)
    if frame.shape[1] != 3 or frame.empty or frame.isna().any(axis=None):
        raise ValueError(f"{path.name} must have a user, an item and a label in every row")
    frame = frame.set_axis(["user", "item", "label"], axis=1)
    return Interactions.from_frame(frame.astype({"user": "int64", "item": "int64"}))


def check_stars(data: Observations) -> Observations:
    for rows in data.parts().values():
        if not ((rows.labels >= 1) & (rows.labels <= 5)).all():
            raise ValueError("some ratings are not between 1 and 5")
    return data
