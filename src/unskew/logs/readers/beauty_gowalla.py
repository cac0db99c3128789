"""Amazon Beauty and Gowalla, in the forms in which papers on top-N lists use them.

Both number their items by first appearance, which gives away what a user picks next. Each id is
therefore replaced by one drawn at random.
"""

from pathlib import Path

import numpy as np

from unskew.io.ids import as_ids
from unskew.io.published import Published, plain_or_gzipped
from unskew.io.text import content_of
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Observations

_NO_LICENCE = "The files carry no licence. Do not redistribute them."


def _lines(path: Path) -> list[bytes]:
    return [line for line in bytes(content_of(plain_or_gzipped(path))).splitlines() if line.strip()]


def _log(lines: list[bytes], **extras: np.ndarray) -> Observations:
    """From lines of a user's number and their items' numbers."""
    numbers = [np.array(line.split(), np.int64) for line in lines]
    users = np.concatenate([line[:1].repeat(len(line) - 1) for line in numbers])
    items = np.concatenate([line[1:] for line in numbers])
    if any(len(column) != len(items) for column in extras.values()):
        raise ValueError("the items and their times differ in number")
    rng = np.random.default_rng(0)
    who, what = (as_ids(rng.permutation(column.max() + 1)[column]) for column in (users, items))
    return Observations(Interactions(who, what, np.ones(len(users)), extras=extras))


def _beauty(folder: Path) -> Observations:
    """After a tab, each line has the seconds since the item before."""
    picks, gaps = zip(*(line.split(b"\t") for line in _lines(folder / "Beauty.txt")), strict=True)
    times = [np.array(line.split(), np.float64).cumsum() for line in gaps]
    return _log(list(picks), time=np.concatenate(times))


def _gowalla(folder: Path) -> Observations:
    train = _lines(folder / "train.txt")
    test = _lines(folder / "test.txt")
    sizes = [sum(len(line.split()) - 1 for line in lines) for lines in (train, test)]
    return _log(train + test, tested=np.repeat([0.0, 1.0], sizes))


BEAUTY = Published(
    name="amazon-beauty",
    url="https://github.com/AraVio/TimeWeaver",
    credit="McAuley and others, Image-based Recommendations on Styles and Substitutes, SIGIR 2015.",
    terms=_NO_LICENCE,
    files=("Beauty.txt",),
    counts={"logged rows": 198_502, "users": 22_363, "items": 12_101},
    parse=_beauty,
    supplied_in="amazon-beauty",
    how="It is data/Beauty.txt in that repository.",
)
GOWALLA = Published(
    name="gowalla",
    url="https://github.com/gusye1234/LightGCN-PyTorch",
    credit="Cho, Myers and Leskovec, Friendship and Mobility, KDD 2011. The split is that of Wang "
    "and others, Neural Graph Collaborative Filtering, SIGIR 2019.",
    terms=_NO_LICENCE,
    files=("train.txt", "test.txt"),
    counts={"logged rows": 1_027_370, "users": 29_858, "items": 40_981},
    parse=_gowalla,
    supplied_in="gowalla",
    how="They are in that repository's data/gowalla.",
)
