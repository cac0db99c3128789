"""Check that the log and the random sample describe the same users and items."""

import numpy as np

from unskew.errors import DataError
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary

_FEWEST_EXPECTED = 20
_SMALLEST_SHARE = 0.02


def require_shared_ids(log: Interactions, random: Interactions) -> None:
    """Refuse a random sample that shares no user, or no item, with the log."""
    sides = ("user", log.users, random.users), ("item", log.items, random.items)
    for side, log_ids, random_ids in sides:
        if (Vocabulary.of(log_ids).encode(random_ids) == UNKNOWN).all():
            raise DataError(
                f"The log and the random sample share no {side} ids (such as {log_ids[0]!r} and "
                f"{random_ids[0]!r}). Check that both use the same ids and column order."
            )


def overlap_warning(log: Interactions, random: Interactions) -> str | None:
    """Return a warning if almost no logged row is in the sample's block of users × items."""
    users = Vocabulary.of(random.users)
    items = Vocabulary.of(random.items)
    inside = np.sum((users.encode(log.users) != UNKNOWN) & (items.encode(log.items) != UNKNOWN))
    density = len(log) / (len(Vocabulary.of(log.users)) * len(Vocabulary.of(log.items)))
    expected = density * len(users) * len(items)
    if expected < _FEWEST_EXPECTED or inside > _SMALLEST_SHARE * expected:
        return None
    return (
        f"The log and the random sample do not overlap: {inside:,} logged rows fall in the "
        f"sample's block of {len(users):,} users and {len(items):,} items, where the log's density "
        f"would put {expected:,.0f}. No weighting can reach pairs that are never logged, so "
        "results on this sample test how rankings transfer and support no claim about debiasing."
    )
