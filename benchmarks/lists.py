"""Top-N lists over the whole catalogue: `auto` as a user runs it, and tuned baselines."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import torch
from scipy import sparse

import unskew
from benchmarks.measure import Row, alone, long_tailed
from benchmarks.peers import needs
from unskew.io.download import fetch
from unskew.kinds.readers import published
from unskew.ops.workspace import find_workspace

IDS = {"user": "user", "item": "item"}
_Baseline: TypeAlias = Callable[[sparse.csr_matrix], np.ndarray]
"""From users × items of picks to users × items of scores."""


def folder_of(name: str) -> Any:
    return fetch(published(name), find_workspace() / "data" / "01_raw")


def log_of(name: str) -> pd.DataFrame:
    return published(name).read(folder_of(name)).log.to_frame().drop(columns="label")


def _timed_lists(
    train: pd.DataFrame, roles: dict[str, Any], users: Any = None
) -> tuple[pd.DataFrame, str]:
    started = time.process_time()
    model = unskew.fit(train, **IDS, **roles)
    fitted = time.process_time()
    lists = model.recommend(users, k=20)
    return lists, (
        f"CPU seconds: {fitted - started:.0f} to fit and {time.process_time() - fitted:.0f} for "
        f"{lists['user'].nunique():,} lists"
    )


def _figures(test: pd.DataFrame, lists: pd.DataFrame, train: pd.DataFrame, k: int) -> str:
    found = unskew.evaluate(test, **IDS, lists=lists, log=train, cutoffs=[k])
    return (
        f"NDCG@{k} {found[f'catalogue_ndcg_{k}']}, "
        f"Recall@{k} {found[f'catalogue_recall_{k}'].value:.4f}, "
        f"tail recall {found[f'tail_recall_{k}'].value:.4f}, "
        f"coverage {found[f'coverage_{k}'].value:.0%}"
    )


def beauty(device: torch.device) -> Iterator[Row]:
    log = log_of("amazon-beauty")
    last = ~log["user"].duplicated(keep="last")
    (lists, cost), peak = alone(_timed_lists, log[~last], {"time": "time"})
    figures = _figures(log[last], lists, log[~last], 10)
    yield "Amazon Beauty, last row out: auto", figures, f"{peak:.1f} GB. {cost}"


def gowalla(device: torch.device) -> Iterator[Row]:
    log = log_of("gowalla")
    tested = log.pop("tested") == 1
    (lists, cost), peak = alone(_timed_lists, log[~tested], {})
    figures = _figures(log[tested], lists, log[~tested], 20)
    yield "Gowalla, published split: auto", figures, f"{peak:.1f} GB. {cost}"


def million_items(device: torch.device) -> Iterator[Row]:
    rows, peak = alone(_on_a_million_items)
    yield from rows
    yield "Peak memory", f"{peak:.1f} GB", ""


def million_log() -> pd.DataFrame:
    """Long-tailed, with 2,000 niches. A user takes two thirds of their items from their own."""
    n_niches = 2000
    log = long_tailed(500_000, 1_000_000, 10_000_000).to_frame()[list(IDS)].astype(int)
    rng = np.random.default_rng(0)
    # Sorting both columns by niche pairs them up, and keeps every id's number of rows.
    moved = np.flatnonzero(rng.random(len(log)) < 2 / 3)
    users, items = (log[role].to_numpy()[moved] for role in IDS)
    by_user, by_item = (np.argsort(ids % n_niches, kind="stable") for ids in (users, items))
    log.loc[moved[by_user], "item"] = items[by_item]
    log = log.drop_duplicates()
    return log.assign(time=np.arange(len(log)))


def _on_a_million_items() -> list[Row]:
    log = million_log()
    started = time.process_time()
    model = unskew.fit(log, **IDS, time="time")
    fitting = time.process_time() - started
    rows = [
        ("Fit, with a budget of 600 s", f"{fitting:.0f} CPU seconds", " ".join(model._record.notes))
    ]
    return rows + retrieval(model)


def retrieval(model: Any, n_users: int = 1000) -> list[Row]:
    """Time lists, and set them against those of the same model when it scores every item."""
    ranking = model._parts.list_ranking
    users = np.random.default_rng(1).permutation(ranking.trained[0])[:n_users]
    ids = ranking.users.ids[users].tolist()
    model.recommend(ids[:1])  # builds the index

    started = time.process_time()
    model.recommend(ids)
    together = (time.process_time() - started) / len(ids)
    started = time.process_time()
    for user in ids[:200]:
        model.recommend([user])
    singly = (time.process_time() - started) / 200

    scorer = ranking.scorer
    found = scorer.best_unseen(users).indices[:, :10]
    exhaustive = replace(scorer, blend=replace(scorer.blend, layout=None))
    started = time.process_time()
    exact = replace(ranking, scorer=exhaustive).top_k(users, 10, None, ranking.seen, users).indices
    slowly = (time.process_time() - started) / len(ids)
    kept = (exact[:, :, None] == found[:, None]).any(2).mean()
    index = "No index was built."
    if layout := scorer.blend.layout:
        index = (
            f"A head of {len(layout.head):,}, and {layout.n_probes} of {len(layout.cells):,} cells"
        )
    return [
        (
            "A list",
            f"{1000 * together:.2f} ms",
            f"{1000 * singly:.1f} ms in a call of its own. "
            f"Scoring every item takes {1000 * slowly:.1f} ms.",
        ),
        ("The exact top 10 that it keeps", f"{kept:.1%}", index),
    ]


@needs("implicit")
def movielens(device: torch.device) -> Iterator[Row]:
    """MovieLens latest-small, each user's last fifth out"""
    ratings = pd.read_csv(folder_of("ml-latest-small") / "ratings.csv")
    train, test = without_last_fifth(ratings.set_axis([*IDS, "stars", "time"], axis=1))
    roles = {"label": "stars", "positive": ">=4", "time": "time"}
    (ours, cost), peak = alone(_timed_lists, train, roles)
    yield f"{movielens.__doc__}: auto", _figures(test, ours, train, 10), f"{peak:.1f} GB. {cost}"
    for name, grid in _grids().items():
        started = time.process_time()
        lists, chosen = tuned(grid, train)
        lead = ndcgs(ours, test) - ndcgs(lists, test)
        detail = (
            f"auto leads by {lead.mean():.4f} ± {1.96 * lead.sem():.4f}. Chose {chosen} of "
            f"{2 * len(grid)} settings, in {time.process_time() - started:.0f} CPU seconds"
        )
        yield f"The same: {name}", _figures(test, lists, train, 10), detail


