"""Fits that must come out the same by every route."""

import numpy as np
import pandas as pd

PAIRS = {"user": "user", "item": "item"}
RATED = PAIRS | {"label": "label"}
BAYES = {"method": "bayes", "settings": {"sweeps": 10, "rank": 3, "components": 4}}
ALS = {
    "method": "als",
    "settings": {"rank": 8, "sweeps": 3, "penalty": 2, "unobserved": 0.2, "emphasis": 1},
}
RANDOM = pd.DataFrame({"user": np.arange(210).repeat(2), "item": np.arange(420) * 7 % 83}).assign(
    label=np.random.default_rng(1).integers(1, 6, 420)
)
"""It has users and items that the log lacks."""
FEATURES = pd.DataFrame(
    {"item": np.arange(90), "kind": np.arange(90) % 4, "size": np.arange(90) % 7}
)

FITS = {
    "grades": RATED | BAYES,
    "numbers": RATED
    | BAYES
    | {"repeats": "mean", "settings": BAYES["settings"] | {"likelihood": "gaussian"}},
    "positives": PAIRS | BAYES,
    "random": RATED | BAYES | {"positive": ">=4", "random": RANDOM, "item_features": FEATURES},
    "als": PAIRS | ALS,
    "searched als": RATED
    | {
        "positive": ">=4",
        "time": "day",
        "weight": "plays",
        "method": "als",
        "settings": {"rank": 8, "sweeps": 2},
    },
}


def assert_alike(one, other, log):
    pairs = pd.concat([log[::7], log[:50].assign(user="nobody")])
    ours, theirs = one.predict(pairs)["score"], other.predict(pairs)["score"]
    assert np.abs(ours - theirs).max() < 0.002 * theirs.std()
    assert (one._parts.scores.seen != other._parts.scores.seen).nnz == 0
