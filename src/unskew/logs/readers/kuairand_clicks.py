"""A third party's subset of KuaiRand-Pure: logged clicks, and random rows with both outcomes."""

from pathlib import Path

import numpy as np
import pandas as pd

from unskew.io.published import Published, plain_or_gzipped
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Observations

_URL = "https://github.com/LehengTHU/CF_Rec"
_FILES = "log.csv", "random.csv"


def _parse(folder: Path) -> Observations:
    """The subset numbers ids by first appearance, so low ones are popular. They are shuffled."""
    frames = [pd.read_csv(plain_or_gzipped(folder / name)) for name in _FILES]
    rows = pd.concat(frames, ignore_index=True).rename(columns={"click": "label"})
    rng = np.random.default_rng(0)
    for side in "user", "item":
        codes, ids = pd.factorize(rows[side], sort=True)
        rows[side] = rng.permutation(len(ids))[codes]
    n_logged = len(frames[0])
    return Observations(
        Interactions.from_frame(rows[:n_logged]), Interactions.from_frame(rows[n_logged:])
    )


KUAIRAND_CLICKS = Published(
    name="kuairand-clicks",
    url=_URL,
    credit="Gao and others, KuaiRand: An Unbiased Sequential Recommendation Dataset with Randomly "
    "Exposed Videos, CIKM 2022. This is a third party's subset of KuaiRand-Pure.",
    terms="CC BY-SA 4.0: credit the authors, and share what you derive under the same terms.",
    files=_FILES,
    counts={"logged rows": 501_398, "random rows": 589_636},
    parse=_parse,
    supplied_in="kuairand-clicks",
    how=f"Write them with the header user,item,click from data/KuaiRand of {_URL}. The log is its "
    "train and valid, with click 1. The random rows are test_ood, with 1, and test_neg, with 0.",
)
