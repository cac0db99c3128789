"""Lists for a shop: the next basket, and items that training never saw."""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

import unskew
from benchmarks.lists import IDS, folder_of, log_of, without_last_fifth
from benchmarks.measure import Row
from unskew.io.download import fetch
from unskew.kinds.readers import published
from unskew.ops.workspace import find_workspace

_WITHHELD_SHARE = 0.2
_K = 10


def _last_baskets_out() -> tuple[pd.DataFrame, pd.DataFrame]:
    log = log_of("online-retail").astype(dict.fromkeys(IDS, str))
    times = log.groupby("user")["time"]
    is_test = (log["time"] == times.transform("max")) & (log["time"] > times.transform("min"))
    return log[~is_test], log[is_test]


def _figure(test: pd.DataFrame, lists: pd.DataFrame, name: str) -> str:
    return str(unskew.evaluate(test, **IDS, lists=lists, cutoffs=[_K])[f"catalogue_{name}_{_K}"])


def next_basket(device: torch.device) -> Iterator[Row]:
    train, test = _last_baskets_out()
    users = test["user"].unique()
    is_repeat = pd.MultiIndex.from_frame(test[list(IDS)]).isin(
        pd.MultiIndex.from_frame(train[list(IDS)])
    )
    for method in "frequent", "auto":
        started = time.process_time()
        model = unskew.fit(train, **IDS, time="time", method=method)
        fitted = time.process_time()
        lists = model.recommend(users, _K)
        cost = f"CPU seconds: {fitted - started:.0f} + {time.process_time() - fitted:.0f}"
        found = unskew.evaluate(test, **IDS, lists=lists, log=train, cutoffs=[_K])
        figures = (
            f"NDCG@{_K} {found[f'catalogue_ndcg_{_K}']}, "
            f"on repeats {found[f'repeat_ndcg_{_K}'].value:.4f}, "
            f"on new items {found[f'new_ndcg_{_K}'].value:.4f}"
        )
        yield f"Online Retail, last basket out: {method}", figures, cost

        repeats = _figure(test[is_repeat], model.recommend(users, _K, train[list(IDS)]), "ndcg")
        new = _figure(test[~is_repeat], model.recommend(users, _K, drop_seen=True), "ndcg")
        yield "The same, in a list for each", f"repeats {repeats}; new items {new}", ""


def new_items(device: torch.device) -> Iterator[Row]:
    shop = published("online-retail").read(folder_of("online-retail"))
    yield from _withheld("Online Retail", *_last_baskets_out(), shop.context.item_table)

    movielens = published("ml-latest-small")
    with_titles = replace(movielens, files=(*movielens.files, "movies.csv"))
    folder = fetch(with_titles, find_workspace() / "data" / "01_raw" / "with-titles")
    ratings = pd.read_csv(folder / "ratings.csv", dtype={"userId": str, "movieId": str})
    train, test = without_last_fifth(ratings.set_axis([*IDS, "stars", "time"], axis=1))
    films = pd.read_csv(folder / "movies.csv", dtype=str).rename(columns={"movieId": "item"})
    yield from _withheld("MovieLens latest-small", train[train["stars"] >= 4], test, films)


def _withheld(
    name: str, train: pd.DataFrame, test: pd.DataFrame, table: pd.DataFrame
) -> Iterator[Row]:
    """Train without some items, in rows or features, and rank only those for each test user."""
    ids = np.unique(pd.concat([train, test])["item"])
    withheld = ids[np.random.default_rng(0).random(len(ids)) < _WITHHELD_SHARE]
    train = train[~train["item"].isin(withheld)]
    test = test[test["item"].isin(withheld) & test["user"].isin(train["user"])]
    table = table[table["item"].isin(ids)]
    users = pd.Index(test["user"].unique())

    then = table[~table["item"].isin(withheld)]
    model = unskew.fit(train, **IDS, time="time", item_features=then)
    ours = model.recommend(users, _K, withheld, item_features=table)
    neighbours = _tfidf_lists(train[train["user"].isin(users)], users, table, withheld)
    for label, lists in ("auto", ours), ("TF-IDF neighbours", neighbours):
        figure = f"Recall@{_K} {_figure(test, lists, 'recall')}"
        yield f"{name}: {label}", figure, f"{len(withheld):,} items, {len(users):,} users"


def _tfidf_lists(
    train: pd.DataFrame, users: pd.Index, table: pd.DataFrame, withheld: np.ndarray
) -> pd.DataFrame:
    """Score an item by the sum of its cosines with the user's rows."""
    items = pd.Index(table["item"])
    words = TfidfVectorizer().fit_transform(table.drop(columns="item").agg(" ".join, axis=1))
    pairs = users.get_indexer(train["user"]), items.get_indexer(train["item"])
    histories = sparse.csr_array((np.ones(len(train)), pairs), (len(users), len(items)))
    scores = (histories @ words @ words[items.get_indexer(withheld)].T).toarray()
    best = withheld[np.argsort(-scores, kind="stable")[:, :_K]]
    ranks = np.tile(np.arange(1, _K + 1), len(users))
    return pd.DataFrame({"user": users.repeat(_K), "rank": ranks, "item": best.ravel()})
