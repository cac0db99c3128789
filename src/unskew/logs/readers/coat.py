"""Coat: shoppers rated 24 coats of their own choice, then 16 drawn at random."""

from pathlib import Path

import numpy as np
import pandas as pd

from unskew.io.ids import as_ids
from unskew.io.published import Published
from unskew.logs.data.features import Features
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import LogMetadata, Observations
from unskew.logs.readers.triples import check_stars


def _ratings(path: Path) -> Interactions:
    stars = np.loadtxt(path, ndmin=2)
    users, items = stars.nonzero()  # in these files a zero means "not rated"
    return Interactions(as_ids(users), as_ids(items), stars[users, items])


def _features(folder: Path, side: str) -> Features:
    table = np.loadtxt(folder / f"user_item_features/{side}_features.ascii", ndmin=2)
    names = (folder / f"user_item_features/{side}_features_map.txt").read_text().splitlines()
    return Features.encode(as_ids(np.arange(len(table))), pd.DataFrame(table, columns=names))


def _parse(folder: Path) -> Observations:
    log = _ratings(folder / "train.ascii")
    random = _ratings(folder / "test.ascii")
    users = _features(folder, "user")
    items = _features(folder, "item")
    return check_stars(
        Observations(log, random, LogMetadata(user_features=users, item_features=items))
    )


COAT = Published(
    name="coat",
    url="https://www.cs.cornell.edu/~schnabts/mnar/coat.zip",
    credit="Schnabel, Swaminathan, Singh, Chandak and Joachims, Recommendations as Treatments: "
    "Debiasing Learning and Evaluation, ICML 2016.",
    terms="The files carry no licence. It is reported to be CC BY-NC 4.0 (credit the authors; "
    "no commercial use); confirm that at https://www.cs.cornell.edu/~schnabts/mnar/",
    files=(
        "README.txt",
        "train.ascii",
        "test.ascii",
        "user_item_features/user_features.ascii",
        "user_item_features/user_features_map.txt",
        "user_item_features/item_features.ascii",
        "user_item_features/item_features_map.txt",
    ),
    counts={"logged rows": 6960, "random rows": 4640, "users": 290, "items": 300},
    parse=_parse,
)
