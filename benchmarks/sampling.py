"""Whether a planned sample detects what it promises, and whether explored lists can be valued.

KuaiRand's rows (Gao and others, 2022) are log.csv.gz and random.csv.gz, with the columns user, item
and click, in data/01_raw/kuairand-clicks.
"""

import logging
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import unskew
from benchmarks.measure import Row
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Feedback
from unskew.logs.diagnostics.selection import SelectionBias
from unskew.logs.simulators.confounded import Simulation, simulate
from unskew.logs.simulators.impressions import ImpressionSimulation, World
from unskew.ops.workspace import find_workspace
from unskew.stats.bootstrap import resample
from unskew.stats.metrics import metrics_of
from unskew.stats.scored import Scored
from unskew.stats.verdict import Verdict

_ROLES = {"user": "user", "item": "item", "label": "click"}
_SAMPLES = 400
_PILOTS = 8
_PILOT_ROWS = 3000
_TRAINING_ROWS = 30_000
_WORLDS = {
    "300 users": Simulation(users=300, items=1000, density=0.05, random_rows=200_000, seed=3),
    "2,000 users": Simulation(users=2000, items=500, density=0.02, random_rows=200_000, seed=4),
}


def power(device: torch.device) -> Iterator[Row]:
    """Plan for a difference that a large pool of random rows has, and draw samples of that size."""
    logging.getLogger("unskew").setLevel(logging.ERROR)
    rng = np.random.default_rng(0)
    for name, settings in _WORLDS.items():
        data = simulate(settings)
        assert data.random
        for gap in 0.02, 0.05:
            yield _bias_row(name, data.log, data.random, gap, rng)
        yield from _gain_rows(name, _frame(data.log), _frame(data.random), rng)

    root = Path(os.environ.get("UNSKEW_DATA_MIRROR") or find_workspace() / "data" / "01_raw")
    folder = root / "kuairand-clicks"
    if folder.is_dir():
        log, random = (pd.read_csv(folder / f"{part}.csv.gz") for part in ("log", "random"))
        yield from _gain_rows("KuaiRand", log, random, rng)


def _frame(rows: Interactions) -> pd.DataFrame:
    return pd.DataFrame({"user": rows.users.codes, "item": rows.items.codes, "click": rows.targets})


def _bias_row(
    name: str, log: Interactions, pool: Interactions, gap: float, rng: np.random.Generator
) -> Row:
    """Drop logged positives at random until the log's rate is `gap` above the pool's."""
    rate = pool.targets.mean() + gap
    positives = np.flatnonzero(log.targets == 1)
    n_kept = round((len(log) - len(positives)) * rate / (1 - rate))
    log = log[np.setdiff1d(np.arange(len(log)), rng.permutation(positives)[n_kept:])]
    log = replace(log, extras={})
    rows = unskew.plan(_frame(log), detect=gap, **_ROLES).sizes["bias"].rows
    assert rows
    samples = (pool[rng.integers(len(pool), size=rows)] for _ in range(_SAMPLES))
    found = [SelectionBias.of(log, sample, Feedback.CLICKS) for sample in samples]
    share = np.mean([bool(bias and bias.gap.low > 0) for bias in found])
    return f"{name}: a bias of {gap}", f"{share:.0%}", f"{rows:,} rows"


def _gain_rows(
    name: str, log: pd.DataFrame, random: pd.DataFrame, rng: np.random.Generator
) -> Iterator[Row]:
    pool = _scored_pool(log, random.iloc[rng.permutation(len(random))])
    for pair in ("constant", "items"), ("items", "both"), ("users", "items"):
        gain, pair = _true_gain(pool, pair, "log_loss")
        rows = unskew.plan(log, detect=gain, **_ROLES).sizes["log_loss"].rows
        assert rows
        share = _detected(pool, pair, "log_loss", rows, _SAMPLES, rng)
        work = f"{name}: {pair[1]} over {pair[0]}, {gain:.4f} in log loss"
        yield work, f"{share:.0%}", f"{rows:,} rows"

    for metric, pair in ("log_loss", ("users", "items")), ("auc", ("items", "both")):
        gain, pair = _true_gain(pool, pair, metric)
        sizes = []
        for _ in range(_PILOTS):
            pilot = pool.sample(_PILOT_ROWS, random_state=rng)
            planned = unskew.plan(log, random=pilot, score=pair, detect=gain, **_ROLES)
            sizes.append(planned.sizes[metric].rows)
        yield _pilot_row(name, pool, pair, metric, gain, sizes, rng)


