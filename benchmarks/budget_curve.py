"""NDCG against the CPU seconds of training: `auto` by its budget, and the peers by their sizes.

A peer's figure for a time is its best test score among all the runs that took no longer, so its
tuning costs it nothing. `auto` pays for its own.
"""

import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from itertools import product
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import torch
from scipy import sparse

import unskew
from benchmarks.lists import IDS, folder_of, log_of, ndcgs
from benchmarks.measure import Heading, Row
from benchmarks.peers import needs
from unskew.kinds.readers import published

_BUDGETS = 1.5, 3, 6, 12, 24, 48, 600
_TEST_USERS = 4000
_LARGEST_EASE = 13_000

_Lister: TypeAlias = Callable[[np.ndarray], pd.DataFrame]
_Trainer: TypeAlias = Callable[[pd.DataFrame], _Lister]


class _Run(NamedTuple):
    seconds: float
    ndcg: float
    name: str


@needs("implicit", "lenskit")
def curves(device: torch.device) -> Iterator[Row]:
    """NDCG@10 against CPU seconds"""
    os.environ["LK_NUM_THREADS"] = "1"
    yield Heading("Log", "Method", "Run", "CPU seconds", "NDCG@10")
    for title, train, test in _logs():
        users = np.random.default_rng(0).permutation(test["user"].unique())[:_TEST_USERS]
        run = partial(_run, train, test[test["user"].isin(users)])
        _start_up(train)
        runs = {
            "auto": [run(f"budget {each:g}", partial(_auto, each)) for each in _BUDGETS],
            "implicit": list(_implicit_runs(run)),
            "LensKit": list(_lenskit_runs(run, train["item"].nunique())),
        }
        for method, its_runs in runs.items():
            for each in _frontier(its_runs, is_chosen=method != "auto"):
                yield title, method, each.name, f"{each.seconds:.2f}", f"{each.ndcg:.4f}"


def _frontier(runs: list[_Run], is_chosen: bool) -> list[_Run]:
    """Order the runs by time. Only a peer's are chosen by their test scores."""
    kept: list[_Run] = []
    for run in sorted(runs):
        if not (is_chosen and kept) or run.ndcg > kept[-1].ndcg:
            kept.append(run)
    return kept


def _logs() -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame]]:
    stars = published("ml-1m").read(folder_of("ml-1m")).log.to_frame()
    liked = stars.loc[stars["label"] >= 4, list(IDS)].astype(int)
    tested = np.random.default_rng(0).random(len(liked)) < 0.2
    yield "MovieLens 1M", liked[~tested], liked[tested]

    log = log_of("gowalla").astype(dict.fromkeys(IDS, int))
    tested = log.pop("tested") == 1
    yield "Gowalla", log[~tested], log[tested]

    log = log_of("amazon-beauty").astype(dict.fromkeys(IDS, int))
    tested = ~log["user"].duplicated(keep="last")
    yield "Beauty", log[~tested], log[tested]


def _start_up(train: pd.DataFrame) -> None:
    """Import and compile, off the clock."""
    few = train[train["user"].isin(train["user"].unique()[:400])]
    _auto(600, few)
    _implicit(few)
    list(_lenskit_runs(partial(_run, few, few.head(1)), n_items=_LARGEST_EASE + 1))


def _run(train: pd.DataFrame, test: pd.DataFrame, name: str, trainer: _Trainer) -> _Run:
    started = time.process_time()
    lister = trainer(train)
    seconds = time.process_time() - started
    return _Run(seconds, ndcgs(lister(test["user"].unique()), test).mean(), name)


def _auto(budget: float, train: pd.DataFrame) -> _Lister:
    roles = IDS | {name: name for name in train.columns.intersection(["time"])}
    return unskew.fit(train, **roles, settings={"budget": budget}).recommend


def _implicit_runs(run: Callable[[str, _Trainer], _Run]) -> Iterator[_Run]:
    """Tune the weights at a small size, and then grow the model."""

    def als(factors: int, iterations: int, alpha: float, regularization: float) -> _Run:
        settings = {"factors": factors, "iterations": iterations}
        trainer = partial(_implicit, **settings, alpha=alpha, regularization=regularization)
        return run(f"ALS, {factors} factors, {iterations} iterations", trainer)

    grid = [(alpha, alpha * ratio) for alpha, ratio in product((1, 4, 16, 64), (1, 4, 16))]
    trials = {weights: als(64, 4, *weights) for weights in grid}
    yield from trials.values()
    best = max(trials, key=lambda weights: trials[weights].ndcg)
    for size in (32, 4), (64, 10), (128, 4), (128, 12), (256, 6), (512, 8):
        yield als(*size, *best)


def _implicit(train: pd.DataFrame, **settings: Any) -> _Lister:
    from implicit.cpu.als import AlternatingLeastSquares

    (rows, users), (columns, items) = (pd.factorize(train[role]) for role in IDS)
    picks = sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, columns)))
    model = AlternatingLeastSquares(**settings, num_threads=1, random_state=0)
    model.fit(picks, show_progress=False)

    def lists(asked: np.ndarray) -> pd.DataFrame:
        known = users.get_indexer(asked)
        known = known[known >= 0]
        best, _ = model.recommend(known, picks[known], N=10)
        ranks = np.tile(np.arange(1, 11), len(known))
        return pd.DataFrame(
            {"user": users[known].repeat(10), "rank": ranks, "item": items[best.ravel()]}
        )

    return lists


def _lenskit_runs(run: Callable[[str, _Trainer], _Run], n_items: int) -> Iterator[_Run]:
    implicit = {"feedback": "implicit"}
    for saved in 50, 500:
        settings = implicit | {"save_nbrs": saved}
        yield run(f"item k-NN, {saved} saved", partial(_lenskit, "knn.ItemKNNScorer", settings))
    settings = implicit | {"max_nbrs": 50}
    yield run("user k-NN", partial(_lenskit, "knn.UserKNNScorer", settings))
    settings = {"embedding_size": 64, "epochs": 6, "weight": 5, "regularization": 20}
    yield run("ALS", partial(_lenskit, "als.ImplicitMFScorer", settings))
    if n_items <= _LARGEST_EASE:
        for penalty in 60, 400:
            settings = {"regularization": penalty}
            yield run(f"EASE, {penalty}", partial(_lenskit, "knn.EASEScorer", settings))


def _lenskit(scorer: str, settings: dict[str, Any], train: pd.DataFrame) -> _Lister:
    import lenskit
    from lenskit.data import from_interactions_df

    module, name = scorer.split(".")
    component = getattr(import_module(f"lenskit.{module}"), name)(**settings)
    pipeline = lenskit.topn_pipeline(component, n=10)
    pipeline.train(from_interactions_df(train[list(IDS)].add_suffix("_id")))

    def lists(asked: np.ndarray) -> pd.DataFrame:
        rows = [
            (user, rank, item)
            for user in asked
            for rank, item in enumerate(lenskit.recommend(pipeline, user).ids(), 1)
        ]
        return pd.DataFrame(rows, columns=["user", "rank", "item"])

    return lists
