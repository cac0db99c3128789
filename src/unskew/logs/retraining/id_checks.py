"""Check that new rows use the ids that the champion knows.

Some logs meet new ids all day and others hardly ever. So the baseline is a backtest: the latest
known rows, set against those before them.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from unskew.core.retrainable import Fault
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary
from unskew.stats.shift import SIGNIFICANT_Z, binomial_z

_MOST_UNKNOWN = {"user": 0.8, "item": 0.5}
"""The share of unknown ids that always passes. A campaign can bring many new users at once."""
_LEAST_RISE = 0.45
"""How far that share must also exceed the backtest's."""
_MOST_RESPELT = 0.03
_FEWEST_RESPELT = 5
_FEWEST_FOR_POPULARITY = 200
_LEAST_SKEW = 0.1
"""How far above the median a row's item must usually rank, for popularity to be tested."""
_MOST_SKEW_LOST = 0.75


def id_faults(
    side: str,
    vocabulary: Vocabulary,
    known: pd.Categorical,
    batch: pd.Categorical,
    subject: str,
    fewest_ids: int,
) -> Iterator[Fault]:
    """Yield the faults of a batch's ids. `known` has the ids of the champion's rows, in order."""
    ids = Vocabulary.of(batch).ids
    unknown = ids[~ids.isin(vocabulary.ids)]
    remedy = f"Check whether the {side} ids were recoded."
    respelt = _count_respelt(unknown, vocabulary.ids)
    if respelt >= max(_FEWEST_RESPELT, _MOST_RESPELT * len(ids)):
        yield Fault(
            "unknown_ids",
            f"{respelt:,} unknown {side} ids in {subject} differ from known ones only in letter "
            "case, punctuation or zeros.",
            remedy,
        )
        return
    if len(known) < 2:
        return

    size = min(len(batch), len(known) // 2)
    earlier = known[:-size]
    latest = known[-size:]
    latest_ids = Vocabulary.of(latest).ids
    new_in_backtest = np.sum(~latest_ids.isin(Vocabulary.of(earlier).ids))
    expected = (new_in_backtest + 0.5) / (len(latest_ids) + 1)  # Jeffreys' prior
    share = len(unknown) / len(ids)
    is_large = share > max(_MOST_UNKNOWN[side], expected + _LEAST_RISE)
    if is_large and len(unknown) >= fewest_ids:
        effective_size = 1 / (1 / len(ids) + 1 / len(latest_ids))
        if binomial_z(share, expected, effective_size) > SIGNIFICANT_Z:
            yield Fault(
                "unknown_ids",
                f"{share:.0%} of the {side} ids in {subject} are unknown to the champion, where "
                f"{expected:.0%} is usual.",
                remedy,
            )
    elif side == "item" and _ignores_popularity(earlier, latest, known, batch):
        yield Fault(
            "ids_shuffled",
            f"The items of {subject} are known, but the popular ones are no longer popular.",
            remedy,
        )


def _count_respelt(unknown: pd.Index, known: pd.Index) -> int:
    """Count the unknown ids that are another spelling of a known one, as 7.0 or 007 is of 7."""
    if len(unknown) < _FEWEST_RESPELT:
        return 0
    plain = _plain_spelling(known)
    # Where known ids differ by no more than that, as base 64 ones may, so may new ones.
    if plain.duplicated().mean() > 0.2:
        return 0
    return int(_plain_spelling(unknown).isin(plain).sum())


def _plain_spelling(ids: pd.Index) -> pd.Index:
    text = ids.str.casefold().str.replace(r"\.0+$", "", regex=True)
    text = text.str.replace(r"(?<![\d.])0+(?=\d)", "", regex=True)
    # A mark between two digits stays, since 1-12 and 11-2 are two ids.
    return text.str.replace(r"(?<!\d)[\W_]|[\W_](?!\d)", "", regex=True)


def _ignores_popularity(
    earlier: pd.Categorical, latest: pd.Categorical, known: pd.Categorical, batch: pd.Categorical
) -> bool:
    """Detect renumbered ids, which are all known but fall evenly on the old catalogue."""
    backtest_ranks = _popularity_ranks(earlier, latest)
    batch_ranks = _popularity_ranks(known, batch)
    if min(len(backtest_ranks), len(batch_ranks)) < _FEWEST_FOR_POPULARITY:
        return False
    expected_skew = backtest_ranks.mean() - 0.5
    skew = batch_ranks.mean() - 0.5
    return bool(expected_skew > _LEAST_SKEW and skew < (1 - _MOST_SKEW_LOST) * expected_skew)


def _popularity_ranks(past: pd.Categorical, rows: pd.Categorical) -> np.ndarray:
    """For each row whose item has a past, the share of items that were less popular."""
    items = Vocabulary.of(past)
    ranks = (pd.Series(np.bincount(items.encode(past))).rank().to_numpy() - 0.5) / len(items)
    positions = items.encode(rows)
    return ranks[positions[positions != UNKNOWN]]
