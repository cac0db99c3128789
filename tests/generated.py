"""Small data sets for tests."""

from functools import cache

import numpy as np
import pandas as pd

from unskew.data.interactions import Interactions
from unskew.data.simulator import Simulation, simulate
from unskew.data.threshold import Threshold

ROLES = {"user": "user", "item": "item", "label": "label"}
SMALL = {
    "source": {"simulated": {"users": 120, "items": 80, "density": 0.2, "random_rows": 3000}},
    "task": "debiasing",
    "split": {"validation": 0.1, "test": 0.8},
    "seeds": [0, 1],
    "methods": ["naive", "pooled", "res-ips"],
    "settings": {"res-ips": {"rank": 4, "epochs": 20}},
}


@cache
def confounded(**changes):
    small = {"users": 120, "items": 80, "density": 0.25, "random_rows": 2000}
    return simulate(Simulation(**small | changes))


def frames(data):
    return [rows.to_frame()[list(ROLES)] for rows in (data.log, data.random)]


def ratings(users=80, items=50, share=0.4, seed=0):
    """Stars that follow user and item offsets and one taste."""
    rng = np.random.default_rng(seed)
    taste = np.outer(rng.normal(size=users), rng.normal(size=items))
    appeal = 3.3 + 0.7 * taste + rng.normal(0, 0.5, (users, 1)) + rng.normal(0, 0.7, items)
    user, item = (rng.random(appeal.shape) < share).nonzero()
    stars = (appeal[user, item] + rng.normal(0, 0.3, len(user))).round().clip(1, 5)
    ids = {"user": [f"u{n}" for n in user], "item": [f"{n:03}" for n in item]}
    return pd.DataFrame(ids | {"label": stars.astype(int)})


def interactions(rows, positive=None):
    frame = pd.DataFrame(rows, columns=list(ROLES))
    return Interactions.from_frame(frame, positive and Threshold.parse(positive))
