"""Uniform negative sampling, for a log that records only positives."""

from dataclasses import replace

import numpy as np
import pandas as pd

from unskew.logs.data.interactions import Interactions
from unskew.logs.data.vocabulary import Vocabulary


def with_negatives(
    positives: Interactions, per_positive: int, known: Interactions, seed: int
) -> Interactions:
    """Add rows labelled 0 that pair each row's user with items drawn uniformly from `known`.

    A draw that hits a pair of `known` is dropped, so a few rows get fewer.
    """
    items = Vocabulary.of(known.items).ids
    # Sorted by user, so that the draws do not depend on the order of the rows.
    by_user = np.argsort(Vocabulary.of(positives.users).encode(positives.users))
    users = positives.users[by_user].repeat(per_positive)
    draws = np.random.default_rng(seed).integers(len(items), size=len(users))
    negatives = replace(
        positives,
        users=users,
        items=pd.Categorical.from_codes(draws, items),
        labels=np.zeros(len(users)),
        extras={name: np.full(len(users), np.nan) for name in positives.extras},
    )
    is_known = pd.Series(negatives.pair_keys()).isin(known.pair_keys()).to_numpy()
    return positives + negatives[~is_known]
