"""Small data sets for tests."""

from functools import cache

import numpy as np
import pandas as pd

from unskew.io.threshold import Threshold
from unskew.logs.data.interactions import Interactions
from unskew.logs.simulators.confounded import Simulation, simulate

ROLES = {"user": "user", "item": "item", "label": "label"}
TABLE = {"id": "visit", "label": "died"}
EVENTS = {"id": "stay", "time": "hour", "variable": "name", "value": "value", "label": "died"}
PENALTIES = {"penalty": 3, "offset_penalty": 2}  # given, so that no time goes on a search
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
    latent = 3.3 + 0.7 * taste + rng.normal(0, 0.5, (users, 1)) + rng.normal(0, 0.7, items)
    user, item = (rng.random(latent.shape) < share).nonzero()
    stars = (latent[user, item] + rng.normal(0, 0.3, len(user))).round().clip(1, 5)
    ids = {"user": [f"u{n}" for n in user], "item": [f"{n:03}" for n in item]}
    return pd.DataFrame(ids | {"label": stars.astype(int)})


def interactions(rows, positive=None):
    frame = pd.DataFrame(rows, columns=list(ROLES))
    return Interactions.from_frame(frame, positive and Threshold.parse(positive))


def patients(rows=400, seed=0):
    """A clinical table with gaps. Death follows age, lactate and the ward."""
    rng = np.random.default_rng(seed)
    age, lactate = rng.integers(20, 90, rows), rng.gamma(2, 1, rows).round(2)
    ward = rng.choice(["cardiac", "general", "surgical"], rows)
    risk = (age - 55) / 12 + (lactate - 2) + 1.5 * (ward == "cardiac") - 1.2
    table = pd.DataFrame(
        {
            "age": age,
            "lactate": lactate,
            "sodium": (140 + (age - 55) / 6 + rng.normal(0, 0.5, rows)).round(1),
            "excess": rng.integers(-5, 6, rows),
            "smoker": rng.integers(2, size=rows),
            "ward": ward,
        }
    )
    table = table.mask(rng.random(table.shape) < 0.15)
    table.insert(0, "visit", [f"{n:04}" for n in range(rows)])
    return table.assign(died=(rng.logistic(size=rows) < risk).astype(int))


def stays(count=240, seed=0):
    """Events and outcomes. The pulse of those who die rises."""
    rng = np.random.default_rng(seed)
    died, stay = rng.integers(2, size=count), rng.integers(count, size=12 * count)
    hour, name = rng.integers(8, size=len(stay)), rng.choice(["pulse", "sodium"], len(stay))
    value = np.where(name == "pulse", 80 + 2 * hour * died[stay], 140) + rng.normal(0, 4, len(stay))
    readings = pd.DataFrame({"stay": stay, "hour": hour, "name": name, "value": value.round(1)})
    ages = {"stay": range(count), "hour": 0, "name": "age", "value": rng.integers(20, 90, count)}
    outcomes = pd.DataFrame({"stay": range(count), "died": died})
    return pd.concat([pd.DataFrame(ages), readings], ignore_index=True), outcomes


def population(rows, seed=0, kind="binary"):
    """Cases whose label `y` follows `a`, `b` and `site`. `own` is another model's score."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 3)).round(2), columns=["a", "b", "noise"])
    table["site"] = rng.choice(["north", "south", "east"], rows)
    unrecorded = rng.normal(size=rows)
    risk = table["a"] + 0.5 * table["b"] + (table["site"] == "east") + unrecorded
    latent = risk + rng.logistic(0, 0.6, rows)
    labels = {
        "binary": (latent > 0.8).astype(int),
        "number": (150 + 10 * latent).round(),
        "classes": np.array(["low", "mid", "top"])[np.digitize(latent, [-0.5, 1.2])],
    }
    ids = np.arange(rows) + seed * 100_000
    return table.assign(id=ids, y=labels[kind], own=(table["a"] + unrecorded).round(2))


def self_selected_stars(continuous=False, seed=0):
    """People rate what they like. Returns the log, a random sample, and all other pairs."""
    rng = np.random.default_rng(seed)
    users, items = np.indices((200, 60)).reshape(2, -1)
    taste = rng.normal(0, 0.5, 200)[users] + rng.normal(0, 0.5, 60)[items]
    stars = 2.6 + taste + rng.normal(0, 0.8, len(users))
    if not continuous:
        stars = stars.round().clip(1, 5)
    rows = pd.DataFrame({"user": users, "item": items, "label": stars})
    rows["time"] = rng.integers(1000, size=len(rows))
    is_logged = rng.random(len(rows)) < 0.02 * 2.5 ** stars.clip(1, 5) / 4
    is_random = rng.random(len(rows)) < 0.08
    log = pd.concat([rows[is_logged], rows[is_logged][:50]])  # some are rated twice
    return log, rows[is_random], rows[~is_logged & ~is_random]
