"""What `bayes` and `auto` promise: honest intervals, linear growth, and a kept budget."""

import statistics
import tempfile
import time
import timeit
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.special import ndtr

import unskew
from benchmarks.measure import Heading, Row, alone, long_tailed
from benchmarks.scale import _use_lone_ids

ROLES = {"user": "user", "item": "item", "label": "label"}
CUTPOINTS = {"gaussian": (), "binary": (0.5,), "ordinal": (-1.6, -0.7, 0.3, 1.3)}
_WORLDS = (700, 300, 0.12), (238, 100, 0.3)


@dataclass(frozen=True)
class World:
    """Data from the model of `bayes`. Every pair has a `label`, and `truth` is its expectation."""

    pairs: pd.DataFrame
    log: pd.DataFrame
    user_features: pd.DataFrame
    item_features: pd.DataFrame

    @classmethod
    def drawn(cls, likelihood: str, users: int, items: int, share: float, seed: int) -> "World":
        rng, rank = np.random.default_rng(seed), 4
        features = [rng.normal(size=(count, 3)) for count in (users, items)]
        left, right = (
            own @ rng.normal(0, 0.25, (3, rank + 1)) + rng.normal(0, 0.45, (len(own), rank + 1))
            for own in features
        )
        latent_score = left[:, 1:] @ right[:, 1:].T + left[:, :1] + right[:, 0]
        latent_score = (latent_score + rng.normal(0, 0.2, (users, 3)) @ features[1].T).ravel()
        labels, truth = latent_score + rng.normal(size=len(latent_score)), latent_score
        if cutpoints := CUTPOINTS[likelihood]:
            labels = np.searchsorted(cutpoints, labels)
            truth = sum(ndtr(latent_score - cutpoint) for cutpoint in cutpoints)
        user, item = np.divmod(np.arange(len(latent_score)), items)
        pairs = pd.DataFrame({"user": user, "item": item, "label": labels, "truth": truth})
        tables = (pd.DataFrame(own, columns=list("abc")).reset_index() for own in features)
        return cls(pairs, pairs[rng.random(len(pairs)) < share], *tables)

    def fit(self, log: pd.DataFrame, method: str = "bayes", **settings: object) -> unskew.Model:
        tables = {"user_features": self.user_features, "item_features": self.item_features}
        return unskew.fit(log, **ROLES, **tables, method=method, settings=settings)


def covered(model: unskew.Model, rows: pd.DataFrame, history: pd.DataFrame | None = None) -> float:
    scored = model.predict(rows, interval=True, history=history)
    return rows["truth"].between(scored["low"], scored["high"]).mean()


def coverage(device: torch.device) -> Iterator[Row]:
    methods = "bayes", "auto"
    yield Heading("Labels", "Known users", "Folded in", "By features alone")
    for (users, items, share), likelihood in product(_WORLDS, CUTPOINTS):
        n_known = users * 6 // 7
        worlds = [World.drawn(likelihood, users, items, share, seed) for seed in range(3)]
        shares = [[_coverages(world, method, n_known) for method in methods] for world in worlds]
        cells = [f"{bayes:.1%} / {auto:.1%}" for bayes, auto in np.mean(shares, 0).T]
        yield f"{n_known * items * share:,.0f} {likelihood}", *cells


def _coverages(world: World, method: str, n_known: int) -> tuple[float, float, float]:
    """For users that the model knows, new ones with a history, and new ones without."""
    is_known = world.log["user"] < n_known
    model = world.fit(world.log[is_known], method)
    pairs = world.pairs.sample(20_000, random_state=0)
    is_new = pairs["user"] >= n_known
    return (
        covered(model, pairs[~is_new]),
        covered(model, pairs[is_new], world.log[~is_known]),
        covered(model, pairs[is_new]),
    )


def scaling(device: torch.device) -> Iterator[Row]:
    runs = [alone(_fit_bayes, rows) for rows in (100_000, 1_000_000, 10_000_000)]
    ((_, _, _), base), ((sweep, whole, _), small), ((slow, longer, size), large) = runs
    yield (
        "`bayes` on 10 million rows, 1 million users and 100,000 items, against a tenth of each",
        f"A sweep takes {slow / sweep:.1f}× the CPU time, and a fit {longer / whole:.1f}×; "
        f"{large:.1f} GB against {small:.1f}, and {base:.1f} for a hundredth",
        f"{slow:.2f} s a sweep, {longer:.0f} s for 20 sweeps, and a model of {size:.0f} MB",
    )


def budget(device: torch.device) -> Iterator[Row]:
    log = long_tailed(6000, 3000, 300_000).to_frame()
    for options in {}, {"positive": ">=4"}:
        unskew.fit(log[:2000], **ROLES, **options)  # compiles
        shares = {}
        for seconds in 3, 12, 48:
            started = time.process_time()
            unskew.fit(log, **ROLES, **options, settings={"budget": seconds}, device="cpu")
            shares[seconds] = (time.process_time() - started) / seconds
        yield (
            f"`auto` on 300,000 ratings{' with a positive rule' * bool(options)}",
            f"At most {max(shares.values()):.0%} of its budget in CPU time",
            ", ".join(f"{share:.0%} of {seconds} s" for seconds, share in shares.items()),
        )


def lone_ids(device: torch.device) -> Iterator[Row]:
    _, peak = alone(_use_lone_ids, "auto", device.type)
    yield "`auto` on 100,000 rows, each with its own user and item", f"{peak:.1f} GB", ""


def top_n(device: torch.device) -> Iterator[Row]:
    log = long_tailed(30_000, 10_000, 400_000).to_frame()
    model = unskew.fit(log, **ROLES, method="bayes", settings={"sweeps": 10})
    users, items = (torch.randn(log[side].nunique(), 32) for side in ("user", "item"))
    bare, ours = (
        min(timeit.repeat(work, timer=time.process_time, repeat=2, number=1))
        for work in (lambda: [(b @ items.T).topk(10) for b in users.split(400)], model.recommend)
    )
    yield (
        "Top 10 of `bayes` for 30,000 users over 10,000 items",
        f"{ours / bare:.1f}× the CPU time of a bare product of rank 32 and top-k",
        f"{ours:.1f} s against {bare:.1f} s",
    )


def _fit_bayes(rows: int) -> tuple[float, float, float]:
    log, ticks = long_tailed(rows // 10, rows // 100, rows).to_frame(), []
    options = {"method": "bayes", "settings": {"sweeps": 20}}
    unskew.fit(log[:1000], **ROLES, **options)  # loads the kernels
    started = time.process_time()
    model = unskew.fit(
        log, **ROLES, **options, progress=lambda *_: ticks.append(time.process_time())
    )
    whole = time.process_time() - started
    with tempfile.TemporaryDirectory() as scratch:
        model.save(Path(scratch) / "model")
        size = sum(file.stat().st_size for file in (Path(scratch) / "model").iterdir())
    return statistics.mean(b - a for a, b in pairwise(ticks[-12:])), whole, size / 1e6