def without_last_fifth(log: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The earlier rows, and the later ones that have four stars or more."""
    log = log.sort_values("time", kind="stable")
    by_user = log.groupby("user")["item"]
    late = by_user.cumcount(ascending=False) < np.round(by_user.transform("size") / 5)
    return log[~late], log[late & (log["stars"] >= 4)]


def _grids() -> dict[str, dict[str, _Baseline]]:
    return {
        "popularity": {"counts": lambda picks: np.tile(picks.sum(0).A, (picks.shape[0], 1))},
        "exact EASE": {
            f"penalty {penalty}": partial(_ease, penalty=penalty)
            for penalty in (30, 100, 200, 400, 1000, 3000)
        },
        "implicit's ALS": {
            f"{rank} factors, alpha {alpha}, regularization {alpha * ratio}": partial(
                _als, factors=rank, alpha=alpha, regularization=alpha * ratio
            )
            for rank, alpha, ratio in product((32, 128), (1, 3, 10), (3, 10, 30))
        },
    }


def _ease(picks: sparse.csr_matrix, penalty: float) -> np.ndarray:
    """By Woodbury's identity, which is quick where users are few."""
    x = picks.toarray()
    solved = np.linalg.solve(x @ x.T + penalty * np.eye(len(x), dtype=x.dtype), x)
    return x - penalty * solved / (1 - (x * solved).sum(0))


def _als(picks: sparse.csr_matrix, **settings: float) -> np.ndarray:
    from implicit.cpu.als import AlternatingLeastSquares

    model = AlternatingLeastSquares(**settings, num_threads=1, random_state=0)
    model.fit(picks, show_progress=False)
    return model.user_factors @ model.item_factors.T


def tuned(grid: dict[str, _Baseline], train: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Chosen on the last fifth of the training rows, and then trained on them all."""
    earlier, validation = without_last_fifth(train)
    name, stars = max(
        product(grid, (0, 4)),
        key=lambda choice: ndcgs(_lists(grid[choice[0]], earlier, choice[1]), validation).mean(),
    )
    return _lists(grid[name], train, stars), f"{name}, on rows of {stars} stars or more,"


def _lists(baseline: _Baseline, log: pd.DataFrame, least_stars: int) -> pd.DataFrame:
    (row, users), (column, items) = (pd.factorize(log[role]) for role in IDS)
    picks = sparse.csr_matrix(((log["stars"] >= least_stars).to_numpy(np.float32), (row, column)))
    picks.eliminate_zeros()
    scores = baseline(picks)
    scores[row, column] = -np.inf
    best = np.argpartition(-scores, range(10))[:, :10]
    ranks = np.tile(np.arange(1, 11), len(users))
    return pd.DataFrame({"user": users.repeat(10), "rank": ranks, "item": items[best.ravel()]})


def ndcgs(lists: pd.DataFrame, test: pd.DataFrame) -> pd.Series:
    """Each test user's NDCG@10, for a paired interval."""
    gains = 1 / np.log2(np.arange(10) + 2)
    hits = lists[lists["rank"] <= 10].astype(dict.fromkeys(IDS, int)).merge(test, on=list(IDS))
    counts = test.groupby("user").size()
    earned = pd.Series(gains[hits["rank"] - 1]).groupby(hits["user"]).sum()
    return earned.reindex(counts.index, fill_value=0) / gains.cumsum()[counts.clip(upper=10) - 1]
