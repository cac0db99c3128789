"""A generated shop, whose users stay in one aisle and walk along it."""

from functools import cache

import numpy as np
import pandas as pd

import unskew

IDS = {"user": "user", "item": "item"}
AISLES, SHELVES = 6, 20


def aisle(items):
    return pd.Series(items).str[0].to_numpy()


@cache
def visits(users=300, length=7, seed=0):
    """Each step goes one shelf on, or now and then to any shelf. Odd shelves are disliked."""
    rng = np.random.default_rng(seed)
    steps = np.where(
        rng.random((users, length)) < 0.7, 1, rng.integers(SHELVES, size=(users, length))
    )
    shelves = (rng.integers(SHELVES, size=(users, 1)) + steps.cumsum(1)).ravel() % SHELVES
    user = np.arange(users).repeat(length)
    rows = {
        "user": [f"u{n}" for n in user],
        "item": [
            f"{'abcdef'[n % AISLES]}{shelf:02}" for n, shelf in zip(user, shelves, strict=True)
        ],
        "time": rng.integers(50, size=users)[user] + np.tile(np.arange(length), users),
        "stars": 5 - 3 * (shelves % 2),
    }
    return pd.DataFrame(rows).drop_duplicates(["user", "item"], ignore_index=True)


def products():
    ids = sorted(set(visits()["item"]))
    return pd.DataFrame(
        {
            "sku": ids,
            "Title": [f"The {name}" for name in ids],
            "tags": [f"Aisle {name[0]}|Goods" for name in ids],
            "price": [int(name[1:]) for name in ids],
        }
    )


@cache
def fitted(method="auto"):
    return unskew.fit(visits(), **IDS, time="time", item_features=products(), method=method)
