"""`evaluate --lists` on files that other programs wrote."""

import numpy as np
import pandas as pd
import pytest

import unskew
from unskew.errors import DataError

IDS = {"user": "user", "item": "item"}
USERS = 150
ITEMS = 120
K = 10
RNG = np.random.default_rng(0)
TASTE = RNG.normal(size=(USERS, ITEMS)) * 2 + RNG.normal(size=ITEMS)


def top(scores, k=K):
    users, ranks = np.indices((len(scores), k)).reshape(2, -1)
    items = (-scores).argsort(1)[:, :k].ravel()
    columns = {"user": users, "item": items, "rank": ranks + 1, "score": scores[users, items]}
    return pd.DataFrame(columns)


PICKS = top(TASTE + RNG.gumbel(size=TASTE.shape), 12).sample(frac=1, random_state=0)
TEST = PICKS[list(IDS)][:500]
LOG = PICKS[list(IDS)][500:]
LISTS = top(TASTE)
OTHER = top(RNG.normal(size=TASTE.shape))
STACKED = pd.concat([LISTS.assign(algorithm="als"), OTHER.assign(algorithm="knn")])
BARE = LISTS[list(IDS)]


def ndcg(lists, test=TEST, log=None):
    return unskew.evaluate(test, **IDS, lists=lists, log=log)["catalogue_ndcg_10"].value


def shuffled(rows):
    return rows.sample(frac=1, random_state=1)


CLEAR = {
    "shuffled": shuffled(LISTS),
    "ranks from 0": LISTS.assign(rank=LISTS["rank"] - 1),
    "scores alone": shuffled(LISTS.drop(columns="rank")),
    "sorted, with some equal scores": BARE.assign(score=LISTS["score"].round(1)),
    "a tie that moves no hit": shuffled(BARE.assign(score=LISTS["score"].round(3))),
    "in order": BARE,
    "with titles": BARE.assign(title="No. " + BARE["item"].astype(str)),
    "numbered under another name": BARE.assign(position=LISTS["rank"]),
    "scored under another name": BARE.assign(prediction=LISTS["score"]),
    "re-ranked": LISTS.assign(score=LISTS["score"] + RNG.normal(size=len(LISTS))),
    "a blend": LISTS.assign(model=RNG.choice(["als", "knn"], len(LISTS))),
    "the same list twice": pd.concat([LISTS, LISTS[:K]]),
    "with nested cells": BARE.assign(genres=[["a", "b"]] * len(BARE)),
}


@pytest.mark.parametrize("layout", CLEAR)
def test_a_clear_order_gives_the_same_figure(layout):
    assert ndcg(CLEAR[layout]) == pytest.approx(ndcg(LISTS), rel=1e-3)


IN_DOUBT = {
    "two algorithms": (STACKED, "column 'algorithm', such as 'als' and 'knn'"),
    "two days": (STACKED.rename(columns={"algorithm": "day"}), "column 'day'"),
    "two algorithms, scored": (STACKED.drop(columns="rank"), "column 'algorithm'"),
    "two algorithms, unnamed": (STACKED.drop(columns="algorithm"), "two items of rank 1"),
    "tied ranks": (LISTS.assign(rank=LISTS["rank"].clip(upper=8)), "two items of rank 8"),
    "skipped ranks": (LISTS[LISTS["rank"] != 2], "rank 3 where 2 is due"),
    "scores as ranks": (LISTS.assign(rank=LISTS["score"]), "is due"),
    "padding": (LISTS.assign(item=LISTS["item"].where(LISTS["rank"] < 9, -1)), "'-1' twice"),
    "rank against score": (LISTS.assign(rank=K + 1 - LISTS["rank"]), "`score` rises"),
    "equal scores": (BARE.assign(score=1), "equal scores"),
    "coarse scores": (shuffled(BARE.assign(score=LISTS["score"].round())), "equal scores"),
    "an unknown order": (shuffled(BARE.assign(pred=LISTS["score"])), "do not follow 'pred'"),
    "a second order": (
        BARE.assign(score=LISTS["score"], position=K + 1 - LISTS["rank"]),
        "'position' numbers each list in another order",
    ),
    "no order": (shuffled(BARE), "not together"),
    "an order that sorting lost": (BARE.sort_values(list(IDS)), "sorted by item id"),
}


@pytest.mark.parametrize("layout", IN_DOUBT)
def test_an_order_in_doubt_is_refused(layout):
    lists, cause = IN_DOUBT[layout]
    with pytest.raises(DataError, match=cause):
        ndcg(lists)


NAMINGS = {
    "words": lambda positions: "id" + positions.astype(str),
    "from 1": lambda positions: positions + 1,
    "sparse": lambda positions: 7 * positions + 3,
}


@pytest.mark.parametrize("log", [LOG, None], ids=["with a log", "without"])
@pytest.mark.parametrize("naming", NAMINGS)
@pytest.mark.parametrize("role", IDS)
def test_matrix_positions_are_not_taken_for_ids(role, naming, log):
    def named(rows):
        return None if rows is None else rows.assign(**{role: NAMINGS[naming](rows[role])})

    with pytest.raises(DataError, match=f"{role}.* matrix positions"):
        ndcg(LISTS, named(TEST), named(log))
    assert ndcg(named(LISTS), named(TEST), named(log)) == pytest.approx(ndcg(LISTS))


@pytest.mark.parametrize("role", IDS)
def test_positions_in_order_of_appearance_are_told_by_their_hits(role):
    positions = pd.Index(pd.concat([LOG, TEST])[role].unique()).get_indexer(LISTS[role])
    with pytest.raises(DataError, match="in order of appearance"):
        ndcg(LISTS.assign(**{role: positions})[positions >= 0].pipe(renumbered), log=LOG)


def renumbered(lists):
    return lists.assign(rank=lists.groupby("user").cumcount() + 1)


@pytest.mark.parametrize("seed", range(1, 6))
def test_poor_lists_and_few_test_rows_are_not_refused(seed):
    rng = np.random.default_rng(seed)
    few = TEST.sample(40, random_state=seed)
    for scores in rng.normal(size=TASTE.shape), np.tile(rng.normal(size=ITEMS), (USERS, 1)), -TASTE:
        assert ndcg(top(scores), few) < 0.2
        assert ndcg(top(scores), TEST, LOG) < 0.2
