"""Generated shops whose customers buy again, look before they buy, and go by titles."""

from functools import cache

import numpy as np
import pandas as pd

import unskew

ROLES = {"user": "user", "item": "item", "time": "day"}
EVENTS = ROLES | {"label": "event", "positive": "purchase"}
THEMES = "garden", "kitchen", "nursery", "office", "party", "travel"
N_ITEMS = 90


def theme(items):
    return np.array([THEMES[int(item[1:]) % len(THEMES)] for item in items])


@cache
def baskets(users=150, visits=5, seed=0):
    """Items below i30 are staples, which their buyers want again. No one wants the rest twice."""
    rng = np.random.default_rng(seed)
    rows = []
    for user in range(users):
        liked = np.arange(user % len(THEMES), N_ITEMS, len(THEMES))
        staples = rng.choice(liked[liked < 30], 2, replace=False)
        durables = rng.permutation(liked[liked >= 30])
        for visit, day in enumerate(np.sort(rng.choice(300, visits, replace=False))):
            bought = [*staples[rng.random(2) < 0.7], *durables[2 * visit : 2 * visit + 2]]
            rows += [(f"u{user}", f"i{item:02}", day) for item in bought]
    return pd.DataFrame(rows, columns=list(ROLES.values()))


def last_basket_out(log):
    is_last = log["day"] == log.groupby("user")["day"].transform("max")
    return log[~is_last], log[is_last]


@cache
def funnel(users=150, visits=4, seed=0):
    """A visit views three items, one of which goes in the cart, and is bought the next day."""
    rng = np.random.default_rng(seed)
    rows = []
    for user in range(users):
        for visit, items in enumerate(rng.permutation(N_ITEMS)[: 3 * visits].reshape(-1, 3)):
            steps = [(item, 0, "view") for item in items[1:]]
            steps += [(items[0], 0, "cart"), (items[0], 1, "purchase")]
            rows += [(f"u{user}", f"i{i:02}", 10 * visit + day, kind) for i, day, kind in steps]
    return pd.DataFrame(rows, columns=[*ROLES.values(), "event"])


def titles(n_items=N_ITEMS):
    ids = [f"i{item:02}" for item in range(n_items)]
    return pd.DataFrame(
        {
            "item": ids,
            "title": [f"Fine {name} set model{n}" for n, name in enumerate(theme(ids))],
            "brand": [f"b{item % 7}" for item in range(n_items)],
        }
    )


@cache
def shop(method="auto"):
    train, _ = last_basket_out(baskets())
    return unskew.fit(train, **ROLES, item_features=titles(), method=method)
