"""Small worlds of impressions, and their truths."""

import numpy as np
import pandas as pd
from scipy.special import expit

from unskew.logs.simulators.impressions import ImpressionSimulation, World

ROLES = {"user": "user", "item": "item", "label": "click"}
LOGGED = ROLES | {"propensity": "propensity", "position": "position"}
FLAGS = "--user user --item item --label click --propensity propensity --position position"
CONTEXT = ["device", "hour"]
QUICK = {"method": "bayes", "settings": {"sweeps": 30, "rank": 4}}
_DEVICES = {"desktop": 0, "phone": 1, "tablet": 2}


def world(**changes):
    usual = {"users": 100, "items": 20, "slots": 3, "spread": 0.2, "exploration": 0.3}
    return World.of(ImpressionSimulation(**usual | changes))


def relevance(world, rows):
    users, items = (rows[name].astype(int).to_numpy() for name in ("user", "item"))
    devices, hours = rows["device"].map(_DEVICES).astype(int), rows["hour"].astype(int)
    return expit(world.logits[users, items] + world.context_effects[devices, hours, items])


def every_pair(world):
    users, items = np.indices(world.logits.shape).reshape(2, -1)
    return pd.DataFrame({"user": users, "item": items})


def lists_by(scores, k=3):
    """In the layout of `recommend`."""
    users, ranks = np.indices((len(scores), k)).reshape(2, -1)
    items = (-scores).argsort(1)[:, :k].ravel()
    return pd.DataFrame({"user": users, "rank": ranks + 1, "item": items})


def value_of(world, lists):
    looked = world.examination[lists["rank"] - 1]
    return np.mean(looked * world.relevance[lists["user"], lists["item"]])