def _pilot_row(
    name: str,
    pool: pd.DataFrame,
    pair: tuple[str, str],
    metric: str,
    gain: float,
    planned: list[int | None],
    rng: np.random.Generator,
) -> Row:
    title = metrics_of("debiasing")[metric].title.replace("Log", "log")
    work = f"{name}, with `--score`: {pair[1]} over {pair[0]}, {gain:.4f} in {title}"
    sizes = [rows for rows in planned if rows]
    if not sizes:
        return work, "–", "Every plan asks for more users"
    shares = [_detected(pool, pair, metric, rows, _SAMPLES // _PILOTS, rng) for rows in sizes]
    detail = f"{min(sizes):,} to {max(sizes):,} rows"
    if len(sizes) < len(planned):
        detail += f". {len(planned) - len(sizes)} of {len(planned)} plans ask for more users"
    return work, f"{np.mean(shares):.0%}", detail


def _scored_pool(log: pd.DataFrame, random: pd.DataFrame) -> pd.DataFrame:
    """Fit logistic models on the first random rows, and score the others.

    A side is described by its ids' effects and by their counts in the log.
    """
    sides = {}
    for side in "user", "item":
        counts = np.log1p(random[side].map(log[side].value_counts()).fillna(0).to_numpy())
        ids = pd.factorize(random[side])[0]
        effects = sparse.csr_array((np.ones(len(ids)), (np.arange(len(ids)), ids)))
        sides[f"{side}s"] = sparse.hstack([effects, (counts - counts.mean())[:, None]]).tocsr()
    sides["both"] = sparse.hstack(list(sides.values())).tocsr()

    labels = random["click"][:_TRAINING_ROWS]
    pool = random[_TRAINING_ROWS:].assign(constant=labels.mean())
    for name, features in sides.items():
        model = LogisticRegression(C=0.3, max_iter=300).fit(features[:_TRAINING_ROWS], labels)
        pool[name] = model.predict_proba(features[_TRAINING_ROWS:])[:, 1]
    return pool


def _scored(rows: pd.DataFrame, score: str, n_users: int) -> Scored:
    users = pd.factorize(rows["user"])[0]
    return Scored(users, n_users, rows["click"].to_numpy(float), rows[score].to_numpy())


def _true_gain(
    pool: pd.DataFrame, pair: tuple[str, str], name: str
) -> tuple[float, tuple[str, str]]:
    """Return the difference in the whole pool, and the pair with its better model last."""
    metric = metrics_of("debiasing")[name]
    n_users = pool["user"].nunique()
    everyone = np.ones((n_users, 1), np.uint8)
    first, second = (metric.measure(_scored(pool, score, n_users), everyone) for score in pair)
    gain = second.gain_over(first, metric.higher_is_better).value
    if gain < 0:
        return -gain, (pair[1], pair[0])
    return gain, pair


def _detected(
    pool: pd.DataFrame,
    pair: tuple[str, str],
    name: str,
    rows: int,
    samples: int,
    rng: np.random.Generator,
) -> float:
    """Return the share of samples whose verdict is a gain."""
    metric = metrics_of("debiasing")[name]
    n_users = min(rows, pool["user"].nunique())
    draws = resample(n_users)
    gains = 0
    for _ in range(samples):
        sample = pool.iloc[rng.integers(len(pool), size=rows)]
        figures = {score: metric.measure(_scored(sample, score, n_users), draws) for score in pair}
        gains += Verdict.between(pair[1], pair[0], metric, figures).outcome == "gain"
    return gains / samples


# A shop that explores

_SHOPS = 5
_WEEKS = 50
_SLOTS = 3
_VISITS = 2


def explored_value(device: torch.device) -> Iterator[Row]:
    """Show one model's lists with `explore`, draw their clicks, and value another's."""
    logging.getLogger("unskew").setLevel(logging.ERROR)
    shops = [_Shop(seed) for seed in range(_SHOPS)]
    for share, keep_seen in (0.1, True), (0.3, True), (0.3, False):
        covered = []
        widths = []
        for shop in shops:
            policy = shop.new.recommend(shop.users, _SLOTS, keep_seen=keep_seen)
            truth = shop.chances(policy).mean()
            for _ in range(_WEEKS):
                value = unskew.value(
                    shop.week(share, keep_seen),
                    policy=policy[["user", "rank", "item"]],
                    position="rank",
                    propensity="propensity",
                    random_flag="random",
                    **_ROLES,
                ).value
                covered.append(value.low <= truth <= value.high)
                widths.append(value.high - value.low)
        work = f"`--explore {share}`, clicked items left out"
        if keep_seen:
            work = f"`--explore {share} --keep-seen`"
        yield work, f"{np.mean(covered):.1%}", f"The median width is {np.median(widths):.3f}"


class _Shop:
    """A world with an old model, of popularity, and a new one, which is personal."""

    def __init__(self, seed: int) -> None:
        settings = ImpressionSimulation(users=1000, items=30, slots=_SLOTS, seed=seed)
        self.world = World.of(settings)
        self.users = np.arange(settings.users)
        self.clicks = self.world.impressions(12_000, seed).query("click == 1")[["user", "item"]]
        self.old, self.new = (
            unskew.fit(self.clicks, user="user", item="item", method=method)
            for method in ("popular", "ease")
        )
        self._rng = np.random.default_rng(seed)

    def chances(self, lists: pd.DataFrame) -> np.ndarray:
        relevance = self.world.relevance[lists["user"].astype(int), lists["item"].astype(int)]
        return relevance * self.world.examination[lists["rank"] - 1]

    def week(self, share: float, keep_seen: bool) -> pd.DataFrame:
        seeds = self._rng.integers(2**32, size=_VISITS).tolist()
        shown = pd.concat(
            self.old.recommend(self.users, _SLOTS, keep_seen=keep_seen, explore=share, seed=seed)
            for seed in seeds
        )
        return shown.assign(click=self._rng.binomial(1, self.chances(shown)))


BENCHMARKS = {"plan-power": power, "explore-coverage": explored_value}
